"""Maps the caret in a diagnostic's source excerpt to a token."""

from collections.abc import Iterable
from itertools import islice

from harness.analysis.reduce.sources.headers import is_toolchain_path
from harness.analysis.reduce.tokens import TokenSequence, ends_line, tokenize
from harness.diagnostics.model import Diagnostic
from harness.diagnostics.parsers.excerpt import split_excerpt_at_caret


def find_caret_index(
    diagnostic: Diagnostic, tokens: TokenSequence, line_indices: Iterable[int]
) -> int | None:
    """Return the one of `line_indices`, the tokens of the diagnostic's line, that its caret points at.

    Preprocessing changes columns, so the token is identified by its text and the number of its occurrence.
    """
    before, after = split_excerpt_at_caret(diagnostic) or ("", "")
    for lexeme in tokenize(after)[:1]:
        occurrences = (index for index in line_indices if tokens[index] == lexeme)
        return next(islice(occurrences, tokenize(before).count(lexeme), None), None)
    return None


def find_candidate_caret(error: Diagnostic, tokens: TokenSequence, line_start: int) -> int | None:
    """Like `find_caret_index`, for an error in the rendered `tokens`, on the line that begins at `line_start`."""
    if is_toolchain_path(error.file or "/"):
        return None
    line_end = next(
        (index for index in range(line_start, len(tokens)) if ends_line(tokens[index])), len(tokens) - 1
    )
    return find_caret_index(error, tokens, range(line_start, line_end + 1))
