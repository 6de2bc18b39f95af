import gzip
import os
import random
import stat
import tarfile

import pytest

from director.artifacts import archives
from director.artifacts.archives import Tarball, extract, pack
from planners.errors import DirectorError
from tests.support.tarballs import hard_link, special, symlink, tarball

NOISE = random.Random(0).randbytes(20_000)
GOOD = {"one": NOISE, "two": "2"}
PLAIN = tarball(GOOD, gzipped=False)
SECOND_HEADER = 512 + 20_480

ESCAPES = {
    "parent": [("../outside/victim", "x")],
    "parent inside a path": [("a/../../outside/victim", "x")],
    "through a symlink": [("door", symlink("../outside")), ("door/victim", "x")],
    "through a respelled symlink": [("./a//door", symlink("../../outside")), ("a/./door/victim", "x")],
    "onto a symlink": [("door", symlink("../outside/victim")), ("door", "x")],
    "folder onto a symlink": [("door", symlink("../outside")), ("door", special(tarfile.DIRTYPE))],
    "symlink as the root": [(".", symlink("../outside")), ("victim", "x")],
    "hard link to outside": [("door", hard_link("../outside/victim")), ("door", "x")],
    "hard link through a symlink": [("door", symlink("../outside")), ("copy", hard_link("door/victim"))],
    "hard link to a symlink": [("a", "x"), ("a", symlink("../outside/victim")), ("copy", hard_link("a"))],
    "device": [("null", special(tarfile.CHRTYPE))],
    "pipe": [("pipe", special(tarfile.FIFOTYPE))],
}

DAMAGE = {
    "empty": b"",
    "text": b"<html>Not found</html>" * 50,
    "gzip of text": gzip.compress(b"hello" * 500),
    "cut in the middle": tarball(GOOD)[:9000],
    "cut in the checksum": tarball(GOOD)[:-3],
    "wrong checksum": tarball(GOOD)[:-8] + bytes(8),
    "plain, cut in a file": PLAIN[:9000],
    "plain, cut between files": PLAIN[:SECOND_HEADER],
    "bad second header": gzip.compress(PLAIN[:SECOND_HEADER] + b"?" * 512 + PLAIN[SECOND_HEADER + 512 :]),
    "huge extended header": tarball({"x" * 2**21: ""}),
}


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "archive.tgz"


@pytest.fixture
def victim(tmp_path):
    (tmp_path / "outside").mkdir()
    path = tmp_path / "outside/victim"
    path.write_text("untouched")
    return path


def test_a_packed_folder_comes_back_with_its_modes_symlinks_and_times(tmp_path, archive):
    source = tmp_path / "source"
    (source / "bin/empty").mkdir(parents=True)
    script = source / "bin" / ("é" * 90)
    script.write_bytes(NOISE * 100)
    script.chmod(0o750)
    os.utime(script, (1_500_000_000, 1_500_000_000))
    (source / "libs").symlink_to("../elsewhere")
    os.mkfifo(source / "pipe")

    pack(source, archive)
    extract(archive, tmp_path / "target")

    copy = tmp_path / "target/bin" / script.name
    assert copy.read_bytes() == NOISE * 100
    assert (stat.S_IMODE(copy.stat().st_mode), copy.stat().st_mtime) == (0o750, 1_500_000_000)
    assert str((tmp_path / "target/libs").readlink()) == "../elsewhere"
    assert set(archives.list_folder(tmp_path / "target")) == {"bin", "bin/empty", f"bin/{script.name}", "libs"}


def test_an_empty_folder_packs_and_unpacks(tmp_path, archive):
    (tmp_path / "source").mkdir()
    pack(tmp_path / "source", archive)
    extract(archive, tmp_path / "target")
    assert list((tmp_path / "target").iterdir()) == []


@pytest.mark.parametrize("gzipped", [False, True])
def test_a_hard_link_within_the_archive_is_a_second_name(tmp_path, archive, gzipped):
    archive.write_bytes(tarball({"./a": "text", "./sub/b": hard_link("./a")}, gzipped))
    extract(archive, tmp_path / "target")
    assert (tmp_path / "target/sub/b").read_text() == "text"
    assert Tarball(archive, "it").read(lambda _: True) == {"a": b"text", "sub/b": b"text"}


@pytest.mark.parametrize("case", ESCAPES)
def test_an_archive_that_escapes_its_folder_is_refused(tmp_path, archive, victim, case):
    archive.write_bytes(tarball(ESCAPES[case]))
    with pytest.raises(DirectorError, match=r"archive\.tgz is refused"):
        extract(archive, tmp_path / "target")
    with pytest.raises(DirectorError, match="is refused"):
        Tarball(archive, "it").check()
    assert (victim.read_text(), victim.stat().st_nlink) == ("untouched", 1)


def test_an_absolute_path_is_refused(tmp_path, archive, victim):
    archive.write_bytes(tarball({str(victim): "x"}))
    with pytest.raises(DirectorError, match="escapes its folder"):
        extract(archive, tmp_path / "target")
    assert victim.read_text() == "untouched"


def test_a_symlink_left_by_an_earlier_archive_is_not_followed(tmp_path, archive, victim):
    archive.write_bytes(tarball({"door": symlink("../outside"), "file": symlink(str(victim))}))
    extract(archive, tmp_path / "target")
    archive.write_bytes(tarball({"file": "x", "door/victim": "x"}))
    with pytest.raises(DirectorError, match="through a symlink"):
        extract(archive, tmp_path / "target")
    assert victim.read_text() == "untouched"


@pytest.mark.parametrize("case", DAMAGE)
def test_a_damaged_archive_is_named(tmp_path, archive, case):
    archive.write_bytes(DAMAGE[case])
    with pytest.raises(DirectorError, match=r"archive\.tgz is not a gzipped tar file, or is damaged or cut short"):
        extract(archive, tmp_path / "target")
    with pytest.raises(DirectorError, match="damaged"):
        Tarball(archive, "it").check()


def test_only_so_much_is_read_into_memory(archive, monkeypatch):
    monkeypatch.setattr(archives, "MOST_BYTES_IN_MEMORY", 10_000)
    archive.write_bytes(tarball(GOOD))
    assert Tarball(archive, "it").read(lambda name: name == "two") == {"two": b"2"}
    with pytest.raises(DirectorError, match="'one' takes it over"):
        Tarball(archive, "it").read(lambda _: True)
