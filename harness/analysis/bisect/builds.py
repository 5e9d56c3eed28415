"""The parts of a build that a search runs, and the evidence from a build that fails at another step."""

import posixpath

from msgspec.structs import replace

from harness.compilers.invocation import CompilerInvocation
from harness.errors import UnavailableError
from harness.execution.configure_checks import make_check_recipe
from harness.execution.executor import Executor
from harness.execution.trial import Trial
from harness.execution.verdict import evaluate_against_reference
from harness.jobs.model import WORK_DIRECTORY, StepPhase
from harness.recipe.model import Unit


def get_failed_phase(trial: Trial) -> StepPhase | None:
    """Return the phase of the failed steps, or None unless they have exactly one."""
    phases = {result.step.phase for result in trial.failed}
    return phases.pop() if len(phases) == 1 else None


def run_frozen_trial(executor: Executor, reference: Trial) -> Trial | None:
    """Reproduce the failure of the build `reference` without configuring; None if that is not possible."""
    phase = get_failed_phase(reference)
    if phase == "configure":
        return _run_failed_check(executor, reference)
    recipe = (executor.freeze_configuration if phase == "link" else executor.freeze_build)(reference)
    trial = recipe and evaluate_against_reference(executor.run_trial(recipe), reference)
    return trial if trial and trial.verdict == "reproduced" else None


def _run_failed_check(executor: Executor, reference: Trial) -> Trial | None:
    step = reference.failed[0].step
    if step.check is None or reference.plan is None:
        return None
    recipe = replace(reference.recipe, packages=reference.plan.job.toolchain.request.packages)
    trial = executor.run_trial(make_check_recipe(recipe, step.check, step.directory))
    is_same_error = any(error.message in step.check.output for error in trial.errors[:1])
    return trial if trial.verdict == "reproduced" and is_same_error else None


def passes_failed_steps(executor: Executor, trial: Trial, reference: Trial) -> bool:
    """Whether the failed build `trial` completed every step that fails in `reference`."""
    if not trial.recipe.build or not trial.failed or trial.verdict == "reproduced":
        return False
    phase = get_failed_phase(reference)
    if phase == "configure":
        return bool(trial.units) and all(result.step.phase != "configure" for result in trial.failed)
    if phase == "link":
        return _has_link_outputs(executor, trial, reference)
    failing_sources = {result.step.source for result in trial.failed}
    passing_sources = {result.step.source for result in trial.units} - failing_sources
    return phase == "compile" and {result.step.source for result in reference.failed} <= passing_sources


def _has_link_outputs(executor: Executor, trial: Trial, reference: Trial) -> bool:
    """A trial has no steps for its successful links, so look for their outputs in the built tree."""
    try:
        with executor.open_session(reference.recipe) as session:
            paths = [_get_output_path(unit) for unit in session.job.units if not unit.source]
        with executor.open_session(trial.recipe) as session:
            return bool(paths) and all(
                session.tree.get_file(path) and not session.source_tree.get_file(path) for path in paths
            )
    except UnavailableError:
        return False


def _get_output_path(unit: Unit) -> str:
    output = CompilerInvocation.parse(["cc", *(unit.arguments or ())]).output or "a.out"
    return posixpath.relpath(posixpath.join(WORK_DIRECTORY, unit.directory, output), WORK_DIRECTORY)
