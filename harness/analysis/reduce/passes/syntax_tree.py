"""A tree-sitter parse whose nodes map to ranges of existing tokens, and a tokenizer built on it."""

from bisect import bisect_left
from collections.abc import Iterator

import tree_sitter
from tree_sitter import Node

from harness.analysis.reduce.edits import Edit, delete_ranges
from harness.analysis.reduce.tokens import Token, TokenSequence


def _parse(grammar: object, text: bytes) -> tree_sitter.Tree:
    return tree_sitter.Parser(tree_sitter.Language(grammar)).parse(text)


class ParsedTokens:
    def __init__(self, tokens: TokenSequence, grammar: object) -> None:
        self.tokens = tokens
        self._offsets: list[int] = []
        text = bytearray()
        for token in tokens:
            generated_spacing = "" if token.is_joined else " "
            text += (generated_spacing if token.spacing is None else token.spacing).encode(errors="replace")
            self._offsets.append(len(text))
            text += b"" if token.is_line else token.encode(errors="replace")
        self.root = _parse(grammar, bytes(text) + b"\n").root_node

    def walk_nodes(self) -> Iterator[Node]:
        """Yield all nodes in pre-order."""
        pending = [self.root]
        while pending:
            node = pending.pop()
            yield node
            pending += reversed(node.children)

    def get_span(self, node: Node) -> range:
        return range(bisect_left(self._offsets, node.start_byte), bisect_left(self._offsets, node.end_byte))

    def find_token_node(self, index: int) -> Node | None:
        return self.root.descendant_for_byte_range(self._offsets[index], self._offsets[index] + 1)

    def get_field_span(self, node: Node, field: str) -> range:
        child = node.child_by_field_name(field)
        return self.get_span(child) if child else range(0)

    def delete_node(self, node: Node) -> Edit:
        return delete_ranges(self.tokens, self.get_span(node))

    def hoist_span(self, outer: range, inner: range) -> Edit:
        """Replace `outer` with `inner`, which it contains."""
        return delete_ranges(self.tokens, range(outer.start, inner.start), range(inner.stop, outer.stop))


def tokenize_with_grammar(text: str, grammar: object) -> list[Token]:
    """Return the leaves of the parse tree with their spacing. Comments and blank lines are dropped."""
    source = text.replace("\r\n", "\n").encode(errors="replace")
    tokens: list[Token] = []
    pending, position, spacing = [_parse(grammar, source).root_node], 0, ""
    while pending:
        node = pending.pop()
        is_comment = node.type.endswith("comment")
        if node.child_count and not is_comment and not node.type.endswith(("_literal", "lifetime", "label")):
            pending += reversed(node.children)
            continue
        lexeme = source[node.start_byte : node.end_byte].decode(errors="replace")
        if not lexeme.strip():
            continue
        spacing += source[position : node.start_byte].decode(errors="replace")
        position = node.end_byte
        if is_comment:
            spacing += "\n" if lexeme.endswith("\n") else " "
            continue
        token = Token(lexeme)
        is_new_line = spacing.isspace() and "\n" in spacing
        token.spacing = spacing[spacing.rindex("\n") :] if is_new_line else spacing
        tokens.append(token)
        spacing = ""
    return tokens
