"""Source text as tokens. Edits identify a token by object identity, which other edits do not change."""

import posixpath
import re
from collections.abc import Iterable, Sequence

_NUMBER_OR_IDENTIFIER = r"\.?\d(?:[eEpP][+-]|'?[\w.])*|[\w$]+"
_OPERATOR = r"<=>|<<<|<<=?|>>=|->\*?|\.\.\.|\.\*|::|\+\+|--|&&|\|\||[-+*/%^&|<>=!]=|\S"
_TOKEN = re.compile(
    # Most lines have no literal, comment, directive or `>>`. `_PLAIN_TOKEN` splits such a line in one call.
    r"""(?m:^[ \t]*+(?P<plain_line>(?=\S)(?:[^\n/#"'>]++|>(?!>))++)$)"""
    r"""|[A-Za-z_][\w$]*+(?!["'])|[(),;]"""
    r"""|(?:u8|[uUL])?R"(?P<delimiter>[^\s()\\]{0,16})\((?s:.*?)\)(?P=delimiter)"\w*"""
    r"""|(?:u8|[uUL])?(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')\w*"""
    rf"|{_NUMBER_OR_IDENTIFIER}"
    r"|(?m:^[ \t]*#)(?:[^\n/\"]+|\"(?:[^\"\\\n]|\\.)*\"|/\*(?s:.*?)\*/|//.*|[/\"])*"
    rf"|//.*|/\*(?s:.*?)\*/|\n|{_OPERATOR}"
)
_PLAIN_TOKEN = re.compile(rf"[A-Za-z_][\w$]*|[(),;]|{_NUMBER_OR_IDENTIFIER}|{_OPERATOR}")
_MARKER = re.compile(r'#(?:line)? (\d+) "(.*)"([ \d]*)$')
_CLOSING_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_SYSTEM_HEADER = "system-header.h"


class Token(str):
    # From a system header, where compilers suppress some diagnostics.
    is_system = False
    # A preprocessor directive, or an untokenized source line.
    is_line = False
    # The second half of `>>`, which is two tokens because it may close two template argument lists.
    is_joined = False
    # The original whitespace before the token, for Rust and Fortran; None if the layout is generated.
    spacing: str | None = None


class SystemToken(Token):
    is_system = True


class LineToken(Token):
    is_line = True


TokenSequence = Sequence[Token]
# A file's base name and a line number.
SourceLine = tuple[str, int]


def tokenize(text: str) -> list[Token]:
    return tokenize_with_lines(text)[0]


def tokenize_with_lines(text: str) -> tuple[list[Token], dict[SourceLine, list[int]]]:
    """Return the tokens without comments, and the first token index of each line by its line markers."""
    tokens: list[Token] = []
    line_starts: dict[SourceLine, list[int]] = {}
    token_type, file, line, is_new_line = Token, "", 1, True
    text = text.replace("\r\n", "\n").replace("\\\n", "")
    for match in _TOKEN.finditer(text):
        lexeme = match[0]
        if lexeme == "\n":
            line, is_new_line = line + 1, True
            continue
        if plain_line := match["plain_line"]:
            line_starts.setdefault((file, line), []).append(len(tokens))
            tokens += map(token_type, _PLAIN_TOKEN.findall(plain_line))
            continue
        if lexeme[0] in "/# \t" and lexeme not in ("/", "/="):
            if lexeme[0] == "/":
                line += lexeme.count("\n")
            elif marker := _MARKER.match(lexeme):
                token_type = SystemToken if "3" in marker[3] else Token
                file, line = posixpath.basename(marker[2]), int(marker[1]) - 1
            else:
                directive = LineToken(lexeme.strip()) if is_new_line else token_type(lexeme)
                directive.is_system = token_type.is_system
                tokens.append(directive)
            continue
        if is_new_line:
            line_starts.setdefault((file, line), []).append(len(tokens))
            is_new_line = False
        tokens.append(token_type(lexeme))
        if lexeme == ">" and text[match.start() - 1] == ">":
            tokens[-1].is_joined = True
    return tokens, line_starts


