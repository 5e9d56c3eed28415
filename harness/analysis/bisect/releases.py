"""Bisection over compiler and CUDA versions."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from harness.analysis.bisect.attribution import attribute_transition
from harness.analysis.bisect.model import BisectCandidate, Bisection
from harness.analysis.bisect.ordered import OrderedSearch, check_transition
from harness.analysis.bisect.prebuilt import reject_prebuilt_objects
from harness.compilers.detection import Compiler
from harness.core.search import select_checkpoints
from harness.core.versions import compute_version_distance, get_major_version, has_prefix, parse_version
from harness.diagnostics.known_causes import find_introducing_version
from harness.diagnostics.model import Diagnostic, DiagnosticKind
from harness.errors import InvalidInputError, UnavailableError
from harness.execution.trial import Trial
from harness.recipe import values
from harness.recipe.document import Expect
from harness.recipe.model import PROVIDERS, Recipe
from harness.recipe.overrides import apply_overrides
from harness.toolchains import catalog
from harness.toolchains.providers.base import AvailableVersion


def bisect_compilers(search: OrderedSearch, old: str | None, new: str | None) -> Bisection:
    """Find the transition nearest the recipe's compiler, between the optional bounds `old` and `new`."""
    recipe = search.recipe
    if recipe.toolchain or recipe.compiler is None:
        raise InvalidInputError(
            "A local toolchain has only one version.", "Set 'compiler', and add --set toolchain="
        )
    default_family = recipe.compiler.name
    bounds = [
        _parse_bound(
            text,
            lambda text: values.parse_compiler(text if text[0].isalpha() else f"{default_family} {text}"),
        )
        for text in (old, new)
    ]
    family, *other_families = {bound.name for bound in bounds if bound} or {default_family}
    if other_families:
        raise InvalidInputError(
            "--old and --new name different compilers.", "Use `compare` for two compiler families."
        )
    available = list_family_versions(apply_overrides(recipe, {"compiler": family}))
    low, high = (bound.version if bound else "" for bound in bounds)
    versions = _filter_range(
        [entry.version for entry in available], low, high, f"{family} for {recipe.target}"
    )
    in_range = [entry for entry in available if entry.version in versions]
    candidates = {
        entry.version: make_candidate(family, entry) for entry in select_candidate_versions(in_range)
    }
    origin = recipe.compiler.version if family == default_family else None
    if origin is not None and any(has_prefix(version, origin) for version in versions):
        for version in (min(candidates, key=parse_version), max(candidates, key=parse_version)):
            if not has_prefix(version, origin):
                search.executor.prefetch_toolchain(search.create_variant(candidates[version]))
        if recipe.build and not search.reference:
            for candidate in _predict_neighbours(search, candidates):
                search.start_speculative_trial(candidate)
        # The recipe as written represents its version, since its lock may pin another libc or provider.
        baseline = search.reference or search.executor.run_trial(recipe)
        if recipe.build and baseline.verdict == "unavailable" and baseline.outcome:
            # The build itself is misconfigured, and every other version would only repeat it.
            raise UnavailableError(baseline.reason)
        if (resolved := get_compiler_version(baseline)) and resolved in versions:
            origin = resolved
            candidates[origin] = BisectCandidate(f"{family} {origin}", {})
            search.record_trials([candidates[origin]], [baseline])
    return _bisect_versions(search, candidates, origin, bool(low and high) and len(in_range) < len(available))


def bisect_cuda(search: OrderedSearch, old: str | None, new: str | None) -> Bisection:
    """Find the transition nearest the recipe's CUDA version, between the optional bounds `old` and `new`."""
    request = catalog.build_request(search.recipe)
    if not request.cuda and "cuda" not in request.needs:
        raise InvalidInputError("The recipe does not use CUDA.", "Add a 'cuda' version or a .cu unit.")
    low, high = (_parse_bound(text, values.parse_version_prefix) or "" for text in (old, new))
    available = catalog.list_cuda_versions(request)
    versions = _filter_range(available, low, high, "CUDA")
    candidates = {version: BisectCandidate(f"cuda {version}", {"cuda": version}) for version in versions}
    return _bisect_versions(
        search, candidates, request.cuda, bool(low and high) and len(versions) < len(available)
    )


def list_family_versions(recipe: Recipe) -> list[AvailableVersion]:
    """Return the installable versions of the recipe's compiler family, by version and then provider priority."""
    return catalog.list_compiler_versions(catalog.build_request(recipe))


