"""C and C++ edits inside statements and types. They need a full parse, which is reliable on small inputs."""

from collections.abc import Iterator
from functools import cached_property

import tree_sitter_c
import tree_sitter_cpp
from tree_sitter import Node

from harness.analysis.reduce.edits import Edit, EditGroup, delete_ranges, replace_range
from harness.analysis.reduce.passes.outline import is_identifier
from harness.analysis.reduce.passes.syntax_tree import ParsedTokens
from harness.analysis.reduce.tokens import TokenSequence, match_brackets

_LISTS = {"argument_list", "initializer_list", "enumerator_list", "field_initializer_list"}
_LISTS |= {"parameter_list", "concatenated_string", "lambda_capture_specifier"}
_LISTS |= {"gnu_asm_output_operand_list", "gnu_asm_input_operand_list", "gnu_asm_clobber_list"}
_OPTIONAL = {"else_clause", "requires_clause", "trailing_return_type", "bitfield_clause", "ref_qualifier"}
_OPTIONAL |= {"type_qualifier", "storage_class_specifier", "gnu_asm_qualifier"}
_WRAPPERS = {"argument_list", "condition_clause", "else_clause", "subscript_argument_list", "init_declarator"}
_WRAPPERS |= {"initializer_list"}
_NAMED_TYPES = {"type_identifier", "template_type", "qualified_identifier", "dependent_type", "decltype"}
_NAMED_TYPES |= {"struct_specifier", "union_specifier", "enum_specifier", "sized_type_specifier"}
_TYPED = {"parameter_declaration", "declaration", "field_declaration", "type_definition", "type_descriptor"}
_TYPED |= {"function_definition", "optional_parameter_declaration"}
_VALUE_SELECTORS = {"init_declarator", "conditional_expression", "if_statement"}
STATIC_ASSERTIONS = ("static_assert", "_Static_assert")
_DECLARATOR_PARENTS = {"reference_declarator", "type_parameter_declaration", "structured_binding_declarator"}
_NAMED_DECLARATIONS = {
    "struct_specifier",
    "class_specifier",
    "union_specifier",
    "enumerator",
    "alias_declaration",
}


