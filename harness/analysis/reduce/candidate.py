"""Reduction candidates, and the predicate interface that the engine evaluates them with."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, Protocol

from harness.analysis.reduce.tokens import Token, TokenSequence, render_tokens
from harness.compilers.arguments import CompilerArgument
from harness.compilers.languages import Language
from harness.diagnostics.matching import Signature
from harness.diagnostics.model import Diagnostic
from harness.execution.trial import StepResult


def affects_precompiled_header(flag: CompilerArgument) -> bool:
    """Return whether a header precompiled without `flag` is invalid with it. Some warning options change macros."""
    return flag.category not in ("warning", "phase") or flag.argv[0].endswith(
        ("pedantic", "pedantic-errors", "deprecated")
    )


class CandidateFile(NamedTuple):
    name: str
    language: Language
    tokens: TokenSequence
    flags: Sequence[CompilerArgument] = ()
    # Toolchain `#include` lines that precede `tokens`.
    includes: tuple[Token, ...] = ()
    # The remaining fields only speed up the search; they are not part of the result.
    search_flags: tuple[str, ...] = ()
    prelude: str = ""
    precompiles_includes: bool = False

    @property
    def all_tokens(self) -> list[Token]:
        return [*self.includes, *self.tokens]

    @property
    def is_line_based(self) -> bool:
        return bool(self.tokens) and all(token.is_line for token in self.tokens)

    def render_text(self) -> str:
        return render_tokens(self.all_tokens, self.name)[0]


class ReductionCandidate(NamedTuple):
    files: tuple[CandidateFile, ...]
    link_flags: Sequence[CompilerArgument] = ()

    @property
    def size(self) -> int:
        return sum(len(token) for file in self.files for token in file.tokens)

    def get_file(self, name: str) -> CandidateFile:
        return next(file for file in self.files if file.name == name)

    def replace_file(self, name: str, **changes: Any) -> ReductionCandidate:
        files = (file._replace(**changes) if file.name == name else file for file in self.files)
        return self._replace(files=tuple(files))


class InterestingCandidate(NamedTuple):
    """A candidate that satisfies the predicate."""

    candidate: ReductionCandidate
    # The step that failed, and those of its errors that match the target.
    result: StepResult
    errors: Sequence[Diagnostic] = ()
    # By file name, the indices of the tokens that `errors` refer to.
    error_indices: Mapping[str, Sequence[int]] = {}
    # Keys of the warnings that the next candidates may have.
    warnings: frozenset[Signature] = frozenset()


class Tolerance(IntEnum):
    """Which diagnostics a candidate may have that the best candidate does not."""

    NONE = 0
    # For changes that expose suppressed warnings, such as deleting `-w`.
    WARNINGS = 1
    # For a seed that lacks its dependencies. Later deletions must remove the extra errors.
    ERRORS = 2


class Predicate(Protocol):
    def evaluate(
        self, candidate: ReductionCandidate, tolerance: Tolerance = Tolerance.NONE
    ) -> InterestingCandidate | None:
        """Return None unless `candidate` has the failure. Must be thread-safe."""

    def prefetch_results(self, candidate: ReductionCandidate) -> None:
        """Run concurrently, and cache, the steps that `evaluate` runs in sequence for an interesting candidate."""

    def accept(self, interesting: InterestingCandidate) -> None:
        """Record the new best candidate: diagnostics that it no longer has may not return."""
