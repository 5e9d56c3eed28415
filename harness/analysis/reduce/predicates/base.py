"""What the predicates of all phases share: the failing compiler, the references and the warning baseline."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from harness.analysis.reduce.candidate import InterestingCandidate, ReductionCandidate, Tolerance
from harness.analysis.reduce.compiler import CandidateCompiler
from harness.analysis.reduce.predicates.signature import (
    FailureSignature,
    collect_error_keys,
    extract_expected_text,
    has_implicit_declaration,
)
from harness.core.concurrency import parallel_map
from harness.diagnostics.matching import Signature
from harness.execution.trial import StepResult


class ReferenceConfiguration(NamedTuple):
    """A configuration in which the original does not fail. No accepted candidate may fail in it either."""

    # Recipe overrides that select it.
    overrides: dict[str, Any]
    compiler: CandidateCompiler
    flags: tuple[str, ...] = ()
    # The original still has the target diagnostic here, as a warning. That says little about its cause.
    only_demotes_error: bool = False


class PhasePredicate(ABC):
    def __init__(
        self,
        compiler: CandidateCompiler,
        signature: FailureSignature,
        warnings: frozenset[Signature] = frozenset(),
    ) -> None:
        self.compiler = compiler
        self.signature = signature
        self.references: list[ReferenceConfiguration] = []
        self._allowed_errors = signature.original_errors
        self._allowed_warnings = warnings

    @abstractmethod
    def evaluate(
        self, candidate: ReductionCandidate, tolerance: Tolerance = Tolerance.NONE
    ) -> InterestingCandidate | None:
        """Return None unless `candidate` has the failure and passes in every reference."""

    def prefetch_results(self, candidate: ReductionCandidate) -> None:  # noqa: B027
        """Only steps that are independent of each other can be prefetched."""

    def map_configurations[Result](
        self, function: Callable[[CandidateCompiler, Sequence[str]], Result]
    ) -> list[Result]:
        """Call `function(compiler, extra_flags)` concurrently for the failing configuration and each reference."""
        configurations = [(self.compiler, ()), *((item.compiler, item.flags) for item in self.references)]
        return parallel_map(lambda pair: function(*pair), configurations, len(configurations))

    def start_workers(self) -> None:
        """Start a worker for each configuration, so that the first candidate need not wait for them."""
        self.map_configurations(lambda compiler, flags: compiler.session.run_shell_line(":"))

    def accept(self, interesting: InterestingCandidate) -> None:
        self._allowed_errors = collect_error_keys(interesting.result)
        self._allowed_warnings = interesting.warnings

    def matches_results(self, results: Sequence[StepResult]) -> bool:
        """Return whether the steps of a trial have the failure, and no error that the original lacks."""
        failed = [result for result in results if result.step.failed]
        return any(map(self.signature.find_errors, failed)) and all(
            collect_error_keys(result) <= self.signature.original_errors for result in failed
        )

    def build_recipe_keys(self, interesting: InterestingCandidate) -> dict[str, Any]:
        """Return the keys that make a recipe of `interesting` reach the failure and expect it."""
        errors = interesting.errors
        texts = list(dict.fromkeys(extract_expected_text(error) for error in errors if error.kind != "crash"))
        expect: dict[str, Any] = {"error": texts[0] if len(texts) == 1 else texts} if texts else {}
        crashes = [extract_expected_text(error) for error in errors if error.kind == "crash"]
        return {"expect": expect | ({"crash": crashes[-1]} if crashes else {})}

    def _allows_warnings(self, warnings: frozenset[Signature], tolerance: Tolerance) -> bool:
        new_warnings = warnings - self._allowed_warnings
        return not (has_implicit_declaration(new_warnings) if tolerance else new_warnings)
