import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import (
    PROJECT_ROOT,
    XNNPACK_RECIPE,
    find_processes,
    list_diagnostics,
    restore_signal_handlers,
    wait_until,
)

CASES = PROJECT_ROOT / "benchmarks/reduction_cases"


def reduce_and_reproduce(xrepro, file, *arguments):
    """Return the JSON of `reduce`, with that of a `repro` of the reduced recipe under "repro"."""
    document = xrepro("reduce", file, "--json", "--out=out", *arguments, code=0).json
    document["repro"] = xrepro("repro", document["recipe"], "--json", code=0).json
    return document


def test_xnnpack_reduction_keeps_its_cause(xrepro, tmp_path):
    document = reduce_and_reproduce(xrepro, XNNPACK_RECIPE)
    (error,) = list_diagnostics(document["repro"])
    assert (document["size"] < 500, document["flags"]) == (True, [])
    assert "vld1q_dup_u16" in error["message"]
    assert all(type_name in error["notes"][0]["message"] for type_name in ("uint16_t *", "_Float16 *"))
    xrepro("repro", document["recipe"], "--set", "compiler=gcc 13", code=3)

    assert subprocess.run([document["test"]], cwd=tmp_path / "out").returncode == 0
    other_cause = "void vld1q_dup_u16(short *);\nvoid f(void) { vld1q_dup_u16(f); }\n"
    (tmp_path / document["output"]).write_text(other_cause)
    assert subprocess.run([document["test"]], cwd=tmp_path / "out").returncode == 1


@pytest.mark.parametrize(
    ("name", "expected_text", "expected_flags"),
    [
        ("c-overflow", "payload", ["-O2", "-Werror=array-bounds"]),
        pytest.param("assembler", "sdot", [], marks=pytest.mark.slow),
        pytest.param("cxx-user-code", "entries_[key]", [], marks=pytest.mark.slow),
        pytest.param("cxx-library-header", "std::list<Task>", [], marks=pytest.mark.slow),
        pytest.param("crash", "<< 64", [], marks=pytest.mark.slow),
        pytest.param("cuda", "clamp_to", [], marks=pytest.mark.slow),
    ],
)
def test_compile_failures(xrepro, name, expected_text, expected_flags):
    document = reduce_and_reproduce(xrepro, CASES / f"{name}.yaml", "--no-download")
    assert (document["size"] < 600, document["flags"]) == (True, expected_flags)
    assert expected_text in document["source"]


def test_source_files_are_not_modified(xrepro, recipe, tmp_path):
    source = b'#include <stdio.h>\r\nint ok(void) { return puts("a"); }\r\nint *bad(long n) { return n; }\r\n'
    (tmp_path / "src").mkdir()
    (tmp_path / "src/a.c").write_bytes(source)
    file = recipe(sources={"src": {"path": "src"}}, units=["src/a.c"], flags="-O2 -g -DA")
    assert "puts" not in reduce_and_reproduce(xrepro, file)["source"]
    xrepro("reduce", file, "--out=src", code=2)
    assert [path.read_bytes() for path in (tmp_path / "src").iterdir()] == [source]


def test_a_passing_configuration_succeeded_and_written_to_the_matrix(xrepro, recipe):
    source = "#include <stdlib.h>\nint count;\nvoid (*handler)();\nvoid stop(int code) { exit(code); }\n"
    source += "void install(void) { count++; handler = stop; }\n"
    document = reduce_and_reproduce(xrepro, recipe(files={"a.c": source}, flags="-std=gnu23"))
    assert document["references"] == [{"flags+": "-std=gnu17"}]
    assert len(document["source"].splitlines()) == 3
    cells = xrepro("matrix", document["recipe"], "--json", code=0).json["cells"]
    assert sorted(cell["verdict"] for cell in cells) == ["passed", "reproduced"]


def test_a_reference_without_the_diagnostic_is_preferred(xrepro, recipe):
    # -std=gnu89 is tried first, but only demotes the error to a warning.
    source = "#if __STDC_VERSION__ > 201710L\nint probe(void);\n#endif\nint run(void) { return probe(); }\n"
    document = reduce_and_reproduce(xrepro, recipe(files={"a.c": source}))
    assert document["references"] == [{"flags+": "-std=gnu2x"}] and "__STDC_VERSION__" in document["source"]


