"""Project-wide checks: entry points, start-up imports, generated documentation and packaging."""

import ast
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import PROJECT_ROOT, RECIPE_DIRECTORY, commit_files, run_git

from harness.cli.options import COMMANDS
from harness.cli.parser import parse_arguments
from harness.cli.reference import render_documentation


def test_only_the_cli_prints():
    for file in (PROJECT_ROOT / "harness").rglob("*.py"):
        names = {node.id for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Name)}
        assert "print" not in names or file.parent.name == "cli", f"{file} prints"


def test_a_warm_run_loads_no_heavy_library(xrepro):
    file = RECIPE_DIRECTORY / "gcc15-empty-parens.yaml"
    xrepro("repro", file, code=0)
    report = xrepro("repro", file, code=0, env={"PYTHONPROFILEIMPORTTIME": 1}).stderr
    imported = set(re.findall(r"(?m)^import time:.*\| +(\w+)", report))
    assert "msgspec" in imported
    assert not imported & {"distributed", "docker", "rattler", "requests", "rich", "tree_sitter", "unearth"}


def test_generated_pages_are_current():
    for name, text in render_documentation().items():
        assert (PROJECT_ROOT / "docs" / name).read_text() == text, "run ./run docs"


def test_every_documented_command_parses_and_every_link_resolves():
    command_count = 0
    for page in (PROJECT_ROOT / "README.md", *PROJECT_ROOT.glob("docs/*.md")):
        text = page.read_text()
        code = "".join(re.findall(r"(?ms)^ *```.*?^ *```\n", text))
        for line in re.findall(
            r"(?m)^(?:\$ |git bisect run )?(?:\./run|xrepro) (.*)", code.replace("\\\n", "")
        ):
            argv = shlex.split(line.partition(" > ")[0], comments=True)
            if argv[0] in COMMANDS:
                command_count += parse_arguments(argv).command == argv[0]
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
            assert (page.parent / link).exists(), f"{page}: {link}"
    assert command_count > 20


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(xrepro, command):
    assert COMMANDS[command].summary[:20] in xrepro(command, "--help", code=0).stdout


@pytest.mark.parametrize(
    "argv", [["nonsense"], ["repro"], ["repro", "absent.yaml"], ["repro", "r", "--jobs", "x"]]
)
def test_bad_usage_exits_2(xrepro, argv):
    result = xrepro(*argv, code=2)
    assert (result.stdout, result.stderr[:6]) == ("", "error:")


@pytest.mark.parametrize(
    "command_line", ["schema >&-", "schema 2>&-", "from-log - <&-", "recipes <&- >&- 2>&-"]
)
def test_a_closed_stream_acts_as_the_null_device(command_line):
    def run_shell(line):
        command = f"{shlex.quote(sys.executable)} -m harness {line}"
        result = subprocess.run(command, shell=True, capture_output=True, text=True)
        return result.returncode, result.stdout, result.stderr

    assert run_shell(command_line) == run_shell(command_line.replace("&-", "/dev/null"))


def test_invoke_is_the_same_program():
    def run_invoke(*argv):
        return subprocess.run(
            [sys.executable, "-m", "invoke", *argv], cwd=PROJECT_ROOT, capture_output=True, text=True
        )

    assert "--exit-mode" in run_invoke("repro", "--help").stdout
    assert "--exit-mode" in run_invoke("--help", "repro").stdout
    assert all(name in run_invoke("--list").stdout for name in ("from-log", "test", "lint", "bench"))
    assert (
        run_invoke(
            "repro", "recipes/gcc15-empty-parens.yaml", "--set", "flags+=-std=gnu17 -DA='b c'"
        ).returncode
        == 3
    )
    assert run_invoke("repro", "recipes/gcc15-empty-parens.yaml", "--jobs", "x").returncode == 2


def test_doctor_reports_each_check_with_a_hint(xrepro):
    checks = {check["name"]: check for check in xrepro("doctor", "--json", code=0).json["checks"]}
    assert (checks["sandbox"]["works"], checks["debian"]["works"], checks["docker"]["works"]) == (
        True,
        True,
        False,
    )
    assert "DOCKER_HOST" in checks["docker"]["remedy"]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_works_outside_the_checkout(tmp_path, source):
    def run_program(*argv):
        env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        result = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    if source == "wheel":
        run_program(sys.executable, "-m", "pip", "wheel", "--no-deps", PROJECT_ROOT)
        (package,) = tmp_path.glob("*.whl")
    else:
        for name in run_git(
            PROJECT_ROOT, "ls-files", "--cached", "--others", "--exclude-standard"
        ).splitlines():
            if (PROJECT_ROOT / name).exists():
                (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(PROJECT_ROOT / name, tmp_path / "clone" / name)
        commit_files(tmp_path / "clone", {})
        package = f"git+{(tmp_path / 'clone').as_uri()}"
    run_program(sys.executable, "-m", "venv", "env")
    run_program("env/bin/pip", "install", "--no-compile", package)
    assert all(
        file.stem in run_program("env/bin/xrepro", "recipes")
        for file in RECIPE_DIRECTORY.glob("*.yaml")
        if "fp16" in file.stem
    )
    run_program("env/bin/xrepro", "recipes", "gcc15-empty-parens")
    assert "reproduced" in run_program("env/bin/xrepro", "repro", "gcc15-empty-parens.yaml")
    run_program("env/bin/xrepro", "render", "gcc15-empty-parens.yaml", "--out", "rendered")
    assert "FROM" in Path(tmp_path, "rendered/Dockerfile").read_text()
    run_program("env/bin/xrepro", "report", "gcc15-empty-parens.yaml")
    assert "-std=gnu17" in (tmp_path / "gcc15-empty-parens-report/report.html").read_text()
