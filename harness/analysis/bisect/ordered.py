"""Search over ordered candidates, by one reference failure or by a measure."""

import threading
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from harness.analysis.bisect.builds import get_failed_phase, passes_failed_steps, run_frozen_trial
from harness.analysis.bisect.model import BisectCandidate, Bisection, Probe, Transition
from harness.analysis.measure import Measure, measure_recipes
from harness.core import progress
from harness.core.search import (
    ProbeResult,
    find_boundaries,
    probe_endpoints,
    probe_until_change,
    select_checkpoints,
)
from harness.errors import InvalidInputError, NotReproducedError, UnavailableError, XreproError
from harness.execution.executor import Executor
from harness.execution.planner import is_toolchain_cached
from harness.execution.trial import Trial
from harness.execution.verdict import evaluate_against_reference, evaluate_verdict, get_exceeded_limit
from harness.recipe.document import Expect
from harness.recipe.model import Recipe
from harness.recipe.overrides import apply_overrides

# Each step inwards from an inconclusive endpoint may download a toolchain.
MAX_SKIPPED_ENDPOINTS = 16
RESULTS_BY_VERDICT = {"reproduced": True, "passed": False}


class OrderedSearch:
    """Evaluates whether candidates reproduce the failure of `reference`, and records every probe.

    Without `reference`, the first trial that shows the recipe's failure becomes the reference.
    """

    def __init__(
        self, executor: Executor, recipe: Recipe, same_source: bool = True, reference: Trial | None = None
    ) -> None:
        self.executor = executor
        self.recipe = recipe
        self.same_source = same_source
        self.reference = reference
        # Whether a build counts as passed if it completes the reference's failing steps and fails elsewhere.
        self.tolerates_later_failures = True
        # Both are keyed by `BisectCandidate.value`.
        self.probes: dict[str, Probe] = {}
        self.results: dict[str, ProbeResult] = {}
        # For a `build` recipe: the search on the cached build tree, if real builds confirmed its result.
        self.frozen_search: OrderedSearch | None = None
        self.is_frozen = False
        self._speculative_trials: dict[str, threading.Thread] = {}

    def create_variant(self, candidate: BisectCandidate) -> Recipe:
        recipe = apply_overrides(self.recipe, candidate.overrides)
        # The reference may have needed `keep_going` to get past an unrelated error.
        build = self.reference.recipe.build if self.reference else recipe.build
        if build and self.tolerates_later_failures and self._is_configure_failure():
            build = replace(build, skipped_phase="generate")
        return replace(recipe, build=build)

    def _is_configure_failure(self) -> bool:
        if self.reference:
            return get_failed_phase(self.reference) == "configure"
        return isinstance(self.recipe.expect, Expect) and self.recipe.expect.phase == "configure"

    def start_speculative_trial(self, candidate: BisectCandidate) -> None:
        """Run `candidate` on a spare core, so that its outcome is cached if the search asks for it."""
        executor, recipe = self.executor, self.create_variant(candidate)

        def run_trial() -> None:
            with suppress(XreproError, OSError):
                if is_toolchain_cached(recipe):
                    executor.run_trial(recipe)

        is_started = candidate.value in self.probes or candidate.value in self._speculative_trials
        if executor.job_count > 1 and not (executor.fresh or is_started):
            thread = threading.Thread(target=run_trial, daemon=True)
            self._speculative_trials[candidate.value] = thread
            thread.start()

    def uses_one_core(self) -> bool:
        """Whether a probe is mostly a configure script, a plain makefile or a unit."""
        if self.recipe.build is None:
            return self.reference is not None and len(self.reference.units) < self.executor.job_count
        is_serial = self.recipe.build.system == "make"
        return bool(self.recipe.units) or is_serial or self._is_configure_failure()

    def evaluate(self, candidates: Sequence[BisectCandidate]) -> list[ProbeResult]:
        """Return the result of each candidate, running only those that have no probe yet."""
        pending = [candidate for candidate in candidates if candidate.value not in self.probes]
        for thread in filter(None, (self._speculative_trials.get(candidate.value) for candidate in pending)):
            thread.join()
        trials = self.executor.run_trials([self.create_variant(candidate) for candidate in pending])
        self.record_trials(pending, trials)
        return [self.results[candidate.value] for candidate in candidates]

    def record_trials(self, candidates: list[BisectCandidate], trials: list[Trial]) -> None:
        for probe, result in self._classify_trials(candidates, trials):
            value = probe.candidate.value
            self.probes[value] = replace(probe, is_conclusive=result is not None)
            self.results[value] = result
            progress.report_notice(
                f"{value}: {f'{probe.ratio:.2f}x' if probe.ratio else probe.trial.verdict}"
            )

    def compare_with_reference(self, trial: Trial) -> Trial:
        """Return `trial` with its verdict on the failure of the reference, if there is one yet."""
        if self.reference is None:
            return trial
        trial = evaluate_against_reference(trial, self.reference, self.same_source)
        if (
            trial.verdict == "passed"
            and trial.recipe.build
            and trial.recipe.build.skipped_phase == "generate"
        ):
            return replace(trial, reason="The configure step passes; the rest of the build was not run.")
        if self.tolerates_later_failures and passes_failed_steps(self.executor, trial, self.reference):
            step = trial.failed[0].step
            location = step.source or f"a {step.phase} step"
            reason = f"The failing steps pass, but the build fails elsewhere, in {location}."
            return replace(trial, verdict="passed", reason=reason)
        return trial

    def find_transitions(
        self, candidates: Sequence[BisectCandidate], checkpoints: Sequence[int] = ()
    ) -> Bisection:
        """Return the transition nearest the index `checkpoints[0]`, with every other transition observed.

        Without `checkpoints`, the search is a plain bisection between the endpoints.
        """
        if len(candidates) < 2:
            raise InvalidInputError(
                f"The range contains only {candidates[0].value}.", "Widen it with --old and --new."
            )
        if frozen_search := self.create_frozen_search():
            with suppress(NotReproducedError, UnavailableError):
                bisection = frozen_search.find_transitions(candidates, checkpoints)
                if confirmed := self._confirm_with_builds(frozen_search, bisection):
                    return confirmed
            progress.report_notice("The cached build tree is not representative; probing with full builds.")
        return self._bisect(candidates, checkpoints)

    def create_frozen_search(self, is_compile_only: bool = False) -> OrderedSearch | None:
        """Return a search that reruns the failing steps of a `build` recipe without configuring, if possible."""
        if not (self.recipe.build and self.same_source and self.reference):
            return None
        if self.is_frozen or (is_compile_only and get_failed_phase(self.reference) != "compile"):
            return None
        trial = run_frozen_trial(self.executor, self.reference)
        if trial is None:
            return None
        search = OrderedSearch(self.executor, trial.recipe, reference=trial)
        search.is_frozen = True
        return search

    def _confirm_with_builds(self, frozen_search: OrderedSearch, bisection: Bisection) -> Bisection | None:
        """Rebuild the neighbours of each transition from a fresh configure; None if any result differs."""
        transitions = [
            Transition(bisection.old, bisection.new, bisection.between),
            *bisection.other_transitions,
        ]
        groups = [[item.old, *item.between, item.new] for item in transitions]
        if not bisection.has_transition:
            # A version that only the cached tree makes fail in another way may be the one that passes.
            groups.append([probe for probe in bisection.skipped if probe.trial.verdict == "different"])
        for probes in groups:
            neighbours = [probe.candidate for probe in probes]
            if self.evaluate(neighbours) != frozen_search.evaluate(neighbours):
                return None
        self.frozen_search = frozen_search
        frozen_probes = {
            value: replace(probe, is_frozen=True) for value, probe in frozen_search.probes.items()
        }
        return replace(
            bisection,
            old=self.probes[bisection.old.candidate.value],
            new=self.probes[bisection.new.candidate.value],
            probes=list((frozen_probes | self.probes).values()),
        )

    def _bisect(self, candidates: Sequence[BisectCandidate], checkpoints: Sequence[int]) -> Bisection:
        def evaluate_indexes(indexes: list[int]) -> list[ProbeResult]:
            return self.evaluate([candidates[index] for index in indexes])

        def evaluate_endpoints(indexes: list[int]) -> list[ProbeResult]:
            if list(self.results.values()).count(None) >= MAX_SKIPPED_ENDPOINTS:
                raise self._make_inconclusive_error()
            return evaluate_indexes(indexes)

        if len(candidates) > 2 and not checkpoints:
            self.executor.prefetch_toolchain(self.create_variant(candidates[len(candidates) // 2]))
        is_speculative = self.uses_one_core()
        for index in checkpoints[1:2] if is_speculative else ():
            self.start_speculative_trial(candidates[index])
        endpoints = probe_endpoints(len(candidates), evaluate_endpoints)
        if not checkpoints and not {True, False} <= set(endpoints.values()):
            checkpoints = self._select_fallback_checkpoints(len(candidates))
        origin = checkpoints[0] if checkpoints else len(candidates) - 1
        order = sorted({*checkpoints, *endpoints}, key=lambda index: (abs(index - origin), index))

        def evaluate_checkpoints(indexes: list[int]) -> list[ProbeResult]:
            following = order[order.index(indexes[-1]) + 1 :][:1]
            if following and is_speculative:
                self.start_speculative_trial(candidates[following[0]])
            return evaluate_indexes(indexes)

        probe_until_change(order, evaluate_checkpoints)
        results = {
            index: self.results[candidate.value]
            for index, candidate in enumerate(candidates)
            if candidate.value in self.results
        }
        conclusive = [index for index, result in results.items() if result is not None]
        if len(conclusive) < 2:
            raise self._make_inconclusive_error()
        boundaries = find_boundaries(results, evaluate_indexes)
        boundaries.sort(key=lambda boundary: max(boundary.old - origin, origin - boundary.new, 0))
        transitions = [self._make_transition(candidates[old : new + 1]) for old, new in boundaries]
        nearest, *others = transitions or [
            self._make_transition([candidates[conclusive[0]], candidates[conclusive[-1]]])
        ]
        return Bisection(
            old=nearest.old,
            new=nearest.new,
            between=nearest.between,
            has_transition=bool(transitions),
            other_transitions=others,
            probes=list(self.probes.values()),
            candidates=list(candidates),
        )

    def _select_fallback_checkpoints(self, candidate_count: int) -> list[int]:
        """Equal endpoints may enclose two transitions, so sample backwards from the newest candidate."""
        return select_checkpoints([None] * candidate_count, candidate_count - 1)

    def _make_transition(self, candidates: Sequence[BisectCandidate]) -> Transition:
        old, *between, new = (self.probes[candidate.value] for candidate in candidates)
        return Transition(old, new, between)

    def _classify_trials(
        self, candidates: list[BisectCandidate], trials: list[Trial]
    ) -> list[tuple[Probe, ProbeResult]]:
        if not self.same_source:
            trials = [_reevaluate_without_locations(trial) for trial in trials]
        self.reference = self.reference or self._select_reference(trials)
        trials = list(map(self.compare_with_reference, trials))
        return [
            (Probe(candidate, trial), RESULTS_BY_VERDICT.get(trial.verdict))
            for candidate, trial in zip(candidates, trials, strict=True)
        ]

    def _select_reference(self, trials: list[Trial]) -> Trial | None:
        failing = [trial for trial in trials if shows_failure(trial)]
        if isinstance(self.recipe.expect, Expect):
            # The candidates may word the expected error differently.
            is_ambiguous = not failing and any(trial.verdict == "different" for trial in trials)
        else:
            is_ambiguous = len(failing) > 1
        if is_ambiguous and shows_failure(baseline := self.executor.run_trial(self.recipe)):
            return baseline
        return failing[-1] if failing else None

    def _make_inconclusive_error(self) -> XreproError:
        probes = list(self.probes.values())
        if probes and all(probe.trial.missing_unit for probe in probes):
            return InvalidInputError(probes[0].trial.reason)
        is_unavailable = any(probe.trial.verdict == "unavailable" for probe in probes)
        return (UnavailableError if is_unavailable else NotReproducedError)(
            f"Too few candidates gave a conclusive result to find a change.{_format_skipped(probes)}"
        )


class MeasuredSearch(OrderedSearch):
    """Evaluates whether `measure` exceeds `threshold` times that of the oldest passing candidate."""

    def __init__(
        self, executor: Executor, recipe: Recipe, measure: Measure, repeats: int, threshold: float
    ) -> None:
        super().__init__(executor, recipe)
        self.measure = measure
        self.repeats = repeats
        self.threshold = threshold

    def find_transitions(
        self, candidates: Sequence[BisectCandidate], checkpoints: Sequence[int] = ()
    ) -> Bisection:
        # Establish the baseline before any other candidate is measured.
        for candidate in candidates[:MAX_SKIPPED_ENDPOINTS]:
            if self.evaluate([candidate]) != [None]:
                break
        bisection = super().find_transitions(candidates)
        if not bisection.has_transition:
            ratio = f"{bisection.new.ratio:.2f}"
            raise _make_equal_endpoints_error(
                bisection,
                f"do not differ significantly in {self.measure} by {self.threshold}x (ratio {ratio})",
            )
        return bisection

    def create_frozen_search(self, is_compile_only: bool = False) -> None:
        return None

    def start_speculative_trial(self, candidate: BisectCandidate) -> None:
        """A trial on another core would disturb the measurement."""

    def _select_fallback_checkpoints(self, candidate_count: int) -> list[int]:
        return []

    def _classify_trials(
        self, candidates: list[BisectCandidate], trials: list[Trial]
    ) -> list[tuple[Probe, ProbeResult]]:
        return list(map(self._measure_trial, candidates, trials, strict=True))

    def _measure_trial(self, candidate: BisectCandidate, trial: Trial) -> tuple[Probe, ProbeResult]:
        if trial.verdict == "unavailable" or trial.failed:
            return Probe(candidate, trial), None
        if self.reference is None:
            self.reference = trial
            return Probe(candidate, trial, 1.0), False
        measurements = measure_recipes(
            self.executor, self.reference.recipe, trial.recipe, [self.measure], self.repeats, self.threshold
        )
        worst = max(measurements, key=lambda entry: (entry.change == "regressed", entry.estimate.ratio))
        return Probe(candidate, trial, worst.estimate.ratio), worst.change == "regressed"


def shows_failure(trial: Trial) -> bool:
    """Whether `trial` can be a reference. Under `expect: pass`, any failure but an exceeded limit can."""
    is_unexpected = trial.recipe.expect == "pass" and trial.verdict == "different"
    return trial.verdict == "reproduced" or (is_unexpected and not any(map(get_exceeded_limit, trial.failed)))


def check_transition(bisection: Bisection, requires_transition: bool) -> None:
    """Raise InvalidInputError if `bisection` has no transition and that is not a result.

    "Every candidate fails" is a result, unless `requires_transition` says that the user chose both endpoints.
    """
    verdict = bisection.new.trial.verdict
    if not bisection.has_transition and (requires_transition or verdict == "passed"):
        raise _make_equal_endpoints_error(bisection, f"have the same verdict, {verdict}")


def _make_equal_endpoints_error(bisection: Bisection, predicate_text: str) -> InvalidInputError:
    endpoints = f"{bisection.old.candidate.value} and {bisection.new.candidate.value}"
    return InvalidInputError(
        f"{endpoints} {predicate_text}.{_format_skipped(bisection.probes)}",
        "Choose --old and --new with different results, or omit them to search the whole range.",
    )


def _format_skipped(probes: Sequence[Probe]) -> str:
    return "".join(
        f"\n  skipped {probe.candidate.value}: {probe.trial.verdict}: {probe.trial.reason.splitlines()[0]}"
        for probe in probes
        if not probe.is_conclusive
    )


def _reevaluate_without_locations(trial: Trial) -> Trial:
    if trial.verdict != "different":
        return trial
    verdict, reason = evaluate_verdict(trial.results, trial.recipe.expect, match_locations=False)
    return replace(trial, verdict=verdict, reason=reason)
