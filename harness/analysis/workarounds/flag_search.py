"""The search for flags: on units directly, and on a build through its cached tree."""

import re
from collections.abc import Iterator, Sequence
from itertools import batched, chain, islice
from typing import NamedTuple

from msgspec.structs import replace

from harness.analysis.workarounds.build_files import is_library_flag
from harness.analysis.workarounds.flag_rules import OLDER_STANDARD, FlagRule, generate_flag_rules
from harness.analysis.workarounds.libraries import select_libraries
from harness.analysis.workarounds.model import (
    EFFECTS,
    Effect,
    FlagDelivery,
    ProjectChange,
    get_failing_language,
    get_worst_effect,
    has_passed,
)
from harness.analysis.workarounds.verification import ChangeResult, Verifier
from harness.compilers.languages import detect_language
from harness.core.search import minimize_subset
from harness.diagnostics.matching import compute_signature
from harness.diagnostics.normalization import normalize_option
from harness.execution.executor import Executor
from harness.execution.trial import StepResult, Trial
from harness.recipe.model import Recipe

_ACCEPTS_CHECKS = "lets configure's test programs compile"
_MAX_COMBINED_RULES = 5
_MAX_SAMPLED_UNITS = 8
_MAX_ALTERNATIVES_PER_BUILD = 3
_DELIVERIES: tuple[FlagDelivery, ...] = ("flags", "compiler", "environment")
# In each group, a later option cancels an earlier one.
_OPTION_GROUPS = ("-std=", "-O", "-m", "-fpic|-fPIC|-fpie|-fPIE", "-f(no-)?common", "-W(no-)?error=")
# Configure checks that fail for one of these record a wrong result without stopping, so they go together.
_OBSOLETE_C_OPTIONS = ("-Wimplicit-int", "-Wimplicit-function-declaration")


class FlagSet(NamedTuple):
    flags: tuple[str, ...]
    effect: Effect
    explanation: str


class UnitFlagSearch:
    """`failing` is a trial without `build`, so each probe only compiles, links and runs its units."""

    def __init__(self, executor: Executor, failing: Trial) -> None:
        self.executor = executor
        self.failing = failing

    def generate_flag_sets(self) -> Iterator[FlagSet]:
        """Yield passing sets, best first: one for each rule, and a combination unless one rule removes the cause."""
        rules = self.list_rules(self.failing)
        flag_lists: set[frozenset[str]] = set()
        demotions = []
        for flag_set in self.search_rules([rule for rule in rules if rule.effect != "silences"]):
            if self.only_demotes_errors(flag_set.flags):
                demotions.append(FlagSet(flag_set.flags, "silences", "makes the error a warning"))
            elif frozenset(flag_set.flags) not in flag_lists:
                flag_lists.add(frozenset(flag_set.flags))
                yield flag_set
        # An older standard with a narrow suppression is better than suppressing every error.
        combination = None if flag_lists else self.combine_rules()
        silencing = self.search_rules([rule for rule in rules if rule.effect == "silences"])
        for flag_set in chain(filter(None, [combination]), silencing, demotions):
            if frozenset(flag_set.flags) not in flag_lists:
                flag_lists.add(frozenset(flag_set.flags))
                yield flag_set

    def search_rules(self, rules: Sequence[FlagRule]) -> Iterator[FlagSet]:
        """Rules with one explanation are alternatives, of which the first that passes is used."""
        explanations = set()
        for rule in rules:
            if rule.explanation not in explanations and (chosen := self.search_rule(rule)):
                explanations.add(rule.explanation)
                yield FlagSet(tuple(rule.format_flags(chosen)), rule.effect, rule.explanation)

    def list_rules(self, trial: Trial) -> list[FlagRule]:
        def query_compiler(arguments: list[str]) -> str:
            with self.executor.open_session(trial.recipe) as session:
                return session.run_command(
                    [*session.tools.drivers[get_failing_language(trial)], *arguments]
                ).stdout

        return sorted(generate_flag_rules(trial, query_compiler), key=lambda rule: EFFECTS.index(rule.effect))

    def run_flags(self, flag_lists: Sequence[Sequence[str]]) -> list[Trial]:
        recipe = self.failing.recipe
        return self.executor.run_trials(
            [replace(recipe, added_flags=(*recipe.added_flags, *flags)) for flags in flag_lists]
        )

    def search_rule(self, rule: FlagRule) -> list[str] | None:
        def evaluate_subsets(subsets: list[list[str]]) -> list[bool]:
            return list(map(has_passed, self.run_flags(list(map(rule.format_flags, subsets)))))

        for batch in batched(
            () if rule.strategy == "subset" else rule.choices, self.executor.job_count, strict=False
        ):
            results = evaluate_subsets([[choice] for choice in batch])
            if True in results:
                return [batch[results.index(True)]]
        if rule.strategy == "single" or not rule.choices:
            return None
        # Of two opposite options the later wins, so both orders are tried.
        for choices in (list(rule.choices), list(reversed(rule.choices))):
            if evaluate_subsets([choices])[0]:
                return minimize_subset(choices, evaluate_subsets, self.executor.job_count) or None
        return None

    def only_demotes_errors(self, flags: Sequence[str]) -> bool:
        """Return whether an error of the failing trial is still there as a warning."""
        errors = {(error.file, error.line, normalize_option(error.option)) for error in self.failing.errors}
        diagnostics = (item for result in self.run_flags([flags])[0].results for item in result.diagnostics)
        return any(
            item.option and (item.file, item.line, normalize_option(item.option)) in errors
            for item in diagnostics
        )

    def combine_rules(self) -> FlagSet | None:
        """Repeatedly add the flags of the best rule that reduces the errors, then drop the redundant ones."""
        chosen: list[FlagSet] = []
        trial = self.failing
        while trial.errors and len(chosen) < _MAX_COMBINED_RULES:
            step = self.find_improvement(trial, chosen)
            if step is None:
                return None
            chosen.append(step[0])
            trial = step[1]
        if not has_passed(trial):
            return None

        def evaluate_subsets(subsets: list[list[FlagSet]]) -> list[bool]:
            return list(map(has_passed, self.run_flags(list(map(_join_flags, subsets)))))

        chosen = minimize_subset(chosen, evaluate_subsets, self.executor.job_count)
        if not chosen:
            return None
        explanation = "; ".join(dict.fromkeys(item.explanation for item in chosen))
        return FlagSet(_join_flags(chosen), get_worst_effect(item.effect for item in chosen), explanation)

    def find_improvement(self, trial: Trial, chosen: list[FlagSet]) -> tuple[FlagSet, Trial] | None:
        phases = {result.step.phase for result in trial.failed}
        for rule in self.list_rules(trial):
            if rule.explanation == OLDER_STANDARD and any(
                item.explanation == OLDER_STANDARD for item in chosen
            ):
                continue
            # C89 would accept every type error, and reject the newer syntax of other units.
            for choice in (
                item for item in rule.choices if rule.strategy != "subset" and item != "-std=gnu89"
            ):
                candidate = FlagSet(tuple(rule.format_flags([choice])), rule.effect, rule.explanation)
                (result,) = self.run_flags([_join_flags([*chosen, candidate])])
                # A rejected flag also leaves few errors.
                if any(error.kind == "driver" for error in result.errors) or result.verdict == "unavailable":
                    continue
                reaches_link = "compile" in phases and not any(unit.failed for unit in result.units)
                if reaches_link or len(result.errors) < len(trial.errors):
                    return candidate, result
        return None


