"""`rebuild` on tiny packages, with GCC 14.3 as the old side and GCC 15.2 as the new side."""

import json
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from archive_support import build_tar
from browser_support import dump_dom
from rebuild_support import (
    KEYWORD_SOURCE,
    MAKEFILE,
    PARENTHESES_SOURCE,
    PASSING_SOURCE,
    SIDES,
    UNDECLARED_SOURCE,
    list_changes,
    list_package_files,
    write_package,
)
from support import restore_signal_handlers

from harness.analysis.rebuild.model import RebuildSettings
from harness.analysis.rebuild.pipeline import rebuild_packages
from harness.analysis.rebuild.sources import parse_package_sources
from harness.execution.executor import Executor
from harness.settings import get_cache_directory

HOSTILE_TEXT = "<script>document.title='taken'</script><img src=x onerror=alert(1)>"
# The compiler rejects the test program, and the script reports a missing dependency.
CONFIGURE_SCRIPT = """\
echo 'typedef int bool;' > conftest.c
$CC -c conftest.c 2>/dev/null || { echo 'configure: error: a working compiler is required'; exit 1; }
"""
LINK_SOURCE = "#if __GNUC__ >= 15\nint absent(void);\nint call(void) { return absent(); }\n#endif\n"


def run_package_recipe(xrepro, package):
    return xrepro(*shlex.split(package["command"])[1:], "--fresh", "--json", code=0).json


def test_packages_are_classified_and_each_regression_reproduces(xrepro, recipe, tmp_path):
    write_package(tmp_path / "passes", PASSING_SOURCE)
    write_package(tmp_path / "keyword", KEYWORD_SOURCE)
    write_package(tmp_path / "other/keyword", LINK_SOURCE)
    write_package(tmp_path / "configure", PASSING_SOURCE, configure=CONFIGURE_SCRIPT)
    write_package(tmp_path / "undeclared", UNDECLARED_SOURCE)
    write_package(tmp_path / "no-tool", PASSING_SOURCE, Makefile="all:\n\tabsent-generator\n")
    members = [(f"top/{name}", text) for name, text in list_package_files(PARENTHESES_SOURCE).items()]
    (tmp_path / "archive-1.0.tar.gz").write_bytes(build_tar(members))
    write_package(tmp_path / "latin-\udce9", KEYWORD_SOURCE)
    (tmp_path / "damaged.zip").write_text("text")
    (tmp_path / "recipes/src").mkdir(parents=True)
    (tmp_path / "recipes/src/a.c").write_text(KEYWORD_SOURCE)
    recipe(file="recipes/unit.yaml", sources={"s": {"path": "src"}}, units=["s/a.c"], expect="pass")
    expected = {
        "passes": ("passes", "passing"),
        "keyword/": ("keyword", "regressed"),
        "other/keyword": ("keyword", "regressed"),
        "configure": ("configure", "regressed"),
        "archive-1.0.tar.gz": ("archive-1.0", "regressed"),
        "recipes/unit.yaml": ("unit", "regressed"),
        "undeclared": ("undeclared", "still-failing"),
        "no-tool": ("no-tool", "spurious"),
        "damaged.zip": ("damaged", "spurious"),
        "latin-\udce9": ("latin-\ufffd", "spurious"),
        "absent": ("absent", "spurious"),
    }
    document = xrepro("rebuild", *expected, *SIDES, "--out=out", "--json", code=4).json
    assert list_changes(document) == list(expected.values())
    packages = dict(zip(expected, document["packages"], strict=True))
    assert packages["passes"]["old"] is None
    assert (document["causes"][0]["id"], document["causes"][0]["packages"]) == (
        "c23-keywords",
        ["keyword", "configure", "unit"],
    )
    assert "units:\n  - b.c" in Path(packages["keyword/"]["recipe"]).read_text()
    # No built tree remains in the cache.
    records = (get_cache_directory() / "prepared").glob("*/work/b.c")
    assert not any(
        file.stat().st_mtime_ns == (tmp_path / "keyword/b.c").stat().st_mtime_ns for file in records
    )
    for package in document["packages"]:
        assert (package["recipe"] is not None) == (package["change"] == "regressed")
        if package["recipe"]:
            result = run_package_recipe(xrepro, package)
            assert result["errors"][0]["message"] == package["errors"][0]["message"]
    counts = ElementTree.parse(tmp_path / "out/junit.xml").getroot().attrib
    assert [counts[key] for key in ("tests", "failures", "errors", "skipped")] == ["11", "5", "4", "1"]

    # A second run builds only the edited package, and removes its recipe.
    (tmp_path / "keyword/b.c").write_text(PASSING_SOURCE)
    repeated = xrepro("rebuild", *expected, *SIDES, "--out=out", "--json", "--shard=1/2", code=4).json
    assert [package["cached"] for package in repeated["packages"]] == [True, False, True, True, True]
    assert repeated["packages"][1]["change"] == "passing"
    assert not Path(packages["keyword/"]["recipe"]).exists()


