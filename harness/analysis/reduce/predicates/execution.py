"""The predicate for a program that crashes, exits with an error or prints a wrong result."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple, override

from harness.analysis.reduce.candidate import InterestingCandidate, ReductionCandidate, Tolerance
from harness.analysis.reduce.compiler import CandidateCompiler
from harness.analysis.reduce.predicates.base import PhasePredicate, ReferenceConfiguration
from harness.analysis.reduce.predicates.linking import build_program
from harness.analysis.reduce.predicates.signature import FailureSignature, collect_warning_keys
from harness.core.concurrency import run_concurrently
from harness.diagnostics.matching import Signature
from harness.execution.trial import StepResult
from harness.recipe.document import Expect
from harness.recipe.model import Recipe
from harness.recipe.serialization import serialize_recipe

# A candidate that runs this many times longer than the original is assumed not to terminate.
_TIMEOUT_MULTIPLIER = 5
_MIN_TIMEOUT_SECONDS = 0.3
# For the original, which a busy host must not make look flaky, and for AddressSanitizer.
_EXTRA_TIMEOUT_SECONDS = 10
# AddressSanitizer allows an access to the first byte of `malloc(0)`, hence -Walloc-zero.
_WARNING_FLAGS = ("-Wall", "-Wstrict-prototypes", "-Walloc-zero", "-Wno-error")
# Trapping needs no sanitizer runtime library, which cross toolchains often lack.
_UBSAN_FLAGS = ("-fsanitize=undefined", "-fsanitize-undefined-trap-on-error")
_ASAN_FLAG = "-fsanitize=address"
# If the original runs longer than this under AddressSanitizer, only the result is checked with it.
_MAX_ASAN_SECONDS = 1
_PATTERN_INIT_FLAG = "-ftrivial-auto-var-init=pattern"


class UndefinedBehaviorCheck(NamedTuple):
    description: str
    flags: tuple[str, ...]


class CheckedRun(NamedTuple):
    stdout: str
    warnings: frozenset[Signature]
    seconds: float


# In descending strength. The first check that the original passes is applied to every candidate.
_C_FAMILY_CHECKS = (
    UndefinedBehaviorCheck(
        "warnings, UBSan and pattern-initialized variables",
        (*_WARNING_FLAGS, *_UBSAN_FLAGS, _PATTERN_INIT_FLAG),
    ),
    UndefinedBehaviorCheck("warnings and UBSan", (*_WARNING_FLAGS, *_UBSAN_FLAGS)),
    UndefinedBehaviorCheck("warnings only", _WARNING_FLAGS),
)
_FORTRAN_CHECKS = (
    UndefinedBehaviorCheck(
        "warnings, -fcheck=all and poisoned variables",
        (*_WARNING_FLAGS, "-fcheck=all", "-finit-real=snan", "-finit-integer=-1431655766"),
    ),
    _C_FAMILY_CHECKS[-1],
)


def _add_address_sanitizer(check: UndefinedBehaviorCheck) -> UndefinedBehaviorCheck:
    return UndefinedBehaviorCheck(f"AddressSanitizer, {check.description}", (*check.flags, _ASAN_FLAG))


def find_first_difference(actual: str, correct: str) -> tuple[str | None, str | None] | None:
    """Return the first pair of lines that differ. None stands for a missing line."""
    pairs = zip_longest(actual.splitlines(keepends=True), correct.splitlines(keepends=True))
    return next(((left, right) for left, right in pairs if left != right), None)


class RunPredicate(PhasePredicate):
    def __init__(
        self, compiler: CandidateCompiler, signature: FailureSignature, recipe: Recipe, original: StepResult
    ) -> None:
        super().__init__(compiler, signature)
        self.check: UndefinedBehaviorCheck | None = None
        self._history: list[InterestingCandidate] = []
        self._recipe = recipe
        self._expect = recipe.expect if isinstance(recipe.expect, Expect) else Expect()
        self._original_step = original.step
        self._timeout = max(_MIN_TIMEOUT_SECONDS, _TIMEOUT_MULTIPLIER * original.step.seconds)
        # For a wrong result: the first wrong line of the original, and what the reference prints instead.
        self._difference: tuple[str | None, str | None] | None = None

    @override
    def evaluate(
        self, candidate: ReductionCandidate, tolerance: Tolerance = Tolerance.NONE
    ) -> InterestingCandidate | None:
        result, _ = self._run_candidate(self.compiler, candidate)
        if result is None or not self._has_symptoms(result):
            return None
        warnings: frozenset[Signature] = frozenset()
        for reference in self.references:
            stdout, checked = run_concurrently(
                partial(self._get_correct_stdout, candidate, reference),
                partial(self._apply_check, candidate, reference, self.check),
            )
            if stdout is None or self._find_difference(result, stdout) != self._difference:
                return None
            if self.check is not None:
                if (
                    checked is None
                    or checked.stdout != stdout
                    or not self._allows_warnings(checked.warnings, tolerance)
                ):
                    return None
                warnings = checked.warnings
        return InterestingCandidate(candidate, result, self.signature.find_errors(result), warnings=warnings)

    def add_reference(self, original: InterestingCandidate, reference: ReferenceConfiguration) -> bool:
        """Add `reference` to `references` if `original` passes in it, and return whether it does."""
        stdout = self._get_correct_stdout(original.candidate, reference)
        expected_stdout = self._recipe.run.correct_stdout if self._recipe.run else None
        if stdout is None or (expected_stdout is not None and stdout.rstrip() != expected_stdout.rstrip()):
            return False
        self._difference = self._find_difference(original.result, stdout)
        if not self._original_step.failed and self._difference is None:
            return False
        self.references.append(reference)
        languages = {file.language for file in original.candidate.files}
        checks = (
            ()
            if languages & {"rust", "cuda"}
            else _FORTRAN_CHECKS
            if "fortran" in languages
            else _C_FAMILY_CHECKS
        )
        for check in checks:
            checked = self._apply_check(original.candidate, reference, check)
            if checked and checked.stdout == stdout:
                self.check, self._allowed_warnings = check, checked.warnings
                break
        if self.check in _C_FAMILY_CHECKS:
            check = _add_address_sanitizer(self.check)
            checked = self._apply_check(original.candidate, reference, check)
            if checked and checked.stdout == stdout and checked.seconds < _MAX_ASAN_SECONDS:
                self.check = check
        return True

    @override
    def accept(self, interesting: InterestingCandidate) -> None:
        super().accept(interesting)
        self._history.append(interesting)

    def enable_address_sanitizer(self) -> InterestingCandidate | None:
        """Check the best candidate with AddressSanitizer, if that was too slow to run on each one.

        If an edit introduced a memory error, return the last candidate before it. The reduction must resume
        from there, and the check then applies to every candidate.
        """
        if self.check not in _C_FAMILY_CHECKS:
            return None

        def has_memory_error(interesting: InterestingCandidate) -> bool:
            return self._get_correct_stdout(interesting.candidate, self.references[0], [_ASAN_FLAG]) is None

        last_clean = None
        if has_memory_error(self._history[-1]):
            if has_memory_error(self._history[0]):
                return None
            last_clean = self._history[bisect_left(self._history, True, lo=1, key=has_memory_error) - 1]
        self.check = _add_address_sanitizer(self.check)
        return last_clean

    @override
    def matches_results(self, results: Sequence[StepResult]) -> bool:
        return any(result.step.phase == "run" and self._has_symptoms(result) for result in results)

    @override
    def build_recipe_keys(self, interesting: InterestingCandidate) -> dict[str, Any]:
        step, expect = interesting.result.step, self._expect
        section = serialize_recipe(self._recipe, ["run"])["run"]
        run = dict(section) if isinstance(section, dict) else {}
        run.pop("correct_stdout", None)
        symptoms = {
            "signal": step.signal,
            "exit": step.exit_code or None,
            "stdout": expect.stdout,
            "stderr": expect.stderr,
        }
        if self._difference is not None:
            run["correct_stdout"] = self._get_correct_stdout(interesting.candidate, self.references[0])
            symptoms["stdout"] = expect.stdout or (self._difference[0] or "").strip() or None
        expected = {key: value for key, value in symptoms.items() if value is not None}
        return {"run": run or True, "expect": expected | super().build_recipe_keys(interesting)["expect"]}

    def _has_symptoms(self, result: StepResult) -> bool:
        step, original = result.step, self._original_step
        wrong_line = self._difference[0] if self._difference else None
        return (
            (step.exit_code, step.signal, step.limit) == (original.exit_code, original.signal, None)
            and (self._expect.stdout or "") in step.stdout
            and (self._expect.stderr or "") in step.stderr
            and (wrong_line or "") in step.stdout
            and bool(self.signature.find_errors(result) or not self.signature.targets)
        )

    def _find_difference(
        self, result: StepResult, correct_stdout: str
    ) -> tuple[str | None, str | None] | None:
        return None if result.step.failed else find_first_difference(result.step.stdout, correct_stdout)

    def _run_candidate(
        self, compiler: CandidateCompiler, candidate: ReductionCandidate, flags: Sequence[str] = ()
    ) -> tuple[StepResult | None, list[StepResult]]:
        """Return the result of the program, or None if it was not built, and the compile results."""
        program = build_program(compiler, candidate, flags)
        is_edited = bool(self._history) and candidate is not self._history[-1].candidate
        timeout = self._timeout * (_TIMEOUT_MULTIPLIER if _ASAN_FLAG in flags else 1)
        timeout += 0 if is_edited and _ASAN_FLAG not in flags else _EXTRA_TIMEOUT_SECONDS
        result = compiler.run_program(program.path, timeout) if program.is_linked else None
        return result, program.compile_results

    def _get_correct_stdout(
        self, candidate: ReductionCandidate, reference: ReferenceConfiguration, flags: Sequence[str] = ()
    ) -> str | None:
        """Return what `candidate` prints in `reference`, or None if it fails there."""
        result, _ = self._run_candidate(reference.compiler, candidate, [*reference.flags, *flags])
        return None if result is None or result.step.failed else result.step.stdout

    def _apply_check(
        self,
        candidate: ReductionCandidate,
        reference: ReferenceConfiguration,
        check: UndefinedBehaviorCheck | None,
    ) -> CheckedRun | None:
        """Run an instrumented build in `reference`. Return None if it fails, or without `check`."""
        if check is None:
            return None
        result, compile_results = self._run_candidate(
            reference.compiler, candidate, [*reference.flags, *check.flags]
        )
        if result is None or result.step.failed:
            return None
        return CheckedRun(result.step.stdout, collect_warning_keys(compile_results), result.step.seconds)
