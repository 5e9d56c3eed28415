"""Converts a build's compiler commands to a recipe's `flags` and `units`."""

import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec

from harness.compilers.arguments import CompilerArgument, flatten_arguments, parse_arguments
from harness.compilers.drivers import GENERIC_DRIVER_NAMES, get_driver_language
from harness.compilers.invocation import CompilerInvocation
from harness.compilers.languages import Language, detect_language, get_file_kind
from harness.compilers.option_tables import OptionCategory
from harness.compilers.path_mapping import PathMapping, is_below, join_normalized, make_relative
from harness.importers.recipe_builder import RecipeBuilder, format_truncated_list
from harness.jobs.model import WORK_DIRECTORY
from harness.recipe.yaml_writer import FoldedFlags, InlineMapping

SEARCH_CATEGORIES: tuple[OptionCategory, ...] = ("include-directory", "module-directory")
HOST_INCLUDE_DIRECTORY = "/usr/include"
# The recipe's own keys determine these, or they only concern files that the build writes.
_REPLACED_CATEGORIES = ("output", "target", "prefix-map", "precompiled-header")
_CARGO_INTERNAL_OPTIONS = ("-Cincremental=", "-Cmetadata=", "-Cextra-filename=", "-Ldependency=")
_MAX_INLINE_LENGTH = 60


class ImportedUnit(msgspec.Struct, frozen=True):
    """A compiler command whose paths are relative to `directory` in the work tree."""

    source: str | None
    arguments: tuple[CompilerArgument, ...]
    directory: str
    # Set if a source and flags cannot express the command, so that the unit needs `command`.
    driver: str | None
    # Removed because their paths are outside the work tree.
    external_arguments: tuple[CompilerArgument, ...] = ()

    @property
    def language(self) -> Language | None:
        return "cuda" if self.driver == "nvcc" else detect_language(self.source or "")

    def list_paths(self, *categories: OptionCategory) -> list[str]:
        """Return the paths of the arguments in `categories`, relative to the root of the work tree."""
        return [
            join_normalized(self.directory, argument.path)
            for argument in self.arguments
            if argument.path and argument.category in categories
        ]


def relocate_command(
    invocation: CompilerInvocation, source: str | None, directory: str, mapping: PathMapping
) -> ImportedUnit:
    """Move a command into the work tree. `source` and `directory` are absolute paths of the build."""
    driver_language = get_driver_language(invocation.program) or "c"
    source_language = detect_language(source or "")
    arguments = [argument for argument in invocation.arguments if is_retained(argument)]
    is_single_compile = (
        [join_normalized(directory, path) for path in invocation.inputs] == [source]
        and not invocation.links
        and source_language not in (None, "rust")
        and get_file_kind(source or "") != "header"
        and driver_language in ("c", source_language)
    )
    if is_single_compile:
        arguments = [
            argument for argument in arguments if argument.category != "input" and argument.name != "-c"
        ]
    # Fortran modules and assembler includes are searched in the working directory. Any other command that
    # has only absolute paths can run in the root of the work tree.
    depends_on_directory = (
        source_language == "fortran"
        or get_file_kind(source or "") == "assembly"
        or any(argument.path and not argument.path.startswith("/") for argument in arguments)
    )
    unit_directory = (mapping.to_tree_path(directory) if depends_on_directory else None) or "."
    relocated, external = [], []
    for argument in arguments:
        if argument.path is None:
            relocated.append(_relocate_macro(argument, mapping))
        elif (
            tree_path := mapping.to_tree_path(path := join_normalized(directory, argument.path))
        ) is not None:
            relocated.append(argument.replace_path(make_relative(tree_path, unit_directory)))
        elif is_below(posixpath.dirname(path), HOST_INCLUDE_DIRECTORY):
            # `packages` installs the headers of Debian libraries in the same subdirectories.
            relocated.append(argument)
        else:
            external.append(argument)
    driver = None if is_single_compile else GENERIC_DRIVER_NAMES[driver_language]
    tree_source = source and mapping.to_tree_path(source)
    return ImportedUnit(tree_source, tuple(relocated), unit_directory, driver, tuple(external))


