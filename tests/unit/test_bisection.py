import math

import pytest
from fake_executor import FakeExecutor, make_recipe, make_step

from harness.analysis.bisect import nearest, ordered
from harness.analysis.bisect.flags import bisect_flags, list_flags, retain_flags
from harness.analysis.bisect.ordered import OrderedSearch
from harness.analysis.bisect.prebuilt import list_object_inputs
from harness.analysis.bisect.releases import bisect_compilers
from harness.errors import InvalidInputError, UnavailableError
from harness.reports.bisections import format_conclusion, serialize_bisection
from harness.toolchains import catalog
from harness.toolchains.providers.base import AvailableVersion

VERSIONS = ["9.3.0", "10.2.1", "11.3.0", "12.2.0", "12.4.0", "13.3.0", "14.2.0", "14.3.0", "15.2.0"]


@pytest.fixture(autouse=True)
def list_fake_versions(monkeypatch):
    for module in (nearest, ordered):
        monkeypatch.setattr(module, "is_toolchain_cached", lambda recipe: False)
    available = [AvailableVersion(version, "conda-forge") for version in VERSIONS]
    monkeypatch.setattr(catalog, "list_compiler_versions", lambda request: available)


def get_pattern_steps(pattern, recipe):
    """`pattern` has one letter for each of VERSIONS: Fails, Passes, Different error or Unavailable."""
    letter = pattern[VERSIONS.index(recipe.compiler.version)]
    error = {"F": "broken", "D": "absent.h: No such file or directory"}.get(letter)
    return None if letter == "U" else [make_step(error=error)]


def run_bisect(pattern, version="14.3.0", old=None, new=None):
    executor = FakeExecutor(lambda recipe: get_pattern_steps(pattern, recipe))
    recipe = make_recipe(compiler=f"gcc {version}", expect={"error": "broken"})
    return bisect_compilers(OrderedSearch(executor, recipe), old, new)


def format_neighbours(transition):
    return f"{transition['old']['value']}..{transition['new']['value']}".replace("gcc ", "")


@pytest.mark.parametrize(
    ("pattern", "version", "expected"),
    [
        ("PPPPPPFFF", "14.3.0", ["13.3.0..14.2.0"]),
        ("PPFFFPFFF", "14.3.0", ["13.3.0..14.2.0"]),
        ("PPFFFPFFF", "15.2.0", ["13.3.0..14.2.0"]),
        ("PPFFFPFFF", "11.3.0", ["10.2.1..11.3.0"]),
        ("FFFFFPFFF", "15.2.0", ["13.3.0..14.2.0", "12.4.0..13.3.0"]),
        ("PPPFFFPPP", "13.3.0", ["13.3.0..14.2.0", "11.3.0..12.2.0"]),
        ("PPPPPPPFF", "14.3.0", ["14.2.0..14.3.0"]),
        ("FFFFPPPPP", "15.2.0", ["12.2.0..12.4.0"]),
        ("UDPPPPPPF", "15.2.0", ["14.3.0..15.2.0"]),
    ],
)
def test_reports_nearest_transition_then_the_others(pattern, version, expected):
    document = serialize_bisection(run_bisect(pattern, version))
    assert list(map(format_neighbours, [document, *document["other_changes"]])) == expected
    assert document["candidates"] == [f"gcc {version}" for version in VERSIONS]
    assert sum(line.startswith("Another change") for line in document["conclusion"]) == len(expected) - 1


def test_adjacent_major_version_takes_few_probes():
    bisection = run_bisect("PPPPPPFFF", old="11", new="15")
    assert len(bisection.probes) <= math.ceil(math.log2(len(bisection.candidates))) + 2


def test_skipped_neighbours_give_a_bracket():
    assert format_conclusion(run_bisect("PPPPUDFFF")) == [
        "The failure arrives after gcc 12.2.0 and by gcc 14.2.0; gcc 12.4.0, gcc 13.3.0 gave no conclusive result."
    ]


@pytest.mark.parametrize("bounds", [(None, None), ("11", None), ("9", "15")])
def test_failure_with_every_version_is_a_result(bounds):
    document = serialize_bisection(run_bisect("FFFFFFFFF", "14.3.0", *bounds))
    assert (document["changed"], document["exact"], document["cause"]) == (False, False, None)
    assert "fails with every version" in document["conclusion"][0]


@pytest.mark.parametrize(
    ("pattern", "bounds", "error_type", "message"),
    [
        ("PPPPPPFFF", ("14", "15"), InvalidInputError, "same verdict, reproduced"),
        ("PPPPPPPPP", (None, None), InvalidInputError, "same verdict, passed"),
        ("PPPPPPFFF", ("15", "13"), InvalidInputError, "newer"),
        ("PPPPPPFFF", ("gcc 13", "clang 19"), InvalidInputError, "different compilers"),
        ("PPPPPPFFF", ("9.5", None), UnavailableError, "No 9.5 release"),
        ("UUUUUUUFU", (None, None), UnavailableError, "Too few candidates"),
    ],
)
def test_search_without_a_result(pattern, bounds, error_type, message):
    with pytest.raises(error_type, match=message):
        run_bisect(pattern, "14.3.0", *bounds)


