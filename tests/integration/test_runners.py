"""The isolation and limits that the sandbox and Docker runners both provide."""

import os
import signal
import subprocess
import sys
import uuid

import pytest
from support import (
    DockerEngine,
    find_processes,
    list_diagnostics,
    require_program,
    restore_signal_handlers,
    wait_until,
)

# The native toolchain is in the slow tier.
pytestmark = pytest.mark.slow

HEADERS = "#define _GNU_SOURCE\n" + "".join(
    f"#include <{name}.h>\n"
    for name in "stdio stdlib string unistd arpa/inet sys/socket sys/mman sys/shm signal".split()
)
SPECIAL_TEXT = "a b'c\"d$e`f`;é\n*"


def write_program_recipe(recipe, body, **keys):
    """Write a recipe that runs `body` natively, so that only the runner restricts it."""
    files = {"main.c": f"{HEADERS}int main(int n, char **v) {{ {body} }}\n"} | keys.pop("files", {})
    return recipe(target=os.uname().machine, files=files, units=["main.c"], **{"run": True} | keys)


def test_host_files_environment_and_network_are_inaccessible(in_runner, recipe, tmp_path, server):
    (tmp_path / "secret").write_text("x")
    body = f"""
        printf("%d%d%d", access("{tmp_path}/secret", F_OK), access("/usr/include/stdio.h", F_OK), !!getenv("LEAK"));
        struct sockaddr_in to = {{AF_INET, htons({server.http.server_port}), {{htonl(0x7f000001)}}}};
        printf("%d", connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&to, sizeof to));
        char line[99]; FILE *status = fopen("/proc/self/status", "r");
        while (fgets(line, 99, status)) if (!strncmp(line, "CapEff", 6)) printf(" %ld", strtol(line + 7, 0, 16));
    """
    document = in_runner("repro", write_program_recipe(recipe, body), "--json", env={"LEAK": "1"}).json
    assert (document["runner"], document["run"]["stdout"]) == (in_runner.name, "-1-10-1 0")


def test_toolchain_and_sources_are_read_only(in_runner, recipe, tmp_path):
    (tmp_path / "lib/deep").mkdir(parents=True)
    (tmp_path / "lib/deep/original.h").write_text("original")
    paths = [
        "lib/deep/original.h",
        "/xrepro/conda/new",
        "/usr/new",
        "/xrepro/job/build.sh",
        "scratch",
        "/tmp/scratch",
    ]
    body = "".join(f'printf("%d", !!fopen("{path}", "w"));' for path in paths)
    document = in_runner(
        "repro", write_program_recipe(recipe, body, sources={"lib": {"path": "lib"}}), "--json"
    ).json
    assert document["run"]["stdout"] == "000011"
    assert (tmp_path / "lib/deep/original.h").read_text() == "original"


@pytest.mark.parametrize(
    ("body", "limit"),
    [
        ("for (;;);", "seconds"),
        ("for (;;) { char *volatile p = malloc(1 << 20); memset(p, 1, 1 << 20); }", "memory"),
        ("for (int i = 0; i < 8; i++) if (!fork()) { char *volatile p = malloc(5e7); memset(p, 1, 5e7); pause(); }"
         "sleep(1); return 0;", "memory"),
        ('static char b[1 << 20]; int f = memfd_create("x", 0);'
         "for (int i = 0; i < 300; i++) write(f, b, sizeof b); sleep(5);", "memory"),
        ("for (int i = 0; i < 30; i++) { char *p = shmat(shmget(IPC_PRIVATE, 1e7, 0600), 0, 0);"
         "memset(p, 1, 1e7); shmdt(p); } sleep(5);", "memory"),
        ('for (;;) puts("a line that is printed without end, for gigabytes");', "output"),
        ("for (;;) { int child = fork(); if (!child) pause(); if (child < 0) return 1; }", "processes"),
    ],
)  # fmt: skip
def test_limit_is_enforced_and_reproduces_only_if_expected(in_runner, recipe, body, limit):
    file = write_program_recipe(
        recipe, body, limits={"seconds": 1 if limit == "seconds" else 60, "memory": "200M"}
    )
    document = in_runner("repro", file, "--json", code=4).json
    assert (document["verdict"], document["run"]["limit"]) == ("different", limit)
    in_runner("repro", file, "--set", f"expect.limit={limit}", code=0)


@pytest.mark.parametrize(
    "mapping",
    [
        'int f = memfd_create("x", 0); ftruncate(f, 13e7); char *p = mmap(0, 13e7, 3, MAP_SHARED, f, 0);',
        "char *p = shmat(shmget(IPC_PRIVATE, 13e7, 0600), 0, 0);",
    ],
)
def test_mapped_shared_memory_is_counted_once(xrepro, recipe, mapping):
    body = f"{mapping} memset(p, 1, 13e7); usleep(300000);"
    xrepro("repro", write_program_recipe(recipe, body, limits={"memory": "200M"}), code=3)


def test_memory_limit_applies_to_compiler(in_runner, recipe):
    macros = "#define A0 1,\n" + "".join(f"#define A{n + 1} {f'A{n} ' * 10}\n" for n in range(9))
    file = write_program_recipe(
        recipe, "", files={"main.c": macros + "int a[] = {A9};"}, limits={"memory": "150M"}
    )
    in_runner("repro", file, "--set", "expect.limit=memory", code=0)


