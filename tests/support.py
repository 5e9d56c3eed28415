"""Test support: a Docker engine, an HTTP server and git repositories."""

import http.server
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

PROJECT_ROOT = Path(__file__).parent.parent
RECIPE_DIRECTORY = PROJECT_ROOT / "recipes"
XNNPACK_RECIPE = RECIPE_DIRECTORY / "xnnpack-fp16.yaml"


def skip_or_fail(reason):
    """Skip the test, or fail it in CI, where every requirement must be installed."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or skip_or_fail(
        f"{name} is not installed"
    )


def list_diagnostics(document, severity="error"):
    return [
        item for unit in document["units"] for item in unit["diagnostics"] if item["severity"] == severity
    ]


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was not met within {timeout} s"
        time.sleep(0.02)
    return result


def restore_signal_handlers():
    """A child would inherit an ignored SIGINT from a background job, and an ignored SIGHUP from nohup."""
    for signal_number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(signal_number, signal.SIG_DFL)


def find_processes(text):
    pids = []
    for directory in Path("/proc").glob("[0-9]*"):
        try:
            if text.encode() in (directory / "cmdline").read_bytes():
                pids.append(int(directory.name))
        except OSError:
            continue
    return pids


def run_git(directory, *arguments):
    identity = (
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.org",
        "-c",
        "protocol.file.allow=always",
    )
    result = subprocess.run(["git", "-C", directory, *identity, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


def commit_files(directory, files, message="Change"):
    """Commit `files`, creating the repository if necessary. A value of None deletes the file."""
    directory.mkdir(parents=True, exist_ok=True)
    if not (directory / ".git").exists():
        run_git(directory, "init", "--quiet", "--initial-branch=main")
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).unlink() if text is None else (directory / name).write_text(text)
    run_git(directory, "add", "--all")
    run_git(directory, "commit", "--quiet", "--allow-empty", "--message", message)
    return run_git(directory, "rev-parse", "HEAD")


class HttpServer:
    """Serves a directory on loopback. Each of `faults` fails one request: a status, "stall" or "truncate"."""

    def __init__(self, directory):
        self.directory = directory
        self.faults = []
        self.requests = []
        self.stopping = threading.Event()
        server = self

        class Handler(http.server.SimpleHTTPRequestHandler):
            def __init__(self, *arguments):
                super().__init__(*arguments, directory=directory)

            def log_message(self, *arguments):
                pass

            def do_GET(self):
                server.requests.append(self.path)
                fault = server.faults.pop(0) if server.faults else None
                if fault is None:
                    super().do_GET()
                elif isinstance(fault, int):
                    self.send_error(fault)
                elif (file := self.send_head()) is not None:
                    with file:
                        self.wfile.write(file.read(10))
                    server.stopping.wait(60 if fault == "stall" else 0)

        self.http = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.http.server_port}"

    def __enter__(self):
        threading.Thread(target=self.http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.stopping.set()
        self.http.shutdown()
        self.http.server_close()


@contextmanager
def open_socket_directory():
    """Yield a directory whose path is short enough for a socket. An engine may leave mounts in it."""
    directory = Path(tempfile.mkdtemp(prefix="engine-"))
    try:
        yield directory
    finally:
        for line in Path("/proc/mounts").read_text().splitlines()[::-1]:
            if line.split()[1].startswith(str(directory)):
                subprocess.run(["umount", line.split()[1]])
        shutil.rmtree(directory, ignore_errors=True)


class DockerEngine:
    """A private Docker engine, with no network and no state shared with another engine."""

    def __enter__(self):
        if os.geteuid() != 0:
            skip_or_fail("starting a private Docker engine needs root")
        dockerd = require_program("dockerd")
        self.cleanup = ExitStack()
        self.directory = self.cleanup.enter_context(open_socket_directory())
        self.env = {"DOCKER_HOST": f"unix://{self.directory}/socket"}
        (self.directory / "config.json").write_text("{}")
        paths = {"data-root": "data", "exec-root": "exec", "pidfile": "pid", "config-file": "config.json"}
        options = [f"--{option}={self.directory / name}" for option, name in paths.items()]
        options += ["--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"]
        with open(self.directory / "log", "w") as log:
            command = [dockerd, f"--host={self.env['DOCKER_HOST']}", *options]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(
            lambda: self.process.poll() is not None or self.run_docker("info", check=False).returncode == 0
        )
        assert self.process.poll() is None, (self.directory / "log").read_text()
        return self

    def run_docker(self, *arguments, check=True):
        """Run the docker client against this engine."""
        env = os.environ | self.env | {"DOCKER_BUILDKIT": "0"}
        result = subprocess.run(
            [require_program("docker"), *map(str, arguments)], env=env, capture_output=True, text=True
        )
        assert not check or result.returncode == 0, result.stdout[-3000:] + result.stderr
        return result

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def __exit__(self, *error):
        self.stop()
        self.cleanup.close()
