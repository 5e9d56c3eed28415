"""Predicts which of a unit's toolchain headers provide the names that a few lines of its code use."""

import re
from collections.abc import Sequence

from harness.analysis.reduce.passes.c_syntax import CSyntaxTree
from harness.analysis.reduce.passes.outline import is_identifier
from harness.analysis.reduce.tokens import Token, TokenSequence

_MARKER = "__xrepro_end_of_header"
_BUILTIN_NAMES = set("std this if else for while do new delete true false nullptr static_cast".split())


def mark_includes(includes: Sequence[Token]) -> list[Token]:
    return [token for line in includes for token in (line, Token(_MARKER))]


class HeaderIndex:
    """The text that each `#include` line adds to the lines before it, in one configuration."""

    def __init__(self, includes: Sequence[Token], output: str) -> None:
        """`output` is the result of preprocessing `mark_includes(includes)`."""
        self._sections = list(zip(includes, output.split(_MARKER), strict=False))

    def find_include(self, pattern: re.Pattern[str]) -> Token | None:
        return next((line for line, text in self._sections if pattern.search(text)), None)


def _find_providers(name: str, indexes: Sequence[HeaderIndex]) -> set[Token]:
    """Return the first line of each configuration that defines a class `name`; if none does, that mentions it."""
    # With the name first, a search skips ahead to it.
    definition = rf"{name}(?:(?<=struct {name})|(?<=class {name}))\s*(?::[^:;{{][^;{{]*)?{{"
    for pattern in map(re.compile, (definition, rf"{name}\b(?<!\w{name})")):
        if lines := {line for index in indexes if (line := index.find_include(pattern))}:
            return lines
    return set()


def select_includes(
    tokens: TokenSequence, includes: Sequence[Token], indexes: Sequence[HeaderIndex]
) -> tuple[Token, ...]:
    """A header whose name the code uses (`<map>` for `std::map`) has priority over an earlier one."""
    declared = {tokens[index] for index in CSyntaxTree(tokens, is_c=False).list_declarator_indices()}
    names = {
        token
        for scope, previous, token in zip(["", "", *tokens], ["", *tokens], tokens, strict=False)
        # A member comes with its class.
        if is_identifier(token)
        and previous not in (".", "->")
        and (scope != ">" if previous == "::" else token not in declared)
    }
    selected: set[str] = set()
    for name in names - _BUILTIN_NAMES:
        own_line = f"#include <{name}>"
        selected |= {own_line} if own_line in includes else _find_providers(name, indexes)
    return tuple(line for line in includes if line in selected)
