"""Debian's signed indexes, and dependency resolution.

Packages are only unpacked into an empty root, so resolution is the transitive closure of Depends. That
requires no apt, and takes a fraction of the time that apt spends on building its caches.
"""

import mmap
import re
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from compression import lzma
from email.utils import parsedate_to_datetime
from functools import lru_cache
from pathlib import Path

from debian.deb822 import Deb822, PkgRelation, Release
lazy from debian.debian_support import Version

from harness.cache.store import DAY, get_store
from harness.errors import PackageNotFoundError, UnavailableError
from harness.jobs.lockfile import Package, PackageRole
from harness.packages.download import download_file, download_from_mirrors
from harness.packages.mirrors import SNAPSHOT_TIME_FORMAT, list_debian_archives
from harness.packages.signatures import read_signed_text
from harness.settings import get_setting

# These are used only by maintainer scripts, which never run here.
_INSTALL_TIME_PACKAGES = {
    "dpkg",
    "debconf",
    "debconf-2.0",
    "adduser",
    "ucf",
    "init-system-helpers",
    "base-files",
}
# Each chunk waits for the GIL, which other threads hold during a resolution.
_COPY_CHUNK_SIZE = 4 << 20
# Scanning an index maps all of it into memory, so only one is scanned at a time.
_scan_lock = threading.Lock()


def get_suite_names() -> list[str]:
    return (get_setting("XREPRO_DEBIAN_SUITES") or "stable oldstable oldoldstable").replace(",", " ").split()


def parse_upstream_version(version: str) -> str:
    match = re.match(r"(?:\d+:)?(\d+(?:\.\d+)*)", version)
    return match[1] if match else "0"


class Suite:
    def __init__(self, name: str) -> None:
        self.name = name
        archives = list_debian_archives()
        self.archive_index, text = get_store().get_or_compute(
            ("InRelease", name, archives), tuple[int, str], self._download_release, DAY / 4
        )
        self.release = Release(text)
        self.codename: str = self.release.get("Codename", name)
        if name not in (self.codename, self.release.get("Suite")):
            raise UnavailableError(f"The mirror served the index of {self.codename} for Debian {name}.")
        expires = self.release.get("Valid-Until")
        if expires and parsedate_to_datetime(expires).timestamp() < time.time():
            raise UnavailableError(
                f"The mirror's index of Debian {name} expired on {expires}.", "Use another suite."
            )
        published = parsedate_to_datetime(self.release["Date"]).timestamp()
        # A stable release reaches the archive, and so its snapshots, some hours after it is signed.
        self.snapshot = time.strftime(
            SNAPSHOT_TIME_FORMAT, time.gmtime(published + (DAY / 8 if expires else 2 * DAY))
        )

    def _download_release(self) -> tuple[int, str]:
        """Return the index of the first archive that serves the suite, and its verified InRelease text."""
        errors = []
        for archive_index, archive in enumerate(list_debian_archives()):
            with get_store().open_scratch_directory() as directory:
                path = directory / "InRelease"
                try:
                    download_file(f"{archive}/dists/{self.name}/InRelease", path, f"Debian {self.name}")
                except UnavailableError as error:
                    errors.append(error)
                    continue
                return archive_index, read_signed_text(path, self.name)
        # After a network error, the suite may still exist.
        if not all(isinstance(error, PackageNotFoundError) for error in errors):
            raise UnavailableError("\n".join(error.message for error in errors))
        raise PackageNotFoundError(f"the mirror has no suite '{self.name}' ({errors[0].message})")

    def load_binary_index(self, architecture: str) -> DebianIndex:
        return self._load_index(f"main/binary-{architecture}/Packages.xz")

    def load_source_index(self) -> DebianIndex:
        return self._load_index("main/source/Sources.xz")

    def _load_index(self, path: str) -> DebianIndex:
        file = self.fetch_index(path, _decompress_in_place)
        with _scan_lock:
            return DebianIndex(_open_paragraph_file(file), self)

    def fetch_index(self, path: str, convert: Callable[[Path], object], key_suffix: str = "") -> Path:
        """Return the cached index `path`. `convert` rewrites the verified download in place."""
        entry = next((entry for entry in self.release["SHA256"] if entry["name"] == path), None)
        if entry is None:
            raise PackageNotFoundError(f"Debian {self.codename} has no {path.split('/')[1]} packages")
        paths = [path]
        if self.release.get("Acquire-By-Hash") == "yes":
            # If the suite was updated after InRelease was read, the older index remains under its hash.
            paths.append(f"{path.rpartition('/')[0]}/by-hash/SHA256/{entry['sha256']}")

        def build(destination: Path) -> None:
            archives = list_debian_archives()[self.archive_index :]
            urls = [f"{archive}/dists/{self.name}/{path}" for archive in archives for path in paths]
            label = f"Debian {self.codename} index"
            download_from_mirrors(urls, destination, label, entry["sha256"], int(entry["size"]))
            convert(destination)

        return get_store().get_or_build("indexes", entry["sha256"] + key_suffix, build)


