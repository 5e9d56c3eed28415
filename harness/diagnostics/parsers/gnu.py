"""The `location: severity: message` format of GCC, Clang and the GNU assembler, and its context lines."""

from harness.core.lazy_patterns import LazyPattern
from harness.diagnostics.model import Severity, SourceLocation
from harness.diagnostics.parsers import crash, linker
from harness.diagnostics.parsers.builder import (
    MAX_INCLUDE_DEPTH,
    DiagnosticBuilder,
    ParserState,
    split_location,
    split_option,
)
from harness.diagnostics.parsers.excerpt import ExcerptParser

_SEVERITY = LazyPattern(
    r": (?:((?:[Ff]atal )?[Ee]rror|internal compiler error|sorry, unimplemented|Internal [Ee]rror)"
    r"(?:\[(\w+)\])?|([Ww]arning|anachronism)|note|remark|Info):(?: +|$)"
)
_TOOL = LazyPattern(
    r"(?:[\w.+]+-){0,6}(?:gcc|g\+\+|cc|c\+\+|cpp|clang|clang\+\+|clang-cl|gfortran|flang|xgcc|xg\+\+|icp?[xc]"
    r"|cc1\w*|f951|lto1|lto-wrapper|collect2|as|hipcc|em\+\+|emcc)(?:-new|-posix)?(?:-?[\d.]+)?(?:\.\w+)?$"
)
_SOURCE = LazyPattern(
    r"\.(?i:[ch](?:c|h|pp|xx|\+\+)?|ii?|s|cuh?|mm?|f(?:or|\d\d)?)$|^<.*>$|^\{standard input\}$"
)
_ASSEMBLY = (".s", ".S", "<inline asm>", "<instantiation>")
_SUMMARY = LazyPattern(
    r"ld returned \d+ exit status|(?:linker|assembler|\w+) command failed|too many errors emitted"
    r"|\S+ returned \d+ exit status|lto-wrapper failed|no input files$"
)
_SCOPE = LazyPattern(
    r"(?:^|: )(In|At) (?!file inc)(?:top level|global scope|[a-z' ]{3,40}?(?: ['‘`â](.*))?)[:,]$"
)
_LEADING_NOTE = LazyPattern(
    r":\d+: +((?:recursively )?(?:required|instantiated) (?:from|by|for) |in .{1,20} expansion of "
    r"|in requirements |\[ skipping )"
)


def parse_diagnostic(state: ParserState, text: str) -> bool:
    match = _SEVERITY.search(text)
    if match is None:
        return False
    head, label = text[: match.start()], match[1] or match[3] or ""
    severity: Severity = "error" if match[1] else "warning" if match[3] else "note"
    if severity != "note":
        severity = "error" if state.is_next_warning_fatal else severity
        state.is_next_warning_fatal = False
    message, option = split_option(text[match.end() :])
    if label in ("internal compiler error", "sorry, unimplemented"):
        message = f"{label}: {message}"
    builder = DiagnosticBuilder(severity, message, option=option or match[2]).set_location(head)
    if linker.is_linker_diagnostic(head, message):
        return linker.parse_labelled(state, builder, head)
    if builder.line is None and not _SOURCE.search(head[-20:]):
        _classify_tool_message(builder, head)
    elif label[:1].isupper() and builder.column is None:
        builder.kind = "assembler"
    elif builder.file is not None and builder.file.endswith(_ASSEMBLY):
        is_preprocessor = label == "fatal error" or message.startswith("#")
        builder.kind = "compile" if is_preprocessor else "assembler"
    emit_with_context(state, builder)
    if builder.line is not None:
        state.continuation = ExcerptParser(state, builder)
    return True


def parse_wrapper_error(state: ParserState, text: str) -> bool:
    """A toolchain's wrapper, such as Buildroot's, reports under the driver's name with an uppercase label."""
    program, _, message = text.partition(": ERROR: ")
    name = program.rpartition("/")[2]
    return _is_tool_name(name) and parse_diagnostic(state, f"{name}: error: {message}")


