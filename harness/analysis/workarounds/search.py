"""Runs each kind of search, and labels and ranks the verified workarounds."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from harness.analysis.workarounds.baselines import check_baselines, get_patch_effect
from harness.analysis.workarounds.flag_search import BuildFlagSearch, search_unit_flags
from harness.analysis.workarounds.model import EFFECTS, ProjectChange, Workaround
from harness.analysis.workarounds.source_search import repair_sources, repair_wrong_result
from harness.analysis.workarounds.toolchain_search import ToolchainSearchResult, search_toolchain_versions
from harness.analysis.workarounds.verification import ChangeResult, Verifier
from harness.core import progress
from harness.core.concurrency import run_concurrently
from harness.diagnostics.matching import compute_signature
from harness.errors import InvalidInputError, UnavailableError
from harness.execution.executor import Executor
from harness.execution.trial import Trial
from harness.recipe.document import Expect
from harness.recipe.model import BUILD_TIMEOUT_SECONDS, Recipe
from harness.sources.worktree import WorkTree

# The full builds that a search for flags may run, without and with a source patch that fixes the failure.
_MAX_FLAG_BUILDS = 8
_MAX_FLAG_BUILDS_WITH_PATCH = 2
_MAX_MIXED_ROUNDS = 3
_KINDS = ("patch", "flags", "packages", "cuda", "compiler")


def find_workarounds(
    executor: Executor,
    failing: Trial,
    may_download: bool = True,
    passing_overrides: Mapping[str, Any] | None = None,
) -> tuple[list[Workaround], list[str]]:
    """Return the verified workarounds, best first, and notes on what could not be tried.

    `passing_overrides` select a toolchain that is known to pass, and replace the search for one.
    """
    notes: list[str] = []
    workarounds: list[Workaround] = []
    with _open_source_tree(executor, failing) as source_tree:
        whole_build = _run_whole_build(executor, failing, notes)
        if whole_build is not None:
            verifier = Verifier(executor, whole_build.recipe, failing, source_tree)
            workarounds = _search_recipe(verifier, whole_build, may_download, passing_overrides, notes)
        if whole_build is None or (failing.recipe.units and not any(item.apply for item in workarounds)):
            if whole_build is not None:
                notes.append("No patch or flag that was tried makes the whole build pass.")
            verifier = Verifier(executor, failing.recipe, failing, source_tree)
            kinds = {workaround.kind for workaround in workarounds}
            workarounds += [
                item
                for item in _search_recipe(verifier, failing, may_download, passing_overrides, notes)
                if item.kind not in kinds
            ]
    labelled = [_label_wrong_result(workaround, failing) for workaround in workarounds]
    return _name_patches(sorted(labelled, key=_compute_rank)), list(dict.fromkeys(notes))


def _search_recipe(
    verifier: Verifier,
    failing: Trial,
    may_download: bool,
    passing_overrides: Mapping[str, Any] | None,
    notes: list[str],
) -> list[Workaround]:
    def search_toolchains(has_answer: bool) -> ToolchainSearchResult:
        if passing_overrides is not None:
            return ToolchainSearchResult(None, passing_overrides)
        try:
            return search_toolchain_versions(verifier, failing, has_answer, may_download)
        except UnavailableError as error:
            notes.append(f"Other compiler versions could not be tried: {error.message}")
            return ToolchainSearchResult(None, {})

    # The cheaper search for a toolchain uses the cores that configure scripts leave idle.
    results, toolchain = run_concurrently(lambda: _search_changes(verifier), lambda: search_toolchains(True))
    if toolchain.workaround is None and all(result.change.effect == "guess" for result in results):
        toolchain = search_toolchains(False)
    workarounds = [_create_workaround(verifier, item, toolchain.overrides, may_download) for item in results]
    return [*filter(None, [toolchain.workaround]), *workarounds]


def _create_workaround(
    verifier: Verifier, result: ChangeResult, passing_overrides: Mapping[str, Any], may_download: bool
) -> Workaround:
    workaround = verifier.create_workaround(result)
    if not result.has_passed:
        cause = result.trial.errors[0].message if result.trial.errors else result.trial.reason
        note = f"Every compilation and link passes, but another step of the build fails: {cause}"
        workaround = replace(workaround, notes=(*workaround.notes, note))
    if workaround.kind == "patch" and workaround.effect == "fixes":
        checks = check_baselines(verifier, result.change, passing_overrides, may_download)
        workaround = replace(workaround, baselines=tuple(checks), effect=get_patch_effect(checks))
    return workaround


def _search_changes(verifier: Verifier) -> list[ChangeResult]:
    """Search for a source patch and for flags. Only if neither suffices, combine the two."""
    base = verifier.run_change(ProjectChange())
    if base.has_passed:
        return [base] if base.change.descriptions and verifier.confirm_result(base).has_passed else []
    # A configure script uses one core, so the two searches overlap well.
    (repaired_change, repaired), (flag_results, _) = run_concurrently(
        lambda: repair_sources(verifier, base),
        lambda: _search_flags(verifier, base, _MAX_FLAG_BUILDS_WITH_PATCH),
    )
    results = [repaired] if repaired and repaired.has_passed else []
    has_fix = any(result.change.effect == "fixes" for result in results)
    if verifier.recipe.build and not (has_fix or flag_results):
        # The outcomes of the first builds are cached.
        flag_results, _ = _search_flags(verifier, base, _MAX_FLAG_BUILDS)
    results += flag_results
    if verifier.failing.program is not None:
        patches = (repair_wrong_result(verifier, result.change.all_flags) for result in results)
        results += [patch for patch in patches if patch and patch.has_passed][:1]
    if all(result.change.effect == "guess" for result in results):
        results += _search_combination(verifier, base, repaired_change)
    if not results:
        incomplete = sorted(
            (result for result in verifier.incomplete_results if result.change.descriptions),
            key=lambda result: EFFECTS.index(result.change.effect),
        )
        results = (
            incomplete[:1] if any(unit.step.phase != "generate" for unit in verifier.failing.failed) else []
        )
    return results


def _search_flags(
    verifier: Verifier, result: ChangeResult, max_builds: int
) -> tuple[list[ChangeResult], ChangeResult | None]:
    """Return the passing results, and one in which flags removed only some of a build's errors."""
    with progress.track_task("Trying flags", 0):
        if verifier.recipe.build is None:
            return list(search_unit_flags(verifier, result)), None
        search = BuildFlagSearch(verifier, max_builds)
        passing = search.search(result)
    return [passing] if passing and passing.has_passed else [], search.first_progress


