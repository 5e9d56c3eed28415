"""The predicate for a link failure."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, override

from harness.analysis.reduce.candidate import InterestingCandidate, ReductionCandidate, Tolerance
from harness.analysis.reduce.compiler import CandidateCompiler
from harness.analysis.reduce.predicates.base import PhasePredicate, ReferenceConfiguration
from harness.analysis.reduce.predicates.signature import collect_warning_keys, compute_error_key
from harness.compilers.arguments import flatten_arguments, parse_arguments
from harness.compilers.languages import Language
from harness.diagnostics.model import Diagnostic
from harness.diagnostics.normalization import extract_quoted_names
from harness.execution.trial import StepResult

_UNDEFINED_SYMBOL = re.compile(r"undefined (references?|symbol)")
# The first of these that any file uses provides the driver for the link.
_LINK_LANGUAGES: tuple[Language, ...] = ("cuda", "fortran", "c++", "c")


class BuiltProgram(NamedTuple):
    compile_results: list[StepResult]
    # None if a file did not compile.
    link_result: StepResult | None
    path: str = ""

    @property
    def is_linked(self) -> bool:
        return self.link_result is not None and not self.link_result.step.failed


def build_program(
    compiler: CandidateCompiler, candidate: ReductionCandidate, extra_flags: Sequence[str] = ()
) -> BuiltProgram:
    """Compile and link `candidate`, with `extra_flags` after its own flags."""
    if candidate.files and candidate.files[0].language == "rust":
        result, path, _ = compiler.compile_file(candidate.files[0], extra_flags)
        return BuiltProgram([], result, path)
    extra_arguments = parse_arguments(extra_flags, "gnu")
    compile_flags = flatten_arguments(argument for argument in extra_arguments if not argument.is_link_only)
    results, objects = [], []
    for file in candidate.files:
        result, path, _ = compiler.compile_file(file, compile_flags)
        results.append(result)
        objects.append(path)
        if result.step.failed:
            return BuiltProgram(results, None)
    if not objects:
        return BuiltProgram([], None)
    languages = {file.language for file in candidate.files}
    shared = dict.fromkeys(flag for file in candidate.files for flag in file.flags if flag.affects_link)
    flags = flatten_arguments(
        [*shared, *candidate.link_flags, *(item for item in extra_arguments if item.affects_link)]
    )
    flags += ["-lstdc++"] if languages >= {"fortran", "c++"} else []
    language = next(language for language in _LINK_LANGUAGES if language in languages)
    return BuiltProgram(results, *compiler.link_objects(language, [*objects, *flags]))


def is_undefined_symbol(error: Diagnostic) -> bool:
    return _UNDEFINED_SYMBOL.search(error.message) is not None


def extract_symbol_names(errors: Sequence[Diagnostic]) -> set[str]:
    """Return the unqualified source name of the first symbol that each of `errors` quotes."""
    symbols = [symbol for error in errors for symbol in extract_quoted_names(error)[:1]]
    symbols += [error.message.partition("symbol: ")[2] for error in errors]
    return {name for symbol in symbols for name in re.findall(r"\w+", re.split(r"[(<\[@]", symbol)[0])[-1:]}


class LinkPredicate(PhasePredicate):
    """Deleting an object leaves undefined symbols. They are tolerated until a candidate without any is accepted."""

    _tolerates_undefined = True

    @override
    def evaluate(
        self, candidate: ReductionCandidate, tolerance: Tolerance = Tolerance.NONE
    ) -> InterestingCandidate | None:
        program = build_program(self.compiler, candidate)
        if program.link_result is None or not (errors := self.match_link_result(program.link_result)):
            return None
        warnings = collect_warning_keys(program.compile_results)
        if tolerance != Tolerance.ERRORS and not self._allows_warnings(warnings, tolerance):
            return None
        if not all(self._passes(candidate, reference, program.link_result) for reference in self.references):
            return None
        names = extract_symbol_names(errors)
        indices = {
            file.name: [index for index, token in enumerate(file.tokens) if token in names]
            for file in candidate.files
        }
        return InterestingCandidate(candidate, program.link_result, errors, indices, warnings)

    def match_link_result(self, result: StepResult) -> list[Diagnostic]:
        """Return the target errors in `result`, or an empty list if it has an error that is not allowed."""
        is_allowed = all(
            compute_error_key(error) in self._allowed_errors
            or (self._tolerates_undefined and is_undefined_symbol(error))
            for error in result.errors
        )
        return self.signature.find_errors(result) if is_allowed else []

    def list_collateral_errors(self, result: StepResult) -> list[Diagnostic]:
        """Return the errors in `result` that deletions caused."""
        return [
            error for error in result.errors if compute_error_key(error) not in self.signature.original_errors
        ]

    @override
    def accept(self, interesting: InterestingCandidate) -> None:
        super().accept(interesting)
        self._tolerates_undefined = bool(self.list_collateral_errors(interesting.result))

    def add_reference(self, original: InterestingCandidate, reference: ReferenceConfiguration) -> bool:
        """Add `reference` to `references` if `original` passes in it, and return whether it does."""
        if is_passing := self._passes(original.candidate, reference, original.result):
            self.references.append(reference)
        return is_passing

    @override
    def build_recipe_keys(self, interesting: InterestingCandidate) -> dict[str, Any]:
        return {"link": True, **super().build_recipe_keys(interesting)}

    def _passes(
        self, candidate: ReductionCandidate, reference: ReferenceConfiguration, failing_result: StepResult
    ) -> bool:
        result = build_program(reference.compiler, candidate, reference.flags).link_result
        tolerated = set(map(compute_error_key, self.list_collateral_errors(failing_result)))
        return (
            result is not None
            and not result.step.limit
            and set(map(compute_error_key, result.errors)) <= tolerated
        )
