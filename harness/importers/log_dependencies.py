"""Infers a recipe's `packages`: the libraries and build tools that the logged build had."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from harness.compilers.arguments import parse_arguments
from harness.compilers.drivers import DRIVER_NAMES
from harness.compilers.path_mapping import join_normalized
from harness.compilers.targets import Target, get_host_target
from harness.diagnostics.model import Diagnostic
from harness.errors import UnavailableError
from harness.importers.failing_sources import is_project_file
from harness.importers.host_libraries import (
    HOST_PKG_CONFIG_ENV,
    get_host_link_language,
    list_header_only_libraries,
    list_host_libraries,
    list_unusable_packages,
)
from harness.importers.include_graph import analyze_includes, list_conventional_include_directories
from harness.importers.library_names import (
    COMMON_LIBRARIES,
    find_common_library,
    is_toolchain_name,
    normalize_library_name,
)
from harness.importers.log_environment import list_debian_suites
from harness.importers.packaging import list_build_dependencies
from harness.importers.recipe_builder import RecipeBuilder, format_truncated_list
from harness.importers.source_tree import SourceTree
from harness.importers.units import HOST_INCLUDE_DIRECTORY, ImportedUnit
from harness.logs.model import ConfigureResult, LogFailure, LogReport
from harness.recipe.values import parse_flags
from harness.recipe.yaml_writer import FoldedFlags
from harness.toolchains.host_tools import HOST_TOOL_PACKAGES
lazy from harness.toolchains import package_lookup

type Requirement = tuple[package_lookup.RequirementKind, str]

_ABSENCE = re.compile(
    r"(?i)no such file|not found|(?:cannot|can't|could not|couldn't|unable to|not) (?:find|locate)|missing|required"
    r"|requires|need|no package|not installed|not available"
)
# Tools that xrepro installs by itself when a build system requires them, or that no compile step uses.
_IMPLICIT_TOOLS = re.compile(
    r"auto.*|libtool.*|cmake|meson|ninja.*|make|pkg-?conf.*|perl|python3?|binutils|clang|lld|gdb|git|file|xz-utils|texinfo"
)
_TOOL_VERSION_ERRORS = {
    r"or higher is required\.\s+You are running version (\d+\.\d+)": r"cmake \1",
    r"Compatibility with CMake < 3\.5 has been removed": "cmake 4",
    r"Meson version is (\d+\.\d+)": r"meson \1",
}
HOST_PYTHON_CONFIG = re.compile(r"/usr/include/python3[\w.]*/pyconfig\.h")
_MAX_PACKAGE_COUNT = 60


def add_dependencies(
    builder: RecipeBuilder,
    report: LogReport,
    failures: Sequence[LogFailure],
    target: Target | None,
    tree: SourceTree | None,
    source_requirements: Iterable[Requirement],
) -> None:
    """Set `packages`. `source_requirements` are the headers and libraries that the source tree refers to."""
    if target is None or target.libc != "glibc":
        return
    runs_build = "build" in builder.document
    requirements: list[Requirement] = [
        *source_requirements,
        *(("header", name) for name in _list_diagnosed_headers(failures, tree)),
    ]
    if runs_build:
        requirements += [
            *_convert_configure_results(report.build.configure_results),
            *_list_linked_libraries(report, failures),
        ]
    absent_names = _list_absent_names(report, failures)
    requirements = [
        (kind, name)
        for kind, name in dict.fromkeys(requirements)
        if not is_toolchain_name(name) and normalize_library_name(name) not in absent_names
    ]
    packages = _resolve_requirements(builder, requirements, target)
    if runs_build:
        packages += _list_declared_packages(report, tree, target, packages)
    # A package may provide both a file that the build found and the one whose absence is the failure.
    missing_libraries = list_missing_libraries(failures)
    missing_libraries += [("header", name) for name in list_header_only_libraries(report, failures[0])]
    missing_packages = _resolve_requirements(builder, missing_libraries, target)
    failing_names = _list_absent_names(None, failures)
    failing_names |= set(
        map(
            normalize_library_name,
            [*missing_packages, *filter(None, map(find_common_library, failing_names))],
        )
    )
    packages = [name for name in dict.fromkeys(packages) if normalize_library_name(name) not in failing_names]
    if any("static version of" in error.message for error in _list_diagnostics(failures)):
        # The library is installed, and only its static archive is missing.
        packages, missing_packages = [*packages, *missing_packages], []
    is_cross_build = runs_build and target != get_host_target()
    unusable_packages = (
        _resolve_requirements(
            builder, list(_convert_configure_results(list_unusable_packages(report, failures[0]))), target
        )
        if is_cross_build
        else []
    )
    rejected_libraries: list[Requirement] = [
        ("library", posixpath.basename(path).removeprefix("lib").rpartition(".")[0])
        for path in list_host_libraries(failures[0])
    ]
    host_packages = [*unusable_packages, *_resolve_requirements(builder, rejected_libraries, target)]
    packages = [name for name in packages if name not in unusable_packages]
    packages += _list_pinned_tools(report, failures)
    packages += ["g++"] if runs_build and get_host_link_language(failures[0]) == "c++" else []
    del packages[_MAX_PACKAGE_COUNT:]
    comments = ["The libraries and tools that the logged build used."] if packages else []
    libraries = [name for name in packages if name.partition(" ")[0] not in HOST_TOOL_PACKAGES]
    if libraries and builder.document.get("provider") == "debian" and not _has_debian_port(report, target):
        # Debian's cross compilers also search /usr/include, where the logged build must have found the headers.
        packages = [name for name in packages if name not in libraries]
        host_packages += libraries
    if is_cross_build and missing_packages:
        # The sources compiled although the library is missing, so its headers came from elsewhere.
        host_packages += missing_packages
        flags = [*parse_flags(builder.document["flags"]), "-idirafter", HOST_INCLUDE_DIRECTORY]
        builder.set_value("flags", FoldedFlags.from_flags(flags))
    if is_cross_build and (missing_packages or unusable_packages):
        builder.set_value("env", builder.document["env"] | HOST_PKG_CONFIG_ENV)
    if host_packages:
        packages += [f"{name}:native" for name in dict.fromkeys(host_packages)]
        comments.append("NAME:native is the build machine's library, which the logged build found.")
    builder.set_value("packages", packages, *comments)


def _has_debian_port(report: LogReport, target: Target) -> bool:
    """Return whether the suite of the log's compiler has libraries for `target`: bookworm has none for riscv64."""
    compiler = report.compiler
    assert compiler is not None and compiler.family in DRIVER_NAMES
    try:
        return any(
            package_lookup.is_package_available(target.name, "zlib", suite)
            for suite in list_debian_suites(compiler.family, compiler.version, target)
        )
    except UnavailableError:
        return True


