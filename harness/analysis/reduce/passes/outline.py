"""Splits C and C++ tokens into declarations, using only brackets and keywords.

tree-sitter misparses standard library headers, and a misparse here costs only one rejected candidate.
"""

import re
from collections.abc import Iterator
from typing import Literal

import msgspec

from harness.analysis.reduce.tokens import TokenSequence, match_brackets

DeclarationKind = Literal["namespace", "class", "function", "other", "label", "directive"]

CLASS_KEYS = frozenset("struct class union enum".split())
ATTRIBUTES = frozenset(
    "__attribute__ __attribute __declspec alignas _Alignas __asm__ __asm asm noexcept throw explicit "
    "__launch_bounds__".split()
)
# Parentheses after these keywords are not a parameter list.
_NON_FUNCTION_KEYWORDS = ATTRIBUTES | set(
    "decltype __decltype typeof __typeof __typeof__ sizeof requires _Atomic static_assert _Static_assert "
    "__underlying_type".split()
)
QUALIFIERS = frozenset(
    "static extern inline __inline __inline__ const volatile constexpr consteval virtual explicit mutable "
    "register restrict __restrict __restrict__ __extension__ noexcept override final typename friend".split()
)
BUILTIN_TYPES = frozenset(
    "void char short int long float double signed unsigned bool _Bool auto __int128 _Complex".split()
)
KEYWORDS = (
    CLASS_KEYS | _NON_FUNCTION_KEYWORDS | QUALIFIERS | BUILTIN_TYPES
    | set("typedef using template namespace operator concept public private protected return try".split())
)  # fmt: skip
_ACCESS_SPECIFIERS = ("public", "private", "protected")
_MACRO = re.compile(r"#\s*define\s+(\w+)")


class Declaration(msgspec.Struct, eq=False):
    start: int
    end: int = 0
    kind: DeclarationKind = "other"
    parent: Declaration | None = None
    names: list[str] = []
    # Token indices of the first declared name, the parameter list's `(` and the body's `{`.
    name_index: int | None = None
    parameters: int | None = None
    body: int | None = None
    # Token index of the `:` before base classes or member initializers.
    colon: int | None = None
    # In an old-style (K&R) definition, the parameter declarations between `)` and the body.
    parameter_declarations: range = range(0)
    # The class that qualifies the name in an out-of-line definition.
    owner: str | None = None
    # The tokens that distinguish overloads: parameters, or the arguments of a specialization.
    signature: range = range(0)
    children: list[Declaration] = []

    @property
    def is_member(self) -> bool:
        return self.parent is not None and self.parent.kind == "class"

    @property
    def anchor_index(self) -> int:
        return self.start if self.name_index is None else self.name_index


def is_identifier(text: str) -> bool:
    return text.isidentifier() and text not in KEYWORDS


