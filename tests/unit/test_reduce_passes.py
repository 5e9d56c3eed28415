"""The reducer's engine and passes, against predicates that need no compiler."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.analysis.reduce.candidate import (
    CandidateFile,
    InterestingCandidate,
    ReductionCandidate,
    Tolerance,
)
from harness.analysis.reduce.edits import apply_edits, delete_ranges
from harness.analysis.reduce.engine import BudgetExceededError, Reducer
from harness.analysis.reduce.formatting import format_c_family
from harness.analysis.reduce.passes import structure
from harness.analysis.reduce.passes.c_syntax import CSyntaxTree
from harness.analysis.reduce.passes.conditionals import mark_branches, resolve_conditionals
from harness.analysis.reduce.passes.constraints import Constraints, find_protected_indices
from harness.analysis.reduce.passes.fortran import FortranSyntaxTree, format_fortran, tokenize_fortran
from harness.analysis.reduce.passes.outline import Outline
from harness.analysis.reduce.passes.reachability import Reachability, RetentionLevel
from harness.analysis.reduce.passes.rust import RustSyntaxTree, tokenize_rust
from harness.analysis.reduce.passes.schedule import run_passes
from harness.analysis.reduce.sources.headers import drop_unused_prototypes
from harness.analysis.reduce.tokens import render_tokens, split_line_tokens, tokenize, tokenize_with_lines
from harness.compilers.arguments import flatten_arguments, parse_arguments

LEXEMES = "int|a|b1|;|{|}|(|)|<|>|>>|::|template|struct|namespace|\"s;}\"|'}'|1.5e+3|+|++|-|=|,|*|&".split(
    "|"
)


class PatternPredicate:
    """Accepts a candidate whose flags and tokens, joined by spaces, match every pattern."""

    def __init__(self, *patterns):
        self.patterns = patterns

    def evaluate(self, candidate, tolerance=Tolerance.NONE):
        text = " ".join(
            word for file in candidate.files for word in (*flatten_arguments(file.flags), *file.all_tokens)
        )
        is_interesting = all(re.search(pattern, text) for pattern in self.patterns)
        return InterestingCandidate(candidate, None) if is_interesting else None

    def prefetch_results(self, candidate):
        pass

    def accept(self, interesting):
        pass


def reduce_files(files, *patterns, constraints=None, job_count=1):
    predicate = PatternPredicate(*patterns)
    reducer = Reducer(predicate, predicate.evaluate(ReductionCandidate(tuple(files))), job_count)
    run_passes(reducer, constraints or Constraints())
    return reducer.candidate.files


def list_variants(tokens, groups):
    """Return the result of each single edit in `groups`, as tokens joined by spaces."""
    return {" ".join(apply_edits(tokens, [edit])) for group in groups for edit in group.edits}


def join_tokens(text):
    return " ".join(tokenize(text))


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(st.lists(st.sampled_from(LEXEMES), max_size=120))
def test_arbitrary_tokens_survive_rendering_and_outlining(lexemes):
    tokens = tokenize(" ".join(lexemes))
    assert tokenize(render_tokens(tokens, "a.cpp")[0]) == tokens
    assert all(0 <= item.start < item.end <= len(tokens) for item in Outline(tokens).declarations)


@pytest.mark.parametrize(
    ("span", "expected"), [(range(2, 3), "f(b, c)"), (range(4, 5), "f(a, c)"), (range(6, 7), "f(a, b)")]
)
def test_deleting_a_list_item_deletes_one_comma(span, expected):
    tokens = tokenize("f(a, b, c)")
    assert apply_edits(tokens, [delete_ranges(tokens, span)]) == tokenize(expected)


@pytest.mark.parametrize(
    ("level", "expected"),
    [
        (
            RetentionLevel.STATEMENTS,
            "struct s { int x; }; int g(struct s *p); void f() { struct s v; g(&v) + v.x; }",
        ),
        (
            RetentionLevel.BODIES,
            "struct s { int x; }; int n; int g(struct s *p) { return n; } void f() { int k; struct s v; g(&v) + v.x; }",
        ),
    ],
)
def test_reachability_retains_what_the_root_uses(level, expected):
    tokens = tokenize(
        "int unused; struct s { int x; int y; }; int n; int g(struct s *p) { return n; }"
        "void f() { int k; struct s v; g(&v) + v.x; }"
    )
    assert Reachability(Outline(tokens), [tokens.index("+")], level).list_live_tokens() == tokenize(expected)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("namespace n { int a; } int b = n::a;", "int a; int b = a;"),
        ("typedef long t; t a;", "long a;"),
        ("#define WIDE long int\nWIDE a;", "long int a;"),
        (
            "f(a, b, c) register char *b, (*c)(); {} int d;",
            "f(int a, register char *b, register char (*c)()) {} int d;",
        ),
        ("int f(int a, int b); int c = f(1, 2);", "int f(int b); int c = f(2);"),
        ("template <class T> struct s {}; s<int> a;", "struct s {}; s a;"),
        ("class c { public: int a; };", "struct c { int a; };"),
        ("struct s { int f(); }; int s::f() { return 1; }", "struct s { int f() { return 1; } };"),
        ("int a __attribute__((aligned(8)));", "int a;"),
    ],
)
def test_declaration_simplifications(source, expected):
    tokens = tokenize(source)
    assert join_tokens(expected) in list_variants(tokens, structure.propose_simplifications(Outline(tokens)))


@pytest.mark.parametrize(
    ("source", "expected", "changes_values"),
    [
        ("g(c ? p : q);", "g(q);", True),
        ("g(a + b);", "g(0);", True),
        ("int a = 1;", "int a;", True),
        ("if (c) g();", "g();", True),
        ("g((long) a);", "g(a);", False),
        ("while (c) g();", "g();", False),
    ],
)
@pytest.mark.parametrize("preserves_values", [False, True])
def test_statement_edits(source, expected, changes_values, preserves_values):
    tokens = tokenize(f"void f() {{ {source} }}")
    variants = list_variants(tokens, CSyntaxTree(tokens, True, preserves_values).propose_edits())
    assert (join_tokens(f"void f() {{ {expected} }}") in variants) == (
        not (changes_values and preserves_values)
    )


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("int f(a, b) int a; struct s *b; { return a; } int g;", [["f"], ["g"]]),
        ("void f(size) __attribute__((cold)); int size; void g() {}", [["f"], ["size"], ["g"]]),
    ],
)
def test_an_old_style_definition_is_one_declaration(source, expected):
    assert [declaration.names for declaration in Outline(tokenize(source)).top_level] == expected


def test_an_assertion_protects_the_layout_of_its_operands():
    protected = "typedef long wide; struct header { char a; wide b; }; static_assert(sizeof(header) == 12);"
    tokens = tokenize("int unrelated; " + protected.replace("wide b;", "wide b; void method();"))
    constraints = Constraints(protects_declarations=True, is_assertion=True)
    indices = find_protected_indices(Outline(tokens), [tokens.index("static_assert")], constraints)
    assert [tokens[index] for index in sorted(indices)] == tokenize(protected)


@pytest.mark.parametrize("protects_declarations", [False, True])
def test_a_quoted_name_keeps_its_declaration_only_when_protected(protects_declarations):
    file = CandidateFile("a.c", "c", tokenize("int a = late; int late; int other;"))
    constraints = Constraints(frozenset({"late"}), protects_declarations=protects_declarations)
    (reduced,) = reduce_files([file], "int a = late ;", constraints=constraints)
    assert reduced.tokens == tokenize("int a = late;" + " int late;" * protects_declarations)


@pytest.mark.parametrize("job_count", [1, 3])
def test_passes_reach_the_minimum_of_files_flags_and_tokens(job_count):
    flags = parse_arguments(["-O2", "-g", "-D", "A"], "gnu")
    files = [
        CandidateFile("a.c", "c", tokenize("int x; int first; int y;"), flags),
        CandidateFile("b.c", "c", tokenize("int unused(void) { return 1; }")),
        CandidateFile("c.c", "c", tokenize("int second; int z;")),
    ]
    (merged,) = reduce_files(files, "int first ;", "int second ;", "-D A", job_count=job_count)
    assert (merged.tokens, flatten_arguments(merged.flags)) == (
        tokenize("int first; int second;"),
        ["-D", "A"],
    )


def test_a_conditional_is_replaced_by_its_required_branch():
    file = CandidateFile("a.S", "c", split_line_tokens("nop\n#if A\nmov\n#else\nbad\n#endif\nret\n"))
    (reduced,) = reduce_files([file], "bad", "^(?!.*#)|#if.*#endif")
    assert reduced.tokens == ["bad"]


def test_an_expired_deadline_leaves_the_seed_as_the_best_candidate():
    candidate = ReductionCandidate((CandidateFile("a.c", "c", tokenize("int a; int b;")),))
    reducer = Reducer(PatternPredicate("a"), InterestingCandidate(candidate, None), deadline=0)
    with pytest.raises(BudgetExceededError):
        run_passes(reducer, Constraints())
    assert reducer.candidate is candidate


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("fn f() -> u8 { let a = 1; a + 2 }", "fn f() -> u8 { todo!() }"),
        ("#[inline] fn f() {} fn g() {}", "fn g() {}"),
        ("mod m { fn f() {} } use m::f; fn g() { crate::m::f() }", "fn f() {} fn g() { f() }"),
        ("fn f(a: u8, b: u8) {} fn g() { f(1, 2) }", "fn f(b: u8) {} fn g() { f(2) }"),
        ("struct S { a: u8, b: u8 } fn f() { S { a: 1, b }; }", "struct S { a: u8 } fn f() { S { a: 1 }; }"),
        ("#[derive(Clone, Debug)] struct S;", "#[derive(Debug)] struct S;"),
        ("fn f() { a.b().c::<u8>(); }", "fn f() { a.b(); }"),
        ("struct S<'a> { a: &'a str, pub b: u8 }", "struct S<'a> { a: &'a str }"),
    ],
)
def test_rust_edits(source, expected):
    tokens = tokenize_rust(source)
    variants = list_variants(tokens, RustSyntaxTree(tokens).propose_edits(set()))
    assert "".join(expected.split()) in {"".join(variant.split()) for variant in variants}


def test_rust_tokens_keep_their_layout_without_comments():
    source = 'fn f() { // comment\n\n    let s = "a // b"; /* c */\n    g(s)\n}\n'
    assert render_tokens(tokenize_rust(source), "a.rs")[0] == 'fn f() {\n    let s = "a // b";\n    g(s)\n}\n'


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("do i = 1, 2\nx = 1\nend do", "x = 1"),
        ("if (a) then\nx = 1\nend if", "x = 1"),
        ("real, save :: a, b", "real, save :: a"),
        ("real, save :: a, b", "real, save :: b"),
        ("real, save :: a, b", "real :: a, b"),
        ("x = a + &\nb\ny = 1", "y = 1"),
        ("x = a + b * c", "x = b * c"),
    ],
)
def test_fortran_edits(body, expected):
    tokens = tokenize_fortran(f"program p\n{body}\nend program\n")
    groups = FortranSyntaxTree(tokens).propose_edits()
    texts = {
        render_tokens(apply_edits(tokens, [edit]), "a.f90")[0] for group in groups for edit in group.edits
    }
    assert f"program p\n{expected}\nend program\n".split() in [text.split() for text in texts]


def test_formatting_neither_adds_nor_reorders_tokens():
    source = "#include <vector>\n#include <map>\nnamespace n { std :: map < int , int > * a ; int b ; }\n"
    formatted = format_c_family(source, "a.cpp")
    assert "\nstd::map<int, int> *a;\n" in formatted
    assert "//" not in formatted and tokenize(formatted) == tokenize(source)


def test_fortran_is_indented_by_nesting_depth():
    expected = (
        "module m\n  integer :: a\ncontains\n  subroutine s(x)\n    if (x > 0) then\n      call t(x, a)\n"
        "    else\n      a = 1\n    end if\n  end subroutine\nend module\n"
    )
    source = re.sub(r"(?m)^ +", "", expected).replace("t(x, a)", "t(x, &\n   a)")
    assert format_fortran(tokenize_fortran(source)) == expected


@pytest.mark.parametrize(
    ("active_names", "expected"),
    [
        (["a b"], "a b"),
        (["d", "d"], "d"),
        (["a b", "a c"], "a #ifdef B b #else c #endif"),
        (["a c", "d"], "#if A a c #elif D d #endif"),
        (["a b", ""], "#if A a b #elif D #endif"),
    ],
)
def test_conditionals_remain_only_where_the_configurations_differ(active_names, expected):
    tokens = tokenize("#if A\na\n#ifdef B\nb\n#else\nc\n#endif\n#elif D\nd\n#endif\n")
    marked = mark_branches(tokens)
    outputs = [" ".join(marked[marked.index(name) - 1] for name in names.split()) for names in active_names]
    assert " ".join(resolve_conditionals(tokens, outputs)) == expected


def test_no_candidate_lacks_a_name_that_the_message_quotes():
    file = CandidateFile("a.c", "c", tokenize("int other; int f(void) { return missing + other; }"))
    (reduced,) = reduce_files([file], "", constraints=Constraints(required_names=frozenset({"missing"})))
    assert "missing" in reduced.tokens
    assert "other" not in reduced.tokens


@given(st.lists(st.lists(st.sampled_from([*LEXEMES, " ", "\t", "->", "..."])).map("".join)))
@settings(derandomize=True, deadline=None)
def test_trailing_comments_change_neither_tokens_nor_lines(lines):
    plain, commented = (
        tokenize_with_lines("".join(f"{line}{suffix}\n" for line in lines)) for suffix in ("", " // c")
    )
    assert plain == commented
    assert [token.is_joined for token in plain[0]] == [token.is_joined for token in commented[0]]


def test_only_unreferenced_prototypes_of_toolchain_headers_are_dropped():
    retained = [
        "extern int used (void);",
        "extern int variable;",
        "extern int (*pointer) (int);",
        "__attribute__ ((cold)) extern int prefixed (void);",
        "extern __inline int defined (void) { return 0; }",
    ]
    header = [*retained, "__extension__ extern long *unused (int,", "  int) __attribute__ ((pure));"]
    project = ["extern int own (void);", "int f (void) { return used (); }"]
    text = "\n".join(['# 1 "/usr/include/a.h" 1 3', *header, '# 2 "a.c" 2', *project])
    assert drop_unused_prototypes(text).splitlines()[1:] == [*retained, "", "", '# 2 "a.c" 2', *project]
