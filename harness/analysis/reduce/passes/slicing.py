"""Cuts each function down to the code at a diagnostic's caret, in one step that replaces dozens of edits."""

from collections.abc import Iterator, Sequence

from tree_sitter import Node

from harness.analysis.reduce.edits import Edit, apply_edits, delete_ranges, replace_range
from harness.analysis.reduce.passes.c_syntax import CSyntaxTree
from harness.analysis.reduce.passes.details import delete_details, delete_redundant_scopes
from harness.analysis.reduce.passes.outline import Declaration, Outline
from harness.analysis.reduce.passes.reachability import Reachability, RetentionLevel
from harness.analysis.reduce.passes.structure import (
    convert_to_prototype,
    delete_attributes,
    make_return_type_void,
)
from harness.analysis.reduce.tokens import Token, TokenSequence

_LOCAL_DECLARATIONS = {"declaration", "type_definition", "alias_declaration", "using_declaration"}
_SIMPLE_STATEMENTS = _LOCAL_DECLARATIONS | {"expression_statement", "return_statement"}
# A diagnostic on an operand is usually about the nearest of these that encloses it.
_OPERATIONS = {"call_expression", "assignment_expression", "binary_expression", "new_expression"}
_LINKAGE_SPECIFIERS = {"static", "extern", "inline", "__inline", "__inline__"}


def propose_slices(tokens: TokenSequence, carets: Sequence[int], is_c: bool) -> Iterator[list[Token]]:
    """Yield `tokens` with only the operation at each of `carets`, then with its whole statement.

    They are preceded by the first slice without the details that rarely matter, if it has any.
    """
    caret_ids = {id(tokens[index]) for index in carets}

    def find_carets(edited: TokenSequence) -> list[int]:
        return [index for index, token in enumerate(edited) if id(token) in caret_ids]

    def slice_functions(original: TokenSequence, keeps_statement: bool) -> list[Token]:
        slicer = _Slicer(CSyntaxTree(original, is_c), Outline(original), find_carets(original), is_c)
        sliced = apply_edits(original, slicer.propose_edits(keeps_statement))
        live = Reachability(Outline(sliced), find_carets(sliced), RetentionLevel.NAMES).list_live_tokens()
        return apply_edits(live, delete_redundant_scopes(Outline(live)))

    if is_c:
        tokens = apply_edits(tokens, _delete_redeclarations(Outline(tokens), carets))
        tokens = apply_edits(tokens, _modernize_definitions(Outline(tokens), find_carets(tokens)))
    operation = slice_functions(tokens, keeps_statement=False)
    stripped = apply_edits(operation, delete_details(operation, find_carets(operation), is_c))
    if stripped != operation:
        yield slice_functions(stripped, keeps_statement=False)
    yield operation
    yield slice_functions(tokens, keeps_statement=True)


def _delete_redeclarations(outline: Outline, carets: Sequence[int]) -> Iterator[Edit]:
    """C has no overloads, so a function's first declaration serves all of its callers."""
    declared_names: set[str] = set()
    for function in (item for item in outline.top_level if item.kind == "function"):
        span = range(function.start, function.end)
        if declared_names.issuperset(function.names) and not any(index in span for index in carets):
            yield delete_ranges(outline.tokens, span)
        declared_names.update(function.names)


def _modernize_definitions(outline: Outline, carets: Sequence[int]) -> Iterator[Edit]:
    """Give each K&R definition a prototype and a return type, unless a diagnostic is about its signature."""
    tokens = outline.tokens
    for function in outline.declarations:
        head = range(function.start, function.body or function.start)
        if function.kind == "function" and head and not any(index in head for index in carets):
            if function.parameter_declarations:
                yield convert_to_prototype(outline, function)
            if tokens[function.start : function.anchor_index] in ([], ["static"]):
                name = range(function.anchor_index, function.anchor_index + 1)
                yield replace_range(tokens, name, ["int", tokens[name.start]])


