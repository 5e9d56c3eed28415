"""The predicate for an error or a crash in the compiler or the assembler."""

from typing import override

from harness.analysis.reduce.candidate import InterestingCandidate, ReductionCandidate, Tolerance
from harness.analysis.reduce.predicates.base import PhasePredicate, ReferenceConfiguration
from harness.analysis.reduce.predicates.signature import (
    collect_error_keys,
    collect_warning_keys,
    list_error_locations,
)
from harness.analysis.reduce.sources.headers import is_toolchain_path
from harness.diagnostics.normalization import extract_quoted_names, normalize_option
from harness.execution.trial import StepResult


class CompilePredicate(PhasePredicate):
    @override
    def evaluate(
        self, candidate: ReductionCandidate, tolerance: Tolerance = Tolerance.NONE
    ) -> InterestingCandidate | None:
        (file,) = candidate.files
        result, _, line_starts = self.compiler.compile_file(file)
        errors = self.signature.find_errors(result)
        # rustc's warnings are lints, which deletions cause all the time.
        warnings = collect_warning_keys([result] if file.language != "rust" else [])
        if not errors or not (
            tolerance == Tolerance.ERRORS or collect_error_keys(result) <= self._allowed_errors
        ):
            return None
        if not self._allows_warnings(warnings, tolerance):
            return None
        if not all(self._passes(candidate, reference) for reference in self.references):
            return None
        indices = [
            index
            for error in errors
            for location in list_error_locations(error)
            if location.line and not is_toolchain_path(location.file or "")
            for index in line_starts[location.line - 1 : location.line]
            if index is not None
        ]
        return InterestingCandidate(candidate, result, errors, {file.name: indices}, warnings)

    @override
    def prefetch_results(self, candidate: ReductionCandidate) -> None:
        self.map_configurations(lambda compiler, flags: compiler.compile_file(candidate.files[0], flags))

    def add_reference(self, result: StepResult | None, reference: ReferenceConfiguration) -> bool:
        """Add `reference` if `result`, that of the original in it, passes. Return True to end the search."""
        if result is None or result.step.failed:
            return False
        if self._has_target_warning(result):
            # It serves until a configuration without the diagnostic is found.
            self.references = self.references or [reference._replace(only_demotes_error=True)]
            return False
        self.references = [*(item for item in self.references if not item.only_demotes_error), reference]
        return True

    def _passes(self, candidate: ReductionCandidate, reference: ReferenceConfiguration) -> bool:
        result = reference.compiler.compile_file(candidate.files[0], reference.flags).result
        return not result.step.failed and (
            reference.only_demotes_error or not self._has_target_warning(result)
        )

    def _has_target_warning(self, result: StepResult) -> bool:
        """Compare options and quoted names only, since other compiler versions word the message differently."""
        return any(
            normalize_option(diagnostic.option) == target.key.option
            and all(f"'{name}'" in target.key.message for name in extract_quoted_names(diagnostic)[:1])
            for diagnostic in result.diagnostics
            for target in self.signature.targets
            if target.key.option
        )
