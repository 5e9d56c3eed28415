"""`shell`: rerunning the failing step, and saving edits."""

import re
import signal
import subprocess
import sys

import pytest
from support import restore_signal_handlers

FILES = {"a.c": "int a = missing;\n"}
EDIT = "sed -i s/missing/0/ a.c"


def test_rerun_sees_edits_and_patch_applies(in_runner, xrepro, recipe):
    file = recipe(files=FILES, expect="pass")
    result = in_runner(
        "shell", file, input=f"rerun; echo before=$?; {EDIT}; rerun; echo after=$?; exit\n", code=0
    )
    assert "before=1" in result.stdout
    assert "after=0" in result.stdout
    xrepro("repro", file, "--set", "patches=recipe.patch", code=0)


@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGTERM, signal.SIGINT])
def test_edits_are_saved_on_signal(recipe, tmp_path, signal_number):
    argv = [sys.executable, "-m", "harness", "shell", recipe(files=FILES)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        argv, cwd=tmp_path, text=True, preexec_fn=restore_signal_handlers, **pipes
    ) as shell:
        print(f"{EDIT}; echo edited", file=shell.stdin, flush=True)
        assert shell.stdout.readline() == "edited\n"
        shell.send_signal(signal_number)
        assert shell.wait() == 130
    assert "+int a = 0;" in (tmp_path / "recipe.patch").read_text()


def test_edits_are_saved_if_output_directory_is_unwritable(xrepro, recipe, tmp_path):
    (tmp_path / "file").touch()
    document = xrepro("shell", recipe(files=FILES), "--out=file/out", "--json", input=EDIT, code=0).json
    assert "+int a = 0;" in (tmp_path / document["patch"]).read_text()


@pytest.mark.parametrize("runner", ["sandbox", "host"])
def test_edits_to_generated_files_get_separate_patch(xrepro, recipe, tmp_path, runner):
    file = recipe(files=FILES, prepare="echo old > config.h", expect="pass")
    xrepro("shell", file, "--runner", runner, input=f"{EDIT}; echo new > config.h", code=0)
    assert "-old\n+new" in (tmp_path / "recipe-generated.patch").read_text()
    xrepro("repro", file, "--set", "patches=recipe.patch", code=0)


BUILD_FAILURES = {
    "compile": {"a.c": '#include "config.h"\nint main(void) { return missing; }\n'},
    "link": {"a.c": "extern int missing;\nint main(void) {\n  return missing;\n}\n"},
    "generate": {"a.c": "int main(void) {}\n", "config.in": "return missing\n"},
}


@pytest.mark.parametrize("phase", BUILD_FAILURES)
def test_build_recipe_edits_exclude_build_products(xrepro, recipe, tmp_path, phase):
    makefile = (
        "CFLAGS = -MD\na: a.o\n\t$(CC) a.o -o a\n\techo done >log.c\na.o: config.h\n"
        "config.h: config.in\n\t! grep missing config.in\n\techo >$@\n"
    )
    files = {"Makefile": makefile, "config.in": ""} | BUILD_FAILURES[phase]
    file = recipe(files=files, build="make", units=None, expect="pass")
    edit = "sleep 0.02; sed -i 's/return missing/return 0/' a.c config.in; echo 'int b;' >new.c"
    result = xrepro("shell", file, input=f"rerun || echo failed; {edit}; rerun && echo passed", code=0)
    assert {"failed", "passed"} <= set(result.stdout.splitlines())
    edited = "b/config.in" if phase == "generate" else "b/a.c"
    assert re.findall(r"(?m)^\+\+\+ (.*)", (tmp_path / "recipe.patch").read_text()) == [edited, "b/new.c"]
    xrepro("repro", file, "--set", "patches=recipe.patch", code=0)


def test_rerun_repeats_configure_step(xrepro, recipe):
    files = {"configure": "#!/bin/sh\nexit 1\n", "Makefile": "", "Makefile.in": ""}
    file = recipe(files=files, build="autotools", units=None)
    commands = "rerun; echo before=$?; sed -i 's/exit 1/echo configured/' configure; rerun"
    assert xrepro("shell", file, input=commands, code=0).stdout.startswith("before=1\nconfigured\n")
