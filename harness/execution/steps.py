"""Runs all steps of a job."""

import os
import re

from msgspec.structs import replace

from harness.compilers.arguments import parse_arguments
from harness.compilers.invocation import get_last_phase
from harness.core import progress
from harness.core.concurrency import parallel_map
from harness.diagnostics.parser import strip_ansi_codes
from harness.errors import InvalidInputError, UnavailableError
from harness.execution.commands import StepCommand
from harness.execution.session import Session
from harness.jobs.model import BUILD_DIRECTORY, Outcome, Step

_EMULATION_NOTE = "The build runs programs that it compiles, so they ran under qemu, as in a native build."


def execute_job(session: Session, runner: str, max_workers: int, identity: str | None = None) -> Outcome:
    """`identity` is the compiler's `--version` output, if that is already known."""
    commands, record = session.commands, session.build_record
    recorded_steps = record.unit_steps if record else [None] * len(commands.units)
    with progress.track_task("Compiling", len(commands.units), "units") as advance:

        def run_unit(index: int) -> Step:
            if index == len(commands.units):
                return identify_compiler(session)
            step = _run_or_reuse_unit(session, commands.units[index], recorded_steps[index])
            advance(1)
            return step

        # The first idle worker identifies the compiler. That takes less time than starting another worker.
        worker_count = 1 if commands.is_sequential else min(max_workers, len(commands.units))
        steps = parallel_map(run_unit, range(len(commands.units) + (identity is None)), worker_count)
    if identity is None:
        identity = steps.pop().stdout
    if record:
        steps = [*record.steps[:1], *steps, *filter(None, record.passed_steps), *record.steps[1:]]
        settings = record.plan.settings
        expects_units = settings.system != "cargo" and settings.skipped_phase != "generate"
        if expects_units and not record.units and not any(step.failed for step in steps):
            raise UnavailableError(
                "The build succeeded without compiling anything with the recipe's compiler.",
                "Check 'build.targets', and that the build uses $CC and $CXX.",
            )
    for command in commands.final_steps:
        if not any(step.failed for step in steps):
            steps.append(session.run_step(command))
    script = (session.directories.job / "build.sh").read_text()
    notes = (_EMULATION_NOTE,) if record and record.plan.emulated_from else ()
    return Outcome(runner, identity, tuple(steps), script, notes)


def identify_compiler(session: Session) -> Step:
    step = session.run_shell_line("identify")
    if step.failed:
        cause = step.stderr.strip()[-500:] or f"it reached the limit on {step.limit}"
        raise UnavailableError(f"The compiler does not start: {cause}")
    return step


def _run_or_reuse_unit(session: Session, command: StepCommand, recorded: Step | None) -> Step:
    """`recorded` is the command's result during the build, which need not be repeated straight after it."""
    record = session.build_record
    if recorded and record and not record.is_cached and not session.commands.final_steps:
        return replace(recorded, argv=command.argv)
    step = session.run_step(command)
    # The build may have deleted an input afterwards, as make does with an intermediate file.
    if recorded and _find_missing_files(step) - _find_missing_files(recorded):
        return replace(recorded, argv=command.argv)
    if not step.failed:
        _require_output(session, command)
    return step


def _find_missing_files(step: Step) -> set[str]:
    return set(re.findall(r"(?im)^.*(?:no such file|file not found).*$", strip_ansi_codes(step.stderr)))


def _require_output(session: Session, command: StepCommand) -> None:
    """A driver that does not recognize a suffix only warns, and exits with 0."""
    if command.output is None or command.language in ("rust", "cargo"):
        return
    path = session.directories.build / command.output.removeprefix(f"{BUILD_DIRECTORY}/")
    if os.path.lexists(path) or os.path.lexists(f"{path}.exe"):
        return
    if get_last_phase(parse_arguments(command.argv)) not in ("check", "preprocess"):
        raise InvalidInputError(
            f"The compiler exited with 0 without compiling '{command.source}': it wrote no output file.",
            "If the compiler does not recognize the suffix, add a language option such as `-x c++` to 'flags'.",
        )
