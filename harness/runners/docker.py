"""The Docker runner: starts one container per worker, on the same root file system as the sandbox."""

import io
import os
import resource
import select
import socket
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
lazy import tarfile

import docker
import requests
import urllib3
from docker.errors import APIError, DockerException, NotFound

from harness.cache.store import get_store
from harness.core.redaction import redact_secrets
from harness.errors import UnavailableError
from harness.jobs.model import XREPRO_ROOT, Job, Limit
from harness.packages.rootfs import assemble_root
from harness.recipe.model import Limits
from harness.runners.terminal import get_terminal_variables, relay_terminal
from harness.runners.worker import SERVE_COMMAND, SHELL_COMMAND, Channel, SessionDirectories, list_mounts
from harness.sources.mounts import Mount
from harness.toolchains.tools import build_root_layout

LABEL = "xrepro"
_DOCKERFILE = b"FROM scratch\nCOPY root/ /\nENV PATH=/usr/bin\n"
# The top-level directories of a root that hold its packages.
_MOUNTED_NAMES = ("usr", XREPRO_ROOT[1:])
_ENGINE_ERRORS = (DockerException, requests.RequestException, urllib3.exceptions.HTTPError, ConnectionError)
_FRAME_HEADER = struct.Struct(">BxxxL")
# The counters of OOM kills and rejected forks, in cgroup v2 and v1.
_CGROUP_COUNTER_FILES = ("memory.events", "pids.events", "memory/memory.oom_control", "pids/pids.events")
# Podman lowers its process limit to the kernel's pid_max; this is the default value.
_MAX_ULIMIT = 32768
_REMOVAL_TIMEOUT_SECONDS = 60
_REMOVAL_RETRY_SECONDS = 0.02
_ENGINE_HINT = "Start Docker, or point DOCKER_HOST at a Docker or Podman socket that you can access."


@contextmanager
def _translate_engine_errors(action: str) -> Iterator[None]:
    try:
        yield
    except _ENGINE_ERRORS as error:
        cause = getattr(error, "explanation", None) or "no response"
        raise UnavailableError(
            redact_secrets(f"The container engine failed to {action}: {cause}"), _ENGINE_HINT
        ) from None


def _build_ulimits() -> list[docker.types.Ulimit]:
    """Podman requests 1048576 for both by default, and fails if that exceeds its hard limit."""
    ulimits = []
    for name, kind in (("nofile", resource.RLIMIT_NOFILE), ("nproc", resource.RLIMIT_NPROC)):
        hard_limit = resource.getrlimit(kind)[1]
        limit = _MAX_ULIMIT if hard_limit == resource.RLIM_INFINITY else min(hard_limit, _MAX_ULIMIT)
        ulimits.append(docker.types.Ulimit(name=name, soft=limit, hard=limit))
    return ulimits


class DockerRunner:
    name = "docker"
    supports_mounts = True

    def __init__(self) -> None:
        variables = dict(os.environ)
        podman = Path(os.environ.get("XDG_RUNTIME_DIR", "/run"), "podman/podman.sock")
        if not variables.get("DOCKER_HOST") and not Path("/var/run/docker.sock").exists() and podman.exists():
            variables["DOCKER_HOST"] = f"unix://{podman}"
        with _translate_engine_errors("connect"):
            self.api = docker.from_env(environment=variables, timeout=120, max_pool_size=64).api
            self.engine_info = self.api.info()
        if self.engine_info.get("MemoryLimit") is False or self.engine_info.get("PidsLimit") is False:
            raise UnavailableError(
                "The container engine cannot limit memory and processes.", "Enable its control groups."
            )

    def prepare_environment(self, job: Job) -> DockerImage:
        """The toolchain is mounted from the cache, so an image holds only the few files around it."""
        root = assemble_root(build_root_layout(job))
        with _translate_engine_errors("build the image"):
            if job.local_toolchain and (name := job.local_toolchain.image):
                if (image := self._find_image_id(name)) is None:
                    raise UnavailableError(
                        f"The image {name} is not present on this host.",
                        f"If you trust it: docker pull {name}",
                    )
                return DockerImage(self, image, job, [Mount(root / XREPRO_ROOT[1:], XREPRO_ROOT)])
            tag = f"xrepro:{root.name[:24]}"
            with get_store().lock_entry("answers", f"image-{root.name}"):
                image = self._find_image_id(tag) or self._build_image(root, tag)
        return DockerImage(self, image, job, [Mount(root / name, f"/{name}") for name in _MOUNTED_NAMES])

    def _find_image_id(self, name: str) -> str | None:
        try:
            return str(self.api.inspect_image(name)["Id"])  # type: ignore[no-untyped-call]
        except NotFound:
            return None

    def _build_image(self, root: Path, tag: str) -> str:
        context = io.BytesIO()
        with tarfile.open(fileobj=context, mode="w") as tar:
            for path in root.iterdir():
                tar.add(path, f"root/{path.name}", recursive=path.name not in _MOUNTED_NAMES)
            member = tarfile.TarInfo("Dockerfile")
            member.size = len(_DOCKERFILE)
            tar.addfile(member, io.BytesIO(_DOCKERFILE))
        context.seek(0)
        options: dict[str, Any] = {"forcerm": True, "network_mode": "none", "labels": {LABEL: "root"}}
        events = self.api.build(
            fileobj=context, custom_context=True, tag=tag, rm=True, decode=True, **options
        )
        errors = [event["error"] for event in events if "error" in event]
        if (image := self._find_image_id(tag)) is None:
            raise UnavailableError(
                redact_secrets(f"The image build failed: {' '.join(errors)}"), _ENGINE_HINT
            )
        return image


