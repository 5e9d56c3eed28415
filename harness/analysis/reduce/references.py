"""Proposes configurations in which the original may pass: declared ones, then free ones, then downloads."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from harness.analysis.reduce.candidate import CandidateFile
from harness.analysis.reduce.standalone import serialize_toolchain_keys
from harness.analysis.reduce.target import ReductionTarget
from harness.compilers.detection import Compiler
from harness.compilers.targets import find_target, get_target
from harness.core.versions import compute_version_distance, has_prefix, parse_version
from harness.jobs.lockfile import ToolchainRequest
from harness.recipe.matrix import expand_matrix
from harness.recipe.model import Recipe
from harness.recipe.overrides import ADD_FLAGS
from harness.recipe.serialization import serialize_recipe
from harness.toolchains import catalog
from harness.toolchains.catalog import CachedToolchain

_MAX_CACHED_COMPILERS = 4
_MAX_CACHED_TARGETS = 3
_OPTIMIZATION_LEVELS = ("-O2", "-O1", "-O0")
_STANDARDS = {
    "c": ("-std=gnu17", "-std=gnu89", "-std=gnu2x"),
    "c++": ("-std=gnu++14", "-std=gnu++17", "-std=gnu++20"),
    "fortran": ("-std=legacy",),
}
# The major versions of a compiler that are known to default to a standard.
_DEFAULT_STANDARD_RELEASES = {
    ("gcc", "-std=gnu17"): range(8, 15),
    ("gcc", "-std=gnu2x"): range(15, 17),
    ("gcc", "-std=gnu++14"): range(6, 11),
    ("gcc", "-std=gnu++17"): range(11, 16),
    ("clang", "-std=gnu17"): range(11, 21),
    ("clang", "-std=gnu++14"): range(6, 16),
    ("clang", "-std=gnu++17"): range(16, 21),
}
_LINK_FLAGS = ("-fcommon", "-latomic", "-lm", "-pthread", "-fPIC", "-fgnu89-inline")
# Each changes an implementation-defined or undefined behavior that differs between platforms and versions.
_RUN_FLAGS = ("-fsigned-char", "-funsigned-char", "-fno-strict-aliasing", "-fwrapv", "-ffp-contract=off")
# An older standard library may include the missing header indirectly.
_MISSING_INCLUDE = re.compile(r"is defined in header|in namespace 'std'|not a member of 'std'")
# Errors that come and go with the compiler's version: runtime helper symbols, and Rust's inference and features.
_VERSION_DEPENDENT = re.compile(r"undefined (reference to|symbol:) .?__|^(E028[234]|E0034|E0658)$")


class ReferenceProposal(NamedTuple):
    overrides: dict[str, Any]
    # The cached toolchain to use, if one is known to fit.
    toolchain: CachedToolchain | None = None

    @property
    def flags(self) -> tuple[str, ...]:
        return tuple(shlex.split(self.overrides.get(ADD_FLAGS, "")))


def describe_overrides(overrides: dict[str, Any]) -> str:
    return ", ".join(
        str(value) if key in ("compiler", ADD_FLAGS) else f"{key} {value or 'unset'}"
        for key, value in overrides.items()
    )


def propose_declared(
    recipe: Recipe, failing: Compiler | None, passing: Recipe | None
) -> list[ReferenceProposal]:
    """Return `passing`, then the matrix cells that expect `pass`: fewest changes and nearest compiler first."""

    def compute_distance(cell: Recipe) -> tuple[object, ...]:
        versions = (cell.compiler.version if cell.compiler else "", failing.version if failing else "")
        is_other_family = (cell.compiler and cell.compiler.name) != (failing and failing.name)
        return len(_diff_recipes(recipe, cell)), is_other_family, compute_version_distance(*versions)

    cells = (
        [cell.recipe for cell in expand_matrix(recipe) if cell.recipe.expect == "pass"]
        if recipe.matrix
        else []
    )
    recipes = [*([passing] if passing else []), *sorted(cells, key=compute_distance)[:_MAX_CACHED_COMPILERS]]
    return [ReferenceProposal(overrides) for other in recipes if (overrides := _diff_recipes(recipe, other))]


def _diff_recipes(recipe: Recipe, other: Recipe) -> dict[str, Any]:
    old, new = serialize_toolchain_keys(recipe), serialize_toolchain_keys(other)
    overrides = {key: new.get(key) for key in old | new if old.get(key) != new.get(key)}
    if recipe.run and other.run and recipe.run.cpu != other.run.cpu:
        overrides["run.cpu"] = other.run.cpu
    old_flags = recipe.flags + recipe.added_flags
    if added_flags := [flag for flag in other.flags + other.added_flags if flag not in old_flags]:
        overrides[ADD_FLAGS] = shlex.join(added_flags)
    return (
        overrides
        if serialize_recipe(recipe, ["files", "units"]) == serialize_recipe(other, ["files", "units"])
        else {}
    )


def propose_glibc(recipe: Recipe) -> list[ReferenceProposal]:
    """A failure on musl is usually about what glibc provides, which a laxer standard would only hide."""
    target = get_target(recipe.target)
    is_musl = target.libc == "musl" and recipe.toolchain is None
    counterpart = find_target(target.triple.replace("-musl", "-gnu")) if is_musl else None
    return [ReferenceProposal({"target": counterpart.name})] if counterpart else []


def propose_flags(
    target: ReductionTarget, file: CandidateFile, recipe: Recipe, failing: Compiler | None
) -> list[ReferenceProposal]:
    """Return configurations of the same toolchain. `file.search_flags` tell whether code is generated."""
    present = {" ".join(flag.argv) for flag in file.flags}
    levels = [flag.argv[0] for flag in file.flags if flag.category == "optimization"]
    lower_levels = [level for level in _OPTIMIZATION_LEVELS if levels and level < levels[-1].ljust(3, "1")]
    flags: Sequence[str]
    if file.language == "rust":
        flags = ("-Copt-level=0", "-Copt-level=3") if "--emit=metadata" not in file.search_flags else ()
    elif target.phase == "link":
        flags = (*_LINK_FLAGS, "-O2", "-O0")
    elif target.phase == "run":
        flags = (*(_RUN_FLAGS if file.language != "fortran" else ()), *lower_levels)
    elif "-fsyntax-only" in file.search_flags:
        flags = _list_standards(file, failing)
    else:
        # Jump threading creates the infeasible paths behind most false positives of GCC's flow-based warnings.
        is_warning = any(error.option for error in target.errors)
        flags = (*(["-fno-thread-jumps"] if is_warning and lower_levels else []), *lower_levels)
    proposals = [ReferenceProposal({ADD_FLAGS: flag}) for flag in flags if flag not in present]
    has_cpu = target.phase == "run" and recipe.run and recipe.run.cpu not in (None, "max")
    return [ReferenceProposal({"run.cpu": "max"}), *proposals] if has_cpu else proposals


def _list_standards(file: CandidateFile, failing: Compiler | None) -> list[str]:
    """Omit the default standard if it is in effect. The GNU dialect of a selected ISO standard comes last."""
    standards = _STANDARDS.get(file.language, ())
    if selected := [flag.argv[0] for flag in file.flags if flag.argv[0].startswith("-std=")]:
        return sorted(standards, key=lambda flag: flag == selected[-1].replace("=c", "=gnu"))
    name, (major, *_) = _get_release(failing) if failing else ("", (0,))
    is_ansi = any(flag.argv == ("-ansi",) for flag in file.flags)
    return [
        flag for flag in standards if is_ansi or major not in _DEFAULT_STANDARD_RELEASES.get((name, flag), ())
    ]


def propose_cached_toolchains(
    recipe: Recipe, failing: Compiler, cached: Sequence[CachedToolchain]
) -> list[ReferenceProposal]:
    """Return other compilers for the same target, nearest version first, then other targets."""
    request = catalog.build_request(recipe)
    compilers: dict[Compiler, ReferenceProposal] = {}
    targets: dict[str, ReferenceProposal] = {}
    # Of two toolchains with one compiler, the later wins. One that lacks `packages` serves if the unit needs none.
    for toolchain in sorted(cached, key=lambda item: set(request.packages) <= set(item.request.packages)):
        if not toolchain.request.compiler or not toolchain.version or not _is_substitute(toolchain, request):
            continue
        compiler = Compiler(toolchain.request.compiler.name, toolchain.version)
        if (compiler.name == "rustc") != (failing.name == "rustc"):
            continue
        if toolchain.request.target == request.target:
            if _get_release(compiler) != _get_release(failing):
                compilers[compiler] = ReferenceProposal({"compiler": str(compiler)}, toolchain)
        elif (
            request.compiler
            and compiler.name == failing.name
            and has_prefix(compiler.version, request.compiler.version)
        ):
            targets[toolchain.request.target] = ReferenceProposal(
                {"target": toolchain.request.target}, toolchain
            )

    def compute_distance(compiler: Compiler) -> tuple[object, ...]:
        return compiler.name != failing.name, compute_version_distance(compiler.version, failing.version)

    def compute_target_distance(name: str) -> tuple[object, ...]:
        return (
            get_target(name).architecture != get_target(request.target).architecture,
            name != request.host,
            name,
        )

    nearest_by_release: dict[object, Compiler] = {}
    for compiler in sorted(compilers, key=compute_distance):
        nearest_by_release.setdefault(_get_release(compiler), compiler)
    nearest = list(nearest_by_release.values())
    # If the nearest release fails too, the oldest is the most likely to pass.
    oldest = sorted((compiler for compiler in nearest if compiler.name == failing.name), key=_get_release)[:1]
    selected = list(dict.fromkeys([*nearest[:1], *oldest, *nearest]))[:_MAX_CACHED_COMPILERS]
    return [
        *(compilers[compiler] for compiler in selected),
        *(targets[name] for name in sorted(targets, key=compute_target_distance)[:_MAX_CACHED_TARGETS]),
    ]


def _is_substitute(toolchain: CachedToolchain, request: ToolchainRequest) -> bool:
    other = toolchain.request
    needs = set(request.needs) - ({"qemu"} if other.target == other.host != request.target else set())
    return (
        needs <= set(other.needs)
        and (other.host, other.native, other.cuda) == (request.host, request.native, request.cuda)
        and request.provider in (None, toolchain.provider)
        and request.suite in (None, toolchain.suite)
    )


def _get_release(compiler: Compiler) -> tuple[str, tuple[int, ...]]:
    """Return the family and the part of the version that identifies a feature release."""
    return compiler.name, parse_version(compiler.version)[: 2 if compiler.name == "rustc" else 1]


def propose_downloads(
    target: ReductionTarget, recipe: Recipe, failing: Compiler
) -> Iterator[ReferenceProposal]:
    """Yield other releases of the compiler, only for a kind of failure that depends on the release."""
    texts = [
        text
        for error in target.errors
        for item in (error, *error.notes)
        for text in (item.message, item.option or "")
    ]
    is_missing_include = any(map(_MISSING_INCLUDE.search, texts))
    is_version_dependent = (
        (target.phase == "run" and not target.errors)
        or any(error.kind == "crash" for error in target.errors)
        or any(map(_VERSION_DEPENDENT.search, texts))
    )
    if not (is_missing_include or is_version_dependent):
        return
    available = catalog.list_compiler_versions(catalog.build_request(recipe))
    compilers = sorted(
        {Compiler(failing.name, item.version) for item in available},
        key=lambda item: parse_version(item.version),
    )
    older = [compiler for compiler in compilers if _get_release(compiler) < _get_release(failing)]
    newer = [compiler for compiler in compilers if _get_release(compiler) > _get_release(failing)]
    for compiler in dict.fromkeys([*older[-1:], *(older[:1] if is_missing_include else newer[-1:])]):
        yield ReferenceProposal({"compiler": str(compiler)})
