"""bisect, compare and matrix on `build` recipes."""

import pytest
from support import commit_files

# The configure script records the compiler's major version, as a feature check would.
CONFIGURE = 'echo "#define CONFIGURED_MAJOR $($CC -dumpversion | cut -d. -f1)" >config.h\n'
MAKEFILE = "program: a.o b.o\n\t$(CC) a.o b.o -o program\n"
MAIN = "int main(void) { return 0; }\n"
FAILS_WITH_GCC_15 = "void f(void (*callback)()) { callback(2); }\n"
BOUNDS = ("--old", "14.3", "--new", "15")


@pytest.fixture
def build_recipe(recipe):
    def write_recipe(source, **keys):
        files = {"configure.sh": CONFIGURE, "Makefile": MAKEFILE, "a.c": MAIN, "b.c": source}
        build = {"script": "sh configure.sh\nmake"}
        return recipe(**{"compiler": "gcc 15.2", "files": files, "units": None, "build": build} | keys)

    return write_recipe


@pytest.mark.parametrize(
    "source",
    [
        FAILS_WITH_GCC_15,
        '#include "config.h"\n#if CONFIGURED_MAJOR >= 15\n#error configured\n#endif\n',
        "#if __GNUC__ >= 15\n" + MAIN + "#endif\n",
    ],
    ids=["compile", "configure-result", "link"],
)
def test_bisect_over_compilers(xrepro, build_recipe, source):
    document = xrepro("bisect", build_recipe(source), *BOUNDS, "--json", code=0).json
    neighbours = [(document[side]["verdict"], document[side]["frozen"]) for side in ("old", "new")]
    assert neighbours == [("passed", False), ("reproduced", False)]
    assert document["cause"] == "compiler"


def test_bisect_ignores_an_unrelated_failure_before_the_link(xrepro, recipe):
    makefile = "all: manual program\nmanual:\n\tmissing-program\n" + MAKEFILE
    files = {"Makefile": makefile, "a.c": MAIN, "b.c": "#if __GNUC__ >= 15\n" + MAIN + "#endif\n"}
    file = recipe(
        compiler="gcc 15.2", files=files, units=None, build="make", expect={"error": "multiple definition"}
    )
    conclusion = xrepro("bisect", file, *BOUNDS, "--json", code=0).json["conclusion"]
    assert conclusion[0] == "The failure arrives between gcc 14.3.0 and gcc 15.2.0."
    assert "the build fails elsewhere" in conclusion[-1]


def get_probe_summaries(document):
    return {probe["value"]: (probe["verdict"], probe["frozen"]) for probe in document["probes"]}


@pytest.mark.parametrize(
    ("check", "source", "phase"),
    [("main() { return 0; }", "", "configure"), (MAIN, "#if __GNUC__ >= 14\n" + MAIN + "#endif\n", "link")],
    ids=["configure", "link"],
)
def test_bisect_configures_only_the_neighbours(xrepro, recipe, check, source, phase):
    configure = f"#!/bin/sh\necho '{check}' >conftest.c\n$CC conftest.c 2>config.log && exit\n"
    configure += "echo 'configure: error: C compiler cannot create executables'; exit 1\n"
    files = {"configure": configure, "Makefile": MAKEFILE, "a.c": MAIN, "b.c": source or "#error not built\n"}
    file = recipe(compiler="gcc 15.2", files=files, units=None, build="autotools", expect={"phase": phase})
    document = xrepro("bisect", file, "--old", "13.3", "--json", code=0).json
    assert get_probe_summaries(document) == {
        "gcc 13.3.0": ("passed", False),
        "gcc 14.2.0": ("reproduced", False),
        "gcc 14.3.0": ("reproduced", True),
        "gcc 15.2.0": ("reproduced", False),
    }
    assert ("the rest of the build was not run" in document["conclusion"][-1]) == (phase == "configure")


def test_bisect_over_flags(xrepro, build_recipe):
    file = build_recipe(
        "int f(int unused) { return 0; }\n", env={"CFLAGS": "-O2 -Wunused-parameter -g -Werror"}
    )
    document = xrepro("bisect", file, "--over", "flags", "--json", code=0).json
    assert document["flags"] == ["-Wunused-parameter", "-Werror"]


def test_bisect_over_commits(xrepro, recipe, tmp_path):
    commits = [
        commit_files(tmp_path / "repo", {"Makefile": MAKEFILE, "a.c": MAIN, "b.c": source})
        for source in ("", "int b;", MAIN, MAIN + "int b;")
    ]
    file = recipe(
        sources={".": {"git": "repo"}}, units=None, build="make", expect={"error": "multiple definition"}
    )
    assert xrepro("bisect", file, "--over", "commit", "--json", code=0).json["new"]["value"] == commits[2]


def test_compare_pairs_units(xrepro, build_recipe):
    result = xrepro(
        "compare", build_recipe(FAILS_WITH_GCC_15), "--old", "compiler=gcc 14.3", "--json", code=4
    )
    changes = {unit["source"]: unit["change"] for unit in result.json["units"]}
    assert changes == {"(configure)": "unchanged", "a.c": "unchanged", "b.c": "regressed"}


def test_compare_measures_selected_units(xrepro, build_recipe):
    file = build_recipe("const char table[SIZE] = {1};\n", units=["b.c"])
    sides = ("--old", "flags=-DSIZE=1000", "--new", "flags=-DSIZE=3000")
    (measurement,) = xrepro("compare", file, *sides, "--measure=code-size", "--json", code=4).json[
        "measurements"
    ]
    assert (measurement["source"], round(measurement["ratio"])) == ("b.c", 3)


def test_matrix(xrepro, build_recipe):
    matrix = {
        "compiler": ["gcc 14.3", "gcc 15.2"],
        "cells": [{"when": {"compiler": "gcc 14"}, "expect": "pass"}],
    }
    file = build_recipe(FAILS_WITH_GCC_15, matrix=matrix, expect={"error": "too many arguments"})
    cells = xrepro("matrix", file, "--json", code=0).json["cells"]
    assert [cell["verdict"] for cell in cells] == ["passed", "reproduced"]