def list_missing_libraries(failures: Sequence[LogFailure]) -> list[Requirement]:
    messages = "\n".join(
        error.message for failure in failures for error in failure.diagnostics if error.kind == "linker"
    )
    names = re.findall(r"(?:cannot find|unable to find library) -l([\w.+-]*\w)", messages)
    return [("library", name) for name in names if not is_toolchain_name(name)]


def _list_absent_names(report: LogReport | None, failures: Sequence[LogFailure]) -> set[str]:
    """Return the normalized names that the failures, or the configure checks of `report`, report as missing."""
    names = [
        name
        for failure in failures
        for error in failure.diagnostics
        if _ABSENCE.search(error.message)
        for name in re.findall(r"-l[\w.+-]+|\w[\w./+-]*\w", error.message[:500])
    ]
    names += [str(failure.external_cause.subject) for failure in failures if failure.external_cause]
    names += ["python"] if any(map(HOST_PYTHON_CONFIG.fullmatch, list_diagnosed_paths(failures))) else []
    absent = set(map(normalize_library_name, names))
    if report is not None:
        results = report.build.configure_results
        detected = {normalize_library_name(result.name) for result in results if result.succeeded}
        absent |= {
            normalize_library_name(result.name) for result in results if not result.succeeded
        } - detected
    return absent


def _convert_configure_results(results: Iterable[ConfigureResult]) -> Iterator[Requirement]:
    for result in results:
        if not result.succeeded:
            continue
        if result.kind == "package":
            yield "cmake", result.name
        elif result.kind != "program" or (
            result.name in HOST_TOOL_PACKAGES and not _IMPLICIT_TOOLS.fullmatch(result.name)
        ):
            yield result.kind, result.name


def _list_linked_libraries(report: LogReport, failures: Sequence[LogFailure]) -> Iterator[Requirement]:
    for argv in (*(failure.argv or [] for failure in failures), *report.build.sample_commands):
        arguments = parse_arguments(argv[1:])
        has_local_libraries = any(
            argument.category == "library-directory" and not (argument.path or "/").startswith("/")
            for argument in arguments
        )
        for argument in arguments:
            if argument.category == "library" and argument.value:
                name = argument.value
            elif argument.category == "input" and (
                match := re.fullmatch(r"/(?:usr|opt)/.*/lib([\w+-]+)\.(?:so|a)", argument.argv[0])
            ):
                name = match[1]
            else:
                continue
            is_own = report.project is not None and normalize_library_name(
                report.project.name
            ) == normalize_library_name(name)
            if not is_own and (not has_local_libraries or find_common_library(name)):
                yield "library", name


def _list_diagnostics(failures: Iterable[LogFailure]) -> list[Diagnostic]:
    return [each for failure in failures for error in failure.diagnostics for each in (error, *error.notes)]


