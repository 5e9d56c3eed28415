"""Writes a recipe that runs the logged project's own build system."""

import re
import shlex
from collections.abc import Sequence

from harness.compilers.drivers import get_driver_language
from harness.importers.build_layout import find_build_layout
from harness.importers.build_settings import BuildRecipePlan, SettingsInference, is_link_failure
from harness.importers.expectations import extract_stable_text
from harness.importers.failing_sources import locate_error_source, locate_failing_source
from harness.importers.recipe_builder import RecipeBuilder
from harness.importers.source_tree import SourceTree
from harness.logs.model import LogFailure, LogReport
from harness.recipe.yaml_writer import FoldedFlags

# A cross build ran a program of the target, or a file of the project is missing.
_BUILD_STEP_ERROR = re.compile(
    r"Exec format error|cannot execute binary file(?!: Exec)|No rule to make target '[\w.][\w./+-]*'"
    r"|Syntax error: (?=.* unexpected)"
)
_NON_BUILD_TARGET = re.compile(r"install|check|test|dist")
# make's own report, which names no cause, and errors of the machine that ran the build.
_MACHINE_ERROR = re.compile(r"\*\*\* |Permission denied|Read-only file system|Text file busy|Killed")
_MAX_UNIT_COUNT = 20


def plan_build_recipe(report: LogReport, tree: SourceTree | None) -> BuildRecipePlan | None:
    """Return None unless a supported build system can reach the log's first failure."""
    failures = [failure for failure in report.failures if failure.kind not in ("other", "panic")]
    failures = failures or [failure for failure in report.failures if list_build_step_errors(failure)]
    if not failures:
        return None
    failures, units = _select_units(failures, tree)
    layout = find_build_layout(report, failures[0], units[0] if units else None, tree)
    if layout is None:
        return None
    plan = BuildRecipePlan(layout, failures, [] if layout.system == "cargo" else units)
    SettingsInference(report, tree, plan).run()
    return plan


def add_original_build(builder: RecipeBuilder, plan: BuildRecipePlan) -> None:
    """Record the build in a direct recipe, so that `fix` can verify a workaround on the whole project."""
    if plan.layout.command is None:
        if plan.layout.directory != ".":
            # This may be a bundled library, and not the project that the log built.
            return
        # The failing object file is not the goal that the user gave.
        plan.targets = [target for target in plan.targets if target != plan.failures[0].output]
    # A macro may be the result of a check that the makefile runs, and a promotion repeats another option.
    user_flags = [flag for flag in plan.flags if not flag.startswith(("-D", "-Werror="))]
    if user_flags and plan.layout.system == "make":
        # `original_build` runs without the recipe's `flags`. Every makefile uses the compiler variables.
        flags = shlex.join(user_flags).replace("$", "$$")
        variable, driver = (
            ("CC", "gcc") if plan.units[:1] and plan.units[0].endswith(".c") else ("CXX", "g++")
        )
        plan.options.append(f"{variable}=$(CROSS_COMPILE){driver} {flags}")
    _set_build_section(builder, "original_build", plan)


def _set_build_section(builder: RecipeBuilder, key: str, plan: BuildRecipePlan) -> None:
    layout = plan.layout
    section = {
        "system": layout.system,
        "directory": "" if layout.directory == "." else layout.directory,
        "options": FoldedFlags.from_flags(plan.options),
        "targets": FoldedFlags.from_flags(plan.targets),
        "subdirectories": FoldedFlags.from_flags(plan.subdirectories),
    }
    section = {name: value for name, value in section.items() if value}
    origin = (
        f"From the command on line {layout.command.line}."
        if layout.command
        else "Inferred from the log and the source."
    )
    builder.set_value(key, section if len(section) > 1 else layout.system, origin)
    builder.set_value("env", plan.env)


def add_build(builder: RecipeBuilder, plan: BuildRecipePlan) -> None:
    _set_build_section(builder, "build", plan)
    if plan.is_standard_assumed:
        builder.add_note(
            "env", "The log shows no compile command and its sources compiled, so -std=gnu17 is assumed."
        )
    builder.set_value("flags", FoldedFlags.from_flags(plan.flags))
    # A unit is a glob pattern, so its special characters are escaped.
    builder.set_value("units", [re.sub(r"([*?[])", r"[\1]", unit) for unit in plan.units])


def list_build_step_errors(failure: LogFailure) -> list[str]:
    """Return the texts of a failure outside the toolchain that follows from the source tree alone."""
    if program := _get_missing_program(failure):
        # Each shell words the rest of the message differently.
        assert failure.external_cause is not None
        is_from_shell = "not found" in failure.external_cause.message
        return [f"{program}:", "not found" if is_from_shell else "No such file"]
    messages = [error.message for error in failure.diagnostics] if failure.kind == "other" else []
    if match := next(filter(None, map(_BUILD_STEP_ERROR.search, messages)), None):
        return [match[0]]
    is_build_rule = failure.make_errors and not any(
        _NON_BUILD_TARGET.search(error.target) for error in failure.make_errors
    )
    if messages and is_build_rule and not failure.external_cause and not _MACHINE_ERROR.search(messages[0]):
        return list(filter(None, [extract_stable_text(messages[0])]))
    return []


def _get_missing_program(failure: LogFailure) -> str | None:
    """Return the program that a make rule could not start, unless it is a compiler, which a recipe has."""
    cause = failure.external_cause
    if failure.kind != "other" or not failure.make_errors or cause is None or cause.kind != "missing-program":
        return None
    return None if get_driver_language(cause.subject or "") else cause.subject


def _select_units(
    failures: Sequence[LogFailure], tree: SourceTree | None
) -> tuple[list[LogFailure], list[str]]:
    """Without units the build stops at its first error, so only the first failure can be expected."""
    first = failures[0]
    if (
        tree is None
        or first.kind in ("configure", "other")
        or is_link_failure(first)
        or not locate_failing_source(first, tree)
    ):
        return [first], []
    selected, units = [], []
    for failure in failures[:_MAX_UNIT_COUNT]:
        is_compile = failure.kind != "configure" and not is_link_failure(failure)
        if is_compile and (source := locate_failing_source(failure, tree)):
            selected.append(failure)
            units += [
                source,
                *filter(
                    None,
                    (
                        locate_error_source(error, failure, tree)
                        for error in failure.diagnostics
                        if error.included_from or error is failure.diagnostics[0]
                    ),
                ),
            ]
    return selected, list(dict.fromkeys(units))