def test_without_a_passing_configuration_the_asserted_type_is_retained(xrepro, recipe):
    source = 'int unused;\nstruct header { int a; long b; };\n_Static_assert(sizeof(struct header) == 7, "size");\n'
    document = reduce_and_reproduce(xrepro, recipe(files={"a.c": source}))
    assert "long b;" in document["source"] and "unused" not in document["source"]
    assert document["references"] == [] and "No configuration" in document["notes"][0]


def test_without_a_passing_configuration_a_library_type_keeps_its_include(xrepro, recipe):
    source = "#include <stdio.h>\n#include <sys/stat.h>\nlong f(struct stat *s) { return s->st_mtimespec.tv_sec; }\n"
    result = reduce_and_reproduce(xrepro, recipe(files={"a.c": source}))["source"]
    assert "#include <sys/stat.h>" in result and "stdio" not in result


@pytest.mark.parametrize("directive", ["#include <emmintrin.h>", '#include "generated.h"'])
def test_a_missing_header_is_reduced_to_its_directive(xrepro, recipe, directive):
    file = recipe(files={"a.c": f"#include <stdio.h>\n{directive}\nint main(void) {{ return 1 < 2; }}\n"})
    assert reduce_and_reproduce(xrepro, file)["source"] == f"{directive}\n"


def test_the_result_reproduces_after_redaction(xrepro, recipe, tmp_path):
    source = '_Static_assert(sizeof("ssh://git:hunter1fake@h/r") <= 20, "too long");\n'
    file = recipe(
        files={"a.c": source}, flags="-DAPI_PASSWORD=hunter2fake", env={"DB_PASSWORD": "hunter3fake"}
    )
    reduce_and_reproduce(xrepro, file)
    assert not [path.name for path in (tmp_path / "out").iterdir() if "hunter" in path.read_text()]


def test_an_expired_budget_is_marked_everywhere(xrepro, tmp_path):
    document = reduce_and_reproduce(xrepro, CASES / "c-overflow.yaml", "--budget=0.01")
    assert document["complete"] is False and "--budget" in document["notes"][0]
    assert "stopped early" in (tmp_path / "out/reduced.yaml").read_text()
    assert "stopped early" in xrepro("reduce", CASES / "c-overflow.yaml", "--budget=0.01", code=0).stdout