def _search_combination(verifier: Verifier, base: ChangeResult, change: ProjectChange) -> list[ChangeResult]:
    """Alternate between flags and source repairs, starting from the repairs in `change`."""
    if change.files == base.change.files or change.effect == "guess":
        return []
    for _ in range(_MAX_MIXED_ROUNDS):
        passing, partial = _search_flags(verifier, verifier.run_change(change), _MAX_FLAG_BUILDS // 2)
        if passing or partial is None:
            return passing[:1]
        change, repaired = repair_sources(verifier, partial)
        if repaired and repaired.has_passed:
            return [repaired]
        if change.files == partial.change.files:
            break
    return []


@contextmanager
def _open_source_tree(executor: Executor, failing: Trial) -> Iterator[WorkTree]:
    """Yield the tree that a workaround's patch applies to: after the recipe's patches, before `prepare`."""
    assert failing.plan is not None
    job = replace(failing.plan.job, build=None, prepare=(), units=(), link=False, run=None)
    with executor.open_job_session(job) as session:
        yield session.tree


def _run_whole_build(executor: Executor, failing: Trial, notes: list[str]) -> Trial | None:
    """Return the trial of the project's whole build, continued past errors, if it shows the failure."""
    recipe = _create_whole_build_recipe(failing.recipe)
    if recipe is None:
        return None
    try:
        trial = executor.run_trial(recipe)
    except InvalidInputError as error:
        notes.append(f"The whole build could not be run: {error.message}")
        return None
    signatures = set(map(compute_signature, trial.errors))
    shows_failure = signatures.intersection(map(compute_signature, failing.errors))
    # Under `build`, another failure may precede the recipe's, and then a workaround must cover both.
    if not shows_failure and (failing.recipe.build is None or not trial.errors):
        notes.append(f"The whole build does not show the failure. {trial.reason.splitlines()[0]}")
        return None
    return trial


def _create_whole_build_recipe(recipe: Recipe) -> Recipe | None:
    build = recipe.build or recipe.original_build
    if build is None or recipe.link or recipe.run:
        return None
    if recipe.build is None:
        limits = replace(recipe.limits, seconds=max(recipe.limits.seconds, BUILD_TIMEOUT_SECONDS))
        recipe = replace(recipe, flags=(), limits=limits)
    # An expectation lets the build run target programs under qemu where it must, as it does with `units`.
    expect = (
        recipe.expect
        if isinstance(recipe.expect, Expect)
        else Expect(phase="compile")
        if recipe.units
        else None
    )
    expect = expect and replace(expect, allow_other_errors=True)
    return replace(recipe, build=replace(build, keep_going=True), units=(), expect=expect)


def _label_wrong_result(workaround: Workaround, failing: Trial) -> Workaround:
    """A program that exited with 0 and now prints something else may be just as wrong."""
    before, after = failing.program, workaround.trial.program
    if before is None or after is None or before.step.failed or after.is_output_checked:
        return workaround
    return replace(workaround, effect="guess", stdout=after.step.stdout)


def _name_patches(workarounds: list[Workaround]) -> list[Workaround]:
    """The first patch keeps the default name. A later one has its workaround's number."""
    first = next((workaround for workaround in workarounds if workaround.patch), None)
    return [
        workaround if workaround is first else replace(workaround, patch_name=f"fix-{number}.patch")
        for number, workaround in enumerate(workarounds, 1)
    ]


def _compute_rank(workaround: Workaround) -> tuple[bool, bool, bool, int, int]:
    return (
        workaround.effect == "guess",
        workaround.kind in ("compiler", "cuda"),
        workaround.scope != "build",
        EFFECTS.index(workaround.effect),
        _KINDS.index(workaround.kind),
    )
