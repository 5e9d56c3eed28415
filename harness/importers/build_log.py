"""Converts the failures of a build log to a recipe. Nothing in the log is run."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from harness.core.output_files import write_sealed
from harness.diagnostics.matching import compute_signature
from harness.errors import InvalidInputError
from harness.importers.build_recipe import (
    add_build,
    add_original_build,
    list_build_step_errors,
    plan_build_recipe,
)
from harness.importers.build_settings import BuildRecipePlan, is_link_failure
from harness.importers.direct_recipe import (
    DirectPlan,
    add_direct_units,
    add_minimal_command,
    plan_direct_recipe,
)
from harness.importers.expectations import create_configure_expectation, create_expectation
from harness.importers.failing_sources import is_project_file
from harness.importers.host_headers import (
    describe_host_header_leak,
    describe_host_library_leak,
    describe_host_only_dependency,
)
from harness.importers.log_advice import SOURCE_HINT
from harness.importers.log_dependencies import (
    Requirement,
    add_dependencies,
    list_missing_libraries,
    list_source_requirements,
)
from harness.importers.log_environment import (
    add_source,
    add_toolchain,
    find_fetchable_source,
    find_log_target,
)
from harness.importers.log_layout import make_wrong_tree_error
from harness.importers.recipe_builder import RecipeBuilder
from harness.importers.source_tree import SourceTree
from harness.logs.model import LogFailure, LogReport
from harness.logs.reader import read_log


class LogImport(msgspec.Struct, frozen=True):
    report: LogReport
    # None if no recipe was requested, or if `reasons` prevent one.
    builder: RecipeBuilder | None = None
    reasons: list[str] = []


def write_log_recipe(log: Path | None, source: Path | None, file: Path, force: bool) -> LogImport:
    """Read `log` (standard input if None), and write its recipe to `file` if there is one."""
    root = source and source.expanduser().resolve()
    if root and not root.is_dir():
        raise InvalidInputError(
            f"--source: {source} is not a directory.", "Unpack the source, and name its root directory."
        )
    result = import_build_log(read_log(log), file, SourceTree(root) if root else None)
    if result.builder is not None:
        write_sealed(file, result.builder.render_text(), force)
    return result


def import_build_log(report: LogReport, file: Path, tree: SourceTree | None) -> LogImport:
    """Replay the log's commands if they are self-contained, and otherwise run the project's build system."""
    if not report.failures:
        return LogImport(report, reasons=["The log shows no build failure."])
    if platform := report.unsupported_platform:
        return LogImport(report, reasons=[f"This log is from {platform.value}, which xrepro cannot replay."])
    has_source = tree is not None or find_fetchable_source(report) is not None
    leak = describe_host_header_leak(report.failures[0], find_log_target(report))
    # xrepro's configure step would fail, because it never finds the build machine's libraries.
    host_dependency = describe_host_only_dependency(report, find_log_target(report))
    try:
        direct_plan = plan_direct_recipe(
            add_minimal_command(report, tree) if host_dependency and tree else report, tree
        )
    except InvalidInputError:
        # The failing source may be generated, which is plausible if the tree has the log's other files.
        if tree is None or not _shares_files(report, tree):
            raise
        direct_plan = DirectPlan(reasons=["The failing source file is not in the source tree."])
    needs_build = has_source and (leak is not None or not _is_self_contained(direct_plan, report))
    build_plan = plan_build_recipe(report, tree) if needs_build else None
    if (
        build_plan
        and tree
        and not build_plan.units
        and build_plan.failures[0].kind == "compile"
        and not _shares_files(report, tree)
    ):
        raise make_wrong_tree_error(tree, report.failures[0])
    if build_plan is None and not direct_plan.units:
        return LogImport(
            report, reasons=[*dict.fromkeys(direct_plan.reasons), *_explain_missing_build(report, has_source)]
        )

    builder = RecipeBuilder(file)
    if build_plan is None:
        _write_direct_recipe(builder, report, direct_plan, tree)
    else:
        _write_build_recipe(builder, report, build_plan, tree)
    for cause in filter(None, (leak, host_dependency, describe_host_library_leak(report.failures[0]))):
        builder.add_note("expect", cause)
        builder.causes.append(cause)
    is_rust = any(failure.crate or (failure.source or "").endswith(".rs") for failure in report.failures[:1])
    try:
        builder.build_recipe({"target": "aarch64", "compiler": "rustc" if is_rust else "gcc"})
    except InvalidInputError as error:
        return LogImport(report, reasons=[f"The log's content does not form a valid recipe: {error.message}"])
    return LogImport(report, builder)


def _is_self_contained(plan: DirectPlan, report: LogReport) -> bool:
    """Return whether the command of the first failure reproduces it without the build system."""
    first_line = next((failure.line for failure in report.failures if failure.kind != "other"), None)
    return (
        any(failure.line == first_line for failure in plan.failures)
        and not plan.generated_files
        and not plan.needs_library_paths
        and not plan.has_command_substitution
        # The headers of a missing library are the build machine's, which only a build recipe has.
        and not list_missing_libraries(report.failures[:1])
    )


def _write_direct_recipe(
    builder: RecipeBuilder, report: LogReport, plan: DirectPlan, tree: SourceTree | None
) -> None:
    assert plan.layout is not None
    add_toolchain(builder, report, plan.uses_cuda)
    add_source(builder, report, tree)
    add_direct_units(builder, plan, tree)
    headers: list[Requirement] = [("header", name) for name in plan.external_headers if "." in name]
    add_dependencies(builder, report, plan.failures, find_log_target(report), tree, headers)
    if tree is not None and (build_plan := plan_build_recipe(report, tree)):
        add_original_build(builder, build_plan)
    project_files = {
        error.file
        for failure in plan.failures
        for error in failure.diagnostics
        if error.file and plan.layout.to_tree_path(failure, error.file)
    }
    _add_expectation(builder, plan.failures, project_files.__contains__)


def _write_build_recipe(
    builder: RecipeBuilder, report: LogReport, plan: BuildRecipePlan, tree: SourceTree | None
) -> None:
    add_toolchain(builder, report, uses_cuda=any(unit.endswith(".cu") for unit in plan.units))
    add_source(builder, report, tree)
    add_build(builder, plan)
    has_checks = bool(report.build.configure_results)
    requirements = (
        list_source_requirements(tree, plan.layout.directory, plan.units) if tree and not has_checks else []
    )
    add_dependencies(builder, report, plan.failures, find_log_target(report), tree, requirements)
    failure = plan.failures[0]
    if failure.kind == "configure":
        builder.set_value("expect", create_configure_expectation(failure, plan.layout.system))
        return
    if texts := list_build_step_errors(failure):
        builder.set_value("expect", {"error": texts if texts[1:] else texts[0]})
        return
    _add_expectation(
        builder,
        plan.failures,
        lambda path: is_project_file(path, tree) if tree else not path.startswith("/usr/"),
    )
    if is_link_failure(failure):
        builder.set_value("expect", {"phase": "link"} | (builder.document["expect"] or {}))


def _add_expectation(
    builder: RecipeBuilder, failures: Sequence[LogFailure], is_in_project: Callable[[str], bool]
) -> None:
    errors = [error for failure in failures for error in failure.diagnostics]
    if is_link_failure(failures[0]):
        # The linker's hints after an error depend on the files in its search path.
        errors = [error for error in errors if compute_signature(error) == compute_signature(errors[0])]
    expect = create_expectation(errors, is_in_project, any(failure.is_localized for failure in failures))
    builder.set_value("expect", expect)
    if expect is None:
        builder.add_note(
            "expect", "Missing: the log shows no error that can be matched, so any failure counts."
        )
    elif "limit" in expect:
        builder.add_note("limits", "Missing: the build's memory limit. Add it as 'limits: {memory: 2G}'.")


def _shares_files(report: LogReport, tree: SourceTree) -> bool:
    """Return whether `tree` has a file that the log names, or one with the stem of a failing source."""
    stems = {Path(failure.source).name.partition(".")[0] for failure in report.failures if failure.source}
    names = {
        Path(error.file).name for failure in report.failures for error in failure.diagnostics if error.file
    }
    names |= {Path(argument).name for argv in report.build.sample_commands for argument in argv}
    names |= {
        Path(error.file).name
        for failure in report.failures
        for each in failure.diagnostics
        for error in each.included_from
    }
    stems |= {Path(line.path).name.partition(".")[0] for line in report.build.progress_lines}
    if any(name in names or name.partition(".")[0] in stems for name in tree.paths_by_name):
        return True
    # A generated source is named only by the rule that builds it.
    makefiles = [path for name, paths in tree.paths_by_name.items() if "akefile" in name for path in paths]
    targets = {Path(error.target).name for failure in report.failures for error in failure.make_errors[:1]}
    patterns = [rf"(?<![\w-]){re.escape(Path(target).stem)}\." for target in targets if Path(target).suffix]
    return any(re.search(pattern, tree.read_text(path)) for path in makefiles for pattern in patterns)


def _explain_missing_build(report: LogReport, has_source: bool) -> list[str]:
    if all(failure.kind in ("other", "panic") for failure in report.failures):
        return []
    if not has_source:
        return [SOURCE_HINT]
    name = f"its build system ({report.build.systems[0].value})" if report.build.systems else "a build system"
    return [
        f"The build cannot be rerun either: xrepro does not support {name}, or the source has no files for it."
    ]
