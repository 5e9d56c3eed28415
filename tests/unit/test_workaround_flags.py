"""Flag rules, rejected flags, and the edits that add or remove a flag in build files."""

import os

import pytest

from harness.analysis.workarounds import build_files
from harness.analysis.workarounds.baselines import get_patch_effect
from harness.analysis.workarounds.flag_rules import generate_flag_rules
from harness.analysis.workarounds.model import BaselineCheck
from harness.analysis.workarounds.repairs.context import ProjectSources
from harness.analysis.workarounds.requirements import list_missing_files, list_rejected_flags
from harness.execution.trial import Trial, parse_step
from harness.jobs.model import Step
from harness.recipe.build import Build
from harness.recipe.loader import load_recipe
from harness.sources.worktree import WorkTree


@pytest.fixture
def create_trial(tmp_path):
    def create(stderr, flags="", target="aarch64"):
        (tmp_path / "r.yaml").write_text(f"target: {target}\ncompiler: gcc 14\nunits: [a.c]\n")
        step = Step(phase="compile", source="a.c", argv=("cc", *flags.split()), exit_code=1, stderr=stderr)
        return Trial(
            recipe=load_recipe(tmp_path / "r.yaml"),
            verdict="reproduced",
            reason="",
            results=(parse_step(step),),
        )

    return create


def create_project(files):
    return ProjectSources(WorkTree({}, files))


@pytest.mark.parametrize(
    ("stderr", "flags", "target", "expected"),
    [
        (
            "a.s:3: Error: unrecognized opcode `csrr a0,cycle', extension `zicsr' required",
            "-march=rv64imac",
            "riscv64",
            (["-march=rv64imac_zicsr"], "fixes"),
        ),
        (
            "a.c:1:1: error: instruction requires: dotprod",
            "",
            "aarch64",
            (["-march=armv8-a+dotprod"], "fixes"),
        ),
        (
            "a.c:1:1: error: bad\na.c:1:1: note: use '-flax-vector-conversions' to permit conversions",
            "",
            "aarch64",
            (["-flax-vector-conversions"], "silences"),
        ),
        (
            "ld: a.o: relocation R_AARCH64_ADR_PREL_PG_HI21 can not be used; recompile with -fPIC",
            "",
            "aarch64",
            (["-fPIC"], "fixes"),
        ),
    ],
)
def test_first_rule_takes_the_named_option(create_trial, stderr, flags, target, expected):
    rule = next(generate_flag_rules(create_trial(stderr, flags, target), lambda arguments: ""))
    assert (rule.format_flags(rule.choices[:1]), rule.effect) == expected


@pytest.mark.parametrize(
    ("stderr", "expected"),
    [
        ("gcc: error: unrecognized command-line option '-msse'; did you mean '-O2'?", {"-msse": ""}),
        ("cc1: error: unknown value 'native' for '-march'", {"-march=native": ""}),
        ("clang: error: unsupported argument 'native' to option '-march='", {"-march=native": ""}),
        ("ld: unrecognized option '--no-such'", {"-Wl,--no-such": ""}),
        (
            "gcc: error: unrecognized command line option '-std=c23'; did you mean '-std=c2x'?",
            {"-std=c23": "-std=c2x"},
        ),
        ("a.c:1:1: error: unknown value '-O2'", {}),
    ],
)
def test_rejected_flags(create_trial, stderr, expected):
    assert (
        list_rejected_flags(create_trial(stderr, "-O2 -msse -march=native -Wl,--no-such -std=c23"))
        == expected
    )


@pytest.mark.parametrize(
    ("stderr", "expected"),
    [
        ("a.c:1:10: fatal error: zlib.h: No such file or directory", ("header", "zlib.h")),
        ("a.c:1:10: fatal error: 'x/y.h' file not found", ("header", "x/y.h")),
        ("ld: cannot find -lz: No such file or directory", ("library", "z")),
    ],
)
def test_missing_files(create_trial, stderr, expected):
    assert list_missing_files(create_trial(stderr)) == [expected]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("Makefile", "CFLAGS = -msse -msse2\n", "CFLAGS = -msse2\n"),
        ("configure", 'flags="$flags -msse"\n', 'flags="$flags"\n'),
        ("CMakeLists.txt", "add_compile_options(-Wall -msse)\n", "add_compile_options(-Wall)\n"),
        (
            "meson.build",
            "args = ['-msse', '-O2']\nmore = ['-g', '-msse']\n",
            "args = ['-O2']\nmore = ['-g']\n",
        ),
    ],
)
def test_flag_removal(name, text, expected):
    project = create_project({name: text, "README": text})
    assert project.render_edits(build_files.remove_flag(project, "-msse")) == {name: expected}


def test_generator_input_is_edited_only_without_its_output():
    files = dict.fromkeys(("configure", "configure.ac", "Makefile.am"), "X=-msse\n")
    project = create_project(files)
    assert {edit.path for edit in build_files.remove_flag(project, "-msse")} == {"configure", "Makefile.am"}
    assert build_files.list_generator_inputs(project, ["configure"]) == ["configure.ac"]


def test_standard_replaces_that_of_a_cmake_project():
    project = create_project({"CMakeLists.txt": "project(p CXX)\nset(CMAKE_CXX_STANDARD 11)\n"})
    edits = build_files.add_flags(project, Build("cmake", "."), {"c++": ["-std=gnu++17"]}, "flags")
    assert project.render_edits(edits)["CMakeLists.txt"].splitlines() == [
        "project(p CXX)",
        'add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-std=gnu++17>")',
        "set(CMAKE_CXX_STANDARD 17)",
    ]


@pytest.mark.parametrize(
    ("newer_file", "expected"),
    [("configure.ac", True), ("Makefile.am", True), ("aclocal.m4", True), ("configure", False)],
)
def test_outdated_generated_files(tmp_path, newer_file, expected):
    for name in ("configure.ac", "aclocal.m4", "configure", "Makefile.am", "Makefile.in"):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (0, 2000 if name == newer_file else 1000))
    project = ProjectSources(WorkTree({".": tmp_path}, {}))
    assert build_files.has_outdated_generated_files(project, ".") == expected


@pytest.mark.parametrize(
    ("results", "effect"),
    [
        (["same-code", "not-applicable"], "fixes"),
        (["different-code", "unavailable"], "avoids"),
        (["unavailable", "fails"], "guess"),
    ],
)
def test_patch_fixes_only_if_every_baseline_was_checked(results, effect):
    assert get_patch_effect(BaselineCheck("gcc", result) for result in results) == effect
