"""Tries the proposed configurations, in order, until the original passes in one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import batched, chain, islice
from typing import Any

from msgspec.structs import replace

from harness.analysis.reduce import references
from harness.analysis.reduce.candidate import CandidateFile
from harness.analysis.reduce.context import ReductionContext
from harness.analysis.reduce.engine import check_deadline
from harness.analysis.reduce.predicates.base import PhasePredicate, ReferenceConfiguration
from harness.analysis.reduce.references import ReferenceProposal, describe_overrides
from harness.core.concurrency import parallel_map
from harness.diagnostics.normalization import MISSING_HEADER
from harness.errors import InvalidInputError, UnavailableError, XreproError
from harness.execution.planner import is_toolchain_cached, plan_job
from harness.jobs.lockfile import Toolchain
from harness.recipe.model import Recipe
from harness.recipe.overrides import ADD_FLAGS, apply_overrides
from harness.toolchains import catalog


class ReferenceSearch:
    def __init__(
        self,
        context: ReductionContext,
        predicate: PhasePredicate,
        add_reference: Callable[[ReferenceConfiguration], bool],
        prefetch_original: Callable[[ReferenceConfiguration], object] | None = None,
    ) -> None:
        """`add_reference` runs the original, adds a passing configuration to `predicate`, and returns True to stop.

        `prefetch_original` caches that run, so that several configurations can be tried at once.
        """
        self._context = context
        self._predicate = predicate
        self._add_reference = add_reference
        self._prefetch_original = prefetch_original
        self._tried: list[dict[str, Any]] = []
        # By the description of their overrides; None for one that is unusable.
        self._configurations: dict[str, ReferenceConfiguration | None] = {}

    def find_references(self, file: CandidateFile) -> None:
        """`file` has the flags of the original, and the `search_flags` with which it fails."""
        context = self._context
        for proposals in self._iterate_groups(file):
            self._try_until_accepted(proposals)
        can_download = context.allow_download and context.search_recipe.toolchain is None
        if not self._predicate.references and can_download and (failing := context.trial.compiler):
            try:
                self._try_until_accepted(
                    references.propose_downloads(context.target, context.search_recipe, failing), batch_size=1
                )
            except UnavailableError as error:
                context.notes.append(f"Other compiler versions could not be listed: {error.message}")

    def prefetch_first(self, file: CandidateFile) -> None:
        """Run the original in the configurations that `find_references` will most likely need."""
        # An older C standard only demotes an error that has a warning option, so the search continues.
        count = 2 if file.language == "c" and self._context.target.errors[0].option else 1
        proposals = next(filter(None, map(list, self._iterate_groups(file))), [])[:count]
        parallel_map(self._prefetch, list(map(self._get_configuration, proposals)), count)

    def _iterate_groups(self, file: CandidateFile) -> Iterator[Iterable[ReferenceProposal]]:
        """Each group is tried up to its first accepted proposal, before the next one is requested."""
        context, predicate = self._context, self._predicate
        recipe, failing = context.search_recipe, context.trial.compiler
        yield references.propose_declared(context.trial.recipe, failing, context.passing)
        if not predicate.references:
            yield filter(self._is_obtainable, references.propose_glibc(recipe))
        if predicate.references:
            return
        flags = references.propose_flags(context.target, file, recipe, failing)
        if context.target.phase != "compile":
            yield chain(flags, self._iterate_cached_proposals())
        elif MISSING_HEADER.match(context.target.errors[0].message):
            # Which headers exist depends on the target more often than on the compiler or the standard.
            yield sorted([*flags, *self._cached_proposals], key=lambda item: "target" not in item.overrides)
        elif "-S" in file.search_flags:
            # A failure that needs code generation gets both a toolchain and a flag: one alone is weak.
            yield self._cached_proposals
            yield flags
        elif file.language == "c++":
            # A C++ standard changes what library headers include, so another compiler is the better reference.
            yield [*self._cached_proposals, *flags]
        else:
            yield flags
            # If an older standard only demotes the error to a warning, so do older compilers.
            if not predicate.references:
                yield self._cached_proposals

    @cached_property
    def _cached_proposals(self) -> list[ReferenceProposal]:
        recipe, failing = self._context.search_recipe, self._context.trial.compiler
        if failing is None or recipe.toolchain is not None:
            return []
        return references.propose_cached_toolchains(recipe, failing, catalog.list_cached_toolchains())

    def _iterate_cached_proposals(self) -> Iterator[ReferenceProposal]:
        """A generator, so that no cached toolchain's record is read if a flag suffices."""
        yield from self._cached_proposals

    def _is_obtainable(self, proposal: ReferenceProposal) -> bool:
        return self._context.allow_download or is_toolchain_cached(
            apply_overrides(self._context.search_recipe, proposal.overrides)
        )

    def _try_until_accepted(
        self, proposals: Iterable[ReferenceProposal], batch_size: int | None = None
    ) -> None:
        batch_size = batch_size or (self._context.executor.job_count if self._prefetch_original else 1)
        pending = (item for item in proposals if item.overrides not in self._tried)
        # The first proposal is tried alone: it usually passes, and `prefetch_first` may have its result.
        first = batched(islice(pending, not self._tried), 1, strict=True)
        for batch in chain(first, batched(pending, batch_size, strict=False)):
            check_deadline(self._context.deadline)
            self._tried += [proposal.overrides for proposal in batch]
            if self._try_batch(batch):
                return

    def _try_batch(self, proposals: Sequence[ReferenceProposal]) -> bool:
        configurations = list(filter(None, map(self._get_configuration, proposals)))
        if len(configurations) > 1:
            parallel_map(self._prefetch, configurations, len(configurations))
        for configuration in configurations:
            try:
                if self._add_reference(configuration):
                    return True
            except UnavailableError as error:
                self._note_unusable(configuration.overrides, error)
        return False

    def _prefetch(self, configuration: ReferenceConfiguration | None) -> None:
        if configuration and self._prefetch_original:
            with suppress(UnavailableError):
                self._prefetch_original(configuration)

    def _note_unusable(self, overrides: dict[str, Any], error: XreproError) -> None:
        self._context.notes.append(f"{describe_overrides(overrides)} could not be tried: {error.message}")

    def _get_configuration(self, proposal: ReferenceProposal) -> ReferenceConfiguration | None:
        key = describe_overrides(proposal.overrides)
        if key not in self._configurations:
            self._configurations[key] = self._open_configuration(proposal)
        return self._configurations[key]

    def _open_configuration(self, proposal: ReferenceProposal) -> ReferenceConfiguration | None:
        context, compiler = self._context, self._predicate.compiler
        if proposal.overrides.keys() != {ADD_FLAGS}:
            try:
                recipe = apply_overrides(context.search_recipe, proposal.overrides)
                context.standalone.pin_toolchain(
                    recipe,
                    proposal.toolchain.load_toolchain()
                    if proposal.toolchain
                    else self._resolve_toolchain(recipe),
                )
                # A cached toolchain is selected by its recorded version, which need not be checked again.
                compiler = context.open_compiler(
                    context.executor.open_job_session(plan_job(recipe).job)
                    if proposal.toolchain
                    else context.executor.open_session(recipe)
                )
            except (UnavailableError, InvalidInputError) as error:
                self._note_unusable(proposal.overrides, error)
                return None
        return ReferenceConfiguration(proposal.overrides, compiler, proposal.flags)

    def _resolve_toolchain(self, recipe: Recipe) -> Toolchain:
        """Resolve through the original recipe's lock, which may pin the toolchains of its matrix."""
        origin = replace(
            self._context.trial.recipe.origin,
            overridden_keys=recipe.origin.overridden_keys,
            allowed_paths=recipe.origin.allowed_paths,
        )
        return plan_job(replace(recipe, origin=origin)).job.toolchain
