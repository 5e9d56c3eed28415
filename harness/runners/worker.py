"""A running `build.sh serve`, which executes one step at a time, and the protocols that runners implement."""

import os
import re
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import msgspec

from harness.errors import UnavailableError
from harness.jobs.model import BUILD_DIRECTORY, BUSYBOX, JOB_DIRECTORY, WORK_DIRECTORY, Job, Limit, Step
from harness.recipe.model import Limits
from harness.sources.mounts import Mount

STDOUT, STDERR = 1, 2
SHELL_COMMAND = (BUSYBOX, "sh", f"{JOB_DIRECTORY}/build.sh", "shell")
SERVE_COMMAND = (BUSYBOX, "sh", f"{JOB_DIRECTORY}/build.sh", "serve", "/tmp/.xrepro-step")
_POLL_INTERVAL_SECONDS = 0.05
# A program that allocates 2 GiB/s exceeds its memory limit by at most an eighth between two watchdog checks.
_WATCHDOG_BYTES_PER_SECOND = 16 << 30
_MAX_WATCHDOG_INTERVAL_SECONDS = 0.25
_STARTUP_TIMEOUT_SECONDS = 60
# The bytes retained of each stream of a step that exceeds a limit.
_TRUNCATED_OUTPUT_SIZE = 256 << 10
_MAX_STATUS_LINE_LENGTH = 4096


class Channel(Protocol):
    def send(self, data: bytes) -> None: ...

    def receive(self, timeout: float) -> list[tuple[int, bytes]] | None:
        """Return the chunks received on STDOUT and STDERR, or None after the worker has exited."""

    def find_exceeded_limit(self) -> Limit | None:
        """Check the limits that the kernel does not enforce."""

    def close(self) -> None:
        """Kill all processes of the worker, and wait until they have exited."""


class SessionDirectories(msgspec.Struct, frozen=True):
    """The host directories of a session."""

    work: Path
    build: Path
    job: Path
    # Read-only, with targets relative to the work tree.
    mounts: list[Mount]
    is_work_writable: bool = True


def list_mounts(job: Job, directories: SessionDirectories, temporary_directory: Path) -> list[Mount]:
    """Return all bind mounts of a worker, in mount order."""
    sdk_path = job.local_toolchain.path if job.local_toolchain else None
    return [
        Mount(temporary_directory, "/tmp", writable=True),
        *([Mount(Path(sdk_path), sdk_path)] if sdk_path else []),
        Mount(directories.job, JOB_DIRECTORY),
        Mount(directories.build, BUILD_DIRECTORY, writable=True),
        Mount(directories.work, WORK_DIRECTORY, writable=directories.is_work_writable),
        *(Mount(mount.source, f"{WORK_DIRECTORY}/{mount.target}") for mount in directories.mounts),
    ]


class Environment(Protocol):
    """A job's root file system, prepared for one runner."""

    def start_worker(
        self, directories: SessionDirectories, temporary_directory: Path, limits: Limits
    ) -> Channel: ...

    def run_interactive_shell(
        self, directories: SessionDirectories, temporary_directory: Path, limits: Limits
    ) -> None:
        """Attach the user's terminal to `build.sh shell` until it exits."""

    def normalize_paths(self, output: str, directories: SessionDirectories) -> str:
        """Replace host paths in `output` with the paths that the other runners show."""


class Runner(Protocol):
    name: str
    # If false, the work tree is copied.
    supports_mounts: bool

    def prepare_environment(self, job: Job) -> Environment: ...


_open_channels: set[Channel] = set()
# One event for each channel that is being opened.
_pending_starts: set[threading.Event] = set()
_stop_requested = threading.Event()


def stop_all_workers() -> None:
    """Wait for workers that other threads are starting: the engine keeps a container that never started."""
    _stop_requested.set()
    for start in list(_pending_starts):
        start.wait(_STARTUP_TIMEOUT_SECONDS)
    for channel in list(_open_channels):
        channel.close()


def _open_channel(create_channel: Callable[[], Channel]) -> Channel:
    start = threading.Event()
    _pending_starts.add(start)
    try:
        if _stop_requested.is_set():
            raise UnavailableError("The runner has been stopped.")
        channel = create_channel()
        _open_channels.add(channel)
        return channel
    finally:
        start.set()
        _pending_starts.discard(start)


