"""Compares `reduce` with other reducers, which get the same reference and the compiler's cheapest failing mode."""

import os
import posixpath
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from benchmarks.bare import BareCommands, open_bare_commands
from benchmarks.corpus import write_case_recipe
from benchmarks.corpus_cases import load_cases
from benchmarks.reducers import REDUCERS, run_reducer
from benchmarks.timing import REPEAT_COUNT, XNNPACK_RECIPE, Row, join_command, run_xrepro_json
from harness.analysis.reduce.sources.headers import inline_project_headers
from harness.compilers.arguments import flatten_arguments, parse_arguments
from harness.execution.commands import StepCommand
from harness.jobs.model import WORK_DIRECTORY
from harness.toolchains.tools import build_emulator_prefix

CASES_DIRECTORY = Path(__file__).parent / "reduction_cases"


class BenchmarkCase(NamedTuple):
    # The text that the interestingness test searches the output for.
    message: str
    # For a compile failure, the cheapest option that prints `message`.
    mode: str = ""
    # The flag with which every candidate must pass. For a compile failure, it is the one that `reduce` found.
    reference_flag: str = ""


COMPILE_CASES = {
    "c-overflow": BenchmarkCase("[-Werror=array-bounds=]", "-S"),
    "cxx-user-code": BenchmarkCase("as 'this' argument discards qualifiers", "-fsyntax-only"),
    "cxx-library-header": BenchmarkCase("no match for 'operator-'", "-fsyntax-only"),
    "crash": BenchmarkCase("internal compiler error: in expand_shift_1", "-S"),
    "assembler": BenchmarkCase("selected processor does not support `sdot", "-c"),
    "cuda": BenchmarkCase('calling a __host__ function("clamp_to', "-ptx"),
    XNNPACK_RECIPE.stem: BenchmarkCase("argument 1 of 'vld1q_dup_u16' from incompatible", "-fsyntax-only"),
}
OTHER_CASES = {
    "link-common": BenchmarkCase("multiple definition of `verbosity'", reference_flag="-fcommon"),
    "run-signed-char": BenchmarkCase("sample 266", reference_flag="-fsigned-char"),
    "rust-modules": BenchmarkCase("as mutable because it is also borrowed as immutable", "--emit=metadata"),
}


def compare_on_corpus(directory: Path) -> Iterator[Row]:
    cases = (
        (
            case["name"],
            write_case_recipe(case, directory / case["name"]),
            BenchmarkCase(case["first_error"]["message_contains"], "-fsyntax-only"),
        )
        for case in load_cases()
        if case["phase"] == "compile"
    )
    return _compare_reducers(directory, cases)


def compare_on_own_cases(cases: dict[str, BenchmarkCase], directory: Path) -> Iterator[Row]:
    names = [name for name in cases if name in os.environ.get("BENCH_CASES", name).split()]
    files = {name: CASES_DIRECTORY / f"{name}.yaml" for name in names} | {XNNPACK_RECIPE.stem: XNNPACK_RECIPE}
    return _compare_reducers(directory, ((name, files[name], cases[name]) for name in names))


def _compare_reducers(directory: Path, cases: Iterable[tuple[str, Path, BenchmarkCase]]) -> Iterator[Row]:
    """A reducer that reaches the timeout counts with that time, so its speedup is a lower bound."""
    speedups: dict[str, list[float]] = {reducer: [] for reducer in REDUCERS}
    for name, recipe_file, case in cases:
        # Both sides start from a reproduced failure: toolchains are downloaded, and the project is configured.
        run_xrepro_json("matrix", recipe_file)
        result, seconds = _time_reduction(recipe_file, directory / f"{name}-reduced")
        row = {
            "Case": name,
            "Input": f"{result['original_size'] / 1e3:,.0f} kB",
            "xrepro": f"{seconds:.2f} s, {result['size']} B",
        }
        overrides = (
            {"flags+": case.reference_flag} if case.reference_flag else next(iter(result["references"]), {})
        )
        with ExitStack() as stack:
            commands = stack.enter_context(open_bare_commands(recipe_file))
            is_same_toolchain = overrides.keys() <= {"flags+"}
            reference = (
                commands
                if is_same_toolchain
                else stack.enter_context(open_bare_commands(recipe_file, overrides))
            )
            case = case._replace(reference_flag=overrides.get("flags+", ""))
            if case.mode:
                sources, predicate = _create_compile_inputs(commands, reference if overrides else None, case)
            else:
                sources, predicate = _create_program_inputs(commands, case)
            for reducer in REDUCERS:
                # Shrink Ray takes one file, or a directory with another test protocol.
                if reducer == "shrinkray" and len(sources) > 1:
                    row[reducer] = "-"
                    continue
                baseline = run_reducer(reducer, directory / f"{name}-{reducer}", sources, predicate)
                speedups[reducer].append(baseline.seconds / seconds)
                bound = "over " * baseline.is_timeout
                row[reducer] = (
                    f"{bound}{baseline.seconds:.0f} s, {baseline.size:,} B: {bound}{speedups[reducer][-1]:.0f}x"
                )
        yield row
    means = {
        name: f"{statistics.geometric_mean(values):.0f}x" if values else "-"
        for name, values in speedups.items()
    }
    yield {"Case": "Geometric mean", "Input": "", "xrepro": ""} | means


