"""Converts units of a local build to one recipe that contains every file that they read."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from harness.compilers.arguments import CompilerArgument, flatten_arguments, parse_arguments
from harness.compilers.path_mapping import is_below, join_normalized, make_relative
from harness.core.redaction import redact_source
from harness.diagnostics.normalization import normalize_quotes
from harness.errors import InvalidInputError
from harness.execution.executor import Executor
from harness.importers.build_directory import list_build_commands
from harness.importers.capture_toolchain import create_toolchain_recipe, is_environment_key
from harness.importers.compile_database import (
    CompileDatabaseEntry,
    get_database_file,
    read_database,
    select_entries,
)
from harness.importers.expectations import create_expectation
from harness.importers.input_files import MAX_CAPTURED_BYTES
from harness.importers.local_compiler import LocalCompiler, identify_local_compiler
from harness.importers.local_project import LocalProject
from harness.importers.recipe_builder import RecipeBuilder, format_truncated_list
from harness.importers.unit_scanner import ScannedUnit, UnitScanner
from harness.importers.units import SEARCH_CATEGORIES, ImportedUnit, add_units, note_external_arguments
from harness.jobs.model import WORK_DIRECTORY
from harness.recipe.overrides import ADD_FLAGS
from harness.recipe.yaml_writer import InlineMapping

_MAX_SKIP_NOTES = 5


class Capture(msgspec.Struct, frozen=True):
    builder: RecipeBuilder
    # The size of each captured file, by its path in the work tree.
    sizes: dict[str, int]
    # The files that are not text, which go into the sidecar directory.
    sidecar_files: dict[str, Path]


def get_sidecar_directory(file: Path) -> Path:
    return file.with_name(f"{file.stem}.files")


def capture_units(
    executor: Executor,
    database: Path,
    names: Sequence[str],
    file: Path,
    overrides: Mapping[str, Any],
    allowed_paths: Sequence[Path],
) -> Capture:
    """Capture the units that `names` select from `database`, or, with no `names`, every unit that fails."""
    is_directory, database = database.is_dir(), get_database_file(database)
    if is_directory and not database.exists():
        entries = list_build_commands(database.parent, names)
    else:
        entries = read_database(database)
    selected_entries = [entry for name in names for entry in select_entries(name, entries)] or entries
    project = LocalProject(database, entries, allowed_paths)
    overrides = dict(overrides)
    added_arguments = parse_arguments(overrides.pop(ADD_FLAGS, ()))
    units, compiler, skip_errors = _import_units(selected_entries, project, require_all=bool(names))
    # The host's libraries, if --allow-path covers them, are searched after the toolchain's own headers.
    library_directories = list(
        filter(None, map(project.mapping.to_tree_path, compiler.system_include_directories))
    )
    units = [_extend_unit(unit, library_directories, added_arguments) for unit in units]
    builder = create_toolchain_recipe(file, compiler, units, overrides)
    scanner = UnitScanner(executor, project, builder, compiler.system_include_directories)
    captured_units = []
    for scanned in scanner.scan_units(units, only_failing=not names):
        if error := scanned.inputs.error or _detect_rewriting_error(scanned):
            skip_errors.append(error)
        else:
            captured_units.append(scanned)
    if skip_errors and (names or not captured_units):
        prefix = "" if names else "No unit that can be captured fails. "
        raise InvalidInputError(prefix + skip_errors[0].message, skip_errors[0].hint)
    if not captured_units:
        raise InvalidInputError(
            f"None of the database's {len(units)} units fails with {builder.document['compiler']}.",
            'Select one with --file, or try another compiler, as in --set compiler="gcc 15".',
        )
    for error in skip_errors[:_MAX_SKIP_NOTES]:
        builder.add_note("units", f"A unit is omitted. {_remove_local_directories(error.message, project)}")
    if remaining_errors := skip_errors[_MAX_SKIP_NOTES:]:
        builder.add_note(
            "units", f"{len(remaining_errors)} more units are omitted; --file shows each reason."
        )
    capture = complete_recipe(builder, captured_units, MAX_CAPTURED_BYTES)
    builder.apply_overrides({key: value for key, value in overrides.items() if not is_environment_key(key)})
    return capture


def _extend_unit(
    unit: ImportedUnit, include_directories: Sequence[str], added_arguments: Sequence[CompilerArgument]
) -> ImportedUnit:
    includes = parse_arguments(
        argument
        for directory in include_directories
        for argument in ("-idirafter", make_relative(directory, unit.directory))
    )
    return msgspec.structs.replace(unit, arguments=(*unit.arguments, *includes, *added_arguments))


def _detect_rewriting_error(scanned: ScannedUnit) -> InvalidInputError | None:
    """Return an error if the compiler rejects the rewritten command for a reason that the build lacked."""
    argv = flatten_arguments(scanned.unit.arguments)
    for error in scanned.result.errors:
        if error.kind == "driver" and not is_caused_by_arguments(error.message, argv):
            return InvalidInputError(
                f"{scanned.unit.source}: the compiler rejects the command as rewritten for the recipe, "
                f"so this is not the build's failure: {error.message[:300]}",
                "Write a recipe with the 'build' key, which runs the build's own commands.",
            )
    return None


def is_caused_by_arguments(message: str, argv: Sequence[str]) -> bool:
    """Return whether the driver error `message` is about `argv`, and not about an option that was removed."""
    message = normalize_quotes(message)
    options = re.findall(r"(?<![\w-])--?[A-Za-z][\w+-]*", message)
    if any(parse_arguments([option])[0].is_bookkeeping for option in options):
        return False
    # A message that names nothing is about the options together, such as an unsupported ABI.
    subjects = [*options, *re.findall(r"'([^']+)'", message), *re.findall(r"^(\S+): No such file", message)]
    return not subjects or any(subject in argument for subject in subjects for argument in argv)


def _remove_local_directories(text: str, project: LocalProject) -> str:
    for tree_path, directory in project.directories.items():
        text = text.replace(f"{directory}/", "" if tree_path == "." else f"{tree_path}/")
    return text


def _import_units(
    entries: Sequence[CompileDatabaseEntry], project: LocalProject, require_all: bool
) -> tuple[list[ImportedUnit], LocalCompiler, list[InvalidInputError]]:
    """Return the units of the most frequent compiler, that compiler, and an error for each other entry.

    A recipe has one compiler, while a cross build also compiles a few tools for the host.
    """
    groups: dict[tuple[str | None, str | None], dict[ImportedUnit, LocalCompiler]] = {}
    errors = []
    for entry in entries:
        try:
            invocation = entry.parse_invocation()
            compiler = identify_local_compiler(invocation, entry.directory, entry.file)
            unit = project.import_unit(entry, invocation)
        except InvalidInputError as error:
            if require_all:
                raise
            errors.append(error)
        else:
            groups.setdefault((compiler.compiler, compiler.target), {})[unit] = compiler
    if not groups:
        raise errors[0]
    main_group, *other_groups = sorted(groups.values(), key=len, reverse=True)
    sources = {unit.source for unit in main_group}
    errors += [
        InvalidInputError(
            f"{unit.source} is compiled by another compiler, {compiler.compiler} for {compiler.target}.",
            "Capture it separately, with --file.",
        )
        for group in other_groups
        for unit, compiler in group.items()
        if unit.source not in sources
    ]
    # Two commands that differ only in their external arguments are one unit.
    distinct_units = {msgspec.structs.replace(unit, external_arguments=()): unit for unit in main_group}
    return list(distinct_units.values()), max(main_group.values(), key=lambda each: each.cuda or ""), errors


def _merge_files(scanned_units: Sequence[ScannedUnit]) -> dict[str, str | Path]:
    files: dict[str, str | Path] = {}
    for scanned in scanned_units:
        # A file's real text, read by any unit, takes precedence over an alias.
        files |= {
            path: content
            for path, content in scanned.inputs.files.items()
            if path not in scanned.inputs.aliases
        }
    for scanned in scanned_units:
        files = scanned.inputs.files | files
    traversed = {directory for scanned in scanned_units for directory in scanned.inputs.traversed_directories}
    for directory in sorted(traversed - {".", *(scanned.unit.directory for scanned in scanned_units)}):
        if not any(is_below(path, directory) for path in files):
            files[f"{directory}/.keep"] = ""
    return dict(sorted(files.items()))


def complete_recipe(builder: RecipeBuilder, scanned_units: Sequence[ScannedUnit], max_bytes: int) -> Capture:
    """Add the units, their redacted files and their errors to `builder`."""
    files = _merge_files(scanned_units)
    texts = {path: redact_source(content) for path, content in files.items() if isinstance(content, str)}
    sidecar_files = {path: content for path, content in files.items() if isinstance(content, Path)}
    sizes = {
        path: len(texts[path].encode()) if path in texts else sidecar_files[path].stat().st_size
        for path in files
    }
    if sum(sizes.values()) > max_bytes:
        raise InvalidInputError(
            f"The files that these units read exceed the limit of {max_bytes >> 20} MiB.",
            "Select fewer units with --file.",
        )
    add_units(builder, list(dict.fromkeys(map(_remove_unused_directories, scanned_units))))
    external = (argument for scanned in scanned_units for argument in scanned.unit.external_arguments)
    note_external_arguments(
        builder, (argument for argument in external if argument.category not in SEARCH_CATEGORIES)
    )
    builder.set_value("files", texts)
    if redacted_paths := format_truncated_list(path for path in texts if texts[path] != files[path]):
        builder.add_note("files", f"Credentials were masked in: {redacted_paths}.")
    if sidecar_files:
        name = get_sidecar_directory(builder.file).name
        builder.set_value("sources", {path: InlineMapping(path=f"./{name}/{path}") for path in sidecar_files})
        builder.add_note("sources", f"Files that are not UTF-8 text are in {name}; share it with the recipe.")
    _add_expectation(builder, scanned_units)
    return Capture(builder, sizes, sidecar_files)


def _remove_unused_directories(scanned: ScannedUnit) -> ImportedUnit:
    """Remove the option for each include directory that supplied no file, and so is not in the recipe."""
    unit, inputs = scanned.unit, scanned.inputs

    def is_unused(argument: CompilerArgument) -> bool:
        if (
            argument.path is None
            or argument.path.startswith("/")
            or argument.category not in SEARCH_CATEGORIES
        ):
            return False
        directory = join_normalized(unit.directory, argument.path)
        used_paths = (*inputs.files, *inputs.traversed_directories)
        return directory != "." and not any(is_below(path, directory) for path in used_paths)

    arguments = tuple(argument for argument in unit.arguments if not is_unused(argument))
    return msgspec.structs.replace(unit, arguments=arguments, external_arguments=())


def _add_expectation(builder: RecipeBuilder, scanned_units: Sequence[ScannedUnit]) -> None:
    errors = [error for scanned in scanned_units for error in scanned.result.errors]
    expect = (
        create_expectation(errors, lambda file: not file.startswith("/") or is_below(file, WORK_DIRECTORY))
        or {}
    )
    if limit := next(filter(None, (scanned.result.step.limit for scanned in scanned_units)), None):
        expect["limit"] = limit
    builder.set_value("expect", expect or "pass")
    if not expect:
        builder.add_note("expect", "These units compile, so the recipe expects them to pass.")