class _Slicer:
    def __init__(self, tree: CSyntaxTree, outline: Outline, carets: Sequence[int], is_c: bool) -> None:
        self._tree = tree
        self._outline = outline
        self._tokens = outline.tokens
        self._carets = carets
        self._is_c = is_c
        self._declarator_indices = set(tree.list_declarator_indices())

    def propose_edits(self, keeps_statement: bool) -> Iterator[Edit]:
        for function in self._outline.declarations:
            if function.kind != "function" or function.body is None:
                continue
            body = range(function.body + 1, self._outline.bracket_pairs[function.body])
            nodes = [self._select_node(index, keeps_statement) for index in self._carets if index in body]
            selected = [node for node in nodes if node and self._tree.get_span(node).start in body]
            if selected:
                yield from self._slice_function(function, body, selected)

    def _select_node(self, caret: int, keeps_statement: bool) -> Node | None:
        """Return the statement or expression to retain for the token at `caret`."""
        node, expression = self._tree.find_token_node(caret), None
        if node is not None and node.type == "field_identifier" and not keeps_statement:
            return node.parent
        while node is not None and node.type not in _SIMPLE_STATEMENTS:
            if node.type.endswith("_statement") or node.type == "for_range_loop":
                return expression
            if node.type.endswith("_expression") and node.type != "parenthesized_expression":
                expression = node
                if node.type in _OPERATIONS and not keeps_statement:
                    return node
            node = node.parent
        return node

    def _slice_function(self, function: Declaration, body: range, nodes: Sequence[Node]) -> Iterator[Edit]:
        tokens, get_span = self._tokens, self._tree.get_span
        retained = {index for node in nodes for index in get_span(node)}
        used_names: set[str] = {tokens[index] for index in retained}
        declarations = {item for node in nodes for item in self._list_visible_declarations(node, body)}
        for declaration in sorted(declarations, key=lambda item: -item.start_byte):
            indices = self._select_declarators(declaration, used_names)
            retained.update(indices)
            used_names.update(tokens[index] for index in indices)
        yield delete_ranges(tokens, *(range(index, index + 1) for index in body if index not in retained))
        has_fixed_signature = function.owner or function.colon or function.parameter_declarations
        if not has_fixed_signature and not any(
            function.start <= index < body.start for index in self._carets
        ):
            yield from self._simplify_signature(function, used_names)
        for span in map(get_span, nodes):
            # The token after an expression becomes its terminator. This edit is last, to replace a deletion.
            if tokens[span[-1]] != ";" and span.stop not in retained:
                yield replace_range(tokens, range(span.stop, span.stop + 1), ";")

    def _list_visible_declarations(self, node: Node, body: range) -> Iterator[Node]:
        current: Node | None = node
        while current is not None and self._tree.get_span(current).start in body:
            previous = current.prev_named_sibling
            if previous is not None and previous.type in _LOCAL_DECLARATIONS:
                yield previous
            current = previous or current.parent

    def _select_declarators(self, declaration: Node, used_names: set[str]) -> list[int]:
        """Return the token indices that declare `used_names`, without the initializers that are optional."""
        tokens, get_span = self._tokens, self._tree.get_span
        span, declarators = get_span(declaration), declaration.children_by_field_name("declarator")
        if not declarators:
            return (
                list(span)
                if "namespace" in tokens[span.start : span.stop] or self._declares(span, used_names)
                else []
            )
        specifiers = range(span.start, get_span(declarators[0]).start)
        indices: list[int] = []
        for declarator in declarators:
            whole = get_span(declarator)
            is_initialized = declarator.type == "init_declarator"
            name = self._tree.get_field_span(declarator, "declarator") if is_initialized else whole
            if self._declares(name, used_names):
                lexemes = {tokens[index] for index in (*specifiers, *name)}
                is_constant = not self._is_c and "const" in lexemes and "*" not in lexemes
                needs_initializer = is_constant or lexemes & {"auto", "constexpr", "&", "&&", "["}
                separator = [whole.start - 1] if indices else []
                indices += [*separator, *(whole if needs_initializer else name)]
        return [*specifiers, *indices, span[-1]] if indices else []

    def _declares(self, span: range, names: set[str]) -> bool:
        return any(index in self._declarator_indices and self._tokens[index] in names for index in span)

    def _simplify_signature(self, function: Declaration, used_names: set[str]) -> Iterator[Edit]:
        outline, tokens = self._outline, self._tokens
        if function.parameters is None or function.names[:1] in ([], ["operator"]):
            return
        parameters = outline.split_items(function.parameters + 1, outline.bracket_pairs[function.parameters])
        yield delete_ranges(tokens, *(span for span in parameters if not self._declares(span, used_names)))
        head = range(function.start, function.anchor_index)
        yield from delete_attributes(outline, head)
        if "return" not in used_names:
            yield from make_return_type_void(outline, function)
        specifiers = [
            index for index in head if tokens[index] in _LINKAGE_SPECIFIERS and not function.is_member
        ]
        yield delete_ranges(tokens, *(range(index, index + 1) for index in specifiers))
        for other in outline.declarations:
            is_prototype = other.names == function.names and other.body is None and not other.is_member
            if is_prototype and not any(other.start <= index < other.end for index in self._carets):
                yield delete_ranges(tokens, range(other.start, other.end))
