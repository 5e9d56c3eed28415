"""The reduction engine: evaluates candidates in parallel and keeps the best. It is language-independent."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from harness.analysis.reduce.candidate import InterestingCandidate, Predicate, ReductionCandidate, Tolerance
from harness.analysis.reduce.edits import Edit, EditGroup, apply_edits, compute_edit_key, is_applicable
from harness.analysis.reduce.tokens import TokenSequence
from harness.core.concurrency import parallel_map
from harness.core.search import minimize_subset

# A rejected edit is retried once the file has shrunk to this fraction of its size at the rejection.
_RETRY_SIZE_RATIO = 0.7


class BudgetExceededError(Exception):
    """The deadline of a reduction has passed."""


def check_deadline(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise BudgetExceededError


class Reducer:
    """`best` satisfies the predicate at all times, so a reduction can be interrupted at any point."""

    def __init__(
        self,
        predicate: Predicate,
        seed: InterestingCandidate,
        job_count: int = 1,
        deadline: float = math.inf,
        on_progress: Callable[[InterestingCandidate], None] = lambda interesting: None,
    ) -> None:
        self.job_count = job_count
        self.accepted_count = 0
        self._predicate = predicate
        self._deadline = deadline
        self._on_progress = on_progress
        self._visited: set[tuple[str, int]] = set()
        self._size_at_rejection: dict[object, int] = {}
        self._accept(seed)

    @property
    def candidate(self) -> ReductionCandidate:
        return self.best.candidate

    def try_candidates(
        self, candidates: Sequence[ReductionCandidate], tolerance: Tolerance = Tolerance.NONE
    ) -> list[bool]:
        """Accept the first interesting candidate, and return which of `candidates` are interesting."""
        check_deadline(self._deadline)
        if len(candidates) == 1 < self.job_count:
            self._predicate.prefetch_results(candidates[0])
        results = parallel_map(
            lambda item: self._predicate.evaluate(item, tolerance), candidates, self.job_count
        )
        if first := next(filter(None, results), None):
            self._accept(first)
        return [result is not None for result in results]

    def try_candidate(self, candidate: ReductionCandidate, tolerance: Tolerance = Tolerance.NONE) -> bool:
        return self.try_candidates([candidate], tolerance)[0]

    def minimize_items[Item](
        self,
        items: Sequence[Item],
        build_candidate: Callable[[list[Item]], ReductionCandidate],
        tolerance: Tolerance = Tolerance.NONE,
    ) -> None:
        """Accept `build_candidate(subset)` for a 1-minimal subset of `items`."""

        def evaluate_subsets(subsets: list[list[Item]]) -> list[bool]:
            return self.try_candidates([build_candidate(subset) for subset in subsets], tolerance)

        minimize_subset(items, evaluate_subsets, self.job_count)

    def try_edit_groups(
        self,
        name: str,
        groups: Iterable[EditGroup],
        is_viable: Callable[[TokenSequence], bool] = lambda tokens: True,
        after_accept: Callable[[], None] = lambda: None,
    ) -> None:
        """Apply to file `name` every edit that keeps the failure, halving each rejected group.

        `is_viable` rejects edited tokens without evaluating the predicate.
        """
        pending = deque(list(group.edits) for group in groups)
        token_ids = set(map(id, self.candidate.get_file(name).tokens))
        while pending:
            current_tokens = self.candidate.get_file(name).tokens
            batch: list[list[Edit]] = []
            candidates: list[ReductionCandidate] = []
            while pending and len(batch) < self.job_count:
                check_deadline(self._deadline)
                edits = [edit for edit in pending.popleft() if self._should_try(edit, token_ids)]
                if not edits:
                    continue
                tokens = apply_edits(current_tokens, edits)
                is_in_batch = any(item.get_file(name).tokens == tokens for item in candidates)
                if is_in_batch or (name, hash(tuple(tokens))) in self._visited:
                    continue
                if is_viable(tokens):
                    batch.append(edits)
                    candidates.append(self.candidate.replace_file(name, tokens=tokens))
                else:
                    pending.extendleft(_split_in_halves(edits))
            outcomes = self.try_candidates(candidates)
            accepted_index = outcomes.index(True) if True in outcomes else None
            for index, edits in reversed(list(enumerate(batch))):
                if outcomes[index]:
                    # It was evaluated without the accepted edits, and must be evaluated again with them.
                    pending.extendleft([edits] if index != accepted_index else [])
                elif len(edits) > 1:
                    pending.extendleft(_split_in_halves(edits))
                else:
                    self._size_at_rejection[compute_edit_key(edits[0])] = self._token_count
            if accepted_index is not None:
                after_accept()
                token_ids = set(map(id, self.candidate.get_file(name).tokens))

    def _accept(self, interesting: InterestingCandidate) -> None:
        self.best = interesting
        files = interesting.candidate.files
        self._token_count = sum(len(file.tokens) for file in files)
        self._visited.update((file.name, hash(tuple(file.tokens))) for file in files)
        self.accepted_count += 1
        self._predicate.accept(interesting)
        self._on_progress(interesting)

    def _should_try(self, edit: Edit, token_ids: set[int]) -> bool:
        if not is_applicable(edit, token_ids):
            return False
        previous_size = self._size_at_rejection.get(compute_edit_key(edit))
        return previous_size is None or self._token_count < previous_size * _RETRY_SIZE_RATIO


def _split_in_halves(edits: list[Edit]) -> list[list[Edit]]:
    """Return the second half first, which is the order for `deque.extendleft`."""
    middle = len(edits) // 2
    return [edits[middle:], edits[:middle]] if middle else []