def search_unit_flags(verifier: Verifier, result: ChangeResult) -> Iterator[ChangeResult]:
    for flag_set in UnitFlagSearch(verifier.executor, result.trial).generate_flag_sets():
        confirmed = verifier.run_change(_add_flag_set(result, flag_set), fresh=True)
        if confirmed.has_passed:
            yield confirmed


class BuildFlagSearch:
    """A depth-first search in which each full build either passes or shows the next errors."""

    def __init__(self, verifier: Verifier, max_builds: int) -> None:
        self.verifier = verifier
        self.remaining_builds = max_builds
        # The result of the first flags that removed errors, from which source repairs can continue.
        self.first_progress: ChangeResult | None = None

    def search(self, result: ChangeResult) -> ChangeResult | None:
        if result.has_passed:
            return self.verifier.confirm_result(result)
        present = result.change.flags.get(get_failing_language(result.trial), ())
        has_standard = any(flag.startswith("-std=") for flag in present)
        flag_sets = (
            flag_set
            for flag_set in (self.generate_candidates(result.trial) if self.remaining_builds > 0 else ())
            if not set(flag_set.flags) <= set(present)
            and not (has_standard and "-std=" in " ".join(flag_set.flags))
        )
        for flag_set in islice(flag_sets, _MAX_ALTERNATIVES_PER_BUILD):
            if following := self.build_with_flags(result, flag_set):
                self.first_progress = self.first_progress or following
                if passing := self.search(following):
                    return passing
            if self.remaining_builds <= 0:
                break
        return None

    def build_with_flags(self, result: ChangeResult, flag_set: FlagSet) -> ChangeResult | None:
        """Return the result of the first delivery that removes errors."""
        change = _add_flag_set(result, flag_set)
        before = set(map(compute_signature, result.trial.errors))
        for delivery in self.list_deliveries(result, flag_set):
            candidate = replace(change, delivery=delivery)
            if self.remaining_builds <= 0 or not self.verifier.can_deliver(candidate):
                continue
            self.remaining_builds -= 1
            following = self.verifier.run_change(candidate)
            if not self.verifier.has_delivered_flags(following):
                continue
            if following.trial.results and before - set(map(compute_signature, following.trial.errors)):
                return following
            has_arrived = any(set(flag_set.flags) <= set(item.step.argv) for item in following.trial.failed)
            if has_arrived and not _may_be_overridden(flag_set.flags, following.trial):
                break
        return None

    def list_deliveries(self, result: ChangeResult, flag_set: FlagSet) -> list[FlagDelivery]:
        """Flags in the compiler variable reach configure's checks, but the project's own flags override them."""
        is_overridden = _may_be_overridden(flag_set.flags, result.trial)
        previous = [result.change.delivery] if result.change.flags and not is_overridden else []
        has_checks = (
            self.verifier.get_build().system == "autotools" or flag_set.explanation == _ACCEPTS_CHECKS
        )
        preferred: list[FlagDelivery] = ["compiler"] if has_checks and not is_overridden else []
        return list(dict.fromkeys([*previous, *preferred, *_DELIVERIES]))

    def generate_candidates(self, trial: Trial) -> Iterator[FlagSet]:
        executor = self.verifier.executor
        if checks := [failure for failure in trial.failed if failure.step.check]:
            options = {
                normalize_option(note.option) or "" for error in checks[0].errors for note in error.notes
            }
            options |= {*_OBSOLETE_C_OPTIONS} if options & {*_OBSOLETE_C_OPTIONS} else set()
            if flags := tuple(f"-Wno-error={name[2:]}" for name in sorted(options) if name.startswith("-W")):
                yield FlagSet(flags, "silences", _ACCEPTS_CHECKS)
            standards = ("gnu17", "gnu89") if get_failing_language(trial) == "c" else ("gnu++14",)
            yield from (FlagSet((f"-std={name}",), "avoids", OLDER_STANDARD) for name in standards)
        elif frozen := freeze_failed_units(executor, trial):
            frozen_trial = executor.run_trial(frozen)
            yield from (
                UnitFlagSearch(executor, frozen_trial).generate_flag_sets() if frozen_trial.failed else ()
            )
            if get_failing_language(trial) == "c":
                # The cause may be a wrong result of a feature check, which the cached tree retains.
                if any("c23" in note.message for error in trial.errors for note in error.notes):
                    yield FlagSet(("-std=gnu17",), "avoids", OLDER_STANDARD)
                flags = ("-std=gnu17", *(f"-Wno-error={name[2:]}" for name in _OBSOLETE_C_OPTIONS))
                yield FlagSet(flags, "silences", _ACCEPTS_CHECKS)
        else:
            for rule in generate_flag_rules(trial, lambda arguments: ""):
                flags = tuple(rule.format_flags(rule.choices[:1]))
                if flags and is_library_flag(flags[0]):
                    flags = tuple(select_libraries(executor, trial, rule.choices))
                if flags:
                    yield FlagSet(flags, rule.effect, rule.explanation)


