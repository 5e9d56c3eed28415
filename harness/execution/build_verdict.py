"""The verdict on a project's whole build, which can fail in ways that the recipe's reconstruction caused."""

import re

from msgspec.structs import replace

from harness.buildsystems.planning import join_expected_errors
from harness.execution.trial import StepResult, Trial
from harness.execution.verdict import describe_exit_status, evaluate_verdict
from harness.recipe.document import Expect

_MISSING_DEPENDENCY = re.compile(
    r"(?i)not found|(not|can't|unable to) (be )?(find|found|locate)|no such file|no package|is missing"
    r"|(is|are) required|no module named|could not resolve host|failed to (get|download)"
)
_OUTPUT_LINE_COUNT = 20


def refine_build_verdict(trial: Trial) -> Trial:
    """Accept the expected failure among others, and report a failed reconstruction as `unavailable`."""
    expect, failed = trial.recipe.expect, trial.failed
    if not failed or (trial.verdict == "reproduced" and expect is not None):
        return trial
    if isinstance(expect, Expect) and not trial.recipe.units:
        # Which other units fail before a parallel build stops is a matter of timing.
        matching = [result for result in failed if evaluate_verdict([result], expect)[0] == "reproduced"]
        if matching:
            verdict, reason = evaluate_verdict(matching, expect)
            others = [result.step.source or "a link" for result in failed if result not in matching]
            note = f"{len(others)} other step(s) failed with unrelated errors: {', '.join(others[:5])}."
            results = tuple(result for result in trial.results if result in matching or not result.failed)
            return replace(trial, verdict=verdict, reason=reason, results=results, notes=(*trial.notes, note))
    result = failed[0]
    if not _is_reconstruction_failure(result, trial):
        return trial
    output = "\n".join(result.step.stderr.strip().splitlines()[-_OUTPUT_LINE_COUNT:])[-4000:]
    reason = (
        f"The build's {result.step.phase} step {describe_exit_status(result.step)} before it could show the "
        f"recipe's failure:\n{output}\nCheck 'packages', 'env' and 'build.options'."
    )
    return replace(trial, verdict="unavailable", reason=reason)


def _is_reconstruction_failure(result: StepResult, trial: Trial) -> bool:
    expect, step = trial.recipe.expect, result.step
    messages = [error.message for error in result.errors[:1]]
    if step.phase not in ("configure", "generate"):
        # An older linker prints the expected message without its last part, such as ": No such file".
        return isinstance(expect, Expect) and any(
            _MISSING_DEPENDENCY.search(message) and f"{message}:" not in join_expected_errors(trial.recipe)
            for message in messages
        )
    if step.phase == "generate":
        messages += step.stderr.splitlines()[-5:]
    if step.limit or step.exit_code == 127 or any(map(_MISSING_DEPENDENCY.search, messages)):
        return True
    is_rust_error = step.phase == "generate" and any(error.file for error in result.errors)
    return isinstance(expect, Expect) and expect.phase != step.phase and not is_rust_error
