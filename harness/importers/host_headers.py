"""Detects a cross build that fails because it uses the build machine's headers or libraries."""

import posixpath
import re

from harness.compilers.invocation import CompilerInvocation
from harness.compilers.targets import Target, get_host_target
from harness.diagnostics.normalization import MISSING_HEADER
from harness.importers.host_libraries import list_host_libraries
from harness.importers.library_names import normalize_library_name
from harness.importers.log_dependencies import HOST_PYTHON_CONFIG, list_diagnosed_paths
from harness.importers.units import HOST_INCLUDE_DIRECTORY
from harness.logs.model import LogFailure, LogReport

_MULTIARCH_DIRECTORY = re.compile(r"/usr/include/(\w+-linux-gnu\w*)/")
# The C library's headers. A cross toolchain has its own, while it may share those of other libraries.
_LIBC_HEADER = re.compile(
    r"/usr/include/(?:(?:bits|sys|gnu|asm)/.*|(?:features|std|string|unistd|math|time|limits)[\w-]*\.h)"
)


def describe_host_header_leak(failure: LogFailure, target: Target | None) -> str | None:
    """Return the cause of `failure` if it occurs in C library headers that belong to the build machine."""
    if target is None:
        return None
    paths = list_diagnosed_paths([failure])
    leaked_paths = [
        path for path in paths if (match := _MULTIARCH_DIRECTORY.match(path)) and match[1] != target.multiarch
    ]
    leaked_paths += filter(HOST_PYTHON_CONFIG.fullmatch, paths) if target != get_host_target() else []
    options = []
    if failure.argv:
        invocation = CompilerInvocation.parse(failure.argv)
        options = [
            " ".join(argument.argv)
            for argument in invocation.select("include-directory")
            if posixpath.normpath(argument.path or ".") == HOST_INCLUDE_DIRECTORY
        ]
        is_cross = target != get_host_target() and bool(
            (invocation.driver and invocation.driver.prefix) or invocation.select("target")
        )
        leaked_paths += filter(_LIBC_HEADER.fullmatch, paths) if options and is_cross else []
    # On a native build, glibc's headers would find their architecture-specific parts.
    if any(
        re.match(r"'?(?:bits|gnu|sys)/\S+ (?:No such file|file not found)", error.message)
        for error in failure.diagnostics
    ):
        leaked_paths += filter(_LIBC_HEADER.fullmatch, paths) if target != get_host_target() else []
    if not leaked_paths:
        return None
    return (
        f"Cause: the cross build reads the build machine's headers ({leaked_paths[0]})"
        f"{f', because of {options[0]}' if options else ''}. "
        "Remove the build machine's include directories from the target's flags."
    )


def describe_host_library_leak(failure: LogFailure) -> str | None:
    """Return the cause of `failure` if the linker rejects a library of the build machine."""
    if libraries := list_host_libraries(failure):
        return f"Cause: the cross build links the build machine's {libraries[0]}. Use the target's library."
    return None


def describe_host_only_dependency(report: LogReport, target: Target | None) -> str | None:
    """Return the cause if the configure step found a package whose header the cross compiler then lacks."""
    match = MISSING_HEADER.match(report.failures[0].diagnostics[0].message)
    if match is None or target in (None, get_host_target()):
        return None
    header = match[1]
    name = normalize_library_name(header)
    for result in report.build.configure_results:
        is_package = result.succeeded and result.kind in ("pkg-config", "package")
        if is_package and len(name) > 2 and normalize_library_name(result.name).startswith(name):
            return (
                f"Cause: the configure step found the build machine's {result.name} (line {result.line}), "
                f"and the target has no {header}. Install the library for the target."
            )
    return None
