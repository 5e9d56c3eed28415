"""Source archives cannot write outside their directory or fill the disk."""

import random
import zipfile

import pytest
from archive_support import build_tar

from harness.errors import InvalidInputError
from harness.packages import archives
from harness.packages.archives import unpack_archive, unpack_source_archive


@pytest.mark.parametrize(
    "members",
    [
        [("../escaped", "x")],
        [("OUTSIDE/escaped", "x")],
        [("link", "->OUTSIDE"), ("link/escaped", "x")],
        [("link", "->OUTSIDE"), ("link/escaped", "->x")],
        [("link", "->OUTSIDE/original"), ("link", "x")],
        [("hard", "=>OUTSIDE/original")],
        [("link", "->OUTSIDE"), ("hard", "=>link/original")],
    ],
)
def test_archive_member_outside_output_directory_is_rejected(tmp_path, members):
    (tmp_path / "original").write_text("original")
    members = [tuple(text.replace("OUTSIDE", str(tmp_path)) for text in member) for member in members]
    (tmp_path / "archive").write_bytes(build_tar(members))
    with pytest.raises(InvalidInputError, match=r"refused|rejected"):
        unpack_archive(tmp_path / "archive", "a.tar.gz", tmp_path / "output")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["archive", "original", "output"]
    assert ((tmp_path / "original").read_text(), (tmp_path / "original").stat().st_nlink) == ("original", 1)


def test_decompression_bomb_is_rejected_before_writing(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "RATIO_THRESHOLD_BYTES", 1 << 20)
    with (
        zipfile.ZipFile(tmp_path / "bomb", "w", zipfile.ZIP_DEFLATED) as container,
        container.open("0", "w") as zeros,
    ):
        for _ in range(4):
            zeros.write(bytes(1 << 20))
    with pytest.raises(InvalidInputError, match="limit"):
        unpack_archive(tmp_path / "bomb", "bomb.zip", tmp_path / "output")
    assert not any((tmp_path / "output").iterdir())


def test_large_source_archive_is_unpacked_and_checked_in_its_own_interpreter(tmp_path):
    text = random.Random(0).randbytes(2 << 20).hex()
    (tmp_path / "valid").write_bytes(build_tar([("src/a.c", text), ("src/link", "->a.c")]))
    unpack_source_archive(tmp_path / "valid", "a.tar.gz", tmp_path / "output")
    assert (tmp_path / "output/src/link").read_text() == text
    (tmp_path / "invalid").write_bytes(build_tar([("src/a.c", text), ("../escaped", "x")]))
    with pytest.raises(InvalidInputError, match="leaves the work tree"):
        unpack_source_archive(tmp_path / "invalid", "a.tar.gz", tmp_path / "other")
    assert not (tmp_path / "escaped").exists()
