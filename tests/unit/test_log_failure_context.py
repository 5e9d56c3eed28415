"""What the output around a failure shows: the toolchain that failed, and the error behind a report."""

from pathlib import Path

import pytest

from harness.logs.model import LogReport
from harness.logs.reader import read_log

LINKER = "/t/lib/gcc/arm-none-eabi/12.2.1/../../../../arm-none-eabi/bin/ld"
CMAKE_ERROR = "CMake Error at scripts/fetch.cmake:3 (message):\n  {}\n"
CALL_STACK = "Call Stack (most recent call first):\n  ports/a.cmake:1 (fetch)\n  {}:9 (include)\n\n"


def read_text(directory: Path, text: str) -> LogReport:
    path = directory / "build.log"
    path.write_text(text, encoding="utf-8")
    return read_log(path)


@pytest.mark.parametrize(
    ("log", "expected_target", "expected_version"),
    [
        (
            f"{LINKER}: a.o: in function `f':\na.c:(.text+0x1): undefined reference to `g'\n"
            "collect2: error: ld returned 1 exit status",
            "arm-none-eabi",
            "12.2.1",
        ),
        (
            "a.c: In function 'f':\na.c:1:1: internal compiler error: Segmentation fault\n"
            f"lto-wrapper: fatal error: gcc returned 1 exit status\n{LINKER}: error: lto-wrapper failed",
            "arm-none-eabi",
            "12.2.1",
        ),
        ("s390x-linux-gnu-g++-12: error: unrecognized command-line option '-x'", "s390x", "12"),
        (
            "cd /usr/lib/x86_64-linux-gnu\na.c:1:1: error: x\n"
            "error: command '/usr/bin/s390x-linux-gnu-gcc' failed with exit code 1",
            "s390x",
            None,
        ),
        ("/usr/include/c++/13/bits/a.h:1:1: error: x", None, "13"),
        ("/usr/bin/../lib/gcc/s390x-linux-gnu/13/../../../../include/c++/13/a.h:1:1: error: x\n"
         "1 error generated.", "s390x", None),
    ],
)  # fmt: skip
def test_output_names_toolchain(tmp_path, log, expected_target, expected_version):
    report = read_text(tmp_path, log)
    assert (report.target and report.target.value) == expected_target
    assert report.compiler.version == expected_version


@pytest.mark.parametrize(
    ("log", "expected_kind"),
    [
        (CMAKE_ERROR.format("No archive") + CALL_STACK.format("scripts/main.cmake") + "error: x", "other"),
        (CMAKE_ERROR.format("Command failed: ninja") + "make: *** [all] Error 1", "other"),
        (CMAKE_ERROR.format("Command failed: git") + CALL_STACK.format("CMakeLists.txt"), "configure"),
        (CMAKE_ERROR.format("No archive") + CALL_STACK.format("cmake/truncated.cmake"), "configure"),
        (CMAKE_ERROR.format("No archive"), "configure"),
    ],
)
def test_cmake_script_is_not_a_configure_step(tmp_path, log, expected_kind):
    assert [failure.kind for failure in read_text(tmp_path, log).failures] == [expected_kind]


@pytest.mark.parametrize(
    ("log", "expected_message"),
    [
        (
            "| ERROR: oe_runmake failed\n| gen: can't read input\n| make: *** [a.1] Error 2",
            "gen: can't read input",
        ),
        (
            "error: subprocess-exited-with-error\n  RuntimeError: no SDK\nerror: metadata-generation-failed",
            "RuntimeError: no SDK",
        ),
        (
            "error: builder for '/nix/store/a.drv' failed with exit code 1;\n  > cp: a: Permission denied",
            "cp: a: Permission denied",
        ),
        ("Last 15 lines from /Logs/Homebrew/a/01.waf:\nValueError: no SDK", "ValueError: no SDK"),
        ("mips-linux-gcc: ERROR: unsafe path\nmake: *** [a.o] Error 1", "unsafe path"),
        ("./build.sh: line 3: PREFIX: unbound variable", "./build.sh: line 3: PREFIX: unbound variable"),
        ("Error compiling for board Nano.", "Error compiling for board Nano."),
    ],
)
def test_first_diagnostic_is_the_cause(tmp_path, log, expected_message):
    assert read_text(tmp_path, log).failures[0].diagnostics[0].message == expected_message


def test_link_command_is_identified_by_its_input(tmp_path):
    log = (
        "gcc -shared -o libx-1.so libx.a\n/usr/bin/ld: libx.a(a.o): in function `f':\n"
        "a.c:(.text+0x1): undefined reference to `g'\ncollect2: error: ld returned 1 exit status\n"
        "make: *** [liby.so] Error 1"
    )
    assert read_text(tmp_path, log).failures[0].argv[:2] == ["gcc", "-shared"]


def test_old_gcc_labels_a_fatal_warning_as_a_warning(tmp_path):
    log = (
        "b.c:1: warning: tolerated\ncc1: warnings being treated as errors\na.c:2: warning: unused\n"
        "make: *** [a.o] Error 1\nc.c:3: warning: tolerated"
    )
    (failure,) = read_text(tmp_path, log).failures
    assert (failure.kind, failure.diagnostics[0].file) == ("compile", "a.c")
