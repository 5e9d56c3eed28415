"""A recipe's commands, run directly on the host as a baseline."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness.execution.executor import Executor
from harness.execution.session import Session
from harness.jobs.model import BUSYBOX, XREPRO_ROOT
from harness.recipe.loader import load_recipe
from harness.recipe.overrides import apply_overrides
from harness.runners.sandbox import SandboxRoot


class BareCommands:
    """`root_directory` is the host's equivalent of the sandbox's /xrepro."""

    def __init__(self, session: Session) -> None:
        assert isinstance(session.environment, SandboxRoot)
        self.session = session
        self.sandbox = session.environment
        self.root_directory = session.make_temporary_directory()
        link_targets = {path.name: path for path in (self.sandbox.root / XREPRO_ROOT.lstrip("/")).iterdir()}
        link_targets |= {name: getattr(session.directories, name) for name in ("work", "build", "job")}
        for name, target in link_targets.items():
            (self.root_directory / name).symlink_to(target)

    def format_command(self, argv: Sequence[str]) -> str:
        """Return a shell command for the host. Relative paths resolve against the current directory."""
        if self.session.job.toolchain.gcc_provider == "debian":
            # Debian's compilers run only inside their root file system.
            options = self.sandbox.build_arguments(
                self.session.directories, self.session.make_temporary_directory()
            )
            return f'{shlex.join([self.sandbox.bwrap, *options])} --bind "$PWD" /tmp --chdir /tmp {shlex.join(argv)}'
        return shlex.join(argument.replace(f"{XREPRO_ROOT}/", f"{self.root_directory}/") for argument in argv)

    def format_script(self, *argvs: Sequence[str]) -> str:
        """Return a script that runs the recipe in the work tree, or `argvs` in place of its units.

        Like xrepro, it compiles all units in parallel, then links and runs if every unit compiled.
        """
        commands = self.session.commands
        units = [
            self._format_with_environment(argv) for argv in argvs or [unit.argv for unit in commands.units]
        ]
        final_steps = [self._format_with_environment(step.argv) for step in commands.final_steps if not argvs]
        compile_step = units[0]
        if len(units) > 1:
            jobs = "".join(f'{unit} & pids="$pids $!"; ' for unit in units)
            compile_step = (
                f"(pids= code=0; {jobs}for pid in $pids; do wait $pid || code=$?; done; exit $code)"
            )
        steps = " && ".join([compile_step, *final_steps])
        root = self.root_directory
        return f"cd {root}/work; rm -rf {root}/build/cargo; {steps} <{root}/input"

    def _format_with_environment(self, argv: Sequence[str]) -> str:
        tools = self.session.tools
        environment = tools.env | {
            "XREPRO_TOP": f"{XREPRO_ROOT}/.",
            "CARGO_TARGET_DIR": f"{XREPRO_ROOT}/build/cargo",
            "LC_ALL": "C",
            "PATH": f"{':'.join(tools.path)}:/usr/bin",
        }
        assignments = (f"{name}={value}" for name, value in environment.items())
        return self.format_command([BUSYBOX, "env", *assignments, *argv])


@contextmanager
def open_bare_commands(file: Path, overrides: dict | None = None) -> Iterator[BareCommands]:
    recipe = apply_overrides(load_recipe(file), overrides or {})
    with Executor("sandbox").open_session(recipe, is_writable=True) as session:
        commands = BareCommands(session)
        (commands.root_directory / "input").write_text(recipe.run.stdin if recipe.run else "")
        yield commands
