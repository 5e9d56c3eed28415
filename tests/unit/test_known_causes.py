"""A sample of compiler output for every known cause."""
# ruff: noqa: E501

import pytest

from harness.compilers.detection import Compiler
from harness.diagnostics.cause_rules import CAUSE_RULES
from harness.diagnostics.known_causes import identify_cause
from harness.diagnostics.parser import parse_diagnostics

C = "a.c:1:1: error: "
CXX = "a.cc:1:1: error: "
# (cause id, compiler, output). The id is None where a similar error has another cause.
SAMPLES = [
    ("c23-empty-parameter-list", "gcc 15", f"{C}conflicting types for ‘f’; have ‘int(void)’\n    1 | int f();"),
    ("c23-empty-parameter-list", "gcc 15", f"{C}too many arguments to function 'f'; expected 0, have 2"),
    ("c23-empty-parameter-list", "gcc 15", f"{C}too many arguments to function 'f'\na.h:1:1: note: declared here\n    1 | int f();"),
    ("c23-empty-parameter-list", "gcc 15", f"{C}number of arguments doesn’t match prototype"),
    ("c23-empty-parameter-list", "gcc 15", f"{C}assignment to 'void (*)(void)' from incompatible pointer type 'void (*)(int)' [-Wincompatible-pointer-types]"),
    ("incompatible-pointer-types", "gcc 14", f"{C}assignment to 'void (*)(void)' from incompatible pointer type 'void (*)(int)' [-Wincompatible-pointer-types]"),
    (None, "gcc 15", f"{C}conflicting types for 'f'; have 'int(long)'"),
    (None, "gcc 15", f"{C}too many arguments to function 'f'; expected 0, have 2\na.h:1:1: note: declared here\n    1 | int f(void);"),
    (None, "gcc 14", f"{C}number of arguments doesn't match prototype"),
    ("c23-keywords", "gcc 15", f"{C}'bool' cannot be defined via 'typedef'"),
    ("c23-keywords", "gcc 15", f"{C}expected identifier before 'false'"),
    ("c23-keywords", "gcc 15", f"{C}two or more data types in declaration specifiers\n    1 | typedef int bool;"),
    ("c23-attributes", "gcc 15", f"{C}expected identifier or '(' before 'int'\n    1 | inline NODISCARD int"),
    ("c23-unreachable", "gcc 15", f"{C}macro 'unreachable' passed 1 arguments, but takes just 0"),
    ("implicit-function-declaration", "gcc 14", f"{C}implicit declaration of function 'f'"),
    ("implicit-function-declaration", "clang 16", f"{C}call to undeclared function 'f'; ISO C99"),
    ("implicit-int", "gcc 14", f"{C}return type defaults to 'int' [-Wimplicit-int]"),
    ("int-conversion", "clang 15", f"{C}incompatible integer to pointer conversion [-Wint-conversion]"),
    ("return-mismatch", "gcc 14", f"{C}'return' with no value [-Wreturn-mismatch]"),
    ("no-common", "gcc 10", "ld: a.o:(.bss+0x0): multiple definition of `x'; b.o:(.bss+0x0): first defined here"),
    (None, "gcc 10", "ld: a.c:(.text+0x0): multiple definition of `f'; b.o:b.c:(.text+0x0): first defined here"),
    ("computed-goto", "gcc 12", f"{C}computed goto must be pointer type"),
    ("fortran-argument-mismatch", "gcc 10", "a.f:8:2:\n  8 | X\n    | 1\nError: Rank mismatch in argument 'a'"),
    ("missing-include-cstdint", "gcc 13", f"{CXX}'uint8_t' does not name a type"),
    ("missing-include-cstdint", "gcc 13", f"{CXX}'uint32_t' in namespace 'std' does not name a type"),
    ("missing-include-cstdint", "gcc 15", f"{CXX}variable or field 'f' declared void\n    2 | void f(uint64_t x);"),
    (None, "gcc 15", f"{CXX}variable or field 'f' declared void\n    2 | void f(Widget w, uint64_t x);"),
    (None, "gcc 13", f"{C}unknown type name 'uint8_t'"),
    ("missing-include-limits", "gcc 11", f"{CXX}'numeric_limits' is not a member of 'std'"),
    ("missing-include-memory", "gcc 12", f"{CXX}'unique_ptr' is not a member of 'std'"),
    ("missing-include-thread", "gcc 11", f"{CXX}'std::this_thread' has not been declared"),
    ("missing-include-utility", "gcc 12", f"{CXX}'exchange' is not a member of 'std'"),
    ("missing-include-array", "gcc 12", f"{CXX}field 'a' has incomplete type 'std::array<int, 2>'"),
    ("missing-include-iterator", "gcc 12", f"{CXX}'back_inserter' is not a member of 'std'"),
    ("missing-include-stdexcept", "gcc 10", f"{CXX}'runtime_error' is not a member of 'std'"),
    ("missing-include-algorithm", "gcc 14", f"{CXX}'find_if' is not a member of 'std'"),
    ("cxx17-removed-features", "gcc 11", f"{CXX}ISO C++17 does not allow dynamic exception specifications"),
    ("cxx17-byte", "clang 16", f"{CXX}reference to 'byte' is ambiguous"),
    ("const-comparator", "gcc 11", f"{CXX}static assertion failed: comparison object must be invocable as const"),
    ("ordered-pointer-comparison", "gcc 11", f"{CXX}ordered comparison of pointer with integer zero"),
    ("allocator-rebind", "gcc 13", f"{CXX}static assertion failed: allocator_traits<A>::rebind_alloc<A::value_type> must be A"),
    ("implicit-move", "gcc 13", f"{CXX}cannot bind non-const lvalue reference of type 'int&' to an rvalue\n    1 |   return x;"),
    ("template-body", "gcc 15", f"{CXX}'class A<T>' has no member named 'e' [-Wtemplate-body]"),
    (None, "gcc 15", f"{CXX}'f' is not a member of 'lib' [-Wtemplate-body]"),
    ("template-member-access", "clang 19", f"{CXX}no member named 'e' in 'A<T>'"),
    ("cxx20-template-id-constructor", "gcc 14", f"{CXX}template-id not allowed for constructor in C++20"),
    ("cxx20-default", "gcc 16", f"{CXX}invalid conversion from 'const char8_t*' to 'const char*'"),
    ("cxx20-default", "gcc 16", f"{CXX}'class std::allocator<int>' has no member named 'destroy'"),
    ("autoconf-cxx11", "gcc 16", f"{CXX}'make_unique' is not a member of 'std'\na.cc:1:1: note: 'std::make_unique' is only available from C++14 onwards"),
    ("enum-constexpr-conversion", "clang 16", f"{CXX}integer value -1 is outside the valid range of values [0, 3] for this enumeration type"),
    ("template-keyword-arguments", "clang 19", f"{CXX}a template argument list is expected [-Wmissing-template-arg-list-after-template-kw]"),
    ("libcxx-char-traits", "clang 19", f"{CXX}implicit instantiation of undefined template 'std::char_traits<int>'"),
    ("libcxx-removed-features", "clang 16", f"{CXX}no template named 'unary_function' in namespace 'std'"),
    ("cxx-variable-length-array", "clang 18", f"{CXX}variable length arrays in C++ [-Werror,-Wvla-cxx-extension]"),
    ("const-reference-narrowing", "clang 18", f"{CXX}cannot be narrowed [-Wc++11-narrowing-const-reference]"),
    ("coroutines-ts", "clang 17", "clang++: error: unknown argument: '-fcoroutines-ts'"),
    ("version-script-undefined-symbol", "clang 17", "ld.lld: error: version script assignment of 'V' to symbol 'f' failed: symbol not defined"),
    ("warning-unused-but-set", "gcc 16", f"{C}variable 'n' set but not used [-Werror=unused-but-set-variable=]"),
    ("host-headers", "gcc 12", "/usr/include/stdio.h:27:10: fatal error: bits/libc-header-start.h: No such file or directory"),
    ("x86-only-code", "gcc 12", f"{C}emmintrin.h: No such file or directory"),
    ("host-cpu-option", "gcc 12", "gcc: error: unrecognized command-line option '-msse2'"),
    ("host-cpu-option", "clang 19", "clang: error: unsupported argument 'native' to option '-march='"),
    ("unknown-option", "gcc 12", "gcc: error: unrecognized command-line option '-fforce-mem'"),
    ("wrong-architecture", "gcc 12", "/usr/bin/ld: a.o: error adding symbols: file in wrong format"),
    ("target-program-on-host", "gcc 12", "configure: error: cannot run test program while cross compiling"),
    ("old-config-sub", "gcc 12", "configure: error: cannot guess build type; you must specify one"),
    ("libatomic", "gcc 12", "a.c:(.text+0x1): undefined reference to `__atomic_load_8'"),
    ("position-independent-code", "gcc 12", "/usr/bin/ld: a.o: relocation R_X86_64_32 against `x' can not be used when making a shared object; recompile with -fPIC"),
    ("unsigned-char", "gcc 12", f"{CXX}narrowing conversion of '-1' from 'int' to 'char'"),
    ("glibc-only-interface", "gcc 12", f"{C}execinfo.h: No such file or directory"),
    ("missing-library", "gcc 12", "/usr/bin/ld: cannot find -lz"),
    ("cuda-host-compiler", "gcc 14", f"{CXX}#error -- unsupported GNU version!"),
    ("cmake-minimum-version", "gcc 14", "CMake Error at CMakeLists.txt:1 (a):\n  Compatibility with CMake < 3.5 has been removed from CMake."),
    ("compiler-check", "gcc 14", "configure: error: C compiler cannot create executables"),
    ("compiler-out-of-memory", "gcc 14", "g++: fatal error: Killed signal terminated program cc1plus"),
]  # fmt: skip