class CSyntaxTree(ParsedTokens):
    def __init__(self, tokens: TokenSequence, is_c: bool, preserves_values: bool = False) -> None:
        """With `preserves_values`, no edit substitutes a constant, selects a branch or drops an initializer."""
        super().__init__(tokens, (tree_sitter_c if is_c else tree_sitter_cpp).language())
        self.preserves_values = preserves_values

    def list_declarator_indices(self) -> Iterator[int]:
        """Yield the index of each token that declares a name."""
        for node in self.walk_nodes():
            if node.type in _DECLARATOR_PARENTS:
                name_nodes = node.named_children
            else:
                name_nodes = node.children_by_field_name(
                    "name" if node.type in _NAMED_DECLARATIONS else "declarator"
                )
            spans = (self.get_span(name) for name in name_nodes if name.child_count == 0)
            yield from (index for span in spans for index in span if is_identifier(self.tokens[index]))

    def propose_edits(self) -> Iterator[EditGroup]:
        # Every false condition gives the same static assertion message, so conditions are not edited.
        bracket_pairs = match_brackets(self.tokens)
        opening = (index + 1 for index, token in enumerate(self.tokens[:-1]) if token in STATIC_ASSERTIONS)
        asserted = {index for start in opening for index in range(start, bracket_pairs[start])}
        for node in self.walk_nodes():
            span = self.get_span(node)
            if not span or not node.is_named or span.start in asserted:
                continue
            yield from (EditGroup(span.start, [edit]) for edit in self._propose_node_edits(node, span))
            if node.type in _LISTS:
                items = [delete_ranges(self.tokens, self.get_span(item)) for item in node.named_children]
                yield EditGroup(span.start, items[::-1])

    def _propose_node_edits(self, node: Node, span: range) -> Iterator[Edit]:
        tokens, kind = self.tokens, node.type
        if kind in _OPTIONAL or kind.endswith("operand_list"):
            yield delete_ranges(tokens, span)
        if kind in _TYPED:
            yield from self._simplify_declaration(node, span)
        if self.preserves_values and kind in _VALUE_SELECTORS:
            return
        if kind == "init_declarator" or (kind.startswith("optional_") and kind.endswith("declaration")):
            equals = next((child for child in node.children if child.type == "="), node.children[-1])
            yield delete_ranges(tokens, range(self.get_span(equals).start, span.stop))
        if kind == "compound_statement" and node.parent is not None and node.parent.type == kind:
            yield delete_ranges(tokens, span[:1], span[-1:])
        elif kind.endswith("_statement") or kind == "for_range_loop":
            yield from self._simplify_statement(node, span)
        elif kind.endswith("_expression"):
            yield from (self.hoist_span(span, self.get_span(part)) for part in _list_operands(node))
            if node.parent is not None and node.parent.type != "expression_statement":
                yield from self._replace_with_zero(node, span)
        elif kind == "identifier" and node.parent is not None and node.parent.type == "argument_list":
            yield from self._replace_with_zero(node, span)
        elif kind == "type_descriptor" and node.parent is not None:
            yield from self._simplify_template(node.parent, span)

    def _replace_with_zero(self, node: Node, span: range) -> Iterator[Edit]:
        # AddressSanitizer does not report an access to the first byte of an empty allocation.
        arguments = node.parent if node.parent and node.parent.type == "argument_list" else None
        is_size = arguments and self.tokens[self.get_span(arguments).start - 1].endswith("alloc")
        if not (self.preserves_values or is_size):
            yield replace_range(self.tokens, span, "0")

    def _simplify_template(self, arguments: Node, argument: range) -> Iterator[Edit]:
        """Replace `ns::Box<T>` with `T`, or delete its last template argument."""
        outer = arguments.parent
        if outer is None or outer.type != "template_type":
            return
        while outer.parent is not None and outer.parent.type in ("qualified_identifier", "dependent_type"):
            outer = outer.parent
        yield self.hoist_span(self.get_span(outer), argument)
        if arguments.named_child_count > 2 and argument.stop == self.get_span(arguments).stop - 1:
            yield delete_ranges(self.tokens, argument)

    def _simplify_declaration(self, node: Node, span: range) -> Iterator[Edit]:
        tokens, declarators = self.tokens, node.children_by_field_name("declarator")
        type_node = node.child_by_field_name("type")
        if (
            node.type == "declaration"
            and node.parent is not None
            and node.parent.type == "compound_statement"
        ):
            yield from (
                self.hoist_span(span[:-1], self.get_span(value)) for value in _list_initializers(declarators)
            )
            yield from self._inline_variable(span, declarators, self.get_span(node.parent).stop)
        is_used = declarators or node.type != "declaration"
        is_replaceable = is_used and not any(map(self._has_member_access, declarators))
        if (
            type_node is not None
            and type_node.type in _NAMED_TYPES
            and self.get_span(type_node)
            and is_replaceable
        ):
            yield replace_range(tokens, self.get_span(type_node), ["int"])
        if len(declarators) > 1:
            yield from (delete_ranges(tokens, self.get_span(declarator)) for declarator in declarators)

    def _has_member_access(self, declarator: Node) -> bool:
        """Return whether later code selects a member of the variable that `declarator` declares."""
        tokens, span = self.tokens, self.get_span(declarator)
        name = next((tokens[index] for index in span if is_identifier(tokens[index])), None)
        return self._last_member_accesses.get(name, -1) >= span.stop

    @cached_property
    def _last_member_accesses(self) -> dict[str | None, int]:
        return {
            self.tokens[index - 1]: index for index, token in enumerate(self.tokens) if token in (".", "->")
        }

    def _inline_variable(self, span: range, declarators: list[Node], scope_end: int) -> Iterator[Edit]:
        tokens = self.tokens
        for value in _list_initializers(declarators) if len(declarators) == 1 else ():
            value_span = self.get_span(value)
            uses = [
                index
                for index in range(span.stop, scope_end)
                if tokens[index] == tokens[value_span.start - 2]
            ]
            if len(uses) == 1 and tokens[value_span.start - 1] == "=":
                yield delete_ranges(tokens, span) + replace_range(
                    tokens, range(uses[0], uses[0] + 1), tokens[value_span.start : value_span.stop]
                )

    def _simplify_statement(self, node: Node, span: range) -> Iterator[Edit]:
        if node.type in ("compound_statement", "expression_statement"):
            return
        for part in node.named_children:
            part = part.named_children[0] if part.type == "else_clause" and part.named_children else part
            if part.type.endswith("_statement"):
                yield self.hoist_span(span, self.get_span(part))
        for value in _list_operands(node):
            inner = self.get_span(value)
            if inner and inner.stop < span.stop:
                yield delete_ranges(self.tokens, range(span.start, inner.start)) + replace_range(
                    self.tokens, range(inner.stop, span.stop), ";"
                )
        if node.type in ("for_range_loop", "for_statement"):
            yield from self._simplify_loop(node, span)

    def _simplify_loop(self, node: Node, span: range) -> Iterator[Edit]:
        # Turn the loop variable into a plain declaration, so that the range expression becomes unused.
        tokens, variable, body = (
            self.tokens,
            self.get_field_span(node, "declarator") or self.get_field_span(node, "initializer"),
            self.get_field_span(node, "body"),
        )
        if variable and body and "auto" not in tokens[span.start : variable.stop]:
            terminator = (
                ""
                if tokens[variable[-1]] == ";"
                else "{};"
                if self.get_field_span(node, "declarator")
                else ";"
            )
            reference = variable[:1] if tokens[variable[0]] in ("&", "&&") else range(0)
            yield delete_ranges(tokens, span[:2], reference) + replace_range(
                tokens, range(variable.stop, body.start), terminator
            )
        yield delete_ranges(self.tokens, self.get_field_span(node, "condition"))
        yield delete_ranges(self.tokens, self.get_field_span(node, "update"))


def _list_initializers(declarators: list[Node]) -> Iterator[Node]:
    for declarator in declarators:
        yield from declarator.children_by_field_name("value")


def _list_operands(node: Node) -> Iterator[Node]:
    for child in node.named_children:
        is_called = child == node.child_by_field_name("function")
        if child.type in _WRAPPERS or (is_called and child.type == "field_expression"):
            yield from _list_operands(child)
        elif child.type.endswith("_expression") or (child.type == "identifier" and not is_called):
            yield child
