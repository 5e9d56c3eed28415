"""Prunes the self-contained forms of a unit to seeds."""

import math
import posixpath
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from harness.analysis.reduce.candidate import CandidateFile, InterestingCandidate
from harness.analysis.reduce.carets import find_candidate_caret, find_caret_index
from harness.analysis.reduce.forms import UnitForms
from harness.analysis.reduce.library_includes import (
    HeaderIndex,
    mark_includes,
    select_includes,
)
from harness.analysis.reduce.passes.c_family import MAX_FINE_GRAINED_TOKENS
from harness.analysis.reduce.passes.conditionals import mark_branches, resolve_conditionals
from harness.analysis.reduce.passes.constraints import Constraints, find_protected_indices
from harness.analysis.reduce.passes.outline import Outline
from harness.analysis.reduce.passes.reachability import Reachability, RetentionLevel
from harness.analysis.reduce.passes.slicing import propose_slices
from harness.analysis.reduce.predicates.signature import list_error_locations
from harness.analysis.reduce.sources import cuda
from harness.analysis.reduce.sources.headers import is_toolchain_path
from harness.analysis.reduce.tokens import (
    LineToken,
    SourceLine,
    Token,
    TokenSequence,
    clear_system_flags,
    is_include,
)
from harness.diagnostics.model import Diagnostic
from harness.diagnostics.normalization import MISSING_HEADER

# With more tokens from toolchain headers than this, retaining their `#include` lines is faster.
_MAX_SYSTEM_TOKENS = 5000

# Returns the first of the files that satisfies the predicate.
type FileSearch = Callable[[Iterable[CandidateFile]], InterestingCandidate | None]
# Returns the output of `-E` for the file, in the failing configuration and in each reference.
type Preprocessor = Callable[[CandidateFile], list[str]]


