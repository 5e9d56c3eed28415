"""Assembly of packages into a root file system.

Each package is unpacked once, and a root is a tree of hard links to those files. Compilers that share a
sysroot therefore share its download, its unpacking and its disk space.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
lazy import fnmatch

import msgspec

from harness.cache.store import compute_digest, get_store
from harness.compilers.targets import Target
from harness.core.concurrency import parallel_map
from harness.errors import InvalidInputError
from harness.jobs.lockfile import Package, Toolchain
from harness.jobs.model import STATIC_BIN_DIRECTORY, XREPRO_ROOT
from harness.packages.subsets import FileSubset, list_omitted_patterns, list_supersets
lazy from harness.packages.archives import unpack_archive
lazy from harness.packages.download import PARALLEL_DOWNLOADS
lazy from harness.packages.mirrors import fetch_package

MERGED_INTO_USR = ("bin", "sbin", "lib", "lib64")
TOOLCHAIN_FILE_NAME = ".toolchain.json"
WHEEL_DIRECTORIES = ("include", "lib")
# A second copy of a smaller package, for a job that needs all of it, would cost more than its subset saves.
_MIN_SUBSET_PACKAGE_SIZE = 2 << 20


class RootLayout(msgspec.Struct, frozen=True):
    # If two packages contain the same path, the later one takes precedence.
    packages: tuple[Package, ...]
    # The directory for the contents of CUDA wheels.
    wheel_prefix: str = ""
    directories: tuple[str, ...] = ()
    # (path, target) of symbolic links, each created unless a package contains that path.
    links: tuple[tuple[str, str], ...] = ()
    # Recorded in the root as TOOLCHAIN_FILE_NAME. It is not part of the cache key.
    toolchain: Toolchain | None = None
    subset: FileSubset = "all"
    # The programs to take from packages with the role `static`.
    static_programs: tuple[str, ...] = ()


class _CondaFile(msgspec.Struct):
    path: str = msgspec.field(name="_path")
    prefix_placeholder: str | None = None
    file_mode: str = "text"


class _CondaFiles(msgspec.Struct):
    paths: list[_CondaFile]


def get_install_prefix(package: Package, layout: RootLayout) -> str:
    if package.origin == "pypi":
        return layout.wheel_prefix
    return {"root": "", "static": STATIC_BIN_DIRECTORY}.get(package.role, f"{XREPRO_ROOT}/{package.role}")


def assemble_root(layout: RootLayout) -> Path:
    def build(root: Path) -> None:
        packages = [package for package in layout.packages if package.role != "unpacker"]
        largest_first = sorted(packages, key=lambda package: -package.size)
        directories = parallel_map(
            lambda package: _unpack_package(package, layout), largest_first, PARALLEL_DOWNLOADS
        )
        contents = dict(zip(largest_first, directories, strict=True))
        root.mkdir()
        builder = _RootBuilder(str(root))
        for name in MERGED_INTO_USR:
            builder.make_directory(f"/usr/{name}")
            (root / name).symlink_to(f"usr/{name}")
        for package in packages:
            builder.add_package(package, contents[package], get_install_prefix(package, layout))
        for directory in layout.directories:
            builder.make_directory(directory)
        for path, target in layout.links:
            parent, name = os.path.split(path)
            if not os.path.lexists(link := f"{builder.make_directory(parent)}/{name}"):
                os.symlink(target, link)
        if layout.toolchain is not None:
            # Exclusive creation does not follow a link that a package placed at this path.
            with suppress(FileExistsError), open(root / TOOLCHAIN_FILE_NAME, "xb") as file:
                file.write(msgspec.json.encode(layout.toolchain))

    key = compute_digest(
        msgspec.structs.replace(layout, toolchain=None), list_omitted_patterns(layout.subset)
    )
    return get_store().get_or_build("roots", key, build)


def list_static_programs(target: Target) -> tuple[str, ...]:
    return ("busybox", f"qemu-{target.qemu}") if target.qemu else ("busybox",)


def is_package_cached(package: Package, layout: RootLayout) -> bool:
    """Return whether the root of `layout` can use `package` without a download."""
    return (
        package.role == "unpacker"
        or _find_unpacked_package(package, layout, layout.subset) is not None
        or get_store().lease_entry("downloads", package.sha256).exists()
    )


def _compute_unpacked_key(package: Package, layout: RootLayout, subset: FileSubset) -> str:
    if package.role == "static":
        # Without the other package's programs in its key, all targets share one copy of busybox.
        programs = [name for name in layout.static_programs if name.partition("-")[0] in package.name]
        return compute_digest(package.sha256, programs)
    return compute_digest(package.sha256, package.origin, list_omitted_patterns(subset))


def _find_unpacked_package(package: Package, layout: RootLayout, subset: FileSubset) -> Path | None:
    keys = (_compute_unpacked_key(package, layout, superset) for superset in list_supersets(subset))
    return next(filter(Path.exists, (get_store().lease_entry("unpacked", key) for key in keys)), None)


def _unpack_package(package: Package, layout: RootLayout) -> Path:
    is_unpacked_whole = package.size < _MIN_SUBSET_PACKAGE_SIZE or package.origin == "pypi"
    subset: FileSubset = "all" if is_unpacked_whole else layout.subset
    omitted = re.compile("|".join(map(fnmatch.translate, list_omitted_patterns(subset))))

    def is_included(path: str) -> bool:
        name = path.rpartition("/")[2]
        if package.role == "static":
            return name in layout.static_programs and "bin/" in path
        if package.origin == "pypi":
            return re.match(rf"nvidia/[^/]+/({'|'.join(WHEEL_DIRECTORIES)})/", path) is not None
        if package.origin == "conda-forge" and path.startswith("info/"):
            return path == "info/paths.json"
        return not omitted.match(path)

    def build(destination: Path) -> None:
        unpack_archive(fetch_package(package), package.file.rpartition("/")[2], destination, is_included)

    key = _compute_unpacked_key(package, layout, subset)
    return _find_unpacked_package(package, layout, subset) or get_store().get_or_build("unpacked", key, build)


class _RootBuilder:
    def __init__(self, root: str) -> None:
        self.root = root

    def make_directory(self, path: str) -> str:
        """Create the directory `path` in the root, and return its real path on the host."""
        real_path = self.root
        for name in filter(None, path.split("/")):
            real_path = self.enter_directory(real_path, name)
        return real_path

    def enter_directory(self, parent: str, name: str) -> str:
        path = f"{parent}/{name}"
        if os.path.islink(path):
            target = os.readlink(path)
            path = os.path.realpath(self.root + target if target.startswith("/") else path)
            if not path.startswith(f"{self.root}/"):
                raise InvalidInputError(f"A package writes through the link '{name}', which leaves its root.")
        os.makedirs(path, exist_ok=True)
        return path

    def add_package(self, package: Package, contents: Path, prefix: str) -> None:
        destination = self.make_directory(prefix)
        if package.role == "static":
            for directory in (contents / "usr/bin", contents / "bin"):
                if directory.is_dir():
                    self.link_tree(str(directory), destination, {})
        elif package.origin == "pypi":
            for directory in contents.glob("nvidia/*"):
                self.link_tree(str(directory), destination, {})
        else:
            self.link_tree(str(contents), destination, _read_placeholders(contents), prefix)

    def link_tree(
        self, source: str, destination: str, placeholders: dict[str, str], prefix: str = ""
    ) -> None:
        for entry in os.scandir(source):
            path = f"{destination}/{entry.name}"
            if entry.is_dir(follow_symlinks=False):
                self.link_tree(
                    entry.path, self.enter_directory(destination, entry.name), placeholders, prefix
                )
                continue
            if os.path.lexists(path):
                if os.path.isdir(path):
                    continue
                os.unlink(path)
            if entry.path in placeholders and not entry.is_symlink():
                text = Path(entry.path).read_bytes()
                Path(path).write_bytes(text.replace(placeholders[entry.path].encode(), prefix.encode()))
                os.chmod(path, entry.stat().st_mode)
            else:
                os.link(entry.path, path, follow_symlinks=False)


def _read_placeholders(contents: Path) -> dict[str, str]:
    """Return the build prefix in each text file of a conda package. Its binaries locate their prefix at run time."""
    manifest = contents / "info/paths.json"
    if not manifest.is_file():
        return {}
    return {
        f"{contents}/{file.path}": file.prefix_placeholder
        for file in msgspec.json.decode(manifest.read_bytes(), type=_CondaFiles).paths
        if file.prefix_placeholder and file.file_mode == "text"
    }
