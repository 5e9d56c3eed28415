"""Infers the CMake options of a build whose command line is not in the log, from their effects."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from harness.compilers.invocation import CompilerInvocation
from harness.compilers.path_mapping import is_below, join_normalized
from harness.diagnostics.model import Diagnostic
from harness.importers.source_tree import SourceTree
from harness.logs.model import ConfigureResult

_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|#.*')
_COMMAND = re.compile(r'(?m)^[ \t]*(\w+)[ \t]*\(((?:"(?:[^"\\]|\\[\s\S])*+"|[^()"]++|\([^()]*+\))*+)\)')
_ARGUMENT = re.compile(r'"(?:[^"\\]|\\[\s\S])*"|[^\s"()]+')
_AUXILIARY_OPTION = re.compile(
    r"(?i)(?<![a-z])(?:(?:unit|g|build)?test|doc(?:s|umentation)?(?:_|$)|doxygen|example|sample|demo|bench|fuzz)"
    r"|(?:tests|examples)$"
)
_BUILD_TYPES = {"-O3 -DNDEBUG": "Release", "-O2 -g -DNDEBUG": "RelWithDebInfo", "-Os -DNDEBUG": "MinSizeRel"}
_TRUE_VALUES = ("ON", "TRUE", "YES", "Y", "1")
_SUBDIRECTORY_COMMANDS = ("add_subdirectory", "subdirs")
_MAX_FILE_COUNT = 500


class _GuardedCommand(NamedTuple):
    name: str
    arguments: list[str]
    directory: str
    # The value that each variable must have for the command to run.
    conditions: dict[str, bool]
    path: str
    line: int


def infer_build_type(invocations: Sequence[CompilerInvocation]) -> str | None:
    """Recognize the default flags of a CMAKE_BUILD_TYPE."""
    for invocation in invocations:
        command = f" {' '.join(invocation.argv)} "
        for flags, build_type in _BUILD_TYPES.items():
            if f" {flags} " in command:
                return build_type
        if " -g " in command and not invocation.select("optimization"):
            return "Debug"
    return None


def infer_cmake_options(
    tree: SourceTree,
    directory: str,
    built_paths: Collection[str],
    invocation: CompilerInvocation | None,
    results: Sequence[ConfigureResult],
) -> dict[str, bool]:
    """Return the values of the options that must differ from their defaults.

    `built_paths` are the tree paths of sources that the log compiles, and `invocation` is the failing command.
    `results` are the log's configure checks.
    """
    commands = list(_walk_commands(tree, directory))
    defaults = _get_option_defaults(commands)
    logged_flags = set(invocation.argv) if invocation else set()
    required: dict[str, bool] = {}
    unneeded = _disable_unchecked_packages(commands, defaults, results)
    for command in commands:
        conditions = {name: value for name, value in command.conditions.items() if name in defaults}
        if not conditions:
            continue
        paths = [
            join_normalized(command.directory, re.sub(r"^\$\{\w+\}/", "", argument))
            for argument in command.arguments
        ]
        if command.name in _SUBDIRECTORY_COMMANDS and paths:
            if any(is_below(path, paths[0]) for path in built_paths):
                required |= conditions
            elif not tree.has_file(paths[0], "CMakeLists.txt") and "$" not in paths[0]:
                # The log's configure step succeeded, so it cannot have entered this directory.
                unneeded |= {name: not value for name, value in conditions.items()}
        elif any(path in built_paths for path in paths) or _adds_logged_flag(command, logged_flags, commands):
            required |= conditions
    # Tests and documentation often need dependencies or downloads that the failing unit does not.
    used_names = {name for command in commands for name in command.conditions}
    unneeded |= {
        name: False
        for name in defaults
        if name in used_names
        and _AUXILIARY_OPTION.search(name)
        and not re.search(r"(?i)disable|skip|(?:^|_)no_", name)
    }
    if any(re.fullmatch(r"-D\w+_EXPORTS", flag) for flag in logged_flags):
        required["BUILD_SHARED_LIBS"] = True
    return {name: value for name, value in (unneeded | required).items() if value != defaults[name]}


def infer_failing_cmake_options(
    tree: SourceTree, directory: str, error: Diagnostic, results: Sequence[ConfigureResult]
) -> dict[str, bool]:
    """Return the non-default option values with which the configure step reaches `error`."""
    commands = list(_walk_commands(tree, directory))
    defaults = _get_option_defaults(commands)
    missing_names = {result.name.lower() for result in results if not result.succeeded}
    values = _disable_unchecked_packages(commands, defaults, results)
    for command in commands:
        is_error_location = (command.path, command.line) == (
            join_normalized(directory, error.file or "."),
            error.line,
        )
        is_failed_lookup = any(
            name in missing_names and name in error.message.lower() for name in _list_package_names(command)
        )
        if is_error_location or is_failed_lookup:
            values |= command.conditions
    return {name: value for name, value in values.items() if value != defaults.get(name, value)}


def _get_option_defaults(commands: Sequence[_GuardedCommand]) -> dict[str, bool]:
    defaults = {"BUILD_TESTING": True, "BUILD_SHARED_LIBS": False}
    for command in commands:
        if command.name in ("option", "cmake_dependent_option") and command.arguments:
            default = command.arguments[2] if command.arguments[2:] else "OFF"
            defaults[command.arguments[0]] = default.upper() in _TRUE_VALUES or default.startswith("$")
    return defaults


def _list_package_names(command: _GuardedCommand) -> list[str]:
    """Return the lower-case names of the packages or pkg-config modules that `command` looks up."""
    if command.name == "find_package":
        return [name.lower() for name in command.arguments[:1]]
    modules = command.arguments[1:] if command.name in ("pkg_check_modules", "pkg_search_module") else []
    return [re.split("[<>=]", name)[0].lower() for name in modules if not name.isupper()]


def _disable_unchecked_packages(
    commands: Sequence[_GuardedCommand], defaults: Mapping[str, bool], results: Sequence[ConfigureResult]
) -> dict[str, bool]:
    """Return the option values that skip the required packages that the log never looks up."""
    if not results:
        # The log may omit the configure step.
        return {}
    checked_names = {result.name.lower() for result in results}
    values: dict[str, bool] = {}
    checked_conditions: dict[str, bool] = {}
    for command in commands:
        names = _list_package_names(command)
        conditions = {name: value for name, value in command.conditions.items() if name in defaults}
        runs_by_default = command.conditions.items() <= defaults.items()
        if checked_names.intersection(names):
            checked_conditions |= conditions
        elif names and "REQUIRED" in command.arguments and conditions and runs_by_default:
            name, value = conditions.popitem()
            values[name] = not value
    return {name: value for name, value in values.items() if name not in checked_conditions}


def _adds_logged_flag(
    command: _GuardedCommand, logged_flags: Collection[str], commands: Sequence[_GuardedCommand]
) -> bool:
    """Return whether `command` adds one of `logged_flags` that no differently guarded command adds."""
    if not logged_flags or not re.search(r"definitions|options|^set$|^string$|^list$", command.name):
        return False
    arguments = [token for argument in command.arguments for token in argument.split()]
    flags = [token for token in arguments if token in logged_flags and re.match(r"-[DWfm]", token)]
    flags += [token for token in arguments if f"-D{token}" in logged_flags]
    return any(
        not any(
            other.conditions != command.conditions and flag in " ".join(other.arguments).split()
            for other in commands
        )
        for flag in flags
    )


def _walk_commands(tree: SourceTree, root_directory: str) -> Iterator[_GuardedCommand]:
    """Yield the commands of the project's CMake files, following add_subdirectory and include."""
    pending: list[tuple[str, str, dict[str, bool]]] = [
        (join_normalized(root_directory, "CMakeLists.txt"), root_directory, {})
    ]
    visited: set[str] = set()
    while pending and len(visited) < _MAX_FILE_COUNT:
        path, directory, inherited = pending.pop(0)
        if path in visited:
            continue
        visited.add(path)
        stack: list[dict[str, bool]] = [inherited]
        text, line, offset = _COMMENT.sub(r"\1", tree.read_text(path)), 1, 0
        for match in _COMMAND.finditer(text):
            line, offset = line + text.count("\n", offset, match.start()), match.start()
            name, arguments = (
                match[1].lower(),
                [argument.strip('"') for argument in _ARGUMENT.findall(match[2])],
            )
            if name == "if":
                stack.append(_parse_condition(arguments))
            elif name in ("else", "elseif", "endif") and len(stack) > 1:
                previous = stack.pop()
                negated = {key: not value for key, value in previous.items()} if len(previous) == 1 else {}
                stack += {"else": [negated], "elseif": [_parse_condition(arguments)], "endif": []}[name]
            else:
                conditions = {key: value for level in stack for key, value in level.items()}
                yield _GuardedCommand(name, arguments, directory, conditions, path, line)
                operand = re.sub(r"^\$\{\w+\}/", "", arguments[0]) if arguments else ""
                if name in _SUBDIRECTORY_COMMANDS:
                    subdirectory = join_normalized(directory, operand)
                    pending.append((f"{subdirectory}/CMakeLists.txt", subdirectory, conditions))
                elif name == "include":
                    file_name = posixpath.basename(operand).removesuffix(".cmake") + ".cmake"
                    pending += [(module, directory, conditions) for module in tree.find_files(file_name)[:1]]


def _parse_condition(arguments: Sequence[str]) -> dict[str, bool]:
    """Return the variable values that a conjunction requires. A disjunction requires none."""
    if "OR" in arguments:
        return {}
    terms = (re.fullmatch(r"(NOT )?(?:\$\{)?(\w+)\}?", term) for term in " ".join(arguments).split(" AND "))
    return {match[2]: not match[1] for match in terms if match}