class DockerImage:
    def __init__(self, runner: DockerRunner, image: str, job: Job, root_mounts: list[Mount]) -> None:
        self.api = runner.api
        self.image = image
        self.job = job
        self.root_mounts = root_mounts
        # Created files must belong to this user; a rootless engine maps uid 0 to this user.
        rootless = any("rootless" in option for option in runner.engine_info.get("SecurityOptions") or ())
        self.user = "0:0" if rootless else f"{os.getuid()}:{os.getgid()}"

    def start_worker(
        self, directories: SessionDirectories, temporary_directory: Path, limits: Limits
    ) -> Channel:
        counters = " ".join(f"/sys/fs/cgroup/{name}" for name in _CGROUP_COUNTER_FILES)
        return self._start_container(
            directories, temporary_directory, limits, SERVE_COMMAND, {"XREPRO_COUNTERS": counters}
        )

    def run_interactive_shell(
        self, directories: SessionDirectories, temporary_directory: Path, limits: Limits
    ) -> None:
        channel = self._start_container(
            directories, temporary_directory, limits, SHELL_COMMAND, get_terminal_variables(), tty=True
        )
        try:
            channel.socket.setblocking(True)
            relay_terminal(channel.socket.fileno())
        finally:
            channel.close()

    def _start_container(
        self,
        directories: SessionDirectories,
        temporary_directory: Path,
        limits: Limits,
        argv: tuple[str, ...],
        env: dict[str, str],
        tty: bool = False,
    ) -> _ContainerChannel:
        mounts = [
            docker.types.Mount(mount.target, str(mount.source), type="bind", read_only=not mount.writable)
            for mount in (*self.root_mounts, *list_mounts(self.job, directories, temporary_directory))
        ]
        with _translate_engine_errors("start a container"):
            host_config = self.api.create_host_config(
                mounts=mounts,
                network_mode="none",
                cap_drop=["ALL"],
                security_opt=["no-new-privileges", "label=disable"],
                read_only=True,
                mem_limit=limits.memory,
                memswap_limit=limits.memory,
                pids_limit=limits.processes,
                ulimits=_build_ulimits(),
                auto_remove=True,
                log_config=docker.types.LogConfig(type="none"),
            )
            container = self.api.create_container(
                self.image,
                entrypoint=list(argv),
                tty=tty,
                command=[],
                stdin_open=True,
                # With `network_mode` alone, the engine's network hook takes a third of the start-up time.
                network_disabled=True,
                user=self.user,
                hostname="xrepro",
                environment=env,
                labels={LABEL: "worker"},
                host_config=host_config,
                # The user's proxy settings may contain a password.
                use_config_proxy=False,
            )["Id"]
            channel = _ContainerChannel(self.api, container)
            try:
                channel.attach()
                self.api.start(container)
            except BaseException:
                channel.close()
                raise
        return channel

    def normalize_paths(self, output: str, directories: SessionDirectories) -> str:
        return output


class _ContainerChannel:
    def __init__(self, api: docker.APIClient, container: str) -> None:
        self.api = api
        self.container = container
        self.stream = self.socket = socket.socket()
        self.buffer = bytearray()
        self._close_lock = threading.Lock()
        self.closed = False

    def attach(self) -> None:
        self.socket.close()
        self.stream = self.api.attach_socket(
            self.container, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        )
        self.socket = getattr(self.stream, "_sock", self.stream)

    def send(self, data: bytes) -> None:
        with suppress(OSError):
            self.socket.sendall(data)

    def receive(self, timeout: float) -> list[tuple[int, bytes]] | None:
        try:
            if not select.select([self.socket], [], [], timeout)[0]:
                return []
            data = self.socket.recv(1 << 18)
        except OSError, ValueError:
            return None
        self.buffer += data
        frames = []
        while len(self.buffer) >= _FRAME_HEADER.size:
            stream, size = _FRAME_HEADER.unpack_from(self.buffer)
            if len(self.buffer) < _FRAME_HEADER.size + size:
                break
            frames.append((stream, bytes(self.buffer[_FRAME_HEADER.size : _FRAME_HEADER.size + size])))
            del self.buffer[: _FRAME_HEADER.size + size]
        return frames if data else None

    def find_exceeded_limit(self) -> Limit | None:
        return None

    def close(self) -> None:
        with self._close_lock:
            if self.closed:
                return
            self.closed = True
            # The engine cannot stop a container that is blocked on unread output.
            with suppress(OSError):
                self.socket.shutdown(socket.SHUT_RDWR)
            # Otherwise the response's finalizer prints an error about the closed socket.
            if response := getattr(self.stream, "_response", None):
                response.close()
            self.socket.close()
            with suppress(*_ENGINE_ERRORS):
                _remove_container(self.api, self.container)


def _remove_container(api: docker.APIClient, container: str) -> None:
    """Return once `container` is gone, or after a timeout.

    A forced removal fails if the container exits at the same time, and `auto_remove` fails while a forced
    removal is in progress. Both can fail together, so the removal is repeated.
    """
    deadline = time.monotonic() + _REMOVAL_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        try:
            api.remove_container(container, force=True)
        except NotFound:
            return
        except APIError:
            time.sleep(_REMOVAL_RETRY_SECONDS)
        else:
            return
