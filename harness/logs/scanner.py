"""Runs the diagnostics parser over the blocks of a log that can contain a failure, and skips the rest."""

import re

from harness.diagnostics.model import DiagnosticKind
from harness.diagnostics.parser import DiagnosticParser
from harness.diagnostics.parsers.builder import DiagnosticBuilder
from harness.logs.blocks import BlockHistory, LogBlock
from harness.logs.failure_collector import FailureCollector
from harness.logs.locales import LOCALIZED_KEYWORDS
from harness.logs.lookup import CommandLookup
from harness.logs.markers import parse_marker
from harness.logs.steps import LogEntry, group_into_steps
from harness.logs.wrapping import MAX_MESSAGE_LINES, UNFINISHED_ENDINGS, rejoin_message

# After this parsing cost, only blocks with a failure marker are parsed; after 1.5 times as much, only the
# last FINAL_BLOCK_COUNT blocks. A line costs LINE_COST_BYTES more than its length.
MAX_PARSED_BYTES = 24 * 1024 * 1024
LINE_COST_BYTES = 300
FINAL_BLOCK_COUNT = 16
MAX_MESSAGE_CHARACTERS = 16 * 1024
MAX_STREAMS = 64
# Entries are grouped into steps at this interval, while their commands are still in the history.
_FLUSH_INTERVAL_BYTES = 4 * 1024 * 1024
_ERROR_LABEL = re.compile(rb'rror(?:[:\[\x1b"]| +:| at | in | #\d| C\d| occurred|\r?\n)|rror \d')
_FAILURE_KEYWORDS = (
    b"ERROR", b"FAILED", b"*** ", b"panicked at", b"undefined reference", b"multiple definition",
    b"cannot find -l", b"nvcc fatal", b"memory exhausted", b"out of memory", b"sorry, unimplemented",
    b"overflowed its stack", b"Stack dump:", b"exit code", b"exited with", b"non-zero code", b"...failed",
    b"yntax error", b": BFD ", b" lines from ", *LOCALIZED_KEYWORDS,
)  # fmt: skip
_MARKER_KEYWORDS = (b"FAILED: ", b": *** ", b"panicked at", b"could not compile", b"errors occurred")
# Compiler output that is not a diagnostic, but does not separate two diagnostics either.
_COMPILER_STATUS_PREFIXES = ("compilation terminated", "cc1")
# The shell's message, which is all that follows ninja's FAILED when the driver itself was killed.
_SIGNAL_MESSAGES: dict[str, DiagnosticKind] = {
    "Killed": "memory",
    "Segmentation fault": "crash",
    "Segmentation fault (core dumped)": "crash",
}


class _StreamParser:
    """Converts the lines of one job to entries."""

    def __init__(self) -> None:
        self.parser = DiagnosticParser()
        self.entries: list[LogEntry] = []
        self.output_start_line: int | None = None
        self.is_after_gap = True
        self.is_in_failed_step = False

    def feed_line(self, line: int, text: str, next_text: str) -> None:
        if len(text) > MAX_MESSAGE_CHARACTERS:
            text = f"{text[: MAX_MESSAGE_CHARACTERS - 1000]} ... {text[-1000:]}"
        is_diagnostic = self.parser.feed_line(text, next_text)
        diagnostics = self.parser.take_diagnostics()
        if self.is_in_failed_step and text.strip() in _SIGNAL_MESSAGES:
            diagnostics.append(DiagnosticBuilder("error", text.strip(), _SIGNAL_MESSAGES[text.strip()]))
        marker = parse_marker(text) if diagnostics or not is_diagnostic else None
        if is_diagnostic or diagnostics:
            self.output_start_line = self.output_start_line or line
        for diagnostic in diagnostics:
            # Build tools print "error: ..." too. Such a line is a marker, not a diagnostic.
            if marker is None or diagnostic.confidence == "high":
                self.entries.append(
                    LogEntry(line, diagnostic, self.output_start_line or line, self.is_after_gap)
                )
                self.is_after_gap = False
        if marker is None and (
            is_diagnostic or not text or text.lstrip().startswith(_COMPILER_STATUS_PREFIXES)
        ):
            return
        self.output_start_line, self.is_after_gap = None, True
        if marker is None or (marker.role == "progress" and not self.is_in_failed_step):
            return
        self.entries.append(LogEntry(line, marker))
        if marker.role in ("header", "progress", "job-failure"):
            self.is_in_failed_step = marker.role == "header"
            self.parser.restart()
        else:
            self.parser.end_run()


