"""The search for a source patch: repair each failed unit, then continue the build to its next errors."""

import posixpath
from collections.abc import Sequence

from msgspec.structs import replace

from harness.analysis.workarounds.model import ProjectChange, has_passed
from harness.analysis.workarounds.repairs import portability
from harness.analysis.workarounds.repairs.configure_checks import has_obsolete_checks, repair_test_programs
from harness.analysis.workarounds.repairs.linkage import repair_link_errors
from harness.analysis.workarounds.repairs.source_text import TextEdit
from harness.analysis.workarounds.unit_repair import MISSING_FILE, repair_unit
from harness.analysis.workarounds.verification import ChangeResult, Verifier
from harness.analysis.workarounds.workspace import RepairWorkspace
from harness.compilers.languages import get_file_kind
from harness.core import progress
from harness.core.search import minimize_subset
from harness.execution.build import resume_build
from harness.execution.commands import build_commands
from harness.jobs.model import Step

# Full builds, and incremental builds within each.
_MAX_BUILDS = 5
_MAX_INCREMENTAL_BUILDS = 12
_MAX_UNREPAIRED_UNITS = 4
_MAX_RUNTIME_EDITS = 200
# For a flag that corrects a program's result, the edits that have its effect in the source.
_RUNTIME_REPAIRS = {
    "-fsigned-char": (portability.list_signed_char_edits, portability.SIGNED_CHAR_DESCRIPTION),
    "-fzero-init-padding-bits=unions": (
        portability.list_empty_initializer_edits,
        "initializes unions with {}",
    ),
}


def repair_sources(verifier: Verifier, result: ChangeResult) -> tuple[ProjectChange, ChangeResult | None]:
    """Return the repaired change, and its result. That is None if errors remained, so that it was not run."""
    for _ in range(_MAX_BUILDS):
        failed = [failure.step for failure in result.trial.failed]
        if not any(step.check or step.phase in ("compile", "link") for step in failed):
            break
        with verifier.executor.open_session(result.trial.recipe, is_writable=True) as session:
            workspace = RepairWorkspace(verifier, session, result.change)
            with progress.track_task("Repairing", 0):
                is_complete = _repair_configure_checks(workspace, failed) or _repair_build(workspace, failed)
        if workspace.change.files == result.change.files:
            break
        if not is_complete:
            return workspace.change, None
        result = verifier.run_change(workspace.change)
    return result.change, verifier.confirm_result(result)


def repair_wrong_result(verifier: Verifier, flags: Sequence[str]) -> ChangeResult | None:
    """Return the fewest source edits that have the effect of `flags`, with which the program passes."""
    if len(flags) != 1 or flags[0] not in _RUNTIME_REPAIRS:
        return None
    list_edits, description = _RUNTIME_REPAIRS[flags[0]]
    base = ProjectChange().add_description(description, "fixes")
    project = verifier.open_project(base)
    unit_paths = [unit.step.source for unit in verifier.failing.units]
    paths = [path for path in project.paths if path in unit_paths or get_file_kind(path) == "header"]
    edits = [edit for source in filter(None, map(project.get_source, paths)) for edit in list_edits(source)]

    def evaluate_subsets(subsets: list[list[TextEdit]]) -> list[bool]:
        recipes = [verifier.create_recipe(verifier.apply_edits(base, subset)) for subset in subsets]
        return list(map(has_passed, verifier.executor.run_trials(recipes)))

    if not 0 < len(edits) <= _MAX_RUNTIME_EDITS or not evaluate_subsets([edits])[0]:
        return None
    edits = minimize_subset(edits, evaluate_subsets, verifier.executor.job_count)
    return verifier.run_change(verifier.apply_edits(base, edits), fresh=True) if edits else None


def _repair_configure_checks(workspace: RepairWorkspace, failed: Sequence[Step]) -> bool:
    """Return whether a configure script changed. Its wrong results may be the cause of every compile error."""
    project, files = workspace.project, workspace.change.files
    has_stopped = any(step.phase == "configure" for step in failed)
    for path in project.paths if workspace.session.job.build else ():
        log = project.get_source(path) if posixpath.basename(path) == "config.log" else None
        script = log and project.get_source(posixpath.join(posixpath.dirname(path), "configure"))
        if log and script and has_obsolete_checks(log.text):
            repair = repair_test_programs(script, log.text, workspace.find_standard_headers, has_stopped)
            if workspace.map_to_source_tree(repair.edits):
                workspace.commit_repair(repair)
    return workspace.change.files != files


def _repair_build(workspace: RepairWorkspace, failed: Sequence[Step]) -> bool:
    """Return False if errors remain that no repair applies to."""
    session, verifier = workspace.session, workspace.verifier
    record, commands = session.build_record, session.commands.units
    for _ in range(_MAX_INCREMENTAL_BUILDS):
        # A missing header is a missing package, or the consequence of another failure. A full build shows which.
        failed_sources = {
            step.source for step in failed if step.phase == "compile" and not MISSING_FILE.search(step.stderr)
        }
        files = workspace.change.files
        unrepaired: list[str] = []
        for command in commands:
            is_pending = command.source in failed_sources and len(unrepaired) < _MAX_UNREPAIRED_UNITS
            if is_pending and not repair_unit(workspace, command):
                unrepaired.append(command.source or "")
        # The build may generate a source again from one that has just been repaired.
        if any(verifier.source_tree.get_file(path) or workspace.change.files == files for path in unrepaired):
            return False
        if workspace.change.files == files:
            _repair_links(workspace, failed)
            return True
        if record is None or not verifier.is_whole_build:
            return True
        record = resume_build(session, verifier.executor.job_count)
        workspace.project.refresh()
        failed = [step for step in record.unit_steps if step and step.failed]
        commands = build_commands(replace(session.job, units=record.units), session.tools, None).units
    return True


def _repair_links(workspace: RepairWorkspace, failed: Sequence[Step]) -> None:
    """Only a full build verifies these, since a makefile need not rebuild the users of a header."""
    if not failed:
        return
    unit_paths = [path for path in workspace.project.paths if get_file_kind(path) == "source"]
    repair = repair_link_errors(workspace.project, [step.stderr for step in failed], unit_paths)
    if workspace.map_to_source_tree(repair.edits):
        workspace.commit_repair(repair)
