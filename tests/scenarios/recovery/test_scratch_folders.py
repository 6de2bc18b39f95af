"""A backup or a restore that is ended by a signal leaves no secret behind."""

import signal
import subprocess
import sys

import pytest

from director import Director
from director.system.scratch import scratch_folder
from tests.support.environment import ROOT
from tests.support.sim_director import SimDirector

ENDED = """
import signal, sys
from director import Director
from director.operations import backups
verb, state, file, number = sys.argv[1:]
backups._faults = lambda *_: signal.raise_signal(int(number))
getattr(Director(state, cloud="sim"), verb)(file)
"""


@pytest.mark.parametrize("verb", ["backup", "restore"])
def test_a_signal_leaves_nothing_and_the_next_run_clears_up_after_a_kill(tmp_path, monkeypatch, verb):
    sim, place = SimDirector(tmp_path), tmp_path / "place"
    place.mkdir()
    monkeypatch.setenv("TMPDIR", str(place))
    monkeypatch.setattr("tempfile.tempdir", str(place))
    sim.director.backup(file := place / "backup.tgz")
    state = sim.state if verb == "backup" else tmp_path / "new"

    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGKILL):
        assert list(place.iterdir()) == [file]
        command = [sys.executable, "-c", ENDED, verb, state, file, str(int(number))]
        ended = subprocess.run(command, cwd=ROOT, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
        assert ended.returncode == -number

    assert list(place.glob("*/director.db"))
    getattr(Director(state, cloud="sim"), verb)(file)
    assert list(place.iterdir()) == [file]


def test_a_signal_leaves_nothing_of_a_backup_that_was_to_be_encrypted(tmp_path):
    sim = SimDirector(tmp_path)
    program = ENDED.replace("(file)", "(file, passphrase='long enough, surely')")

    ended = subprocess.run([sys.executable, "-c", program, "backup", sim.state, tmp_path / "b", "15"], cwd=ROOT)

    assert ended.returncode == -signal.SIGTERM
    assert list(tmp_path.rglob(".backup-*")) == []


def test_a_folder_in_use_stays_and_so_does_a_users_own(tmp_path):
    (own := tmp_path / "director-releases").mkdir()
    with scratch_folder(tmp_path) as first, scratch_folder(tmp_path) as second:
        assert set(tmp_path.iterdir()) == {own, first, second}
    assert list(tmp_path.iterdir()) == [own]
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
