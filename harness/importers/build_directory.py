"""Lists the compile commands of a build directory that has no compile_commands.json."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from harness.compilers.invocation import CompilerInvocation
from harness.errors import InvalidInputError
from harness.importers.compile_database import CompileDatabaseEntry, resolve_parent_links
from harness.logs.commands import parse_commands
from harness.logs.paths import parse_directory_change
from harness.runners.sandbox import SandboxRunner

_QUERY_TIMEOUT_SECONDS = 600
# Automake's search for a source: in the build directory, then in the source directory.
_AUTOMAKE_SOURCE = re.compile(r"`test -f '([^']*)' \|\| echo '([^']*)'`")
_RECORD_HINT = "`xrepro record --out DIR -- COMMAND` works with any build system."


def list_build_commands(directory: Path, names: Sequence[str]) -> list[CompileDatabaseEntry]:
    """Ask Ninja or make to print the commands without running them. `names` are the requested sources."""
    root = str(directory.resolve())
    if (directory / "build.ninja").is_file():
        argv = ["ninja", "-t", "commands"]
    elif any((directory / name).is_file() for name in ("GNUmakefile", "makefile", "Makefile")):
        argv = [
            "make",
            "--dry-run",
            "--keep-going",
            "--print-directory",
            *_list_make_options(directory, names),
        ]
    else:
        raise InvalidInputError(
            f"{directory} has no compile_commands.json, build.ninja or Makefile.",
            f"Configure the build first. {_RECORD_HINT}",
        )
    environment = {name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "MFLAGS")}
    # A dry run still executes a makefile's $(shell ...) and its recursive rules. Ninja executes nothing.
    prefix = (
        SandboxRunner().build_host_prefix(_list_visible_directories(Path(root))) if argv[0] == "make" else []
    )
    try:
        process = subprocess.run(
            [*prefix, *argv],
            cwd=root,
            env=environment | {"LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_QUERY_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InvalidInputError(f"Cannot list the commands of {directory} with {argv[0]}: {error}") from None
    if entries := parse_printed_commands(os.fsdecode(process.stdout), root):
        return entries
    cause = os.fsdecode(process.stderr).strip()[-500:] or "Every object file is up to date."
    raise InvalidInputError(f"{argv[0]} lists no compile command in {directory}. {cause}", _RECORD_HINT)


def _list_visible_directories(build_directory: Path) -> list[Path]:
    """Return the likely source directories and the installations on PATH, but no shared or home directory."""
    prefixes = [Path(entry).resolve().parent for entry in os.get_exec_path() if entry.endswith("/bin")]
    candidates = [*prefixes, Path.cwd(), build_directory.parent]
    private_paths = (Path.home().resolve(), Path("/tmp"))
    visible = [path for path in candidates if not any(other.is_relative_to(path) for other in private_paths)]
    return [*dict.fromkeys(visible), build_directory]


def _list_make_options(directory: Path, names: Sequence[str]) -> list[str]:
    """A dry run still remakes makefiles, so --always-make is safe only for CMake's, which have no such rule."""
    if (directory / "CMakeCache.txt").is_file():
        return ["--always-make"]
    paths = [os.path.abspath(name) for name in names]
    spellings = dict.fromkeys([*names, *paths, *(os.path.relpath(path, directory) for path in paths)])
    return [f"--assume-new={spelling}" for spelling in spellings]


def parse_printed_commands(text: str, root_directory: str) -> list[CompileDatabaseEntry]:
    directories = [root_directory]
    entries = []

    def locate_source(match: re.Match[str]) -> str:
        return "" if os.path.isfile(os.path.join(directories[-1], match[1])) else match[2]

    for line in text.replace("\\\n", " ").splitlines():
        if change := parse_directory_change(line):
            directories = (
                [*directories, change.directory] if change.is_entering else directories[:-1] or directories
            )
            continue
        for command in parse_commands(_AUTOMAKE_SOURCE.sub(locate_source, line)):
            directory = os.path.realpath(os.path.join(directories[-1], command.directory or "."))
            if not command.is_rustc and CompilerInvocation.parse(command.argv).last_phase != "preprocess":
                entries += [
                    CompileDatabaseEntry(
                        directory, resolve_parent_links(directory, source), tuple(command.argv)
                    )
                    for source in command.sources[:1]
                ]
    return list(dict.fromkeys(entries))