def test_no_process_survives_run(in_runner, recipe):
    marker = uuid.uuid4().hex
    body = "if (!fork()) { setsid(); signal(SIGTERM, SIG_IGN); for (;;) pause(); }"
    in_runner("repro", write_program_recipe(recipe, body, run={"args": [marker]}), code=3)
    assert find_processes(marker) == []


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_survives_killed_harness(in_runner, recipe, signal_number):
    marker = uuid.uuid4().hex
    file = write_program_recipe(recipe, "for (;;) pause();", run={"args": [marker]})
    command = [sys.executable, "-m", "harness", "repro", file, "--runner", in_runner.name]
    with subprocess.Popen(
        command, env=os.environ | in_runner.env, preexec_fn=restore_signal_handlers
    ) as harness:
        wait_until(lambda: find_processes(marker), 300)
        harness.send_signal(signal_number)
    assert harness.returncode in (130, -signal.SIGKILL)
    assert wait_until(lambda: not find_processes(marker), 20)


def test_shell_metacharacters_are_passed_literally(in_runner, recipe):
    name = '-d ir/it\'s "$(x)" é\n.c'
    source = (
        f'{HEADERS}int main(int n, char **v) {{ printf("%s|%s|%s|%c", v[1], getenv("V"), TEXT, getchar()); }}'
    )
    file = recipe(
        target=os.uname().machine,
        files={name: source},
        flags=["-DTEXT=\"$HOME `id` 'é'\""],
        env={"V": SPECIAL_TEXT, "IFS": "x"},
        run={"args": [SPECIAL_TEXT], "stdin": "$"},
    )
    assert (
        in_runner("repro", file, "--json").json["run"]["stdout"]
        == f"{SPECIAL_TEXT}|{SPECIAL_TEXT}|$HOME `id` 'é'|$"
    )


def test_prepare_and_patches_do_not_modify_source(in_runner, recipe, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/value.h").write_text("#define VALUE 1\n")
    patch = "--- a/value.h\n+++ b/value.h\n@@ -1 +1 @@\n-#define VALUE 1\n+#define VALUE 2\n"
    (tmp_path / "two.patch").write_text(patch, newline="\r\n")
    file = recipe(
        target=os.uname().machine,
        sources={"lib": {"path": "lib"}},
        patches="two.patch",
        prepare=[
            'cd lib && awk \'{ print "int main(void) { return " $3 "; }" }\' value.h > generated.c',
            "$CC -c lib/generated.c",
        ],
        units=["lib/g*.c"],
        run=True,
    )
    assert in_runner("repro", file, "--json").json["run"]["exit_code"] == 2
    assert [(path.name, path.read_text()) for path in (tmp_path / "lib").iterdir()] == [
        ("value.h", "#define VALUE 1\n")
    ]


def test_host_runner_gives_same_diagnostics(xrepro, recipe):
    file = recipe(files={"a.c": "#include <string.h>\nint f(void) { return strlen(1.5); }"})
    diagnostics = [
        list_diagnostics(xrepro("repro", file, "--json", "--runner", name).json)
        for name in ("sandbox", "host")
    ]
    assert diagnostics[0] == diagnostics[1] != []


def test_docker_is_selected_if_sandbox_cannot_start(xrepro, recipe, engine):
    result = xrepro(
        "repro",
        write_program_recipe(recipe, ""),
        "--json",
        env=engine.env | {"XREPRO_BWRAP": require_program("false")},
    )
    assert result.json["runner"] == "docker"
    assert "Using the docker runner" in result.stderr
    assert (
        "Building"
        not in xrepro(
            "repro", write_program_recipe(recipe, "return 1;"), "--runner=docker", env=engine.env
        ).stderr
    )
    assert engine.run_docker("ps", "--all", "--quiet").stdout == ""


def test_run_is_refused_without_isolation(xrepro, recipe):
    result = xrepro(
        "repro", write_program_recipe(recipe, ""), env={"XREPRO_BWRAP": require_program("false")}, code=5
    )
    assert all(hint in result.stderr for hint in ("sysctl", "DOCKER_HOST", "--runner host"))


def test_sandbox_probe_tolerates_concurrent_unmounts(tmp_path):
    """A busy Docker engine adds and removes host mounts. The test does so in a private mount namespace."""
    script = """
        for name in $(seq 100); do mkdir $name && mount -t tmpfs none $name; done
        for name in $(seq 100); do umount -l $name && rmdir $name; done &
        "$0" -c 'from harness.runners.sandbox import SandboxRunner; [SandboxRunner() for _ in range(50)]'
        status=$?; wait; exit $status
    """
    command = [require_program("unshare"), "--map-root-user", "--mount", "sh", "-c", script, sys.executable]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_bubblewrap_is_fetched_if_not_installed(xrepro, recipe, tmp_path):
    assert (
        xrepro("repro", write_program_recipe(recipe, ""), "--json", env={"PATH": tmp_path}).json["runner"]
        == "sandbox"
    )


def test_engine_shutdown_during_run_is_unavailable(recipe):
    marker = uuid.uuid4().hex
    file = write_program_recipe(recipe, "for (;;) pause();", run={"args": [marker]})
    with DockerEngine() as engine:
        command = [sys.executable, "-m", "harness", "repro", file, "--runner", "docker"]
        with subprocess.Popen(command, env=os.environ | engine.env) as harness:
            wait_until(lambda: find_processes(marker), 300)
            engine.stop()
    assert (harness.returncode, find_processes(marker)) == (5, [])


def test_docker_runner_works_with_podman(xrepro, recipe, podman):
    document = xrepro(
        "repro", write_program_recipe(recipe, "return 3;"), "--json", "--runner=docker", env=podman
    ).json
    assert (document["runner"], document["run"]["exit_code"]) == ("docker", 3), document["reason"]
