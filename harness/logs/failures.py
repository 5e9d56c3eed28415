"""Converts a step to a failure: its kind, its source file, and its own command if the log shows it."""

from harness.compilers.languages import DEFAULT_SUFFIXES, is_source_path
from harness.core.lazy_patterns import LazyPattern
from harness.diagnostics.model import Diagnostic, DiagnosticKind
from harness.diagnostics.parsers.builder import DiagnosticBuilder
from harness.logs import units
from harness.logs.cmake_scripts import is_script_error
from harness.logs.commands import LoggedCommand, parse_commands
from harness.logs.lookup import CommandLookup
from harness.logs.model import Crate, FailurePhase, LogFailure
from harness.logs.paths import get_base_name, has_common_suffix, join_path
from harness.logs.steps import LogStep, get_error_key

MAX_NOTES_PER_ERROR = 40
# Some build tools print a command after its output.
_MAX_LINES_TO_LATE_COMMAND = 40
_CRATE_DIRECTORY = LazyPattern(
    r"/registry/src/[^/]+/([\w-]+?)-(\d+\.\d+\.\d+[^/]*)/|/(?:vendor|registry)/([\w-]+?)-(\d+\.\d[^/]*)/"
)
_PHONY_TARGET = LazyPattern(
    r"(?:all|build|default|compile|install|test|check|release|debug|main|lib|linux)(?:-\w+)?$"
)
# Parallel clang processes write each part of a diagnostic separately, so their labels interleave.
_REPEATED_LABEL = LazyPattern(r"^(?:(?:fatal )?error: )+")
_KILLED_STATUSES = ("Killed", "Error 137")
_CRASH_STATUSES = (
    "Segmentation fault",
    "Aborted",
    "Illegal instruction",
    "Bus error",
    "Error 139",
    "Error 134",
)


def create_failure(step: LogStep, lookup: CommandLookup) -> LogFailure:
    """Return a failure of kind "other" unless the log shows that a toolchain program failed."""
    marker, target = step.marker, step.target
    failure = LogFailure(kind="other", output=target, line=step.line)
    first_error = step.errors[0] if step.errors else None
    if first_error is not None and is_script_error(first_error, step.line, lookup.history):
        failure.diagnostics = [first_error.build()]
        return failure
    if first_error is not None and first_error.kind in ("panic", "configure"):
        failure.kind, failure.output, failure.diagnostics = first_error.kind, None, [first_error.build()]
        failure.phase = "run" if first_error.kind == "panic" else "configure"
        failure.crate = _parse_crate(first_error.file)
        return failure
    command = step.command or _find_command(step, lookup)
    is_toolchain = (
        step.has_toolchain_error
        or step.is_link
        or (command is not None and marker is not None)
        or units.is_object_file(target or "")
    )
    failure.diagnostics = _build_diagnostics(step, is_toolchain)
    is_other_language = first_error and units.is_other_language(first_error) and not step.has_toolchain_error
    if not is_toolchain or is_other_language:
        return failure
    kinds = [error.kind for error in failure.diagnostics]
    failure.kind = "memory" if "memory" in kinds else "crash" if "crash" in kinds else kinds[0]
    if not step.errors and step.summary is None and failure.kind == "driver":
        failure.kind = "other"
    _set_source(failure, step, command, lookup)
    failure.phase = _get_phase(failure, step, command)
    if step.unit and target and not step.is_link and not units.is_built_from(target, failure.source or ""):
        # The marker is a parent make's, or the target is a program built directly from its source.
        failure.output = command.output if command is not None else None
    if marker is not None and marker.crate is not None:
        failure.output = marker.crate
        failure.crate = _parse_crate(failure.source) or Crate(marker.crate)
    if command is not None:
        failure.argv, failure.incomplete, failure.command_line = (
            command.argv,
            command.is_truncated,
            command.line,
        )
        failure.output = failure.output or command.output
    failure.directory = _find_directory(step, command, lookup)
    return failure


def _get_phase(failure: LogFailure, step: LogStep, command: LoggedCommand | None) -> FailurePhase | None:
    if failure.kind == "other":
        return None
    is_link_command = command is not None and command.links and not command.sources and not failure.source
    is_linker_crash = failure.source is None and "collect2" in failure.diagnostics[0].message
    return "link" if step.is_link or is_link_command or is_linker_crash else "compile"


def _find_directory(step: LogStep, command: LoggedCommand | None, lookup: CommandLookup) -> str | None:
    directory = command.directory if command is not None else None
    if directory is not None and directory.startswith(("/", "$")):
        return directory
    is_ninja = step.marker is not None and step.marker.text.startswith("FAILED")
    parent = lookup.find_directory(command.line if command else step.start_line, step.marker_line, is_ninja)
    return parent if directory is None else join_path(parent, directory)


def _build_diagnostics(step: LogStep, is_toolchain: bool) -> list[Diagnostic]:
    errors = step.errors
    if step.has_toolchain_error and not step.is_link:
        errors = [error for error in errors if error.confidence == "high"] or errors
    if not errors and step.summary is not None:
        errors = [step.summary]
    if not errors:
        assert step.marker is not None
        status = step.marker.exit_status if is_toolchain else ""
        kind: DiagnosticKind = "crash" if status.startswith(_CRASH_STATUSES) else "driver"
        kind = "memory" if status.startswith(_KILLED_STATUSES) else kind
        return [Diagnostic(severity="error", message=step.marker.text[:1000], kind=kind)]
    for error in errors:
        del error.notes[MAX_NOTES_PER_ERROR:]
        error.message = _REPEATED_LABEL.compiled.sub("", error.message)
    if step.is_link:
        return [error.build() for error in errors]
    # Cargo and pip print a unit's output twice.
    unique: dict[tuple[object, ...], DiagnosticBuilder] = {}
    for error in errors:
        unique.setdefault(get_error_key(error), error)
    return [error.build() for error in unique.values()]


