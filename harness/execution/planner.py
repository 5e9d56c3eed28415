"""Resolves a recipe to a job, using its lock file."""

import codecs
import posixpath

import msgspec

from harness.core.concurrency import parallel_map, run_concurrently
from harness.errors import InvalidInputError, UnavailableError
from harness.jobs.lockfile import Lock, Toolchain, ToolchainRequest, get_lock_path, read_lock
from harness.jobs.model import BuildPlan, Job
from harness.packages.rootfs import is_package_cached
from harness.recipe.loader import MAX_FILE_SIZE
from harness.recipe.model import Recipe
from harness.sources.resolver import ResolvedSources, fetch_source, resolve_sources
from harness.sources.worktree import WorkTree
from harness.toolchains import catalog
from harness.toolchains.tools import build_root_layout
lazy from harness.buildsystems.planning import plan_build
lazy from harness.sources.crates import add_crate_sources
lazy from harness.toolchains.local import find_local_toolchain

# Overriding one of these selects another toolchain, which need not have the recipe's `glibc`.
_TOOLCHAIN_KEYS = {"compiler", "target", "provider", "suite", "native"}


class Plan(msgspec.Struct, frozen=True):
    job: Job
    # Only the entries that this job uses.
    lock: Lock
    notes: tuple[str, ...]
    # The inputs that the recipe's lock file does not pin; None if it has no lock file.
    unlocked: tuple[str, ...] | None


def plan_job(recipe: Recipe, refresh: bool = False, toolchain: Toolchain | None = None) -> Plan:
    """`refresh` ignores the lock file and all cached lookups. `toolchain` replaces the recipe's."""
    stored_lock = None if refresh else read_lock(get_lock_path(recipe.origin.file))
    lock = stored_lock or Lock()
    patches = (*(_read_patch(recipe, index) for index in range(len(recipe.patches))), *recipe.added_patches)
    local_toolchain = find_local_toolchain(recipe) if recipe.toolchain is not None else None
    # A forbidden path is refused before anything is downloaded.
    for directory, source in recipe.sources.items():
        if source.path is not None:
            recipe.origin.resolve_readable_path(source.path, ("sources", directory, "path"))

    def resolve_toolchain(request: ToolchainRequest) -> Toolchain:
        return toolchain or _resolve_toolchain(recipe, request, lock, refresh)

    build = None
    if recipe.build is None:
        has_debian_patches = any(source.patched for source in recipe.sources.values())
        request = catalog.build_request(recipe, extra_needs=["shell"] if has_debian_patches else [])
        resolved, selected = run_concurrently(
            lambda: resolve_sources(recipe, lock, refresh), lambda: resolve_toolchain(request)
        )
    else:
        # The build system, and so its tools, depend on the sources.
        resolved = resolve_sources(recipe, lock, refresh)
        build, packages = _plan_build(recipe, resolved, patches)
        selected = resolve_toolchain(catalog.build_request(recipe, packages, ["build", *build.needs]))
    job = Job(
        toolchain=selected,
        local_toolchain=local_toolchain,
        distribution=recipe.distribution,
        sources=resolved.sources,
        files=recipe.files,
        patches=(*(patch for _, patch in resolved.patches), *patches),
        patch_directories=tuple(directory for directory, _ in resolved.patches),
        prepare=recipe.prepare,
        build=build,
        env=recipe.env,
        flags=recipe.flags,
        added_flags=recipe.added_flags,
        units=() if build else recipe.units,
        link=recipe.link,
        run=recipe.run,
        limits=recipe.limits,
    )
    if build and build.settings.system == "cargo":
        job = add_crate_sources(job, [posixpath.normpath(f"{build.settings.directory}/Cargo.toml")])
    elif any(unit.language == "cargo" for unit in job.units):
        job = add_crate_sources(job)
    unlocked = [
        f"the source '{directory}'" for directory, pin in resolved.pins.items() if pin not in lock.sources
    ]
    if selected not in lock.toolchains:
        unlocked.insert(0, f"the toolchain ({recipe.compiler or 'local'} for {recipe.target})")
    used_lock = Lock(sources=tuple(dict.fromkeys(resolved.pins.values())), toolchains=(selected,))
    return Plan(job, used_lock, _list_notes(recipe, selected), tuple(unlocked) if stored_lock else None)


def is_toolchain_cached(recipe: Recipe) -> bool:
    try:
        job = plan_job(recipe).job
        layout = build_root_layout(job)
        return all(is_package_cached(package, layout) for package in layout.packages)
    except UnavailableError:
        return False


def _plan_build(
    recipe: Recipe, resolved: ResolvedSources, patches: tuple[bytes, ...]
) -> tuple[BuildPlan, tuple[str, ...]]:
    paths = parallel_map(
        lambda directory: fetch_source(resolved.sources[directory], directory), resolved.sources, 8
    )
    tree = WorkTree(dict(zip(resolved.sources, paths, strict=True)), recipe.files)
    return plan_build(recipe, tree, [*(patch for _, patch in resolved.patches), *patches])


def _resolve_toolchain(recipe: Recipe, request: ToolchainRequest, lock: Lock, refresh: bool) -> Toolchain:
    overridden_keys = recipe.origin.overridden_keys
    accepts_any_glibc = bool(overridden_keys & _TOOLCHAIN_KEYS) and "glibc" not in overridden_keys
    for toolchain in lock.toolchains:
        if toolchain.satisfies(request) and (accepts_any_glibc or toolchain.has_requested_glibc):
            return toolchain
    return catalog.resolve_toolchain(request, accepts_any_glibc and request.glibc is not None, refresh)


def _list_notes(recipe: Recipe, toolchain: Toolchain) -> tuple[str, ...]:
    notes = list(toolchain.notes)
    if not toolchain.has_requested_glibc:
        notes.append(
            f"{recipe.compiler} is not available with glibc {recipe.glibc}; glibc {toolchain.glibc} is used."
        )
    if recipe.toolchain is not None and recipe.glibc:
        notes.append(f"The local toolchain provides the C library; 'glibc: {recipe.glibc}' was not checked.")
    if recipe.toolchain is not None and recipe.distribution:
        notes.append("The local toolchain has its own built-in defaults; 'distribution' is not applied.")
    return tuple(notes)


def _read_patch(recipe: Recipe, index: int) -> bytes:
    file = recipe.origin.resolve_readable_path(recipe.patches[index], ("patches", index))
    if not file.is_file() or file.stat().st_size > MAX_FILE_SIZE:
        location = recipe.origin.format_location(("patches", index))
        raise InvalidInputError(
            f"{location}: '{file.name}' is not a file of at most {MAX_FILE_SIZE >> 20} MiB"
        )
    return file.read_bytes().removeprefix(codecs.BOM_UTF8)
