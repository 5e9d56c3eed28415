"""Rejoins diagnostics and commands that word wrapping or backslashes split across lines."""

from collections.abc import Callable

from harness.compilers.arguments import takes_separate_value
from harness.compilers.languages import is_source_path
from harness.core.lazy_patterns import LazyPattern
from harness.diagnostics.parsers.excerpt import GUTTER, is_underline
from harness.logs.commands import is_command_start

MAX_MESSAGE_LINES = 8
MAX_COMMAND_LINES = 400
# The range of widths at which mail clients and tools such as Bundler wrap words.
_MIN_WRAP_WIDTH = 68
_MAX_WRAP_WIDTH = 100
_DIAGNOSTIC_HEADER = LazyPattern(
    r"\S+:\d+:(?: (?:fatal|(?:fatal )?error:.*|warning:.*|note:.*|internal.*))?$"
)
# The last words of a line that word wrapping may have cut off from the rest of a diagnostic.
UNFINISHED_ENDINGS = (
    ":",
    *(f" {word}" for word in "fatal from in function undefined reference to multiple definition of".split()),
)
# Fixed text without a severity label. A line break inside it, or directly before it, is due to wrapping.
_UNLABELLED_PHRASE = LazyPattern(
    r": [Ii]n function [`'‘]|: undefined reference to [`'‘]|: multiple definition of [`'‘]|In file included from \S"
    r"|^\S*\bld(?:\.\w+)?: (?=\S+:)"
)
_SEVERITY_LABEL = LazyPattern(r"(?:(?:fatal )?error|warning|note):")
_NEW_MESSAGE = LazyPattern(
    r"\S+: |\S+:\d+:|In file|\[ ?\d|\d+ (?:error|warning)|compil(?:ing|ation) |\S+ -\w|\d+ \|"
)
# With -fmessage-length, clang indents the message on the next line. A wrapped one may look like a new message.
_MOVED_MESSAGE = LazyPattern(r"      |[^\s:]+: No such")
# Mutt starts each continuation of a wrapped line with a plus sign.
_WRAP_MARKER = LazyPattern(r"\+(?=[^\s+])")
_TRAILING_OPTION = LazyPattern(r"\[-[Wf]\S+\]$")
_ARGUMENT_START = LazyPattern(
    r"""["']?(?:-{1,2}[\w_]|[^\s:]*[/.][^\s:]*(?: |$)|&&|`test |'\S+'|echo |\|\| )"""
)
# The source follows -c by convention; the others are parts of automake's `test -f X || echo Y`.
_NONFINAL_WORDS = ("-c", "-f", "||", "echo")
_BUILD_PRODUCT_SUFFIXES = (".o", ".a", ".so", ".lo", ".d", ".Tpo")


def rejoin_message(text: str, following: list[str]) -> tuple[str, int]:
    """Return the whole diagnostic that starts with `text`, and the number of `following` lines joined."""
    joined, count = text, 0
    while count < len(following) and _is_phrase_split(joined, following[count]):
        joined, count = f"{joined} {following[count].strip()}", count + 1
    if count:
        return joined, count
    if text.endswith(" error:") and following[:1] and _MOVED_MESSAGE.match(following[0]):
        return f"{text} {following[0].strip()}", 1
    if (len(text) > _MAX_WRAP_WIDTH and " " in text.lstrip()) or not _DIAGNOSTIC_HEADER.match(text.lstrip()):
        return text, 0
    joined, previous, confirmed = text, text, (text, 0)
    for count, line in enumerate(following):
        if count and (GUTTER.match(line.lstrip()) or is_underline(line) or line.startswith(("make", "cc1"))):
            return joined, count
        is_label = not count and text.endswith((":", " fatal")) and _SEVERITY_LABEL.match(line) is not None
        is_too_long = len(line) > _MAX_WRAP_WIDTH and " " in line
        if not line or line[0] in " \t|" or _TRAILING_OPTION.search(previous):
            break
        if not is_label and (_fits_on_line(previous, line) or is_too_long or _NEW_MESSAGE.match(line)):
            break
        joined, previous = f"{joined} {line}", line
        if is_label or _TRAILING_OPTION.search(line):
            confirmed = joined, count + 1
    return confirmed


def rejoin_command(get_text: Callable[[int], str], line: int) -> tuple[int, str]:
    """Return the first line number and the text of the command that includes `line`."""

    def get_piece(number: int) -> str:
        text = get_text(number)
        return text[1:] if _WRAP_MARKER.match(text) else text

    first_line = line
    while line - first_line < MAX_COMMAND_LINES and _is_continuation(
        get_piece(first_line - 1), get_piece(first_line)
    ):
        first_line -= 1
    pieces = [get_text(first_line)]
    for number in range(first_line + 1, first_line + MAX_COMMAND_LINES):
        if not _is_continuation(pieces[-1], text := get_piece(number)):
            break
        pieces[-1] = pieces[-1].removesuffix("\\")
        pieces.append(text)
    return first_line, " ".join(pieces)


def _is_phrase_split(text: str, line: str) -> bool:
    matches = _UNLABELLED_PHRASE.compiled.finditer(f"{text} {line.strip()}")
    return text.endswith(UNFINISHED_ENDINGS) and any(
        match.start() < len(text) < match.end() for match in matches
    )


def _fits_on_line(previous: str, line: str) -> bool:
    """Return whether word wrapping would have left the first word of `line` on `previous`."""
    return len(previous) + 1 + len(line.partition(" ")[0]) <= _MIN_WRAP_WIDTH


def _is_continuation(previous: str, line: str) -> bool:
    if previous.endswith("\\"):
        return bool(line)
    line = line.strip()
    if not previous or ": " in line or line.endswith(":") or not _ARGUMENT_START.match(line):
        return False
    if is_command_start(line) and not is_source_path(line.partition(" ")[0]):
        return False
    last_word = previous.rpartition(" ")[2]
    if (
        line.startswith(("-", '"-', "'-", "&&"))
        or last_word in _NONFINAL_WORDS
        or takes_separate_value(last_word)
    ):
        return not line.startswith(("-- ", "---"))
    first_word = line.partition(" ")[0]
    is_operand = is_source_path(first_word) or first_word.endswith(_BUILD_PRODUCT_SUFFIXES)
    is_wrapped = len(previous) <= _MAX_WRAP_WIDTH or " " not in previous
    return is_operand and is_wrapped and not _fits_on_line(previous, line)
