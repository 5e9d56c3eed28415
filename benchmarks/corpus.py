"""Real packages: the funnel from a log to a fix, and the speed of `build` recipes beside the original scripts."""

import json
import re
import shlex
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import yaml

from benchmarks.corpus_cases import CORPUS_DIRECTORY, copy_source, load_cases, run_original_script
from benchmarks.timing import (
    CORE_COUNT,
    Row,
    format_xrepro_command,
    make_comparison_row,
    run_command,
    time_command,
)
from harness.execution.executor import Executor
from harness.execution.planner import plan_job
from harness.recipe.loader import load_recipe
from harness.recipe.model import Recipe
from harness.sources.worktree import WorkTree
from harness.toolchains import catalog

STAGES = ("recipe", "reproduced", "bisected", "reduced", "fixed")
_LARGE_BUILD_SECONDS = 150
_LARGE_RECIPE = Path(__file__).with_name("xnnpack-cmake.yaml")


def run_timed_json(*arguments: object) -> tuple[dict, float]:
    """Return the command's JSON document, which is empty after an error, and its duration."""
    start_time = time.perf_counter()
    output = run_command(format_xrepro_command(*arguments, "--json"), code=None)
    return json.loads(output or "{}"), time.perf_counter() - start_time


def write_case_recipe(case: dict, directory: Path) -> Path | None:
    """Run `from-log` on a new copy of the tree, so that no earlier build of it is cached."""
    tree, recipe = copy_source(case, directory / "tree"), directory / "recipe.yaml"
    log = CORPUS_DIRECTORY / f"{case['name']}.log"
    run_command(format_xrepro_command("from-log", log, "--source", tree, "--out", recipe), code=None)
    return recipe if recipe.exists() else None


def has_first_error(result: dict, case: dict) -> bool:
    expected = case["first_error"]
    return result.get("verdict") == "reproduced" and any(
        expected["message_contains"] in error["message"].replace("‘", "'").replace("’", "'")
        and expected["line"] in (None, error["line"])
        and (error["file"] or "").endswith(expected["file"] or "")
        for error in result["errors"]
    )


def passes_outside(case: dict, workaround: dict, directory: Path) -> bool:
    """Apply the workaround as given to a pristine tree, and run the case's original script."""
    if not workaround.get("apply"):
        return False
    tree, patch = copy_source(case, directory), workaround["apply"]["patch"]
    if patch and subprocess.run(["patch", "-p1", "-s"], cwd=tree, input=patch, text=True).returncode:
        return False
    return run_original_script(case["script"], tree, workaround["apply"]["env"])[0] == 0


def measure_funnel(directory: Path) -> Iterator[Row]:
    cases, totals = load_cases(), Counter()
    for case in cases:
        case_directory = directory / case["name"]
        recipe = write_case_recipe(case, case_directory)
        results = dict.fromkeys(STAGES, False) | {"recipe": recipe is not None}
        results["reproduced"] = bool(recipe) and has_first_error(run_timed_json("repro", recipe)[0], case)
        fix_summary = ""
        if results["reproduced"]:
            results["bisected"] = "probes" in run_timed_json("bisect", recipe)[0]
            reduced = case_directory / "reduced"
            run_timed_json("reduce", recipe, "--out", reduced)
            results["reduced"] = (
                run_timed_json("repro", reduced / "reduced.yaml")[0].get("verdict") == "reproduced"
            )
            document, seconds = run_timed_json("fix", recipe)
            workarounds = document.get("workarounds")
            first = f"{workarounds[0]['kind']}, {workarounds[0]['effect']}" if workarounds else "none"
            fix_summary = f"{first}, {seconds:.0f} s"
            results["fixed"] = bool(workarounds) and passes_outside(
                case, workarounds[0], case_directory / "fixed"
            )
        shutil.rmtree(case_directory)
        totals.update(stage for stage, succeeded in results.items() if succeeded)
        answers = {stage: "yes" if results[stage] else "no" for stage in STAGES}
        yield {"Case": case["name"], **answers, "First workaround": fix_summary}
    yield {"Case": f"All {len(cases)}", **{stage: totals[stage] for stage in STAGES}, "First workaround": ""}


def measure_reproduction(directory: Path) -> Iterator[Row]:
    """Compare the first run with the original build, and a repeat with the time of its own compile steps."""
    totals = Counter()
    for case in load_cases():
        case_directory = directory / case["name"]
        recipe = write_case_recipe(case, case_directory)
        # Downloads and unpacks the toolchain, which the original build also has installed.
        prepare_toolchain(load_recipe(recipe))
        original_seconds = run_original_script(
            case["script"], copy_source(case, case_directory / "original")
        )[1]
        result, first_seconds = run_timed_json("repro", recipe)
        overhead = "-"
        if case["phase"] != "configure" and result.get("verdict") == "reproduced":
            repeat, repeat_seconds = run_timed_json("repro", recipe)
            steps = [*repeat["units"], *filter(None, [repeat["link"]])]
            overhead = f"{repeat_seconds - max(step['seconds'] for step in steps):.2f} s"
        shutil.rmtree(case_directory)
        is_reproduced = has_first_error(result, case)
        totals.update(original=original_seconds, first=first_seconds, reproduced=is_reproduced)
        yield _make_row(
            case["name"], "yes" if is_reproduced else "no", original_seconds, first_seconds, overhead
        )
    yield _make_row("All", totals["reproduced"], totals["original"], totals["first"], "")


