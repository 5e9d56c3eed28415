"""On-demand search of a log for the lines that match a rule."""

from collections import deque
from collections.abc import Iterable
from re import Match
from typing import NamedTuple

from harness.core.lazy_patterns import LazyPattern
from harness.logs.blocks import LogBlock, find_lines
from harness.logs.model import Fact
from harness.logs.prefixes import LogLine, clean_line, clean_lines

_MAX_LINE_BYTES = 16_000


class FactRule:
    """A pattern that is tried only on lines containing one of `keywords`.

    `template` is the value of a match, in `re.Match.expand` syntax. Of the lines that contain a keyword,
    `max_lines` each are examined at the start of the log, before the failure and at the end of the log.
    """

    def __init__(
        self, keywords: str | tuple[str, ...], pattern: str, template: str = r"\1", max_lines: int = 400
    ) -> None:
        self.keywords = (keywords,) if isinstance(keywords, str) else keywords
        self.pattern = LazyPattern(pattern)
        self.template = template
        self.max_lines = max_lines


class RuleMatch(NamedTuple):
    line: int
    groups: Match[str]
    rule: FactRule

    def to_fact(self) -> Fact:
        return Fact(self.groups.expand(self.rule.template), self.line)


class FactIndex:
    """Rules are evaluated lazily, so a fact that an early rule supplies costs no further searches."""

    def __init__(self, blocks: list[LogBlock], failure_line: int, stream: str | None) -> None:
        """`failure_line` is the last line if nothing failed. `stream` is the job that failed."""
        self.blocks = blocks
        self.failure_line = failure_line
        self.line_count = blocks[-1].last_line
        self._stream = stream
        self._candidates: dict[tuple[str, int], dict[int, str]] = {}
        self._matches: dict[FactRule, list[RuleMatch]] = {}

    def find_all(self, rule: FactRule) -> list[RuleMatch]:
        """Return the matches of `rule` in line order."""
        if rule not in self._matches:
            lines: dict[int, str] = {}
            for keyword in rule.keywords:
                lines |= self._get_candidates(keyword, rule.max_lines)
            self._matches[rule] = [
                RuleMatch(number, match, rule)
                for number, text in sorted(lines.items())
                if (match := rule.pattern.search(text))
            ]
        return self._matches[rule]

    def find_before_failure(self, rules: Iterable[FactRule]) -> list[RuleMatch]:
        """Return the matches of all `rules` up to `failure_line`, in line order."""
        matches = (match for rule in rules for match in self.find_all(rule))
        return sorted(
            (each for each in matches if each.line <= self.failure_line), key=lambda each: each.line
        )

    def find_nearest(self, rule: FactRule, line: int | None = None) -> RuleMatch | None:
        """Return the last match up to `line` (default: `failure_line`), or else the first one after it."""
        matches = self.find_all(rule)
        limit = self.failure_line if line is None else line
        return next((each for each in reversed(matches) if each.line <= limit), next(iter(matches), None))

    def find_by_distance(self, rule: FactRule) -> list[RuleMatch]:
        """Return the matches up to `failure_line` in reverse line order, then the others in line order."""
        limit = self.failure_line
        return sorted(self.find_all(rule), key=lambda each: (each.line > limit, abs(each.line - limit)))

    def find_fact(self, rules: Iterable[FactRule]) -> Fact | None:
        """Return the value of the nearest match of the first of `rules` that matches."""
        return next((match.to_fact() for match in map(self.find_nearest, rules) if match), None)

    def read_lines(self, first_line: int, count: int) -> list[str]:
        """Return up to `count` consecutive lines from `first_line` on, without their prefixes."""
        lines = self.read_raw_lines(first_line, count)
        return [line.text for line in clean_lines(b"\n".join(lines))] if lines else []

    def read_raw_lines(self, first_line: int, count: int) -> list[bytes]:
        lines: list[bytes] = []
        for block in self.blocks:
            offset = first_line + len(lines) - block.first_line
            if len(lines) < count and 0 <= offset <= block.last_line - block.first_line:
                lines += block.data[:-1].split(b"\n")[offset : offset + count - len(lines)]
        return lines

    def _get_candidates(self, keyword: str, max_lines: int) -> dict[int, str]:
        if (keyword, max_lines) not in self._candidates:
            needle = keyword.encode()
            first: list[tuple[int, bytes]] = []
            before, after = (deque[tuple[int, bytes]](maxlen=max_lines) for _ in range(2))
            for block in self.blocks:
                if needle in block.data:
                    for number, data in find_lines(block, needle):
                        rest = before if number <= self.failure_line else after
                        (first if len(first) < max_lines else rest).append((number, data[:_MAX_LINE_BYTES]))
            lines = ((number, clean_line(data)) for number, data in (*first, *before, *after))
            self._candidates[keyword, max_lines] = {
                number: line.text.strip() for number, line in lines if self._is_relevant(line)
            }
        return self._candidates[keyword, max_lines]

    def _is_relevant(self, line: LogLine) -> bool:
        """Exclude other jobs' lines. The steps of one Docker build ("#3") share an environment."""
        return self._stream is None or line.stream in ("", self._stream) or "#" in line.stream
