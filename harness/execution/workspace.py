"""Opens a session on a job's work tree, after its patches, `prepare` commands and `build`."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from harness.cache.store import get_store
from harness.core.concurrency import run_concurrently
from harness.errors import InvalidInputError, UnavailableError
from harness.execution.cache_keys import compute_build_key, compute_prepared_key
from harness.execution.commands import JobCommands, build_commands
from harness.execution.script import AMBIGUOUS_PATCH_MESSAGE
from harness.execution.session import NO_COMMANDS, Session, StepSemaphore, create_directories
from harness.execution.tools import get_job_tools
from harness.jobs.model import BuildRecord, Job
from harness.runners.worker import Environment, Runner
from harness.sources.scanner import SourceScanner
from harness.sources.worktree import WorkTree
lazy from harness.execution.build import run_build
lazy from harness.sources.crates import CARGO_HOME

_RECORD_FILE = "record.json"


# Where steps may write in the work tree. `writable` copies all of it, and `top-level` the files in its root.
type TreeAccess = Literal["writable", "top-level", "read-only"]


class SessionOptions(msgspec.Struct, frozen=True):
    semaphore: StepSemaphore
    # The parallelism of a project's build.
    job_count: int = 1
    access: TreeAccess = "top-level"
    # Run the job's `build` even if its result is cached.
    rebuilds: bool = False


@contextmanager
def open_session(job: Job, runner: Runner, options: SessionOptions) -> Iterator[Session]:
    if job.build and not runner.supports_mounts:
        raise UnavailableError(
            "A recipe with 'build' runs only inside its root file system.",
            "Use the sandbox or Docker runner.",
        )
    job = SourceScanner().scan_job(job)
    environment, tree = run_concurrently(
        lambda: runner.prepare_environment(job), lambda: WorkTree.from_job(job)
    )
    with get_store().open_scratch_directory() as scratch:
        work = scratch / "work"
        if job.patches or job.prepare:
            # On the host, the files that `prepare` writes refer to this session's directories.
            key = compute_prepared_key(job) if runner.supports_mounts else None
            destination = scratch / "prepared" if runner.supports_mounts else work
            tree = _load_or_prepare(job, environment, tree, key, destination, options.semaphore)
        source_tree, record = tree, None
        if job.build:
            tree, record = _load_or_build(job, environment, tree, scratch / "built", options)
            job = replace(job, build=record.plan, units=record.units)
        commands = build_commands(job, get_job_tools(job), tree)
        writable_directories = _list_writable_directories(commands, tree)
        mounts = []
        is_mounted_whole = (
            options.access == "read-only"
            and runner.supports_mounts
            and tree.is_single_directory
            and not writable_directories
        )
        if is_mounted_whole:
            work = tree.layers["."]
        elif runner.supports_mounts and options.access != "writable":
            mounts = tree.materialize(work, writable_directories)
        elif not work.exists():
            tree.copy_to(work, writable_directories)
        directories = replace(
            create_directories(scratch, work, mounts), is_work_writable=not is_mounted_whole
        )
        with Session(job, environment, tree, directories, commands, options.semaphore) as session:
            session.source_tree, session.build_record = source_tree, record
            yield session


def _list_writable_directories(commands: JobCommands, tree: WorkTree) -> set[str]:
    directories = {
        directory
        for directory in {unit.directory for unit in commands.units}
        if not tree.has_directory(directory)
    }
    for unit in commands.units:
        if unit.language == "cargo":
            directories |= {posixpath.dirname(unit.source or "") or ".", CARGO_HOME}
    return directories


def _load_or_prepare(
    job: Job,
    environment: Environment,
    tree: WorkTree,
    key: str | None,
    destination: Path,
    semaphore: StepSemaphore,
) -> WorkTree:
    """Without `key`, prepare the tree in `destination` instead of the cache."""

    def prepare(work: Path) -> Path:
        tree.copy_to(work)
        with (
            get_store().open_scratch_directory() as scratch,
            Session(
                job, environment, tree, create_directories(scratch, work), NO_COMMANDS, semaphore
            ) as session,
        ):
            step = session.run_shell_line("prepare")
        if step.failed and AMBIGUOUS_PATCH_MESSAGE in step.stderr:
            raise InvalidInputError(
                step.stderr.strip(), "Write the patch's paths relative to the work tree, as in a/SOURCE/FILE."
            )
        if step.failed:
            status = (
                f"reached the limit on {step.limit}"
                if step.limit
                else f"failed with exit code {step.exit_code}"
            )
            output = "\n".join((step.stdout + step.stderr).splitlines()[-20:])[-4000:]
            raise UnavailableError(f"A patch or a `prepare` command {status}:\n{output}")
        return work

    return WorkTree(
        {".": get_store().get_or_build("prepared", key, prepare) if key else prepare(destination)}, {}
    )


def _load_or_build(
    job: Job, environment: Environment, tree: WorkTree, destination: Path, options: SessionOptions
) -> tuple[WorkTree, BuildRecord]:
    """Cache the built tree if it has commands to replay. Any other build would be a cached verdict."""
    key = compute_build_key(job)
    entry = get_store().lease_entry("prepared", key) if key else None
    if entry and entry.exists() and not options.rebuilds:
        record = msgspec.json.decode((entry / _RECORD_FILE).read_bytes(), type=BuildRecord)
        return WorkTree({".": entry / "work"}, {}), replace(record, is_cached=True)
    destination.mkdir()
    record = run_build(job, environment, tree, destination / "work", options.semaphore, options.job_count)
    if key and record.is_replayable:
        (destination / _RECORD_FILE).write_bytes(msgspec.json.encode(record))
        entry = get_store().get_or_build("prepared", key, destination.rename)
        # The rename does not happen if the entry already exists.
        destination = destination if destination.exists() else entry
    return WorkTree({".": destination / "work"}, {}), record