def _make_row(
    name: str, reproduced: object, original_seconds: float, first_seconds: float, overhead: str
) -> Row:
    return {
        "Case": name,
        "Reproduced": reproduced,
        "Original build": f"{original_seconds:.1f} s",
        "First reproduction": f"{first_seconds:.1f} s",
        "Ratio": f"{first_seconds / original_seconds:.2f}",
        "A repeat adds": overhead,
    }


def prepare_toolchain(recipe: Recipe) -> None:
    job = plan_job(recipe).job
    Executor("sandbox").runners.select_runner(job).prepare_environment(job)


def measure_large_build(directory: Path) -> Iterator[Row]:
    """Reproduce the first and the last failure that XNNPACK's CMake build reaches within a time limit."""
    recipe = load_recipe(_LARGE_RECIPE)
    WorkTree.from_job(plan_job(recipe).job).copy_to(directory / "tree")
    options = shlex.join(option.replace("/xrepro/work", "/tmp/source") for option in recipe.build.options)
    compilers = "CC=aarch64-conda-linux-gnu-gcc CXX=aarch64-conda-linux-gnu-g++"
    cross = "-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64"
    configure = f"{compilers} cmake -S XNNPACK -B build {cross} {options}"
    configure_seconds = run_original_script(configure, directory / "tree")[1]
    build = f"timeout {_LARGE_BUILD_SECONDS} ninja -k0 -j{CORE_COUNT} -C build"
    output = run_original_script(build, directory / "tree", {"NINJA_STATUS": "[%e] "})[2]
    failures = re.findall(r"(?m)^\[([\d.]+)\] .*\nFAILED: .*\n.* -c /tmp/source/(\S+)$", output)
    prepare_toolchain(recipe)
    for build_seconds, source in (failures[0], failures[-1]):
        seconds = time_command(
            format_xrepro_command("repro", _LARGE_RECIPE, f"--set=units={source}", "--fresh")
        )
        baseline_seconds = configure_seconds + float(build_seconds)
        yield make_comparison_row(Path(source).name, seconds, "cmake, then ninja up to it", baseline_seconds)


def measure_build_bisection(directory: Path) -> Iterator[Row]:
    """Compare a bisection from an unbuilt tree with one build of the package for each of its probes.

    A probe that fails costs the original script's time, and one that passes that of a whole build.
    """
    totals = Counter()
    for case in load_cases():
        case_directory = directory / case["name"]
        recipe = write_case_recipe(case, case_directory)
        result, seconds = _time_with_cached_toolchains("bisect", recipe)
        probes = [*result["probes"], *result["cause_probes"]]
        passing_count = sum(probe["verdict"] == "passed" for probe in probes)
        script_seconds = run_original_script(case["script"], copy_source(case, case_directory / "original"))[
            1
        ]
        baseline = (len(probes) - passing_count) * script_seconds
        if passing_count:
            passing = next(result[side] for side in ("old", "new") if result[side]["verdict"] == "passed")
            baseline += passing_count * max(script_seconds, _time_whole_build(recipe, passing["value"]))
        shutil.rmtree(case_directory)
        figures = {"probe_count": len(probes), "seconds": seconds, "baseline": baseline}
        totals.update(figures)
        yield _make_bisection_row(case["name"], **figures)
    yield _make_bisection_row("All", **totals)


def _time_whole_build(file: Path, compiler: str) -> float:
    """A recipe that compiles its units directly names the project's build in `original_build`."""
    document = yaml.safe_load(file.read_text())
    if "build" not in document:
        document |= {"build": document.pop("original_build"), "flags": None}
    document |= {"units": None, "expect": None}
    whole = file.with_name("whole.yaml")
    whole.write_text(json.dumps({key: value for key, value in document.items() if value is not None}))
    return _time_with_cached_toolchains("repro", whole, f"--set=compiler={compiler}")[1]


def _time_with_cached_toolchains(*arguments: object) -> tuple[dict, float]:
    """A run that installed a toolchain is repeated. An unused variable makes every cached result miss."""
    while True:
        root_count = len(catalog.list_cached_toolchains())
        result = run_timed_json(*arguments, f"--set=env.BENCHMARK={time.time_ns()}")
        if len(catalog.list_cached_toolchains()) == root_count:
            return result


def _make_bisection_row(name: str, probe_count: int, seconds: float, baseline: float) -> Row:
    return {
        "Case": name,
        "Probes": probe_count,
        "xrepro": f"{seconds:.1f} s",
        "Rebuilds": f"{baseline:.1f} s",
        "Speed-up": f"{baseline / seconds:.1f}x",
    }