def get_compiler_version(trial: Trial) -> str | None:
    """Return the version as its provider lists it, which may differ from the output of --version."""
    if trial.plan is not None:
        return trial.plan.job.toolchain.version
    return trial.compiler.version if trial.compiler else None


def make_candidate(family: str, entry: AvailableVersion) -> BisectCandidate:
    compiler = f"{family} {entry.version}"
    return BisectCandidate(
        compiler, {"compiler": compiler, "provider": entry.provider, "suite": entry.suite, "builds": None}
    )


def select_candidate_versions(available: Sequence[AvailableVersion]) -> list[AvailableVersion]:
    """Return one entry for each version, from a single provider if one has every major version."""
    major_versions = {get_major_version(entry.version) for entry in available}
    for provider in PROVIDERS:
        entries = [entry for entry in available if entry.provider == provider]
        if {get_major_version(entry.version) for entry in entries} == major_versions and len(entries) > 1:
            available = entries
            break
    first_entries: dict[str, AvailableVersion] = {}
    for entry in available:
        first_entries.setdefault(entry.version, entry)
    return list(first_entries.values())


def _list_expected_errors(recipe: Recipe) -> list[Diagnostic]:
    expect = recipe.expect if isinstance(recipe.expect, Expect) else Expect()
    texts = values.to_string_tuple(expect.error or "")
    kind: DiagnosticKind = "linker" if expect.phase == "link" else "compile"
    return [
        *(Diagnostic(severity="error", kind=kind, message=text) for text in texts),
        *(
            Diagnostic(severity="error", kind=kind, message=item.message or "", option=item.option)
            for item in expect.diagnostics
        ),
    ]


def _predict_neighbours(
    search: OrderedSearch, candidates: dict[str, BisectCandidate]
) -> list[BisectCandidate]:
    """Return the releases around the last documented change behind `expect`.

    Without one, return the release before the recipe's own if that costs only a spare core.
    """
    recipe, errors = search.recipe, _list_expected_errors(search.recipe)
    assert recipe.compiler is not None
    versions = sorted(candidates, key=parse_version)
    compiler = Compiler(recipe.compiler.name, recipe.compiler.version or versions[-1])
    own_major = get_major_version(compiler.version)
    documented = filter(None, (find_introducing_version([error], compiler) for error in errors))
    major = max(documented, default=own_major if search.uses_one_core() else None)
    if major is None:
        return []
    older = [candidates[version] for version in versions if get_major_version(version) < major]
    newer = [candidates[version] for version in versions if major <= get_major_version(version) < own_major]
    return [*older[-1:], *newer[:1]]


def _bisect_versions(
    search: OrderedSearch,
    candidates: dict[str, BisectCandidate],
    origin: str | None,
    requires_transition: bool,
) -> Bisection:
    """Search outwards from the newest version nearest the prefix `origin`, and attribute the transition."""
    versions = sorted(candidates, key=parse_version)
    origin_index = min(
        range(len(versions)),
        key=lambda index: (compute_version_distance(versions[index], origin or ""), -index),
    )
    checkpoints = select_checkpoints(list(map(get_major_version, versions)), origin_index)
    bisection = search.find_transitions([candidates[version] for version in versions], checkpoints)
    reject_prebuilt_objects(search.executor, bisection.old.trial, bisection.new.trial)
    check_transition(bisection, requires_transition)
    if not bisection.has_transition:
        return bisection
    return replace(bisection, attribution=attribute_transition(search.frozen_search or search, bisection))


def _parse_bound[Value](text: str | None, parse: Callable[[str], Value]) -> Value | None:
    try:
        return parse(text.strip()) if text and text.strip() else None
    except ValueError as error:
        raise InvalidInputError(*error.args) from None


def _filter_range(versions: list[str], low: str, high: str, product_name: str) -> list[str]:
    """Return the `versions` from the prefix `low` to the prefix `high`, inclusive; "" is unbounded."""
    if low and high and parse_version(low) > parse_version(high) and not has_prefix(low, high):
        raise InvalidInputError(
            f"--old {low} is newer than --new {high}.",
            "Swap them; the search finds fixes as well as failures.",
        )
    for bound in (low, high):
        if not any(has_prefix(version, bound) for version in versions):
            raise UnavailableError(
                f"No {f'{bound} ' if bound else ''}release of {product_name} is available.",
                f"Listed: {', '.join(dict.fromkeys(versions)) or 'none'}.",
            )
    return [
        version
        for version in versions
        if parse_version(version) >= parse_version(low)
        and (has_prefix(version, high) or parse_version(version) < parse_version(high))
    ]
