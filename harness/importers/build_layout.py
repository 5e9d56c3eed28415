"""Determines a logged build's build system, and its project directory in the source tree."""

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from harness.compilers.path_mapping import PathMapping, join_normalized
from harness.importers.build_commands import convert_make_arguments, get_option_value
from harness.importers.source_tree import SourceTree, count_common_suffix, list_ancestors
from harness.logs.model import BuildCommand, BuildTool, LogFailure, LogReport

# In order of preference, for a log that does not identify its build system.
_MARKER_FILES: dict[str, tuple[str, ...]] = {
    "autotools": ("configure", "configure.ac", "configure.in"),
    "cmake": ("CMakeLists.txt",),
    "meson": ("meson.build",),
    "make": ("GNUmakefile", "Makefile", "makefile"),
    "python": ("setup.py", "pyproject.toml"),
    "cargo": ("Cargo.toml",),
}
_CONFIGURE_TOOLS: dict[str, BuildTool] = {
    "autotools": "configure", "cmake": "cmake", "meson": "meson", "make": "make", "python": "python", "cargo": "cargo",
}  # fmt: skip
_NON_CONFIGURE_ARGUMENT = re.compile(
    r"--(?:build|install|regenerate-during-build|check-build-system)|-[EP]|compile|install"
)
# Autoconf passes this to the configure script of a subdirectory.
_SUBCONFIGURE_ARGUMENT = re.compile(r"--srcdir=.*")


class BuildLayout(NamedTuple):
    system: str
    # The project's directory in the tree.
    directory: str
    # The echoed command that configured the failing build; for make and Cargo, that ran it.
    command: BuildCommand | None
    # From the log's source root to the work tree.
    mapping: PathMapping


def find_build_layout(
    report: LogReport, failure: LogFailure, source: str | None, tree: SourceTree | None
) -> BuildLayout | None:
    """Return None if the build system is unsupported. `source` is the tree path of the failing unit."""
    logged_systems = [fact.value for fact in report.build.systems]
    if logged_systems and logged_systems[0] not in _MARKER_FILES:
        return None
    is_rust = report.compiler is not None and report.compiler.family == "rustc"
    # A log of make alone may omit the configure step. Any other mismatch means that the tree is not the log's.
    alternatives = [] if tree is None else ["autotools"] if logged_systems else list(_MARKER_FILES)
    if tree is not None and _is_configured_by_make(failure, tree):
        logged_systems = ["make"]
    for system in dict.fromkeys((*logged_systems, *alternatives)):
        if system not in _MARKER_FILES or (system == "cargo") != is_rust:
            continue
        command = _find_configure_command(report, failure, system)
        directory = _find_project_directory(report, failure, system, command, source, tree) if tree else "."
        if directory is None or (tree and system == "make" and _requires_configure(tree, directory)):
            continue
        return BuildLayout(system, directory, command, _create_mapping(report, failure, source, directory))
    return None


def _is_configured_by_make(failure: LogFailure, tree: SourceTree) -> bool:
    """Return whether the outermost make read a shipped makefile, whose rules run a script named `configure`."""
    makefile = failure.make_errors[-1].makefile if failure.make_errors else None
    if not makefile or tree.exists(f"{makefile}.in") or tree.exists("configure"):
        return False
    return re.search(r"(?m)^\t.*/configure\b", tree.read_text(posixpath.normpath(makefile))) is not None


def _find_configure_command(report: LogReport, failure: LogFailure, system: str) -> BuildCommand | None:
    if system == "make":
        return find_make_command(report, failure)
    commands = _list_commands(report, failure, _CONFIGURE_TOOLS[system])
    pattern = _SUBCONFIGURE_ARGUMENT if system == "autotools" else _NON_CONFIGURE_ARGUMENT
    return next((each for each in reversed(commands) if not any(map(pattern.fullmatch, each.argv[1:]))), None)


def find_make_command(report: LogReport, failure: LogFailure) -> BuildCommand | None:
    """Return the user's make command that led to `failure`, as opposed to one that a makefile echoed."""
    commands = [
        command for command in _list_commands(report, failure, "make") if "clean" not in command.argv[-1:]
    ]
    outermost = failure.make_errors[-1] if failure.make_errors else None
    if outermost is None or len(failure.make_errors) == 1:
        commands = [command for command in commands if not outermost or command.level <= outermost.level]
        return commands[-1] if commands else None
    # In a recursive build, the command must agree with the error line of the outermost make.
    for command in commands:
        directory = join_normalized(command.directory or ".", get_option_value(command.argv[1:], "-C") or ".")
        goals = convert_make_arguments(command.argv[1:], PathMapping({}))[1]
        has_same_directory = directory == "." or count_common_suffix(directory, outermost.directory or "") > 0
        has_same_goal = not goals or outermost.target.removesuffix("-recursive") in goals
        if has_same_directory and has_same_goal and outermost.level == 0:
            return command
    return None


