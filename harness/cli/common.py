"""Setup and output steps that most commands share."""

import os
import re
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from harness.cache.store import compute_digest, get_store
from harness.cli import console
from harness.core import progress
from harness.core.output_files import Content, check_output_directory, write_output_directory
from harness.core.redaction import register_secrets
from harness.errors import EXIT_CODES, InvalidInputError, NotReproducedError, UnavailableError
from harness.execution.executor import Executor, get_default_job_count
from harness.execution.trial import Trial
from harness.jobs.lockfile import get_lock_path
from harness.recipe.loader import load_recipe
from harness.recipe.model import Recipe
from harness.recipe.overrides import apply_overrides, parse_overrides, reject_matrix_overrides
from harness.reports.text import Span, StyledLine
from harness.reports.trials import format_json
lazy from harness.execution.cluster import connect_cluster


def load_requested_recipe(arguments: Namespace, file: Path | None = None) -> Recipe:
    """Load `file` (default: the RECIPE argument), and apply `--set`."""
    overrides = parse_overrides(arguments.set)
    if arguments.command != "report":
        reject_matrix_overrides(overrides, arguments.command)
    recipe = apply_overrides(
        load_recipe(file or arguments.recipe, arguments.allow_path, overrides), overrides
    )
    register_recipe_secrets(recipe)
    return recipe


def register_recipe_secrets(recipe: Recipe) -> None:
    fields = (recipe.env, recipe.flags, recipe.added_flags, recipe.prepare, recipe.matrix)
    sections = (recipe.units, recipe.build, recipe.run)
    register_secrets([fields, msgspec.to_builtins(sections)])


def register_trial_secrets(trials: Iterable[Trial]) -> None:
    """A build system may put secrets in commands that are not in the recipe."""
    register_secrets([result.step.argv for trial in trials for result in trial.failed])


@contextmanager
def open_executor(
    arguments: Namespace, recipes: Sequence[Recipe] = (), min_job_count: int = 1
) -> Iterator[Executor]:
    """Yield the executor that the options describe, after checking that `--out` is writable.

    Without `--jobs`, it runs at least `min_job_count` steps at once if memory allows.
    """
    if arguments.command not in ("render", "shell") and arguments.out is not None:
        check_output_directory(arguments.out, ["result.json"], arguments.force)
    for recipe in recipes:
        register_recipe_secrets(recipe)
    fresh, job_count = getattr(arguments, "fresh", False), getattr(arguments, "jobs", None)
    if scheduler_address := getattr(arguments, "scheduler", None):
        with connect_cluster(scheduler_address, arguments.runner) as cluster:
            yield Executor(arguments.runner, job_count or cluster.threads, fresh, remote=cluster.run_job)
    else:
        cores = max(os.process_cpu_count() or 1, min_job_count)
        yield Executor(arguments.runner, job_count or get_default_job_count(recipes, cores), fresh)


def require_units(trials: Sequence[Trial]) -> None:
    """Raise InvalidInputError if a unit is missing in every trial, since then the recipe is wrong."""
    if trials and all(trial.missing_unit for trial in trials):
        raise InvalidInputError(trials[0].reason)


def run_failing_trial(executor: Executor, recipe: Recipe) -> Trial:
    """Run `recipe`, and raise unless it reproduces its failure. Under `expect: pass`, any failure counts."""
    trial = executor.run_trial(recipe)
    require_units([trial])
    report_stale_locks([trial])
    if trial.verdict == "unavailable":
        raise UnavailableError(trial.reason)
    if trial.verdict == "passed" or (trial.verdict == "different" and recipe.expect != "pass"):
        raise NotReproducedError(
            f"{trial.verdict}: {trial.reason}",
            "This command requires a recipe that reproduces its failure.",
            EXIT_CODES[trial.verdict],
        )
    register_trial_secrets([trial])
    return trial


def report_stale_locks(trials: Iterable[Trial]) -> None:
    notices = dict.fromkeys(
        f"note: {get_lock_path(trial.recipe.origin.file)} does not pin {part}; it was resolved again."
        for trial in trials
        for part in (trial.plan and trial.plan.unlocked) or ()
    )
    for notice in notices:
        progress.report_notice(notice)


def sanitize_file_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_+=.-]+", "-", name)[:80].strip("-.") or "recipe"


def get_results_directory(arguments: Namespace) -> Path:
    """Return `--out`, or a cache entry that is specific to the recipe, the command and `--set`."""
    if arguments.out is not None:
        return Path(arguments.out)
    digest = compute_digest(str(arguments.recipe.resolve()), arguments.set)[:8]
    return get_store().lease_entry(
        "results", f"{sanitize_file_name(arguments.recipe.stem)}-{arguments.command}-{digest}"
    )


def print_result(arguments: Namespace, lines: Iterable[StyledLine], document: object) -> None:
    """Print `document` under `--json`, and `lines` otherwise."""
    if arguments.json:
        console.print_json(format_json(document))
    else:
        console.print_lines(lines)


def save_and_print_result(
    arguments: Namespace,
    lines: Iterable[StyledLine],
    document: Mapping[str, object],
    files: Mapping[str, Content],
    output_directory: Path | None = None,
) -> None:
    """Write `files` and result.json to `output_directory` (default: the results directory), then print."""
    is_in_cache = output_directory is None and arguments.out is None
    output_directory = output_directory or get_results_directory(arguments)
    values = msgspec.to_builtins({**document, "results": str(output_directory)})
    # `lines` may echo a secret whose name appears only in a command in `document`.
    register_secrets(values)
    json_text = format_json(values)
    write_output_directory(
        output_directory,
        {**files, "result.json": json_text},
        arguments.force or is_in_cache,
        owns=("cells", "packages"),
    )
    if arguments.json:
        console.print_json(json_text)
    else:
        console.print_lines([*lines, [Span(f"Results: {output_directory}", "dim")]])
