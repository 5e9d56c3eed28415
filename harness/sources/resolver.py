"""Pins each source of a recipe, and fetches its files to this machine."""

import os
import posixpath
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec

from harness.cache.store import compute_digest, get_store, remove_tree
from harness.core.concurrency import parallel_map
from harness.core.redaction import strip_url_credentials
from harness.errors import InvalidInputError, UnavailableError
from harness.jobs.lockfile import Lock, Package, PinnedSource
from harness.jobs.model import ArchiveSource, LocalSource
from harness.recipe.document import SourceSection
from harness.recipe.model import Recipe
from harness.sources.digests import compute_content_digest
from harness.sources.scanner import VCS_NAMES, join_path
lazy from harness.packages import archives, download, mirrors
lazy from harness.sources import debian, urls
lazy from harness.sources.git import Repository

# Part of the cache key of extracted sources. Increment it when their contents change.
_LAYOUT_VERSION = 2


class ResolvedSources(msgspec.Struct):
    # By directory in the work tree.
    sources: dict[str, ArchiveSource | LocalSource] = {}
    pins: dict[str, PinnedSource] = {}
    # Debian's patches, each with the directory to apply it in.
    patches: tuple[tuple[str, bytes], ...] = ()


def resolve_sources(recipe: Recipe, lock: Lock, refresh: bool) -> ResolvedSources:
    """Resolve every entry of `recipe.sources`, preferring `lock`. `refresh` ignores cached lookups."""
    parts = parallel_map(
        lambda directory: _resolve_entry(recipe, directory, lock, refresh), recipe.sources, 4
    )
    resolved = ResolvedSources()
    for key, part in zip(recipe.sources, parts, strict=True):
        # An entry of the recipe takes precedence over a subdirectory that a Debian package adds.
        resolved.sources |= {
            directory: source
            for directory, source in part.sources.items()
            if directory == key or directory not in recipe.sources
        }
        resolved.pins |= part.pins
        resolved.patches += part.patches
    return resolved


def _compute_request_key(source: SourceSection) -> str:
    """Identify `source` in a lock file. The keys of released lock files must not change."""
    git_url = strip_url_credentials(source.git or "")
    fields = (git_url, source.rev, source.sha256, source.debian, source.version, source.suite)
    unpinned_url = [strip_url_credentials(source.url)] if source.url and not source.sha256 else []
    return compute_digest(*fields, *["patched"] * bool(source.patched), *unpinned_url)[:16]


def _resolve_entry(recipe: Recipe, directory: str, lock: Lock, refresh: bool) -> ResolvedSources:
    source = recipe.sources[directory]
    request = _compute_request_key(source)
    pins = [pin for pin in lock.sources if pin.request == request]
    if source.path is not None:
        path = recipe.origin.resolve_readable_path(source.path, ("sources", directory, "path"))
        is_archive = directory == "." and path.is_file()
        return ResolvedSources(
            {directory: _unpack_local_archive(path) if is_archive else LocalSource(str(path))}
        )
    if source.url is not None:
        name = posixpath.basename(unquote(urlsplit(source.url).path)).strip(".\0") or "download"
        sha256 = source.sha256 or (pins[0].sha256 if pins else urls.pin_url(source.url, name, refresh))
        return ResolvedSources(
            {directory: ArchiveSource(name, sha256, source.url)},
            {directory: PinnedSource(request, name, "", sha256)},
        )
    if source.git is not None:
        return _resolve_git_source(recipe, directory, request, pins[0] if pins else None)
    packages = tuple(pin.package for pin in pins if pin.package)
    if not any(debian.get_subdirectory(package.file) == "." for package in packages):
        packages = get_store().get_or_compute(
            ("debian source files", source),
            tuple[Package, ...],
            lambda: debian.find_source_files(source),
            *([0] if refresh else []),
        )
    return _resolve_debian_source(directory, request, packages, bool(source.patched))


