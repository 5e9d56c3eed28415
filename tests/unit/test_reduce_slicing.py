"""The seeds that are cut from a unit at a diagnostic's caret."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.analysis.reduce.carets import find_candidate_caret, find_caret_index
from harness.analysis.reduce.library_includes import (
    HeaderIndex,
    mark_includes,
    select_includes,
)
from harness.analysis.reduce.passes.outline import Outline
from harness.analysis.reduce.passes.slicing import propose_slices
from harness.analysis.reduce.tokens import tokenize
from harness.diagnostics.model import Diagnostic


def list_slices(text, is_c):
    """`@` precedes the token at the caret."""
    tokens = tokenize(text.replace("@", " "))
    caret = len(tokenize(text.partition("@")[0]))
    return [" ".join(variant) for variant in propose_slices(tokens, [caret], is_c)]


@pytest.mark.parametrize(
    ("text", "is_c", "operation", "statement"),
    [
        (
            "struct s { int a, z; }; int g(void);"
            "static int f(struct s *p, int n) { int k = g(), m = 2; while (n--) { if (@h(k) == n) return m; } }",
            True,
            "void f() { int k; h(k); }",
            "void f(int n) { int k; h(k) == n; }",
        ),
        (
            "int main(); main(n, v) char **v; { for (int i = 0; i < n; i++) { n = @h(v[i]); } }",
            True,
            "int main(char **v) { int i; h(v[i]); }",
            "int main(int n, char **v) { int i; n = h(v[i]); }",
        ),
        (
            "struct A { A(); virtual int v(); int w; int f() { auto x = w; int y = v(); return x + this->@e; } };",
            False,
            "struct A { void f() { this->e; } };",
            "struct A { int w; int f() { auto x = w; return x + this->e; } };",
        ),
        (
            "int g(); void f(int n) { n = @g(n); } int g(n) int n; { return n; }",
            True,
            "int g(); void f(int n) { g(n); }",
            "int g(); void f(int n) { n = g(n); }",
        ),
    ],
    ids=["nested", "old-style", "member", "redeclared"],
)
def test_slices_keep_the_caret_and_the_declarations_that_it_uses(text, is_c, operation, statement):
    assert list_slices(text, is_c)[-2:] == [
        " ".join(tokenize(expected)) for expected in (operation, statement)
    ]


@pytest.mark.parametrize(
    ("text", "is_c", "expected"),
    [
        ("int g(int); char b[9]; void f(int n) { @h(b, g(n)); }", True, "void f() { h(0, 0); }"),
        (
            "int g(int); void f(int n, char *p) { h(n, g(@p)); }",
            True,
            "int g(int); void f(char *p) { g(p); }",
        ),
        ("extern long @a(void) __attribute__((pure)), b(void);", True, "long a(void);"),
        ("#include <a.h>\n#include <b.h>\nT @f(int n) { return n; }", True, "T f(int n);"),
        (
            "namespace a { int x; } using namespace a;"
            "class C { public: int y; private: int z; @T f(int n) { return y; } };",
            False,
            "class C { private: T f(int n); };",
        ),
    ],
    ids=["arguments", "caret-in-argument", "declarators", "body", "scopes"],
)
def test_first_slice_omits_details_without_a_caret(text, is_c, expected):
    assert list_slices(text, is_c)[0] == " ".join(tokenize(expected))


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from("int f x ( ) { } ; , = if for return struct . -> * : ::".split()), min_size=1),
    st.data(),
)
def test_slices_of_any_tokens_add_only_types_zeros_and_terminators(lexemes, data):
    tokens = tokenize(" ".join(lexemes))
    caret = data.draw(st.integers(0, len(tokens) - 1))
    for variant in propose_slices(tokens, [caret], data.draw(st.booleans())):
        assert set(variant) <= {*lexemes, "int", "void", ";", "0"}
        assert len(variant) <= 2 * len(tokens)


@pytest.mark.parametrize(
    ("excerpt", "expected_index"),
    [
        (("   7 | f(f(LIMIT));", "     |   ^~~~"), 2),
        (("   7 | f(f(LIMIT));", "     | ~^~"), 1),
        (("   7 | f(f(LIMIT));", "     |     ^"), None),
        ((), None),
    ],
)
def test_caret_succeeded_in_the_preprocessed_line(excerpt, expected_index):
    tokens = tokenize("f(f((1 << 4)));")
    error = Diagnostic(severity="error", message="", excerpt=excerpt)
    assert find_caret_index(error, tokens, range(len(tokens))) == expected_index


def test_caret_in_a_directive_is_not_taken_from_a_later_line():
    tokens = tokenize("#include <missing.h>\nint less = 1 < 2;")
    excerpt = ("   1 | #include <missing.h>", "     |          ^~~~~~~~~~~")
    error = Diagnostic(severity="error", message="", file="a.c", excerpt=excerpt)
    assert find_candidate_caret(error, tokens, 0) is None


def test_include_that_defines_a_class_is_preferred_to_one_that_mentions_it():
    includes = tokenize("#include <a>\n#include <b>\n")
    marker = mark_includes(includes)[1]
    outputs = [
        marker.join(["struct limits; struct limits<int> { };", second])
        for second in ("", "struct limits : base { };")
    ]
    indexes = [HeaderIndex(includes, text) for text in outputs]
    assert select_includes(tokenize("int a = std::limits<int>::max;"), includes, indexes) == ("#include <b>",)


def test_includes_are_selected_for_the_names_of_every_configuration():
    includes = tokenize("#include <a>\n#include <b>\n#include <c>\n#include <map>\n")
    marker = mark_includes(includes)[1]
    outputs = [
        marker.join(sections) for sections in (["map size", "pair", "", ""], ["", "pair", "pair u16", ""])
    ]
    tokens = tokenize("std::pair<u16, std::map<int, int>> f(int size) { return {size}; }")
    selected = select_includes(tokens, includes, [HeaderIndex(includes, text) for text in outputs])
    assert selected == ("#include <b>", "#include <c>", "#include <map>")


def test_directive_after_a_macro_without_a_semicolon_is_its_own_declaration():
    outline = Outline(tokenize("BEGIN_DECLS\n#define A 1\nint a;"))
    assert [declaration.names for declaration in outline.top_level] == [["BEGIN_DECLS"], ["A"], ["a"]]
