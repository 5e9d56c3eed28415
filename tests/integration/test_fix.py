import subprocess

import pytest
from support import RECIPE_DIRECTORY, XNNPACK_RECIPE, require_program


def find_workarounds(xrepro, file, *arguments):
    return xrepro("fix", file, "--json", "--no-download", *arguments, code=0).json["workarounds"]


def summarize(workarounds):
    return [(item["kind"], item.get("flags"), item["effect"]) for item in workarounds]


def summarize_baselines(workaround):
    return {check["toolchain"]: check["result"] for check in workaround["verified"]["baselines"]}


def get_expected_patch_effect(workaround):
    """With --no-download, the cache decides whether each baseline is checked."""
    return "avoids" if "unavailable" in summarize_baselines(workaround).values() else "fixes"


def write_project(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text.encode("latin-1"))


def apply_patch(directory, patch):
    subprocess.run([require_program("patch"), "-p1"], cwd=directory, input=patch.encode(), check=True)


def test_build_is_repaired_through_every_layer_of_errors(xrepro, recipe, tmp_path):
    """A rejected flag hides a compile error in a generated header, which hides a link error."""
    project = tmp_path / "project"
    write_project(
        project,
        {
            "Makefile": "CFLAGS = -O2 -fforce-mem\nprog: a.o b.o\n\t$(CC) -o $@ $^\na.o b.o: gen.h\n"
            "gen.h: gen.h.in\n\tsed s/@N@/3/ $< >$@\n",
            "gen.h.in": "#define N @N@\nint total;\nint twice();\n",
            "a.c": '/* \xa9 1999 */\n\n#include "gen.h"\nmain() { total = twice(N); exit(total); }\n',
            "b.c": '#include "gen.h"\nint twice(n) short n; { return 2 * n; }\n',
        },
    )
    file = recipe(compiler="gcc 15.2", sources={".": {"path": "project"}}, build="auto", units=["a.c"])
    first = find_workarounds(xrepro, file)[0]
    assert (first["kind"], first["verified"]["scope"]) == ("patch", "build")
    assert first["effect"] == get_expected_patch_effect(first)
    assert first["apply"]["env"] == {}
    apply_patch(project, first["apply"]["patch"])
    assert (project / "gen.h.in").read_text() == "#define N @N@\nextern int total;\nint twice(int n);\n"
    xrepro("repro", file, "--set", "units=", code=3)


def test_flag_is_patched_into_a_makefile_whose_variable_the_command_sets(xrepro, recipe, tmp_path):
    source = "int one(int), two(int, int);\nint f(int (*g)()) { return g(1) + g(1, 2); }\n"
    write_project(tmp_path / "project", {"Makefile": "all: a.o b.o\n", "a.c": source, "b.c": source})
    keys = {"compiler": "gcc 15.2", "sources": {".": {"path": "project"}}}
    build = {"system": "make", "options": "CFLAGS=-O1"}
    first = find_workarounds(xrepro, recipe(**keys, units=["a.c"], original_build=build))[0]
    assert summarize([first]) == [("flags", ["-std=gnu17"], "avoids")]
    assert (first["verified"]["scope"], first["verified"]["units"], first["apply"]["env"]) == ("build", 2, {})
    apply_patch(tmp_path / "project", first["apply"]["patch"])
    xrepro("repro", recipe(**keys, build=build), code=3)


def test_warning_that_the_recipe_promotes_is_demoted_in_the_build_files(xrepro, recipe, tmp_path):
    write_project(tmp_path / "project", {"Makefile": "all: a.o\n", "a.c": "static int unused;\n"})
    keys = {"sources": {".": {"path": "project"}}, "build": "make", "units": ["a.c"]}
    first = find_workarounds(xrepro, recipe(**keys, flags="-Werror=unused-variable"))[0]
    assert summarize([first]) == [("flags", ["-Wno-error=unused-variable"], "silences")]
    apply_patch(tmp_path / "project", first["apply"]["patch"])
    xrepro("repro", recipe(**keys, env={"CFLAGS": "-Werror=unused-variable"}), code=3)