class Outline:
    def __init__(self, tokens: TokenSequence) -> None:
        self.tokens = tokens
        self.bracket_pairs = match_brackets(tokens)
        self.top_level = self._parse_declarations(0, len(tokens), None)
        self.declarations = list(_walk_declarations(self.top_level))
        self.classes = {
            declaration.names[0]
            for declaration in self.declarations
            if declaration.kind == "class" and declaration.names and not declaration.is_member
        }

    def list_namespaces(self, inner: Declaration) -> Iterator[str]:
        """Yield the names of the non-inline namespaces that enclose `inner`."""
        parent = inner.parent
        while parent is not None:
            if self.tokens[parent.start] == "namespace" and is_identifier(self.tokens[parent.start + 1]):
                yield self.tokens[parent.start + 1]
            parent = parent.parent

    def list_scopes(self, inner: Declaration) -> list[str]:
        """Return the classes whose members `inner` can use unqualified."""
        names = [inner.owner] if inner.owner else []
        parent = inner.parent
        while parent is not None and parent.kind == "class":
            bases = self.tokens[parent.colon : parent.body] if parent.colon else ()
            names += [*parent.names[:1], *(token for token in bases if token in self.classes)]
            parent = parent.parent
        return names

    def list_declared_names(self, statement: range) -> Iterator[str]:
        """Yield the identifiers that `statement` appears to declare."""
        tokens, index = self.tokens, statement.start + 1
        while index < statement.stop - 1:
            previous, next_token = tokens[index - 1], tokens[index + 1]
            after_type = previous in (">", "*", "&", "&&", ",", "}") or previous.isidentifier()
            if (
                after_type
                and previous not in ("return", "else")
                and next_token in ("=", ";", ",", "(", "{", "[")
            ):
                yield tokens[index]
            index = max(index, self.bracket_pairs[index]) + 1

    def find_closing_angle(self, start: int) -> int:
        """Return the index of the `>` that matches the `<` at `start`, or `start` for a comparison."""
        tokens, depth, index = self.tokens, 0, start
        non_type_names = {"value"}
        while index < len(tokens):
            token = tokens[index]
            if token == "<":
                previous = tokens[index - 1]
                depth += index == start or (previous.isidentifier() and previous not in non_type_names)
            elif token == ">":
                depth -= 1
                if depth == 0:
                    return index
            elif token in (";", ")", "]", "}") or (token == "{" and self.bracket_pairs[index] > index + 4):
                break
            elif token in (",", "=") and (
                tokens[index - 2] in BUILTIN_TYPES or tokens[index - 2].endswith("_t")
            ):
                non_type_names.add(tokens[index - 1])
            index = max(index, self.bracket_pairs[index]) + 1
        return start

    def split_items(self, start: int, end: int) -> list[range]:
        """Split the tokens in [start, end) at top-level commas."""
        spans, index = [], start
        while index < end:
            if self.tokens[index] == ",":
                spans.append(range(start, index))
                start = index + 1
            elif self.tokens[index] == "<" and self.tokens[index - 1].isidentifier():
                index = self.find_closing_angle(index)
            index = max(index, self.bracket_pairs[index]) + 1
        return [item for item in (*spans, range(start, end)) if item]

    def split_statements(self, brace: int) -> list[range]:
        tokens, spans = self.tokens, []
        start = index = brace + 1
        while index < self.bracket_pairs[brace]:
            index = max(index, self.bracket_pairs[index]) + 1
            last, next_token = tokens[index - 1], tokens[index]
            continues = next_token in ("else", "catch") or (next_token == "while" and tokens[start] == "do")
            if last == "}":
                is_type = tokens[start] in ("typedef", *CLASS_KEYS)
                continues = continues or is_type or next_token in (";", ",", ")", "(", ".")
            if (last in (";", "}") and not continues) or last.is_line or index == self.bracket_pairs[brace]:
                spans.append(range(start, index))
                start = index
        return spans

    def _parse_declarations(self, index: int, end: int, parent: Declaration | None) -> list[Declaration]:
        tokens, declarations = self.tokens, []
        while index < end:
            declaration = Declaration(index, parent=parent)
            if tokens[index].is_line:
                declaration.kind, declaration.end = "directive", index + 1
                declaration.names = _MACRO.findall(tokens[index])
            elif tokens[index] in _ACCESS_SPECIFIERS and tokens[index + 1 : index + 2] == [":"]:
                declaration.kind, declaration.end = "label", index + 2
            else:
                declaration.end = min(end, self._parse_declaration(declaration, end))
            declarations.append(declaration)
            index = declaration.end
        return declarations

    def _parse_declaration(self, declaration: Declaration, end: int) -> int:
        """Fill in `declaration` and return the index at which the next one starts."""
        tokens, bracket_pairs = self.tokens, self.bracket_pairs
        index = declaration.start
        # The index of the latest identifier that may be the declared name.
        name_candidate: int | None = None
        expects_name, in_initializer, class_key = True, False, ""

        def commit_name() -> None:
            nonlocal name_candidate
            if name_candidate is not None:
                declaration.names.append(tokens[name_candidate])
                if declaration.name_index is None:
                    declaration.name_index = name_candidate
                    declaration.owner = self._find_owner(name_candidate)
            name_candidate = None

        while index < end:
            token, previous = tokens[index], tokens[index - 1] if index > declaration.start else ""
            if token == ";":
                commit_name()
                return index + 1
            if token.is_line and index == declaration.start + 1 and is_identifier(previous):
                # A macro that needs no semicolon, such as BEGIN_DECLS.
                commit_name()
                return index
            if token == "<" and previous.isidentifier():
                closing = self.find_closing_angle(index)
                if class_key and expects_name and name_candidate is not None:
                    declaration.signature = range(index, closing)
                index = closing
            elif token == "," and declaration.colon is None:
                commit_name()
                expects_name, in_initializer = True, False
            elif in_initializer:
                pass
            elif token == "{":
                if self._opens_namespace(declaration.start, index):
                    declaration.kind, declaration.body = "namespace", index
                    declaration.children = self._parse_declarations(
                        index + 1, bracket_pairs[index], declaration
                    )
                    return bracket_pairs[index] + 1
                if declaration.kind == "function" and self._opens_body(declaration, index):
                    declaration.body = index
                    return self._skip_catch_handlers(bracket_pairs[index] + 1)
                commit_name()
                if class_key and declaration.kind == "other":
                    self._parse_class_body(declaration, index, class_key)
                    expects_name, class_key = True, ""
            elif token == "=":
                commit_name()
                in_initializer = True
            elif token == ":" and declaration.colon is None:
                commit_name()
                expects_name, declaration.colon = False, index
            elif not expects_name:
                pass
            elif token == "operator":
                name_candidate = index
                commit_name()
                index += 2 if tokens[index + 1 : index + 2] == ["("] else 0
                while index + 1 < end and tokens[index + 1] not in ("(", ";"):
                    index += 1
                index += tokens[index + 1 : index + 2] == ["("]
                if tokens[index] == "(":
                    declaration.kind, declaration.parameters, expects_name = "function", index, False
                    declaration.signature = range(index, bracket_pairs[index])
            elif token == "(" and previous not in _NON_FUNCTION_KEYWORDS:
                inner_span = range(index + 1, bracket_pairs[index])
                if inner_span and (tokens[index + 1] in ("*", "&") or name_candidate is None):
                    name_candidate = next(
                        (inner_index for inner_index in inner_span if is_identifier(tokens[inner_index])),
                        name_candidate,
                    )
                if declaration.kind == "other":
                    declaration.kind, declaration.parameters, declaration.signature = (
                        "function",
                        index,
                        inner_span,
                    )
                commit_name()
                expects_name = False
                if declaration.parameters == index and (
                    span := self._find_parameter_declarations(index, end)
                ):
                    declaration.parameter_declarations, declaration.body = span, span.stop
                    return bracket_pairs[span.stop] + 1
            elif token == "[" and tokens[index + 1 : index + 2] != ["["] and name_candidate is not None:
                commit_name()
            elif token in CLASS_KEYS:
                class_key = class_key or token
            elif token == "namespace" and previous == "using":
                expects_name = False
            elif is_identifier(token):
                name_candidate = index
            index = max(index, bracket_pairs[index]) + 1
        return end

    def _find_parameter_declarations(self, parenthesis: int, end: int) -> range:
        """Return the declarations in `f(a, b) int a; char *b; {`, or an empty range for any other syntax."""
        tokens, start = self.tokens, self.bracket_pairs[parenthesis] + 1
        names, separators = tokens[parenthesis + 1 : start - 1 : 2], tokens[parenthesis + 2 : start - 1 : 2]
        if not names or not all(map(is_identifier, names)) or set(separators) - {","}:
            return range(0)
        declares_parameter = False
        for index in range(start, end - 1):
            if tokens[index] in ("{", "=") or (tokens[index] == ";" and not declares_parameter):
                break
            if tokens[index] == ";" and tokens[index + 1] == "{":
                return range(start, index + 1)
            declares_parameter = tokens[index] != ";" and (declares_parameter or tokens[index] in names)
        return range(0)

    def _parse_class_body(self, declaration: Declaration, brace: int, key: str) -> None:
        if key == "enum":
            declaration.names += [
                self.tokens[item[0]] for item in self.split_items(brace + 1, self.bracket_pairs[brace])
            ]
        else:
            declaration.kind, declaration.body = "class", brace
            declaration.children = self._parse_declarations(brace + 1, self.bracket_pairs[brace], declaration)

    def _find_owner(self, name: int) -> str | None:
        index = name - 1 - (self.tokens[name - 1] == "~")
        if index < 1 or self.tokens[index] != "::":
            return None
        index, depth = index - 1, 0
        while index > 0 and (depth or self.tokens[index] == ">"):
            depth += (self.tokens[index] == ">") - (self.tokens[index] == "<")
            index -= 1
        return self.tokens[index] if is_identifier(self.tokens[index]) else None

    def _opens_namespace(self, start: int, brace: int) -> bool:
        head = self.tokens[start:brace]
        return "namespace" in head[:2] or (len(head) == 2 and head[0] == "extern" and head[1][0] == '"')

    def _opens_body(self, function: Declaration, brace: int) -> bool:
        previous = self.tokens[brace - 1]
        if function.colon is not None:
            return previous in (")", "}", "...")
        clause = self.bracket_pairs[brace - 1] - (previous == ")")
        return self.tokens[clause] != "requires" or (
            previous == ")" and self.tokens[clause - 1] != "requires"
        )

    def _skip_catch_handlers(self, index: int) -> int:
        while index + 2 < len(self.tokens) and self.tokens[index] == "catch":
            brace = min(self.bracket_pairs[index + 1] + 1, len(self.tokens) - 1)
            index = max(index, self.bracket_pairs[brace]) + 1
        return index


def _walk_declarations(declarations: list[Declaration]) -> Iterator[Declaration]:
    for declaration in declarations:
        yield declaration
        yield from _walk_declarations(declaration.children)
