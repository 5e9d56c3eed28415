"""Runs a project's own build system, and turns the compiler commands that it issues into units."""

import os
import posixpath
import stat
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from harness.buildsystems.environment import create_build_environment
from harness.buildsystems.interception import (
    BUILD_LOG,
    INTERCEPTION_DIRECTORY,
    InterceptedCommand,
    find_failed_check,
    list_named_units,
    read_commands,
    to_tree_path,
)
from harness.buildsystems.planning import BUILD_SYSTEMS, CANNOT_RUN_TARGET_PROGRAM
from harness.cache.store import get_store, remove_tree
from harness.core import progress
from harness.diagnostics.parser import strip_ansi_codes
from harness.errors import MissingUnitError
from harness.execution.faults import check_step
from harness.execution.script import render_job_files
from harness.execution.session import NO_COMMANDS, Session, StepSemaphore, create_directories
from harness.jobs.model import BUILD_DIRECTORY, WORK_DIRECTORY, BuildPlan, BuildRecord, Job, Step, StepPhase
from harness.recipe.model import Unit
from harness.runners.worker import Environment
from harness.sources.scanner import is_glob
from harness.sources.worktree import WorkTree

# The length of the end of a file that is read, and of the end of a failed step's output that is kept.
_MAX_READ_BYTES = 256 << 20
_MAX_OUTPUT_LENGTH = 256 << 10


def run_build(
    job: Job, environment: Environment, tree: WorkTree, work: Path, semaphore: StepSemaphore, job_count: int
) -> BuildRecord:
    """Build a copy of `tree` in `work`, starting over with a slower strategy where a faster one falls short."""
    plan = job.build
    assert plan is not None
    # The limits are for one compiler, and the build runs `job_count` of them.
    limits = replace(
        job.limits, memory=job.limits.memory * job_count, processes=job.limits.processes * job_count
    )
    while True:
        remove_tree(work)
        tree.copy_to(work)
        with get_store().open_scratch_directory() as scratch:
            directories = create_directories(scratch, work)
            attempt_job = replace(job, build=plan, limits=limits)
            with Session(attempt_job, environment, tree, directories, NO_COMMANDS, semaphore) as session:
                result = _BuildAttempt(session, plan, job_count).run_phases()
        if isinstance(result, BuildRecord):
            return result
        plan = result


def resume_build(session: Session, job_count: int) -> BuildRecord:
    """Continue the whole build of a writable session incrementally, without configuring again."""
    plan = session.job.build
    assert plan is not None and not plan.selection
    record = _BuildAttempt(session, replace(plan, retries_emulated=False), job_count).run_generate(())
    assert isinstance(record, BuildRecord)
    return record


