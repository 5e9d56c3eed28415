"""The state of one reduction: its sessions, its deadline and its notes."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack

from msgspec.structs import replace

from harness.analysis.reduce.candidate import (
    InterestingCandidate,
    ReductionCandidate,
    Tolerance,
)
from harness.analysis.reduce.compiler import CandidateCompiler
from harness.analysis.reduce.engine import BudgetExceededError, Reducer, check_deadline
from harness.analysis.reduce.formatting import format_file
from harness.analysis.reduce.model import Reduction
from harness.analysis.reduce.predicates.base import PhasePredicate
from harness.analysis.reduce.standalone import StandaloneRecipes
from harness.analysis.reduce.target import ReductionTarget
from harness.cache.store import get_store
from harness.compilers.languages import detect_language
from harness.core import progress
from harness.core.concurrency import parallel_map
from harness.errors import InvalidInputError
from harness.execution.executor import Executor
from harness.execution.planner import plan_job
from harness.execution.session import Session
from harness.execution.trial import Trial
from harness.recipe.model import Recipe

# A compile that takes this many times longer than the original step is assumed not to terminate.
_TIMEOUT_MULTIPLIER = 20
_MIN_TIMEOUT_SECONDS = 20
_REPEAT_COUNT = 2
_INCOMPLETE_DESCRIPTION = "Incomplete reduction. The search was stopped early."

# Ctrl-C ends the search as the budget does.
INTERRUPTIONS = (BudgetExceededError, KeyboardInterrupt)


def require_deterministic(reproduced: Sequence[bool]) -> None:
    if not all(reproduced):
        raise InvalidInputError(
            f"The failure is flaky: it recurred in {sum(reproduced)} of {len(reproduced)} repetitions, "
            "so it cannot be reduced.",
            "Look for what differs between runs: the clock, available memory, faulty hardware.",
        )


class ReductionContext:
    def __init__(
        self,
        executor: Executor,
        trial: Trial,
        target: ReductionTarget,
        stack: ExitStack,
        *,
        deadline: float,
        passing: Recipe | None,
        allow_download: bool,
    ) -> None:
        self.executor = executor
        self.trial = trial
        self.target = target
        self.deadline = deadline
        self.notes: list[str] = []
        self.is_complete = True
        # The smallest interesting candidate so far.
        self.best: InterestingCandidate | None = None
        self._stack = stack
        self.passing = passing
        self.allow_download = allow_download
        self._compilers: list[CandidateCompiler] = []
        self.standalone = StandaloneRecipes(
            executor, trial, stack.enter_context(get_store().open_scratch_directory())
        )
        # Runs in the original work tree.
        assert trial.plan is not None
        # A C or C++ compiler writes only its output, which is outside the tree.
        is_read_only = target.phase == "compile" and detect_language(target.result.step.source or "") in (
            "c",
            "c++",
        )
        self.tree_compiler = self.open_compiler(
            executor.open_job_session(trial.plan.job, "read-only" if is_read_only else "top-level")
        )

    @property
    def invocation_count(self) -> int:
        return self.standalone.trial_count + sum(compiler.invocation_count for compiler in self._compilers)

    def open_failing_compiler(self, file_names: Sequence[str]) -> CandidateCompiler:
        """Open the original toolchain without the work tree, for candidates with `file_names`."""
        recipe = self.standalone.load_search_recipe(file_names, self.target.phase)
        slowest = max(result.step.seconds for result in self.trial.results)
        seconds = max(_MIN_TIMEOUT_SECONDS, _TIMEOUT_MULTIPLIER * slowest)
        self.search_recipe = replace(recipe, limits=replace(self.trial.recipe.limits, seconds=seconds))
        return self.open_compiler(self.executor.open_job_session(plan_job(self.search_recipe).job))

    def find_first(
        self,
        predicate: PhasePredicate,
        candidates: Iterable[ReductionCandidate],
        tolerance: Tolerance = Tolerance.WARNINGS,
    ) -> InterestingCandidate | None:
        for candidate in candidates:
            if self.executor.job_count > 1:
                predicate.prefetch_results(candidate)
            if interesting := predicate.evaluate(candidate, tolerance):
                return interesting
            check_deadline(self.deadline)
        return None

    def note_missing_reference(self, protects_declarations: bool) -> None:
        retained = "The declarations that the diagnostic refers to were retained. " * protects_declarations
        self.notes.append(
            f"No configuration was found in which the original passes. {retained}"
            "Check that the result still has the original cause."
        )

    def make_reducer(self, predicate: PhasePredicate, seed: InterestingCandidate) -> Reducer:
        """Return a reducer that updates `best`. Raise InvalidInputError if `seed` does not fail every time."""
        self.best = seed
        check_deadline(self.deadline)
        predicate.accept(seed)

        def evaluate_again(_: int) -> bool:
            predicate.compiler.clear_cache()
            return predicate.evaluate(seed.candidate) is not None

        # An ordinary diagnostic has already recurred in the seed, and is checked again in the result.
        if self.target.phase != "compile" or any(
            error.kind not in ("compile", "driver") for error in seed.errors
        ):
            require_deterministic(parallel_map(evaluate_again, range(_REPEAT_COUNT), self.executor.job_count))
        label = f"Reducing {seed.candidate.files[0].name}"
        advance = self._stack.enter_context(progress.track_task(label, seed.candidate.size, "bytes deleted"))

        def record_progress(interesting: InterestingCandidate) -> None:
            advance(max(0, (self.best or seed).candidate.size - interesting.candidate.size))
            self.best = interesting

        return Reducer(predicate, seed, self.executor.job_count, self.deadline, record_progress)

    def verify_candidate(
        self, predicate: PhasePredicate, interesting: InterestingCandidate, names: Sequence[str] = ()
    ) -> Reduction | None:
        """Return `interesting` as a verified recipe: formatted, or unformatted if the layout matters.

        `names` replace the names of its files.
        """
        files = interesting.candidate.files
        description = "" if self.is_complete else _INCOMPLETE_DESCRIPTION
        formatted = tuple(format_file(file, predicate.compiler.session) for file in files)
        for texts in dict.fromkeys((formatted, tuple(file.render_text() for file in files))):
            by_name = dict(zip(names or [file.name for file in files], texts, strict=True))
            if reduction := self.standalone.verify_texts(
                self.target.phase, predicate, interesting, by_name, description
            ):
                return reduction
        return None

    def open_compiler(self, session: AbstractContextManager[Session]) -> CandidateCompiler:
        compiler = CandidateCompiler(self._stack.enter_context(session))
        self._compilers.append(compiler)
        return compiler