class Worker:
    def __init__(self, create_channel: Callable[[], Channel], limits: Limits) -> None:
        self.channel = _open_channel(create_channel)
        self.limits = limits
        self.usable = True
        self.counters = {"oom_kill": 0, "max": 0}
        # Wait for start-up here, so that it does not count toward the timeout of a step.
        handshake = self._execute_line(":", _STARTUP_TIMEOUT_SECONDS, use_watchdog=False)
        if handshake.failed:
            self.close()
            raise UnavailableError(f"The runner did not start: {handshake.stderr.strip()[-500:]}")

    def close(self) -> None:
        self.usable = False
        self.channel.close()
        _open_channels.discard(self.channel)

    def run_line(self, line: str, timeout: float | None = None) -> Step:
        step = self._execute_line(line, timeout or self.limits.seconds, use_watchdog=True)
        if step.limit is not None:
            self.close()
        return step

    def _execute_line(self, line: str, timeout: float, use_watchdog: bool) -> Step:
        delimiter = os.urandom(12).hex().encode()
        streams = {STDOUT: bytearray(), STDERR: bytearray()}
        start_time = time.perf_counter()
        check_interval = min(self.limits.memory / _WATCHDOG_BYTES_PER_SECOND, _MAX_WATCHDOG_INTERVAL_SECONDS)
        check_interval = max(check_interval, _POLL_INTERVAL_SECONDS)
        next_check_time = start_time + check_interval
        self.channel.send(delimiter + b" " + line.encode(errors="surrogateescape") + b"\n")
        limit: Limit | None = None
        while limit is None:
            chunks = None if _stop_requested.is_set() else self.channel.receive(_POLL_INTERVAL_SECONDS)
            if chunks is None:
                self.close()
                cause = streams[STDERR][-500:].decode(errors="replace").strip()
                raise UnavailableError(f"The runner stopped before the step finished. {cause}".strip())
            for stream, data in chunks:
                streams[stream] += data
            now = time.perf_counter()
            end_offsets = [
                stream.find(b"\n" + delimiter, -_MAX_STATUS_LINE_LENGTH) for stream in streams.values()
            ]
            if min(end_offsets) >= 0 and streams[STDOUT].endswith(b"\n"):
                stdout, stderr = (
                    stream[:end] for stream, end in zip(streams.values(), end_offsets, strict=True)
                )
                status_line = streams[STDOUT][end_offsets[0] :].decode(errors="replace")
                return self._parse_status(status_line, stdout, stderr, now - start_time)
            if sum(map(len, streams.values())) > self.limits.output:
                limit = "output"
            elif now - start_time > timeout:
                limit = "seconds"
            elif use_watchdog and now >= next_check_time:
                limit, next_check_time = self.channel.find_exceeded_limit(), now + check_interval
        stdout, stderr = (stream[:_TRUNCATED_OUTPUT_SIZE] for stream in streams.values())
        return _make_step(
            stdout, stderr, exit_code=None, limit=limit, seconds=time.perf_counter() - start_time
        )

    def _parse_status(self, status_line: str, stdout: bytearray, stderr: bytearray, seconds: float) -> Step:
        values = {name: int(value) for name, value in re.findall(r"(\w+) (\d+)\b", status_line)}
        peak = values.get("peak", 0) << 10
        increased_counters = {
            name for name, previous in self.counters.items() if values.get(name, 0) > previous
        }
        self.counters = {name: values.get(name, 0) for name in self.counters}
        # A peak between two watchdog checks counts too, so that the verdict does not depend on timing.
        if "oom_kill" in increased_counters or peak > self.limits.memory or "max" in increased_counters:
            limit: Limit = "processes" if increased_counters == {"max"} else "memory"
            return _make_step(stdout, stderr, exit_code=None, limit=limit, seconds=seconds, peak_memory=peak)
        if "signal" in values:
            names = {member.value: member.name for member in signal.Signals}
            name = names.get(values["signal"], f"SIG{values['signal']}")
            return _make_step(stdout, stderr, exit_code=None, signal=name, seconds=seconds, peak_memory=peak)
        return _make_step(stdout, stderr, exit_code=values["status"], seconds=seconds, peak_memory=peak)


def _make_step(stdout: bytearray, stderr: bytearray, **fields: object) -> Step:
    output = Step(
        exit_code=None, stdout=stdout.decode(errors="replace"), stderr=stderr.decode(errors="replace")
    )
    return msgspec.structs.replace(output, **fields)
