"""A file that is replaced is whole and private, or stays as it was."""

import pytest

from models.files import atomic_write, write_private


def test_a_replaced_file_is_private(tmp_path):
    file = tmp_path / "key"
    file.write_text("old")
    file.chmod(0o644)
    write_private(file, "néw")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == ("néw".encode(), 0o600)
    assert list(tmp_path.iterdir()) == [file]


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    def fail_halfway():
        with atomic_write(file) as stream:
            stream.write(b"half")
            raise OSError("no space left")

    file = tmp_path / "key"
    file.write_text("old")
    with pytest.raises(OSError, match="no space"):
        fail_halfway()
    assert {path: path.read_text() for path in tmp_path.iterdir()} == {file: "old"}