@pytest.mark.parametrize(
    ("build_pattern", "expected", "is_confirmed"),
    [("PPPPPPFFF", "13.3.0..14.2.0", True), ("PPFFFFFFF", "10.2.1..11.3.0", False)],
)
def test_frozen_search_is_confirmed_by_builds(build_pattern, expected, is_confirmed):
    executor = FakeExecutor(
        lambda recipe: get_pattern_steps(build_pattern if recipe.build else "PPPPPPFFF", recipe)
    )
    recipe = make_recipe(compiler="gcc 15.2.0", build="make", expect={"error": "broken"})
    document = serialize_bisection(bisect_compilers(OrderedSearch(executor, recipe), None, None))
    assert format_neighbours(document) == expected
    assert (document["old"]["frozen"], document["new"]["frozen"]) == (False, False)
    built_versions = [recipe.compiler.version for recipe in executor.recipes if recipe.build]
    assert (built_versions == ["15.2.0", "13.3.0", "14.2.0"]) == is_confirmed


def test_version_that_fails_differently_only_on_the_frozen_tree_is_rebuilt():
    executor = FakeExecutor(
        lambda recipe: get_pattern_steps("PPFFFFFFF" if recipe.build else "DDFFFFFFF", recipe)
    )
    recipe = make_recipe(compiler="gcc 15.2.0", build="make", expect={"error": "broken"})
    document = serialize_bisection(bisect_compilers(OrderedSearch(executor, recipe), None, None))
    assert format_neighbours(document) == "10.2.1..11.3.0"


@pytest.mark.parametrize(
    ("pattern", "cached", "expected", "expected_downloads"),
    [
        ("PPPPPPFFF", [], "gcc 13.3.0", ["14.2.0", "13.3.0"]),
        ("PPPPPPFFF", ["13.3.0", "14.2.0"], "gcc 13.3.0", []),
        ("PPPPPPFFF", ["9.3.0"], "gcc 13.3.0", ["14.2.0", "13.3.0"]),
        ("PFFFFFFFF", ["10.2.1", "15.2.0"], "gcc 9.3.0", ["9.3.0"]),
        ("FFFFFFFFF", ["9.3.0", "15.2.0"], None, []),
        ("FFFFFFFFP", ["11.3.0"], "gcc 15.2.0", ["15.2.0"]),
    ],
)
def test_nearest_passing_compiler_prefers_cached_toolchains(
    monkeypatch, pattern, cached, expected, expected_downloads
):
    monkeypatch.setattr(nearest, "is_toolchain_cached", lambda recipe: recipe.compiler.version in cached)
    executor = FakeExecutor(lambda recipe: get_pattern_steps(pattern, recipe))
    probe = nearest.find_nearest_passing_compiler(
        executor, executor.run_trial(make_recipe(compiler="gcc 14.3.0"))
    )
    assert (probe and probe.candidate.value) == expected
    versions = [recipe.compiler.version for recipe in executor.recipes[1:]]
    assert [version for version in versions if version not in cached] == expected_downloads


@pytest.mark.parametrize("phase", ["configure", "compile"])
def test_build_that_fails_after_the_failing_step_counts_as_passed(phase):
    def get_steps(recipe):
        if recipe.compiler.version == "15.2.0":
            return [make_step(error="broken", phase=phase)]
        return [make_step(), *([make_step("b.c", "unrelated")] if recipe.build else [])]

    executor = FakeExecutor(get_steps)
    recipe = make_recipe(compiler="gcc 15.2.0", build="make", expect={"error": "broken"})
    conclusion = format_conclusion(bisect_compilers(OrderedSearch(executor, recipe), None, None))
    assert conclusion[0] == "The failure arrives between gcc 14.3.0 and gcc 15.2.0."
    assert conclusion[1] == "With gcc 14.3.0: The failing steps pass, but the build fails elsewhere, in b.c."
    assert nearest.find_nearest_passing_compiler(executor, executor.run_trial(recipe)) is None


def test_flag_search_keeps_options_with_their_values():
    def get_steps(recipe):
        text = " ".join([*recipe.flags, *recipe.units[0].arguments])
        return [make_step(error="broken" if "-iprefix dir" in text and "-Werror" in text else None)]

    recipe = make_recipe(flags="-O2 -Werror", units=[{"command": "gcc -iprefix dir -D A -MD -c a.c -o a.o"}])
    assert bisect_flags(FakeExecutor(get_steps), recipe, None, None).flags == ["-Werror", "-iprefix", "dir"]


def test_build_flags_are_filtered_in_options_and_variables():
    build = {"system": "autotools", "options": ["--disable-nls", "CFLAGS=-O2 -D A"]}
    recipe = make_recipe(build=build, env={"LDFLAGS": "-static", "MODE": "-x"})
    assert list_flags(recipe) == [("-O2",), ("-D", "A"), ("-static",)]
    variant = retain_flags(recipe, {("-D", "A")})
    assert variant.build.options == ("--disable-nls", "CFLAGS=-D A")
    assert variant.env == {"LDFLAGS": "", "MODE": "-x"}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("gcc main.o ../lib/libx.a -o out.o", ["src/main.o", "lib/libx.a"]),
        ("gcc /xrepro/build/1.o /usr/lib/crt.o libx.so", []),
        ("gcc a.c -L . -lx -l:y.a", ["src/libx.a", "src/y.a"]),
        ("gcc a.c -Wl,--whole-archive,x.a", ["src/x.a"]),
        ("gcc -c a.c -L. -lx", []),
    ],
)
def test_list_object_inputs(command, expected):
    assert list_object_inputs(make_step(argv=tuple(command.split()), directory="src")) == expected
