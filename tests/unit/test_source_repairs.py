"""Each source repair, on the diagnostics that GCC 15 or clang 19 prints for its input."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.analysis.workarounds.repairs.catalog import propose_repairs
from harness.analysis.workarounds.repairs.configure_checks import repair_test_programs
from harness.analysis.workarounds.repairs.context import ProjectSources, RepairContext, SourcePosition
from harness.analysis.workarounds.repairs.functions import find_function_sites, list_parameters
from harness.analysis.workarounds.repairs.includes import insert_include
from harness.analysis.workarounds.repairs.linkage import repair_link_errors
from harness.analysis.workarounds.repairs.source_text import SourceText, TextEdit, apply_text_edits
from harness.analysis.workarounds.repairs.system_headers import index_declarations
from harness.diagnostics.parser import parse_diagnostics
from harness.sources.worktree import WorkTree

HEADERS = {"exit": ["stdlib.h"], "getenv": ["stdlib.h"], "basename": ["libgen.h"], "fork": ["unistd.h"]}


def find_headers(name):
    return HEADERS.get(name, [])


@pytest.fixture
def create_project(tmp_path):
    def create(files):
        for name, text in files.items():
            (tmp_path / name).write_text(text, newline="")
        return ProjectSources(WorkTree({".": tmp_path}, {}))

    return create


REPAIRS = {
    "system header": (
        {"a.c": "#include <string.h>\nchar *f(char *p) { return basename(p); }\n"},
        "a.c:2:27: error: implicit declaration of function 'basename' [-Wimplicit-function-declaration]",
        {"a.c": "#include <string.h>\n#include <libgen.h>\nchar *f(char *p) { return basename(p); }\n"},
    ),
    "name inside a macro": (
        {"a.c": '#include "a.h"\nint f(void) { return SPLIT; }\n', "a.h": "#define SPLIT fork()\n"},
        "a.h:1:15: error: implicit declaration of function 'fork'\na.c:2:22: note: in expansion of macro 'SPLIT'",
        {"a.c": '#include "a.h"\n#include <unistd.h>\nint f(void) { return SPLIT; }\n'},
    ),
    "K&R definition after a declaration without parameters": (
        {"a.c": "void g();\nvoid g(n)\nint n;\n{\n}\n"},
        "a.c: In function 'g':\na.c:4:1: error: number of arguments doesn't match prototype",
        {"a.c": "void g(int n);\nvoid g(n)\nint n;\n{\n}\n"},
    ),
    "function that a macro renames": (
        {"a.c": "#define g my_g\nint g();\nint f(void) { return g(1); }\nint g(int n) { return n; }\n"},
        "a.c:1:11: error: too many arguments to function 'my_g'; expected 0, have 1\n"
        "a.c:3:22: note: in expansion of macro 'g'",
        {"a.c": "#define g my_g\nint g(int n);\nint f(void) { return g(1); }\nint g(int n) { return n; }\n"},
    ),
    "empty stand-in for a variadic function": (
        {"a.c": "#if A\nvoid g(char *s, ...);\n#else\nvoid g() {}\n#endif\nvoid f(void) { g(0); }\n"},
        "a.c:6:16: error: too many arguments to function 'g'; expected 0, have 1",
        {
            "a.c": "#if A\nvoid g(char *s, ...);\n#else\nvoid g(char *s, ...) {}\n#endif\nvoid f(void) { g(0); }\n"
        },
    ),
    "K&R wrapper of printf": (
        {
            "a.c": "void die(), g();\nvoid f(void) { die(0); }\n",
            "b.c": "void die(s, a, b)\nchar *s;\n{\n\tprintf(s, a, b);\n}\n",
        },
        "a.c:2:16: error: too many arguments to function 'die'; expected 0, have 1",
        {
            "a.c": "void die(char *s, ...), g();\nvoid f(void) { die(0); }\n",
            "b.c": "#include <stdarg.h>\nvoid die(char *s, ...)\n{\n\tva_list arguments;\n"
            "\tva_start(arguments, s);\n\tvprintf(s, arguments);\n\tva_end(arguments);\n}\n",
        },
    ),
    "K&R function that prints its parameters with its own format": (
        {
            "a.c": "void show();\nvoid f(void) { show(1, 2); }\n",
            "b.c": 'void show(a, b)\n{\n\tprintf("%d %d", a, b);\n}\n',
        },
        "a.c:2:16: error: too many arguments to function 'show'; expected 0, have 2",
        {"a.c": "void show(int a, int b);\nvoid f(void) { show(1, 2); }\n"},
    ),
    "variable whose name became a keyword": (
        {"a.c": "static int constexpr;\n"},
        "a.c:1:1: error: 'constexpr' in empty declaration",
        {"a.c": "static int local_constexpr;\n"},
    ),
    "project header": (
        {"a.c": "int f(void) { return g(); }\n", "g.h": "int g(void);\n"},
        "a.c:1:22: error: call to undeclared function 'g'; ISO C99 and later do not support it",
        {"a.c": '#include "g.h"\nint f(void) { return g(); }\n'},
    ),
    "C++ header without a hint": (
        {"a.cpp": "int n = std::numeric_limits<int>::max();\n"},
        "a.cpp:1:14: error: no member named 'numeric_limits' in namespace 'std'",
        {"a.cpp": "#include <limits>\nint n = std::numeric_limits<int>::max();\n"},
    ),
    "prototype from a K&R definition in another unit": (
        {
            "a.c": "int g();\nint f(void) { return g(0, 1); }\n",
            "b.c": "g(p, c)\nchar *p, c;\n{ return c; }\n",
        },
        "a.c:2:22: error: too many arguments to function 'g'; expected 0, have 2\na.c:1:5: note: declared here",
        {"a.c": "int g(char *p, int c);\nint f(void) { return g(0, 1); }\n"},
    ),
    "stale declarator in a list": (
        {"a.c": "#include <stdlib.h>\nchar *getenv(), *mine();\n"},
        "a.c:2:7: error: conflicting types for 'getenv'; have 'char *(void)'\n"
        "/usr/include/stdlib.h:9:14: note: previous declaration of 'getenv' with type 'char *(const char *)'",
        {"a.c": "#include <stdlib.h>\nchar *mine();\n"},
    ),
    "function that shares a library function's name": (
        {"a.c": "int getline(char *s) { return 0; }\n", "b.c": "int f(void) { return getline(0); }\n"},
        "a.c:1:5: error: conflicting types for 'getline'; have 'int(char *)'\n"
        "/usr/include/stdio.h:9:1: note: previous declaration of 'getline' with type 'long(char **, int *)'",
        {
            "a.c": "int local_getline(char *s) { return 0; }\n",
            "b.c": "int f(void) { return local_getline(0); }\n",
        },
    ),
    "typedef of a callback": (
        {"a.c": "typedef void (*hook)();\nvoid f(hook h) {\nh = g;\n}\n"},
        "a.c:3:3: error: assignment to 'hook' {aka 'void (*)(void)'} from incompatible pointer type "
        "'void (*)(int)' [-Wincompatible-pointer-types]",
        {"a.c": "typedef void (*hook)(int);\nvoid f(hook h) {\nh = g;\n}\n"},
    ),
    "signal handler": (
        {"a.c": "static stop() { }\nvoid f(void) {\nsignal(2, stop);\n}\n"},
        "a.c:3:11: error: incompatible function pointer types passing 'int ()' to parameter of type "
        "'__sighandler_t' (aka 'void (*)(int)') [-Wincompatible-function-pointer-types]",
        {"a.c": "static void stop(int unused) { }\nvoid f(void) {\nsignal(2, stop);\n}\n"},
    ),
    "implicit int before a pointer": (
        {"a.c": "static *p;\n"},
        "a.c:1:9: error: type defaults to 'int' in declaration of 'p' [-Wimplicit-int]",
        {"a.c": "static int *p;\n"},
    ),
    "keyword": (
        {"a.c": 'typedef int bool;\nbool b; char *s = "bool";\n'},
        "a.c:1:13: error: 'bool' cannot be defined via 'typedef'",
        {"a.c": 'typedef int local_bool;\nlocal_bool b; char *s = "bool";\n'},
    ),
    "attribute macro": (
        {"a.c": "#define CHECKED [[nodiscard]]\ninline CHECKED int f(void);\n"},
        "a.c:2:16: error: expected identifier or '(' before 'int'",
        {"a.c": "#define CHECKED [[nodiscard]]\nCHECKED inline int f(void);\n"},
    ),
    "format after a variable width": (
        {"a.c": 'void f(time_t t) {\nprintf("%*d %% %lu", 2, 3, t + 1);\n}\n'},
        "a.c:2:18: error: format '%lu' expects argument of type 'long unsigned int', but argument 4 has type "
        "'time_t' {aka 'long long int'} [-Werror=format=]",
        {"a.c": 'void f(time_t t) {\nprintf("%*d %% %llu", 2, 3, (unsigned long long) (t + 1));\n}\n'},
    ),
    "negative char constant": (
        {"a.cpp": "const char table[] = {\n-1, 2 };\n"},
        "a.cpp:2:1: error: narrowing conversion of '-1' from 'int' to 'char' [-Wnarrowing]",
        {"a.cpp": "const signed char table[] = {\n-1, 2 };\n"},
    ),
    "template member that cannot be instantiated": (
        {"a.cpp": "template <class T> struct S {\n  void f() { this->e = 1; }\n};\n"},
        "a.cpp:2:20: error: 'struct S<T>' has no member named 'e' [-Wtemplate-body]",
        {"a.cpp": "template <class T> struct S {\n};\n"},
    ),
    "shipped parser with #line": (
        {"a.c": 'int n;\n#line 40 "a.y"\nstatic count;\n', "a.y": "static count;\n"},
        "a.y:40:8: error: type defaults to 'int' in declaration of 'count' [-Wimplicit-int]",
        {"a.c": 'int n;\n#line 40 "a.y"\nstatic int count;\n'},
    ),
}


def list_repairs(project, unit_path, output):
    context = RepairContext(
        project=project,
        error=parse_diagnostics(output)[0],
        language="c++" if unit_path.endswith(".cpp") else "c",
        unit_path=unit_path,
        directory=".",
        find_system_headers=find_headers,
        compile_with_edits=lambda edits: [],
    )
    return list(propose_repairs(context))


@pytest.mark.parametrize(("files", "output", "expected"), REPAIRS.values(), ids=REPAIRS)
def test_first_repair_for_diagnostic(create_project, files, output, expected):
    project = create_project(files)
    repair = list_repairs(project, next(iter(files)), output)[0]
    assert (project.render_edits(repair.edits), repair.effect) == (expected, "fixes")


def test_prototype_moves_below_the_types_that_it_needs(create_project):
    functions = "int f(void) { return g(1); }\nint g(T n) { return n; }\n"
    project = create_project({"a.c": f"int g();\ntypedef int T;\n{functions}"})
    repair = list_repairs(project, "a.c", "a.c:3:22: error: too many arguments to function 'g'")[-1]
    assert project.render_edits(repair.edits) == {"a.c": f"typedef int T;\nint g(T n);\n{functions}"}


@pytest.mark.parametrize(
    ("output", "effect"),
    [
        (
            "a.c:1:25: error: implicit declaration of function 'unlock'; did you mean 'unlink'?\n"
            'fix-it:"a.c":{1:25-1:31}:"unlink"',
            "guess",
        ),
        ("a.c:1:34: error: expected ';' before '}' token\nfix-it:\"a.c\":{1:34-1:34}:\";\"", "fixes"),
        (
            "a.c:1:32: error: passing argument 1 of 'unlock' from incompatible pointer type\n"
            "/usr/include/x.h:1:1: note: expected 'char *' but argument is of type 'int *'",
            "silences",
        ),
    ],
)
def test_repair_effect(create_project, output, effect):
    project = create_project({"a.c": "int f(int *p) { return  unlock(p) }\n"})
    assert [repair.effect for repair in list_repairs(project, "a.c", output)] == [effect]


@pytest.mark.parametrize(
    "text",
    [
        "/* licence */\n@int n = USE;\n",
        "#ifndef A_H\n#define A_H\n@int n = USE;\n#endif\n",
        '#include <a.h>\n@#include "b.h"\nint n = USE;\n#include <late.h>\n',
        '#ifdef X\n#include "config.h"\n#endif\n@int n = USE;\n',
        "#include <a.h> /* two\nlines */\n@int n = USE;\n",
        "#ifdef X\n#include <a.h>\n#else\n#include <b.h>\n@int n = USE;\n#endif\n",
        '#include <a.h>\n@void f(void) {\n#include "body.h"\nUSE; }\n',
        "#include <a.h>\r\n@int n = USE;\r\n",
    ],
)
def test_include_is_inserted_at_marker(text):
    source = SourceText("a.c", text.replace("@", ""))
    edit = insert_include(SourcePosition(source, source.text.index("USE")), "<new.h>")
    newline = "\r\n" if "\r" in text else "\n"
    assert apply_text_edits(source.text, [edit]) == text.replace("@", f"#include <new.h>{newline}")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("int f(a, b) register char *a; { }", ["char *a", "int b"]),
        ("f(x, g, v)\nfloat x; int (*g)(); char *v[];\n{ }", ["double x", "int (*g)()", "char *v[]"]),
        ("#if A\nint f(int a)\n#else\nint f(a) int a;\n#endif\n{ }", ["int a"]),
        ("void f(void) { }", []),
    ],
)
def test_definition_parameters(text, expected):
    site = find_function_sites(SourceText("a.c", text), "f")[0]
    assert site.body_start == text.index("{")
    assert list_parameters(site) == expected


def test_calls_are_not_declarations():
    text = "void g(void) { f(); return f(); x = f(); if (x) f(); else f(); x *= f(); char *f(); }"
    assert [site.name_start for site in find_function_sites(SourceText("a.c", text), "f")] == [
        text.rindex("f(")
    ]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"a.h": "int n, m;\n", "a.c": "", "b.c": ""},
            {"a.h": "extern int n, m;\n", "a.c": "int n, m;\n"},
        ),
        (
            {"a.h": "struct s { int x; } n;\n", "a.c": "", "b.c": ""},
            {"a.h": "extern struct s { int x; } n;\n", "a.c": "struct s n;\n"},
        ),
        (
            {"a.c": "int n;\n", "b.c": "int n = 1;\n", "other.c": "int n;\n"},
            {"a.c": "extern int n;\n"},
        ),
        ({"a.c": "int n = 1;\n", "b.c": "int n = 2;\n"}, {}),
        ({"a.c": "int n = 1;\n", "b.c": "int *p, n;\n"}, {"b.c": "int *p;\nextern int n;\n"}),
        (
            {"a.h": "extern inline int n(void) { return 1; }\n", "a.c": "", "b.c": ""},
            {"a.h": "static inline int n(void) { return 1; }\n"},
        ),
    ],
)
def test_multiple_definition_repair(create_project, files, expected):
    project = create_project(files)
    output = "ld: b.o:(.bss+0x0): multiple definition of `n'; prog-a.o:(.bss+0x0): first defined here\n"
    repair = repair_link_errors(project, [output], [name for name in files if name.endswith(".c")])
    assert project.render_edits(repair.edits) == expected


def test_configure_programs_are_repaired_but_link_checks_are_not():
    link_check = "cat > conftest.$ac_ext <<EOF\nchar fork();\nint main() { fork(); }\nEOF\n"
    template = (
        'cat > conftest.$ac_ext <<EOF\n#include "confdefs.h"\n{}main(){{exit(0);}}\nEOF\nmain() {{ :; }}\n'
    )
    script = SourceText("configure", template.format("") + link_check)
    repair = repair_test_programs(script, "", find_headers, has_stopped=True)
    assert (
        apply_text_edits(script.text, repair.edits)
        == template.format("#include <stdlib.h>\nint ") + link_check
    )
    assert not repair_test_programs(script, "", find_headers, has_stopped=False).edits


def test_name_belongs_to_innermost_standard_header():
    output = (
        '# 1 "/usr/include/stdlib.h" 1 3\n# 1 "/usr/include/bits/types.h" 1 3\ntypedef long off_t;\n'
        '# 2 "/usr/include/stdlib.h" 2 3\n# 1 "/usr/include/alloca.h" 1 3\nextern void *alloca (size_t n);\n'
        '# 3 "/usr/include/stdlib.h" 2 3\n#define EXIT_FAILURE 1\n'
    )
    assert index_declarations(output) == {
        "off_t": ["stdlib.h"],
        "alloca": ["alloca.h"],
        "EXIT_FAILURE": ["stdlib.h"],
    }


def test_overlapping_edits_are_applied_once():
    edits = [
        TextEdit("a", 0, 2, "X"),
        TextEdit("a", 0, 2, "X"),
        TextEdit("a", 1, 3, "Y"),
        TextEdit("a", 4, 4, ";"),
    ]
    assert apply_text_edits("abcd", edits) == "Xcd;"


@settings(derandomize=True, max_examples=150)
@given(st.text("ab \n\r\\\"'/*#{}();", max_size=40))
def test_masking_preserves_offsets_and_lines(text):
    source = SourceText("a.c", text)
    for masked in (source.code, source.statements):
        assert len(masked) == len(text)
        assert all(new == old or (new == " " and old != "\n") for old, new in zip(text, masked, strict=True))
