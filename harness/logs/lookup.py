"""Searches a log's history for a failing unit's command and its working directory."""

from collections.abc import Callable, Iterator
from itertools import islice

from harness.compilers.languages import is_source_path
from harness.core.lazy_patterns import LazyPattern
from harness.logs import units
from harness.logs.blocks import HISTORY_BYTES, BlockHistory
from harness.logs.commands import LoggedCommand, parse_commands
from harness.logs.inputs import CHUNK_BYTES
from harness.logs.paths import (
    get_base_name,
    has_common_suffix,
    is_absolute,
    join_path,
    parse_directory_change,
)
from harness.logs.prefixes import clean_line
from harness.logs.wrapping import rejoin_command

MAX_CANDIDATE_LINES = 400
# After this search cost, searches are limited to the vicinity of their errors, so total time is linear.
SEARCH_BUDGET_BYTES = 2000 * 1024 * 1024
_MAX_OCCURRENCES = 10_000
_MAX_CANDIDATE_LINES_OVER_BUDGET = 4
# The cost of decoding and of parsing one byte, in multiples of the cost of searching it.
_DECODING_COST = 30
_PARSING_COST = 600
# Blank lines separate paragraphs, and replace the continuations of a repaired line.
_MAX_BLANK_LINES = 40
_MAKE_LEVEL = LazyPattern(r"\s*\S*make(?:\[(\d{1,3})\])?: ")
_BUILD_DIRECTORY = LazyPattern(r"Build files have been written to: (.*)|Build dir: (.*)")
_DIAGNOSTIC_LINE = LazyPattern(r":\d+[:,]|: In |: error: |\*\*\*")


