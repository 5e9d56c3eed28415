"""Compiles the unreduced unit: to find the cheapest compiler mode that fails, and to try references."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from harness.analysis.reduce.candidate import CandidateFile, ReductionCandidate, Tolerance
from harness.analysis.reduce.forms import UnitForms
from harness.analysis.reduce.predicates.base import ReferenceConfiguration
from harness.analysis.reduce.predicates.compilation import CompilePredicate
from harness.analysis.reduce.tokens import LineToken
from harness.analysis.reduce.units import TranslationUnit
from harness.diagnostics.model import Diagnostic
from harness.execution.trial import StepResult

# Errors that only the preprocessor and the parser of C report. The cheapest mode need not be probed for them.
_PARSER_ERROR = re.compile(
    r"-W(implicit-(int|function)|incompatible-\S*pointer-types|int-conversion|return-mismatch)|conflicting types"
    r"|too (many|few) arguments|undeclared|unknown type name|no member named|No such file|file not found|^expected "
)


def list_compiler_modes(unit: TranslationUnit, errors: Sequence[Diagnostic]) -> list[tuple[str, ...]]:
    """Return the ways to stop the compiler early that may still have the failure, cheapest first."""
    needs_assembler = any(error.kind == "assembler" for error in errors)
    if unit.language == "rust":
        modes = ["--emit=metadata", "--emit=link"]
    elif unit.language == "cuda":
        modes = ["-cubin", "-c"] if needs_assembler else ["-ptx", "-cuda", "-c"]
    elif needs_assembler or not (unit.is_c_family or unit.language == "fortran"):
        modes = ["-c"]
    else:
        modes = ["-fsyntax-only", "-S"]
    # Old C standards have no diagnostic for a deleted type or declaration otherwise.
    return [(mode, "-Wimplicit") if unit.language == "c" and unit.is_c_family else (mode,) for mode in modes]


class OriginalUnit:
    """The failing toolchain compiles a C unit in the work tree. Any other compile needs a self-contained form."""

    def __init__(
        self, forms: UnitForms, predicate: CompilePredicate, modes: Sequence[tuple[str, ...]]
    ) -> None:
        """`predicate` has no references. `modes` are the candidates for `search_flags`, cheapest first."""
        self._forms = forms
        self._predicate = predicate
        self._modes = modes
        self._uses_tree = forms.unit.language == "c" and forms.unit.is_c_family

    def find_failing_mode(self) -> tuple[str, ...] | None:
        """Return the first mode that has the failure, which `compile_in_reference` then uses."""
        targets = self._predicate.signature.targets
        if self._uses_tree and all(
            _PARSER_ERROR.search(f"{target.key.message} {target.key.option}") for target in targets
        ):
            mode: tuple[str, ...] | None = self._modes[0]
        elif self._uses_tree:
            signature = self._predicate.signature
            modes = (mode for mode in self._modes if signature.find_errors(self._forms.compile_in_tree(mode)))
            mode = next(modes, None)
        else:
            mode = self._standalone_file.search_flags if self._standalone_file else None
        if mode is not None:
            self._modes = [mode]
        return mode

    def compile_in_reference(self, reference: ReferenceConfiguration) -> StepResult | None:
        """Return None if `reference` needs a self-contained form, and no such form has the failure."""
        if self._is_compiled_in_tree(reference):
            return self._forms.compile_in_tree((*self._modes[0], *reference.flags))
        # The failure itself rules out `reference`, whether or not that form is faithful.
        result = reference.compiler.compile_file(next(self._iterate_files()), reference.flags).result
        if self._predicate.signature.find_errors(result):
            return result
        file = self._standalone_file
        return reference.compiler.compile_file(file, reference.flags).result if file else None

    def prefetch_reference(self, reference: ReferenceConfiguration) -> None:
        """Cache the likely result of `compile_in_reference`. This can run during `find_failing_mode`."""
        if self._is_compiled_in_tree(reference):
            self.compile_in_reference(reference)
        else:
            reference.compiler.compile_file(next(self._iterate_files()), reference.flags)

    def _is_compiled_in_tree(self, reference: ReferenceConfiguration) -> bool:
        return self._uses_tree and reference.compiler is self._predicate.compiler

    @cached_property
    def _standalone_file(self) -> CandidateFile | None:
        # A crate's dependencies are not available, and neither are the Fortran modules of other libraries.
        tolerance = Tolerance.WARNINGS if self._forms.unit.is_c_family else Tolerance.ERRORS
        files = self._iterate_files()
        return next(
            (file for file in files if self._predicate.evaluate(ReductionCandidate((file,)), tolerance)), None
        )

    def _iterate_files(self) -> Iterator[CandidateFile]:
        forms = self._forms
        # It is never edited, so its text can be a single token.
        written = (
            forms.make_file([LineToken(forms.inlined_text)])
            if forms.unit.is_c_family
            else forms.make_written_file()
        )
        yield from (written._replace(search_flags=mode) for mode in self._modes)
        if forms.search_input is not None and forms.unit.language != "cuda":
            # Inlining does not handle computed includes and `#include_next`.
            expanded = forms.make_expanded_file(forms.project_code[0])
            yield from (expanded._replace(search_flags=mode) for mode in self._modes)
