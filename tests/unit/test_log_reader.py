"""The log reader, on small logs: prefixes, transport damage, attribution of errors and redaction."""

import html
import textwrap
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.logs.blocks import MAX_LINE_BYTES
from harness.logs.inputs import CHUNK_BYTES
from harness.logs.model import Crate, LogReport
from harness.logs.reader import read_log

FIXTURES = Path(__file__).parents[1] / "fixtures" / "logs"
FAILURE = "gcc -O2 -c -o a.o a.c\na.c:1:2: error: bad\nmake: *** [Makefile:1: a.o] Error 1\n"
COMPILE = (
    "gcc -Werror=unused-variable -O2 -fstack-protector-strong -ffunction-sections -fdata-sections"
    " '-DNAME=\"x\"' -fno-common -Wformat -Werror=format-security -Iinclude/generated -c -o {0}.o {0}.c"
)
MAKE_LOG = f"""\
{COMPILE.format("good")}
{COMPILE.format("bad")}
In file included from bad.c:1:
bad.h: In function 'g':
bad.h:1:28: error: unused variable 'variable_with_a_long_name' [-Werror=unused-variable]
    1 | static int g(int *p) {{ int variable_with_a_long_name; }}
      |                            ^~~~~~
cc1: some warnings being treated as errors
make: *** [<builtin>: bad.o] Error 1
{COMPILE.format("main")}
gcc -o app main.o
/usr/bin/ld: main.o: in function `main':
main.c:(.text.startup.main+0x1): undefined reference to `f'
collect2: error: ld returned 1 exit status
make: *** [Makefile:4: app] Error 1
"""