def test_patch_applies_to_crlf_file_in_directory_with_space(xrepro, recipe, tmp_path):
    source = 'int f(void) { return strlen("\xc3\xa9") }\r\n'
    write_project(tmp_path, {"my src/a.c": source})
    file = recipe(sources={"my src": {"path": "my src"}}, units=["my src/a.c"])
    first = find_workarounds(xrepro, file, "--out=out")[0]
    assert (first["kind"], first["verified"]["scope"]) == ("patch", "units")
    assert first["effect"] == get_expected_patch_effect(first)
    assert (tmp_path / "my src/a.c").read_bytes() == source.encode("latin-1")
    subprocess.run([require_program("git"), "apply", "out/fix.patch"], cwd=tmp_path, check=True)
    xrepro("repro", file, code=3)


def test_suggested_rename_is_a_guess_and_comes_last(xrepro, recipe):
    source = "#include <unistd.h>\nint release(const char *path) { return unlock(path); }\n"
    workarounds = find_workarounds(xrepro, recipe(files={"a.c": source}))
    assert [item["effect"] for item in workarounds if item["kind"] == "patch"] == ["guess"]
    assert "unlink" in workarounds[-1]["patch"]


def test_rejected_flags_are_removed(xrepro, recipe):
    (only,) = find_workarounds(xrepro, recipe(files={"a.c": "int n;\n"}, flags="-O2 -msse -mfpmath=sse"))
    assert (only["removed_flags"], only["apply"]) == (["-msse", "-mfpmath=sse"], None)


def test_no_workaround_is_reported_as_such(xrepro, recipe):
    file = recipe(files={"a.c": "#error unsupported\n"})
    assert "No workaround was found" in xrepro("fix", file, "--no-download", code=0).stdout
    xrepro("fix", recipe(files={"a.c": ""}), code=3)


@pytest.mark.slow
def test_xnnpack_gets_casts_a_flag_and_an_older_compiler(xrepro):
    workarounds = xrepro("fix", XNNPACK_RECIPE, "--json", code=0).json["workarounds"]
    assert ("flags", ["-Wno-error=incompatible-pointer-types"], "silences") in summarize(workarounds)
    assert {item["effect"] for item in workarounds[:-1]} == {"silences"}
    assert (workarounds[-1]["compiler"], workarounds[-1]["apply"]) == ("gcc 13.3.0", None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "flag"),
    [("char-eof", "-fsigned-char"), ("fp16-sigill", "-march=armv8-a"), ("cuda13-sm70", "-arch=sm_75")],
)
def test_shipped_recipes(xrepro, name, flag):
    workarounds = find_workarounds(xrepro, RECIPE_DIRECTORY / f"{name}.yaml")
    assert next(item["flags"] for item in workarounds if item["kind"] == "flags") == [flag]


ALIASING = """__attribute__((noipa)) int pun(int *i, float *f) { *i = 1; *f = 0; return *i; }
int main(void) { int x; return pun(&x, (float *)&x); }"""
NEON = "#include <arm_neon.h>\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "keys", "flags", "effect"),
    [
        (
            NEON + "int32x4_t f(int32x4_t a, int8x16_t b) { return vdotq_s32(a, b, b); }",
            {},
            "-march=armv8-a+dotprod",
            "fixes",
        ),
        (NEON + "int8x16_t f(uint8x16_t a) { return a; }", {}, "-flax-vector-conversions", "silences"),
        (
            "#include <math.h>\nint main(int n, char **v) { return cos(n) > 2; }",
            {"run": True},
            "-lm",
            "fixes",
        ),
        (ALIASING, {"run": True, "flags": "-O2"}, "-fno-strict-aliasing", "avoids"),
    ],
)
def test_first_flag_follows_from_the_failure(xrepro, recipe, source, keys, flags, effect):
    workarounds = find_workarounds(xrepro, recipe(files={"a.c": source}, **keys))
    assert summarize(workarounds)[0] == ("flags", [flags], effect)


