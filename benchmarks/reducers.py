"""Runs the reducers that `reduce` is compared with, on every core and without a network."""

import os
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import CORE_COUNT, join_command, run_command

TIMEOUT_SECONDS = float(os.environ.get("BENCH_TIMEOUT", 300))
REDUCERS = os.environ.get("BENCH_REDUCERS", "cvise shrinkray").split()
_WRITE_TIMEOUT_SECONDS = 2
_OFFLINE_PREFIX = ("bwrap", "--dev-bind", "/", "/", "--unshare-net")


class ReducerResult(NamedTuple):
    seconds: float
    size: int

    @property
    def is_timeout(self) -> bool:
        return self.seconds >= TIMEOUT_SECONDS


def run_reducer(name: str, directory: Path, sources: dict[str, str], predicate: str) -> ReducerResult:
    """Reduce `sources`, by file name, for as long as the shell command `predicate` succeeds."""

    def measure_size() -> int:
        return sum((directory / file_name).stat().st_size for file_name in sources)

    directory.mkdir()
    for file_name, text in sources.items():
        (directory / file_name).write_text(text)
    test = directory / "test.sh"
    test.write_text(f"#!/bin/sh\necho >>{join_command(directory / 'runs')}\nexport LC_ALL=C\n{predicate}\n")
    test.chmod(0o755)
    run_command(f"cd {join_command(directory)} && ./test.sh")
    start_time = time.perf_counter()
    with open(directory / "log", "w") as log:
        process = subprocess.Popen(
            [*_OFFLINE_PREFIX, "--die-with-parent", *_build_command(name, test, list(sources))],
            cwd=directory,
            env=os.environ | {"TMPDIR": str(directory)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        assert process.wait(TIMEOUT_SECONDS) == 0, (directory / "log").read_text()[-2000:]
    except subprocess.TimeoutExpired:
        # A reducer truncates a file before it writes a smaller result.
        deadline = time.monotonic() + _WRITE_TIMEOUT_SECONDS
        while not (size := measure_size()) and time.monotonic() < deadline:
            time.sleep(0.01)
        return ReducerResult(TIMEOUT_SECONDS, size)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    seconds = time.perf_counter() - start_time
    # C-Vise exits with 0 if the test rejects its input.
    assert (directory / "runs").stat().st_size > 2, (directory / "log").read_text()[-2000:]
    return ReducerResult(seconds, measure_size())


def _build_command(name: str, test: Path, file_names: Sequence[str]) -> list[str]:
    if name == "shrinkray":
        options = [f"--parallelism={CORE_COUNT}", "--ui=basic", "--no-llm", "--no-history"]
        return [
            "shrinkray",
            *options,
            "--input-type=basename",
            "--trivial-is-not-error",
            str(test),
            *file_names,
        ]
    language_options = ["--not-c"] if file_names[0].endswith(".rs") else []
    return ["cvise", "--n", str(CORE_COUNT), "--tidy", *language_options, str(test), *file_names]