def is_include(token: Token) -> bool:
    return token.is_line and token.startswith("#include")


def split_line_tokens(text: str) -> list[Token]:
    return [LineToken(line) for line in text.splitlines()]


def copy_tokens(lexemes: Iterable[str], template: Token) -> list[Token]:
    """Return new tokens for `lexemes`, with the system-header flag of `template`."""
    tokens = []
    for lexeme in lexemes:
        tokens.append((SystemToken if template.is_system else Token)(lexeme))
        if isinstance(lexeme, Token) and (lexeme.is_joined or lexeme.is_line):
            tokens[-1].is_joined, tokens[-1].is_line = lexeme.is_joined, lexeme.is_line
    if tokens and template.spacing is not None:
        for token in tokens:
            token.spacing = " "
        tokens[0].spacing = template.spacing
    return tokens


def clear_system_flags(tokens: TokenSequence) -> list[Token]:
    return copy_tokens(tokens, template=Token())


def format_line_marker(number: int, name: str, is_system: bool) -> str:
    return f'# {number} "{_SYSTEM_HEADER}" 3' if is_system else f'# {number} "{name}"'


def ends_line(token: Token) -> bool:
    """Return whether `render_tokens` breaks the line after `token`."""
    return token in (";", "{", "}") or token.is_line


def render_tokens(tokens: TokenSequence, name: str, first_line: int = 1) -> tuple[str, list[int]]:
    """Return the text, one statement per line, and the first token index of each line.

    Line markers preserve the text's own line numbers, counted from `first_line`.
    """
    if tokens and tokens[0].spacing is not None:
        return _render_with_spacing(tokens)
    lines: list[str] = []
    line_starts: list[int] = []
    lexemes: list[str] = []
    is_system = False

    def flush_line() -> None:
        if lexemes:
            lines.append(" ".join(lexemes))
            line_starts.extend(line_starts[-1:] * lines[-1].count("\n"))
            lexemes.clear()

    for index, token in enumerate(tokens):
        if token.is_system != is_system:
            flush_line()
            is_system = token.is_system
            line_starts.append(index)
            lines.append(format_line_marker(len(line_starts) + first_line, name, is_system))
        if token.is_line:
            flush_line()
        if not lexemes:
            line_starts.append(index)
        if token.is_joined and lexemes and lexemes[-1][-1] == ">":
            lexemes[-1] += token
        else:
            lexemes.append(token)
        if ends_line(token):
            flush_line()
    flush_line()
    return "".join(f"{line}\n" for line in lines), line_starts


def _render_with_spacing(tokens: TokenSequence) -> tuple[str, list[int]]:
    parts: list[str] = []
    line_starts = [0]
    for index, token in enumerate(tokens):
        spacing = token.spacing or ""
        if index == 0:
            spacing = spacing.rpartition("\n")[2]
        elif not spacing and f"{tokens[index - 1][-1]}{token[0]}".replace("_", "a").isalnum():
            # A deletion made two identifiers adjacent.
            spacing = " "
        parts += (spacing, token)
        line_starts += [index] * (spacing.count("\n") + token.count("\n"))
    return "".join(parts) + "\n", line_starts


def match_brackets(tokens: Sequence[str]) -> list[int]:
    """Map each bracket's index to that of its counterpart, and every other index to itself."""
    pairs = list(range(len(tokens)))
    open_indices: list[int] = []
    for index, token in enumerate(tokens):
        if token in _CLOSING_BRACKETS:
            open_indices.append(index)
        elif token in (")", "]", "}"):
            # An unclosed `(` or `[` must not extend past the enclosing `}`.
            while token == "}" and open_indices and tokens[open_indices[-1]] != "{":
                open_indices.pop()
            if open_indices and _CLOSING_BRACKETS[tokens[open_indices[-1]]] == token:
                pairs[index] = open_indices.pop()
                pairs[pairs[index]] = index
    return pairs
