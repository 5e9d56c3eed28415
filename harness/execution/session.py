"""A running job environment, whose workers execute its steps."""

import base64
import itertools
import posixpath
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from harness.core.concurrency import parallel_map
from harness.core.output_files import Content, write_file, write_file_in_place
from harness.errors import UnavailableError
from harness.execution.commands import JobCommands, StepCommand
from harness.execution.faults import check_step
from harness.execution.script import render_job_files
from harness.execution.tools import get_job_tools
from harness.jobs.model import BUSYBOX, JOB_DIRECTORY, BuildRecord, Job, Step, StepPhase
from harness.runners.templates import format_command_line, quote_argument
from harness.runners.worker import Environment, SessionDirectories, Worker
from harness.sources.mounts import Mount
from harness.sources.worktree import WorkTree

# Limits the number of steps that run at once, across sessions.
StepSemaphore = AbstractContextManager[object]
NO_COMMANDS = JobCommands([], [], False)


class Session:
    """Thread-safe: each running step has its own worker."""

    def __init__(
        self,
        job: Job,
        environment: Environment,
        tree: WorkTree,
        directories: SessionDirectories,
        commands: JobCommands,
        semaphore: StepSemaphore,
    ) -> None:
        self.job = job
        self.environment = environment
        self.tree = tree
        self.directories = directories
        self.commands = commands
        self.tools = get_job_tools(job)
        # For a job with `build`: the result of the build, and the tree before it ran.
        self.build_record: BuildRecord | None = None
        self.source_tree = tree
        self._semaphore = semaphore
        self._idle_workers: list[Worker] = []
        self._workers: list[Worker] = []
        self._directory_numbers = itertools.count()
        self._closed = threading.Event()
        self.write_job_files(render_job_files(job, self.tools, commands), write_file_in_place)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def run_step(self, command: StepCommand) -> Step:
        """Raise UnavailableError if the host causes the step to fail."""
        return self._run_checked(command.name, command.phase, command.argv, command.directory, command.source)

    def run_command(self, argv: Iterable[str], directory: str = ".") -> Step:
        """Run any command as a step, in a directory of the work tree."""
        argv = tuple(argv)
        line = f"xrepro_enter {quote_argument(directory)} && xrepro_exec {format_command_line(argv)}"
        return self._run_checked(line, "other", argv, directory)

    def write_input(self, name: str, content: str | bytes) -> str:
        """Create a read-only file, and return its path inside the environment."""
        self.write_job_files({f"inputs/{name}": content})
        return f"{JOB_DIRECTORY}/inputs/{name}"

    def read_file(self, path: str, directory: str = ".") -> bytes | None:
        """Read from inside the environment, where a symlink cannot lead to a file of the host."""
        step = self.run_command([BUSYBOX, "base64", "--", path], directory)
        return None if step.failed else base64.b64decode(step.stdout)

    def make_temporary_directory(self) -> Path:
        directory = self.directories.job.parent / f"tmp-{next(self._directory_numbers)}"
        directory.mkdir()
        return directory

    def run_shell_line(self, line: str, timeout: float | None = None) -> Step:
        """Evaluate `line` in build.sh. The caller checks the result. `timeout` replaces the job's time limit."""
        with self._semaphore:
            if self._closed.is_set():
                raise UnavailableError("The session has been closed.")
            worker = self._acquire_worker()
            step = worker.run_line(line, timeout)
            (self._idle_workers.append if worker.usable else self._workers.remove)(worker)
        stdout, stderr = (
            self.environment.normalize_paths(output, self.directories)
            for output in (step.stdout, step.stderr)
        )
        return replace(step, stdout=stdout, stderr=stderr)

    def close(self) -> None:
        self._closed.set()
        parallel_map(Worker.close, list(self._workers), len(self._workers))

    def write_job_files(
        self, files: Mapping[str, Content], write: Callable[[Path, Content], None] = write_file
    ) -> None:
        for directory in {posixpath.dirname(name) for name in files}:
            (self.directories.job / directory).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            write(self.directories.job / name, content)

    def _acquire_worker(self) -> Worker:
        with suppress(IndexError):
            return self._idle_workers.pop()
        directory, limits = self.make_temporary_directory(), self.job.limits
        worker = Worker(lambda: self.environment.start_worker(self.directories, directory, limits), limits)
        self._workers.append(worker)
        return worker

    def _run_checked(
        self, line: str, phase: StepPhase, argv: tuple[str, ...], directory: str, source: str | None = None
    ) -> Step:
        step = replace(self.run_shell_line(line), phase=phase, source=source, argv=argv, directory=directory)
        return check_step(step, self.directories.build)


def create_directories(scratch: Path, work: Path, mounts: Iterable[Mount] = ()) -> SessionDirectories:
    (scratch / "build").mkdir()
    return SessionDirectories(work, scratch / "build", scratch / "job", list(mounts))
