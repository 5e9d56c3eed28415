"""`xrepro record` on real builds. Each recording is replayed after its tree has been deleted."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import yaml
from support import require_program, restore_signal_handlers, skip_or_fail, wait_until

RECORD_COMMAND = [sys.executable, "-m", "harness", "record", "--out", "recording", "--"]
# The quick tier does not download the host's compiler: it skips the replay, and substitutes this toolchain.
QUICK_TOOLCHAIN = [
    f"--set={value}" for value in ("target=aarch64", "compiler=gcc 14.3", "glibc=2.28", "provider=")
]
BROKEN_SOURCE = "int get_value(void) { return missing_value; }\n"


@pytest.fixture
def project(tmp_path):
    """Writes files below the project's directory, and returns that directory."""
    require_program("gcc")

    def write_files(files):
        for name, text in files.items():
            path = Path(os.path.normpath(tmp_path / "tree/project" / name))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text).lstrip("\n"))
        return tmp_path / "tree/project"

    return write_files


@pytest.fixture
def record(xrepro, tmp_path):
    """Records a shell command. The Docker runner has no engine, so by default nothing is replayed."""

    def record_command(command, *options, code=None, runner="docker", env=None):
        argv = ["--out", tmp_path / "recording", "--runner", runner, *options, "--", "sh", "-c", command]
        return xrepro("record", *argv, cwd=tmp_path / "tree/project", code=code, env=env)

    return record_command


def read_recipe(tmp_path):
    return yaml.safe_load((tmp_path / "recording/recipe.yaml").read_text())


def test_a_recording_has_only_the_files_that_the_failing_unit_read(project, record, xrepro, tmp_path):
    gcc = require_program("gcc")
    directory = project(
        {
            "Makefile": f"""
                all: good.o bad.o
                generated.h: ; echo '#define GENERATED 1' >$@
                %.o: src/%.c generated.h ; @{gcc} -I. -MD -DAPI_TOKEN=s3cr3t-v4lue-0001 -c $<
            """,
            "src/good.c": "int good;\n",
            "src/bad.c": f'#include <stdio.h>\n#include "generated.h"\n#include "../a/../used.h"\n{BROKEN_SOURCE}',
            "used.h": 'const char *tokens[] = {"s3cr3t-v4lue-0001", "s3cr3t-v4lue-0002"};\n',
            "a/unused.h": "",
        }
    )
    result = record("make -s", code=2, env={"DEPLOY_PASSWORD": "s3cr3t-v4lue-0002"})
    assert (result.stdout, result.stderr.count("error: ")) == ("", 1)
    assert "Not verified" in result.stderr
    assert set(read_recipe(tmp_path)["files"]) == {"src/bad.c", "generated.h", "used.h", "a/.keep"}
    assert not any("s3cr3t" in file.read_text() for file in (tmp_path / "recording").iterdir())
    shutil.rmtree(directory)
    archive = shutil.make_archive(tmp_path / "download", "zip", tmp_path, "recording")
    for recording in ("recording", archive):
        errors = xrepro("repro", recording, *QUICK_TOOLCHAIN, "--json", code=0).json["errors"]
        assert [(error["file"], error["line"]) for error in errors] == [("src/bad.c", 4)]
    xrepro("matrix", archive, *QUICK_TOOLCHAIN, code=0)


@pytest.mark.parametrize("include_option", ["-I../sdk", "-Ilink"])
def test_a_header_outside_the_project_requires_allow_path(project, record, tmp_path, include_option):
    directory = project({"a.c": f"#include <sdk.h>\n{BROKEN_SOURCE}", "../sdk/sdk.h": "int confidential;\n"})
    (directory / "link").symlink_to("../sdk")
    result = record(f"gcc {include_option} -c a.c", code=1)
    assert f"--allow-path {tmp_path}/tree/sdk" in result.stderr
    assert not any("confidential" in file.read_text() for file in (tmp_path / "recording").iterdir())
    record(f"gcc {include_option} -c a.c", "--allow-path", "../sdk", code=1)
    assert "int confidential;\n" in read_recipe(tmp_path)["files"].values()


@pytest.mark.parametrize(
    "command",
    [
        "sh -c 'gcc -c bad.c; true'; exit 7",
        "gcc -c bad.c -o a.o || gcc -c good.c -o a.o; exit 7",
        "cp bad.c probe.c; gcc -c probe.c; rm probe.c; gcc -c good.c; exit 7",
        "echo 'gcc -c bad.c; gcc -c good.c; exit 1' >configure; sh configure; exit 7",
    ],
)
def test_a_tolerated_compiler_failure_is_not_recorded(project, record, tmp_path, command):
    project({"bad.c": BROKEN_SOURCE, "good.c": "int good;\n"})
    assert "no recipe was written" in record(command, code=7).stderr
    assert not (tmp_path / "recording/recipe.yaml").exists()


