"""Checks whether a failure is specific to its target, by repeating it for x86_64."""

from collections.abc import Sequence

from harness.compilers.arguments import flatten_arguments, parse_arguments
from harness.execution.executor import Executor
from harness.execution.trial import Trial
from harness.execution.verdict import evaluate_against_reference
from harness.recipe.model import Recipe
from harness.recipe.overrides import apply_overrides, map_compiler_arguments

BASELINE_TARGET = "x86_64"


def run_on_baseline_target(executor: Executor, failing: Trial) -> Trial:
    """Run the same compiler release for BASELINE_TARGET, or else another release of its major version."""
    assert failing.compiler is not None
    for compiler in list_equivalent_compilers(failing.compiler.name, failing.compiler.version):
        trial = executor.run_trial(retarget_recipe(failing.recipe, compiler))
        if trial.verdict != "unavailable":
            break
    return evaluate_against_reference(trial, failing)


def list_equivalent_compilers(name: str, version: str) -> list[str]:
    """Return the release of `version`, then any release of its major version. Rust has only one of those."""
    lengths = (2,) if name == "rustc" else (2, 1)
    return list(dict.fromkeys(f"{name} {'.'.join(version.split('.')[:length])}" for length in lengths))


def retarget_recipe(recipe: Recipe, compiler: str) -> Recipe:
    """Return `recipe` for BASELINE_TARGET, without the keys and flags that select its CPU."""
    removed_keys = dict.fromkeys(("toolchain", "native", "builds", "run.cpu"))
    recipe = apply_overrides(recipe, removed_keys | {"target": BASELINE_TARGET, "compiler": compiler})
    return map_compiler_arguments(recipe, _remove_machine_flags)


def _remove_machine_flags(argv: Sequence[str]) -> tuple[str, ...]:
    arguments = parse_arguments(argv)
    return tuple(
        flatten_arguments(
            argument for argument in arguments if argument.category not in ("machine", "target")
        )
    )