def test_sigint_keeps_the_best_candidate(xrepro, recipe, tmp_path):
    # Every term is required and is tried individually, so the search is long.
    terms = " + ".join(f"v{number}" for number in range(400))
    names = ", ".join(f"v{number} = 1" for number in range(400))
    file = recipe(files={"long.c": f"enum {{ {names} }};\nchar a[{terms}];\nchar a[401];\nint spare;\n"})
    command = [sys.executable, "-m", "harness", "reduce", file, "--json", "--out", tmp_path / "out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=restore_signal_handlers) as process:
        wait_until(lambda: find_processes("inputs/0/long."), 300)
        process.send_signal(signal.SIGINT)
        document = json.load(process.stdout)
    assert (process.returncode, document["complete"]) == (0, False)
    xrepro("repro", document["recipe"], code=0)


def test_a_flaky_failure_is_refused(xrepro, recipe):
    # The build directory persists for a session, so the wrapper fails only once in each.
    wrapper = '#!/bin/sh\nmkdir /xrepro/build/once 2>/dev/null || exec "$@"\necho "a.c:1:1: error: odd" >&2\nexit 1\n'
    file = recipe(files={"a.c": "int a;\n", "w": wrapper}, units=["a.c"], flags="-wrapper /bin/sh,w")
    assert "flaky" in xrepro("reduce", file, code=2).stderr


def test_a_passing_recipe_is_not_reduced(xrepro, recipe):
    xrepro("reduce", recipe(files={"a.c": "int a;\n"}), code=3)


def test_a_link_failure_keeps_the_fewest_objects_and_flags(xrepro, recipe):
    files = {
        "name.h": "const char *program_name;\nint helper(void);\n",
        "main.c": "int run(void);\nint main(void) { return run(); }\n",
        "run.c": '#include "name.h"\nint run(void) { program_name = "a"; return helper(); }\n',
        "helper.c": '#include "name.h"\nint helper(void) { return *program_name; }\n',
        "other.c": "int other(void) { return 1; }\n",
    }
    file = recipe(files=files, link=True, flags="-O2 -lm -Wl,-z,now", expect={"error": "multiple definition"})
    document = reduce_and_reproduce(xrepro, file)
    assert (document["phase"], len(document["outputs"]), document["flags"]) == ("link", 2, [])
    assert (document["size"] < 100, document["references"]) == (True, [{"flags+": "-fcommon"}])
    output_directory = Path(document["test"]).parent
    assert subprocess.run([document["test"]], cwd=output_directory).returncode == 0


def test_an_undefined_symbol_keeps_its_inaccessible_definition(xrepro, recipe, tmp_path):
    files = {
        "main.c": "int parse(void);\nint main(void) { return parse(); }\n",
        "parse.cpp": "int parse() { return 0; }\nint unused() { return 1; }\n",
    }
    document = reduce_and_reproduce(xrepro, recipe(files=files, link=True))
    definition = (tmp_path / "out/parse.cpp").read_text()
    assert "parse() {" in definition and "unused" not in definition and document["references"] == []


def test_a_wrong_result_is_reduced_across_files(xrepro, recipe):
    files = {
        "main.c": '#include <stdio.h>\nint widen(char);\nint main() { puts("start"); printf("%d\\n", widen(-1)); }\n',
        "widen.c": "int unused;\nint widen(char c) { return c; }\n",
    }
    document = reduce_and_reproduce(xrepro, recipe(files=files, run={"correct_stdout": "start\n-1\n"}))
    assert (document["phase"], document["references"]) == ("run", [{"flags+": "-fsigned-char"}])
    assert len(document["outputs"]) == 1 and "start" not in document["source"]
    assert any("UBSan" in note for note in document["notes"])
    xrepro("matrix", document["recipe"], code=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "sanitizer_delay", ["", "#ifdef __SANITIZE_ADDRESS__\nsleep(1);\n#endif\n"], ids=["fast", "slow"]
)
@pytest.mark.parametrize("index", [0, 5])
def test_a_run_time_reduction_introduces_no_memory_error(xrepro, recipe, sanitizer_delay, index):
    source = (
        "#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\n"
        f"int main(void) {{\n{sanitizer_delay}char *p = malloc(3 + sizeof(int));\n"
        f'p[{index}] = -1;\nprintf("%d\\n", p[{index}]);\n}}\n'
    )
    file = recipe(files={"a.c": source}, run={"correct_stdout": "-1\n"})
    document = reduce_and_reproduce(xrepro, file)
    assert any("AddressSanitizer" in note for note in document["notes"])
    assert "malloc(0)" not in document["source"] and "sleep" not in document["source"]
    xrepro(
        "repro",
        document["recipe"],
        "--set",
        "flags+=-fsanitize=address",
        "--set",
        "env.ASAN_OPTIONS=detect_leaks=0",
        code=0,
    )


def test_a_run_failure_without_a_reference_is_refused(xrepro, recipe):
    file = recipe(files={"a.c": "int main(void) { return 3; }\n"}, run=True)
    assert "behaves correctly" in xrepro("reduce", file, "--no-download", code=2).stderr


def test_a_link_failure_of_a_build_is_reduced_through_its_archive(xrepro, recipe):
    files = {
        "Makefile": "tool: main.o libutil.a\n\t$(CC) -o $@ main.o -L. -lutil\n"
        "libutil.a: name.o spare.o\n\t$(AR) rc $@ $^\n",
        "main.c": "int name;\nint greet(void);\nint main(void) { return greet(); }\n",
        "name.c": "int name;\nint greet(void) { return name; }\n",
        "spare.c": "int spare;\n",
    }
    file = recipe(files=files, units=None, build="make", expect={"error": "multiple definition"})
    document = reduce_and_reproduce(xrepro, file)
    assert sorted(Path(output).name for output in document["outputs"]) == ["main.c", "name.c"]
    assert not {"build", "sources"} & yaml.safe_load(Path(document["recipe"]).read_text()).keys()


def test_a_configure_failure_is_reduced_to_its_test_program(xrepro, recipe):
    configure = (
        "#!/bin/sh\nprintf 'int spare;\\nmain() { return 0; }\\n' >conftest.c\n"
        "$CC -O2 -o conftest conftest.c 2>config.log && exit\n"
        "echo 'configure: error: C compiler cannot create executables' >&2\nexit 1\n"
    )
    expect = {"phase": "configure", "error": "cannot create executables"}
    file = recipe(files={"configure": configure}, units=None, build="autotools", expect=expect)
    document = reduce_and_reproduce(xrepro, file)
    assert (Path(document["output"]).name, document["source"]) == ("conftest.c", "main() {}\n")


@pytest.mark.slow
def test_a_cxx_crash_also_gets_a_form_without_includes(xrepro, recipe):
    source = "#include <arm_neon.h>\npoly128_t high_half(poly128_t value) { return value << 64; }\n"
    flags = "-mcpu=cortex-a32 -mfpu=crypto-neon-fp-armv8"
    file = recipe(target="armhf", compiler="gcc 14", glibc=None, files={"a.cpp": source}, flags=flags)
    document = reduce_and_reproduce(xrepro, file, "--no-download")
    include_free = Path(document["include_free"]).read_text()
    assert "#include" in document["source"] and "#include" not in include_free and "<< 64" in include_free


@pytest.mark.slow
def test_a_rust_crate_is_reduced_to_one_file(xrepro):
    document = reduce_and_reproduce(xrepro, CASES / "rust-modules.yaml")
    assert len(document["outputs"]) == 1 and "self.tasks.push(task.clone())" in document["source"]
    assert not re.search(r"\b(mod|HashMap|priority)\b", document["source"])


@pytest.mark.slow
def test_a_cargo_panic_is_reduced_to_one_file(xrepro, recipe):
    files = {
        "Cargo.toml": '[package]\nname = "tool"\nversion = "0.1.0"\nedition = "2021"\n',
        "src/lib.rs": "pub fn add(a: u8) -> u8 { a + 200 }\npub fn spare() {}\n",
        "src/main.rs": 'fn main() { println!("start"); tool::add(100); }\n',
    }
    file = recipe(compiler="rustc 1.80", glibc=None, files=files, units=["Cargo.toml"], run=True)
    document = reduce_and_reproduce(xrepro, file)
    assert document["references"] == [{"flags+": "-Copt-level=3"}]
    assert "a + 200" in document["source"] and not re.search("start|spare", document["source"])


@pytest.mark.slow
def test_fortran_is_reduced_across_modules(xrepro, recipe):
    files = {
        "shapes.f90": "module shapes\ncontains\nsubroutine grow(x)\nreal(8) :: x\nx = 2 * x\nend subroutine\n"
        "subroutine spare\nend subroutine\nend module\n",
        "main.f90": "program p\nuse shapes\nreal :: y\ndo i = 1, 2\ncall grow(y)\nend do\nend program\n",
    }
    source = reduce_and_reproduce(xrepro, recipe(compiler="gcc 15.2", files=files))["source"]
    assert "\n  call grow(y)\n" in source and not re.search(r"spare|\bdo\b|2 \* x", source)


@pytest.mark.slow
def test_a_musl_failure_is_held_to_glibc(xrepro, recipe):
    source = "#define _GNU_SOURCE\n#include <stdio.h>\n#include <string.h>\nvoid show(char *p) { puts(basename(p)); }\n"
    file = recipe(
        target="aarch64-linux-musl",
        compiler="gcc 14.2",
        glibc=None,
        files={"a.c": source},
        expect={"error": "basename"},
    )
    document = reduce_and_reproduce(xrepro, file)
    assert document["references"] == [{"target": "aarch64"}]
    assert "#include <string.h>" in document["source"]
