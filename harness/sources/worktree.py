"""The work tree: a stack of sources, overlaid with the recipe's `files`."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
lazy import fnmatch

from harness.core.concurrency import parallel_map
from harness.jobs.model import Job
from harness.sources.digests import walk_files
from harness.sources.mounts import MAX_MOUNTS, Mount, TreeBuilder
from harness.sources.resolver import fetch_source
from harness.sources.scanner import (
    VCS_NAMES,
    ScannedSource,
    SourceScanner,
    is_glob,
    iterate_parents,
    join_path,
)

_MAX_SYMLINKS = 40


class WorkTree:
    """All paths are relative to the root of the work tree."""

    def __init__(
        self, layers: Mapping[str, Path], files: Mapping[str, str], excluded_paths: Collection[str] = ()
    ) -> None:
        self.layers = layers
        self.files = files
        self.excluded_paths = excluded_paths

    @classmethod
    def from_job(cls, job: Job) -> WorkTree:
        sources = SourceScanner().scan_job(job).sources
        host_paths = parallel_map(lambda directory: fetch_source(sources[directory], directory), sources, 8)
        tree = cls(dict(zip(sources, host_paths, strict=True)), job.files)
        tree.excluded_paths = {
            path
            for directory, source in sources.items()
            if isinstance(source, ScannedSource)
            for path in (join_path(directory, name) for name in source.excluded_paths)
            if tree.find_layer(path) == directory
        }
        return tree

    @property
    def is_single_directory(self) -> bool:
        """Whether the layer `.` is the whole tree, with nothing added or excluded."""
        return (
            self.layers.keys() == {"."}
            and not self.files
            and not self.excluded_paths
            and self.layers["."].is_dir()
        )

    def find_layer(self, path: str) -> str | None:
        """Return the key of the innermost layer that contains `path`."""
        return next((parent for parent in (path, *iterate_parents(path)) if parent in self.layers), None)

    def get_host_path(self, path: str) -> Path | None:
        """Map `path`, whose parents must not be symlinks, to this machine. Return None if it is excluded."""
        for parent in (path, *iterate_parents(path)):
            if parent in self.layers:
                return self.layers[parent] / (
                    path if parent == "." else path.removeprefix(parent).lstrip("/")
                )
            if parent in self.excluded_paths or posixpath.basename(parent) in VCS_NAMES:
                break
        return None

    def resolve_path(self, path: str, visited: set[str] | None = None) -> str | None:
        """Resolve symlinks as the sandbox would. Return None if the result is outside the work tree.

        Every directory, symlink and file that the lookup passes through is added to `visited`.
        """
        resolved, pending, symlink_count = ".", path.split("/"), 0
        while pending:
            resolved = posixpath.normpath(join_path(resolved, pending.pop(0)))
            if resolved.split("/")[0] in ("..", "") or symlink_count > _MAX_SYMLINKS:
                return None
            if visited is not None:
                visited.add(resolved)
            host_path = None if resolved in self.files else self.get_host_path(resolved)
            if host_path is not None and os.path.islink(host_path):
                target = os.readlink(host_path)
                if target.startswith("/"):
                    return None
                resolved, pending = posixpath.dirname(resolved) or ".", target.split("/") + pending
                symlink_count += 1
        return resolved

    def get_file(self, path: str) -> str | Path | None:
        """Return the text of an entry of `files`, the host path of any other file, or None."""
        resolved = self.resolve_path(path)
        if resolved is None or resolved in self.files:
            return self.files.get(resolved or "")
        host_path = self.get_host_path(resolved)
        return host_path if host_path is not None and os.path.isfile(host_path) else None

    def read_bytes(self, path: str) -> bytes | None:
        file = self.get_file(path)
        return file.read_bytes() if isinstance(file, Path) else None if file is None else file.encode()

    def read_text(self, path: str) -> str | None:
        file = self.get_file(path)
        return file.read_text("utf-8-sig", "replace") if isinstance(file, Path) else file

    def has_directory(self, path: str) -> bool:
        resolved = self.resolve_path(path)
        host_path = None if resolved is None else self.get_host_path(resolved)
        return host_path is not None and os.path.isdir(host_path)

    def list_paths(self, root: str = ".") -> set[str]:
        """Return every file and symlink below `root`."""
        prefix = join_path(root, "")
        paths = {
            path
            for path in (*self.files, *self.layers)
            if path.startswith(prefix) and self.get_file(path) is not None
        }
        for directory in {root, *(layer for layer in self.layers if layer.startswith(prefix))}:
            if self.has_directory(directory):
                resolved = self.resolve_path(directory) or directory
                resolved_prefix = join_path(resolved, "")
                files = walk_files(str(self.get_host_path(resolved)), resolved_prefix, self.excluded_paths)
                paths.update(join_path(directory, path.removeprefix(resolved_prefix)) for path, _ in files)
        return paths

    def glob(self, pattern: str) -> list[str]:
        """Return the matching files. `*` matches within one path component, and `**` any number of them."""
        if self.get_file(pattern) is not None:
            return [pattern]
        if not is_glob(pattern):
            return []
        parts = pattern.split("/")
        literal_count = next(index for index, part in enumerate(parts) if is_glob(part))
        matchers = [None if part == "**" else re.compile(fnmatch.translate(part)) for part in parts]
        return sorted(
            path
            for path in self.list_paths("/".join(parts[:literal_count]) or ".")
            if _matches_components(matchers, path.split("/")) and self.get_file(path) is not None
        )

    def materialize(self, root: Path, writable: Iterable[str] = ()) -> list[Mount]:
        """Build the tree in `root`, and return the read-only mounts, with relative targets, that complete it."""
        return TreeBuilder(root, self.layers, self.files, self.excluded_paths).build_tree(
            writable, MAX_MOUNTS
        )

    def copy_to(self, root: Path, writable: Iterable[str] = ()) -> None:
        """Copy the whole tree to `root`, preserving the mtimes of files."""
        TreeBuilder(root, self.layers, self.files, self.excluded_paths).build_tree(writable, 0)


def _matches_components(matchers: Sequence[re.Pattern[str] | None], names: Sequence[str]) -> bool:
    """A matcher of None stands for `**`."""
    positions = {0}
    for matcher in matchers:
        if matcher is None:
            positions = set(range(min(positions, default=len(names) + 1), len(names) + 1))
        else:
            positions = {
                index + 1 for index in positions if index < len(names) and matcher.match(names[index])
            }
    return len(names) in positions
