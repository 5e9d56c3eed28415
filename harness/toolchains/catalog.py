"""Toolchain requests and their results, cached for a day. A cache hit loads no index and no solver."""

import re
from collections.abc import Iterable
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from harness.cache.store import DAY, get_store
from harness.compilers.arguments import parse_arguments
from harness.compilers.invocation import get_last_phase
from harness.compilers.targets import get_host_target, get_target
from harness.errors import UnavailableError
from harness.jobs.lockfile import Capability, Toolchain, ToolchainRequest, Version
from harness.packages.rootfs import TOOLCHAIN_FILE_NAME
from harness.recipe.model import Recipe, Unit
from harness.settings import get_cache_directory, get_setting
from harness.toolchains.host_tools import HOST_TOOL_PACKAGES
from harness.toolchains.providers.base import AvailableVersion
lazy from harness.toolchains import cuda, resolver

_MIRROR_SETTINGS = (
    "XREPRO_CONDA_MIRROR",
    "XREPRO_DEBIAN_MIRROR",
    "XREPRO_DEBIAN_SUITES",
    "XREPRO_PYPI_INDEX",
)
# Increment when a request resolves differently, so that an upgrade does not serve stale results.
_RESOLVER_VERSION = 2


def build_request(
    recipe: Recipe, extra_packages: Iterable[str] = (), extra_needs: Iterable[Capability] = ()
) -> ToolchainRequest:
    """Return the toolchain request of `recipe`, extended by what its build system requires.

    An entry of the recipe's `packages` overrides an entry of `extra_packages` with the same name.
    """
    host, target, local = get_host_target().name, get_target(recipe.target), recipe.toolchain
    implicit_names = set(extra_packages)
    if target.libc == "newlib" and local is None:
        arguments = [argument for unit in recipe.units for argument in (*unit.flags, *(unit.arguments or ()))]
        if any("picolibc" in argument for argument in (*recipe.flags, *arguments, *recipe.added_flags)):
            implicit_names.add(f"picolibc-{target.triple}")
    implicit_names -= {re.split(r"[\s=]", entry)[0] for entry in recipe.packages}
    return ToolchainRequest(
        host=host,
        target=recipe.target,
        compiler=None if local else recipe.compiler,
        local_toolchain=None if local is None else "path" if local.path else "image",
        glibc=None if local else recipe.glibc,
        cuda=recipe.cuda,
        provider=recipe.provider,
        suite=recipe.suite,
        native=recipe.native and recipe.target != host,
        builds=recipe.builds,
        packages=(*recipe.packages, *sorted(implicit_names - HOST_TOOL_PACKAGES.keys())),
        needs=_list_capabilities(recipe, set(extra_needs)),
        tools=tuple(HOST_TOOL_PACKAGES[name] for name in sorted(implicit_names & HOST_TOOL_PACKAGES.keys())),
    )


def _list_capabilities(recipe: Recipe, extra_needs: set[Capability]) -> tuple[Capability, ...]:
    target = get_target(recipe.target)
    is_foreign, has_build = target != get_host_target(), "build" in extra_needs
    languages = {unit.language for unit in recipe.units}
    # A configure step may check the C++ compiler whatever the units are, and a glob may match C++ files.
    may_use_cxx = has_build or None in languages or (recipe.prepare and not languages & {"rust", "cargo"})
    has_patches = (
        recipe.patches or recipe.added_patches or any(source.patched for source in recipe.sources.values())
    )
    conditions: dict[Capability, object] = {
        "c++": languages & {"c++", "cuda"} or (may_use_cxx and (target.libc != "musl" or recipe.toolchain)),
        "cuda": "cuda" in languages,
        "fortran": "fortran" in languages,
        "qemu": (is_foreign and (recipe.native or (has_build and target.qemu)))
        or (recipe.run and (is_foreign or recipe.run.cpu)),
        # An NDK's drivers are bash scripts.
        "shell": has_build or recipe.prepare or has_patches or target.libc == "bionic",
        "build": has_build,
        "link": target.libc != "glibc" and (has_build or has_link_step(recipe.link, recipe.units)),
    }
    return tuple(need for need, condition in conditions.items() if condition or need in extra_needs)


def has_link_step(links_units: bool, units: Iterable[Unit]) -> bool:
    return links_units or any(
        unit.arguments is not None and get_last_phase(parse_arguments(unit.arguments)) == "link"
        for unit in units
    )


def resolve_toolchain(request: ToolchainRequest, any_glibc: bool, refresh: bool = False) -> Toolchain:
    return get_store().get_or_compute(
        _make_cache_key("toolchain", request, any_glibc),
        Toolchain,
        lambda: resolver.resolve_request(request, any_glibc),
        0 if refresh else DAY,
    )


def list_compiler_versions(request: ToolchainRequest) -> list[AvailableVersion]:
    """Return the installable versions of the request's compiler family, oldest first."""
    assert request.compiler is not None
    needs = tuple(need for need in request.needs if need not in ("cuda", "qemu", "shell"))
    family = replace(request.compiler, version="")
    request = replace(
        request, compiler=family, glibc=None, cuda=None, builds=(), packages=(), needs=needs, tools=()
    )
    return get_store().get_or_compute(
        _make_cache_key("compilers", request),
        list[AvailableVersion],
        lambda: resolver.list_installable_versions(request),
    )


def list_cuda_versions(request: ToolchainRequest) -> list[str]:
    """Return the versions with an installable nvcc and runtime for the request's target, oldest first."""
    request = ToolchainRequest(request.host, request.target, needs=("cuda",))
    return get_store().get_or_compute(
        _make_cache_key("cuda", request), list[str], lambda: cuda.list_installable_cuda_versions(request)
    )


class CachedToolchain(msgspec.Struct):
    """The record of a root in the cache. Validating its packages is slow, so only `load_toolchain` does that."""

    request: ToolchainRequest
    provider: str | None = None
    suite: str | None = None
    version: Version | None = None
    record: bytes = b""

    def load_toolchain(self) -> Toolchain:
        try:
            return msgspec.json.decode(self.record, type=Toolchain)
        except msgspec.DecodeError as error:
            raise UnavailableError(f"The cached toolchain's record is invalid: {error}") from None


def list_cached_toolchains() -> list[CachedToolchain]:
    """Return the toolchains whose root is in the cache. No index is loaded."""
    toolchains = []
    for path in sorted((get_cache_directory() / "roots").glob(f"*/{TOOLCHAIN_FILE_NAME}")):
        with suppress(OSError, msgspec.DecodeError):
            record = path.read_bytes()
            toolchains.append(replace(msgspec.json.decode(record, type=CachedToolchain), record=record))
    return toolchains


def _make_cache_key(*parts: object) -> object:
    return _RESOLVER_VERSION, parts, [get_setting(name) for name in _MIRROR_SETTINGS]
