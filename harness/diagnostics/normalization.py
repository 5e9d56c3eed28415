"""Message normalization, shared by `expect` matching, run comparison and reduction."""

from enum import IntEnum

from harness.core.lazy_patterns import LazyPattern
from harness.diagnostics.model import Diagnostic

# Patterns that backtrack are applied to at most this many characters of a message.
MAX_MESSAGE_LENGTH = 2000

_QUOTE_TABLE = str.maketrans(dict.fromkeys('‘’`“”"„‚«»「」', "'"))
_SUGGESTION = LazyPattern(r"[;,] did you mean .*")
# The index of an argument, a source location, and the suffix of a generated name such as `f.part.3`.
_POSITION = LazyPattern(
    r"\b(argument|parameter|operand|line) \d+|\b\d+(?:st|nd|rd|th)\b|(?<!\S)\S+:\d+:\d+|(?<=[^\W\d])\.\d+\b"
)
_REGISTER = LazyPattern(r"(?<![\w.])(%?[a-z]{1,3})\d+\b|%[re]?[a-ds][xilp]\b")
_VERSION_DEPENDENT = LazyPattern(
    r" [{(]aka '.*?'[})]| \(first use in this function\)|, at \S+:\d+$"
    r"|^(cannot find \S+): No such file or directory$"
)
_QUOTED = LazyPattern(r"(?<!\w)'(.*?)'(?!\w)")
_NUMBER = LazyPattern(r"\b(?:0x[0-9a-f]+|\d+)\b")
# Absolute paths, locations, suggestions, resolved types, redacted secrets and non-ASCII text.
_MACHINE_DEPENDENT = LazyPattern(
    r"(?<![\w.])/[^\s':]+(?::\d+)*|\$\w+/[^\s':]*|(?:\.\./)+|[^\x20-\x7e]+|\*\*\*|[;,] did you mean .*"
    r"| [{(]aka .*|, at \S+:\d+$| at \S+:\d+:\d+|\.\.\.$"
)
_CONTEXT_NOTE = LazyPattern(
    r"(recursively )?(required|instantiated) |inlined from|in .{0,30}(expansion|definition) of|expanded from"
    r"|(in |detected during )?instantiation of|while (substituting|checking)|in requirements|\[ skipping"
    r"|in (call to|implicit|defaulted|evaluation)|implicit generation"
)
# GCC's and clang's message for an `#include` that is not found. The group is the header's name.
MISSING_HEADER = LazyPattern(r"^'?([\w./+-]+?)(?:: No such file or directory|' file not found)")
_CANDIDATE_NOTE = LazyPattern(r"candidate|there (is|are) \d+ candidate")


class Strictness(IntEnum):
    """How much of a message is preserved. Each level also applies the normalization of the lower values."""

    # For matching `expect`: quote characters and whitespace are unified.
    LITERAL = 0
    # For reducing: suggestions and positions, which change when surrounding code is removed, are dropped.
    SAME_COMPILER = 1
    # For comparing runs: parts that vary between compiler versions, such as resolved types, are dropped.
    ANY_COMPILER = 2
    # For grouping errors by cause: quoted names and numbers are replaced by placeholders.
    TEMPLATE = 3


def normalize_quotes(text: str) -> str:
    return text.translate(_QUOTE_TABLE)


def normalize_option(option: str | None) -> str | None:
    """Return one spelling for `-Werror=foo`, `-Wfoo=` and `[-Wfoo]`."""
    return option and option.strip("[]").replace("-Werror=", "-W").replace("-Werror,", "").removesuffix("=")


def normalize_text(text: str) -> str:
    """Normalize any text at `Strictness.LITERAL`."""
    return " ".join(normalize_quotes(text).split())


def normalize_message(diagnostic: Diagnostic, strictness: Strictness) -> str:
    if strictness == Strictness.LITERAL:
        return normalize_text(diagnostic.message)
    is_cross_version = strictness >= Strictness.ANY_COMPILER
    message = normalize_text(diagnostic.message[: MAX_MESSAGE_LENGTH if is_cross_version else None])
    message = _SUGGESTION.compiled.sub("", message)
    if is_cross_version:
        message = _VERSION_DEPENDENT.compiled.sub(r"\1", message)
    if strictness == Strictness.TEMPLATE:
        return _NUMBER.compiled.sub("N", _QUOTED.compiled.sub("'…'", message))
    message = _POSITION.compiled.sub(r"\1", message)
    return _REGISTER.compiled.sub(r"\1", message) if diagnostic.kind == "assembler" else message


def contains_text(text: str, substring: str) -> bool:
    """Return whether `substring` occurs in `text` at `Strictness.LITERAL`.

    Whitespace around `substring` matches any whitespace, or the start or end of `text`.
    """
    prefix, suffix = (" " * character.isspace() for character in (substring[:1], substring[-1:]))
    return f"{prefix}{normalize_text(substring)}{suffix}" in f" {normalize_text(text)} "


def extract_quoted_names(diagnostic: Diagnostic) -> list[str]:
    """Return the quoted parts of the message, without suggestions and resolved types."""
    return _QUOTED.compiled.findall(normalize_message(diagnostic, Strictness.ANY_COMPILER))


def extract_stable_substring(message: str, max_length: int = 100) -> str:
    """Return the longest part of `message` that another machine prints identically, for use in `expect`."""
    text = message if message.isascii() else normalize_quotes(message)
    substring = max(_MACHINE_DEPENDENT.compiled.split(text[:MAX_MESSAGE_LENGTH]), key=len).strip(" :")
    return substring if len(substring) <= max_length else substring[:max_length].rsplit(" ", 1)[0]


def is_context_note(note: Diagnostic) -> bool:
    """Return whether `note` traces an instantiation or expansion instead of explaining the error."""
    return _CONTEXT_NOTE.match(note.message) is not None


def is_candidate_note(note: Diagnostic) -> bool:
    """Return whether `note` belongs to a list of overload candidates."""
    return _CANDIDATE_NOTE.match(note.message) is not None