@pytest.fixture(scope="module")
def read_text(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "build.log"

    def write_and_read(text):
        path.write_bytes(text.encode(errors="replace"))
        return read_log(path)

    return write_and_read


def summarize_failures(report):
    return [
        (each.kind, each.source, each.argv, [(d.location, d.message, d.option) for d in each.diagnostics])
        for each in report.failures
    ]


def list_failures(report):
    return [(each.kind, each.source, each.argv and each.argv[0]) for each in report.failures]


def test_compile_and_link_failures(read_text):
    report = read_text(MAKE_LOG)
    assert list_failures(report) == [("compile", "bad.c", "gcc"), ("linker", None, "gcc")]
    assert [failure.phase for failure in report.failures] == ["compile", "link"]


TIMESTAMP = "2026-01-02T03:04:05.1234567Z"
WRAPPERS = {
    "github": f"{TIMESTAMP} {{}}",
    "gh run view": f"build (arm64)\tRun make\t{TIMESTAMP} {{}}",
    "gitlab": f"{TIMESTAMP} 01O \x1b[0K{{}}\x1b[0;m",
    "travis": "travis_time:start:1\r\x1b[0K{}\r",
    "jenkins": f"[{TIMESTAMP}] {{}}",
    "buildx": "#8 12.34 {}",
    "buildx on github": f"{TIMESTAMP} #8 1.234 {{}}",
    "nix": "hello-aarch64-unknown-linux-gnu> {}",
    "yocto": "| {}",
    "yocto on github": f"{TIMESTAMP} | {{}}",
    "obs": "[   12s] {}",
    "mock": "DEBUG util.py:446:  {}",
    "rattler-build": " │ │ {}",
    "pip": "      {}",
    "mail": ">> {}",
    "web page": f"| {TIMESTAMP} {{}} | |",
    "cargo": "  cargo:warning={}",
    "npm": "npm ERR! {}",
    "compose": "builder_1  | {}",
    "time": "03:04:05 {}",
    "mach": " 0:12.34 {}",
    "azure": "##[error]{}",
    "cloud build": "Step #1: {}",
    "macports": ":info:build {}",
    "crater": "[INFO] [stdout] {}",
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_line_prefixes_are_removed(read_text, wrapper):
    wrapped = "\n".join(WRAPPERS[wrapper].format(line) for line in MAKE_LOG.splitlines())
    assert summarize_failures(read_text(wrapped)) == summarize_failures(read_text(MAKE_LOG))


def wrap_words(text, separator):
    return "\n".join(
        separator.join(textwrap.wrap(line, 72, break_on_hyphens=False, break_long_words=False))
        if len(line) > 72
        else line
        for line in text.splitlines()
    )


def wrap_characters(text, width):
    lines = text.splitlines()
    return "\n".join(line[start : start + width] for line in lines for start in range(0, len(line), width))


def number_lines(template, text):
    return "".join(template.format(number, line) for number, line in enumerate(text.splitlines(), 97))


TRANSFORMATIONS = {
    "word wrapping": lambda text: wrap_words(text, "\n"),
    "backslashes": lambda text: "\n".join(
        wrap_words(line, " \\\n  ") if line.startswith("gcc") else line for line in text.split("\n")
    ),
    "Mutt's wrap markers": lambda text: "\n".join(
        wrap_words(line, "\n+") if line.startswith("gcc") else line for line in text.split("\n")
    ),
    "80 columns": lambda text: wrap_characters(text, 80),
    "67 columns": lambda text: wrap_characters(text, 67),
    "glued numbers": lambda text: number_lines("{}{}\n", text),
    "glued numbers and timestamps": lambda text: number_lines(f"{{}}{TIMESTAMP} {{}}\n", text),
    "numbers and tabs": lambda text: number_lines("{:6}\t{}\n", text),
    "numbers on their own lines": lambda text: number_lines("{}\n{}\n", text),
    "Spack's excerpt": lambda text: number_lines("  >> {}    {}\n", text),
    "opam": lambda text: "\n".join(f"- {line}" for line in text.splitlines()),
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "non-breaking spaces": lambda text: text.replace(" ", "\xa0"),
    "replayed": lambda text: text + text,
    "HTML": html.escape,
}


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_transport_damage_is_undone(read_text, name):
    assert summarize_failures(read_text(TRANSFORMATIONS[name](MAKE_LOG))) == summarize_failures(
        read_text(MAKE_LOG)
    )


@pytest.mark.parametrize("padding", [0, CHUNK_BYTES - 1500, CHUNK_BYTES - 2500])
def test_command_folded_by_a_mail_server(read_text, padding):
    argv = ["gcc", *(f"-I/usr/include/directory{number}" for number in range(100)), "-c", "a.c"]
    line = " ".join(argv)
    folded = "\n ".join([line[:998], *(line[start : start + 997] for start in range(998, len(line), 997))])
    [failure] = read_text(f"{'.' * padding}\n{folded}\na.c:1:1: error: x\n{'.' * CHUNK_BYTES}").failures
    assert (failure.argv, failure.command_line, failure.line) == (argv, 2, 5)


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"{title:=^80}\n{line}\n" for title, line in [(" a - b ", "x"), (" c ", "FAILED t.py - no")]),
        "".join(f"{number}/5 t.py {'FAIL' if number == 3 else 'OK'} 0.1s\n" for number in range(1, 6)),
    ],
    ids=["rulers", "counters"],
)
def test_test_runner_output_is_not_repaired(read_text, text):
    [failure] = read_text(f"{text}make: *** [check] Error 1").failures
    assert failure.external_cause.subject == "t.py"


def test_parallel_units_with_the_same_error(read_text):
    error = "g++: error: unrecognized command-line option '-msse'"
    commands = "".join(f"g++ -msse -c -o {name}.o {name}.cc\n" for name in "ab")
    report = read_text(f"{commands}{error}\n{error}\nmake: *** [a.o] Error 1\nmake: *** [b.o] Error 1")
    assert sorted(list_failures(report)) == [("driver", "a.cc", "g++"), ("driver", "b.cc", "g++")]