def _list_pinned_tools(report: LogReport, failures: Sequence[LogFailure]) -> list[str]:
    """Return the build tool's version if it causes a configure failure, or rejects what older ones accept."""
    messages = " ".join(error.message for error in _list_diagnostics(failures) if error.kind == "configure")
    matches = ((template, re.search(pattern, messages)) for pattern, template in _TOOL_VERSION_ERRORS.items())
    tools = [match.expand(template) for template, match in matches if match]
    # CMake 4 removed the policies of versions before 3.5, so a project may configure differently under 3.
    cmake_version = report.build.tool_versions.get("cmake")
    uses_cmake_4 = cmake_version is not None and cmake_version.value.startswith("4.")
    return tools or (["cmake 4"] if uses_cmake_4 and messages else [])


def list_diagnosed_paths(failures: Iterable[LogFailure]) -> list[str]:
    diagnostics = _list_diagnostics(failures)
    paths = [
        path for each in diagnostics for path in (each.file, *(site.file for site in each.included_from))
    ]
    return list(dict.fromkeys(filter(None, paths)))


def _list_diagnosed_headers(failures: Sequence[LogFailure], tree: SourceTree | None) -> list[str]:
    """Return the installed headers that the diagnostics mention, relative to their include directory."""
    return [
        path.rpartition("/include/")[2]
        for path in list_diagnosed_paths(failures)
        if path.startswith(("/", "$"))
        and "/include/" in path
        and not re.search(r"/sysroot/|/c\+\+/|/lib/(?:gcc|clang|llvm)|-linux-gnu", path)
        if tree is not None and not is_project_file(path, tree)
    ]


def _resolve_requirements(
    builder: RecipeBuilder, requirements: Sequence[Requirement], target: Target
) -> list[str]:
    packages, unresolved = [], []
    for kind, name in requirements:
        if package := (name if kind == "program" else find_common_library(name)):
            packages.append(package)
        else:
            unresolved.append((kind, name))
    try:
        return [
            *packages,
            *(package_lookup.find_packages(target.name, unresolved).values() if unresolved else ()),
        ]
    except UnavailableError:
        names = format_truncated_list(name for _, name in unresolved)
        builder.add_note(
            "packages", f"Debian's file index is unavailable, so no package was looked up for: {names}."
        )
        return packages


def _list_declared_packages(
    report: LogReport, tree: SourceTree | None, target: Target, resolved: Sequence[str]
) -> list[str]:
    """Return the libraries and tools that the log installs or, failing that, that the tree's packaging declares."""
    names = [
        package.name.partition(":")[0]
        for package in report.build.installed_packages
        if package.is_requested and package.manager != "pip"
    ]
    if not names and tree is not None:
        names = list_build_dependencies(tree)
        if results := report.build.configure_results:
            # The build may have had only some of them, and its configure checks show which.
            detected = {normalize_library_name(result.name) for result in results if result.succeeded}
            names = [name for name in names if normalize_library_name(name) in detected]
    excluded = _list_absent_names(report, []) | set(map(normalize_library_name, resolved))
    names = [name for name in dict.fromkeys(names) if normalize_library_name(name) not in excluded]
    return select_build_packages(names, target)


def select_build_packages(names: Sequence[str], target: Target) -> list[str]:
    """Return those of a distribution's package `names` that are build tools or libraries for `target`."""
    tools = [name for name in names if name in HOST_TOOL_PACKAGES and not _IMPLICIT_TOOLS.fullmatch(name)]
    libraries = [
        name
        for name in names
        if (name.endswith(("-dev", "-devel")) or name in COMMON_LIBRARIES)
        and not re.match(
            r"(?:g?libc\d*|musl|linux|kernel|dpkg|autotools|lib(?:std)?c\+\+|libgcc|python\d?|llvm|librust)\b",
            name,
        )
    ]
    try:
        return [
            *tools,
            *(
                name
                for name in libraries[:_MAX_PACKAGE_COUNT]
                if package_lookup.is_package_available(target.name, name)
            ),
        ]
    except UnavailableError:
        return tools


def list_source_requirements(tree: SourceTree, directory: str, units: Sequence[str]) -> list[Requirement]:
    """Return what `units` include or, without units, the common libraries that the makefile links.

    This serves builds without configure checks, whose log does not show their dependencies.
    """
    if not units:
        text = "\n".join(
            tree.read_text(join_normalized(directory, name))
            for name in ("Makefile", "makefile", "GNUmakefile")
        )
        names = re.findall(r"(?<![\w-])-l([\w.+-]+)", re.sub(r"#.*", "", text))
        return [("library", name) for name in names if find_common_library(name)]
    arguments = tuple(
        parse_arguments(f"-I{path}" for path in list_conventional_include_directories(tree, directory))
    )
    headers = [
        header
        for unit in units
        for header in analyze_includes(ImportedUnit(unit, arguments, ".", None), tree).external_headers
    ]
    return [
        ("header", header.name)
        for header in headers
        if "." in header.name and not tree.find_files(posixpath.basename(header.name))
        if not header.is_conditional or find_common_library(header.name)
    ]
