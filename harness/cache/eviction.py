"""Measures the cache, and removes entries that no running process has leased."""

import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from harness.cache.layout import ENTRY_KINDS, MUTABLE_KINDS, SIZE_LEDGER, has_user_files, list_entries
from harness.cache.limit import get_size_limit
from harness.cache.store import Store, hold_file_lock
from harness.cache.usage import estimate_size, get_last_use_time, measure_entry, reset_ledger

# Eviction leaves headroom, so that the next small entry does not trigger another scan.
_EVICTION_TARGET_RATIO = 0.9
# The largest share of a long-running process's time that it spends on checking the size limit.
_MAX_CHECK_TIME_RATIO = 0.05

# File sizes by inode number.
InodeSizes = Mapping[int, int]


class KindUsage(msgspec.Struct):
    kind: str
    entries: int
    bytes: int


def measure_usage(store: Store) -> list[KindUsage]:
    """A file with several hard links counts once, under the first kind that contains it."""
    sizes: dict[int, int] = {}
    rows: list[KindUsage] = []
    for kind in ENTRY_KINDS:
        entries = list_entries(store.directory, kind)
        for entry in entries:
            sizes |= measure_entry(entry, sizes)
        rows.append(KindUsage(kind, len(entries), sum(sizes.values()) - sum(row.bytes for row in rows)))
    return rows


def prune_cache(store: Store, min_unused_seconds: float) -> int:
    """Remove the entries that were unused for `min_unused_seconds`, and return their number."""
    entries = [
        entry
        for kind in ENTRY_KINDS
        for entry in list_entries(store.directory, kind)
        if not (kind == "results" and has_user_files(entry))
    ]
    removed = _remove_entries(store, entries, time.time() - min_unused_seconds)
    (store.directory / SIZE_LEDGER).unlink(missing_ok=True)
    return len(removed)


def enforce_size_limit(store: Store, limit_bytes: int) -> int:
    """Evict least recently used entries if the cache exceeds `limit_bytes`, and return their number.

    Results are neither counted nor evicted. The cache is scanned only if the ledger's estimate is too high.
    """
    estimate = estimate_size(store.directory)
    if estimate is not None and estimate <= limit_bytes:
        return 0
    scan_time = time.time()
    last_use_times = {}
    for kind in ENTRY_KINDS.keys() - {"results"}:
        for entry in list_entries(store.directory, kind):
            with suppress(FileNotFoundError):
                last_use_times[entry] = get_last_use_time(entry)
    cached_sizes: dict[int, int] = {}
    contents = {entry: measure_entry(entry, cached_sizes) for entry in last_use_times}
    removed = []
    if _sum_sizes(contents.values()) > limit_bytes:
        with hold_file_lock(store.prune_lock):
            leased = store.list_leased_entries()
        candidates = sorted(last_use_times.keys() - leased, key=last_use_times.__getitem__)
        victims = select_victims(contents, candidates, int(limit_bytes * _EVICTION_TARGET_RATIO))
        removed = _remove_entries(store, victims, scan_time)
    for entry in removed:
        del contents[entry]
    immutable_contents = (
        sizes for entry, sizes in contents.items() if entry.parent.name not in MUTABLE_KINDS
    )
    reset_ledger(store.directory, _sum_sizes(immutable_contents))
    return len(removed)


class IncrementalEvictor:
    """Keeps the cache within its limit during a process that runs many independent tasks. Thread-safe."""

    def __init__(self, store: Store, removes_work_trees: bool) -> None:
        """With `removes_work_trees`, a task's patched and built trees are removed as soon as it ends."""
        self._store = store
        self._removes_work_trees = removes_work_trees
        self._next_check_time = 0.0
        self._lock = threading.Lock()

    @contextmanager
    def open_task_scope(self) -> Iterator[None]:
        store = self._store
        with store.open_lease_scope() as names:
            yield
        trees = [store.directory / name for name in names if name.startswith("prepared/")]
        # A failed eviction does not invalidate the task's result.
        with suppress(OSError):
            if trees and self._removes_work_trees:
                _remove_entries(store, trees, time.time())
            self._check_size_limit()

    def _check_size_limit(self) -> None:
        with self._lock:
            start_time, limit_bytes = time.monotonic(), get_size_limit()
            if limit_bytes is not None and start_time >= self._next_check_time:
                enforce_size_limit(self._store, limit_bytes)
                self._next_check_time = start_time + (time.monotonic() - start_time) / _MAX_CHECK_TIME_RATIO


def _sum_sizes(contents: Iterable[InodeSizes]) -> int:
    return sum({inode: size for sizes in contents for inode, size in sizes.items()}.values())


def select_victims(
    contents: Mapping[Path, InodeSizes], candidates: Iterable[Path], target_bytes: int
) -> list[Path]:
    """Take `candidates` in order until the remaining entries fit in `target_bytes`.

    An entry is kept if its removal would free nothing because remaining entries link to all of its files.
    """
    link_counts = Counter(inode for sizes in contents.values() for inode in sizes)
    total_bytes = _sum_sizes(contents.values())
    victims = []
    for entry in candidates:
        if total_bytes <= target_bytes:
            break
        victims.append(entry)
        link_counts.subtract(contents[entry].keys())
        total_bytes -= sum(size for inode, size in contents[entry].items() if not link_counts[inode])
    return [entry for entry in victims if not all(link_counts[inode] for inode in contents[entry])]


def _remove_entries(store: Store, entries: Iterable[Path], last_use_cutoff: float) -> list[Path]:
    """Remove each entry that is not leased and was not used after `last_use_cutoff`.

    Other runs wait only for the renames; deletion happens after the lock is released.
    """
    removed: list[Path] = []
    with store.open_scratch_directory() as trash_directory, hold_file_lock(store.prune_lock):
        leased = store.list_leased_entries()
        for entry in entries:
            with suppress(FileNotFoundError):
                if entry not in leased and get_last_use_time(entry) <= last_use_cutoff:
                    entry.rename(trash_directory / str(len(removed)))
                    removed.append(entry)
    return removed
