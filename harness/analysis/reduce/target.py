"""Selects the failing step of a trial, and the errors of that step that a reduction must preserve."""

import posixpath
from typing import NamedTuple

from msgspec.structs import replace

from harness.analysis.reduce.model import ReducedPhase
from harness.analysis.reduce.predicates.signature import FailureSignature, extract_expected_text
from harness.diagnostics.matching import is_same_file
from harness.diagnostics.model import Diagnostic
from harness.diagnostics.normalization import contains_text
from harness.errors import InvalidInputError, UnavailableError
from harness.execution.configure_checks import make_check_recipe
from harness.execution.executor import Executor
from harness.execution.trial import StepResult, Trial
from harness.execution.verdict import get_exceeded_limit, match_expected_errors
from harness.recipe.document import Expect
from harness.recipe.model import Unit
from harness.recipe.values import to_string_tuple

_MAX_LISTED_UNITS = 5


class ReductionTarget(NamedTuple):
    phase: ReducedPhase
    result: StepResult
    signature: FailureSignature

    @property
    def errors(self) -> list[Diagnostic]:
        return self.signature.find_errors(self.result)


def select_target(trial: Trial, unit: str | None) -> ReductionTarget:
    """Return the failure in `unit`, or the first expected one. Raise InvalidInputError if it is irreducible."""
    failed = trial.failed if unit is None else _select_unit_results(trial, unit)
    if not failed and trial.program is not None and trial.verdict == "reproduced":
        # The program exited normally with the wrong output that `expect.stdout` describes.
        failed = [trial.program]
    if not failed:
        raise InvalidInputError("No step failed, so there is nothing to reduce.")
    expect = trial.recipe.expect if isinstance(trial.recipe.expect, Expect) else Expect()
    result = next((result for result in failed if _select_errors(result, expect)), failed[0])
    if limit := get_exceeded_limit(result):
        raise InvalidInputError(f"The step only exceeded its '{limit}' limit, which cannot be reduced.")
    errors = _select_errors(result, expect) or result.errors[:1]
    texts = [
        *to_string_tuple(expect.error or ""),
        *filter(None, (item.message for item in expect.diagnostics)),
    ]
    phase: ReducedPhase = "compile"
    if result.step.phase == "run":
        phase = "run"
    elif result.step.phase == "link" or all(error.kind == "linker" for error in errors):
        # rustc links in the command that compiles.
        phase = "compile" if trial.compiler and trial.compiler.name == "rustc" else "link"
    return ReductionTarget(phase, result, FailureSignature.from_result(result, errors, texts))


def isolate_build_step(executor: Executor, trial: Trial) -> Trial:
    """If a build system's own step failed, return a trial of the compiler command behind it; else `trial`."""
    result = next((result for result in trial.failed if result.step.phase in ("configure", "generate")), None)
    if result is None or trial.plan is None or trial.plan.job.build is None:
        return trial
    step, build = result.step, trial.plan.job.build.settings
    if step.check is not None:
        recipe = make_check_recipe(trial.recipe, step.check, step.directory)
        original_output = step.check.output
    elif build.system == "cargo":
        manifest = posixpath.normpath(posixpath.join(step.directory, "Cargo.toml"))
        units = (Unit(manifest, "cargo", build.options),)
        recipe = replace(
            trial.recipe, build=None, units=units, link=False, run=None, expect=None, matrix=None
        )
        original_output = step.stderr
    else:
        raise InvalidInputError(
            f"The {step.phase} step failed without a failing test program, so there is no source to reduce."
        )
    isolated = executor.with_toolchain(trial.plan.job.toolchain).run_trial(recipe)
    if isolated.verdict == "unavailable":
        raise UnavailableError(isolated.reason)
    if not any(contains_text(original_output, extract_expected_text(error)) for error in isolated.errors[:1]):
        raise InvalidInputError(
            f"{recipe.units[0].source} does not fail in the same way outside the {step.phase} step, "
            "so it cannot be reduced."
        )
    return isolated


def _select_unit_results(trial: Trial, unit: str) -> list[StepResult]:
    named = [result for result in trial.units if is_same_file(unit, result.step.source)]
    named = [result for result in named if result.step.source == unit] or named
    if not named:
        sources = [result.step.source for result in (trial.failed + trial.units) if result.step.source]
        examples = ", ".join(list(dict.fromkeys(sources))[:_MAX_LISTED_UNITS])
        raise InvalidInputError(
            f"--unit '{unit}' is not a unit of this recipe.", examples and f"Units include: {examples}"
        )
    failed = [result for result in named if result.step.failed]
    if not failed:
        raise InvalidInputError(f"--unit '{unit}' compiles, so there is nothing to reduce.", "Omit --unit.")
    return failed


def _select_errors(result: StepResult, expect: Expect) -> list[Diagnostic]:
    """Return the first error for each `error` text and for `crash`, and the first one of `diagnostics`.

    A recipe written from a log lists all of the log's errors in `diagnostics`; one makes the better test case.
    """
    matches = [match.errors for match in match_expected_errors([result], replace(expect, diagnostics=[]))]
    listed = {
        error
        for match in match_expected_errors([result], Expect(diagnostics=expect.diagnostics))
        for error in match.errors
    }
    matches.append([error for error in result.errors if error in listed])
    return list(dict.fromkeys(error for errors in matches for error in errors[:1]))
