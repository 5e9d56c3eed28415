"""The mutable form of a diagnostic during parsing, and the state that the parsers of all tools share."""

from collections.abc import Callable
from typing import Literal

import msgspec

from harness.diagnostics.model import Diagnostic, DiagnosticKind, FixIt, Severity, SourceLocation

MAX_NOTES = 200
MAX_EXCERPT_LINES = 60
MAX_INCLUDE_DEPTH = 200
MAX_CACHED_HEADERS = 1000

# high: only a toolchain prints this format. low: any program may print it ("error: text"), so a log needs
# more evidence. summary: it only repeats that a step failed, and is used if the step has no other error.
Confidence = Literal["high", "low", "summary"]


class DiagnosticBuilder(msgspec.Struct):
    severity: Severity
    message: str
    kind: DiagnosticKind = "compile"
    file: str | None = None
    line: int | None = None
    column: int | None = None
    confidence: Confidence = "high"
    option: str | None = None
    function: str | None = None
    included_from: tuple[SourceLocation, ...] = ()
    notes: list[DiagnosticBuilder] = []
    excerpt: list[str] = []
    fixits: list[FixIt] = []
    # For attributing it to a unit in a log: the program that printed it, its object file, a quoted command.
    tool: str | None = None
    unit: str | None = None
    command: str | None = None

    def add_note(self, note: DiagnosticBuilder) -> None:
        if len(self.notes) < MAX_NOTES:
            self.notes.append(note)

    def add_excerpt_line(self, line: str) -> None:
        if len(self.excerpt) < MAX_EXCERPT_LINES:
            self.excerpt.append(line)

    def set_location(self, text: str) -> DiagnosticBuilder:
        self.file, self.line, self.column = split_location(text)
        return self

    def build(self) -> Diagnostic:
        return Diagnostic(
            file=self.file,
            line=self.line,
            column=self.column,
            severity=self.severity,
            message=self.message,
            option=self.option,
            notes=tuple(note.build() for note in self.notes),
            kind=self.kind,
            function=self.function,
            included_from=self.included_from,
            excerpt=tuple(self.excerpt),
            fixits=tuple(self.fixits),
        )


class ParserState:
    def __init__(self, is_configure_output: bool = False) -> None:
        self.is_configure_output = is_configure_output
        self.builders: list[DiagnosticBuilder] = []
        # The error or warning that notes attach to, and the diagnostic or note that an excerpt attaches to.
        self.parent: DiagnosticBuilder | None = None
        self.latest: DiagnosticBuilder | None = None
        # Receives each line before any other parser, until it returns False.
        self.continuation: Callable[[str], bool] | None = None
        self.indent = 0
        self.next_line = ""
        self.crash: DiagnosticBuilder | None = None
        self.include_chain: list[SourceLocation] = []
        self.include_chains: dict[str, tuple[SourceLocation, ...]] = {}
        self.function: str | None = None
        self.scope_file: str | None = None
        # Lines that precede the diagnostic they explain, such as "required from here".
        self.leading_notes: list[DiagnosticBuilder] = []
        self.instantiation_notes: list[DiagnosticBuilder] = []
        self.linked_object: str | None = None
        # GCC before 4.3 announces -Werror, and then labels the error as a warning.
        self.is_next_warning_fatal = False

    def emit(self, builder: DiagnosticBuilder) -> DiagnosticBuilder:
        self.builders.append(builder)
        self.latest = builder
        self.parent = None if builder.confidence == "summary" else builder
        return builder

    def attach_note(self, note: DiagnosticBuilder) -> DiagnosticBuilder:
        """Attach `note` to the last error or warning. Without one, as for `#pragma message`, emit it."""
        if self.parent is None:
            self.builders.append(note)
        else:
            self.parent.add_note(note)
        self.latest = note
        return note

    def add_leading_note(self, note: DiagnosticBuilder) -> None:
        if len(self.leading_notes) < MAX_NOTES:
            self.leading_notes.append(note)
        self.latest = note

    def resolve_include_chain(self, file: str) -> tuple[SourceLocation, ...]:
        """Compilers print a header's include chain once, and GCC truncates it at a header printed before."""
        if not self.include_chain:
            return self.include_chains.get(file, ())
        include_chain = (*self.include_chain, *self.include_chains.get(self.include_chain[-1].file, ()))[
            :MAX_INCLUDE_DEPTH
        ]
        self.include_chain = []
        if len(self.include_chains) > MAX_CACHED_HEADERS:
            self.include_chains.clear()
        for depth, location in enumerate(include_chain[:-1], 1):
            self.include_chains[location.file] = include_chain[depth:]
        self.include_chains[file] = include_chain
        return include_chain


def _is_number(text: str) -> bool:
    return len(text) < 11 and text.isascii() and text.isdigit()


def split_location(text: str) -> tuple[str, int | None, int | None]:
    """Parse `file[:line[:column]]` from the right, since a path may contain colons."""
    rest, _, last = text.rpartition(":")
    if not rest or not _is_number(last):
        return text, None, None
    file, _, middle = rest.rpartition(":")
    if file and _is_number(middle):
        return file, int(middle), int(last)
    return rest, int(last), None


def split_option(message: str) -> tuple[str, str | None]:
    if message.endswith("]"):
        text, bracket, option = message[:-1].rpartition(" [-")
        if bracket and option[:1].isalpha() and " " not in option:
            names = f"-{option}".split(",")
            return text.rstrip(), next((name for name in names[::-1] if name.startswith("-")), None)
    return message, None


def measure_indent(line: str) -> int:
    return len(line) - len(line.lstrip())
