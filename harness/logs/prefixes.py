"""Removes the prefixes that CI services, package builders, mail and web pages add to each line.

Wrappers nest, so any sequence of prefixes is removed. Some prefixes name the job that wrote the line, which
separates interleaved builds into streams.
"""

import re
from typing import NamedTuple
lazy import html

from harness.diagnostics.parser import strip_ansi_codes
from harness.logs.locales import translate_severity_labels

_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_DATE_TIME = rf"\d{{4}}[-/]\d\d[-/]\d\d[T ]{_TIME}(?:Z| ?[+-]\d\d:?\d\d| UTC)?"
_END = r"(?: |$)"
# A line of compiler output. Ambiguous prefixes ("Error: a.c:1:2: error: ...") are removed only before one.
_COMPILER_LINE = (
    r"(?=[^\s:]{1,400}(?::\d+[:,]|\(\d+\): |: (?:In |At |(?:fatal )?error: ))"
    r"|In file included| {3,}(?:from |\d+ \||\|))"
)
_PREFIXES = (
    # GitHub, Azure, Jenkins, Kubernetes; GitLab adds the number of the output stream.
    rf"\[?{_DATE_TIME}\]?:?(?: \d\d[OE][ +]| std(?:out|err) F |{_END})",
    rf"\[?{_TIME}\]?{_END}",
    # OBS, dmesg, Mozilla's mach.
    r"\[ *\d+(?:\.\d+s?|s)\](?: |$)| ?\d+:\d\d\.\d\d ",
    # buildx, and its replay of the failed step.
    rf"(?P<step>#\d+) \d+\.\d+{_END}|#\d+ (?=[A-Z\[])|\d+\.\d{{1,3}}{_END}| ?=> => # ",
    # Spack's numbered excerpt of a build log.
    r"  (?:>> |   )\d{1,7} {2,6}(?![ |])",
    # Mail quoting and Nix's replay, but not lld's ">>> referenced by" or Buildroot's ">>> zlib 1.3 Building".
    r" *(?!>>> ?(?:referenced|defined|did you| {4}|\S+ \S+ (?:Building|Configuring)$|(?:Compiling"
    r"|Configuring) source))>(?: |$|(?=>))|>(?=[\w/.])",
    r" ?│(?: |$)",
    # opam.
    rf"[-#] (?={_COMPILER_LINE}|g?make(?:\[\d+\])?: |\S*(?:cc|\+\+|clang)(?:-\d+)?(?: +-|: )|collect2: )",
    r"##\[(?:error|warning|debug|command)\]|::(?:error|warning)(?: [^:]{0,400})?::",
    r" *cargo::?warning=|warning: [\w-]{1,80}@\d[\w.+-]{0,60}:(?: |$)",
    rf"(?:Error|Warning|ERROR|WARNING|warning): (?!\S*BUILD(?:\.\w+)?:\d){_COMPILER_LINE}",
    # mock, npm, git, Cloud Build, MacPorts, Chromium OS and other loggers.
    r"(?:DEBUG|INFO) \w+\.py:\d+: {1,2}|BUILDSTDERR: |(?:DEBUG|INFO): |npm (?:ERR!|error) |remote: "
    r"|Step #\d+(?: - \"[^\"]{1,80}\")?: |:(?:info|debug):\w+ |\d{1,3}>(?=\S)",
    r" *\[(?!CC\]|CXX\]|LD\]|arm[\w-]+\] Compile)[A-Za-z][\w .:/-]{0,40}\](?: |$)",
    # Nix, docker compose, and `gh run view`.
    r"(?P<derivation>[A-Za-z][\w.+-]{0,100})>(?: |$)",
    r"(?P<service>[A-Za-z][\w.-]{0,60}[-_]\d+) +\| ",
    rf"(?P<job>[^\t]{{1,300}})\t[^\t]{{0,300}}\t\ufeff?(?={_DATE_TIME})",
)
_PREFIX_SEQUENCE = "(?:" + "|".join(_PREFIXES[:-1]) + "){0,8}+"
# One bar is Yocto's prefix or a table border. A second, or an indented one before source text, is GCC's gutter.
_BAR = (
    rf"(?:(?P<bar>\|(?: |$)| +\| (?={_COMPILER_LINE}|g?make|NOTE|ERROR|FAILED|\S*(?:cc|\+\+|ld)[ :]))"
    + re.sub(r"\?P<\w+>", "?:", _PREFIX_SEQUENCE)
    + ")?"
)
_PREFIX = re.compile(f"(?:{_PREFIXES[-1]})?{_PREFIX_SEQUENCE}{_BAR}")
# Only the entities that escaping produces: html.unescape alone would also rewrite `&copy` in source code.
_HTML_ENTITY = re.compile(r"&(?:lt|gt|quot|amp|apos|#\d{2,5}|#x[0-9a-f]{2,4});")
# GCC's terminal hyperlink around an option, after a log viewer removed only the control characters.
_OPTION_HYPERLINK = re.compile(r"\[\]?8;;https://[^\s#]{1,200}#index-\S{1,80}?(-W[\w=+-]{1,80}?)\]?8;;\]")
_FOLDING_MARKERS = ("section_", "travis_")


class LogLine(NamedTuple):
    # The job that wrote the line; empty if no prefix names one.
    stream: str
    text: str


def clean_lines(data: bytes) -> list[LogLine]:
    text = strip_ansi_codes(data.decode("utf-8", errors="replace"))
    if not text.isascii():
        text = text.replace("\ufeff", "")
    if "&quot;" in text or "&gt;" in text or "&#39;" in text or "&#x27;" in text:
        text = _HTML_ENTITY.sub(lambda match: html.unescape(match[0]).replace("\n", " "), text)
    if "8;;http" in text:
        text = _OPTION_HYPERLINK.sub(r"[\1]", text)
    return [_strip_prefixes(line) for line in translate_severity_labels(text).split("\n")]


def clean_line(data: bytes) -> LogLine:
    return clean_lines(data)[0]


def _strip_prefixes(line: str) -> LogLine:
    line = line.rstrip()
    if "\r" in line:
        line = _resolve_carriage_returns(line)
    match = _PREFIX.match(line)
    if match is None or not match.end():
        return LogLine("", line)
    text = line[match.end() :]
    if match.lastindex is None:
        return LogLine("", text)
    job, step, derivation, service, bar = match.groups("")
    if bar and line.endswith(" |") and not match.start("bar"):
        # A table row has closing borders too.
        text = f" {text}".removesuffix(" |").removesuffix(" |")[1:].rstrip()
    return LogLine(job + step + derivation + service, text)


def _resolve_carriage_returns(line: str) -> str:
    """Return the text that overwrote a progress line or folding marker, unless it overwrote an error."""
    parts = line.split("\r")
    errors = (part for part in parts if "error: " in part and not part.startswith(_FOLDING_MARKERS))
    return next(errors, parts[-1])