@pytest.mark.parametrize(
    "last_line",
    [
        "Copr build error: Build failed",
        "ninja: build stopped: subcommand failed.",
        "Status: attempted",
        "Finished: FAILURE",
        "==> ERROR: A failure occurred in build().",
        "=========== 2 failed, 10 passed in 1.0s ===========",
        "E: Unable to locate package foo",
        "./build.sh: line 3: cmake: command not found",
    ],
)
def test_log_that_ends_in_a_failure(read_text, last_line):
    [failure] = read_text(f"step 1\n{last_line}\n").failures
    assert (failure.kind, failure.diagnostics[0].message) == ("other", last_line)
    assert read_text(f"{last_line}\nretrying\nJob succeeded\n").failures == []


def test_program_error_above_the_report_of_make(read_text):
    [failure] = read_text("cp: cannot stat 'a': No such file or directory\nmake: *** [all] Error 1").failures
    assert [error.message.partition(":")[0] for error in failure.diagnostics] == ["cp", "make"]


def test_tolerated_program_error_is_not_a_failure(read_text):
    assert read_text("fatal: not a git repository\ngcc -c a.c\ngcc -c b.c\ngcc -o a a.o b.o").failures == []


def test_hyperlink_without_control_characters(read_text):
    url = "https://gcc.gnu.org/onlinedocs/gcc-15.2.0/gcc/Warning-Options.html#index-Wint-conversion"
    report = read_text(f"a.c:1:1: error: x [8;;{url}-Wint-conversion8;;]")
    assert (report.failures[0].diagnostics[0].option, report.compiler.version) == (
        "-Wint-conversion",
        "15.2.0",
    )


def test_full_disk_behind_a_compiler_error(read_text):
    [failure] = read_text("a.c:9:1: fatal error: error writing to /tmp/a.s: No space left on device").failures
    assert (failure.kind, failure.external_cause.kind) == ("compile", "disk-full")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a.c:3:5: Fehler: »x« nicht deklariert", True),
        ("a.c: En la función ‘f’:\na.c:3:5: error: ‘x’ no se declaró aquí", True),
        ("a.c:3:5: error: ‘x’ undeclared\nmake: *** [a.o] Fehler 1", False),
    ],
)
def test_localized_diagnostics_are_marked(read_text, text, expected):
    assert [failure.is_localized for failure in read_text(text).failures] == [expected]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "automake",
            [
                ("compile", "../p/b/two.c", "gcc"),
                ("compile", "../p/b/util.c", "gcc"),
                ("linker", None, "gcc"),
            ],
        ),
        ("meson", [("compile", "../p/b/util.c", "cc"), ("linker", None, "cc")]),
        ("cargo-test", [("panic", None, None)]),
        ("ok-cargo-test", []),
        ("cmake-broken", [("configure", None, None)]),
    ],
)
def test_recorded_builds(name, expected):
    assert list_failures(read_log(FIXTURES / f"{name}.log")) == expected


def test_cargo_verbose():
    [failure] = read_log(FIXTURES / "cargo-v.log").failures
    assert (failure.source, failure.crate, Path(failure.argv[0]).name) == ("src/main.rs", Crate("k"), "rustc")
    assert [error.option for error in failure.diagnostics] == ["E0308", "E0308"]


@pytest.mark.parametrize("name", ["make-j", "make-clang"])
def test_parallel_sub_makes_with_identically_named_sources(name):
    failures = {failure.output: failure for failure in read_log(FIXTURES / f"{name}.log").failures}
    assert sorted(failures) == ["asm.o", "m1", "m2", "two.o", "util.o"]
    assert "-I../inc" in failures["util.o"].argv
    assert [failures[link].diagnostics[0].file for link in ("m1", "m2")] == ["main.c", "main2.c"]