def identify_output(compiler, output):
    return identify_cause(parse_diagnostics(output)[0], compiler and Compiler(*compiler.split()))


@pytest.mark.parametrize(("expected", "compiler", "output"), SAMPLES, ids=[str(row[0]) for row in SAMPLES])
def test_sample(expected, compiler, output):
    cause = identify_output(compiler, output)
    assert (cause and cause.id) == expected


def test_every_cause_has_a_sample():
    """The warnings' rules are generated from one template."""
    ids = [rule.id for rule in CAUSE_RULES if not rule.id.startswith("warning-")]
    assert sorted(ids) == sorted({row[0] for row in SAMPLES} - {None, "warning-unused-but-set"})


@pytest.mark.parametrize(
    ("compiler", "output", "release", "url_suffix"),
    [
        (
            "gcc 14.2.0",
            f"{CXX}'uint8_t' does not name a type",
            "GCC 13",
            "gcc-13/porting_to.html#header-dep-changes",
        ),
        (
            "gcc 15",
            f"{CXX}'uint8_t' does not name a type",
            "GCC 13 or 15",
            "gcc-15/porting_to.html#header-dep-changes",
        ),
        ("clang 19", f"{C}x [-Wimplicit-int]", "Clang 16", "16.0.0/tools/clang/docs/ReleaseNotes.html"),
        (None, f"{C}x [-Wimplicit-int]", "GCC 14", "gcc-14/porting_to.html#warnings-as-errors"),
    ],
)
def test_release_depends_on_the_compiler(compiler, output, release, url_suffix):
    cause = identify_output(compiler, output)
    assert cause.introduced_in == release
    assert cause.url.endswith(url_suffix)