class CompileSeeds:
    """Seeds for a compile failure, in which most of the unit is already deleted."""

    def __init__(
        self,
        forms: UnitForms,
        errors: Sequence[Diagnostic],
        modes: Sequence[tuple[str, ...]],
        find_first: FileSearch,
        preprocess: Preprocessor,
    ) -> None:
        """Each seed is tried with each of `modes` as its `search_flags`."""
        self._preprocess = preprocess
        self._forms = forms
        self._unit = forms.unit
        self._errors = errors
        self._find_first = find_first
        self._modes = modes
        self._header_indexes: list[HeaderIndex] | None = None

    def iterate_seeds(self, constraints: Constraints) -> Iterator[InterestingCandidate]:
        """Yield one seed for each form of the unit that has the failure, best first."""
        finders: list[Callable[[], InterestingCandidate | None]] = [
            lambda: self._find_written_seed(constraints)
        ]
        # If a library's header includes the missing one, that header is the cause.
        is_in_project = self._unit.is_c_family and not is_toolchain_path(self._errors[0].file or "/")
        if self._errors[0].kind == "driver":
            finders.insert(0, lambda: self._find_with_search_flags([self._forms.make_file([])]))
        elif (header := MISSING_HEADER.match(self._errors[0].message)) and is_in_project:
            finders.insert(0, lambda: self._find_include_seed(header[1]))
        elif self._forms.search_input is not None:
            if self._unit.language != "cuda":
                finders.insert(0, lambda: self._find_expanded_seed(constraints))
            if self._unit.language != "c++" and not self._protects_library_type(constraints):
                finders.insert(0, lambda: self.find_preprocessed_seed(constraints, _MAX_SYSTEM_TOKENS))
            finders.append(lambda: self.find_preprocessed_seed(constraints))
        return filter(None, (find_seed() for find_seed in finders))

    def _find_include_seed(self, header: str) -> InterestingCandidate | None:
        """Return the `#include` of a missing header alone, with the delimiters of the original."""
        is_quoted = any(f'"{header}"' in line for line in self._errors[0].excerpt)
        file = self._forms.make_file(
            [LineToken(f'#include "{header}"' if is_quoted else f"#include <{header}>")]
        )
        return self._find_with_search_flags([file._replace(flags=[]), file])

    def _protects_library_type(self, constraints: Constraints) -> bool:
        """A copy of a library's struct could lose any member, so its `#include` must remain instead."""
        outline = self._forms.preprocessed_outline
        return constraints.protects_declarations and any(
            item.kind == "class"
            and outline.tokens[item.start].is_system
            and constraints.quoted_names.intersection(item.names)
            for item in outline.declarations
        )

    def find_preprocessed_seed(
        self, constraints: Constraints, max_system_tokens: float = math.inf
    ) -> InterestingCandidate | None:
        """Return a seed that has no `#include`."""
        unit, text = self._unit, self._forms.preprocessed or ""
        tokens, lines = self._forms.preprocessed_code
        template = CandidateFile(
            unit.name, unit.language, [], [flag for flag in unit.flags if not flag.is_for_preprocessor]
        )
        runtime_ids = (
            set(map(id, tokens[: cuda.count_runtime_tokens(text)])) if unit.language == "cuda" else set()
        )
        files = (
            template._replace(tokens=pruned)
            for pruned in self._prune_code(self._forms.preprocessed_outline, lines, constraints)
            if sum(token.is_system for token in pruned) <= max_system_tokens
        )
        if runtime_ids:
            return self._find_with_search_flags(
                cuda.move_runtime_to_prelude(file, runtime_ids) for file in files
            )
        first = list(islice(files, 1))
        # An ordinary error needs neither flags nor line markers, and one candidate can show that.
        bare = [file._replace(tokens=clear_system_flags(file.tokens), flags=[]) for file in first]
        return self._find_with_search_flags(
            chain(bare if self._is_sliceable(constraints) else (), first, files)
        )

    def _find_written_seed(self, constraints: Constraints) -> InterestingCandidate | None:
        """For a failure that preprocessing changes; line by line if even the spacing matters."""
        files = [written := self._forms.make_written_file(), self._forms.make_line_file()]
        if self._unit.language in ("c", "c++") and self._unit.is_c_family:
            outputs = self._preprocess(written._replace(tokens=mark_branches(written.tokens)))
            files.insert(0, written._replace(tokens=resolve_conditionals(written.tokens, outputs)))
        whole = self._find_with_search_flags(files)
        return self._prune_seed(whole, constraints) if whole and self._unit.is_c_family else whole

    def _find_expanded_seed(self, constraints: Constraints) -> InterestingCandidate | None:
        tokens, lines = self._forms.project_code
        last_error = max(self._find_error_indices(lines, len(tokens)), default=len(tokens))
        # Moved to the top, a header from after the error could declare the very name that is missing.
        later_includes = (index for index in range(last_error, len(tokens)) if is_include(tokens[index]))
        ends = dict.fromkeys((first_end := next(later_includes, len(tokens)), len(tokens)))
        if self._unit.language == "c++":
            variants = self._prune_code(Outline(tokens[:first_end]), lines, constraints, is_exhaustive=False)
            includes = tuple(dict.fromkeys(filter(is_include, tokens[:first_end])))
            files = (file for variant in variants for file in self._propose_includes(variant, includes))
            if seed := self._find_with_search_flags(files):
                return seed
        for end in ends:
            file = self._forms.make_expanded_file(tokens[:end])
            can_precompile = file.includes and file.language == "c++"
            forms = [file._replace(precompiles_includes=True), file] if can_precompile else [file]
            if whole := self._find_with_search_flags(forms):
                return self._prune_seed(whole, constraints)
        return None

    def _propose_includes(
        self, tokens: TokenSequence, includes: tuple[Token, ...]
    ) -> Iterator[CandidateFile]:
        """Yield the expanded file for `tokens` alone, then with those of `includes` that its names come from."""
        file = self._forms.make_expanded_file(tokens)._replace(includes=())
        if "std" not in file.tokens:
            yield file
        if includes and len(file.tokens) < MAX_FINE_GRAINED_TOKENS:
            if self._header_indexes is None:
                outputs = self._preprocess(file._replace(tokens=mark_includes(includes)))
                self._header_indexes = [HeaderIndex(includes, output) for output in outputs]
            if selected := select_includes(file.tokens, includes, self._header_indexes):
                yield file._replace(includes=selected, precompiles_includes=True)

    def _is_sliceable(self, constraints: Constraints) -> bool:
        return not constraints.preserves_values and all(error.kind == "compile" for error in self._errors)

    def _prune_code(
        self,
        outline: Outline,
        lines: dict[SourceLine, list[int]],
        constraints: Constraints,
        is_exhaustive: bool = True,
    ) -> Iterator[TokenSequence]:
        tokens = outline.tokens
        variants = prune_tokens(outline, self._find_error_indices(lines, len(tokens)), constraints)
        carets = [tokens[index] for index in self._find_carets(tokens, lines)]
        return self._prepend_slices(islice(variants, None if is_exhaustive else 1), carets, constraints)

    def _prepend_slices(
        self, variants: Iterator[TokenSequence], carets: TokenSequence, constraints: Constraints
    ) -> Iterator[TokenSequence]:
        """Yield the slices of the first and smallest of `variants` at `carets`, then all `variants`."""
        smallest, caret_ids = next(variants), set(map(id, carets))
        indices = [index for index, token in enumerate(smallest) if id(token) in caret_ids]
        if (
            indices
            and len(smallest) < MAX_FINE_GRAINED_TOKENS
            and self._is_sliceable(constraints)
            and not find_protected_indices(Outline(smallest), indices, constraints)
        ):
            yield from propose_slices(smallest, indices, self._unit.language == "c")
        yield smallest
        yield from variants

    def _prune_seed(
        self, whole: InterestingCandidate, constraints: Constraints
    ) -> InterestingCandidate | None:
        (file,) = whole.candidate.files
        if file.is_line_based:
            return whole
        line_starts = whole.error_indices[file.name]
        variants = prune_tokens(Outline(file.tokens), line_starts, constraints)
        if line_starts:
            caret = find_candidate_caret(whole.errors[0], file.tokens, line_starts[0])
            indices = line_starts if caret is None else [caret, *line_starts[1:]]
            variants = self._prepend_slices(variants, [file.tokens[index] for index in indices], constraints)
        return self._find_first(file._replace(tokens=tokens) for tokens in variants)

    def _find_with_search_flags(self, files: Iterable[CandidateFile]) -> InterestingCandidate | None:
        return self._find_first(
            file._replace(search_flags=(*flags, *file.search_flags))
            for file in files
            for flags in self._modes
        )

    def _map_locations(
        self, lines: dict[SourceLine, list[int]], token_count: int
    ) -> Iterator[tuple[Diagnostic, list[int]]]:
        """Yield each location that the errors refer to, with the indices of the tokens on its line."""
        starts = sorted(start for indices in lines.values() for start in indices if start < token_count)
        starts.append(token_count)
        for location in (location for error in self._errors for location in list_error_locations(error)):
            line_starts = lines.get((posixpath.basename(location.file or ""), location.line or 0), ())
            spans = (
                range(start, starts[bisect_right(starts, start)])
                for start in line_starts
                if start < token_count
            )
            yield location, [index for span in spans for index in span]

    def _find_error_indices(self, lines: dict[SourceLine, list[int]], token_count: int) -> list[int]:
        return [index for _, indices in self._map_locations(lines, token_count) for index in indices]

    def _find_carets(self, tokens: TokenSequence, lines: dict[SourceLine, list[int]]) -> list[int]:
        """A location without a caret is represented by the first token of its line."""
        carets: list[int] = []
        expansion: list[int] = []
        for location, indices in reversed(list(self._map_locations(lines, len(tokens)))):
            # A line of a macro's definition has no tokens. They are on that of a later note, its expansion.
            expansion = indices or expansion
            caret = find_caret_index(location, tokens, expansion)
            carets += indices[:1] if caret is None else [caret]
        return carets


def prune_tokens(
    outline: Outline, error_indices: Sequence[int], constraints: Constraints
) -> Iterator[TokenSequence]:
    """Yield subsets of the tokens that are reachable from the errors, from the smallest to all of them."""
    roots = [*error_indices, *find_protected_indices(outline, error_indices, constraints)]
    # NAMES is for slices, whose functions no longer use what it omits.
    levels = [level for level in RetentionLevel if level != RetentionLevel.NAMES]
    for level in levels if roots else ():
        yield Reachability(outline, roots, level).list_live_tokens()
    for level in (RetentionLevel.BODIES, RetentionLevel.CLASSES):
        yield Reachability(outline, [*roots, *_list_project_definitions(outline)], level).list_live_tokens()
    yield outline.tokens


def _list_project_definitions(outline: Outline) -> Iterator[int]:
    tokens = outline.tokens
    for declaration in outline.declarations:
        is_top_level = declaration.kind != "namespace" and not declaration.is_member
        is_prototype = declaration.kind == "function" and declaration.body is None
        is_definition = not is_prototype and tokens[declaration.start] != "typedef"
        if is_top_level and is_definition and not tokens[declaration.anchor_index].is_system:
            yield declaration.anchor_index
