"""The self-contained forms of a unit."""

import threading
from collections.abc import Iterable, Sequence
from functools import cached_property

from harness.analysis.reduce.candidate import CandidateFile
from harness.analysis.reduce.compiler import CandidateCompiler
from harness.analysis.reduce.passes.outline import Outline
from harness.analysis.reduce.sources.headers import (
    drop_project_includes,
    drop_unused_prototypes,
    extract_project_code,
    inline_project_headers,
    resolve_tree_path,
)
from harness.analysis.reduce.tokens import (
    SourceLine,
    Token,
    TokenSequence,
    clear_system_flags,
    is_include,
    split_line_tokens,
    tokenize,
    tokenize_with_lines,
)
from harness.analysis.reduce.units import TranslationUnit
from harness.compilers.arguments import flatten_arguments
from harness.execution.trial import StepResult
lazy from harness.analysis.reduce.passes.fortran import tokenize_fortran
lazy from harness.analysis.reduce.passes.rust import tokenize_rust
lazy from harness.analysis.reduce.sources.rust import embed_library, inline_modules

type TokenizedCode = tuple[list[Token], dict[SourceLine, list[int]]]


class UnitForms:
    """Forms of a unit that need no file of the work tree."""

    def __init__(
        self, unit: TranslationUnit, tree_compiler: CandidateCompiler, drops_prototypes: bool = False
    ) -> None:
        """With `drops_prototypes`, `preprocessed_code` lacks the library functions that nothing refers to."""
        self.unit = unit
        self._drops_prototypes = drops_prototypes
        self._compiler = tree_compiler
        self._inlining_lock = threading.Lock()
        self._tree_results: dict[tuple[str, ...], StepResult] = {}

    @cached_property
    def preprocessed(self) -> str | None:
        """The output of `-E`; None if the preprocessor fails or does not apply."""
        return self._preprocess()

    @property
    def search_input(self) -> str | None:
        """The preprocessor's output from which the first seed is pruned. For C++ it also has the `#include` lines."""
        return self._output_with_includes if self.unit.language == "c++" else self.preprocessed

    @cached_property
    def _output_with_includes(self) -> str | None:
        return self._preprocess("-dI")

    @property
    def source_text(self) -> str:
        return self._compiler.session.tree.read_text(self.unit.source) or ""

    @property
    def inlined_text(self) -> str:
        """The source as written, with the project's headers or modules inlined. It is computed by one thread."""
        with self._inlining_lock:
            return self._inlined_text

    @cached_property
    def _inlined_text(self) -> str:
        unit, read_text = self.unit, self._compiler.session.tree.read_text
        paths = [resolve_tree_path(unit.directory, path) for path in (*unit.dependency_paths, unit.path)]
        if unit.language != "rust":
            return "".join(
                inline_project_headers(path, unit.directory, unit.flags, read_text) for path in paths
            )
        *libraries, text = (inline_modules(path, read_text) for path in paths)
        return embed_library(text, unit.library_name, libraries[0]) if libraries else text

    def make_file(self, tokens: TokenSequence, includes: Iterable[Token] = ()) -> CandidateFile:
        unit = self.unit
        return CandidateFile(
            unit.name,
            unit.language,
            tokens,
            drop_project_includes(unit.flags),
            tuple(dict.fromkeys(includes)),
        )

    def make_line_file(self) -> CandidateFile:
        return self.make_file(split_line_tokens(self.inlined_text))

    def make_written_file(self) -> CandidateFile:
        """Return `inlined_text` as tokens, or as lines if there is no tokenizer for it."""
        tokens: list[Token] | None = None
        if self.unit.language == "rust":
            tokens = tokenize_rust(self.inlined_text)
        elif self.unit.language == "fortran":
            tokens = tokenize_fortran(self.inlined_text)
        elif self.unit.is_c_family:
            tokens = tokenize(self.inlined_text)
        return self.make_line_file() if tokens is None else self.make_file(tokens)

    @cached_property
    def preprocessed_code(self) -> TokenizedCode:
        text = self.preprocessed or ""
        return tokenize_with_lines(drop_unused_prototypes(text) if self._drops_prototypes else text)

    @cached_property
    def preprocessed_outline(self) -> Outline:
        return Outline(self.preprocessed_code[0])

    @cached_property
    def project_code(self) -> TokenizedCode:
        """The project's code with macros expanded, and toolchain headers as `#include` lines."""
        return tokenize_with_lines(extract_project_code(self._output_with_includes or "", self.unit.flags))

    def prefetch_tokens(self) -> None:
        """Compute the form from which the first seed is pruned."""
        if self.search_input is not None:
            _ = self.project_code if self.unit.language == "c++" else self.preprocessed_outline

    def make_expanded_file(self, tokens: TokenSequence) -> CandidateFile:
        """Return the file for tokens from `project_code`, with their includes first."""
        # Expansions of system macros would need line markers, which -pedantic-errors rejects here.
        code = clear_system_flags([token for token in tokens if not is_include(token)])
        return self.make_file(code, filter(is_include, tokens))

    def compile_in_tree(self, flags: Sequence[str]) -> StepResult:
        """Compile the unit itself with `flags` after its own. The result is cached."""
        unit, key = self.unit, tuple(flags)
        if key not in self._tree_results:
            self._tree_results[key] = self._compiler.compile_path(
                unit.language,
                unit.path,
                [*flatten_arguments(unit.flags), *flags],
                unit.directory,
                self._compiler.make_output_path(".o"),
            )
        return self._tree_results[key]

    def _preprocess(self, *flags: str) -> str | None:
        unit = self.unit
        if not unit.is_c_family:
            return None
        arguments = [*flatten_arguments(unit.flags), "-E", *flags]
        step = self._compiler.compile_path(unit.language, unit.path, arguments, unit.directory).step
        return None if step.failed else step.stdout