def _list_commands(report: LogReport, failure: LogFailure, tool: BuildTool) -> list[BuildCommand]:
    return [
        command
        for command in report.build.commands
        if command.tool == tool
        and command.line <= failure.line
        and {"--version", "--help"}.isdisjoint(command.argv)
    ]


def _requires_configure(tree: SourceTree, directory: str) -> bool:
    """Return whether the makefile is an output of `configure`, or includes one."""
    if not tree.has_file(directory, "configure"):
        return False
    includes = re.findall(
        r"(?m)^-?include\s+([\w./-]+)\s*$", tree.read_text(join_normalized(directory, "Makefile"))
    )
    return tree.has_file(directory, "Makefile.in") or not all(
        tree.has_file(directory, name) for name in includes
    )


def _find_project_directory(
    report: LogReport,
    failure: LogFailure,
    system: str,
    command: BuildCommand | None,
    source: str | None,
    tree: SourceTree,
) -> str | None:
    """Prefer the directory that the log names, then the outermost one that contains `source`."""
    markers = _MARKER_FILES[system]
    if system == "make":
        makefile = failure.make_errors[-1].makefile if failure.make_errors else None
        makefile = (command and get_option_value(command.argv[1:], "-f", "--file")) or makefile
        # An error line may also name an included file, such as rules.mk, or a generated makefile.
        if makefile and "makefile" in makefile.lower() and _list_marked_directories(tree, [makefile]):
            markers = (makefile,)
    directories = _list_marked_directories(tree, markers)
    logged_directory = _get_logged_project_directory(report, failure, system, command)
    logged = [
        each for each in directories if count_common_suffix(each, logged_directory) == each.count("/") + 1
    ]
    enclosing = [each for each in list_ancestors(source or "_") if each in directories]
    # `make -C DIR` may build the sources of a sibling directory.
    is_certain = command is not None or (failure.output or "").startswith("../")
    if logged and (source is None or logged[-1] in enclosing or enclosing[:1] != ["."] or is_certain):
        return logged[-1]
    is_logged_system = any(fact.value == system for fact in report.build.systems)
    return next(iter(enclosing or (directories if is_logged_system else [])), None)


def _list_marked_directories(tree: SourceTree, markers: Sequence[str]) -> list[str]:
    """Return the directories in which one of the relative paths `markers` exists, shallowest first."""
    directories = [
        f"/{path}".removesuffix(f"/{marker}").lstrip("/") or "."
        for marker in map(posixpath.normpath, markers)
        for path in tree.find_files(posixpath.basename(marker))
        if f"/{path}".endswith(f"/{marker}")
    ]
    return sorted(directories, key=lambda directory: (directory != ".", directory.count("/")))


def _get_logged_project_directory(
    report: LogReport, failure: LogFailure, system: str, command: BuildCommand | None
) -> str:
    """Return the project's directory as the log names it, or "." if it does not."""
    if system != "make" and report.build.source_directory:
        return posixpath.normpath(report.build.source_directory.value)
    if command is None:
        outermost = failure.make_errors[-1] if failure.make_errors else None
        # With `make -C DIR`, even the top-level make prints its directory.
        is_top_level = system == "make" and outermost is not None and outermost.level == 0
        return posixpath.normpath(outermost.directory or ".") if is_top_level and outermost else "."
    arguments = command.argv[1:]
    if system == "autotools":
        path = posixpath.dirname(command.argv[0])
    elif system == "make":
        path = get_option_value(arguments, "-C", "--directory") or ""
    elif system == "cmake":
        operands = [
            argument
            for previous, argument in zip(command.argv, arguments, strict=False)
            if not argument.startswith("-")
            and previous not in ("-G", "-B", "-D", "-C", "-U", "--preset", "--toolchain")
        ]
        path = get_option_value(arguments, "-S", "-H") or next(iter(operands), "")
    else:
        path = ""
    return join_normalized(command.directory or ".", path)


def _create_mapping(
    report: LogReport, failure: LogFailure, source: str | None, directory: str
) -> PathMapping:
    directories = {
        fact.value: tree_path
        for fact, tree_path in ((report.source_root, "."), (report.build.source_directory, directory))
        if fact
    }
    logged_source = join_normalized(failure.directory or ".", failure.source or ".")
    if source and logged_source.endswith(f"/{source}"):
        directories[logged_source.removesuffix(f"/{source}")] = "."
    return PathMapping({path: tree_path for path, tree_path in directories.items() if path.startswith("/")})
