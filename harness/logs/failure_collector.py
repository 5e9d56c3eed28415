"""Decides which of the steps that printed errors failed the build, and merges repeated failures."""

import re
from itertools import islice

from harness.logs import units
from harness.logs.blocks import BlockHistory, LogBlock
from harness.logs.failures import create_failure
from harness.logs.lookup import CommandLookup
from harness.logs.markers import LEADING_REPORT, SUCCESS_PHRASES
from harness.logs.model import LogFailure
from harness.logs.steps import LogStep, get_error_key

MAX_FAILURES = 1000
# The amount of text that is searched for a success message after errors that no build tool confirmed.
MAX_CONFIRMATION_BYTES = 16 * 1024 * 1024
_FAILURE_MESSAGE = (
    rb"\*\*\* \[|FAILED|[Ee]xit(?:ed with)?(?: code| status)?:? '?[1-9]|Bad exit status|ERROR: "
    rb"|[Bb]uild failed|errors occurred|configure: error|Failed to build|could not compile|status 'error'"
    rb"|error: command"
)
_EXPECTED_PANIC = rb"(?m)test (\S+) - should panic \.\.\. (?!\S*FAILED)"
# A build script panics with one of these to propagate the failure of a compiler that it ran.
_RELAY_MESSAGES = (
    "command did not execute successfully",
    "Internal error occurred: Command",
    "build script failed",
)


