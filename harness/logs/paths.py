"""Paths as a log prints them: POSIX or Windows, and possibly starting with a variable."""

import posixpath
from typing import NamedTuple

from harness.core.lazy_patterns import LazyPattern
from harness.diagnostics.matching import is_same_file

_DIRECTORY_CHANGE = LazyPattern(r"(?:\[(\d{1,3})\])?: (Entering|Leaving) directory [`'‘\"](.*)['’\"]$")


class DirectoryChange(NamedTuple):
    # The recursion depth of make; 0 for the outermost make, and for ninja.
    level: int
    is_entering: bool
    directory: str


def parse_directory_change(line: str) -> DirectoryChange | None:
    match = _DIRECTORY_CHANGE.search(line[-1000:])
    return match and DirectoryChange(int(match[1] or 0), match[2] == "Entering", match[3])


def is_absolute(path: str) -> bool:
    return path.startswith(("/", "$", "%")) or path[1:3] in (":/", ":\\")


def join_path(directory: str | None, path: str) -> str:
    return path if directory is None or is_absolute(path) else posixpath.normpath(f"{directory}/{path}")


def has_common_suffix(first: str, second: str) -> bool:
    """Return whether two paths can name the same file from different working directories."""
    return is_same_file(first.replace("\\", "/"), second.replace("\\", "/"))


def get_base_name(path: str) -> str:
    return path.rpartition("/")[2].rpartition("\\")[2]