def test_flags_as_sides_and_fixed_packages(xrepro, tmp_path):
    write_package(tmp_path / "fixed", "int value = NEW_PASSWORD_LENGTH;\n")
    write_package(tmp_path / "warning", "static int unused;\n")
    flags = "-Werror=unused-variable -DNEW_PASSWORD_LENGTH=8 -DAPI_PASSWORD=hunter2fake"
    options = (*SIDES[:2], "--set=compiler=gcc 14.3", f"--new=flags+={flags}", "--out=out", "--json")
    assert list_changes(xrepro("rebuild", "fixed", *options, code=0).json) == [("fixed", "passing")]
    document = xrepro("rebuild", "fixed", "warning", "--both", *options, code=4).json
    assert list_changes(document) == [("fixed", "fixed"), ("warning", "regressed")]
    assert run_package_recipe(xrepro, document["packages"][1])["verdict"] == "reproduced"
    assert not any(b"hunter" in file.read_bytes() for file in (tmp_path / "out").rglob("*.*"))


def test_a_failure_that_does_not_repeat_is_spurious(tmp_path):
    directory = write_package(tmp_path / "flaky", UNDECLARED_SOURCE)

    class RepairingExecutor(Executor):
        def run_trial(self, recipe, fresh=False):
            trial = super().run_trial(recipe, fresh)
            (directory / "b.c").write_text(PASSING_SOURCE)
            return trial

    side = {"target": "aarch64", "compiler": "gcc 14.3", "glibc": "2.28"}
    sources, settings = parse_package_sources([str(directory)]), RebuildSettings(old=side, new=side)
    (rebuild,) = rebuild_packages(RepairingExecutor(), sources, settings, lambda rebuild: rebuild)
    assert (rebuild.change, rebuild.recipe) == ("spurious", None)
    assert "did not repeat" in rebuild.reason


@pytest.mark.parametrize(
    ("options", "message"),
    [([], "--old or a --new"), (["--new=compiler=gcc 15", "--old=compiler=gcx 14"], "unknown compiler")],
)
def test_invalid_sides_are_rejected_before_any_build(xrepro, options, message):
    assert message in xrepro("rebuild", ".", *options, code=2).stderr


def test_an_interrupted_run_resumes(xrepro, tmp_path):
    sources = [
        write_package(tmp_path / "first", KEYWORD_SOURCE),
        *(
            write_package(tmp_path / f"slow{index}", PASSING_SOURCE, Makefile=f"{MAKEFILE}\tsleep 1\n")
            for index in range(8)
        ),
    ]
    arguments = ["rebuild", *sources, *SIDES, "--jobs=4", f"--out={tmp_path}/out", "--json"]
    with subprocess.Popen(
        [sys.executable, "-m", "harness", *arguments],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=restore_signal_handlers,
    ) as process:
        assert "regressed: first\n" in process.stderr
        process.send_signal(signal.SIGINT)
    document = xrepro(*arguments, code=4).json
    assert document["packages"][0]["cached"]
    assert [change for _, change in list_changes(document)] == ["regressed", *["passing"] * 8]


@pytest.mark.slow
def test_dependencies_come_from_metadata(xrepro, tmp_path):
    directory = write_package(tmp_path / "package", f"#include <zlib.h>\n{KEYWORD_SOURCE}")
    (directory / "debian").mkdir()
    (directory / "debian/control").write_text(
        "Source: a\nBuild-Depends: debhelper,\n zlib1g-dev, libgtest-dev\n"
    )
    (package,) = xrepro("rebuild", directory, *SIDES, "--out=out", "--json", code=4).json["packages"]
    assert package["dependencies"] == ["zlib"]
    assert run_package_recipe(xrepro, package)["verdict"] == "reproduced"


@pytest.mark.slow
def test_patch_and_reduced_case(xrepro, tmp_path):
    directory = write_package(tmp_path / "package", f"#include <stdio.h>\n{KEYWORD_SOURCE}int unrelated;\n")
    arguments = ("rebuild", directory, *SIDES, "--out=out", "--json")
    (package,) = xrepro(*arguments, "--fix", "--reduce", code=4).json["packages"]
    assert "unrelated" not in Path(package["reduced"]).with_name("b.c").read_text()
    xrepro("repro", package["reduced"], code=0)
    assert package["workaround"]["verified"]["scope"] == "build"
    patch = (tmp_path / "out/packages/package/fix.patch").read_text()
    assert patch == package["workaround"]["apply"]["patch"]
    subprocess.run(["patch", "-p1"], cwd=directory, input=patch, text=True, check=True)
    assert list_changes(xrepro(*arguments, code=0).json) == [("package", "passing")]


@pytest.mark.slow
def test_the_page_filters_and_hostile_text_is_inert(xrepro, tmp_path):
    source = f"#if __GNUC__ >= 15\n#error {json.dumps(HOSTILE_TEXT)}\n#endif\n"
    sources = [
        write_package(tmp_path / "<img src=x onerror=alert(1)>", source),
        write_package(tmp_path / "keyword", KEYWORD_SOURCE),
        write_package(tmp_path / "passes", PASSING_SOURCE),
    ]
    xrepro("rebuild", *sources, *SIDES, "--out=out", code=4)
    dom = dump_dom(f"{(tmp_path / 'out/report.html').as_uri()}#filter=ONERROR", tmp_path / "profile")
    assert "&lt;script&gt;document.title" in dom and ">1 of 3<" in dom
    assert len(re.findall(r'<details class="package"[^>]* hidden', dom)) == 2
    tags = re.findall(r"<(script|img)\b", re.sub(r'="[^"]*"', "", dom))
    assert tags == ["script"] and "<title>Rebuild of 3 packages" in dom
