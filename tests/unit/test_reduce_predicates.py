"""Failure signatures, seeds and reference proposals of the reducer."""

import json
from pathlib import Path

import pytest

from harness.analysis.reduce.predicates.execution import find_first_difference
from harness.analysis.reduce.predicates.linking import extract_symbol_names
from harness.analysis.reduce.predicates.signature import FailureSignature
from harness.analysis.reduce.references import propose_cached_toolchains, propose_declared
from harness.analysis.reduce.sources.fortran import list_module_sources
from harness.analysis.reduce.sources.headers import drop_project_includes, inline_project_headers
from harness.analysis.reduce.sources.rust import inline_modules, parse_cargo_commands
from harness.analysis.reduce.units import make_file_name
from harness.compilers.arguments import flatten_arguments, parse_arguments
from harness.compilers.detection import Compiler
from harness.execution.trial import parse_step
from harness.jobs.lockfile import Toolchain
from harness.jobs.model import Step
from harness.recipe.model import Origin
from harness.recipe.validation import validate_recipe
from harness.toolchains.catalog import build_request

ARGUMENT_ERROR = (
    "a.c:{0}:1: error: passing argument {0} of 'f' from incompatible pointer type\n"
    "a.c:1:1: note: expected 'int *' but argument is of type '{1}'\n"
)
MULTIPLE_DEFINITION = (
    "ld: {0}.o:(.bss+0x0): multiple definition of `{1}'; {0}2.o:(.bss+0x0): first defined here\n"
)


def format_rust_mismatch(actual_type, line):
    span = {"file_name": "a.rs", "line_start": line, "line_end": line, "column_start": 1, "column_end": 2}
    span |= {"is_primary": True, "label": f"expected `u8`, found `{actual_type}`"}
    diagnostic = {"message": "mismatched types", "code": {"code": "E0308"}, "level": "error", "spans": [span]}
    return json.dumps({"$message_type": "diagnostic", **diagnostic, "children": []}, separators=(",", ":"))


def parse_failure(stderr):
    return parse_step(Step(phase="compile", exit_code=1, stderr=stderr))


def make_recipe(**keys):
    document = {"target": "aarch64", "compiler": "gcc 14.3", "files": {"a.c": "\n"}, "units": ["a.c"]}
    return validate_recipe(document | keys, Origin(Path("recipe.yaml")))


def make_toolchain(compiler, **keys):
    return Toolchain(
        request=build_request(make_recipe(compiler=compiler, **keys)), version=compiler.split()[1]
    )


@pytest.mark.parametrize(
    ("original", "candidate", "is_same"),
    [
        (ARGUMENT_ERROR.format(3, "long *"), ARGUMENT_ERROR.format(1, "long *"), True),
        (ARGUMENT_ERROR.format(3, "long *"), ARGUMENT_ERROR.format(3, "char *"), False),
        ("a.c:1:1: error: 'a' undeclared; did you mean 'b'?\n", "a.c:2:1: error: 'a' undeclared\n", True),
        ("a.c:1:1: error: 'a' undeclared\n", "a.c:1:1: error: 'b' undeclared\n", False),
        (format_rust_mismatch("i32", 9), format_rust_mismatch("i32", 1), True),
        (format_rust_mismatch("i32", 9), format_rust_mismatch("()", 9), False),
        (MULTIPLE_DEFINITION.format("a", "name"), MULTIPLE_DEFINITION.format("/tmp/b", "name"), True),
        (MULTIPLE_DEFINITION.format("a", "name"), MULTIPLE_DEFINITION.format("a", "other"), False),
    ],
)
def test_signature_keeps_names_and_types_but_not_positions(original, candidate, is_same):
    result = parse_failure(original)
    signature = FailureSignature.from_result(result, result.errors[:1])
    assert bool(signature.find_errors(parse_failure(candidate))) == is_same


@pytest.mark.parametrize(
    ("stderr", "expected"),
    [
        ("a.c:(.text+0x8): undefined reference to `ns::Pool::take(int)'\n", "take"),
        ("ld.lld: error: undefined symbol: sqrt\n", "sqrt"),
        (MULTIPLE_DEFINITION.format("a", "program_name"), "program_name"),
    ],
)
def test_symbol_names_are_unqualified(stderr, expected):
    assert extract_symbol_names(parse_failure(stderr).errors) == {expected}


@pytest.mark.parametrize(
    ("actual", "correct", "expected"),
    [
        ("a\nb\n", "a\nb\n", None),
        ("a\nb\nc\n", "a\nx\ny\n", ("b\n", "x\n")),
        ("a\n", "a\nb\n", (None, "b\n")),
    ],
)
def test_first_difference(actual, correct, expected):
    assert find_first_difference(actual, correct) == expected


