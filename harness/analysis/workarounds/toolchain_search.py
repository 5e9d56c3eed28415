"""The search for another compiler or CUDA version with which the unchanged project passes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from harness.analysis.bisect.model import BisectCandidate
from harness.analysis.bisect.nearest import find_nearest_passing_compiler
from harness.analysis.bisect.releases import list_family_versions, make_candidate, select_candidate_versions
from harness.analysis.workarounds.flag_search import freeze_failed_units
from harness.analysis.workarounds.model import Workaround, get_failing_language, has_passed
from harness.analysis.workarounds.requirements import list_missing_files, list_rejected_flags
from harness.analysis.workarounds.verification import Verifier
from harness.core.versions import get_major_version, parse_version
from harness.diagnostics.known_causes import find_introducing_version
from harness.errors import InvalidInputError
from harness.execution.planner import is_toolchain_cached
from harness.execution.trial import Trial
from harness.recipe.overrides import apply_overrides
from harness.toolchains import catalog

# Toolchains to download in search of a passing version, without and with another workaround.
_MAX_DOWNLOADS = 4
_MAX_DOWNLOADS_WITH_ANSWER = 2


class ToolchainSearchResult(NamedTuple):
    workaround: Workaround | None
    # Select a toolchain that passes the failing steps, even if the rest of the build fails with it.
    overrides: Mapping[str, Any]


def search_toolchain_versions(
    verifier: Verifier, failing: Trial, has_answer: bool, may_download: bool
) -> ToolchainSearchResult:
    """`failing` is the trial of `verifier.recipe`. `has_answer` limits the downloads and the builds."""
    if cuda := _search_cuda_versions(verifier, failing, may_download):
        return ToolchainSearchResult(cuda, {"cuda": cuda.cuda})
    compiler = _find_passing_compiler(verifier, failing, has_answer, may_download)
    if compiler is None:
        return ToolchainSearchResult(None, {})
    return ToolchainSearchResult(
        _verify_compiler(verifier, failing, compiler, may_download), compiler.overrides
    )


def _find_passing_compiler(
    verifier: Verifier, failing: Trial, has_answer: bool, may_download: bool
) -> BisectCandidate | None:
    executor, is_suspect = verifier.executor, _can_compiler_be_cause(failing)
    if has_answer and not is_suspect:
        return None
    reference: Trial | None = failing
    if failing.recipe.build and has_answer:
        # A build for every version would cost more than the other workarounds together.
        frozen = freeze_failed_units(executor, failing)
        reference = executor.run_trial(frozen) if frozen else None
    max_downloads = _MAX_DOWNLOADS_WITH_ANSWER if has_answer else _MAX_DOWNLOADS
    if reference and reference.failed:
        download_count = max_downloads if may_download and is_suspect else 0
        if probe := find_nearest_passing_compiler(executor, reference, download_count):
            return probe.candidate
    return _find_release_before_cause(failing)


def _verify_compiler(
    verifier: Verifier, failing: Trial, candidate: BisectCandidate, may_download: bool
) -> Workaround | None:
    recipe = apply_overrides(failing.recipe, candidate.overrides)
    # A provider's compiler need not be able to replace a local toolchain.
    if failing.recipe.toolchain or not (may_download or is_toolchain_cached(recipe)):
        return None
    trial = verifier.executor.run_trial(recipe, fresh=not verifier.is_whole_build)
    workaround = Workaround(
        kind="compiler",
        effect="avoids",
        explanation="the nearest version that passes",
        trial=trial,
        scope="build" if verifier.is_whole_build else "units",
        language=get_failing_language(failing),
        compiler=candidate.value,
    )
    return workaround if has_passed(trial) else None


def _find_release_before_cause(failing: Trial) -> BisectCandidate | None:
    """Return the newest release that precedes every documented change behind the errors."""
    compiler = failing.compiler
    if compiler is None or (major := find_introducing_version(failing.errors, compiler)) is None:
        return None
    try:
        recipe = apply_overrides(failing.recipe, {"toolchain": None, "compiler": compiler.name})
    except InvalidInputError:
        # Only the local toolchain has this target.
        return None
    available = select_candidate_versions(list_family_versions(recipe))
    older = [entry for entry in available if get_major_version(entry.version) < major]
    if not older:
        return None
    candidate = make_candidate(compiler.name, max(older, key=lambda entry: parse_version(entry.version)))
    return BisectCandidate(candidate.value, {"toolchain": None, **candidate.overrides})


def _search_cuda_versions(verifier: Verifier, failing: Trial, may_download: bool) -> Workaround | None:
    """Try the previous release, the last of the previous major version, and the newest."""
    current = failing.plan.job.toolchain.cuda if failing.plan else None
    if current is None:
        return None
    versions = sorted(catalog.list_cuda_versions(catalog.build_request(failing.recipe)), key=parse_version)
    older = [version for version in versions if parse_version(version)[:2] < parse_version(current)[:2]]
    previous_major = [version for version in older if get_major_version(version) < get_major_version(current)]
    newer = [version for version in versions if parse_version(version)[:2] > parse_version(current)[:2]]
    for version in dict.fromkeys([*older[-1:], *previous_major[-1:], *newer[-1:]]):
        recipe = apply_overrides(failing.recipe, {"cuda": version})
        if (may_download or is_toolchain_cached(recipe)) and has_passed(
            trial := verifier.executor.run_trial(recipe, True)
        ):
            return Workaround(
                kind="cuda",
                effect="avoids",
                explanation="a CUDA version that passes",
                trial=trial,
                scope="build" if verifier.is_whole_build else "units",
                language="cuda",
                cuda=version,
            )
    return None


def _can_compiler_be_cause(trial: Trial) -> bool:
    """No version of a compiler has another architecture's options or a library's files, or equates two Rust types."""
    has_foreign_option = any(flag.startswith("-m") and "=" not in flag for flag in list_rejected_flags(trial))
    is_build_script_error = all(
        failure.step.phase in ("configure", "generate") and failure.step.check is None
        for failure in trial.failed
    )
    is_rust_type_error = {error.option for error in trial.errors} == {"E0308"}
    return not (
        has_foreign_option or list_missing_files(trial) or is_build_script_error or is_rust_type_error
    )