KILLED = "g++: fatal error: Killed signal terminated program cc1plus\n"
BAZEL = "ERROR: /w/BUILD:1:1: Compiling a.cc failed: (Exit 1): gcc failed: error executing command"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"g++ -c b.cpp -o b.o\n{KILLED}make: *** [a.o] Error 1", [("memory", "a.cpp", None)]),
        (
            f"g++ -c a.cc -o a.o\ng++ -c b.cc -o b.o\n{KILLED}make: *** [a.o] Error 1",
            [("memory", "a.cc", "g++")],
        ),
        ("CC a.c\na.c:1:1: error: x\nmake: *** [a.o] Error 1", [("compile", "a.c", None)]),
        ("gcc -c b/a.c\nc/a.c:1:1: error: x", [("compile", "c/a.c", None)]),
        (
            f"{BAZEL}\n  (cd /w && \\\n  exec env - \\\n  A=b \\\n  gcc -c a.cc)\na.h:1:1: error: x",
            [("compile", "a.cc", "gcc")],
        ),
        (
            "cargo:warning=a.c:1:1: error: x\nerror occurred in cc-rs: command did not execute successfully"
            ' (status code exit status: 1): LC_ALL="C" "cc" "-o" "/t/1f-a.o" "-c" "a.c"',
            [("compile", "a.c", "cc")],
        ),
        (
            'nvcc -c k.cu\nk.h(1): error: x\n\n1 error detected in the compilation of "k.cu".',
            [("compile", "k.cu", "nvcc")],
        ),
        ("/tmp/tmpab12cd34/t.c:1:1: error: x\nbuilding\n" + FAILURE, [("compile", "a.c", "gcc")]),
        ("one> gcc -c a.c\ntwo> clang -c a.c\none> a.c:1:1: error: x", [("compile", "a.c", "gcc")]),
        ("g++ -c a.cpp\na.cpp:3:5: 错误：x", [("compile", "a.cpp", "g++")]),
        (
            "cc -o x a.o\nld: a.o: bad reloc\nld: final link failed: bad value\n"
            "collect2: error: ld returned 1 exit status\nmake: *** [x] Error 1",
            [("linker", None, "cc")],
        ),
        ("arm-none-eabi-ld: region `rom' overflowed\nmake: *** [x.elf] Error 1", [("linker", None, None)]),
        (
            "gfortran -c g.f\ng.f:8:2:\n  8 | X\n    | 1\nError: Rank mismatch",
            [("compile", "g.f", "gfortran")],
        ),
        ("FAILED: a.o\nclang++ -o a.o -c a.cc\nKilled", [("memory", "a.cc", "clang++")]),
        (
            "g++ -c b.cc\nnvcc -c k.cu\nb.cc:1:1: warning: x\nx.h(3): error: y\nmake: *** [k.o] Error 1",
            [("compile", "k.cu", "nvcc")],
        ),
        ("configure: error: in '/w':\nconfigure: error: no zlib", [("configure", None, None)]),
        ("sh: doxygen: not found\nmake: *** [Makefile:1: docs] Error 127", [("other", None, None)]),
        ("make: *** [Makefile:1: docs] Error 1\nStatus: successful", []),
        ("cc -c a.c\ncc: error: no such option\n*** Error code 1", [("driver", "a.c", "cc")]),
        ("conftest.c:1:10: fatal error: x.h: No such file or directory", []),
        ("a.c:1:1: error: x\nSuccessfully installed a-1", []),
        ("error: could not lock file\nx.py:1: error: bad type\n-- Looking for X - Failed", []),
    ],
)
def test_failing_unit(read_text, text, expected):
    assert list_failures(read_text(text)) == expected


def test_dependency_scan_is_read_as_its_compiler_command(read_text):
    command = '"/usr/bin/clang-scan-deps-19" -format=p1689 -- /usr/bin/clang++-19 -c a.cpp -o a.o'
    report = read_text(f"{command}\na.cpp:1:10: fatal error: 'b.h' file not found")
    assert (report.failures[0].argv[0], report.compiler.version) == ("/usr/bin/clang++-19", "19")


def test_missing_header_is_rejoined_with_its_label(read_text):
    [failure] = read_text("a.c:1:10: fatal error:\nx/b.h: No such file or directory").failures
    assert failure.diagnostics[0].message == "x/b.h: No such file or directory"


