"""The interface of a build system."""

import posixpath
import shlex
from collections.abc import Callable, Sequence
from typing import ClassVar

import msgspec

from harness.compilers.targets import Target
from harness.jobs.model import JOB_DIRECTORY, WORK_DIRECTORY, BuildPlan
from harness.recipe.build import Build
from harness.sources.worktree import WorkTree
from harness.toolchains.tools import Tools

# Generated scripts, toolchain files and shims.
BUILD_FILES_DIRECTORY = f"{JOB_DIRECTORY}/build"
BUILD_SHIM_DIRECTORY = f"{BUILD_FILES_DIRECTORY}/bin"
EMULATOR = f"{BUILD_FILES_DIRECTORY}/emulator"
# For out-of-source builds. Not `build`, which the project or an earlier build may already occupy.
OUTPUT_DIRECTORY_NAME = "xrepro-build"
JOBS_OPTION = '-j"${XREPRO_JOBS:-1}"'


class ProjectFiles(msgspec.Struct, frozen=True):
    """Read access to the project's directory before it is patched or built."""

    tree: WorkTree
    directory: str
    patches: Sequence[bytes] = ()

    def has_file(self, name: str) -> bool:
        return self.tree.get_file(posixpath.normpath(f"{self.directory}/{name}")) is not None

    def read_text(self, name: str) -> str:
        return self.tree.read_text(posixpath.normpath(f"{self.directory}/{name}")) or ""


class BuildRequirements(msgspec.Struct, frozen=True):
    packages: tuple[str, ...]
    actions: tuple[str, ...] = ()


class BuildContext(msgspec.Struct, frozen=True):
    plan: BuildPlan
    target: Target
    host: Target
    # With the build's shims and variables.
    tools: Tools

    @property
    def settings(self) -> Build:
        return self.plan.settings

    @property
    def is_cross(self) -> bool:
        return self.target != self.host

    @property
    def has_emulator(self) -> bool:
        return self.is_cross and self.plan.provides_emulator and self.target.qemu is not None

    @property
    def keeps_going(self) -> bool:
        """With a selection, a failure in an unrelated target must not stop the build."""
        return self.settings.keep_going or bool(self.plan.selection)

    @property
    def output_directory(self) -> str:
        return posixpath.normpath(f"{WORK_DIRECTORY}/{self.settings.directory}/{OUTPUT_DIRECTORY_NAME}")


class BuildScripts(msgspec.Struct, frozen=True):
    """Bash commands, which run in the project's directory, and the files and variables that they use."""

    configure: str
    build: str
    files: dict[str, str] = {}
    env: dict[str, str] = {}


class BuildSystem:
    # Top-level files that identify a project of this build system.
    marker_files: ClassVar[tuple[str, ...]] = ()

    def list_requirements(self, project: ProjectFiles, settings: Build) -> BuildRequirements:
        return BuildRequirements(())

    def create_scripts(self, context: BuildContext) -> BuildScripts:
        raise NotImplementedError

    def create_selection_script(
        self, context: BuildContext, is_selected: Callable[[str], bool], read_file: Callable[[str], bytes]
    ) -> str | None:
        """Return commands that build only the selected sources of a configured project, if it names them.

        `is_selected` and `read_file` take absolute paths inside the sandbox.
        """
        return None


def format_make_command(context: BuildContext, *arguments: str, is_parallel: bool = True) -> str:
    """Stubbed builds run serially: a makefile may rely on target order to generate a header."""
    jobs = [JOBS_OPTION] if is_parallel and not context.plan.use_stubs else []
    options = ["-k"] if context.keeps_going else []
    directories = [["-C", directory] for directory in context.settings.subdirectories] or [[]]
    return "\n".join(
        " ".join(
            ["make", *jobs, shlex.join([*change, *options, *arguments, *context.settings.targets])]
        ).strip()
        for change in directories
    )


def format_ninja_command(context: BuildContext, targets: Sequence[str]) -> str:
    options = ["-C", context.output_directory, *(("-k", "0") if context.keeps_going else ())]
    return f"ninja {JOBS_OPTION} {shlex.join([*options, *targets])}"


class _CompileCommand(msgspec.Struct):
    directory: str
    file: str
    output: str = ""


def list_selected_objects(
    context: BuildContext, is_selected: Callable[[str], bool], read_file: Callable[[str], bytes]
) -> list[str]:
    """Return the selected sources' object files from compile_commands.json, relative to its directory."""
    try:
        database = read_file(f"{context.output_directory}/compile_commands.json")
        commands = msgspec.json.decode(database, type=list[_CompileCommand])
    except msgspec.DecodeError:
        return []
    outputs = [
        command.output.removeprefix(f"{context.output_directory}/")
        for command in commands
        if is_selected(posixpath.normpath(posixpath.join(command.directory, command.file)))
    ]
    return outputs if all(outputs) else []