def _is_tool_name(name: str) -> bool:
    return len(name) <= 100 and _TOOL.match(name) is not None


def _classify_tool_message(builder: DiagnosticBuilder, head: str) -> None:
    name = head.rpartition("/")[2].rpartition("\\")[2]
    builder.file, builder.tool, builder.kind = None, name, "driver"
    if name == "configure":
        builder.kind = "configure"
    elif not _is_tool_name(name):
        builder.confidence = "low"
    elif _SUMMARY.match(builder.message):
        builder.confidence = "summary"
        if name.startswith(("collect2", "lto-")) or builder.message.startswith("linker"):
            builder.kind = "linker"
    elif name.startswith("collect2"):
        builder.kind = "linker"


def emit_with_context(state: ParserState, builder: DiagnosticBuilder) -> None:
    """Add the include chain, function and leading notes that precede `builder`, and emit it."""
    if builder.file is not None:
        builder.included_from = state.resolve_include_chain(builder.file)
    if builder.severity == "note":
        if builder.file == "<inline asm>" and state.parent is not None:
            state.parent.kind = "assembler"
        state.attach_note(builder)
        return
    if builder.message.startswith("too many errors emitted"):
        builder.confidence = "summary"
    if builder.file is not None and builder.kind == "compile":
        builder.function = state.function if _is_in_scope(state, builder) else None
    if state.leading_notes:
        builder.notes, state.leading_notes = state.leading_notes, []
        state.instantiation_notes = [note for note in builder.notes if "required " in note.message[:25]]
    elif builder.file == state.scope_file:
        # GCC prints the chain of instantiations only above the first error that it leads to.
        builder.notes = list(state.instantiation_notes)
    if not crash.merge_crash(state, builder):
        state.emit(builder)


def _is_in_scope(state: ParserState, builder: DiagnosticBuilder) -> bool:
    """In a log, no line marks the end of a function scope before the first error of the next unit."""
    if state.scope_file in (None, builder.file) or state.leading_notes:
        return True
    return any(location.file == state.scope_file for location in builder.included_from)


def parse_context(state: ParserState, text: str) -> bool:
    if text.startswith("In file included from ") and text[-1] in ":,":
        # GCC continues outwards with "from"; clang repeats this line, going inwards.
        if len(state.include_chain) < MAX_INCLUDE_DEPTH:
            state.include_chain.insert(0, SourceLocation(*split_location(text[22:-1])[:2]))
    elif text.startswith("from ") and state.include_chain and text[-1] in ":,":
        if len(state.include_chain) < MAX_INCLUDE_DEPTH:
            state.include_chain.append(SourceLocation(*split_location(text[5:-1])[:2]))
    elif text.startswith("inlined from "):
        message, separator, location = text.rstrip(":,").rpartition(" at ")
        state.add_leading_note(
            DiagnosticBuilder("note", message).set_location(location)
            if separator
            else DiagnosticBuilder("note", location)
        )
    elif text in ("cc1: warnings being treated as errors", "cc1plus: warnings being treated as errors"):
        state.is_next_warning_fatal = True
    elif text.startswith("during ") and " pass: " in text[:25]:
        state.add_leading_note(DiagnosticBuilder("note", text))
    elif (match := _LEADING_NOTE.search(text)) is not None:
        note = DiagnosticBuilder("note", text[match.start(1) :]).set_location(
            text[: match.start(1)].rstrip()[:-1]
        )
        state.add_leading_note(note)
        state.continuation = ExcerptParser(state, note)
    elif text[-1] in ":," and (match := _SCOPE.search(text)) is not None:
        _enter_scope(state, text[: match.start()], match[2])
    else:
        return False
    return True


def _enter_scope(state: ParserState, file: str, name: str | None) -> None:
    state.function = name.rstrip("'’") if name else None
    state.scope_file = file or None
    state.instantiation_notes = []
    if file:
        state.resolve_include_chain(file)
