"""The minimal set of flags that a failure requires."""

import re
import shlex
from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from harness.analysis.bisect.model import BisectCandidate, Bisection, Probe
from harness.analysis.bisect.ordered import RESULTS_BY_VERDICT, OrderedSearch, shows_failure
from harness.analysis.bisect.prebuilt import list_object_inputs
from harness.compilers.arguments import flatten_arguments, get_option_syntax, parse_arguments
from harness.compilers.languages import Language
from harness.compilers.shell_words import split_shell_words
from harness.core import progress
from harness.core.search import minimize_subset
from harness.errors import InvalidInputError, NotReproducedError, UnavailableError, XreproError
from harness.execution.executor import Executor
from harness.execution.trial import Trial
from harness.execution.verdict import evaluate_against_reference
from harness.recipe.model import Recipe
from harness.recipe.overrides import ADD_FLAGS, apply_overrides

# One option with its value, such as ("-D", "NAME").
Flag = tuple[str, ...]

_STRUCTURAL_CATEGORIES = ("input", "response-file", "phase", "output")
# The variables and options through which make, configure, CMake and Meson receive compiler flags.
_FLAGS_VARIABLE = re.compile(
    r"(C|CXX|CPP|F|FC|LD|RUST)FLAGS|-DCMAKE_\w+_FLAGS\w*(:STRING)?|-D(c|cpp)(_link)?_args"
)


def bisect_flags(executor: Executor, recipe: Recipe, old: str | None, new: str | None) -> Bisection:
    """Minimize the recipe's flags or, given a bound, the flags that only the failing bound adds."""
    has_bounds = old is not None or new is not None
    trials = executor.run_trials(
        [apply_overrides(recipe, {ADD_FLAGS: flags or ""}) for flags in (old, new)]
        if has_bounds
        else [recipe]
    )
    failing = [trial for trial in trials if shows_failure(trial)]
    if len(failing) != 1:
        raise _make_endpoint_error(trials)
    (reference,) = failing
    notes = []
    fixed = {flag for trial in trials if trial is not reference for flag in list_flags(trial.recipe)}
    search = OrderedSearch(executor, reference.recipe, reference=reference)
    frozen_search = None if has_bounds else search.create_frozen_search(is_compile_only=True)
    if frozen_search and frozen_search.reference:
        reference = frozen_search.reference
        notes.append("The search covers the build's failing compile commands; configure was not rerun.")
    if not recipe.build and any(list_object_inputs(result.step) for result in reference.results):
        notes.append("The link uses prebuilt objects; the flags that compiled them were not searched.")
    probes: dict[tuple[Flag, ...], Probe] = {}

    with progress.track_task("Searching flags", 0, "probes") as advance:

        def evaluate_subsets(subsets: list[list[Flag]]) -> list[bool]:
            pending = [subset for subset in subsets if tuple(subset) not in probes]
            variants = [retain_flags(reference.recipe, {*fixed, *subset}) for subset in pending]
            for subset, raw_trial in zip(pending, executor.run_trials(variants), strict=True):
                trial = evaluate_against_reference(raw_trial, reference)
                if trial.verdict == "unavailable" and not recipe.build:
                    raise UnavailableError(trial.reason)
                candidate = BisectCandidate(shlex.join(_flatten_flags(subset)), {})
                probes[tuple(subset)] = Probe(
                    candidate, trial, is_conclusive=trial.verdict in RESULTS_BY_VERDICT
                )
            advance(len(pending))
            return [probes[tuple(subset)].trial.verdict == "reproduced" for subset in subsets]

        searched = [flag for flag in list_flags(reference.recipe) if flag not in fixed]
        required = minimize_subset(searched, evaluate_subsets, executor.job_count)
        neighbours = [required[:index] + required[index + 1 :] for index in range(len(required))] or [[]]
        evaluate_subsets([required, *neighbours])
    # The old neighbour lacks one required flag; prefer one that passes.
    old_probe = max(
        (probes[tuple(subset)] for subset in neighbours), key=lambda probe: probe.trial.verdict == "passed"
    )
    return Bisection(
        old=old_probe,
        new=probes[tuple(required)],
        probes=list(probes.values()),
        notes=notes,
        flags=_flatten_flags(required),
    )


def list_flags(recipe: Recipe) -> list[Flag]:
    """Return the distinct removable flags of `recipe`, in order."""
    flags: dict[Flag, None] = {}
    _filter_flags(recipe, lambda flag: flags.setdefault(flag) is None)
    return list(flags)


def retain_flags(recipe: Recipe, retained: Collection[Flag]) -> Recipe:
    """Return `recipe` without the removable flags that are not in `retained`."""
    return _filter_flags(recipe, retained.__contains__)


def _filter_flags(recipe: Recipe, predicate: Callable[[Flag], bool]) -> Recipe:
    def filter_argv(argv: Sequence[str], language: Language | None = None) -> tuple[str, ...]:
        return tuple(
            flatten_arguments(
                argument
                for argument in parse_arguments(argv, get_option_syntax(language))
                if argument.category in _STRUCTURAL_CATEGORIES
                or argument.is_bookkeeping
                or predicate(argument.argv)
            )
        )

    def filter_variable(name: str, value: str) -> str:
        if not _FLAGS_VARIABLE.fullmatch(name):
            return value
        try:
            argv = tuple(split_shell_words(value))
        except ValueError:
            return value
        filtered = filter_argv(argv)
        return value if filtered == argv else shlex.join(filtered)

    if recipe.build:
        assignments = (option.partition("=") for option in recipe.build.options)
        options = tuple(name + equals + filter_variable(name, value) for name, equals, value in assignments)
        env = {name: filter_variable(name, value) for name, value in recipe.env.items()}
        recipe = replace(recipe, build=replace(recipe.build, options=options), env=env)
    flags = filter_argv(recipe.flags)
    units = tuple(
        replace(
            unit,
            arguments=unit.arguments and filter_argv(unit.arguments, unit.language),
            flags=filter_argv(unit.flags, unit.language),
        )
        for unit in recipe.units
    )
    return replace(recipe, flags=flags, units=units, added_flags=filter_argv(recipe.added_flags))


def _flatten_flags(flags: Sequence[Flag]) -> list[str]:
    return [argument for flag in flags for argument in flag]


def _make_endpoint_error(trials: list[Trial]) -> XreproError:
    for trial in trials:
        if trial.verdict == "unavailable":
            return InvalidInputError(trial.reason) if trial.missing_unit else UnavailableError(trial.reason)
        if trial.verdict == "different" and not shows_failure(trial):
            return NotReproducedError(trial.reason)
    if len(trials) == 1:
        return InvalidInputError(
            "The recipe passes, so there is no failure to search for.", "Pass the failing flags as --new."
        )
    return InvalidInputError(
        f"--old and --new have the same verdict, {trials[0].verdict}.",
        "Choose one set of flags that passes and one that fails.",
    )
