"""The names and paths of toolchain programs and headers in the output of a failed step."""

from typing import NamedTuple

from harness.core.lazy_patterns import LazyPattern
from harness.logs.facts.index import FactIndex
from harness.logs.model import LogFailure

_MAX_DIAGNOSTICS = 20
_MAX_LINES_TO_SUMMARY = 20
_MAX_LINE_CHARACTERS = 1000
# A driver's own error, or the report of setuptools or lto-wrapper that the driver failed.
_DRIVER_REPORT = LazyPattern(
    r"(?:error: command '|lto-wrapper\S*: fatal error: .*?)?(?<!\S(?<!'))"
    r"([^\s']*(?:cc|\+\+|clang)(?:-[\d.]+)?(?:\.exe)?)(?:: (?:fatal )?error: |' failed| returned \d)"
)
_LINKER_MESSAGE = LazyPattern(r"[/-]ld(?:\.\w+)?: ")


class FailureContext(NamedTuple):
    # The failing command's program, or else the driver that the output names. Empty if neither is shown.
    driver: str = ""
    # The first error's line, without indentation.
    error_line: str = ""
    # Paths, and lines that contain paths, in descending relevance.
    paths: tuple[str, ...] = ()


def read_failure_context(index: FactIndex, failure: LogFailure | None) -> FailureContext:
    if failure is None:
        return FailureContext()
    # A linker prints its own path on the line that names the function, above the error.
    preceding_count = int(failure.kind == "linker" and failure.line > 1)
    lines = [
        line.lstrip()[:_MAX_LINE_CHARACTERS]
        for line in index.read_lines(failure.line - preceding_count, preceding_count + _MAX_LINES_TO_SUMMARY)
    ]
    preceding, output = lines[:preceding_count], lines[preceding_count:] or [""]
    if failure.kind == "other":
        return FailureContext(failure.argv[0] if failure.argv else "", output[0])
    reports = filter(None, map(_DRIVER_REPORT.match, output if failure.phase in ("compile", "link") else ()))
    driver = failure.argv[0] if failure.argv else next((report[1] for report in reports), "")
    paths = [output[0], *preceding]
    for error in failure.diagnostics[:_MAX_DIAGNOSTICS]:
        for diagnostic in (error, *error.notes):
            paths += filter(None, (diagnostic.file, *(each.file for each in diagnostic.included_from)))
    # With link-time optimization, the linker's message follows the compiler's.
    paths += filter(_LINKER_MESSAGE.search, output[1:] if "lto-wrapper" in "".join(output) else ())
    return FailureContext(driver, output[0], tuple(dict.fromkeys(paths)))