UNION = """union value { char small; long large; };
__attribute__((noipa)) void fill(void) { volatile long junk[16]; for (int i = 0; i < 16; i++) junk[i] = -1; }
__attribute__((noipa)) int is_dirty(union value *values) { return values[0].large != 0; }
__attribute__((noipa)) int check(void) { union value v = {0}; return is_dirty(&v); }
int main(void) { fill(); return check(); }"""
GLOBALS = "".join(f"int v{number}; int f{number}(void) {{ return v{number}; }}\n" for number in range(4200))
ATOMIC = """struct queue { long head, size; } *get_queue(void);
void drain(struct queue *);
long f(int is_open) {
  struct queue *q = is_open ? get_queue() : 0;
  long size = __atomic_load_n(&q->size, __ATOMIC_SEQ_CST);
  if (q) drain(q);
  return size;
}"""
PREFETCH = "void f(void *p, int device) { cudaMemPrefetchAsync(p, 4, device); }"
KNOWN_ANSWERS = {
    "GOT overflow": (
        {"files": {"a.c": GLOBALS + "int main(void) {}"}, "flags": "-fpic", "link": True},
        ("flags", "fixes", "-fPIC"),
    ),
    "byte atomics": (
        {
            "target": "riscv64",
            "compiler": "gcc 12.2",
            "glibc": None,
            "files": {"a.c": "char c; int main(void) { return __atomic_exchange_n(&c, 1, 5); }"},
            "link": True,
        },
        ("flags", "fixes", "-latomic"),
    ),
    "union padding": (
        {"compiler": "gcc 15.2", "files": {"a.c": UNION}, "run": True},
        ("patch", "fixes", "v = {};"),
    ),
    "64-bit time_t": (
        {
            "target": "armhf",
            "provider": "debian",
            "files": {"a.c": '#include <stdio.h>\n#include <time.h>\nvoid f(time_t t) { printf("%ld", t); }'},
            "flags": "-Werror=format -D_TIME_BITS=64 -D_FILE_OFFSET_BITS=64",
            "compiler": "gcc 14",
            "glibc": None,
        },
        ("patch", "fixes", '"%lld", (long long) t'),
    ),
    "enumerator out of range": (
        {
            "compiler": "clang 16",
            "files": {"a.cpp": "enum Side { left, right };\nconstexpr Side none = Side(7);"},
        },
        ("flags", "silences", "-Wno-error=enum-constexpr-conversion"),
    ),
    "false overflow of an atomic": (
        {"compiler": "gcc 13", "glibc": None, "files": {"a.c": ATOMIC}, "flags": "-O3 -Werror"},
        ("flags", "silences", "-Wno-error=stringop-overflow"),
    ),
    "basename in musl": (
        {
            "target": "aarch64-linux-musl",
            "compiler": "gcc 14",
            "glibc": None,
            "files": {"a.c": "#include <string.h>\nint f(char *path) { return *basename(path); }"},
        },
        ("patch", "fixes", "+#include <libgen.h>"),
    ),
    "Rust inference": (
        {
            "target": "x86_64",
            "compiler": "rustc 1.80",
            "glibc": None,
            "files": {"a.rs": "pub fn f() -> bool { ('a'..'c').collect::<Box<_>>().is_empty() }"},
        },
        ("compiler", "avoids", "rustc 1.79"),
    ),
    "CUDA 13 signature": (
        {"target": "x86_64", "cuda": "13.0", "files": {"a.cu": PREFETCH}},
        ("cuda", "avoids", "12."),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("keys", "expected"), KNOWN_ANSWERS.values(), ids=KNOWN_ANSWERS)
def test_first_workaround_is_the_known_answer(xrepro, recipe, keys, expected):
    kind, effect, text = expected
    first = xrepro("fix", recipe(**keys), "--json", code=0).json["workarounds"][0]
    assert (first["kind"], first["effect"]) == (kind, effect)
    assert text in first[kind]


@pytest.mark.slow
def test_library_that_configure_requires_is_installed(xrepro, recipe):
    script = "echo '#include <zlib.h>' | $CC -E - >/dev/null 2>&1 && exit\n"
    script += "echo 'configure: error: zlib is required'; exit 1"
    files = {"configure": f"#!/bin/sh\n{script}\n", "Makefile": "all: a.o\n", "a.c": "int n;\n"}
    first = find_workarounds(
        xrepro, recipe(files=files, build="autotools", units=None, expect={"phase": "configure"})
    )[0]
    assert (first["kind"], first["packages"], first["apply"]) == ("packages", ["zlib1g-dev"], None)


@pytest.mark.slow
def test_wrong_result_is_cured_only_by_the_correct_output(xrepro, recipe):
    source = """#include <stdio.h>
        int main(void) { volatile char c = 200; volatile int big = 2147483647; int k = big;
        printf("result=%d.", c + (k + 1 < k ? 31 : 0)); }"""
    keys = {"files": {"a.c": source}, "flags": "-O2", "expect": {"stdout": "result=200."}}
    guesses = find_workarounds(xrepro, recipe(**keys, run=True))
    assert {(item["effect"], item["stdout"]) for item in guesses} == {("guess", "result=-56.")}
    cures = find_workarounds(xrepro, recipe(**keys, run={"correct_stdout": "result=-25."}))
    assert (sorted(cures[0]["flags"]), cures[0]["effect"]) == (["-fsigned-char", "-fwrapv"], "avoids")


@pytest.mark.slow
def test_patch_is_checked_where_the_original_built(xrepro, recipe):
    source = "int g();\nint f(void) { return g(1); }\nint g(int n) { return n; }\n"
    file = recipe(compiler="gcc 15.2", files={"a.c": source}, flags="-O2")
    first = xrepro("fix", file, "--json", code=0).json["workarounds"][0]
    baselines = {
        check["toolchain"].rpartition(" ")[2]: check["result"] for check in first["verified"]["baselines"]
    }
    assert (first["effect"], baselines) == ("fixes", {"aarch64": "same-code", "x86_64": "same-code"})


@pytest.mark.slow
def test_patch_for_a_link_failure_is_built_with_the_release_before_the_change(xrepro, recipe, tmp_path):
    files = {
        "Makefile": "prog: a.o b.o\n\t$(CC) -o $@ $^\n",
        "a.h": "int total;\n",
        "a.c": '#include "a.h"\nint main(void) { return total; }\n',
        "b.c": '#include "a.h"\n',
    }
    write_project(tmp_path / "project", files)
    file = recipe(sources={".": {"path": "project"}}, build="make")
    first, *_, last = xrepro("fix", file, "--json", code=0).json["workarounds"]
    assert (first["kind"], first["effect"]) == ("patch", "fixes")
    assert [name.split()[1][0] for name in summarize_baselines(first)] == ["9", "9"]
    assert last["compiler"].startswith("gcc 9.")


@pytest.mark.slow
def test_patch_that_breaks_a_unit_on_x86_64_is_a_guess(xrepro, recipe, tmp_path):
    """Only x86_64 compiles the last unit's definition of the name that the patch introduces."""
    files = {
        "Makefile": f"all: {' '.join(f'u{number}.o' for number in range(15))}\n",
        "a.h": "typedef int bool;\n",
        **{f"u{number}.c": '#include "a.h"\nbool flag;\n' for number in range(14)},
        "u14.c": '#include "a.h"\n#ifdef __x86_64__\nchar local_bool;\n#endif\n',
    }
    write_project(tmp_path / "project", files)
    file = recipe(compiler="gcc 15.2", sources={".": {"path": "project"}}, build="make")
    workarounds = xrepro("fix", file, "--json", code=0).json["workarounds"]
    assert (workarounds[-1]["kind"], workarounds[-1]["effect"]) == ("patch", "guess")
    assert list(summarize_baselines(workarounds[-1]).values()) == ["same-code", "fails"]


@pytest.mark.slow
def test_snippets_work_in_cmake_make_and_the_environment(xrepro, recipe, tmp_path):
    files = {"a.c": "int f(void) { int unused; return 0; }\n"}
    snippets = find_workarounds(xrepro, recipe(files=files, flags="-Werror -Wall"))[0]["snippets"]
    project = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\n{}\n"
    project += "add_compile_options(-Werror -Wall)\nadd_library(a a.c)\n"
    makefile = f"CFLAGS = -Werror -Wall\n{snippets['make']}\n"
    write_project(
        tmp_path, files | {"CMakeLists.txt": project.format(snippets["cmake"]), "Makefile": makefile}
    )
    script = f"{require_program('cmake')} -Bb && cmake --build b && make a.o"
    script += f" && {snippets['env']} && cc -Werror -Wall $CFLAGS -c a.c"
    assert subprocess.run(script, shell=True, cwd=tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("source", "kind"),
    [("int f(void) { int unused; return 0; }\n", "flags"), ("void f(void) { exit(1); }\n", "patch")],
)
def test_snippets_work_in_debian_rpm_and_conda_packaging(xrepro, recipe, tmp_path, source, kind):
    workaround = find_workarounds(xrepro, recipe(files={"a.c": source}, flags="-Werror -Wall"), "--out=out")[
        0
    ]
    assert workaround["kind"] == kind
    snippets, command = workaround["snippets"], "cc -Werror -Wall $CFLAGS -c a.c"
    flag_snippets, patch_snippets = (snippets if kind == name else {} for name in ("flags", "patch"))
    rules = f"{flag_snippets.get('debian', '')}\ninclude /usr/share/dpkg/buildflags.mk\n"
    spec = (
        f"Name: p\nVersion: 1\nRelease: 1\nSummary: p\nLicense: MIT\nSource: p.tar\n{patch_snippets.get('rpm', '')}\n"
        f"%description\n%prep\n%autosetup -p1\n%build\n{flag_snippets.get('rpm', '')}\n{command}\n"
    )
    files = {
        "p-1/a.c": source,
        "p-1/debian/rules": f"{rules}build:\n\t{command.replace('$CFLAGS', '$(CFLAGS)')}\n",
        "p-1/debian/source/format": "3.0 (quilt)\n",
        "p-1/debian/control": "Source: p\nMaintainer: A <a@example.org>\n\nPackage: p\nArchitecture: any\n",
        "p-1/debian/changelog": "p (1-1) unstable; urgency=low\n\n  * A\n\n"
        " -- A <a@example.org>  Mon, 05 Jan 2026 00:00:00 +0000\n",
        "p-1/debian/patches/series": "",
        "p-1/fix.patch": workaround.get("patch") or "",
        "p.spec": spec,
        "conda/recipe.yaml": f"package: {{name: p, version: '1'}}\n{patch_snippets.get('conda', 'source:')}\n"
        "  path: source\n",
        "conda/source/a.c": source,
        "conda/fix.patch": workaround.get("patch") or "",
        "conda/build.sh": f"CFLAGS=\n{flag_snippets.get('conda', '')}\n{command}\n",
    }
    write_project(tmp_path, files)
    script = f"""
        tar cf p-1/p.tar --exclude p.tar p-1
        {require_program("rpmbuild")} -bc --define "_topdir $PWD/rpm" --define "_sourcedir $PWD/p-1" p.spec
        {require_program("rattler-build")} build --recipe conda --output-dir conda-output --channel "$PWD/conda-output"
        cd p-1
        {patch_snippets.get("debian", "")}
        {require_program("dpkg-source")} --before-build .
        make -f debian/rules build"""
    result = subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
