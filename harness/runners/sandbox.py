"""The default runner: bubblewrap, with a root file system that contains only the job's packages."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from contextvars import Context
from io import FileIO
from pathlib import Path
lazy import ctypes

import msgspec

from harness.cache.store import get_store
from harness.compilers.targets import get_host_target
from harness.core.versions import parse_version
from harness.errors import UnavailableError
from harness.jobs.lockfile import Package
from harness.jobs.model import BUSYBOX, Job
from harness.packages.rootfs import RootLayout, assemble_root
from harness.recipe.model import Limits
from harness.runners.process import ProcessChannel, run_interactive_process, spawn_process
from harness.runners.worker import SERVE_COMMAND, SHELL_COMMAND, Channel, SessionDirectories, list_mounts
from harness.settings import get_setting
from harness.toolchains.tools import build_root_layout
lazy from harness.packages.indexes import conda

# When root starts it, bubblewrap retains its capabilities by default.
_ISOLATION_OPTIONS = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")
# In a nested user namespace, a program could mount a tmpfs that the watchdog does not measure.
_NO_NESTING_OPTIONS = ("--unshare-user", "--disable-userns")
_HOST_SYSTEM_PATHS = "/usr /bin /sbin /lib /lib64 /opt /nix/store /etc/alternatives /etc/ld.so.cache".split()
_PROBE_PROGRAM = "/xrepro-probe"
# /proc/sysvipc/shm shows the IPC namespace of the process that opened it, so the worker's shell opens it.
_SYSV_DESCRIPTOR = 9
_OPEN_SYSV_TABLE = f'{{ command exec {_SYSV_DESCRIPTOR}</proc/sysvipc/shm; }} 2>/dev/null; exec "$@"'
# The same on every architecture. Python has no pidfd_getfd, and not every build has pidfd_open.
_SYS_PIDFD_OPEN, _SYS_PIDFD_GETFD = 434, 438
# For each sysctl, the value that blocks user namespaces and a value that allows them.
_NAMESPACE_SYSCTLS = {
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "user.max_user_namespaces": ("0", "15000"),
}


class SandboxRunner:
    name = "sandbox"
    supports_mounts = True

    def __init__(self) -> None:
        self.bwrap = get_setting("XREPRO_BWRAP") or shutil.which("bwrap") or _fetch_bwrap()
        self._options: tuple[str, ...] = _ISOLATION_OPTIONS + _NO_NESTING_OPTIONS
        if self._find_startup_error() is not None:
            # bubblewrap before 0.8, or installed setuid, does not support --disable-userns.
            self._options = _ISOLATION_OPTIONS
            if (error := self._find_startup_error()) is not None:
                raise UnavailableError(error, _get_namespace_hint())

    def _find_startup_error(self) -> str | None:
        # Binding the host's root fails if one of its mounts is removed concurrently, as a container's are.
        # So the root stays empty, and an error about the missing program shows that the setup succeeded.
        argv = [self.bwrap, *self._options, "--proc", "/proc", "--dev", "/dev", _PROBE_PROGRAM]
        try:
            result = subprocess.run(
                argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
            )
        except OSError as error:
            raise UnavailableError(f"{self.bwrap}: {error.strerror}", "Install bubblewrap.") from None
        return None if _PROBE_PROGRAM in result.stderr else result.stderr.strip() or f"{self.bwrap} failed"

    def build_host_prefix(self, directories: Iterable[Path]) -> list[str]:
        """Return the argv prefix that runs a host program read-only and offline.

        The program sees only the system's directories and `directories`.
        """
        arguments = [self.bwrap, *self._options, "--new-session", "--proc", "/proc", "--dev", "/dev"]
        arguments += ["--remount-ro", "/proc", "--tmpfs", "/tmp"]
        for path in (*_HOST_SYSTEM_PATHS, *map(str, directories)):
            arguments += ["--ro-bind-try", path, path]
        return arguments

    def prepare_environment(self, job: Job) -> SandboxRoot:
        if job.local_toolchain and job.local_toolchain.image:
            raise UnavailableError(
                "A toolchain in a container image requires the Docker runner.", "Use --runner docker."
            )
        return SandboxRoot(self.bwrap, self._options, assemble_root(build_root_layout(job)), job)


class SandboxRoot:
    def __init__(self, bwrap: str, isolation_options: tuple[str, ...], root: Path, job: Job) -> None:
        self.bwrap = bwrap
        self.root = root
        self._isolation_options = isolation_options
        self._job = job

    def build_arguments(self, directories: SessionDirectories, temporary_directory: Path) -> list[str]:
        arguments = [*self._isolation_options, "--hostname", "xrepro"]
        arguments += ["--ro-bind", str(self.root), "/", "--proc", "/proc"]
        # uid 0 can write to these without any capability.
        for path in ("/proc/sys", "/proc/sysrq-trigger") if os.geteuid() == 0 else ():
            arguments += ["--ro-bind-try", path, path]
        # The watchdog does not measure the files in a writable tmpfs.
        arguments += ["--dev", "/dev", "--bind", str(temporary_directory), "/dev/shm", "--remount-ro", "/dev"]
        for mount in list_mounts(self._job, directories, temporary_directory):
            arguments += ["--bind" if mount.writable else "--ro-bind", str(mount.source), mount.target]
        return [*arguments, "--chdir", "/"]

    def start_worker(
        self, directories: SessionDirectories, temporary_directory: Path, limits: Limits
    ) -> Channel:
        env = {"PATH": "/usr/bin"}
        # A hard limit behind the watchdog. Before Linux 5.14 it would count all of the user's processes.
        if parse_version(os.uname().release)[:2] >= (5, 14):
            env["XREPRO_PROCESSES"] = str(4 * limits.processes)
        arguments = self.build_arguments(directories, temporary_directory)
        read_end, write_end = os.pipe()
        # Pass the arguments in a file, so that the sandbox's process list shows no host path.
        with (
            open(read_end, "rb") as info_pipe,
            tempfile.TemporaryFile(dir=temporary_directory) as argument_file,
        ):
            argument_file.write(b"".join(os.fsencode(argument) + b"\0" for argument in arguments))
            argument_file.seek(0)
            argv = [self.bwrap, "--args", str(argument_file.fileno()), "--info-fd", str(write_end)]
            argv += [BUSYBOX, "sh", "-c", _OPEN_SYSV_TABLE, "sh", *SERVE_COMMAND]
            try:
                process = spawn_process(argv, env, [argument_file.fileno(), write_end])
            finally:
                os.close(write_end)
            info = info_pipe.read()
        return _SandboxChannel(process, limits, msgspec.json.decode(info)["child-pid"] if info else None)

    def run_interactive_shell(
        self, directories: SessionDirectories, temporary_directory: Path, limits: Limits
    ) -> None:
        argv = [self.bwrap, *self.build_arguments(directories, temporary_directory), *SHELL_COMMAND]
        run_interactive_process(argv, {"PATH": "/usr/bin"})

    def normalize_paths(self, output: str, directories: SessionDirectories) -> str:
        return output


class _SandboxChannel(ProcessChannel):
    def __init__(self, process: subprocess.Popen[bytes], limits: Limits, init_pid: int | None) -> None:
        super().__init__(process, limits)
        self._init_pid = init_pid

    def list_process_directories(self) -> list[str]:
        proc_directory = f"/proc/{self._init_pid}/root/proc"
        with suppress(OSError):
            return [f"{proc_directory}/{name}" for name in os.listdir(proc_directory) if name.isdigit()]
        return super().list_process_directories()

    def read_sysv_table(self) -> bytes:
        with suppress(OSError, IndexError):
            children = Path(f"/proc/{self._init_pid}/task/{self._init_pid}/children").read_text().split()
            with _duplicate_descriptor(int(children[0]), _SYSV_DESCRIPTOR) as table:
                table.seek(0)
                return table.readall()
        return b""

    def kill(self) -> None:
        # The kernel kills a PID namespace with its init process, and bubblewrap exits only after that.
        if self._init_pid is None:
            super().kill()
        elif self.process.poll() is None:
            os.kill(self._init_pid, signal.SIGKILL)


def _duplicate_descriptor(pid: int, descriptor: int) -> FileIO:
    """Share an open file of process `pid`, with pidfd_getfd (Linux 5.6). /proc/PID/fd would reopen it."""
    syscall = ctypes.CDLL(None).syscall
    duplicate = -1
    if (pidfd := syscall(_SYS_PIDFD_OPEN, pid, 0)) >= 0:
        duplicate = syscall(_SYS_PIDFD_GETFD, pidfd, descriptor, 0)
        os.close(pidfd)
    if duplicate < 0:
        raise OSError(f"pidfd_getfd failed for descriptor {descriptor} of process {pid}")
    return FileIO(duplicate)


def _fetch_bwrap() -> str:
    def resolve_packages() -> tuple[Package, ...]:
        return tuple(conda.resolve(["bubblewrap"], get_host_target().conda, "tools"))

    packages = get_store().get_or_compute(
        "bubblewrap", tuple[Package, ...], resolve_packages, max_age=float("inf")
    )
    # The runner outlives the caller's lease scope, so the lease is taken in an empty context.
    return str(Context().run(assemble_root, RootLayout(packages)) / "xrepro/tools/bin/bwrap")


def _get_namespace_hint() -> str:
    for name, (blocking_value, allowing_value) in _NAMESPACE_SYSCTLS.items():
        with suppress(OSError):
            if Path("/proc/sys", *name.split(".")).read_text().strip() == blocking_value:
                return f"Allow user namespaces: sudo sysctl -w {name}={allowing_value}"
    return (
        "Allow user namespaces. On Ubuntu: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0. "
        "Inside a container: start it with --security-opt seccomp=unconfined --security-opt systempaths=unconfined."
    )
