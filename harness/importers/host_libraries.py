"""Finds the build machine's libraries that a logged cross build used in place of the target's."""

import re

from harness.compilers.drivers import get_driver_language
from harness.compilers.languages import Language
from harness.compilers.targets import get_host_target
from harness.diagnostics.normalization import MISSING_HEADER
from harness.importers.library_names import find_common_library, is_toolchain_name, normalize_library_name
from harness.logs.facts.target import FOREIGN_OBJECT, rejects_foreign_objects
from harness.logs.model import ConfigureResult, LogFailure, LogReport

_HOST_LIBRARY_DIRECTORY = f"/usr/lib/{get_host_target().multiarch}"
# Without these, pkg-config and CMake search only the target's directories.
HOST_PKG_CONFIG_ENV = {
    "PKG_CONFIG_PATH": f"{_HOST_LIBRARY_DIRECTORY}/pkgconfig",
    "PKG_CONFIG_SYSROOT_DIR": "/",
}
HOST_CMAKE_OPTIONS = [
    f"-DCMAKE_FIND_ROOT_PATH_MODE_{kind}=BOTH" for kind in ("LIBRARY", "INCLUDE", "PACKAGE")
]
# A configure error follows the result of the check that caused it within this many lines.
_MAX_LINES_TO_ERROR = 2


def list_host_libraries(failure: LogFailure) -> list[str]:
    """Return the paths of the build machine's libraries that the linker rejected in `failure`."""
    messages = [error.message for error in failure.diagnostics if error.kind == "linker"]
    rejections = "\n".join(filter(FOREIGN_OBJECT.search, messages))
    pattern = rf"{_HOST_LIBRARY_DIRECTORY}/lib[\w.+-]+?\.(?:so|a)(?=[:( ])"
    return list(dict.fromkeys(re.findall(pattern, rejections)))


def get_host_link_language(failure: LogFailure) -> Language | None:
    """Return the language of the build machine's driver that rejected the target's objects, if one did."""
    program = failure.argv[0] if failure.argv and rejects_foreign_objects(failure) else ""
    return get_driver_language(program) if program in ("gcc", "cc", "g++", "c++") else None


def list_header_only_libraries(report: LogReport, failure: LogFailure) -> list[str]:
    """Return the headers that configure found without their library, if that can explain `failure`."""
    results = report.build.configure_results
    libraries = [result for result in results if result.kind == "library"]
    is_undefined_symbol = failure.phase == "link" and "undefined " in failure.diagnostics[0].message
    missing = {
        _identify_library(result)
        for result in libraries
        if not result.succeeded and (is_undefined_symbol or _is_fatal_check(result, failure))
    }
    missing -= {_identify_library(result) for result in libraries if result.succeeded}
    return [
        result.name
        for result in results
        if result.kind == "header" and result.succeeded and not is_toolchain_name(result.name)
        if _identify_library(result) in missing
    ]


def list_unusable_packages(report: LogReport, failure: LogFailure) -> list[ConfigureResult]:
    """Return the packages that configure found, and whose header or library then failed its last check."""
    results = report.build.configure_results
    missing = {_identify_library(result) for result in results if _is_fatal_check(result, failure)}
    return [
        result
        for result in results
        if result.kind in ("package", "pkg-config")
        and result.succeeded
        and _identify_library(result) in missing
    ]


def list_cached_check_results(report: LogReport, failure: LogFailure) -> list[str]:
    """Return Autoconf's cache variables for a library that configure found, and whose header `failure` lacks.

    The makefile then dropped a search path that configure had. The recipe must not install the library.
    """
    header = MISSING_HEADER.match(failure.diagnostics[0].message)
    if header is None:
        return []
    library = _identify_library(ConfigureResult("header", header[1], False, failure.line))
    names = [
        f"header_{result.name}" if result.kind == "header" else f"lib_{result.name}_{result.symbol}"
        for result in report.build.configure_results
        if result.succeeded and (result.kind == "header" or result.symbol)
        if _identify_library(result) == library
    ]
    return [f"ac_cv_{re.sub(r'\W', '_', name)}=yes" for name in names]


def _is_fatal_check(result: ConfigureResult, failure: LogFailure) -> bool:
    is_missing_file = not result.succeeded and result.kind in ("header", "library")
    return (
        is_missing_file
        and failure.kind == "configure"
        and 0 <= failure.line - result.line <= _MAX_LINES_TO_ERROR
    )


def _identify_library(result: ConfigureResult) -> str:
    return find_common_library(result.name) or normalize_library_name(result.name)
