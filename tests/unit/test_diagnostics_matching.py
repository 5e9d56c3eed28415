"""Message normalization and the comparison of errors from two runs."""

import pytest

from harness.diagnostics.matching import is_same_failure
from harness.diagnostics.model import Diagnostic
from harness.diagnostics.normalization import (
    Strictness,
    contains_text,
    extract_stable_substring,
    normalize_message,
)


def make_error(message, line=1, **fields):
    return Diagnostic(file="a.c", line=line, severity="error", message=message, **fields)


@pytest.mark.parametrize(
    ("strictness", "expected"),
    [
        (Strictness.LITERAL, "argument 2 of 'f' has 8 bytes of 'T' {aka 'int'}; did you mean 'g'?"),
        (Strictness.SAME_COMPILER, "argument of 'f' has 8 bytes of 'T' {aka 'int'}"),
        (Strictness.ANY_COMPILER, "argument of 'f' has 8 bytes of 'T'"),
        (Strictness.TEMPLATE, "argument N of '…' has N bytes of '…'"),
    ],
)
def test_normalize_message(strictness, expected):
    error = make_error("argument 2 of ‘f’ has  8 bytes of ‘T’ {aka ‘int’}; did you mean ‘g’?")
    assert normalize_message(error, strictness) == expected


@pytest.mark.parametrize(
    ("text", "substring", "expected"),
    [("no ‘x’\n  here", '"x" here', True), ("»y« fehlt", "'y'", True), ("size 10", "size 1 ", False)],
)
def test_contains_text(text, substring, expected):
    assert contains_text(text, substring) == expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("‘x’ undeclared; did you mean ‘y’?", "'x' undeclared"),
        ("cannot open the linker script /home/ci/a.ld", "cannot open the linker script"),
        ("internal compiler error: in shift, at expmed.cc:12", "internal compiler error: in shift"),
    ],
)
def test_extract_stable_substring(message, expected):
    assert extract_stable_substring(message) == expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("expected ';' before '}' token", "expected ';' before '}'", True),
        ("'for' loop initial declarations are only allowed in C99 mode",
         "'for' loop initial declarations are only allowed in C99 or C11 mode", True),
        ("call to non-constexpr function 'int f()'", "call to non-'constexpr' function 'int f()'", True),
        ("too many arguments to function 'add'", "too many arguments to function 'add'; expected 0, have 1", True),
        ("'struct dev' has no member named 'irq'", "no member named 'irq' in 'struct dev'", True),
        ("'x' undeclared (first use in this function)", "use of undeclared identifier 'x'", True),
        ("'x' undeclared (first use in this function)", "too many arguments to function 'add'", False),
        ("stdbit.h: No such file or directory", "unknown type name 'bool'", False),
        ("stdbit.h: No such file or directory", "zlib.h: No such file or directory", False),
        ("'stdbit.h' file not found", "'zlib.h' file not found", False),
        ("'struct dev' has no member named 'irq'", "'struct dev' has no member named 'name'", False),
        ("no member named 'irq' in 'Device'", "'struct Device' has no member named 'name'", False),
        ("'span' is not a member of 'std'", "'format' is not a member of 'std'", False),
    ],
)  # fmt: skip
def test_errors_on_one_line_with_different_compilers(first, second, expected):
    assert is_same_failure(make_error(first), make_error(second), same_source=True) == expected
    assert is_same_failure(make_error(second), make_error(first), same_source=True) == expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("'x' undeclared", "'x' undeclared; did you mean 'y'?", True),
        ("'struct dev' has no member named 'irq'", "'struct dev' has no member named 'name'", False),
        ("'struct dev' has no member named 'irq'", "'struct bus' has no member named 'irq'", False),
        ("conversion from 'long' to 'int'", "conversion from 'double' to 'int'", False),
        ("array subscript 4 is above array bounds", "array subscript 9 is above array bounds", False),
    ],
)
def test_errors_in_different_revisions(first, second, expected):
    assert is_same_failure(make_error(first), make_error(second, line=9), same_source=False) == expected


@pytest.mark.parametrize(("library", "expected"), [("-lz", True), ("-lm", False)])
def test_missing_library_is_one_failure_in_every_linker_version(library, expected):
    old = Diagnostic(severity="error", kind="linker", message=f"cannot find {library}")
    new = Diagnostic(severity="error", kind="linker", message="cannot find -lz: No such file or directory")
    assert is_same_failure(old, new, same_source=True) == expected


def test_generic_message_in_another_function_is_another_failure():
    first = make_error("expected ';'", function="f", excerpt=("  1 | return 1",))
    moved = make_error("expected ';'", 9, function="g", excerpt=("  9 |   return 1",))
    other = make_error("expected ';'", 9, function="g", excerpt=("  9 | x = 2",))
    assert [is_same_failure(first, error, same_source=False) for error in (moved, other)] == [True, False]


def test_common_type_name_on_another_line_is_another_failure():
    first = make_error("invalid conversion from 'long' to 'char*'")
    second = make_error("invalid conversion from 'int' to 'char*'", line=9)
    assert not is_same_failure(first, second, same_source=True)