class _BuildAttempt:
    def __init__(self, session: Session, plan: BuildPlan, job_count: int) -> None:
        self.session = session
        self.plan = plan
        self.job_count = job_count
        self.built_tree = WorkTree({".": session.directories.work}, {})
        request = session.job.toolchain.request
        self.may_retry_emulated = plan.retries_emulated and request.target != request.host

    def run_phases(self) -> BuildRecord | BuildPlan:
        """Return the result, or the plan for another attempt."""
        configure = self.run_script("configure")
        if configure.failed:
            if self.plan.emulated_from != "configure" and self.requires_emulation(configure.stderr[-2000:]):
                return replace(self.plan, emulated_from="configure")
            configure = replace(configure, check=find_failed_check(self.read_file, configure.stderr))
            return BuildRecord(plan=self.plan, steps=(configure,))
        steps = (replace(configure, stderr=""),)
        if self.plan.settings.skipped_phase == "generate":
            return BuildRecord(plan=self.plan, steps=steps)
        if self.plan.use_stubs:
            self.narrow_build_to_selection()
        return self.run_generate(steps)

    def run_generate(self, steps: tuple[Step, ...]) -> BuildRecord | BuildPlan:
        """Run the build step of a configured tree, after `steps`."""
        generate = self.run_script("generate")
        commands = [command for command in read_commands(self.read_file) if to_tree_path(command.directory)]
        if self.plan.selection:
            selected, missing = self.select_commands(commands)
            is_truncated = self.read_file(f"{INTERCEPTION_DIRECTORY}/stopped").startswith(b"placeholder")
            if not missing and (list_named_units(self.plan) or not is_truncated):
                return self.create_record(steps, selected, is_replayable=True)
            if self.plan.use_stubs and (generate.failed or self.plan.selection_script):
                return replace(self.plan, use_stubs=False, selection_script=None)
            if not generate.failed:
                raise MissingUnitError(
                    f"The build completes without compiling the unit '{missing[0]}'.",
                    "Check its path from the root of the work tree, and 'build.options' and 'build.targets'.",
                )
        passed = [(command, source) for command in commands if (source := self.get_compiled_source(command))]
        if not generate.failed:
            return self.create_record(steps, passed, is_replayable=False)
        if self.plan.emulated_from is None and self.requires_emulation(generate.stderr):
            return replace(self.plan, emulated_from="generate")
        failed = [] if generate.limit else self.list_failed_commands(commands)
        record = self.create_record(
            steps if failed else (*steps, generate), failed, is_replayable=bool(failed)
        )
        passed_record = self.create_record((), passed, is_replayable=False)
        return replace(record, passed_units=passed_record.units, passed_steps=passed_record.unit_steps)

    def run_script(self, phase: StepPhase) -> Step:
        with progress.track_task("Configuring" if phase == "configure" else "Building", 0):
            step = self.session.run_shell_line(
                f"export XREPRO_JOBS={self.job_count}; {phase} >{BUILD_LOG} 2>&1"
            )
        output = self.read_file(BUILD_LOG)[-_MAX_OUTPUT_LENGTH:].decode(errors="replace")
        step = replace(step, phase=phase, argv=("build.sh", phase), directory=self.plan.settings.directory)
        return check_step(replace(step, stderr=output + step.stderr), self.session.directories.build)

    def requires_emulation(self, output: str) -> bool:
        return self.may_retry_emulated and CANNOT_RUN_TARGET_PROGRAM.search(output) is not None

    def narrow_build_to_selection(self) -> None:
        """Build only the prerequisites of the selected units, if the build system can name all of them."""
        session = self.session
        matched_patterns: set[str] = set()
        match_patterns = self.create_matcher()

        def is_selected(path: str) -> bool:
            patterns = match_patterns(to_tree_path(path) or "")
            matched_patterns.update(patterns)
            return bool(patterns)

        context = create_build_environment(session.job, session.tools).context
        system = BUILD_SYSTEMS[self.plan.settings.system]
        script = system.create_selection_script(context, is_selected, self.read_file)
        if script and matched_patterns == set(self.plan.selection):
            self.plan = replace(self.plan, selection_script=script)
            session.write_job_files(
                render_job_files(replace(session.job, build=self.plan), session.tools, NO_COMMANDS)
            )

    def create_matcher(self) -> Callable[[str], list[str]]:
        """Return a function from the path of a source to the entries of the selection that match it."""
        tree = self.built_tree
        patterns_by_path: dict[str | None, list[str]] = {}
        generated_paths = []
        for pattern in self.plan.selection:
            paths = tree.glob(pattern)
            for path in paths:
                patterns_by_path.setdefault(tree.resolve_path(path), []).append(pattern)
            if not paths and not is_glob(pattern):
                generated_paths.append(pattern)

        @cache
        def match_patterns(path: str) -> list[str]:
            suffix_matches = [name for name in generated_paths if f"/{path}".endswith(f"/{name}")]
            return patterns_by_path.get(tree.resolve_path(path), []) + suffix_matches

        return match_patterns

    def select_commands(
        self, commands: Sequence[InterceptedCommand]
    ) -> tuple[list[tuple[InterceptedCommand, str]], list[str]]:
        """Return the selected commands with their sources, and the entries of the selection that have none."""
        match_patterns = self.create_matcher()
        selected = []
        matched_patterns: set[str] = set()
        for command in commands:
            is_dependency_scan = command.invocation.last_phase == "preprocess" and not command.exit_code
            sources = [] if is_dependency_scan else list(filter(match_patterns, command.list_sources()))
            if sources:
                selected.append((command, sources[0]))
                matched_patterns.update(pattern for source in sources for pattern in match_patterns(source))
        # A parallel build starts its commands in no fixed order.
        selected.sort(
            key=lambda pair: (
                self.plan.selection.index(match_patterns(pair[1])[0]),
                pair[1],
                pair[0].arguments,
            )
        )
        return selected, [pattern for pattern in self.plan.selection if pattern not in matched_patterns]

    def get_compiled_source(self, command: InterceptedCommand) -> str | None:
        """Return the source of a successful compilation. A probe's source no longer exists."""
        if command.exit_code != 0 or command.invocation.last_phase == "preprocess":
            return None
        return next(filter(self.built_tree.get_file, command.list_sources()), None)

    def list_failed_commands(
        self, commands: Sequence[InterceptedCommand]
    ) -> list[tuple[InterceptedCommand, str]]:
        """Return the failed commands whose errors the build printed. It hides those of its probes."""
        output = strip_ansi_codes(self.read_file(BUILD_LOG).decode(errors="replace"))
        failed = []
        for command in commands:
            lines = strip_ansi_codes(command.stderr).splitlines()
            if command.exit_code and lines and all(line in output for line in (lines[0], lines[-1])):
                failed.append((command, next(iter(command.list_sources()), "")))
        return failed

    def create_record(
        self, steps: tuple[Step, ...], commands: Sequence[tuple[InterceptedCommand, str]], is_replayable: bool
    ) -> BuildRecord:
        results: dict[Unit, Step | None] = {}
        for command, source in commands:
            directory = to_tree_path(command.directory) or "."
            unit = Unit(source, command.language, (), command.arguments, directory, "the build")
            step = None
            if command.exit_code is not None:
                step = Step(
                    phase="compile" if source or not command.invocation.links else "link",
                    source=source or None,
                    argv=(*self.session.tools.drivers[command.language], *command.arguments),
                    directory=directory,
                    exit_code=command.exit_code,
                    stderr=command.stderr,
                )
                check_step(step, self.session.directories.build)
            results[unit] = step
        return BuildRecord(
            plan=self.plan,
            steps=steps,
            units=tuple(results),
            unit_steps=tuple(results.values()),
            is_replayable=is_replayable,
        )

    def read_file(self, path: str) -> bytes:
        """Read a file that the build wrote. No step is running, so a symlink cannot appear after the check."""
        directories = self.session.directories
        is_in_tree = path.startswith(f"{WORK_DIRECTORY}/")
        root, prefix = (
            (directories.work, WORK_DIRECTORY) if is_in_tree else (directories.build, BUILD_DIRECTORY)
        )
        host_path = os.path.realpath(root / posixpath.relpath(path, prefix))
        try:
            status = os.stat(host_path)
            if not host_path.startswith(f"{root}/") or not stat.S_ISREG(status.st_mode):
                return b""
            with open(host_path, "rb") as file:
                file.seek(max(0, status.st_size - _MAX_READ_BYTES))
                return file.read()
        except OSError:
            return b""
