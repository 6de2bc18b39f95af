import hashlib
import os

import pytest

from director.system import passphrases
from director.system.passphrases import decrypt_file, encrypt_file
from tests.support.command_line import Command
from tests.support.sim_cli import SimCli
from tests.support.sim_director import group, manifest

PASSPHRASE = "caf\u00e9 au lait, please\n"


@pytest.fixture(autouse=True)
def cheap_scrypt(monkeypatch):
    real = hashlib.scrypt
    monkeypatch.setattr(hashlib, "scrypt", lambda secret, **options: real(secret, **options | {"n": 16}))


@pytest.fixture
def cli(tmp_path):
    cli = SimCli(tmp_path)
    cli.deploy(manifest(group("web")))
    cli("backup", "b", "--passphrase-stdin", stdin=PASSPHRASE)
    return cli


@pytest.mark.parametrize("typed", [PASSPHRASE, "cafe\u0301 au lait, please\r\n", PASSPHRASE.strip()])
def test_it_is_restored_with_its_passphrase_however_that_is_typed(cli, typed):
    other = Command(cli.folder, "--state", "other")

    other("restore", "b", "--passphrase-stdin", stdin=typed)

    assert other.json("instances") == cli.json("instances")
    assert (cli.folder / "b").stat().st_mode & 0o777 == 0o600
    assert not [*cli.folder.glob(".backup-*"), *cli.state.glob(".backup-*")]


@pytest.mark.parametrize(
    ("flags", "typed", "cause"),
    [([], "", "give its passphrase"), (["--passphrase-stdin"], "another one\n", "passphrase is wrong")],
)
def test_without_it_nothing_is_restored(cli, flags, typed, cause):
    assert cause in Command(cli.folder, "--state", "other")("restore", "b", *flags, stdin=typed, status=1).err
    assert not (cli.folder / "other").exists()


def test_it_is_replaced_only_by_another_that_is_encrypted(cli):
    before = (cli.folder / "b").read_bytes()

    assert "is encrypted" in cli("backup", "b", status=1).err
    assert "at least 12" in cli("backup", "b", "--passphrase-stdin", stdin="", status=2).err
    assert (cli.folder / "b").read_bytes() == before

    cli("backup", "b", "--passphrase-stdin", stdin=PASSPHRASE)
    assert (cli.folder / "b").read_bytes() != before


@pytest.mark.parametrize("size", [0, 63, 64, 65, 192])
def test_a_file_comes_back_only_if_it_is_whole(tmp_path, monkeypatch, size):
    monkeypatch.setattr(passphrases, "_CHUNK_BYTES", 64)
    plain, sealed, opened = (tmp_path / name for name in "abc")
    plain.write_bytes(os.urandom(size))
    whole = encrypt_file(plain, sealed, PASSPHRASE).read_bytes()

    assert decrypt_file(sealed, opened, PASSPHRASE).read_bytes() == plain.read_bytes()
    for damaged in [whole + b"x", *(whole[:end] for end in range(len(whole)))]:
        sealed.write_bytes(damaged)
        assert decrypt_file(sealed, opened, PASSPHRASE) is None
