"""Separates a unit's project code from the toolchain's headers."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import batched

from harness.compilers.arguments import CompilerArgument
from harness.jobs.model import BUILD_DIRECTORY, JOB_DIRECTORY, WORK_DIRECTORY

# Fortran's INCLUDE line has no `#`, and may use single quotes.
_DIRECTIVE = re.compile(
    r"""(?m)^[ \t]*(?:(?:#[ \t]*include|(?i:include))[ \t]*(?P<quote>[<"'])(?P<name>.+?)[>"']"""
    r"|#[ \t]*(?:(?P<if>if)|(?P<endif>endif)|(?P<once>pragma[ \t]+once\b))).*\n"
)
_PRAGMA_ONCE = re.compile(r"(?m)^[ \t]*#[ \t]*pragma[ \t]+once\b")
_COMMENT = re.compile(r"//.*|/\*(?s:.*?)(?:\*/|\Z)")
_GUARD_START = re.compile(r"#\s*ifndef\s+(\w+)\s+#\s*define\s+\1\b")
_BRANCH = re.compile(r"(?m)^[ \t]*#[ \t]*(if|el|endif).*")
_LINE_MARKER = re.compile(r'(?m)^(# \d+ "(.*)"[ \d]*)$')
_ECHOED_INCLUDE = re.compile(r'(?m)^#(?:include|include_next|import) ([<"](.+?)[>"]).*$')
_IDENTIFIER = re.compile(r"\w+", re.ASCII)
_PROTOTYPE = re.compile(
    r"(?:\A|(?<=[;}]))\s*+(?:__extension__\s+)?extern [\w\s*]*?\b(?P<name>\w++) ?\((?![*(])[^;{}#]*+;"
)
# A header is inlined again if its earlier `#include` may be in a false conditional, or if it has no guard.
_MAX_INCLUSION_COUNT = 8


def is_toolchain_path(path: str) -> bool:
    project_directories = (f"{WORK_DIRECTORY}/", f"{BUILD_DIRECTORY}/", f"{JOB_DIRECTORY}/")
    return path.startswith("/") and not f"{path}/".startswith(project_directories)


def resolve_session_path(directory: str, path: str) -> str:
    """Return the absolute path that a command in `directory` of the work tree means by `path`."""
    return posixpath.normpath(posixpath.join(WORK_DIRECTORY, directory, path))


def resolve_tree_path(directory: str, path: str) -> str:
    return posixpath.relpath(resolve_session_path(directory, path), WORK_DIRECTORY)


def inline_project_headers(
    source: str, directory: str, flags: Sequence[CompilerArgument], read_text: Callable[[str], str | None]
) -> str:
    """Return the text of `source` with project headers inlined, and no other preprocessing.

    `source` and the argument of `read_text` are relative to the work tree.
    """
    search_path = [
        resolve_tree_path(directory, flag.path)
        for flag in flags
        if flag.category == "include-directory" and flag.path
    ]
    inclusion_counts: dict[str, int] = {}
    read_text = cache(read_text)

    @cache
    def find_header(name: str, first_directory: str | None) -> str | None:
        directories = [*([] if first_directory is None else [first_directory]), *search_path]
        paths = (resolve_tree_path(parent, name) for parent in directories)
        return next(
            (path for path in paths if not path.startswith("..") and read_text(path) is not None), None
        )

    def expand_includes(text: str, current_directory: str, stack: tuple[str, ...], depth: int) -> str:
        """`depth` is the number of conditionals around the start of `text`, without include guards."""

        def expand_directive(match: re.Match[str]) -> str:
            nonlocal depth
            depth += bool(match["if"]) - bool(match["endif"])
            path = match["name"] and find_header(
                match["name"], None if match["quote"] == "<" else current_directory
            )
            if not path:
                return "" if match["once"] else match[0]
            if path in stack or inclusion_counts.get(path, 0) >= _MAX_INCLUSION_COUNT:
                return ""
            header = read_text(path) or ""
            is_guarded = _has_include_guard(header)
            is_once = _PRAGMA_ONCE.search(header) or (is_guarded and depth == 0)
            inclusion_counts[path] = _MAX_INCLUSION_COUNT if is_once else inclusion_counts.get(path, 0) + 1
            return expand_includes(header, posixpath.dirname(path), (*stack, path), depth - is_guarded)

        lines = text.removeprefix("\ufeff").splitlines()
        return _DIRECTIVE.sub(expand_directive, "".join(f"{line}\n" for line in lines))

    forced = expand_includes(_format_forced_includes(flags), directory, (), 0)
    return forced + expand_includes(read_text(source) or "", posixpath.dirname(source), (source,), 0)


def _has_include_guard(header: str) -> bool:
    """Whether one `#ifndef NAME`, `#define NAME` without `#else` encloses all of `header`."""
    code = _COMMENT.sub("", header).strip()
    if not _GUARD_START.match(code):
        return False
    depth = 0
    for match in _BRANCH.finditer(code):
        depth += (match[1] == "if") - (match[1] == "endif")
        if depth == 0 or (depth == 1 and match[1] == "el"):
            return depth == 0 and match.end() == len(code)
    return False


def extract_project_code(preprocessed: str, flags: Sequence[CompilerArgument]) -> str:
    """Return the output of `-E -dI` with each toolchain header collapsed to its `#include` line.

    The C++ library is too interdependent to reduce quickly, and `#include <map>` is clearer than a stub of it.
    """
    _, sections = _split_sections(preprocessed)
    in_toolchain = {f"/{posixpath.normpath(path)}": is_toolchain_path(path) for _, path, _ in sections}

    def filter_include(include: re.Match[str]) -> str:
        suffix = "/" + posixpath.normpath(include[2]).lstrip("./")
        matches = [is_toolchain for path, is_toolchain in in_toolchain.items() if path.endswith(suffix)]
        is_toolchain_header = any(matches) and (include[1][0] == "<" or all(matches))
        return f"#include {include[1]}" if is_toolchain_header else ""

    project = [
        marker + text for marker, path, text in sections if not is_toolchain_path(path) and path[:1] != "<"
    ]
    return _ECHOED_INCLUDE.sub(filter_include, "".join([_format_forced_includes(flags), *project]))


def drop_unused_prototypes(preprocessed: str) -> str:
    """Blank each `extern` function of a toolchain header whose name occurs nowhere else. Line numbers stay.

    These are most of the tokens of a typical C unit.
    """
    name_counts = Counter(_IDENTIFIER.findall(preprocessed))

    def filter_prototype(prototype: re.Match[str]) -> str:
        return "\n" * prototype[0].count("\n") if name_counts[prototype["name"]] == 1 else prototype[0]

    head, sections = _split_sections(preprocessed)
    return head + "".join(
        marker + (_PROTOTYPE.sub(filter_prototype, text) if is_toolchain_path(path) else text)
        for marker, path, text in sections
    )


def drop_project_includes(flags: Sequence[CompilerArgument]) -> list[CompilerArgument]:
    """Return the flags that a unit still needs once its project headers and forced includes are inlined."""
    return [
        flag
        for flag in flags
        if flag.category != "forced-include"
        and (flag.category != "include-directory" or flag.path is None or is_toolchain_path(flag.path))
    ]


def _split_sections(preprocessed: str) -> tuple[str, list[tuple[str, ...]]]:
    """Return the text before the first line marker, and each marker with its path and the text that follows."""
    head, *parts = _LINE_MARKER.split(preprocessed)
    return head, list(batched(parts, 3, strict=True))


def _format_forced_includes(flags: Sequence[CompilerArgument]) -> str:
    return "".join(f'#include "{flag.value}"\n' for flag in flags if flag.category == "forced-include")
