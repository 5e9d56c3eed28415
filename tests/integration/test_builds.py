"""Recipes with `build`: each build system, each phase and each strategy, on small projects."""

import pytest

FAILING_SOURCE = (
    '#include "config.h"\n#include "table.h"\n_Static_assert(POINTER_SIZE == TABLE_SIZE, "size");\n'
)
MAIN = "int main(void) { return 0; }\n"
CONFIGURE_AC = """\
AC_INIT([demo], [1])
AM_INIT_AUTOMAKE([foreign subdir-objects])
AC_CONFIG_HEADERS([config.h])
AC_PROG_CC
AC_CHECK_SIZEOF([void *])
AC_DEFINE([POINTER_SIZE], [SIZEOF_VOID_P], [Size])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
"""
PROJECTS = {
    "autotools": {
        "configure.ac": CONFIGURE_AC,
        "Makefile.am": "bin_PROGRAMS = demo\ndemo_SOURCES = main.c src/bad.c\nBUILT_SOURCES = table.h\n"
        "table.h:\n\techo '#define TABLE_SIZE 4' >$@\n",
    },
    "cmake": {
        "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.16)
project(demo C)
file(WRITE ${CMAKE_BINARY_DIR}/config.h "#define POINTER_SIZE ${CMAKE_SIZEOF_VOID_P}\\n")
add_custom_command(OUTPUT table.h COMMAND echo "#define TABLE_SIZE 4" > table.h VERBATIM)
add_custom_target(table DEPENDS table.h)
add_executable(demo main.c src/bad.c)
add_dependencies(demo table)
target_include_directories(demo PRIVATE ${CMAKE_BINARY_DIR})
"""
    },
    "meson": {
        "meson.build": """\
project('demo', 'c')
configure_file(output: 'config.h', configuration: {'POINTER_SIZE': meson.get_compiler('c').sizeof('void *')})
table = custom_target(output: 'table.h', command: ['echo', '#define TABLE_SIZE 4'], capture: true)
executable('demo', 'main.c', 'src/bad.c', table)
"""
    },
    "make": {
        "Makefile": "CC = gcc\nall: config.h table.h main.o\n\t$(MAKE) -C src\n"
        "config.h:\n\techo '#define POINTER_SIZE __SIZEOF_POINTER__' >$@\n"
        "table.h:\n\techo '#define TABLE_SIZE 4' >$@\n",
        "src/Makefile": "CPPFLAGS = -I..\nall: bad.o\n",
    },
}
GENERATOR_PROJECT = {
    "generator.c": '#include <stdio.h>\nint main(void) { printf("#define SIZE %zu\\n", sizeof(long)); }\n',
    "bad.c": '#include "size.h"\n_Static_assert(SIZE == 4, "size");\n',
    "Makefile": "bad.o: size.h\nsize.h: generator\n\t./generator >$@\ngenerator: generator.o\n",
}


@pytest.fixture
def reproduce(xrepro, recipe):
    def run(files, *arguments, build="auto", units=None, code=0, **keys):
        path = recipe(files=files, build=build, units=units, **keys)
        return xrepro("repro", path, "--json", *arguments, code=code).json

    return run


def list_failed_sources(result):
    return [unit["source"] for unit in result["units"] if unit["exit_code"]]


@pytest.mark.parametrize(
    ("system", "build"),
    [*((system, "auto") for system in PROJECTS), ("cmake", {"system": "cmake", "options": "-G Ninja"})],
)
def test_selected_unit_gets_its_generated_headers_and_nothing_else_is_compiled(reproduce, system, build):
    files = PROJECTS[system] | {"main.c": "#error not selected\n", "src/bad.c": FAILING_SOURCE}
    first, repeat = (
        reproduce(files, build=build, units=["src/bad.c"], expect={"error": '"size"'}) for _ in range(2)
    )
    assert [unit["source"] for unit in first["units"] if unit["source"]] == ["src/bad.c"]
    assert first["errors"] == repeat["errors"]
    assert [(error["line"], error["file"].rpartition("/")[2]) for error in first["errors"]] == [(3, "bad.c")]


def test_glob_selects_among_the_commands_of_the_build(reproduce):
    files = {"Makefile": "all: a.o b.o c.o\nb.o: CFLAGS = -DBROKEN\n", "unused.c": "#error unused\n"}
    files |= {f"{name}.c": "#ifdef BROKEN\n#error broken\n#endif\n" for name in "abc"}
    result = reproduce(files, units=["*.c"], expect={"error": "broken"})
    assert list_failed_sources(result) == ["b.c"]


def test_second_compilation_of_a_selected_source_succeeded(reproduce):
    makefile = "all:\n\t$(CC) -c a.c -o one.o\n\t$(CC) -DTWO -c a.c -o two.o\n"
    reproduce(
        {"Makefile": makefile, "a.c": "#ifdef TWO\n#error two\n#endif\n"},
        units=["a.c"],
        expect={"error": "two"},
    )


def test_feature_probes_get_the_real_compiler_while_other_sources_are_stubbed(reproduce):
    makefile = "FLAG := $(shell $(CC) -c probe.c -o probe.o 2>/dev/null && echo -DHAS_SSE)\nCFLAGS=$(FLAG)\nall: a.o\n"
    files = {"probe.c": "#include <emmintrin.h>\n", "a.c": "#ifndef HAS_SSE\n#error no sse\n#endif\n"}
    reproduce(files | {"Makefile": makefile}, units=["a.c"], expect={"error": "no sse"})


def test_link_failure_is_rebuilt_from_source(reproduce):
    files = {"Makefile": "main: main.o other.o\n", "main.c": "int x;\n" + MAIN, "other.c": "int x;\n"}
    # A stale object must not be linked.
    files["other.o"] = "stale"
    expect = {"phase": "link", "error": "multiple definition"}
    assert reproduce(files, expect=expect)["verdict"] == "reproduced"
    assert reproduce(files, "--set", "flags+=-fcommon", expect=expect, code=3)["verdict"] == "passed"


def test_configure_failure_shows_its_test_program(xrepro, recipe):
    configure = "#!/bin/sh\necho 'main(){return(0);}' >conftest.c\n$CC conftest.c 2>config.log && exit\n"
    configure += "rm conftest.c; echo 'configure: error: C compiler cannot create executables'; exit 1\n"
    path = recipe(
        files={"configure": configure},
        units=None,
        build="auto",
        expect={"phase": "configure", "error": "cannot create"},
    )
    output = xrepro("repro", path, code=0).stdout
    assert "main(){return(0);}" in output
    assert "return type defaults to" in output


def test_expected_failure_behind_another_succeeded(reproduce):
    files = {"Makefile": "all: a.o b.o\n", "a.c": "#error first\n", "b.c": "#error second\n"}
    assert "b.c" in list_failed_sources(reproduce(files, expect={"error": "second"}))


def test_build_that_runs_its_own_generator_is_emulated(reproduce):
    result = reproduce(GENERATOR_PROJECT, units=["bad.c"], expect={"error": '"size"'})
    assert any("qemu" in note for note in result["notes"])


def test_generator_that_cannot_run_is_the_failure_of_a_cross_build(reproduce):
    result = reproduce(GENERATOR_PROJECT, expect={"error": "Exec format error"})
    assert result["verdict"] == "reproduced"


def test_generator_for_the_build_machine_uses_the_host_compiler(reproduce):
    makefile = "bad.o: size.h\nsize.h:\n\t$(CC_FOR_BUILD) generator.c -o generator\n\t./generator >$@\n"
    # GCC 14 rejects the implicit int by default.
    files = {"Makefile": makefile, "generator.c": f"{GENERATOR_PROJECT['generator.c']}\nstatic unused;\n"}
    result = reproduce(GENERATOR_PROJECT | files, units=["bad.c"], expect={"error": '"size"'})
    assert not any("qemu" in note for note in result["notes"])


def test_script_and_intermediate_file_repeat(reproduce):
    files = {"Makefile": "all: a.o\n%.c: %.in\n\tcp $< $@\n", "a.in": "#error generated\n"}
    for _ in range(2):
        reproduce(files, build={"script": "make"}, expect={"error": "generated"})


@pytest.mark.parametrize(
    ("makefile", "reason"),
    [
        ("all:\n\tmissing-tool\n\t$(CC) -c a.c\n", "missing-tool"),
        ("all:\n\t$(CC) -include absent.h -c a.c\n", "absent.h"),
        ("all:\n\ttrue\n", "without compiling anything"),
    ],
)
def test_failed_reconstruction_is_not_evidence(reproduce, makefile, reason):
    result = reproduce({"Makefile": makefile, "a.c": "#error real\n"}, expect={"error": "real"}, code=5)
    assert reason in result["reason"]


def test_unit_that_the_build_never_compiles_is_invalid(xrepro, recipe):
    path = recipe(files={"Makefile": "all: a.o\n", "a.c": "", "b.c": ""}, build="auto", units=["b.c"])
    assert "without compiling the unit 'b.c'" in xrepro("repro", path, code=2).stderr


def test_build_cannot_make_xrepro_read_a_host_file(xrepro, recipe, tmp_path):
    (tmp_path / "private.txt").write_text("private contents")
    script = f"$CC -c a.c; ln -sf {tmp_path}/private.txt /xrepro/build/build.log; exit 1"
    result = xrepro("repro", recipe(files={"a.c": ""}, build={"script": script}, units=None), "--json")
    assert result.json["verdict"] == "reproduced"
    assert "private contents" not in result.stdout


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["gcc 14.3", "gcc 13"])
def test_python_extension_uses_the_headers_of_the_target(reproduce, compiler):
    files = {
        "setup.py": "from setuptools import *\nsetup(name='demo', ext_modules=[Extension('demo', ['demo.c'])])\n",
        "demo.c": "#include <Python.h>\n#ifndef HAVE_GCC_ASM_FOR_X64\n#error target headers\n#endif\n",
    }
    reproduce(files, compiler=compiler, glibc=None, expect={"error": "target headers"})


@pytest.mark.slow
def test_cargo_build_script_failure_is_a_c_unit(reproduce):
    build_script = """fn main() {
        let status = std::process::Command::new(std::env::var("CC_aarch64_unknown_linux_gnu").unwrap())
            .args(["-c", "native.c", "-o", "native.o"]).status().unwrap();
        assert!(status.success());
    }"""
    files = {
        "Cargo.toml": '[package]\nname = "demo"\nversion = "0.1.0"\nedition = "2021"\n',
        "build.rs": build_script,
        "src/lib.rs": "",
        "native.c": "#include <emmintrin.h>\n",
    }
    result = reproduce(files, compiler="rustc 1.80", glibc=None, expect={"error": "emmintrin.h"})
    assert list_failed_sources(result) == ["native.c"]


def test_cmake_check_in_a_script_gets_the_real_compiler(reproduce):
    project = """cmake_minimum_required(VERSION 3.16)
project(demo C)
try_compile(HAS_SSE ${CMAKE_BINARY_DIR}/check ${CMAKE_SOURCE_DIR}/check.c)
add_library(demo a.c)
target_compile_definitions(demo PRIVATE HAS_SSE=$<BOOL:${HAS_SSE}>)
"""
    files = {"CMakeLists.txt": project, "check.c": "#include <emmintrin.h>\n" + MAIN}
    files["a.c"] = "#if !HAS_SSE\n#error no sse\n#endif\n"
    script = "cmake -B out -DCMAKE_SYSTEM_NAME=Linux && cmake --build out"
    reproduce(files, build={"script": script}, units=["a.c"], expect={"error": "no sse"})


def test_make_runs_in_each_subdirectory_and_not_at_the_top(reproduce):
    files = {
        "Makefile": "all:\n\tfalse\n",
        "lib/Makefile": "size.h:\n\techo '#define SIZE 8' >$@\n",
        "src/Makefile": "CPPFLAGS = -I../lib\nall: bad.o\n",
        "src/bad.c": GENERATOR_PROJECT["bad.c"],
    }
    result = reproduce(files, build={"system": "make", "subdirectories": "lib src"}, expect={"error": "size"})
    assert list_failed_sources(result) == ["src/bad.c"]


def test_error_of_a_build_rule_is_the_line_that_names_its_cause(reproduce):
    makefile = "all:\n\t@echo 'generate: error: bad table'; echo 'See the manual.'; false\n"
    result = reproduce({"Makefile": makefile}, expect={"error": "bad table"})
    assert "See the manual" not in result["errors"][0]["message"]
