"""Checks that a source patch still builds where the original did, and whether the generated code there changes."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from harness.analysis.portability import BASELINE_TARGET, list_equivalent_compilers, retarget_recipe
from harness.analysis.workarounds.model import BaselineCheck, Effect, ProjectChange
from harness.analysis.workarounds.verification import Verifier
from harness.analysis.workarounds.workspace import overwrite_file
from harness.compilers.languages import get_file_kind
from harness.core.concurrency import parallel_map
from harness.errors import InvalidInputError, UnavailableError
from harness.execution.commands import StepCommand
from harness.execution.planner import is_toolchain_cached
from harness.execution.session import Session
from harness.execution.steps import execute_job
from harness.execution.trial import parse_steps
from harness.recipe.model import Recipe
from harness.recipe.overrides import apply_overrides

# The units whose generated code is compared, and how many of them may be unedited if any source is edited.
_MAX_COMPARED_UNITS = 12
_MAX_UNEDITED_UNITS = 2

type _Retarget = Callable[[Recipe], Recipe]


class _BuildResult(NamedTuple):
    # The sources that compiled, and those of the failed steps. A step other than a compilation has None.
    passed: set[str | None]
    failed: set[str | None]
    # The object file of each compared unit, by source and directory. None if the unit does not compile.
    objects: dict[tuple[str | None, str], bytes | None]


def check_baselines(
    verifier: Verifier, change: ProjectChange, passing_overrides: Mapping[str, Any], may_download: bool
) -> list[BaselineCheck]:
    """`passing_overrides` select the last compiler that passes; they are empty if none is known."""
    select_passing = partial(apply_overrides, overrides=passing_overrides)
    passing = select_passing(verifier.recipe)
    baselines: list[list[_Retarget]] = [[select_passing]] if passing_overrides else []
    compiler = passing.compiler if "compiler" in passing_overrides else verifier.failing.compiler
    if passing.target != BASELINE_TARGET and compiler is not None:

        def select_baseline_target(name: str, recipe: Recipe) -> Recipe:
            return retarget_recipe(select_passing(recipe), name)

        names = list_equivalent_compilers(compiler.name, compiler.version)
        baselines.append([partial(select_baseline_target, name) for name in names])

    def check_first_available(alternatives: list[_Retarget]) -> BaselineCheck:
        for retarget in alternatives:
            check = _check_baseline(verifier, change, retarget, may_download)
            if check.result != "unavailable":
                break
        return check

    return parallel_map(check_first_available, baselines, len(baselines))


def get_patch_effect(checks: Iterable[BaselineCheck]) -> Effect:
    """A patch `fixes` only if every check ran, and none failed."""
    results = {check.result for check in checks}
    return "guess" if "fails" in results else "avoids" if "unavailable" in results else "fixes"


def _check_baseline(
    verifier: Verifier, change: ProjectChange, retarget: _Retarget, may_download: bool
) -> BaselineCheck:
    patched, original = (
        retarget(verifier.create_recipe(item)) for item in (change, replace(change, files={}))
    )
    label = f"{patched.compiler or 'the local compiler'} for {patched.target}"
    try:
        if not may_download and not is_toolchain_cached(patched):
            return BaselineCheck(label, "unavailable")
        before = None
        with verifier.executor.open_session(patched, is_writable=True) as session:
            after = _run_build(verifier, session, change)
            # An edit to any other file takes effect only through a new build.
            if not after.failed and all(get_file_kind(path) in ("source", "header") for path in change.files):
                for path in change.files:
                    content = verifier.source_tree.read_bytes(path) or b""
                    overwrite_file(session.directories.work, path, content)
                before = after._replace(objects=_compile_sample(verifier, session, change))
        if before is None:
            with verifier.executor.open_session(original, is_writable=True) as session:
                before = _run_build(verifier, session, change)
    except UnavailableError, InvalidInputError:
        return BaselineCheck(label, "unavailable")
    if after.failed and (not before.failed or before.passed & after.failed):
        return BaselineCheck(label, "fails")
    compared = [key for key, content in before.objects.items() if content is not None]
    if before.failed or (before.objects and not compared):
        return BaselineCheck(label, "not-applicable")
    is_same = all(before.objects[key] and before.objects[key] == after.objects.get(key) for key in compared)
    return BaselineCheck(label, "same-code" if is_same and compared else "different-code", len(compared))


def _run_build(verifier: Verifier, session: Session, change: ProjectChange) -> _BuildResult:
    outcome = execute_job(session, "", verifier.executor.job_count)
    results = parse_steps(outcome.steps, session.job.run)
    failed = {result.step.source for result in results if result.failed}
    passed = {result.step.source for result in results} - {None, *failed}
    return _BuildResult(passed, failed, {} if failed else _compile_sample(verifier, session, change))


def _compile_sample(
    verifier: Verifier, session: Session, change: ProjectChange
) -> dict[tuple[str | None, str], bytes | None]:
    """Compile the edited sources, then those that failed, without debug information."""
    failing_sources = {result.step.source for result in verifier.failing.failed}
    commands = sorted(
        {(command.source, command.directory): command for command in session.commands.units}.values(),
        key=lambda command: (
            command.source not in change.files,
            command.source not in failing_sources,
            command.source or "",
        ),
    )
    edited_count = sum(command.source in change.files for command in commands)
    edits_code = any(get_file_kind(path) in ("source", "header") for path in change.files)
    commands = commands[: edited_count + _MAX_UNEDITED_UNITS if edits_code else None][:_MAX_COMPARED_UNITS]

    def compile_unit(command: StepCommand) -> bytes | None:
        flags = ["-g0"] if command.language in ("c", "c++") else []
        if session.run_command([*command.argv, *flags], command.directory).failed:
            return None
        return (command.output and session.read_file(command.output)) or b""

    job_count = 1 if session.commands.is_sequential else verifier.executor.job_count
    objects = parallel_map(compile_unit, commands, job_count)
    return {(item.source, item.directory): data for item, data in zip(commands, objects, strict=True)}