class FailureCollector:
    def __init__(self, history: BlockHistory) -> None:
        self.history = history
        self.failures: list[LogFailure] = []
        # The lines of errors after which the build continued.
        self.tolerated_lines: list[int] = []
        self.is_full = False
        self._failures_by_error: dict[tuple[object, ...], list[LogFailure]] = {}
        # No build tool confirmed these, so the next success or failure message decides.
        self._unconfirmed: list[LogFailure] = []
        self._confirmed_to_line = 0
        self._confirmation_bytes = 0
        # Failures of kind "other", which are reported only if nothing more specific explains them.
        self._fallbacks: list[LogFailure] = []
        self._has_job_failed = False
        self._possible_probe_ids: set[int] = set()
        self._expected_panics: set[str] = set()

    def add_step(self, step: LogStep, lookup: CommandLookup) -> None:
        marker = step.marker
        if len(self.failures) >= MAX_FAILURES:
            self.is_full = True
            return
        if marker is None and not step.has_toolchain_error:
            return
        if (marker is not None and marker.role == "ignored") or _is_probe_step(step):
            if step.has_toolchain_error:
                self.tolerated_lines.append(step.line)
            return
        is_confirmed = marker is not None and marker.role != "job-failure"
        follows_configure_failure = bool(self.failures) and self.failures[-1].kind == "configure"
        if follows_configure_failure and not is_confirmed and not _is_configure_step(step):
            # Package builders print all of config.log after a failed configure step.
            return
        if not step.has_toolchain_error and step.command is None and len(self._fallbacks) >= MAX_FAILURES:
            return
        failure = create_failure(step, lookup)
        if failure.kind == "other":
            self._fallbacks.append(failure)
            self._has_job_failed |= marker is not None and marker.is_final
        elif not step.errors and any(failure.output in (None, each.output) for each in self.failures):
            # A replay of a step's last lines can contain its summary without its errors.
            return
        elif not self._merge_repetition(failure):
            self.failures.append(failure)
            if not is_confirmed and units.is_possible_probe(failure.source):
                self._possible_probe_ids.add(id(failure))
            if marker is None:
                self._unconfirmed.append(failure)
                self._confirmed_to_line = min(self._confirmed_to_line, failure.line - 1)

    def _merge_repetition(self, failure: LogFailure) -> bool:
        """Merge `failure` into an earlier copy: Nix, buildx, BitBake, Cargo and pip replay failed steps."""
        keys = list(map(get_error_key, failure.diagnostics))
        for earlier in self._failures_by_error.get(keys[0], ()):
            names = (earlier.source, failure.source), (earlier.output, failure.output)
            if any(first and second and first != second for first, second in names):
                continue
            if failure.kind in ("memory", "driver") and earlier.argv != failure.argv:
                continue
            earlier.repeats += 1
            earlier.source = earlier.source or failure.source
            earlier.output = earlier.output or failure.output
            if failure.argv is not None and (earlier.argv is None or earlier.incomplete):
                earlier.argv, earlier.incomplete = failure.argv, failure.incomplete
                earlier.directory, earlier.command_line = failure.directory, failure.command_line
            return True
        for key in set(keys):
            self._failures_by_error.setdefault(key, []).append(failure)
        return False

    def resolve_unconfirmed(self) -> None:
        """Confirm or discard unconfirmed failures by the text that has been read since."""
        for block in self.history.blocks:
            is_new = block.last_line > self._confirmed_to_line
            if self._unconfirmed and is_new and self._confirmation_bytes < MAX_CONFIRMATION_BYTES:
                self._confirmation_bytes += len(block.data)
                self._resolve_by_block(block)
        self._confirmed_to_line = self.history.last_line

    def _resolve_by_block(self, block: LogBlock) -> None:
        data = block.data
        if b"should panic" in data:
            names = re.findall(_EXPECTED_PANIC, data)
            self._expected_panics.update(name.decode(errors="replace") for name in names)
        messages = [(data.rfind(phrase), True) for phrase in SUCCESS_PHRASES if phrase in data]
        messages += [(match.start(), False) for match in re.finditer(_FAILURE_MESSAGE, data)]
        line, counted_offset = block.first_line, 0
        for offset, is_success in sorted(messages):
            line += data.count(b"\n", counted_offset, offset)
            counted_offset = offset
            resolved = [failure for failure in self._unconfirmed if failure.line < line]
            self._unconfirmed = [failure for failure in self._unconfirmed if failure.line >= line]
            if is_success:
                for failure in resolved:
                    self._discard_failure(failure)

    def _discard_failure(self, failure: LogFailure) -> None:
        self.tolerated_lines.append(failure.line)
        self._possible_probe_ids.discard(id(failure))
        self.failures = [other for other in self.failures if other is not failure]
        for key in map(get_error_key, failure.diagnostics):
            self._failures_by_error[key] = [
                other for other in self._failures_by_error[key] if other is not failure
            ]

    def finish(self) -> list[LogFailure]:
        self.resolve_unconfirmed()
        failures = [failure for failure in self.failures if not self._is_expected_panic(failure)]
        if not failures:
            return self._select_fallbacks()
        root_failures = [
            each
            for each in failures
            if not _is_relay_panic(each) and id(each) not in self._possible_probe_ids
        ]
        failures = root_failures or failures
        # Interleaved output can garble a unit's errors, but not make's marker.
        reported = {failure.output for failure in failures} | {failure.source for failure in failures}
        first_line = min(failure.line for failure in failures)
        for failure in self._fallbacks:
            is_new = failure.source not in reported and failure.output not in reported
            if is_new and failure.source and failure.line > first_line:
                reported.add(failure.output)
                failures.append(failure)
        return sorted(failures, key=lambda failure: failure.line)

    def _select_fallbacks(self) -> list[LogFailure]:
        """Return the failures of kind "other" that no success message follows."""
        if not self._fallbacks:
            return []
        searches = (
            self.history.search_backwards(phrase, self.history.last_line) for phrase in SUCCESS_PHRASES
        )
        last_success_line = max((line for search in searches for line, _ in islice(search, 1)), default=0)
        fallbacks = sorted(self._fallbacks, key=lambda failure: failure.line)
        remaining = [failure for failure in fallbacks if failure.line > last_success_line]
        remaining = remaining or (fallbacks if self._has_job_failed else [])
        specific = [each for each in remaining if not LEADING_REPORT.match(each.diagnostics[0].message)]
        return [failure for failure in remaining if failure.source is not None] or (specific or remaining)[:1]

    def _is_expected_panic(self, failure: LogFailure) -> bool:
        return failure.kind == "panic" and failure.diagnostics[0].function in self._expected_panics


def _is_configure_step(step: LogStep) -> bool:
    return any(error.kind == "configure" for error in step.errors)


def _is_probe_step(step: LogStep) -> bool:
    paths = [
        step.unit,
        step.target,
        *(path for error in step.errors[:1] for path in (error.file, error.unit)),
    ]
    return not _is_configure_step(step) and any(map(units.is_probe, paths))


def _is_relay_panic(failure: LogFailure) -> bool:
    return failure.kind == "panic" and any(text in failure.diagnostics[0].message for text in _RELAY_MESSAGES)
