"""The commands and their options. `xrepro`, invoke and the reference page are all generated from this table."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple


class CliOption(NamedTuple):
    name: str
    help: str
    settings: dict[str, Any]


class OptionConstraint(NamedTuple):
    """Options that are rejected when they would have no effect."""

    # Separated by spaces.
    option_names: str
    # Completes the message "OPTION has no effect ...".
    condition: str
    is_violated: Callable[[argparse.Namespace], object]


class CliCommand(NamedTuple):
    summary: str
    options: tuple[CliOption, ...]
    constraints: tuple[OptionConstraint, ...] = ()


def _make_option(name: str, metavar: str, help: str, **settings: Any) -> CliOption:
    return CliOption(name, help, {"metavar": metavar, **settings})


def _make_list(name: str, metavar: str, help: str, **settings: Any) -> CliOption:
    return _make_option(name, metavar, help, action="append", default=[], **settings)


def _make_switch(name: str, help: str) -> CliOption:
    return CliOption(name, help, {"action": "store_true"})


def _make_choice(name: str, choices: str, help: str, **settings: Any) -> CliOption:
    return CliOption(name, help, {"choices": choices.split(), "type": str.lower, **settings})


def _parse_count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,4}", text) or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not an integer from 1 to 9999")
    return int(text)


def _parse_number(text: str) -> float:
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a non-negative number")
    return float(text)


def _parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"'{text}' is not a shard such as 2/8, counted from 1")
    return int(match[1]), int(match[2])


RECIPE = _make_option(
    "recipe", "RECIPE", "A recipe file, or a recording as a directory or a zip file.", type=Path
)
RECIPES = _make_option("recipe", "RECIPE", "A recipe file, a directory of them, or a recording.", type=Path)
JSON = _make_switch("--json", "Print one JSON document; progress goes to standard error.")
FORCE = _make_switch("--force", "Replace files that xrepro did not write, or that were edited since.")
FRESH = _make_switch("--fresh", "Compile again instead of using cached outcomes.")
SCHEDULER = _make_option("--scheduler", "ADDRESS", "Run the jobs on this Dask cluster.")
MEASURES = "compile-time compile-memory code-size run-time"
THRESHOLD = _make_option(
    "--threshold",
    "RATIO",
    "The smallest ratio that counts as a change. Default: 1.2.",
    type=_parse_number,
    default=1.2,
)
REPEATS = _make_option(
    "--repeats", "N", "Interleaved repeats of each side. Default: 9.", type=_parse_count, default=9
)
BUDGET = _make_option(
    "--budget", "SECONDS", "Stop reducing after this long, and keep the smallest result.", type=_parse_number
)
RUNNER = _make_choice(
    "--runner", "sandbox docker host", "Default: the sandbox, or Docker if that cannot start."
)
JOBS = _make_option(
    "--jobs", "N", "Parallel compiles. Default: what cores and memory allow.", type=_parse_count
)
SET = _make_list("--set", "KEY=VALUE", "Replace a recipe key; `flags+=...` appends. Repeatable.")
ALLOW_PATH = _make_list(
    "--allow-path", "DIR", "Allow the recipe to read this directory. Repeatable.", type=Path
)
OUT = _make_option("--out", "DIR", "The output directory.", type=Path)
SIDE_OPTIONS = (
    _make_list("--old", "KEY=VALUE", "The old configuration. Repeatable."),
    _make_list("--new", "KEY=VALUE", "The new configuration. Repeatable."),
)
EXECUTION_OPTIONS = (RUNNER, JOBS)
SHARED = (SET, ALLOW_PATH, *EXECUTION_OPTIONS, OUT, FORCE, JSON)

MEASURE_CONSTRAINT = OptionConstraint(
    "--threshold --repeats", "without --measure", lambda arguments: not arguments.measure
)

COMMANDS = {
    "repro": CliCommand(
        "Compile (and run) the units, and report whether they fail as expected.",
        (
            RECIPE,
            _make_choice(
                "--exit-mode", "verdict git-bisect reducer", "The exit code convention. Default: verdict."
            ),
            FRESH,
            *SHARED,
        ),
    ),
    "render": CliCommand(
        "Write a Dockerfile and build.sh that reproduce the failure without xrepro.",
        (RECIPE, SET, ALLOW_PATH, RUNNER, OUT, FORCE, JSON),
    ),
    "lock": CliCommand(
        "Pin every package and source, for the recipe and each cell of its matrix.",
        (
            RECIPES,
            _make_switch("--update", "Resolve everything again instead of keeping pins."),
            SET,
            ALLOW_PATH,
            OUT,
            FORCE,
            JSON,
        ),
    ),
    "shell": CliCommand(
        "Open a shell at the failure; edits are saved as a patch.",
        (RECIPE, SET, ALLOW_PATH, RUNNER, OUT, JSON),
    ),
    "matrix": CliCommand(
        "Run every cell, and check each against its expectation.",
        (
            RECIPES,
            _make_switch("--github", "Print the cells as a GitHub Actions matrix, and run nothing."),
            _make_option("--shard", "I/N", "Run only this shard of the cells.", type=_parse_shard),
            SCHEDULER,
            FRESH,
            *SHARED,
        ),
        (
            OptionConstraint(
                "--shard --scheduler --fresh --runner --jobs --out --force",
                "with --github",
                lambda arguments: arguments.github,
            ),
        ),
    ),
    "bisect": CliCommand(
        "Find where the verdict changes.",
        (
            RECIPE,
            _make_choice(
                "--over",
                "compiler cuda commit flags",
                "What to search. Default: compiler.",
                default="compiler",
            ),
            _make_option("--old", "X", "The older endpoint. Default: the oldest available."),
            _make_option("--new", "Y", "The newer endpoint. Default: the newest available."),
            _make_option("--source", "DIR", "Which git source to search, if there are several."),
            _make_choice("--measure", MEASURES, "Find where this measurement increases instead."),
            THRESHOLD,
            REPEATS,
            SCHEDULER,
            FRESH,
            *SHARED,
        ),
        (
            MEASURE_CONSTRAINT,
            OptionConstraint(
                "--source", "without --over commit", lambda arguments: arguments.over != "commit"
            ),
        ),
    ),
    "compare": CliCommand(
        "Classify each unit as regressed, fixed or unchanged between two configurations.",
        (
            RECIPES,
            *SIDE_OPTIONS,
            _make_choice(
                "--measure",
                MEASURES,
                "Also compare this measurement. Repeatable.",
                action="append",
                default=[],
            ),
            THRESHOLD,
            REPEATS,
            SCHEDULER,
            FRESH,
            *SHARED,
        ),
        (MEASURE_CONSTRAINT,),
    ),
    "rebuild": CliCommand(
        "Build many packages under two configurations, and group the regressions by cause.",
        (
            _make_option(
                "sources", "SOURCE", "A directory, an archive, a recipe or `debian:NAME[/SUITE]`.", nargs="+"
            ),
            *SIDE_OPTIONS,
            _make_switch(
                "--both", "Also build the old side where the new one passes, to find `fixed` packages."
            ),
            _make_switch("--fix", "Search for a verified workaround for each regression."),
            _make_switch("--reduce", "Reduce each regression to a small test case."),
            BUDGET,
            _make_option("--shard", "I/N", "Build only this shard of the packages.", type=_parse_shard),
            SCHEDULER,
            FRESH,
            *SHARED,
        ),
        (OptionConstraint("--budget", "without --reduce", lambda arguments: not arguments.reduce),),
    ),
    "from-log": CliCommand(
        "List the failures in a build log, and write a recipe for them.",
        (
            _make_option(
                "log", "LOG", "A log: plain, compressed, or in a tar or zip file. `-` is standard input."
            ),
            _make_option("--out", "RECIPE", "Write the recipe to this file.", type=Path),
            _make_option("--source", "DIR", "A local copy of the source that the log built.", type=Path),
            FORCE,
            JSON,
        ),
        (OptionConstraint("--source --force", "without --out", lambda arguments: arguments.out is None),),
    ),
    "triage": CliCommand(
        "Group many build logs by root cause, without compiling.",
        (
            _make_option(
                "logs", "LOG-or-DIR", "Logs, archives of logs, or directories of them.", type=Path, nargs="+"
            ),
            _make_option(
                "--jobs", "N", "Parallel processes. Default: the number of cores.", type=_parse_count
            ),
            JSON,
        ),
    ),
    "capture": CliCommand(
        "Write a self-contained recipe from a local build tree.",
        (
            _make_option("database", "DATABASE", "A compile_commands.json, or a build directory.", type=Path),
            _make_list(
                "--file",
                "SOURCE",
                "A unit to capture. Repeatable. Default: all that fail.",
            ),
            _make_option("--out", "RECIPE", "The recipe to write.", type=Path, required=True),
            _make_list("--set", "KEY=VALUE", "Set a key of the recipe. Repeatable."),
            _make_list(
                "--allow-path",
                "DIR",
                "Also capture headers from this directory. Repeatable.",
                type=Path,
            ),
            *EXECUTION_OPTIONS,
            FORCE,
            JSON,
        ),
    ),
    "record": CliCommand(
        "Run your own build, and write a self-contained recipe if it fails.",
        (
            _make_option("--out", "DIR", "The directory for the recording.", type=Path, required=True),
            _make_list(
                "--allow-path", "DIR", "Also record files from this directory. Repeatable.", type=Path
            ),
            RUNNER,
            FORCE,
            _make_option("argv", "COMMAND", "The build command and its arguments, after `--`.", nargs="+"),
        ),
    ),
    "reduce": CliCommand(
        "Reduce a failure to a few lines of source and the fewest flags.",
        (
            RECIPE,
            _make_option("--unit", "SOURCE", "The unit to reduce. Default: the first that fails."),
            _make_switch("--no-download", "Use only cached toolchains to find a configuration that passes."),
            BUDGET,
            *SHARED,
        ),
    ),
    "fix": CliCommand(
        "Search for workarounds, and list those that were verified.",
        (
            RECIPE,
            FRESH,
            _make_switch("--no-download", "Try other compilers and targets only if they are cached."),
            *SHARED,
        ),
    ),
    "report": CliCommand(
        "Reproduce, bisect, reduce and fix; write a report as Markdown and as one HTML page.",
        (
            _make_option(
                "recipe",
                "RECIPE",
                "A recipe file or a recording. With --source, or if it ends in `.log` or `.gz`, a build log.",
                type=Path,
            ),
            _make_option("--source", "DIR", "A local copy of the source that the log built.", type=Path),
            BUDGET,
            FRESH,
            *SHARED,
        ),
    ),
    "versions": CliCommand(
        "List the compiler versions that are available for a target.",
        (
            _make_choice("family", "gcc clang rustc cuda", "Default: all.", nargs="?"),
            _make_option("--target", "TARGET", "Default: aarch64.", default="aarch64"),
            JSON,
        ),
    ),
    "recipes": CliCommand(
        "List the shipped recipes, or copy one with its lock.",
        (
            _make_option("name", "NAME", "The recipe to copy.", nargs="?"),
            _make_option(
                "--out", "DIR", "The destination. Default: the current directory.", type=Path, default=Path()
            ),
            FORCE,
            JSON,
        ),
        (OptionConstraint("--out --force", "without NAME", lambda arguments: arguments.name is None),),
    ),
    "schema": CliCommand("Print the JSON Schema of recipes, for editors.", (JSON,)),
    "doctor": CliCommand("Check this host, and print a hint for each failed check.", (JSON,)),
    "cache": CliCommand(
        "Show the contents of the cache, or prune it. Pruning is safe during other runs.",
        (
            _make_choice("action", "show prune", "Default: show.", nargs="?"),
            _make_switch("--prune", "The same as `prune`."),
            _make_option(
                "--older-than",
                "DAYS",
                "Prune only entries unused for this long.",
                type=_parse_number,
                default=0,
            ),
            JSON,
        ),
        (
            OptionConstraint(
                "--older-than",
                "without `prune`",
                lambda arguments: not arguments.prune and arguments.action != "prune",
            ),
            OptionConstraint("--prune", "with `show`", lambda arguments: arguments.action == "show"),
        ),
    ),
}
