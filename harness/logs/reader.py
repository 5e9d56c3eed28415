"""Reads a build log in one pass and bounded memory. No text in a log is ever executed."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from harness.core.redaction import redact_data
from harness.diagnostics.parser import strip_ansi_codes
from harness.logs.blocks import BlockHistory, LogBlock, split_blocks
from harness.logs.facts.build import find_build_facts
from harness.logs.facts.compiler import find_compiler
from harness.logs.facts.configure_checks import add_configure_check
from harness.logs.facts.distribution import find_distribution
from harness.logs.facts.external_causes import add_external_cause, find_final_failure
from harness.logs.facts.failure_context import read_failure_context
from harness.logs.facts.index import FactIndex
from harness.logs.facts.make_errors import find_make_errors
from harness.logs.facts.origin import add_origin
from harness.logs.facts.other_jobs import BenchmarkTableParser, add_other_jobs
from harness.logs.facts.packages import find_cuda_version, find_glibc_version, find_toolchain_packages
from harness.logs.facts.target import find_logged_target, find_unsupported_platform, resolve_target
from harness.logs.failure_collector import MAX_FAILURES
from harness.logs.inputs import LogFile
from harness.logs.locales import is_localized
from harness.logs.model import LogFailure, LogReport
from harness.logs.scanner import LogScanner

# Facts are searched in this much text at each of: the start, the first failure, the end.
FACT_WINDOW_BYTES = 6 * 1024 * 1024
# Later failures lack `make_errors` and `external_cause`.
_MAX_DETAILED_FAILURES = 100
_MAX_LISTED_ITEMS = 5


def read_log(path: Path | None) -> LogReport:
    """Read the log at `path`, or standard input if `path` is None.

    For an archive, return the first log with a toolchain failure, or else with any failure. Raise
    InvalidInputError if the input is missing, empty, binary or damaged.
    """
    selected: tuple[str | None, LogReport] | None = None
    failed_members = []
    for member, report in read_logs(path):
        failed_members += [member] if member and report.failures else []
        if selected is None or _rank_report(report) > _rank_report(selected[1]):
            selected = member, report
    assert selected is not None
    member, report = selected
    if member is not None:
        others = _format_items([name for name in failed_members if name != member])
        suffix = f" These members also contain failures: {others}." if others else ""
        report.notices.append(f"Line numbers refer to the archive member {member}.{suffix}")
    return report


def read_logs(path: Path | None, includes_build_facts: bool = True) -> Iterator[tuple[str | None, LogReport]]:
    """Yield a report for each log in `path`, with its archive member name.

    If `includes_build_facts` is false, the reports contain only the failures, the compiler and the target.
    """
    log_file = LogFile(path)
    for member, chunks in log_file:
        report = _read_chunks(chunks, includes_build_facts)
        if log_file.is_truncated:
            report.notices.append("The compressed data is truncated, so the end of the log is missing.")
        data = msgspec.to_builtins(report)
        redacted = redact_data(data)
        yield member, report if redacted is data else msgspec.convert(redacted, LogReport)


def _rank_report(report: LogReport) -> tuple[bool, bool]:
    return any(failure.kind != "other" for failure in report.failures), bool(report.failures)


def _read_chunks(chunks: Iterator[bytes], includes_build_facts: bool) -> LogReport:
    history = BlockHistory()
    scanner = LogScanner(history)
    benchmark_parser = BenchmarkTableParser()
    fact_blocks: dict[int, LogBlock] = {}
    size, has_failure = 0, False
    for block in split_blocks(chunks):
        history.add_block(block)
        scanner.add_block(block)
        benchmark_parser.add_block(block)
        size += len(block.data)
        if size <= FACT_WINDOW_BYTES:
            fact_blocks[block.first_line] = block
        elif scanner.collector.failures and not has_failure:
            has_failure = True
            fact_blocks |= _select_window(history, scanner.collector.failures[0].line)
    scanner.finish()
    report = LogReport(
        failures=scanner.collector.finish(),
        lines=history.last_line,
        benchmarks=benchmark_parser.get_benchmarks(),
    )
    report.notices = _create_notices(scanner)
    failure = _select_main_failure(report)
    failure_line = failure.line if failure else report.lines
    fact_blocks |= _select_window(history, failure_line) | _select_window(history, report.lines)
    stream = history.get_line(failure_line).stream if failure else ""
    index = FactIndex(sorted(fact_blocks.values()), failure_line, stream or None)
    _complete_failures(report, index)
    _add_toolchain(report, index)
    if includes_build_facts:
        failure = _select_main_failure(report)
        report.glibc = find_glibc_version(index, report)
        report.cuda = find_cuda_version(index, report)
        report.build = find_build_facts(index)
        add_origin(report, index, failure)
        add_other_jobs(report, index)
        for failure in report.failures[:_MAX_DETAILED_FAILURES]:
            failure.make_errors = find_make_errors(index, failure)
    return report


def _select_window(history: BlockHistory, line: int) -> dict[int, LogBlock]:
    """Return the blocks in the FACT_WINDOW_BYTES that end shortly after `line`, by their first line."""
    window, size = {}, 0
    for block in reversed(history.blocks):
        if block.first_line <= line + 1000 and size < FACT_WINDOW_BYTES:
            window[block.first_line] = block
            size += len(block.data)
    return window


def _select_main_failure(report: LogReport) -> LogFailure | None:
    """Return the failure that the facts describe: the first with a command, or else the first."""
    return next((failure for failure in report.failures if failure.argv), next(iter(report.failures), None))


def _complete_failures(report: LogReport, index: FactIndex) -> None:
    if not report.failures and (final_failure := find_final_failure(index)):
        report.failures = [final_failure]
    add_configure_check(report, index)
    for failure in report.failures[:_MAX_DETAILED_FAILURES]:
        add_external_cause(failure, index)
        context = b"\n".join(index.read_raw_lines(max(1, failure.line - 2), 3))
        failure.is_localized = is_localized(strip_ansi_codes(context.decode(errors="replace")))


def _add_toolchain(report: LogReport, index: FactIndex) -> None:
    failure = _select_main_failure(report)
    context = read_failure_context(index, failure)
    logged_target = find_logged_target(index, failure, context)
    report.packages = find_toolchain_packages(index)
    report.unsupported_platform = find_unsupported_platform(index, logged_target)
    # Package selection needs the target, and a bare architecture is completed by the distribution.
    report.target = logged_target and resolve_target(logged_target, report, failure)
    report.compiler = find_compiler(index, report, failure, context, logged_target)
    report.distribution = find_distribution(index, report, failure, logged_target)
    report.target = logged_target and resolve_target(logged_target, report, failure)


def _create_notices(scanner: LogScanner) -> list[str]:
    notices = []
    if lines := _format_items([str(line) for line in sorted(scanner.collector.tolerated_lines)]):
        notices.append(f"Errors that the build expected or ignored are omitted (line {lines}).")
    if scanner.collector.is_full:
        notices.append(f"Only the first {MAX_FAILURES} failures are listed.")
    elif scanner.has_exceeded_budget:
        notices.append(
            "The log has too many errors to parse in full, so failures in its middle may be missing."
            " Pass a part of the log to see them."
        )
    return notices


def _format_items(items: list[str]) -> str:
    return ", ".join(items[:_MAX_LISTED_ITEMS]) + (", ..." if items[_MAX_LISTED_ITEMS:] else "")