def test_launchers_are_removed(read_text):
    line = "cd /b/x && CCACHE_DIR=/c /usr/bin/ccache /usr/bin/cc -DA=\\\"b\\\" -c '/s/a b.c' -o a.o 2>&1 && :"
    [failure] = read_text(f"{line}\n/s/a b.c:1:1: error: x").failures
    assert failure.argv == ["/usr/bin/cc", '-DA="b"', "-c", "/s/a b.c", "-o", "a.o"]
    assert (failure.directory, failure.incomplete) == ("/b/x", False)


@pytest.mark.parametrize(
    "line",
    [
        f"{BAZEL} gcc -O2 ... (remaining 3 arguments skipped)",
        "gcc -O2 ... -c a.cc",
        f"gcc {'-Da ' * MAX_LINE_BYTES}-c a.cc",
    ],
    ids=["bazel", "ellipsis", "too long"],
)
def test_truncated_commands_are_marked(read_text, line):
    [failure] = read_text(f"{line}\na.cc:1:1: error: x").failures
    assert (failure.argv[0], failure.incomplete) == ("gcc", True)


def test_credentials_are_redacted(read_text):
    report = read_text(
        "Downloading https://me:hunter2@example.org/a.tar.gz?token=s3cr3t\n"
        'gcc -DAPI_TOKEN=abcdef0123456789 -DDB_PASSWORD=\\"swordfish\\" -DKEY_BITS=256 -c a.c\n'
        "a.c:1:1: error: 'abcdef0123456789' undeclared\n"
    )
    text = msgspec.json.encode(report).decode()
    assert not [secret for secret in ("hunter2", "s3cr3t", "abcdef0123456789", "swordfish") if secret in text]
    assert "-DKEY_BITS=256" in report.failures[0].argv
    assert report.sources[0].url.startswith("https://example.org/a.tar.gz")


def test_credentials_in_a_quoted_shell_command(read_text):
    report = read_text(
        "The command 'curl -u me:hunter2 -H \"Authorization: Bearer abc123\"' returned a non-zero code: 1"
    )
    message = report.failures[0].diagnostics[0].message
    assert "me:***" in message
    assert "hunter2" not in message and "abc123" not in message


def test_facts_of_a_debian_build(read_text):
    report = read_text(
        "Package: hello\nSource Version: 2.10-3\nDistribution: trixie\nHost Architecture: arm64\n"
        "Toolchain package versions: gcc-13_13.3.0-1 gcc-14_14.2.0-19 libc6-dev_2.41-12\n"
        f"dpkg-source: info: applying fix-it\n{FAILURE}"
    )
    assert (report.compiler.version, report.compiler.line) == ("14.2.0", 5)
    assert (report.target.value, report.glibc.value, report.patches[0].value) == ("aarch64", "2.41", "fix-it")
    assert (report.sources[0].debian, report.sources[0].version, report.sources[0].suite) == (
        "hello",
        "2.10-3",
        "trixie",
    )


def test_absent_facts_are_none(read_text):
    report = read_text("a.c:1:1: error: x")
    assert (report.compiler, report.target, report.glibc, report.sources) == (None, None, None, [])


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(CHUNK_BYTES - 700, CHUNK_BYTES + 10))
def test_result_is_independent_of_block_boundaries(read_text, padding):
    assert summarize_failures(read_text("." * padding + "\n" + MAKE_LOG)) == summarize_failures(
        read_text(MAKE_LOG)
    )


