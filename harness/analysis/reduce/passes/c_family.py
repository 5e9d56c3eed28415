"""The passes for one C, C++ or CUDA file, ordered by distance from the failure."""

from harness.analysis.reduce.candidate import CandidateFile, Tolerance
from harness.analysis.reduce.carets import find_candidate_caret
from harness.analysis.reduce.edits import EditGroup
from harness.analysis.reduce.engine import Reducer
from harness.analysis.reduce.passes import structure
from harness.analysis.reduce.passes.c_syntax import CSyntaxTree
from harness.analysis.reduce.passes.constraints import (
    Constraints,
    NameUsage,
    deletes_required_name,
    find_protected_indices,
    list_interface_spans,
)
from harness.analysis.reduce.passes.outline import Outline
from harness.analysis.reduce.passes.reachability import Reachability, RetentionLevel
from harness.analysis.reduce.predicates.signature import list_quoted_lexemes
from harness.analysis.reduce.tokens import Token, TokenSequence, clear_system_flags

# In a larger file, only whole declarations and statements are edited.
MAX_FINE_GRAINED_TOKENS = 20_000
_MAX_SYNTAX_CHECK_TOKENS = 3000


class CFamilyPasses:
    def __init__(self, reducer: Reducer, name: str, constraints: Constraints) -> None:
        self._reducer = reducer
        self._name = name
        self._constraints = constraints
        # One token of each declaration that nothing refers to, but that the failure may need.
        self._anchors: list[Token] = []
        self._protected_ids: set[int] = set()
        # Each set of tokens may only be deleted as a whole.
        self._interface_ids: list[set[int]] = []
        self._name_usage: NameUsage | None = None
        # If the parser accepts the file, it rejects an edit that breaks the syntax much faster than the compiler.
        self._checks_syntax = False

    @property
    def _file(self) -> CandidateFile:
        return self._reducer.candidate.get_file(self._name)

    def run_once(self) -> None:
        self._delete_unused_includes()
        self._clear_system_flags()
        self._reducer.try_edit_groups(self._name, self._propose_edits(), self._is_viable, self._clean_up)

    def _try_changes(self, tolerance: Tolerance = Tolerance.NONE, **changes: object) -> bool:
        return self._reducer.try_candidate(
            self._reducer.candidate.replace_file(self._name, **changes), tolerance
        )

    def _delete_unused_includes(self) -> None:
        file = self._file
        if file.includes and file.language != "c" and "std" not in file.tokens:
            self._try_changes(includes=(), precompiles_includes=False)

    def _clear_system_flags(self) -> None:
        tokens = self._file.tokens
        is_due = self._reducer.accepted_count > 1 or len(tokens) < MAX_FINE_GRAINED_TOKENS
        if is_due and any(token.is_system for token in tokens):
            self._try_changes(Tolerance.WARNINGS, tokens=clear_system_flags(tokens))

    def _find_roots(self, outline: Outline) -> list[int]:
        error_indices = self._reducer.best.error_indices.get(self._name, ())
        protected = find_protected_indices(outline, error_indices, self._constraints)
        quoted = self._find_quoted_indices(outline)
        self._protected_ids = {id(outline.tokens[index]) for index in (*protected, *quoted)}
        roots = [*error_indices, *protected]
        if self._constraints.is_program:
            other_files = (file for file in self._reducer.candidate.files if file.name != self._name)
            exported = {"main", *(token for file in other_files for token in file.tokens)}
            if self._constraints.preserves_interfaces:
                spans = list_interface_spans(outline, exported)
                self._interface_ids = [{id(outline.tokens[index]) for index in span} for span in spans]
            roots += [
                declaration.anchor_index
                for declaration in outline.declarations
                if declaration.kind == "function"
                and declaration.body
                and exported.intersection(declaration.names)
            ]
        return roots

    def _find_quoted_indices(self, outline: Outline) -> list[int]:
        """An error at a declaration's name, such as a conflict, quotes parts of each declaration it points at."""
        best, caret = self._reducer.best, self._find_caret()
        if caret is None or not any(item.name_index == caret for item in outline.declarations):
            return []
        tokens, line_starts = outline.tokens, best.error_indices[self._name]
        quoted = list_quoted_lexemes(best.errors[0])
        heads = (
            range(item.start, item.body or item.end)
            for item in outline.declarations
            if tokens[caret] in item.names[:1] and item.start in line_starts
        )
        return [index for head in heads for index in head if tokens[index] in quoted]

    def _propose_edits(self) -> list[EditGroup]:
        tokens = self._file.tokens
        outline = Outline(tokens)
        reachability = Reachability(outline, self._find_roots(outline), RetentionLevel.BODIES)
        unreachable = reachability.mark_unreachable()
        self._anchors = [tokens[declaration.anchor_index] for declaration in unreachable]
        is_small = len(tokens) < MAX_FINE_GRAINED_TOKENS
        groups = list(structure.propose_deletions(reachability, unreachable, is_small))
        if is_small:
            tree = CSyntaxTree(tokens, self._file.language == "c", self._constraints.preserves_values)
            self._checks_syntax = not tree.root.has_error and len(tokens) < _MAX_SYNTAX_CHECK_TOKENS
            groups += [*structure.propose_simplifications(outline), *tree.propose_edits()]
            self._name_usage = NameUsage(
                tokens, tree.list_declarator_indices(), self._constraints.quoted_names
            )
        distances = {declaration: rank for rank, declaration in enumerate(reachability.live)}
        ranks = [len(distances)] * len(tokens)
        for declaration in outline.declarations:
            rank = distances.get(declaration, len(distances))
            ranks[declaration.start : declaration.end] = [rank] * (declaration.end - declaration.start)
        return sorted(groups, key=lambda group: -1 if group.token_index < 0 else ranks[group.token_index])

    def _is_viable(self, tokens: TokenSequence) -> bool:
        new_ids = set(map(id, tokens))
        if not self._protected_ids <= new_ids or not all(
            ids <= new_ids or ids.isdisjoint(new_ids) for ids in self._interface_ids
        ):
            return False
        file = self._file
        old_ids = set(map(id, file.tokens))
        if deletes_required_name(self._constraints, file.tokens, tokens) or (
            self._name_usage and self._name_usage.has_dangling_use(old_ids, new_ids)
        ):
            return False
        caret = self._find_caret() if new_ids <= old_ids else None
        if caret is not None and id(file.tokens[caret]) not in new_ids:
            return False
        return not (self._checks_syntax and CSyntaxTree(tokens, file.language == "c").root.has_error)

    def _find_caret(self) -> int | None:
        """Return the token that the only error of the best candidate points at."""
        best, tokens = self._reducer.best, self._file.tokens
        line_starts = best.error_indices.get(self._name)
        if not line_starts or len(best.result.errors) != 1 or best.errors[0].kind != "compile":
            return None
        return find_candidate_caret(best.errors[0], tokens, line_starts[0])

    def _clean_up(self) -> None:
        """Delete the declarations and includes that only the code just deleted depended on."""
        tokens = self._file.tokens
        anchor_ids = set(map(id, self._anchors))
        outline = Outline(tokens)
        roots = [index for index, token in enumerate(tokens) if id(token) in anchor_ids]
        reachability = Reachability(outline, [*self._find_roots(outline), *roots], RetentionLevel.BODIES)
        live_tokens = reachability.list_live_tokens()
        if len(live_tokens) < len(tokens) and not (
            self._is_viable(live_tokens) and self._try_changes(tokens=live_tokens)
        ):
            self._anchors += [
                tokens[declaration.anchor_index] for declaration in reachability.mark_unreachable()
            ]
        self._delete_unused_includes()
