"""The nearest compiler version with which a failing recipe passes, at the cost of few downloads."""

from harness.analysis.bisect.model import BisectCandidate, Probe
from harness.analysis.bisect.ordered import OrderedSearch
from harness.analysis.bisect.prebuilt import reject_prebuilt_objects
from harness.analysis.bisect.releases import (
    get_compiler_version,
    list_family_versions,
    make_candidate,
    select_candidate_versions,
)
from harness.core.search import ProbeResult, find_boundaries, probe_until_change, select_checkpoints
from harness.core.versions import compute_version_distance, get_major_version, parse_version
from harness.errors import InvalidInputError
from harness.execution.executor import Executor
from harness.execution.planner import is_toolchain_cached
from harness.execution.trial import Trial


def find_nearest_passing_compiler(executor: Executor, failing: Trial, max_downloads: int = 4) -> Probe | None:
    """Return the probe of the passing version nearest the compiler of `failing`; None if none was found.

    Cached toolchains are probed first, and the versions between two failing ones are assumed to fail. At most
    `max_downloads` other toolchains are probed in search of a passing version; a bisection then finds the
    nearest. The returned trial is of the whole recipe, and may be a cache hit. Raise UnavailableError if the
    versions cannot be listed.
    """
    origin = get_compiler_version(failing)
    if failing.recipe.toolchain or failing.compiler is None or origin is None:
        return None
    candidates = {
        entry.version: make_candidate(failing.compiler.name, entry)
        for entry in select_candidate_versions(list_family_versions(failing.recipe))
    }
    candidates[origin] = BisectCandidate(f"{failing.compiler.name} {origin}", {})
    search = OrderedSearch(executor, failing.recipe, reference=failing)
    search.tolerates_later_failures = False
    frozen_search = search.create_frozen_search(is_compile_only=True)
    nearest = _search_nearest(frozen_search or search, candidates, origin, max_downloads)
    if frozen_search and nearest and search.evaluate([nearest]) != [False]:
        nearest = _search_nearest(search, candidates, origin, max_downloads)
    if nearest is None:
        return None
    probe = search.probes[nearest.value]
    try:
        reject_prebuilt_objects(executor, probe.trial, failing)
    except InvalidInputError:
        return None
    return probe


def _search_nearest(
    search: OrderedSearch, candidates: dict[str, BisectCandidate], origin: str, max_downloads: int
) -> BisectCandidate | None:
    versions = sorted(candidates, key=parse_version)
    origin_index = versions.index(origin)

    def evaluate_indexes(indexes: list[int]) -> list[ProbeResult]:
        return [
            index == origin_index or search.evaluate([candidates[versions[index]]])[0] for index in indexes
        ]

    def compute_distance(index: int) -> tuple[tuple[int, ...], int]:
        # On a tie the newer version ranks first, since it may contain a fix.
        return compute_version_distance(versions[index], origin), -index

    def is_cached(index: int) -> bool:
        return index == origin_index or is_toolchain_cached(
            search.create_variant(candidates[versions[index]])
        )

    checkpoints = select_checkpoints(list(map(get_major_version, versions)), origin_index)
    checkpoints.sort(key=compute_distance)
    results = probe_until_change(filter(is_cached, checkpoints), evaluate_indexes)
    passing = [index for index, result in results.items() if result is False]
    failing = [index for index, result in results.items() if result]
    uncached = [
        index
        for index in checkpoints
        if index not in results
        and not min(failing) < index < max(failing)
        and all(compute_distance(index) < compute_distance(other) for other in passing)
    ]
    results |= probe_until_change([origin_index, *uncached[:max_downloads]], evaluate_indexes)
    nearest = min((index for index in results if results[index] is False), key=compute_distance, default=None)
    if nearest is None:
        return None
    low, high = sorted((origin_index, nearest))
    interval = {index: result for index, result in results.items() if low <= index <= high}
    boundaries = find_boundaries(interval, evaluate_indexes)
    return candidates[versions[boundaries[-1].old if nearest < origin_index else boundaries[0].new]]