def _resolve_debian_source(
    directory: str, request: str, packages: tuple[Package, ...], is_patched: bool
) -> ResolvedSources:
    """Without `is_patched`, use only the main tarball. The lock gets one pin for each file."""
    resolved = ResolvedSources()
    patches = []
    for package in packages if is_patched else packages[:1]:
        name, subdirectory = posixpath.basename(package.file), debian.get_subdirectory(package.file)
        target = posixpath.normpath(join_path(directory, subdirectory or name))
        resolved.pins[target] = PinnedSource(request, package.name, package.version, package.sha256, package)
        if subdirectory is None:
            patches.append(debian.read_diff(mirrors.fetch_package(package), name))
            continue
        resolved.sources[target] = ArchiveSource(name, package.sha256, package=package)
        if subdirectory == "debian":
            patches += debian.read_series_patches(fetch_source(resolved.sources[target], target))
    resolved.patches = tuple((directory, patch) for patch in patches)
    return resolved


def fetch_source(source: ArchiveSource | LocalSource, directory: str) -> Path:
    """Return the host directory, or the single file, that `source` provides at `directory` in the work tree."""
    if isinstance(source, LocalSource):
        return Path(source.path)

    def fetch_file() -> Path:
        return mirrors.fetch_package(source.package) if source.package else urls.download_source(source)

    return _unpack_source(source, fetch_file, directory)


def _unpack_local_archive(file: Path) -> LocalSource:
    if not urls.is_archive(file):
        raise InvalidInputError(
            f"{file} is not a tar or zip archive.", "The source '.' must be a directory or an archive."
        )
    source = ArchiveSource(file.name, download.compute_file_sha256(file))
    return LocalSource(str(_unpack_source(source, lambda: file, ".")), source.sha256)


def _unpack_source(source: ArchiveSource, fetch_file: Callable[[], Path], directory: str) -> Path:
    def extract_archive(destination: Path) -> None:
        archives.unpack_source_archive(fetch_file(), source.name, destination)
        _remove_vcs_metadata(destination)

    key = compute_digest(source.sha256, source.name, _LAYOUT_VERSION)
    contents = get_store().get_or_build("unpacked", key, extract_archive)
    first, *others = [*os.scandir(contents)] or [None]
    if first is None or others or first.is_symlink():
        return contents
    # Strip a single top-level directory. A single file is the source itself if `directory` has its suffix.
    suffix = posixpath.splitext(directory)[1]
    return Path(first) if first.is_dir() or (suffix and first.name.endswith(suffix)) else contents


def _remove_vcs_metadata(root: Path) -> None:
    for parent, directories, files in os.walk(root):
        for name in VCS_NAMES.intersection(directories + files):
            remove_tree(Path(parent, name))


def open_repository(recipe: Recipe, directory: str) -> Repository:
    key_path = ("sources", directory, "git")
    return Repository(
        str(recipe.sources[directory].git), lambda path: recipe.origin.resolve_readable_path(path, key_path)
    )


def _resolve_git_source(
    recipe: Recipe, directory: str, request: str, pin: PinnedSource | None
) -> ResolvedSources:
    source = recipe.sources[directory]
    repository = open_repository(recipe, directory)
    try:
        commit = repository.resolve_commit(pin.version if pin else source.rev or "HEAD")
    except InvalidInputError as error:
        raise recipe.origin.make_error(("sources", directory, "rev"), error.message, error.hint) from None

    def check_out_commit(destination: Path) -> None:
        destination.mkdir()
        repository.export_commit(commit, destination / "files")
        (destination / "sha256").write_text(compute_content_digest(destination / "files"))
        _remove_vcs_metadata(destination / "files")

    # Local submodules were authorized only for these directories.
    allowed_paths = [str(path) for path in (recipe.origin.directory, *recipe.origin.allowed_paths)]
    key = compute_digest("git", repository.key, commit, allowed_paths, _LAYOUT_VERSION)
    checkout = get_store().get_or_build("unpacked", key, check_out_commit)
    sha256 = (checkout / "sha256").read_text()
    name = posixpath.basename(strip_url_credentials(str(source.git)).rstrip("/")).removesuffix(".git")
    if pin and pin.sha256 != sha256:
        raise UnavailableError(
            f"The checkout of {name} at {commit[:12]} has sha256 {sha256}; the lock file pins {pin.sha256}."
        )
    return ResolvedSources(
        {directory: LocalSource(str(checkout / "files"), sha256)},
        {directory: PinnedSource(request, name, commit, sha256)},
    )