def test_a_passing_build_removes_the_earlier_recording(project, record, tmp_path):
    project({"a.c": BROKEN_SOURCE})
    record("gcc -c a.c", code=1)
    assert (tmp_path / "recording/recipe.lock").exists()
    assert record("gcc -c a.c -Dmissing_value=1", code=0).stderr == ""
    assert not list((tmp_path / "recording").glob("recipe*"))


def test_an_unusable_output_directory_does_not_change_the_result(project, record, tmp_path):
    project({"a.c": BROKEN_SOURCE})
    (tmp_path / "recording").write_text("a file")
    assert "the recording failed" in record("gcc -c a.c || exit 9", code=9).stderr
    record("true", code=0, env={"XREPRO_CACHE_LIMIT": "invalid"})


def test_the_build_has_the_same_environment_descriptors_and_signals(tmp_path):
    script = "cat; env | sort; grep -E 'Sig(Blk|Ign)|NoNewPrivs' /proc/self/status; ls /proc/self/fd; echo $0 $1 >&2"
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    bare, recorded = (
        subprocess.run(
            [*prefix, "sh", "-c", script, "--old", "-O0"],
            cwd=tmp_path,
            env=environment,
            input=b"\xff",
            capture_output=True,
        )
        for prefix in ([], RECORD_COMMAND)
    )
    assert (recorded.returncode, recorded.stdout, recorded.stderr) == (0, bare.stdout, bare.stderr)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("is_handled", [False, True])
def test_a_signal_reaches_the_build(tmp_path, signal_number, is_handled):
    script = f"{"trap 'exit 42' INT TERM HUP;" * is_handled} touch started; while :; do sleep 0.05; done"
    with subprocess.Popen(
        [*RECORD_COMMAND, "sh", "-c", script], cwd=tmp_path, preexec_fn=restore_signal_handlers
    ) as process:
        try:
            wait_until((tmp_path / "started").exists)
            process.send_signal(signal_number)
            assert process.wait(60) == (42 if is_handled else -signal_number)
        finally:
            process.kill()


def test_the_build_continues_if_xrepro_is_killed(tmp_path):
    script = "kill -KILL $PPID; sleep 0.1; touch finished"
    subprocess.run([*RECORD_COMMAND, "sh", "-c", script], cwd=tmp_path)
    wait_until((tmp_path / "finished").exists)


def test_job_control_and_background_processes_work(project, record):
    project({"a.c": ""})
    script = """
        sleep 60 >&- 2>&- & kill -STOP $!
        until grep -qi '^State:.t' /proc/$!/status; do sleep 0.05; done
        kill -CONT $!; echo $!
    """
    os.kill(int(record(script, code=0).stdout), signal.SIGKILL)


@pytest.mark.parametrize("link_option", ["", "-static-libasan"])
def test_leak_sanitizer_works(project, record, link_option):
    project({"a.c": "int main(void) { return 0; }\n"})
    assert record(f"gcc -fsanitize=address {link_option} a.c && ./a.out", code=0).stderr == ""


def test_without_ptrace_the_build_still_runs(project, record):
    """A process has one tracer at most, so the inner `record` cannot attach."""
    project({"a.c": BROKEN_SOURCE})
    result = record(f"{' '.join(RECORD_COMMAND)} sh -c 'echo built; exit 6'", code=6)
    assert result.stdout == "built\n"
    assert "ran without being recorded" in result.stderr


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="implemented for x86-64")
def test_a_setuid_program_keeps_its_privilege(tmp_path):
    if os.geteuid() != 0:
        skip_or_fail("creating a set-user-ID program for another user needs root")
    program = Path(shutil.copy(require_program("id"), tmp_path))
    os.chown(program, 4242, 4242)
    program.chmod(0o4755)
    without_capabilities = [require_program("setpriv"), "--bounding-set=-sys_ptrace,-setuid"]
    argv = [*without_capabilities, *RECORD_COMMAND, "sh", "-c", "./id -u; ./id -ru"]
    assert subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True).stdout == "4242\n0\n"


