"""No command accepts an option and ignores it."""

import ast
import re
import shlex
from functools import cache
from pathlib import Path

import pytest

from harness import cli
from harness.cli.options import COMMANDS
from harness.cli.parser import parse_arguments
from harness.errors import InvalidInputError

# These options request what the command always does.
REDUNDANT_OPTIONS = {"schema": {"json"}}


@cache
def read_functions(module_name):
    text = Path(cli.__file__).with_name(f"{module_name}.py").read_text()
    return {
        node.name: ast.unparse(node) for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)
    }


def find_used_arguments(source):
    """Return the attributes of `arguments` that `source` reads, directly or through cli.common."""
    names = set(re.findall(r"(?:\barguments\.|getattr\(arguments, ')(\w+)", source))
    for name, helper in read_functions("common").items():
        if re.search(rf"(?<!def )\b{name}\(", source):
            names |= find_used_arguments(helper)
    return names


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_read(command):
    declared = {
        option.settings.get("dest", option.name.lstrip("-").replace("-", "_"))
        for option in COMMANDS[command].options
    }
    used = find_used_arguments("\n".join(read_functions(command.replace("-", "_")).values()))
    assert declared - used - REDUNDANT_OPTIONS.get(command, set()) == set()


@pytest.mark.parametrize(
    ("command_line", "option_name"),
    [
        ("lock r --jobs 2", "--jobs"),
        ("lock r --runner docker", "--runner"),
        ("render r --jobs 2", "--jobs"),
        ("shell r --force", "--force"),
        ("matrix r --github --shard=1/2", "--shard"),
        ("matrix r --github --out o", "--out"),
        ("bisect r --threshold 2", "--threshold"),
        ("bisect r --source src", "--source"),
        ("compare r --repeats 3", "--repeats"),
        ("from-log log --force", "--force"),
        ("recipes --out o", "--out"),
        ("cache --older-than 3", "--older-than"),
        ("cache show --prune", "--prune"),
    ],
)
def test_an_option_without_effect_is_rejected(command_line, option_name):
    with pytest.raises(InvalidInputError, match=option_name):
        parse_arguments(shlex.split(command_line))


@pytest.mark.parametrize(
    ("command_line", "name", "expected"),
    [
        ("bisect r --over flags --old -O0", "old", "-O0"),
        ("bisect r --over COMMIT --source src", "source", "src"),
        ("bisect r --measure code-size --threshold 2", "threshold", 2),
        ("cache --prune --older-than 3", "older_than", 3),
        ("matrix r --shard 2/8", "shard", (2, 8)),
    ],
)
def test_an_applicable_option_is_parsed(command_line, name, expected):
    assert getattr(parse_arguments(shlex.split(command_line)), name) == expected
