"""The diagnostics parser, for the output of a step and for build logs."""

from harness.core.lazy_patterns import LazyPattern
from harness.diagnostics.model import Diagnostic
from harness.diagnostics.parsers import configure, crash, fortran, gnu, linker, nvidia, rust
from harness.diagnostics.parsers.builder import MAX_NOTES, DiagnosticBuilder, ParserState
from harness.diagnostics.parsers.excerpt import GUTTER, parse_fixit
lazy from harness.diagnostics.parsers.rust_json import parse_json_line

_ESCAPE = LazyPattern(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\([A-Z0-9])")
_ASSEMBLER = LazyPattern(r"(?:\S*[/-])?as: (?:unrecognized|invalid|unknown) ")


def strip_ansi_codes(text: str) -> str:
    return _ESCAPE.compiled.sub("", text) if "\x1b" in text else text


class DiagnosticParser:
    """Parses lines without ANSI codes. A builder may still change after `take_diagnostics`, until `restart`."""

    def __init__(self, is_configure_output: bool = False) -> None:
        self._state = ParserState(is_configure_output)

    def feed_line(self, line: str, next_line: str = "") -> bool:
        """Return whether `line` is part of a diagnostic. `next_line` is used to recognize echoed source."""
        state = self._state
        state.next_line = next_line
        line = line.rstrip()
        if state.continuation is not None:
            if state.continuation(line):
                return True
            state.continuation = None
        text = line.lstrip()
        if not text:
            return False
        state.indent = len(line) - len(text)
        return self._parse_line(text)

    def take_diagnostics(self) -> list[DiagnosticBuilder]:
        """Return the diagnostics that started since the last call."""
        builders, self._state.builders = self._state.builders, []
        return builders

    def restart(self) -> None:
        """Reset the function scope and include chains, which do not apply to another unit."""
        self._state = ParserState(self._state.is_configure_output)

    def end_run(self) -> None:
        """Mark the end of one parallel job: later crashes and notes do not belong to its diagnostics."""
        self._state.crash = self._state.parent = None

    def _parse_line(self, text: str) -> bool:
        state = self._state
        if "|" in text[:14] and GUTTER.match(text):
            # Parallel jobs can put their own lines between a diagnostic and its excerpt.
            return True
        if text.startswith('{"'):
            return parse_json_line(state, text, self._parse_line)
        if text.startswith('fix-it:"'):
            return parse_fixit(state, text)
        if ":" in text and self._parse_labelled(text):
            return True
        if ("panicked at " in text or text.endswith("its stack")) and rust.parse_panic(state, text):
            return True
        return (
            crash.parse_binutils_fault(state, text)
            or ((": " in text or ".ld" in text) and linker.parse_unlabelled(state, text))
            or gnu.parse_context(state, text)
            or (text[-1] == ":" and fortran.parse_locus(state, text))
            or crash.parse_unlabelled(state, text)
        )

    def _parse_labelled(self, text: str) -> bool:
        state = self._state
        if "config" in text and configure.parse_autoconf_error(state, text):
            return True
        if text.startswith(("error", "warning", "note", "help", "fatal error", "Fatal error")):
            if rust.parse_header(state, text, self._parse_line):
                return True
        elif text.startswith(("nv", "ptxas", "fatbinary", "cicc")):
            if nvidia.parse_tool_message(state, text):
                return True
        elif text.startswith(("CMake Error", "CMake Deprecation Error")):
            return configure.parse_cmake_error(state, text)
        elif text.startswith("ERROR: ") and configure.parse_meson_error(state, text):
            return True
        elif text.startswith("Undefined symbols for architecture"):
            return linker.parse_apple_symbol_list(state, text)
        elif text.startswith("process didn't exit successfully"):
            return rust.parse_cargo_exit_status(state, text)
        elif text.startswith(("In file included from ", "inlined from ")):
            return False
        if text.endswith("Assembler messages:"):
            state.continuation = self._parse_assembler_message
            return True
        if ": error trying to exec " in text:
            state.emit(DiagnosticBuilder("error", text[text.index("error trying") :], "driver"))
            return True
        if "as: " in text and _ASSEMBLER.match(text):
            state.emit(DiagnosticBuilder("error", text.partition("as: ")[2], "assembler"))
            return True
        return (
            (" panicked at " in text and text.startswith("thread '") and rust.parse_panic(state, text))
            or (("): " in text or ") : " in text) and nvidia.parse_front_end_diagnostic(state, text))
            or gnu.parse_diagnostic(state, text)
            or (": ERROR: " in text and configure.parse_meson_error(state, text))
            or (": ERROR: " in text and gnu.parse_wrapper_error(state, text))
        )

    def _parse_assembler_message(self, line: str) -> bool:
        label, _, message = line.strip().partition(": ")
        if label not in ("Error", "Fatal error"):
            return False
        self._state.emit(DiagnosticBuilder("error", message, "assembler"))
        return True


def parse_diagnostics(text: str) -> list[Diagnostic]:
    """Return the diagnostics in the output of one compiler, linker or program run, in order."""
    return [builder.build() for builder in _remove_summaries(_parse_lines(DiagnosticParser(), text))]


def parse_configure_output(text: str) -> list[Diagnostic]:
    """Return the errors of a failed configure step. Compiler errors in `text` become notes of the first."""
    builders = _remove_summaries(_parse_lines(DiagnosticParser(is_configure_output=True), text))
    errors = [builder for builder in builders if builder.severity == "error"]
    configure_errors = [error for error in errors if error.kind == "configure"]
    if configure_errors:
        # A check that is expected to fail may print errors too, so only those that the error quotes count.
        start = next(index for index, error in enumerate(errors) if error.kind == "configure")
        configure_errors[0].notes += [error for error in errors[start:] if error.kind != "configure"][
            :MAX_NOTES
        ]
    return [error.build() for error in configure_errors or errors]


def _parse_lines(parser: DiagnosticParser, text: str) -> list[DiagnosticBuilder]:
    lines = strip_ansi_codes(text).split("\n")
    for line, next_line in zip(lines, [*lines[1:], ""], strict=True):
        parser.feed_line(line, next_line)
    return parser.take_diagnostics()


def _remove_summaries(builders: list[DiagnosticBuilder]) -> list[DiagnosticBuilder]:
    """Remove summary lines. If there is no other error, the first summary error is retained."""
    retained = [builder for builder in builders if builder.confidence != "summary"]
    summaries = [
        builder for builder in builders if builder.confidence == "summary" and builder.severity == "error"
    ]
    errors = [builder for builder in retained if builder.severity == "error"]
    if not errors:
        return retained + summaries[:1]
    # A recipe may expect the linker's closing line, so it remains as a note.
    for summary in summaries:
        if summary.message.startswith("final link failed"):
            errors[-1].add_note(DiagnosticBuilder("note", summary.message, "linker"))
    return retained
