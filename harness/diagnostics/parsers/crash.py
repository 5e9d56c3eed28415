"""Compiler crashes and out-of-memory terminations. All lines about one crash form one diagnostic."""

from harness.core.lazy_patterns import LazyPattern
from harness.diagnostics.parsers.builder import DiagnosticBuilder, ParserState

_MEMORY = LazyPattern(
    r"(?:internal compiler error: )?(?:Killed|Terminated by SIGKILL)(?: signal terminated| \(program|:? ?9?$)"
    r"|unable to execute command: Killed|\S+ terminated with signal 9\b|\S+ died due to signal 9\b"
    r"|out of memory|virtual memory exhausted|(?:.{0,200}: )?memory exhausted$|memory allocation of \d+ bytes"
    r"|.{0,40}: Cannot allocate memory$"
)
_CRASH = LazyPattern(
    r"internal compiler error|error in backend"
    r"|unable to execute command: (?:Segm|Abort|Illegal|Bus|Trace|Float)"
    r"|\S+ frontend command failed|\S+ terminated with signal|\S+ died (?:due to signal|with status)"
    r"|.{1,30} signal terminated program|the compiler unexpectedly panicked|rustc interrupted by SIG"
    r"|unrecognizable insn|insn does not satisfy its constraints|verify_\w+ failed|Internal Compiler Error"
)
_BARE_MEMORY = LazyPattern(
    r"(?:\S{1,200}: |LLVM ERROR: )?(out of memory allocating \d.*|virtual memory exhausted.*)"
    r"|(memory allocation of \d+ bytes failed|LLVM ERROR: out of memory)"
)
_ASSERTION = LazyPattern(r"\S*(?:clang|lld|llc|flang|rustc)[^\s:]{0,20}: .{1,2000}?: (Assertion [`'].*)")
_BINUTILS_FAULT = LazyPattern(r"\S+: BFD .{0,200}? ((?:assertion fail|internal error)\b.*)")
_STACK_ENTRY = LazyPattern(r"\d{1,3}\.\s+(.*)")
_STACK_LOCATION = LazyPattern(r"(.{1,1000}?:\d+:\d+)(?: <Spelling=[^>]*>)?: (.*)")
_GCC_FRAME = LazyPattern(r"0x[0-9a-f]+ (\S.*)")
_GENERIC_CRASH_MESSAGE = "the compiler crashed"


def merge_crash(state: ParserState, builder: DiagnosticBuilder) -> bool:
    """Set the kind of `builder` if it reports a crash. Return True if it was merged into an earlier crash."""
    if builder.severity != "error":
        return False
    # The text of an #error directive is never a crash report, whatever its content.
    is_compiler_message = builder.line is None or builder.message.startswith("internal compiler error")
    if is_compiler_message and _MEMORY.match(builder.message):
        builder.kind = "memory"
    elif _CRASH.match(builder.message) and (is_compiler_message or builder.column is not None):
        builder.kind = "crash"
    else:
        return False
    builder.confidence = "high"
    earlier = state.crash
    is_rustc_trailer = builder.message.startswith("the compiler unexpectedly")
    if earlier is None or builder.line is not None or (earlier.line is not None and not is_rustc_trailer):
        state.crash = builder
        return False
    earlier.tool = earlier.tool or builder.tool
    if earlier.message == _GENERIC_CRASH_MESSAGE:
        earlier.message, earlier.kind = builder.message, builder.kind
    elif earlier.message == builder.message:
        state.crash = builder
        return False
    else:
        earlier.add_note(DiagnosticBuilder("note", builder.message, builder.kind))
    if "frontend command failed" in builder.message:
        state.crash = None
    return True


def _emit_crash(state: ParserState, builder: DiagnosticBuilder) -> DiagnosticBuilder:
    if state.crash is None:
        state.crash = state.emit(builder)
    elif builder.message != _GENERIC_CRASH_MESSAGE:
        state.crash.add_note(DiagnosticBuilder("note", builder.message, builder.kind))
    return state.crash


def parse_binutils_fault(state: ParserState, text: str) -> bool:
    match = _BINUTILS_FAULT.match(text) if "BFD " in text else None
    if match:
        _emit_crash(state, DiagnosticBuilder("error", match[1], "crash"))
    return match is not None


def parse_unlabelled(state: ParserState, text: str) -> bool:
    if "memory" in text and (match := _BARE_MEMORY.match(text)):
        state.crash = state.emit(DiagnosticBuilder("error", match[1] or match[2], "memory"))
    elif "Assertion " in text and (match := _ASSERTION.match(text)):
        _emit_crash(state, DiagnosticBuilder("error", match[1], "crash"))
    elif text.startswith(("UNREACHABLE executed", "LLVM ERROR: ")):
        _emit_crash(state, DiagnosticBuilder("error", text, "crash"))
    elif text == "Stack dump:":
        state.continuation = _StackDumpParser(
            _emit_crash(state, DiagnosticBuilder("error", _GENERIC_CRASH_MESSAGE, "crash"))
        )
    elif text.startswith("0x") and state.crash is not None and (match := _GCC_FRAME.match(text)):
        state.crash.add_note(DiagnosticBuilder("note", match[1], "crash"))
    else:
        return False
    return True


class _StackDumpParser:
    """Parses the numbered entries of LLVM's stack dump."""

    def __init__(self, crash: DiagnosticBuilder) -> None:
        self.crash = crash

    def __call__(self, line: str) -> bool:
        entry = _STACK_ENTRY.match(line.strip())
        if entry is None:
            return False
        if entry[1].startswith("Program arguments: "):
            self.crash.command = entry[1].removeprefix("Program arguments: ")
        elif located := _STACK_LOCATION.match(entry[1]):
            self.crash.add_note(DiagnosticBuilder("note", located[2], "crash").set_location(located[1]))
        else:
            self.crash.add_note(DiagnosticBuilder("note", entry[1], "crash"))
        return True