def open_suite(codename: str | None) -> Suite:
    """Return the suite `codename`, by default the first configured one, reusing an alias such as `stable`."""
    for name in get_suite_names():
        try:
            suite = Suite(name)
        except PackageNotFoundError:
            continue
        if codename in (None, suite.codename, name):
            return suite
    return Suite(codename or "stable")


def _decompress_in_place(file: Path) -> None:
    with lzma.open(file) as stream:
        file.unlink()
        with open(file, "wb") as output:
            shutil.copyfileobj(stream, output, _COPY_CHUNK_SIZE)


class _ParagraphFile:
    """An index file of about 55 MB. Only the offsets of its paragraphs stay in memory."""

    def __init__(self, file: Path) -> None:
        with open(file, "rb") as stream:
            size = file.stat().st_size
            self._data = mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) if size else mmap.mmap(-1, 1)
        self.offsets_by_name: dict[str, tuple[int, ...]] = {}
        for offset in (0, *self._find_match_ends(rb"\n\n(?=Package: )")) if size else ():
            name = self._read_name(offset)
            self.offsets_by_name[name] = (*self.offsets_by_name.get(name, ()), offset)
        self._data.madvise(mmap.MADV_DONTNEED)

    def _find_match_ends(self, pattern: bytes) -> list[int]:
        return [match.end() for match in re.finditer(pattern, self._data)]

    def _read_name(self, offset: int) -> str:
        return self._data[offset + len(b"Package: ") : self._data.find(b"\n", offset)].decode()

    def read_paragraph(self, offset: int) -> str:
        end = self._data.find(b"\n\n", offset)
        return self._data[offset : end if end >= 0 else None].decode(errors="replace")

    def find_packages(self, pattern: bytes) -> list[str]:
        """Return the packages that have a paragraph in which `pattern` matches."""
        with _scan_lock:
            separators = [self._data.rfind(b"\n\n", 0, end) for end in self._find_match_ends(pattern)]
            names = [self._read_name(index + 2 if index >= 0 else 0) for index in separators]
            self._data.madvise(mmap.MADV_DONTNEED)
        return list(dict.fromkeys(names))


_open_paragraph_file = lru_cache(maxsize=4)(_ParagraphFile)


class DebianIndex:
    def __init__(self, file: _ParagraphFile, suite: Suite) -> None:
        self._file = file
        self.suite = suite

    def __contains__(self, name: str) -> bool:
        return name in self._file.offsets_by_name

    def find_names(self, pattern: str) -> list[str]:
        return list(filter(re.compile(pattern).fullmatch, self._file.offsets_by_name))

    def list_entries(self, name: str) -> list[Deb822]:
        """Return the entries of the package `name`, oldest first."""
        offsets = self._file.offsets_by_name.get(name, ())
        entries = [Deb822(self._file.read_paragraph(offset)) for offset in offsets]
        return sorted(entries, key=lambda entry: Version(entry["Version"]))

    def get_entry(self, name: str) -> Deb822:
        if name not in self:
            raise PackageNotFoundError(f"Debian {self.suite.codename} has no package {name}")
        return self.list_entries(name)[-1]

    def get_version(self, name: str) -> str:
        return parse_upstream_version(self.get_entry(name)["Version"])

    def find_by_field(self, field: str, name: str) -> list[str]:
        """Return the packages whose `field` (Provides, Source) lists `name`."""
        return self._file.find_packages(
            rb"\n%b: (?:.*, )?%b(?=[ ,\n])" % (field.encode(), re.escape(name.encode()))
        )

    def get_package(self, name: str, role: PackageRole) -> Package:
        entry = self.get_entry(name)
        file, size, sha256 = entry["Filename"], int(entry["Size"]), entry["SHA256"]
        return Package(name, entry["Version"], "debian", role, file, size, sha256, self.suite.snapshot)

    def resolve_closure(
        self,
        names: Iterable[str],
        role: PackageRole = "root",
        is_included: Callable[[Deb822], bool] = lambda entry: True,
    ) -> list[Package]:
        """Return the packages `names` and their transitive dependencies that `is_included` accepts."""
        selected = dict.fromkeys(names)
        provided = set(_INSTALL_TIME_PACKAGES)
        pending = deque(selected)
        while pending:
            entry = self.get_entry(pending.popleft())
            provided.update(name for name, *_ in _parse_relations(entry, "Provides"))
            for alternatives in _parse_relations(entry, "Pre-Depends", "Depends"):
                if any(name in selected or name in provided for name in alternatives):
                    continue
                candidates = [name for name in alternatives if name in self]
                candidates = candidates or self.find_by_field("Provides", alternatives[0])
                if not candidates:
                    raise PackageNotFoundError(
                        f"{entry['Package']} depends on {alternatives[0]}, which is not in the suite"
                    )
                if is_included(self.get_entry(candidates[0])):
                    selected[candidates[0]] = None
                    pending.append(candidates[0])
                provided.add(alternatives[0])
        return [self.get_package(name, role) for name in sorted(selected)]


def _parse_relations(entry: Deb822, *fields: str) -> list[list[str]]:
    """Return the package names in each group of alternatives of the relationship `fields`."""
    return [
        [relation["name"] for relation in alternatives]
        for field in fields
        if entry.get(field)
        for alternatives in PkgRelation.parse_relations(entry[field])
    ]
