"""The error message of an arbitrary program that a build ran, among the lines before the build tool's report."""

from collections.abc import Sequence

from harness.core.lazy_patterns import LazyPattern

MAX_LINES_TO_PROGRAM_ERROR = 8
# Successful builds print such lines too, so only their position makes them relevant.
PROGRAM_ERROR = LazyPattern(
    r": (?:No such file|Permission denied|Read-only file system|Exec format error|Text file busy)"
    r"|^(?:[\w./+-]+(?::\d+)?: )?(?:E|FATAL|[Ff]atal|FAILED|Failed|FAILURE|ERROR|[Ee]rror): "
    r"|^[\w.]*(?:\wError|Exception): |^(?:devicetree|Lexical) error: |^auto(?:re)?conf: .*(?:required|failed)"
    r"|Segmentation fault|Illegal instruction|cannot execute binary file|\*\*\* No (?:rule|targets)"
)
_SUMMARY = LazyPattern(r"recipe for target|Logfile of failure stored|: task \w+: Failed")
_FAILURE_TERM = LazyPattern(
    r"(?i)(?<![\w=/.-])(?:error|failure|failed|unknown|unrecogni[sz]ed|invalid|cannot|unable to|not found)(?![\w=/.-])"
)


def select_program_error(lines: Sequence[str], accepts_any_wording: bool) -> str | None:
    """`lines` end before the report. `accepts_any_wording` is for a report that names no cause at all."""
    lines = [line for line in lines[-MAX_LINES_TO_PROGRAM_ERROR:] if not _SUMMARY.search(line)]
    # A makefile may have tolerated an earlier error, such as a missing file that the program generates.
    messages = sorted(filter(PROGRAM_ERROR.search, lines), key=lambda line: "Exec format error" not in line)
    if not messages and accepts_any_wording:
        messages = [line for line in lines if _FAILURE_TERM.search(line) and "warning" not in line.lower()]
    return next(iter(messages), None)