def is_retained(argument: CompilerArgument) -> bool:
    """Return whether `argument` belongs in a recipe."""
    return not (
        argument.is_bookkeeping
        or argument.category in _REPLACED_CATEGORIES
        or "".join(argument.argv).startswith(_CARGO_INTERNAL_OPTIONS)
    )


def _relocate_macro(argument: CompilerArgument, mapping: PathMapping) -> CompilerArgument:
    if argument.category != "macro" or "/" not in argument.argv[-1]:
        return argument
    return parse_arguments(mapping.map_macro_definition(token, WORK_DIRECTORY) for token in argument.argv)[0]


def add_units(builder: RecipeBuilder, units: Sequence[ImportedUnit]) -> None:
    commands = [unit.arguments for unit in units]
    # The recipe's flags follow those of a `command`, so sharing any would change their order.
    has_command = any(unit.driver for unit in units)
    common, remainders = (
        ([], [list(each) for each in commands]) if has_command else factor_common_arguments(commands)
    )
    builder.set_value("flags", FoldedFlags.from_flags(flatten_arguments(common)))
    builder.set_value(
        "units",
        [
            _serialize_unit(unit, flatten_arguments(rest))
            for unit, rest in zip(units, remainders, strict=True)
        ],
    )
    if any(argument.argv[0].endswith("=native") for command in commands for argument in command):
        builder.add_note(
            "flags", "'native' selects the CPU of the machine that compiles. To fix the CPU, use its name."
        )


def note_external_arguments(
    builder: RecipeBuilder, arguments: Iterable[CompilerArgument], hint: str = ""
) -> None:
    if names := format_truncated_list(" ".join(argument.argv).replace("/$", "$") for argument in arguments):
        builder.add_note(
            "flags", f"Removed, because their paths are outside the project: {names}. {hint}".strip()
        )


def _serialize_unit(unit: ImportedUnit, flags: list[str]) -> object:
    section: dict[str, object] = {"source": unit.source} if unit.source else {}
    if unit.driver:
        argv = [unit.driver, *flags]
        section["command"] = argv if any("\n" in argument for argument in argv) else shlex.join(argv)
    elif flags:
        section["flags"] = FoldedFlags.from_flags(flags)
    if unit.directory != ".":
        section["directory"] = unit.directory
    if list(section) == ["source"]:
        return unit.source
    return InlineMapping(section) if len(shlex.join(flags)) < _MAX_INLINE_LENGTH else section


def factor_common_arguments(
    commands: Sequence[Sequence[CompilerArgument]],
) -> tuple[list[CompilerArgument], list[list[CompilerArgument]]]:
    """Return the arguments common to all `commands`, and each command's remainder.

    Arguments that can override each other keep their relative order.
    """
    groups_by_command: list[dict[str, list[CompilerArgument]]] = [{} for _ in commands]
    for groups, arguments in zip(groups_by_command, commands, strict=True):
        for argument in arguments:
            groups.setdefault(_get_ordering_group(argument), []).append(argument)
    prefix_lengths: Counter[str] = Counter()
    for group in groups_by_command[0]:
        columns = zip(*(groups.get(group, ()) for groups in groups_by_command), strict=False)
        prefix_lengths[group] = [*(len(set(column)) == 1 for column in columns), False].index(False)

    def partition(
        arguments: Sequence[CompilerArgument],
    ) -> tuple[list[CompilerArgument], list[CompilerArgument]]:
        remaining_counts = prefix_lengths.copy()
        common, remainder = [], []
        for argument in arguments:
            group = _get_ordering_group(argument)
            remaining_counts[group] -= 1
            if remaining_counts[group] >= 0:
                common.append(argument)
            else:
                remainder.append(argument)
        return common, remainder

    return partition(commands[0])[0], [partition(arguments)[1] for arguments in commands]


def _get_ordering_group(argument: CompilerArgument) -> str:
    """The order of two arguments matters only within one group."""
    if argument.name in ("-D", "-U") and (macro := re.match(r"\w+", argument.value or "")):
        return f"macro {macro[0]}"
    return "headers" if argument.category in (*SEARCH_CATEGORIES, "forced-include") else "other"
