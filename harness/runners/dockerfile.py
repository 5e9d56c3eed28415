"""Renders the Dockerfile and the unpack script that rebuild a job's root file system."""

import posixpath
from collections.abc import Mapping

import msgspec

from harness.jobs.model import BUSYBOX, JOB_DIRECTORY, WORK_DIRECTORY, XREPRO_ROOT, ArchiveSource, Job
from harness.packages import rootfs
from harness.packages.subsets import list_omitted_patterns
from harness.runners.templates import render_template
from harness.toolchains.tools import build_root_layout

_UNPACK_FUNCTIONS = {"debian": "deb", "conda-forge": "conda", "pypi": "wheel"}


class Downloads(msgspec.Struct, frozen=True):
    """What an exported Dockerfile downloads. Values are quoted for the Dockerfile."""

    # Build arguments and their default URLs.
    mirrors: dict[str, str]
    # For each snapshot, the build argument of the packages that it holds, and its URL.
    snapshots: dict[str, str]
    urls_by_destination: dict[str, list[str]]


def render_dockerfile(job: Job, base_image: str, tag: str, downloads: Downloads) -> str:
    return render_template(
        "Dockerfile.j2",
        base_image=base_image,
        tag=tag,
        downloads=downloads,
        toolchain_image=job.local_toolchain and job.local_toolchain.image,
        needs_sdk_mount=bool(job.local_toolchain and job.local_toolchain.path),
        xrepro_root=XREPRO_ROOT,
        work_directory=WORK_DIRECTORY,
        job_directory=JOB_DIRECTORY,
        busybox=BUSYBOX,
    )


def render_unpack_script(job: Job, archives: Mapping[str, ArchiveSource]) -> str:
    """`archives` are the sources to unpack, by their directory in the work tree."""
    layout = build_root_layout(msgspec.structs.replace(job, is_interactive=True))
    packages = [
        (
            "static" if package.role == "static" else _UNPACK_FUNCTIONS[package.origin],
            package.sha256,
            posixpath.basename(package.file),
            "/unpacker"
            if package.role == "unpacker"
            else f"/out{rootfs.get_install_prefix(package, layout)}",
        )
        for package in sorted(layout.packages, key=lambda package: package.role != "unpacker")
    ]
    sources = [
        (
            source.sha256,
            source.name if source.package else source.sha256,
            posixpath.normpath(f"/out{WORK_DIRECTORY}/{directory}"),
            source.name,
        )
        for directory, source in archives.items()
    ]
    busybox = next(package for package in layout.packages if package.name == "busybox-static")
    return render_template(
        "unpack.sh.j2",
        top=XREPRO_ROOT,
        busybox={"sha256": busybox.sha256, "file": posixpath.basename(busybox.file)},
        static_programs=layout.static_programs,
        wheel_directories=rootfs.WHEEL_DIRECTORIES,
        merged_into_usr=rootfs.MERGED_INTO_USR,
        omitted_patterns=list_omitted_patterns(layout.subset),
        packages=packages,
        # Unpack each directory before those inside it.
        sources=sorted(sources, key=lambda source: source[2]),
        directories=[f"/out{directory}" for directory in layout.directories],
        links=[(f"/out{path}", target) for path, target in layout.links],
    )
