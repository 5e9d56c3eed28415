"""Converts the configure and build commands that a log echoes to portable options."""

import re
from collections.abc import Callable, Iterator, Sequence

from harness.compilers.drivers import get_driver_language
from harness.compilers.path_mapping import PathMapping, join_normalized
from harness.importers.build_flags import TOOL_VARIABLE, make_flags_portable
from harness.jobs.model import WORK_DIRECTORY

_INSTALL_DIRECTORY = (
    r"(?:exec[-_])?prefix|(?:s?bin|libexec|sysconf|sharedstate|localstate|runstate|lib|(?:old)?include"
    r"|data|dataroot|info|locale|man|doc|html)dir"
)
_MACHINE_CONFIGURE_OPTION = re.compile(
    rf"--(?:build|host|srcdir|cache-file|config-cache|with-(?:libtool-)?sysroot|program-\w+|cross-prefix|cc|cxx|sysroot|{_INSTALL_DIRECTORY})|-C"
)
_MACHINE_CMAKE_VARIABLE = re.compile(
    r"CMAKE_(?:\w+_COMPILER(?:_\w+)?|TOOLCHAIN_FILE|SYSTEM_\w+|SYSROOT\w*|AR|RANLIB|STRIP|LINKER|NM|OBJ\w+|MAKE_PROGRAM|CROSSCOMPILING\w*"
    r"|FIND_ROOT_PATH\w*|(?:PREFIX|LIBRARY|INCLUDE|PROGRAM)_PATH|INSTALL_\w+|STAGING_PREFIX|EXPORT_COMPILE_COMMANDS|GENERATOR)"
    r"|\w+_EXECUTABLE"
)
_MACHINE_MESON_OPTION = re.compile(
    rf"cross-file|native-file|backend|pkg.config.path|cmake.prefix.path|reconfigure|wipe|{_INSTALL_DIRECTORY}"
)
_MESON_FLAG_OPTIONS = (
    "--werror",
    "--strip",
    "--wipe",
    "--reconfigure",
    "--fatal-meson-warnings",
    "--errorlogs",
    "--prefer-static",
)
_MAKE_VALUE_OPTIONS = ("-C", "-f", "-I", "-o", "-W", "--directory", "--file", "--makefile")
_NON_BUILD_GOAL = re.compile(r"(?:dist|real|maintainer-)?clean|(?:un)?install.*|distcheck")


def convert_configure_arguments(arguments: Sequence[str], mapping: PathMapping) -> list[str]:
    options = []
    for name, value in _pair_values(
        arguments,
        lambda name: bool(_MACHINE_CONFIGURE_OPTION.fullmatch(name)) and name not in ("-C", "--config-cache"),
    ):
        if _MACHINE_CONFIGURE_OPTION.fullmatch(name) or TOOL_VARIABLE.fullmatch(name):
            continue
        if value is None:
            # An operand is a host triple, in the syntax of Autoconf 2.13.
            options += [name] if name.startswith("-") or "-linux" not in name else []
        elif (portable := _make_value_portable(name, value, mapping)) is not None:
            options.append(f"{name}={portable}")
        elif re.fullmatch(r"--(?:with|enable)-[\w+]+", name):
            options.append(name)
    return options


def convert_cmake_arguments(arguments: Sequence[str], mapping: PathMapping) -> list[str]:
    """Return the cache variables and the preset. The generator and the directories are handled separately."""
    options = []
    argv = iter(arguments)
    for argument in argv:
        if argument.startswith("-D"):
            definition, _, value = (argument[2:] or next(argv, "")).partition("=")
            name = definition.partition(":")[0]
            portable = _make_value_portable(name, value, mapping)
            if not _MACHINE_CMAKE_VARIABLE.fullmatch(name) and portable is not None:
                options.append(f"-D{definition}={portable}")
        elif argument.startswith("--preset"):
            options.append(argument if "=" in argument else f"--preset={next(argv, '')}")
        elif argument in ("--compile-no-warning-as-error", "-Werror=dev", "-Werror=deprecated"):
            options.append(argument)
    return options


def convert_meson_arguments(arguments: Sequence[str], mapping: PathMapping) -> list[str]:
    options = []
    argv = re.sub(r"(^|\0)-D\0", r"\1-D", "\0".join(arguments)).split("\0")
    for name, value in _pair_values(
        argv, lambda name: name.startswith("--") and name not in _MESON_FLAG_OPTIONS
    ):
        key = name.removeprefix("-D").removeprefix("--")
        if not name.startswith("-") or _MACHINE_MESON_OPTION.fullmatch(key.replace("_file", "-file")):
            continue
        if value is None:
            options.append(name)
        elif (portable := _make_value_portable(key, value, mapping)) is not None:
            options.append(f"{name}={portable}")
    return options


def convert_make_arguments(arguments: Sequence[str], mapping: PathMapping) -> tuple[list[str], list[str]]:
    """Return the makefile options and variables, and the goals."""
    options, goals = [], []
    for name, value in _pair_values(arguments, _MAKE_VALUE_OPTIONS.__contains__):
        if name in ("-f", "--file", "--makefile") and value:
            options += ["-f", value]
        elif name.startswith("-f") and value is None:
            options += ["-f", name[2:]]
        elif name.startswith("-") or name.isdigit():
            continue
        elif value is None:
            goals += [] if _NON_BUILD_GOAL.fullmatch(name) else [name]
        elif (
            name not in ("CC", "CXX")
            and (language := get_driver_language(value.partition(" ")[0]))
            and "BUILD" not in name
            and "HOST" not in name
        ):
            options.append(
                f"{name}=$({'CXX' if language == 'c++' else 'CC'}){' -E' * ('CPP' in name and ' -E' in value)}"
            )
        elif (
            not TOOL_VARIABLE.fullmatch(name)
            and (portable := _make_value_portable(name, value, mapping)) is not None
        ):
            options.append(f"{name}={portable}")
    return options, goals


def get_option_value(arguments: Sequence[str], *names: str) -> str | None:
    """Return the last value of a short or long option, in joined, separate or `=` form."""
    value = None
    for index, argument in enumerate(arguments):
        for name in names:
            if argument == name:
                value = next(iter(arguments[index + 1 : index + 2]), None)
            elif argument.startswith(f"{name}=" if name.startswith("--") else name):
                value = argument.removeprefix(name).removeprefix("=")
    return value


def _pair_values(
    arguments: Sequence[str], takes_value: Callable[[str], bool]
) -> Iterator[tuple[str, str | None]]:
    argv = iter(arguments)
    for argument in argv:
        name, separator, value = argument.partition("=")
        if separator:
            yield name, value
        else:
            yield name, next(argv, None) if takes_value(name) else None


def _make_value_portable(name: str, value: str, mapping: PathMapping) -> str | None:
    """Return `value` without paths of the original machine, or None if nothing of it remains."""
    if re.search(r"(?i)flags|libs$|_args$", name) or value.startswith("-"):
        return make_flags_portable(value, mapping) or (None if value else "")
    if not value.startswith(("/", "$", "~")):
        return value
    tree_path = mapping.to_tree_path(value)
    return tree_path and join_normalized(WORK_DIRECTORY, tree_path)