def test_only_project_headers_are_inlined():
    tree = {
        "src/a.c": '#include "a.h"\n#include <b.h>\n#include <stdio.h>\nint main;\n',
        "src/a.h": '#pragma once\n#include "a.h"\nint a;\n',
        "include/b.h": "int b;\n",
        "src/config.h": "int config;\n",
    }
    flags = parse_arguments(["-I../include", "-include", "config.h", "-I/usr/include/x", "-DA"], "gnu")
    text = inline_project_headers("src/a.c", "src", flags, tree.get)
    assert text == "int config;\nint a;\nint b;\n#include <stdio.h>\nint main;\n"
    assert flatten_arguments(drop_project_includes(flags)) == ["-I/usr/include/x", "-DA"]


@pytest.mark.parametrize(
    ("header", "is_conditional", "expected_count"),
    [
        ("/* a */\n#ifndef A\n#define A\n#if B\n#endif\nint a;\n#endif // A\n", False, 1),
        ("#ifndef A\n#define A\nint a;\n#endif\n", True, 2),
        ("#ifndef A\n#define A\n#else\nint a;\n#endif\n", False, 2),
        ("#ifndef A\n#define A\n#endif\nint a;\n", False, 2),
        ("#ifndef A\n#define A\n#endif\n#if B\nint a;\n#endif\n", False, 2),
    ],
)
def test_guarded_header_is_inlined_again_only_after_a_conditional_include(
    header, is_conditional, expected_count
):
    first = '#if C\n#include "a.h"\n#endif\n' if is_conditional else '#include "a.h"\n'
    tree = {"a.c": first + '#include "a.h"\n', "a.h": header}
    assert inline_project_headers("a.c", ".", [], tree.get).count("int a;") == expected_count


def test_rust_modules_are_inlined_from_every_layout():
    tree = {
        "src/lib.rs": 'mod a; #[path = "other/x.rs"] mod c; mod inline { mod d; } mod missing;',
        "src/a.rs": "pub mod b;",
        "src/a/b/mod.rs": "struct B;",
        "src/other/x.rs": "struct C;",
        "src/inline/d.rs": "struct D;",
    }
    assert " ".join(inline_modules("src/lib.rs", tree.get).split()) == (
        'mod a { pub mod b { struct B; } } #[path = "other/x.rs"] mod c { struct C; } '
        "mod inline { mod d { struct D; } } mod missing;"
    )


def test_fortran_modules_are_listed_in_compilation_order():
    tree = {
        "main.f90": "program p\n  use Grid, only: n\n  use, intrinsic :: iso_c_binding\nend\n",
        "grid.f90": "MODULE grid ! cells\n  use :: kinds\nend\n",
        "kinds.f90": "module kinds\nend\n",
        "other.f90": "module other\n  module procedure kinds\nend\n",
    }
    assert list_module_sources("main.f90", tree, tree.get) == ["kinds.f90", "grid.f90"]


def test_the_failing_cargo_command_is_last():
    stderr = (
        "     Running `rustc --crate-name a a.rs`\n"
        "  process didn't exit successfully: `rustc --cfg 'feature=\"x\"' a.rs` (exit status: 1)\n"
        "     Running `rustc --crate-name b b.rs`\n"
    )
    assert parse_cargo_commands(stderr)[-1] == ["rustc", "--cfg", 'feature="x"', "a.rs"]


@pytest.mark.parametrize(
    ("source", "language", "expected"),
    [
        ("src/a b.c", "c", "a_b.c"),
        ("a.c", "c++", "a.cpp"),
        ("-x.i", "c", "x.c"),
        ("a.F90", "fortran", "a.F90"),
    ],
)
def test_file_names(source, language, expected):
    assert make_file_name(source, language) == expected


def test_declared_references_are_the_passing_cells_nearest_first():
    cells = [{"when": {"compiler": ["gcc 11", "gcc 13"]}, "expect": "pass"}]
    recipe = make_recipe(matrix={"compiler": ["gcc 11", "gcc 13", "gcc 14.3"], "cells": cells})
    proposals = propose_declared(recipe, Compiler("gcc", "14.3.0"), None)
    assert [proposal.overrides for proposal in proposals] == [{"compiler": "gcc 13"}, {"compiler": "gcc 11"}]


def test_cached_references_differ_in_one_key():
    cached = [
        make_toolchain("gcc 9.5.0"),
        make_toolchain("gcc 14.2.0"),
        make_toolchain("gcc 13.3.0"),
        make_toolchain("gcc 14.3.0", target="x86_64"),
        make_toolchain("gcc 12.2.0", target="riscv64"),
    ]
    proposals = propose_cached_toolchains(make_recipe(), Compiler("gcc", "14.3.0"), cached)
    expected = [{"compiler": "gcc 13.3.0"}, {"compiler": "gcc 9.5.0"}, {"target": "x86_64"}]
    assert [proposal.overrides for proposal in proposals] == expected