def _find_command(step: LogStep, lookup: CommandLookup) -> LoggedCommand | None:
    target = step.target
    is_object = units.is_object_file(target or "")
    if not step.errors and step.summary is None and not is_object:
        return None
    if step.marker is not None and step.marker.crate is not None:
        file = step.errors[0].file if step.errors else None
        return lookup.find_crate_command(step.marker.crate, file, step.start_line) or _parse_quoted_command(
            step
        )
    start_line, end_line = step.start_line, step.end_line + _MAX_LINES_TO_LATE_COMMAND
    unit = None if step.is_link else step.unit
    command = lookup.find_unit_command(unit, target, step.line, end_line)
    if command is not None and (others := lookup.find_ambiguous_commands(command)):
        return _select_by_include_path([command, *others], step)
    if command is None and unit and target and is_object:
        by_target = lookup.find_unit_command(None, target, start_line, end_line)
        if not units.is_built_from(target, unit):
            # A generated or included source: the diagnostics name one file and the command another.
            command = lookup.find_unit_command(unit, None, start_line, end_line) or by_target
        elif by_target and get_base_name(unit) in map(get_base_name, by_target.sources):
            # A symbolic link can give the source a different directory than in the command.
            command = by_target
    if command is None and step.is_link and target is None:
        object_file = next((error.unit for error in step.errors if error.unit), None)
        command = lookup.find_link_command(object_file, start_line) if object_file else None
    return command or _find_adjacent_command(step, lookup) or _parse_quoted_command(step)


def _select_by_include_path(commands: list[LoggedCommand], step: LogStep) -> LoggedCommand | None:
    """Return the only one of `commands` whose include path contains a header named in the errors."""
    directories = {
        error.file.rpartition("/")[0] for error in step.errors if error.file and error.included_from
    }
    matching = [
        command
        for command in commands
        if any(argument.removeprefix("-I").rstrip("/") in directories - {""} for argument in command.argv)
    ]
    return matching[0] if len(matching) == 1 else None


def _find_adjacent_command(step: LogStep, lookup: CommandLookup) -> LoggedCommand | None:
    """Return the command directly above the step's output, unless a name contradicts it."""
    command = lookup.find_previous_command(step.start_line)
    if command is None or step.error_line is None or (step.is_link and not command.links):
        return None
    if step.is_rust != command.is_rustc:
        return None
    # The linker names an object file, or a member as ARCHIVE(OBJECT).
    if step.is_link and any(
        (error.unit or "").partition("(")[0] in command.argv for error in step.errors[:1]
    ):
        return command
    lacks_source = (
        not command.sources and not step.is_link and (command.is_truncated or command.output is None)
    )
    if step.unit is not None and not step.is_link and not lacks_source:
        return None
    is_only_command = lookup.find_previous_command(command.line) is None
    if lacks_source:
        command.is_truncated = command.is_truncated or step.unit is not None
        return command if is_only_command and command.is_truncated else None
    if step.target is not None and not _PHONY_TARGET.match(step.target):
        return None
    # setuptools runs one command at a time, and a link starts after the compiles above it.
    is_serial = step.marker is not None and (step.marker.quotes_command or step.target is not None)
    return command if is_only_command or is_serial or step.is_link else None


def _parse_quoted_command(step: LogStep) -> LoggedCommand | None:
    """Return the command in clang's crash report, or the linker command in rustc's link error."""
    text = next((error.command for error in (*step.errors, step.summary) if error and error.command), None)
    command = next(iter(parse_commands(text)), None) if text and " -cc1 " not in text else None
    if command is not None:
        command.line = step.line
    return command


def _set_source(
    failure: LogFailure, step: LogStep, command: LoggedCommand | None, lookup: CommandLookup
) -> None:
    sources = command.sources if command is not None else []
    unit, target = step.unit, failure.output
    if len(sources) == 1:
        failure.source = sources[0]
    elif unit is not None and not step.is_link:
        failure.source = next((source for source in sources if has_common_suffix(source, unit)), unit)
    elif step.is_rust:
        failure.source = next((error.file for error in step.errors if error.file), None)
        failure.source_inferred = failure.source is not None
    elif target is not None and units.is_object_file(target) and not step.is_link:
        name = units.infer_source_name(target)
        source = name if is_source_path(name) else lookup.find_source_by_stem(name, step.end_line)
        failure.source, failure.source_inferred = source or name + _infer_suffix(step), True


def _infer_suffix(step: LogStep) -> str:
    text = " ".join(
        f"{error.tool} {error.message} {get_base_name(error.file or '')}" for error in step.errors[:3]
    )
    if "fortran" in text or "f951" in text:
        return DEFAULT_SUFFIXES["fortran"]
    return DEFAULT_SUFFIXES["c++" if any(token in text for token in ("++", "cc1plus", "::", ".hpp")) else "c"]


def _parse_crate(path: str | None) -> Crate | None:
    match = _CRATE_DIRECTORY.search((path or "").replace("\\", "/"))
    return Crate(match[1] or match[3], match[2] or match[4]) if match else None