FIXTURE_LINES = sorted(
    {line for path in FIXTURES.iterdir() for line in path.read_text(encoding="utf-8").split("\n")}
)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.sampled_from(FIXTURE_LINES), max_size=25))
def test_any_mixture_of_lines_gives_a_valid_report(read_text, lines):
    report = read_text("\n".join(["start", *lines]))
    assert msgspec.json.decode(msgspec.json.encode(report), type=LogReport) == report
    assert all(failure.diagnostics and failure.line <= report.lines for failure in report.failures)


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (
            "./configure: line 23: syntax error near unexpected token `a'\n==> ERROR: A failure occurred\n",
            ("configure", "./configure:23", "syntax error near unexpected token `a'"),
        ),
        (
            "a.h:2:10: fatal error: \n      'b' file not found\n1 error generated.\n",
            ("compile", "a.h:2:10", "'b' file not found"),
        ),
        (
            "devicetree error: a.dts:9 (column 3): bad\nCMake Error at dts.cmake:3 (execute_process):\n"
            "  execute_process failed command indexes:\n",
            ("configure", "a.dts:9", "devicetree error: a.dts:9 (column 3): bad"),
        ),
        (
            "ld: a.o: in function\n`f':\na.c:(.text+0x4): undefined\nreference to `g'\nmake: *** [a] Error 1\n",
            ("linker", "a.c", "undefined reference to `g'"),
        ),
        (
            "c:/sdk/bin/ld.exe: region `FLASH' overflowed\ncollect2.exe: error: ld returned 1 exit status\n",
            ("linker", "", "region `FLASH' overflowed"),
        ),
        (
            "app.ld:13 cannot move location counter backwards\ncollect2: error: ld returned 1 exit status\n",
            ("linker", "app.ld:13", "cannot move location counter backwards"),
        ),
        ("checking for x... no\nCannot find libx.\n", ("configure", "", "Cannot find libx.")),
        (
            "checking for x... no\n***\n*** Cannot find libx.\n*** Try\n***   --with-x\n*** again.\n***\n",
            ("configure", "", "Cannot find libx."),
        ),
        ("Unknown option --x\nmake: *** [build] Error 2\n", ("other", "", "Unknown option --x")),
        ("E:\\p\\a.c:3:1: error: bad\n", ("compile", "E:/p/a.c:3:1", "bad")),
        ("npm error gyp ERR! not ok\nnpm notice\n", ("other", "", "gyp ERR! not ok")),
    ],
)
def test_first_error_of_other_programs(read_text, log, expected):
    (failure,) = read_text(log).failures
    assert (failure.kind, failure.diagnostics[0].location, failure.diagnostics[0].message) == expected


def test_command_that_starts_with_a_substitution(read_text):
    (failure,) = read_text("gcc `pkg-config --cflags x` -c a.c\na.c:1:2: error: bad\n").failures
    assert failure.argv == ["gcc", "`pkg-config --cflags x`", "-c", "a.c"]


def test_command_of_a_windows_host(read_text):
    command = r'cmd.exe /C "cd . && C:\sdk\bin\arm-none-eabi-gcc.exe -c src\a.c -o a.obj && cd ."'
    (failure,) = read_text(f"FAILED: a.obj\n{command}\nsrc/a.c:1:2: error: bad\n").failures
    assert failure.argv == ["C:/sdk/bin/arm-none-eabi-gcc.exe", "-c", "src/a.c", "-o", "a.obj"]


def test_unit_is_listed_if_only_its_marker_is_left(read_text):
    report = read_text(f"{FAILURE}make: *** [Makefile:1: b.o] Error 1\n")
    assert [failure.source for failure in report.failures] == ["a.c", "b.c"]


@pytest.mark.parametrize(
    ("log", "kind", "message"),
    [
        ("/usr/bin/ld: BFD (GNU Binutils) 2.41 assertion fail ../bfd/elf.c:9", "crash", "assertion fail"),
        ("0:04 => a: ERROR: unknown provider\n  hint: add a package", "other", "unknown provider"),
        (
            "5400 seconds (logidlelimit) elapsed without any output: terminated!",
            "other",
            "without any output",
        ),
        ("ghc: unrecognised flag: -x\nerror: Bad exit status from /tmp/a (%build)", "other", "unrecognised"),
        (
            "Checking for icu... no\n!! Could not compile with Unicode support.",
            "configure",
            "Could not compile",
        ),
    ],
)
def test_failure_without_a_build_tool_marker(tmp_path, log, kind, message):
    (tmp_path / "build.log").write_text(f"{log}\n")
    (failure,) = read_log(tmp_path / "build.log").failures
    assert failure.kind == kind
    assert message in failure.diagnostics[0].message