class CommandLookup:
    """Searches the lines of one `stream` (job) of the history."""

    def __init__(self, history: BlockHistory, stream: str) -> None:
        self.history = history
        self.stream = stream

    def parse_line(self, line: int) -> list[LoggedCommand]:
        first_line, text = rejoin_command(self._get_text, line)
        self.history.search_cost += _PARSING_COST * len(text)
        commands = parse_commands(text)
        for command in commands:
            command.line = first_line
        return commands

    def find_next_command(self, line: int) -> LoggedCommand | None:
        """Return the command directly below `line`, as under ninja's `FAILED:` or a Bazel error."""
        return next(iter(self.parse_line(self._find_nonblank_line(line, 1))), None)

    def find_previous_command(self, line: int) -> LoggedCommand | None:
        commands = self.parse_line(self._find_nonblank_line(line, -1))
        return commands[-1] if commands else None

    def find_unit_command(
        self, source: str | None, target: str | None, start_line: int, end_line: int
    ) -> LoggedCommand | None:
        """Return the nearest command for `source` and `target` above `start_line`, or else up to `end_line`."""

        def is_match(command: LoggedCommand) -> bool:
            if source is not None and not any(_is_same_source(source, each) for each in command.sources):
                return False
            if target is None or (source is not None and not units.is_object_file(target)):
                return True
            if command.output is not None:
                return units.is_same_output(target, command.output)
            return not command.links and any(units.is_built_from(target, each) for each in command.sources)

        if source is not None:
            needle = get_base_name(source)
        elif target is not None:
            needle = units.get_stem(target) + ("." if "." in get_base_name(target) else "")
        else:
            return None
        return self._find_command(needle, is_match, start_line, end_line)

    def find_crate_command(self, crate: str, source: str | None, line: int) -> LoggedCommand | None:
        is_build_script = source is not None and get_base_name(source) == "build.rs"
        name = "build_script_build" if is_build_script else crate.replace("-", "_")
        return self._find_command(f"--crate-name {name} ", lambda command: command.is_rustc, line, line)

    def find_link_command(self, object_file: str, line: int) -> LoggedCommand | None:
        def is_match(command: LoggedCommand) -> bool:
            return command.links and object_file in command.argv

        return self._find_command(get_base_name(object_file), is_match, line, line)

    def find_source_by_stem(self, stem: str, line: int) -> str | None:
        """Return `stem` with the suffix of a source that the log mentions, as in "compiling a.cc"."""
        name = get_base_name(stem)
        for _, text in self._search_lines(f"{name}.", line):
            for token in text[-2000:].replace(":", " ").split():
                if is_source_path(token) and get_base_name(token).rpartition(".")[0] == name:
                    return f"{stem}.{token.rpartition('.')[2]}"
        return None

    def find_ambiguous_commands(self, command: LoggedCommand) -> list[LoggedCommand]:
        """Return other commands with the same source and output names, from concurrent sub-makes."""
        source = command.sources[0] if command.sources else None
        if source is None or is_absolute(source) or command.directory is not None:
            return []
        directories = self._find_open_directories(command.line, None)
        if len(directories) < 2:
            return []
        others = []
        for line, _ in self._search_lines(get_base_name(source), command.line - 1, _is_possible_command):
            if line < min(directories.values()):
                break
            others += self.parse_line(line)
        return [
            other
            for other in others
            if (other.sources, other.output) == (command.sources, command.output)
            and other.argv != command.argv
        ]

    def find_directory(self, line: int, marker_line: int | None, is_ninja: bool) -> str | None:
        """Return the build tool's directory at `line`; None if concurrent sub-makes make it ambiguous."""
        make_level = _MAKE_LEVEL.match(self._get_text(marker_line)) if marker_line else None
        directories = self._find_open_directories(line, int(make_level[1] or 0) if make_level else None)
        if len(directories) == 1:
            [directory] = directories
            absolute = None if is_absolute(directory) else self._find_build_directory(line)
            return absolute if absolute and has_common_suffix(absolute, directory) else directory
        if make_level and marker_line and (directory_left := self._find_directory_left(marker_line)):
            return directory_left
        return self._find_build_directory(line) if is_ninja else None

    def _find_open_directories(self, line: int, level: int | None) -> dict[str, int]:
        """Return the directories of the running makes of one `level`, with their entry lines, latest first."""
        closed: list[tuple[int, str]] = []
        entered: dict[str, int] = {}
        for number, text in self._search_lines("ing directory ", line):
            change = parse_directory_change(text)
            if change is None or change.directory == ".":
                continue
            if not change.is_entering:
                closed.append((change.level, change.directory))
            elif (change.level, change.directory) in closed:
                closed.remove((change.level, change.directory))
            elif level in (None, change.level):
                level = change.level
                entered.setdefault(change.directory, number)
                # Only sub-makes run concurrently, and ninja never prints "Leaving directory".
                if not level:
                    break
        return entered

    def _find_directory_left(self, marker_line: int) -> str | None:
        """Return the directory that the same make process leaves directly after its error."""
        program, text = self._get_text(marker_line).partition(": ")[0], self._get_text(marker_line + 1)
        change = parse_directory_change(text) if text.startswith(f"{program}: Leaving") else None
        return change.directory if change else None

    def _find_build_directory(self, line: int) -> str | None:
        for needle in ("Build files have been written", "Build dir: "):
            for _, text in self._search_lines(needle, line):
                if match := _BUILD_DIRECTORY.search(text):
                    return match[1] or match[2]
        return None

    def _find_command(
        self, needle: str, predicate: Callable[[LoggedCommand], bool], start_line: int, end_line: int
    ) -> LoggedCommand | None:
        later_command = None
        for line, _ in self._search_lines(needle, max(start_line, end_line), _is_possible_command):
            if later_command is not None and line > start_line:
                continue
            for command in filter(predicate, self.parse_line(line)):
                if line <= start_line:
                    return command
                later_command = command
        return later_command

    def _search_lines(
        self, needle: str, start_line: int, predicate: Callable[[str], bool] = bool
    ) -> Iterator[tuple[int, str]]:
        history = self.history
        max_bytes = HISTORY_BYTES if history.search_cost < SEARCH_BUDGET_BYTES else CHUNK_BYTES
        count = 0
        for line, data in islice(
            history.search_backwards(needle.encode(), start_line, max_bytes), _MAX_OCCURRENCES
        ):
            history.search_cost += _DECODING_COST * (len(data) + 100)
            stream, text = clean_line(data)
            if stream == self.stream and predicate(text):
                yield line, text
                count += 1
                is_over_budget = history.search_cost >= SEARCH_BUDGET_BYTES
                if count >= (_MAX_CANDIDATE_LINES_OVER_BUDGET if is_over_budget else MAX_CANDIDATE_LINES):
                    return

    def _get_text(self, line: int) -> str:
        stream, text = self.history.get_line(line)
        return text if stream == self.stream else ""

    def _find_nonblank_line(self, line: int, direction: int) -> int:
        nearby = range(line + direction, line + direction * (_MAX_BLANK_LINES + 1), direction)
        texts = ((number, self._get_text(number)) for number in nearby)
        return next(
            (number for number, text in texts if text and ": Leaving directory " not in text),
            line + direction,
        )


def _is_possible_command(text: str) -> bool:
    return text.startswith("configure:") or not _DIAGNOSTIC_LINE.search(
        text.lstrip().partition(" -")[0][:500]
    )


def _is_same_source(reported: str, argument: str) -> bool:
    """A compiler reports a path as it was passed, unless ccache or an option made one of them absolute."""
    if is_absolute(reported) != is_absolute(argument):
        return has_common_suffix(reported, argument)
    return join_path(".", reported) == join_path(".", argument)
