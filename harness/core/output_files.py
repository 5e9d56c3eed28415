"""Writes output files. An existing file is replaced only if xrepro wrote it and it is unmodified."""

import fcntl
import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from harness.errors import InvalidInputError

# Maps each file that xrepro wrote in an output directory to its SHA-256.
MANIFEST = ".xrepro-files.json"
# A single output file has no manifest. Its checksum replaces this placeholder, so it is recognised in any clone.
SEAL = "xrepro-seal:" + "0" * 16
_SEAL_PATTERN = re.compile(r"xrepro-seal:[0-9a-f]{16}")
_OUT_HINT = "Choose another --out."


class Executable(msgspec.Struct):
    text: str


class Symlink(msgspec.Struct):
    target: str


# A Path is a file to copy.
Content = str | bytes | Executable | Symlink | Path


def write_sealed(path: Path, text: str, force: bool) -> None:
    """Write `text`, which contains SEAL in a comment or a field, with its checksum filled in."""
    check_sealed(path, force, text)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_file(path, seal_text(text))


def check_sealed(path: Path, force: bool, text: str = "") -> None:
    """Raise InvalidInputError if `write_sealed` would refuse to replace `path`."""
    if path.is_dir():
        raise InvalidInputError(f"Output path {path} is a directory.", "Specify a file.")
    if os.path.lexists(path) and not force:
        existing = "" if path.is_symlink() else path.read_text("utf-8-sig", "replace")
        unsealed, seal_count = _SEAL_PATTERN.subn(SEAL, existing, 1)
        is_unmodified = seal_count and existing == seal_text(unsealed)
        if not is_unmodified and (not text or existing != text):
            raise _make_overwrite_error([str(path)])


def seal_text(text: str) -> str:
    """Replace SEAL in `text` by the checksum."""
    return text.replace(SEAL, f"xrepro-seal:{hashlib.sha256(text.encode()).hexdigest()[:16]}", 1)


def check_output_directory(directory: Path, names: Iterable[str], force: bool) -> None:
    """Raise before a long operation the errors that `write_output_directory` would raise after it."""
    existing = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise InvalidInputError(
            f"Cannot write into {directory}: {existing} is not a writable directory.", _OUT_HINT
        )
    _check_conflicts(directory.resolve(), dict.fromkeys(names, ""), force)


def write_output_directory(
    directory: Path, files: Mapping[str, Content], force: bool, owns: tuple[str, ...] = ()
) -> None:
    """Write all of `files`, or none if one conflicts with an existing file.

    In the subdirectories listed in `owns`, unmodified output of earlier runs that is not in `files` is removed.
    """
    try:
        directory.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InvalidInputError(f"Cannot write into {directory}: {error.strerror}.", _OUT_HINT) from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        directory = directory.resolve()
        checksums = {name: _compute_checksum(content) for name, content in files.items()}
        unmodified = _check_conflicts(directory, checksums, force)
        for name in [name for name in unmodified if name not in files and name.partition("/")[0] in owns]:
            del unmodified[name]
            (directory / name).unlink()
        write_file(directory / MANIFEST, msgspec.json.encode(unmodified | checksums))
        for name, content in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            write_file(directory / name, content)
    finally:
        os.close(descriptor)


def find_unmodified_outputs(directory: Path) -> dict[str, str]:
    """Return the checksums, by relative path, of the files that xrepro wrote in `directory` and that are unmodified.

    Only a directory that contains MANIFEST has any. Other files there are the user's, as after `--out .`.
    """
    try:
        manifest = msgspec.json.decode((directory / MANIFEST).read_bytes(), type=dict[str, str])
    except OSError, msgspec.DecodeError:
        return {}
    directory = directory.resolve()
    return {
        name: checksum
        for name, checksum in manifest.items()
        if _is_inside(directory, name) and _read_checksum(directory / name) == checksum
    }


def _is_inside(directory: Path, name: str) -> bool:
    return "\0" not in name and (directory / name).parent.resolve().is_relative_to(directory)


def _check_conflicts(directory: Path, checksums: Mapping[str, str], force: bool) -> dict[str, str]:
    """Raise InvalidInputError if writing `checksums` would replace a user's file. Return the unmodified outputs."""
    unmodified = find_unmodified_outputs(directory)
    for name in checksums:
        path = directory / name
        if not _is_inside(directory, name) or path.is_dir(follow_symlinks=False):
            raise InvalidInputError(
                f"Cannot write {path}: it is a directory, or a symbolic link leads outside {directory}.",
                _OUT_HINT,
            )
    conflicts = [
        str(directory / name)
        for name, checksum in checksums.items()
        if name not in unmodified and _read_checksum(directory / name) not in (None, checksum)
    ]
    if conflicts and not force:
        raise _make_overwrite_error(conflicts)
    return unmodified


def write_file(path: Path, content: Content) -> None:
    """Replace `path` atomically. A symbolic link at `path` is replaced, not followed."""
    temporary_path = path.with_name(f".xrepro-{os.urandom(6).hex()}")
    try:
        write_file_in_place(temporary_path, content)
        os.replace(temporary_path, path)
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise


def write_file_in_place(path: Path, content: Content) -> None:
    """For a file that no other process uses. This is faster than `write_file`."""
    if isinstance(content, Symlink):
        os.symlink(content.target, path)
        return
    with open(path, "wb") as file:
        file.write(_encode_content(content))
        if isinstance(content, Executable) or (isinstance(content, Path) and content.stat().st_mode & 0o100):
            os.fchmod(file.fileno(), 0o755)


def _encode_content(content: Content) -> bytes:
    if isinstance(content, Path):
        return content.read_bytes()
    if isinstance(content, Symlink):
        return b"link to " + os.fsencode(content.target)
    if isinstance(content, Executable):
        return content.text.encode()
    return content.encode() if isinstance(content, str) else content


def _compute_checksum(content: Content) -> str:
    return hashlib.sha256(_encode_content(content)).hexdigest()


def _read_checksum(path: Path) -> str | None:
    if path.is_symlink():
        return _compute_checksum(Symlink(os.readlink(path)))
    return _compute_checksum(path) if path.is_file() else "special" if path.exists() else None


def _make_overwrite_error(paths: list[str]) -> InvalidInputError:
    listing = ", ".join(paths[:5]) + (f" and {len(paths) - 5} more" if len(paths) > 5 else "")
    return InvalidInputError(
        f"Refusing to replace {listing}: not written by xrepro, or edited since.",
        "Choose another --out, or add --force.",
    )