def freeze_failed_units(executor: Executor, trial: Trial) -> Recipe | None:
    """Return a recipe for a sample of the failed units of one language, with an example of each kind of error."""
    language = get_failing_language(trial)
    sample: list[StepResult] = []
    signatures: set[object] = set()
    for failure in trial.failed:
        kinds = set(map(compute_signature, failure.errors))
        is_compilation = failure.step.phase == "compile" and all(
            error.kind != "linker" for error in failure.errors
        )
        if (
            is_compilation
            and detect_language(failure.step.source or "") == language
            and not kinds <= signatures
        ):
            sample.append(failure)
            signatures |= kinds
    frozen = executor.freeze_build(replace(trial, results=tuple(sample[:_MAX_SAMPLED_UNITS])))
    return frozen and replace(frozen, expect=None, link=False, run=None)


def _may_be_overridden(flags: Sequence[str], trial: Trial) -> bool:
    arguments = {argument for failure in trial.failed for argument in failure.step.argv} - set(flags)
    # A demotion that the search added earlier does not compete with the next.
    arguments = {argument for argument in arguments if not argument.startswith("-Wno-error=")}
    return any(
        all(any(re.match(group, option) for option in options) for options in (flags, arguments))
        for group in _OPTION_GROUPS
    )


def _add_flag_set(result: ChangeResult, flag_set: FlagSet) -> ProjectChange:
    language, change = get_failing_language(result.trial), result.change
    flags = tuple(dict.fromkeys((*change.flags.get(language, ()), *flag_set.flags)))
    return replace(change, flags=change.flags | {language: flags}).add_description(
        flag_set.explanation, flag_set.effect
    )


def _join_flags(flag_sets: Sequence[FlagSet]) -> tuple[str, ...]:
    return tuple(flag for flag_set in flag_sets for flag in flag_set.flags)
