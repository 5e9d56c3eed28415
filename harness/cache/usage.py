"""Disk usage of cache entries, and the ledger that estimates the total without a full scan."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness.cache.layout import MUTABLE_KINDS, SIZE_LEDGER, list_entries
from harness.core.output_files import write_file


def stat_files(path: str | Path) -> Iterator[os.stat_result]:
    """Yield the status of each file at or below `path`. Unreadable and concurrently removed paths are skipped."""
    pending = [str(path)]
    while pending:
        current = pending.pop()
        try:
            status = os.lstat(current)
            if stat.S_ISDIR(status.st_mode):
                pending += [f"{current}/{name}" for name in os.listdir(current)]
                continue
        except OSError:
            continue
        yield status


def measure_entry(entry: Path, cached_sizes: dict[int, int]) -> dict[int, int]:
    """Return the size of each file of `entry`, by inode number.

    Most files are hard links to those of another entry, so `cached_sizes`, which this extends, saves most `stat` calls.
    """
    if not entry.is_dir(follow_symlinks=False):
        return {status.st_ino: status.st_size for status in stat_files(entry)}
    sizes, pending = {}, [str(entry)]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as children:
            for child in children:
                if child.is_dir(follow_symlinks=False):
                    pending.append(child.path)
                    continue
                if (inode := child.inode()) not in cached_sizes:
                    cached_sizes[inode] = child.stat(follow_symlinks=False).st_size
                sizes[inode] = cached_sizes[inode]
    return sizes


def get_last_use_time(entry: Path) -> float:
    """A lease sets both timestamps. A scan can advance only atime, and a new hard link only ctime."""
    status = entry.lstat()
    return min(status.st_atime, status.st_ctime)


def record_added_entry(directory: Path, entry: Path) -> None:
    """Append the size of `entry` to the ledger. Hard links to files of other entries add nothing."""
    sizes: dict[int, int] = {}
    external_links: dict[int, int] = {}
    for status in stat_files(entry):
        sizes[status.st_ino] = status.st_size
        external_links[status.st_ino] = external_links.get(status.st_ino, status.st_nlink) - 1
    added_bytes = sum(size for inode, size in sizes.items() if not external_links[inode])
    # If there is no ledger, the next limit check measures the cache and creates one.
    with suppress(OSError), open(os.open(directory / SIZE_LEDGER, os.O_WRONLY | os.O_APPEND), "w") as ledger:
        ledger.write(f"{added_bytes}\n")


def reset_ledger(directory: Path, immutable_bytes: int) -> None:
    write_file(directory / SIZE_LEDGER, f"{immutable_bytes}\n")


def estimate_size(directory: Path) -> int | None:
    """Return the ledger's total plus the size of the mutable entries, or None if the ledger is unusable."""
    try:
        immutable_bytes = sum(map(int, (directory / SIZE_LEDGER).read_bytes().split()))
    except OSError, ValueError:
        return None
    entries = [entry for kind in MUTABLE_KINDS for entry in list_entries(directory, kind)]
    return immutable_bytes + sum(status.st_size for entry in entries for status in stat_files(entry))
