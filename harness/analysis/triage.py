"""Groups many build logs by the root cause of their first failure, without compiling."""

import hashlib
import os
import re
import signal
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
lazy import multiprocessing
lazy from concurrent.futures import ProcessPoolExecutor

import msgspec

from harness.compilers.detection import Compiler
from harness.core.progress import track_task
from harness.diagnostics.known_causes import KnownCause, identify_cause
from harness.diagnostics.matching import compute_signature
from harness.diagnostics.model import Diagnostic
from harness.errors import InvalidInputError
from harness.logs.model import ExternalCauseKind, LogFailure, LogReport
from harness.logs.reader import read_logs

# Below this number of files, starting worker processes costs more than it saves.
_MIN_FILES_PER_WORKER = 8
_MAX_TITLE_LENGTH = 160
# The title and the hint for each cause outside the toolchain.
_EXTERNAL_CAUSES: dict[ExternalCauseKind, tuple[str, str]] = {
    "missing-dependency": ("A build dependency is missing", "Install or declare the dependency."),
    "missing-program": ("A build tool is missing", "Install the program on the build machine."),
    "failed-test": (
        "A test failed",
        "Run the test with the previous toolchain to see if it is a regression.",
    ),
    "disk-full": ("The disk was full", "Free disk space and rebuild."),
    "out-of-memory": ("The build ran out of memory", "Lower the number of parallel jobs and rebuild."),
    "timeout": ("The build timed out", "Rebuild with a longer timeout, and check for a hung test."),
    "network": ("A download failed", "Rebuild, or make the file available offline."),
    "patch": ("A patch does not apply", "Refresh the patch, or drop it if it was merged upstream."),
    "packaging": ("The packaging step failed", "Update the package's file lists or symbols."),
}


class TriagedLog(msgspec.Struct, frozen=True, kw_only=True):
    # PATH, or PATH!MEMBER for one of several logs in an archive.
    name: str
    # None if the log has no failure or is unreadable.
    cause: KnownCause | None = None
    is_known: bool = False
    # The line of the log, and the text of the first error.
    line: int | None = None
    error: str | None = None
    read_error: str | None = None


class CauseGroup(msgspec.Struct, frozen=True):
    # Logs from different compilers may name different releases for one cause; these are all of them.
    causes: list[KnownCause]
    logs: list[TriagedLog]


class Triage(msgspec.Struct, frozen=True):
    # Largest first.
    groups: list[CauseGroup]
    without_failure: list[TriagedLog]
    unreadable: list[TriagedLog]


def find_log_files(paths: Iterable[Path]) -> list[Path]:
    """Expand directories recursively, without hidden entries. A file that is named twice is listed once."""
    files: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise InvalidInputError(f"{path} does not exist.")
        for file in sorted(_walk_files(path)) if path.is_dir() else [path]:
            files.setdefault(file.resolve(), file)
    if not files:
        raise InvalidInputError(
            "The given directories contain no files.", "Pass log files or their directory."
        )
    return list(files.values())


def _walk_files(root_directory: Path) -> Iterator[Path]:
    for directory, directory_names, file_names in os.walk(root_directory):
        directory_names[:] = [name for name in directory_names if not name.startswith(".")]
        paths = (Path(directory, name) for name in file_names if not name.startswith("."))
        yield from filter(Path.is_file, paths)


def triage_logs(files: list[Path], max_workers: int) -> Triage:
    logs = list(chain.from_iterable(_triage_files(files, max_workers)))
    if all(log.read_error for log in logs):
        raise InvalidInputError(logs[0].read_error or "")
    groups: dict[str, CauseGroup] = {}
    for log in logs:
        if log.cause is not None:
            group = groups.setdefault(log.cause.id, CauseGroup([], []))
            group.logs.append(log)
            if log.cause not in group.causes:
                group.causes.append(log.cause)
    return Triage(
        sorted(groups.values(), key=lambda group: (-len(group.logs), group.causes[0].id)),
        [log for log in logs if log.cause is None and not log.read_error],
        [log for log in logs if log.read_error],
    )


def _triage_files(files: list[Path], max_workers: int) -> list[list[TriagedLog]]:
    worker_count = min(max_workers, len(files) // _MIN_FILES_PER_WORKER)
    if worker_count < 2:
        return _collect_results(map(triage_file, files), len(files))
    # The workers are forked by `map`, before the progress display starts its thread.
    with ProcessPoolExecutor(worker_count, multiprocessing.get_context("fork"), _reset_signals) as executor:
        try:
            return _collect_results(executor.map(triage_file, files, chunksize=4), len(files))
        except BaseException:
            executor.terminate_workers()
            raise


def _reset_signals() -> None:
    """Let a worker die silently on the signals that the parent process reports."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def _collect_results(results: Iterator[list[TriagedLog]], total: int) -> list[list[TriagedLog]]:
    collected = []
    with track_task("Reading logs", total) as advance:
        for result in results:
            collected.append(result)
            advance(1)
    return collected


def triage_file(path: Path) -> list[TriagedLog]:
    name = os.fsencode(path).decode(errors="replace")
    try:
        reports = read_logs(path, includes_build_facts=False)
        logs = [_triage_report(f"{name}!{member}", report) for member, report in reports]
    except InvalidInputError as error:
        return [TriagedLog(name=name, read_error=error.message.replace(str(path), name))]
    return logs if len(logs) > 1 else [msgspec.structs.replace(logs[0], name=name)]


def _triage_report(name: str, report: LogReport) -> TriagedLog:
    if not report.failures:
        return TriagedLog(name=name)
    failure = report.failures[0]
    error = failure.diagnostics[0]
    cause = _identify_failure(failure, report)
    return TriagedLog(
        name=name,
        cause=cause or create_signature_cause(error),
        is_known=cause is not None,
        line=failure.line,
        error=f"{error.location}: {error.message}".removeprefix(": ")[:1000],
    )


def _identify_failure(failure: LogFailure, report: LogReport) -> KnownCause | None:
    if external := failure.external_cause:
        title, hint = _EXTERNAL_CAUSES[external.kind]
        return KnownCause(external.kind, title, None, hint, None)
    error = failure.diagnostics[0]
    if failure.check and failure.check.errors:
        error = msgspec.structs.replace(error, notes=tuple(failure.check.errors))
    compiler = None
    # Apple numbers its releases differently from LLVM.
    if (logged := report.compiler) and logged.family in ("gcc", "clang"):
        version = "" if logged.vendor == "apple" else logged.version or ""
        compiler = Compiler("gcc" if logged.family == "gcc" else "clang", version)
    return identify_cause(error, compiler)


def create_signature_cause(error: Diagnostic) -> KnownCause:
    """Return a cause for the errors with the signature of `error`. Its id is the same in every run."""
    signature = compute_signature(error)
    # A linker's message names the package's own files.
    message = (
        re.sub(r"[^\s']*/[^\s':]*", "PATH", signature.message)
        if error.kind == "linker"
        else signature.message
    )
    title = message[:_MAX_TITLE_LENGTH] + (f" [{signature.option}]" if signature.option else "")
    digest = hashlib.sha256(f"{signature.kind} {title}".encode()).hexdigest()
    return KnownCause(f"signature-{digest[:8]}", title, None, "", None)