CMAKE_HEADER = "cmake_minimum_required(VERSION 3.20)\nproject(example C)\n"
BUILDS = {
    "link under ccache": (
        {
            "Makefile": "app: main.o libparts.a ; $(CC) -o $@ main.o -L. -lparts -lm\nlib%.a: %.o ; ar rc $@ $^\n",
            "main.c": "int part(void), missing_value(void); int main(void) { return part() + missing_value(); }\n",
            "parts.c": "int part(void) { return 1; }\n",
        },
        "export CCACHE_DIR=$PWD/cache; make main.o CC='ccache gcc'; rm main.o; make CC='ccache gcc'",
        "ccache",
    ),
    "several sources in one command": (
        {"a.c": "int a;\n", "b.c": BROKEN_SOURCE},
        "env -i PATH=/usr/bin gcc -c a.c b.c",
        "gcc",
    ),
    "third-party header and library": (
        {
            "a.c": "#include <sdk.h>\nint main(void) { return get_sdk_value() + missing_value(); }\n",
            "sdk/include/sdk.h": "int get_sdk_value(void), missing_value(void);\n",
            "sdk/sdk.c": "int get_sdk_value(void) { return 1; }\n",
        },
        "gcc -shared -fPIC sdk/sdk.c -o sdk/libsdk.so && CPATH=sdk/include LIBRARY_PATH=sdk gcc a.c -lsdk",
        "gcc",
    ),
    "autoconf check": (
        {
            "configure.ac": "AC_INIT(a, 1)\nAC_CHECK_FUNC(optional)\nAC_CHECK_FUNC(missing_value,, AC_MSG_ERROR(no))\n"
        },
        "autoconf && ./configure",
        "autoconf",
    ),
    "cmake with a precompiled header": (
        {
            "CMakeLists.txt": f"{CMAKE_HEADER}add_library(a a.c)\ntarget_precompile_headers(a PRIVATE a.h)\n",
            "a.c": "value_type get_value(void) { return missing_value; }\n",
            "a.h": "typedef int value_type;\n",
        },
        "cmake -B ../build && cmake --build ../build",
        "cmake",
    ),
    "meson check": (
        {
            "meson.build": "project('a', 'c')\nmeson.get_compiler('c').has_header('missing_value.h', required: true)\n"
        },
        "meson setup build",
        "meson",
    ),
    "pip in a temporary directory": (
        {
            "a/setup.py": "from setuptools import *\nsetup(name='a', ext_modules=[Extension('a', ['a.c'])])\n",
            "a/a.c": f'#include <Python.h>\n#include "a.h"\n{BROKEN_SOURCE}',
            "a/a.h": "",
        },
        f"tar czf a-1.tar.gz a && rm -r a && {sys.executable} -m pip wheel --quiet a-1.tar.gz",
        "tar",
    ),
    "cargo with a build script": (
        {
            "Cargo.toml": "[package]\nname = 'a'\nedition = '2021'\n[dependencies]\nb = {path = 'b'}\n",
            "build.rs": 'fn main() { std::fs::write(std::env::var("OUT_DIR").unwrap() + "/g.rs", "").unwrap() }',
            "src/main.rs": 'include!(concat!(env!("OUT_DIR"), "/g.rs")); fn main() { b::missing_value() }',
            "b/Cargo.toml": "[package]\nname = 'b'\nedition = '2021'\n",
            "b/src/lib.rs": "",
        },
        "cargo build --quiet",
        "cargo",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("files", "command", "program"), BUILDS.values(), ids=BUILDS)
def test_a_recording_reproduces_without_its_tree(project, record, xrepro, tmp_path, files, command, program):
    require_program(program)
    project(files)
    result = record(command, runner="sandbox")
    assert result.returncode != 0
    assert "Verified: " in result.stderr
    shutil.rmtree(tmp_path / "tree")
    (error,) = xrepro("repro", "recording", "--json", code=0).json["errors"]
    assert "missing_value" in error["message"]
    assert not list((tmp_path / "recording").rglob("*.o"))


@pytest.mark.parametrize(
    "configure_command",
    ["true", "cmake -B . -S .", "cmake -G Ninja -B . -S ."],
    ids=["make", "cmake-make", "cmake-ninja"],
)
def test_capture_needs_no_compile_database(project, xrepro, tmp_path, configure_command):
    require_program("ninja")
    directory = project(
        {
            "CMakeLists.txt": f"{CMAKE_HEADER}add_library(a src/bad.c)\ntarget_compile_options(a PRIVATE -DBAD)\n",
            "Makefile": "all: ; @$(MAKE) -C src\n",
            "src/Makefile": "bad.o: bad.c ; @gcc -DBAD -c $<\n",
            "src/bad.c": f"#ifdef BAD\n{BROKEN_SOURCE}#endif\n",
        }
    )
    subprocess.run(configure_command, shell=True, cwd=directory, check=True, capture_output=True)
    result = xrepro("capture", directory, "--out", "a.yaml", *QUICK_TOOLCHAIN[:3], "--json", code=0).json
    assert (result["verdict"], [file["path"] for file in result["files"]]) == ("reproduced", ["src/bad.c"])
    assert not list(directory.rglob("bad*.o"))


def test_capture_does_not_let_a_makefile_write_to_the_host(project, xrepro, tmp_path):
    directory = project(
        {"Makefile": f"X := $(shell touch marker {tmp_path}/marker)\nall: a.o\n", "a.c": "#error a\n"}
    )
    xrepro("capture", directory, "--out", "captured/bug.yaml", code=0)
    assert not list(tmp_path.rglob("marker"))
