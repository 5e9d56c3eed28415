"""Runs the test program behind a configure error without its configure script."""

import posixpath

from msgspec.structs import replace

from harness.compilers.arguments import flatten_arguments, get_option_syntax, parse_arguments
from harness.compilers.invocation import get_last_phase
from harness.jobs.model import ConfigureCheck
from harness.recipe.model import Recipe, Unit


def make_check_recipe(recipe: Recipe, check: ConfigureCheck, directory: str) -> Recipe:
    """The recipe keeps its sources, because a test program may include the project's headers."""
    arguments = parse_arguments(check.arguments, get_option_syntax(check.language))
    flags = flatten_arguments(item for item in arguments if item.category not in ("input", "output", "phase"))
    source = posixpath.normpath(posixpath.join(directory, check.source_name))
    return replace(
        recipe,
        build=None,
        files=recipe.files | {source: check.program},
        units=(Unit(source, check.language, tuple(flags), directory=directory),),
        link=get_last_phase(arguments) == "link",
        run=None,
        expect=None,
        matrix=None,
    )