def _time_reduction(recipe_file: Path, output_directory: Path) -> tuple[dict, float]:
    """Return the result of `reduce`, and the median of its times."""
    durations = []
    for _ in range(REPEAT_COUNT or 9):
        start_time = time.perf_counter()
        result = run_xrepro_json("reduce", recipe_file, "--no-download", "--out", output_directory)
        durations.append(time.perf_counter() - start_time)
    return result, statistics.median(durations)


def _create_program_inputs(commands: BareCommands, case: BenchmarkCase) -> tuple[dict[str, str], str]:
    """Return the sources by file name, and the interestingness test as a shell command."""
    units = commands.session.commands.units
    driver = _list_driver_arguments(units[0])
    sources = {name: text for unit in units for name, text in _read_sources(commands, unit, driver).items()}
    search = f"grep -qF -e {join_command(case.message)}"
    check = _format_program_commands(commands, driver, list(sources))
    reference = _format_program_commands(commands, [*driver, case.reference_flag], list(sources))
    return sources, f"({check}) 2>&1 | {search} && ({reference}) >output 2>&1 && ! {search} output"


def _create_compile_inputs(
    commands: BareCommands, reference: BareCommands | None, case: BenchmarkCase
) -> tuple[dict[str, str], str]:
    """The input is preprocessed, unless only the source as written fails and passes in `reference`."""
    session = commands.session
    unit = next(unit for unit in session.commands.units if _has_message(commands, unit, case.message))
    driver, name = _list_driver_arguments(unit), Path(unit.source).name
    operands = [case.mode, name]
    predicate = (
        f"({commands.format_command([*driver, *operands])}) 2>&1 | grep -qF -e {join_command(case.message)}"
    )
    forms = [_read_sources(commands, unit, driver)]
    if reference:
        other_unit = next(item for item in reference.session.commands.units if item.source == unit.source)
        other_driver = [*_list_driver_arguments(other_unit), *filter(None, [case.reference_flag])]
        predicate += f" && {reference.format_command([*other_driver, *operands])} 2>/dev/null"
        forms.insert(0, _read_sources(reference, other_unit, other_driver))
    if unit.language != "rust":
        flags = parse_arguments(unit.argv[1:])
        forms.append(
            {name: inline_project_headers(unit.source, unit.directory, flags, session.tree.read_text)}
        )
    for sources in forms:
        directory = session.make_temporary_directory()
        for file_name, text in sources.items():
            (directory / file_name).write_text(text)
        if (
            subprocess.run(
                predicate, shell=True, cwd=directory, env={"LC_ALL": "C", "PATH": os.defpath}
            ).returncode
            == 0
        ):
            return sources, predicate
    sys.exit(f"No form of {unit.source} satisfies the predicate: {predicate}")


def _has_message(commands: BareCommands, unit: StepCommand, message: str) -> bool:
    return message in commands.session.run_step(unit).stderr


def _list_driver_arguments(unit: StepCommand) -> list[str]:
    """Return the unit's command without its input, output and phase."""
    if unit.language == "rust":
        return [*unit.shared_arguments, "--crate-type=lib"]
    arguments = parse_arguments(unit.unit_arguments)
    options = (argument for argument in arguments if argument.category not in ("input", "output", "phase"))
    return [*unit.shared_arguments, *flatten_arguments(options)]


def _read_sources(commands: BareCommands, unit: StepCommand, driver: Sequence[str]) -> dict[str, str]:
    session = commands.session
    if unit.language not in ("cuda", "rust"):
        source = posixpath.join(WORK_DIRECTORY, unit.source)
        step = session.run_command([*driver, "-E", source], unit.directory)
        if not step.failed:
            return {Path(unit.source).name: step.stdout}
    # nvcc cannot compile its own preprocessed output, and rustc has none.
    paths = dict.fromkeys([unit.source, *session.tree.glob("*.rs")])
    return {Path(path).name: session.tree.read_text(path) or "" for path in paths}


def _format_program_commands(commands: BareCommands, driver: Sequence[str], file_names: Sequence[str]) -> str:
    session = commands.session
    build = commands.format_command([*driver, *file_names, "-o", "program"])
    if session.job.run is None:
        return build
    run = commands.format_command([*build_emulator_prefix(session.job, session.tools), "./program"])
    return f"{build} && timeout 2 {run}"
