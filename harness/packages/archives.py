"""Extraction of untrusted archives.

tarfile's extraction filters resolve every path again, which triples the time for a toolchain. This module
creates symbolic links last instead, so no member can be written through one.
"""

import calendar
import os
import posixpath
import shutil
import stat
import tarfile
import zipfile
from collections.abc import Callable
from compression import lzma, zlib, zstd
from pathlib import Path
from typing import IO
lazy from concurrent.futures import InterpreterPoolExecutor

lazy from debian.arfile import ArFile

from harness.errors import InvalidInputError

MAX_BYTES = 16 << 30
MAX_FILES = 1_000_000
# The compression ratio limit applies above RATIO_THRESHOLD_BYTES. Generated source code reaches about 60.
MAX_RATIO = 200
RATIO_THRESHOLD_BYTES = 512 << 20
_BUFFER_SIZE = 1 << 20
# Starting an interpreter takes 50 ms, which the extraction of a smaller archive would not regain.
_MIN_ISOLATED_SIZE = 1 << 20
_DECOMPRESSORS = {".zst": zstd.ZstdFile, ".xz": lzma.LZMAFile}

MemberFilter = Callable[[str], bool]


def unpack_archive(
    archive: Path, name: str, destination: Path, is_included: MemberFilter = lambda path: True
) -> None:
    """Extract the members that `is_included` accepts. A file that is not an archive is copied as `name`."""
    destination.mkdir()
    extractor = _Extractor(name, str(destination), is_included, archive.stat().st_size)
    try:
        if name.endswith(".conda"):
            _unpack_conda(archive, extractor)
        elif name.endswith(".deb"):
            _unpack_deb(archive, extractor)
        elif tarfile.is_tarfile(archive):
            with tarfile.open(archive) as tar:
                extractor.add_tar(tar)
        elif zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as container:
                extractor.add_zip(container)
        else:
            shutil.copyfile(archive, destination / name)
        extractor.create_symlinks()
    except (
        tarfile.TarError,
        zipfile.BadZipFile,
        lzma.LZMAError,
        zlib.error,
        zstd.ZstdError,
        EOFError,
    ) as error:
        raise InvalidInputError(f"{name} is a damaged archive: {error}") from None
    except (FileExistsError, FileNotFoundError, NotADirectoryError, IsADirectoryError) as error:
        path = os.path.relpath(error.filename2 or error.filename, destination)
        raise InvalidInputError(f"{name} is refused: '{path}' conflicts with a link or file in it.") from None


def unpack_source_archive(archive: Path, name: str, destination: Path) -> None:
    """Source code is many small files, so a large archive gets an interpreter with its own GIL."""
    if archive.stat().st_size < _MIN_ISOLATED_SIZE:
        return unpack_archive(archive, name, destination)
    with InterpreterPoolExecutor(1) as pool:
        return pool.submit(unpack_archive, archive, name, destination).result()


def _unpack_conda(archive: Path, extractor: _Extractor) -> None:
    with zipfile.ZipFile(archive) as container:
        for part in container.namelist():
            if part.endswith(".tar.zst"):
                with container.open(part) as stream:
                    extractor.add_stream(stream, part)


def _unpack_deb(archive: Path, extractor: _Extractor) -> None:
    with open(archive, "rb") as file:
        for part in ArFile(fileobj=file).getmembers():
            if part.name.startswith("data.tar"):
                extractor.add_stream(part, part.name)  # type: ignore[arg-type]


def _get_zip_mtime(member: zipfile.ZipInfo) -> int | None:
    try:
        return calendar.timegm(member.date_time)
    except ValueError:
        return None


class _Extractor:
    def __init__(self, name: str, root_directory: str, is_included: MemberFilter, packed_size: int) -> None:
        self.name = name
        self.root_directory = root_directory
        self.is_included = is_included
        self.max_bytes = min(MAX_BYTES, max(RATIO_THRESHOLD_BYTES, packed_size * MAX_RATIO))
        self.byte_count = 0
        self.file_count = 0
        self.directories = {""}
        self.links: dict[str, str] = {}

    def add_stream(self, stream: IO[bytes], name: str) -> None:
        decompressor = _DECOMPRESSORS.get(posixpath.splitext(name)[1])
        # These decompressors seek forward by reading, which avoids the copies that tarfile's stream mode makes.
        with tarfile.open(
            fileobj=decompressor(stream) if decompressor else stream, mode="r:" if decompressor else "r|*"
        ) as tar:
            self.add_tar(tar)

    def add_tar(self, tar: tarfile.TarFile) -> None:
        while (member := tar.next()) is not None:
            path = self.validate_member(member.name, member.size)
            if path is None:
                continue
            if member.isreg():
                content = tar.extractfile(member) if member.issparse() else tar.fileobj
                if not member.issparse():
                    tar.fileobj.seek(member.offset_data)
                self.write_file(path, content, member.size, member.mode, member.mtime)  # type: ignore[arg-type]
            elif member.isdir():
                self.make_directory(path)
            elif member.issym():
                self.links[path] = member.linkname
            elif member.islnk() and (original := self.validate_member(member.linkname, 0)) not in (
                None,
                path,
            ):
                self.make_directory(posixpath.dirname(path))
                os.link(f"{self.root_directory}/{original}", f"{self.root_directory}/{path}")

    def add_zip(self, container: zipfile.ZipFile) -> None:
        for member in container.infolist():
            path = self.validate_member(member.filename, member.file_size)
            mode = member.external_attr >> 16
            if path is None:
                continue
            if member.is_dir():
                self.make_directory(path)
                continue
            with container.open(member) as content:
                if stat.S_ISLNK(mode):
                    self.links[path] = os.fsdecode(content.read(4096))
                else:
                    self.write_file(path, content, member.file_size, mode, _get_zip_mtime(member))

    def validate_member(self, member: str, size: int) -> str | None:
        path = posixpath.normpath(member)
        if path.startswith(("/", "../")) or path == "..":
            raise InvalidInputError(f"{self.name} is refused: its member '{member}' leaves the work tree.")
        self.byte_count += size
        self.file_count += 1
        if self.byte_count > self.max_bytes or self.file_count > MAX_FILES:
            limits = f"{self.max_bytes >> 20} MiB or {MAX_FILES:,} files"
            raise InvalidInputError(f"{self.name} is refused: it unpacks to more than the limit of {limits}.")
        return path if path != "." and self.is_included(path) else None

    def make_directory(self, path: str) -> None:
        if path not in self.directories:
            self.make_directory(posixpath.dirname(path))
            os.mkdir(f"{self.root_directory}/{path}")
            self.directories.add(path)

    def write_file(self, path: str, content: IO[bytes], size: int, mode: int, mtime: float | None) -> None:
        self.make_directory(posixpath.dirname(path))
        permissions = 0o755 if mode & 0o100 else 0o644
        # A file object would make three more system calls for each member.
        descriptor = os.open(
            f"{self.root_directory}/{path}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, permissions
        )
        try:
            while size > 0:
                chunk = content.read(min(size, _BUFFER_SIZE))
                if not chunk:
                    raise EOFError(f"'{path}' is truncated")
                size -= len(chunk)
                while chunk:
                    chunk = chunk[os.write(descriptor, chunk) :]
            if mtime is not None:
                # Automake's rules regenerate files if the order of modification times changes.
                os.utime(descriptor, (mtime, mtime))
        finally:
            os.close(descriptor)

    def create_symlinks(self) -> None:
        for path in self.links:
            self.make_directory(posixpath.dirname(path))
        for path, target in self.links.items():
            os.symlink(target, f"{self.root_directory}/{path}")
