"""Cache keys. Each covers everything that can change what is stored under it."""

import hashlib
import os
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from harness.cache.store import compute_digest
from harness.execution.script import render_job_files
from harness.execution.session import NO_COMMANDS
from harness.execution.tools import get_job_tools
from harness.jobs.model import Job, LocalSource
from harness.settings import get_data_directory
from harness.sources.digests import compute_metadata_digest

# The packages whose code turns a job into commands and a root file system.
_RENDERING_PACKAGES = (
    "buildsystems",
    "compilers",
    "execution",
    "packages",
    "runners",
    "sources",
    "toolchains",
)


def compute_outcome_key(job: Job, runner: str) -> str | None:
    """Return None if the job does not determine what runs: on the host, or in an image with a mutable tag."""
    if runner == "host" or (job.local_toolchain and job.local_toolchain.image):
        return None
    units = tuple(replace(unit, location="") for unit in job.units)
    settings = replace(job, sources={}, units=units, toolchain=None)
    return compute_digest(
        runner, settings, _describe_toolchain(job), _list_source_digests(job), _hash_renderer()
    )


def compute_prepared_key(job: Job) -> str | None:
    """Return the key of the work tree after `patches` and `prepare`, or None if it cannot be cached."""
    inputs = _list_source_digests(job), job.files, job.patches, job.patch_directories
    if not job.prepare:
        # Patches give the same tree with every toolchain.
        return compute_digest(inputs, (get_data_directory("dockerfiles") / "build.sh.j2").read_bytes())
    return _compute_tree_key(replace(job, units=()), inputs)


def compute_build_key(job: Job) -> str | None:
    """Return the key of the work tree after the job's `build`, or None if it cannot be cached."""
    return _compute_tree_key(job, (_list_source_digests(job), job.files, job.build))


def _compute_tree_key(job: Job, inputs: object) -> str | None:
    if job.local_toolchain and job.local_toolchain.image:
        return None
    files = render_job_files(replace(job, run=None), get_job_tools(job), NO_COMMANDS)
    return compute_digest(inputs, _describe_toolchain(job), files)


def _describe_toolchain(job: Job) -> object:
    request, local = job.toolchain.request, job.local_toolchain
    local_digest = compute_metadata_digest(Path(local.path)) if local and local.path else None
    return job.toolchain.packages, request.target, request.native, local, local_digest


def _list_source_digests(job: Job) -> dict[str, str]:
    return {
        directory: source.digest or compute_metadata_digest(Path(source.path))
        if isinstance(source, LocalSource)
        else source.sha256
        for directory, source in job.sources.items()
    }


@cache
def _hash_renderer() -> str:
    """Covers the rendered commands without rendering them, which would require every job's work tree."""
    package_directory = Path(__file__).parents[1]
    roots = [*(package_directory / name for name in _RENDERING_PACKAGES), get_data_directory("dockerfiles")]
    # pathlib would take three times as long, on every run.
    paths = [f"{parent}/{name}" for root in roots for parent, _, names in os.walk(root) for name in names]
    digest = hashlib.sha256()
    for path in sorted(path for path in paths if path.endswith((".py", ".j2"))):
        with open(path, "rb", buffering=0) as file:
            digest.update(file.read())
    return digest.hexdigest()