class LogScanner:
    def __init__(self, history: BlockHistory) -> None:
        self.history = history
        self.collector = FailureCollector(history)
        self.has_exceeded_budget = False
        self._streams: dict[str, _StreamParser] = {}
        self._previous_block: LogBlock | None = None
        # Whether each of the two preceding blocks contains a failure keyword, oldest first.
        self._had_keywords = (False, False)
        self._joined_to_line = 0
        self._parsed_to_line = 0
        self._parsed_bytes = 0
        self._unflushed_bytes = 0

    def add_block(self, block: LogBlock | None) -> None:
        """Parse the previous block if it or a neighbor has a keyword: context precedes and notes follow."""
        has_keyword = block is not None and self._has_keyword(block.data)
        previous, self._previous_block = self._previous_block, block
        if previous is not None:
            is_in_failed_step = any(stream.is_in_failed_step for stream in self._streams.values())
            if has_keyword or any(self._had_keywords) or (is_in_failed_step and not self.has_exceeded_budget):
                self._parse_block(previous)
                self._unflushed_bytes += LINE_COST_BYTES * (previous.last_line - previous.first_line)
            self._unflushed_bytes += len(previous.data)
        self._had_keywords = (self._had_keywords[1], has_keyword)
        if self._unflushed_bytes > _FLUSH_INTERVAL_BYTES * (2 if any(self._had_keywords) else 1):
            self._flush_streams()

    def finish(self) -> None:
        self.add_block(None)
        if self.has_exceeded_budget:
            self._flush_streams()
            for block in self.history.blocks[-FINAL_BLOCK_COUNT:]:
                if block.first_line > self._parsed_to_line:
                    self._parse_block(block)
        self._flush_streams()

    def _has_keyword(self, data: bytes) -> bool:
        if self.collector.is_full or self._parsed_bytes > MAX_PARSED_BYTES:
            self.has_exceeded_budget = True
            if self.collector.is_full or self._parsed_bytes > 1.5 * MAX_PARSED_BYTES:
                return False
            return any(keyword in data for keyword in _MARKER_KEYWORDS)
        return _ERROR_LABEL.search(data) is not None or any(keyword in data for keyword in _FAILURE_KEYWORDS)

    def _parse_block(self, block: LogBlock) -> None:
        self._parsed_bytes += len(block.data) + LINE_COST_BYTES * (block.last_line - block.first_line)
        self._parsed_to_line = block.last_line
        block_lines = self.history.decode_block(block)
        lookahead = range(block.last_line + 1, block.last_line + MAX_MESSAGE_LINES + 2)
        lines = [*block_lines, *map(self.history.get_line, lookahead)]
        for index, (name, text) in enumerate(block_lines):
            line = block.first_line + index
            if line <= self._joined_to_line:
                continue
            joined_count = 0
            if "error:" in text or "warning:" in text or "note:" in text or text.endswith(UNFINISHED_ENDINGS):
                following = [each.text for each in lines[index + 1 : index + 1 + MAX_MESSAGE_LINES]]
                text, joined_count = rejoin_message(text, following)
                self._joined_to_line = line + joined_count
            stream = self._streams.get(name) or self._open_stream(name)
            next_name, next_text = lines[index + joined_count + 1]
            stream.feed_line(line, text, next_text if next_name == name else "")

    def _open_stream(self, name: str) -> _StreamParser:
        if len(self._streams) >= MAX_STREAMS:
            idle_names = [other for other, stream in self._streams.items() if not stream.entries]
            self._close_stream(idle_names[0] if idle_names else next(iter(self._streams)))
        self._streams[name] = _StreamParser()
        return self._streams[name]

    def _close_stream(self, name: str) -> None:
        lookup = CommandLookup(self.history, name)
        for step in group_into_steps(self._streams.pop(name).entries, lookup):
            self.collector.add_step(step, lookup)

    def _flush_streams(self) -> None:
        self._unflushed_bytes = 0
        for name in list(self._streams):
            self._close_stream(name)
        self.collector.resolve_unconfirmed()
