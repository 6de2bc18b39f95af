"""Kills an import at each moment at which it changes the state folder or its database."""

import signal
import subprocess
import sys

import pytest

from director import Director
from tests.support.bosh_database import BoshDatabase, as_flags
from tests.support.environment import ROOT, require_program

DYING = """
import os, signal, sys
from pkgutil import resolve_name
from director.cli import main

owner, _, name = sys.argv.pop(1).rpartition(".")
publishing, original = [], getattr(resolve_name(owner), name)

def call_and_die(*arguments):
    result = original(*arguments)
    if publishing:
        os.kill(os.getpid(), signal.SIGKILL)
    return result

import director.operations.importing.import_bosh as operation
publish = operation._publish
operation._publish = lambda *arguments, **more: (publishing.append(True), publish(*arguments, **more))
setattr(resolve_name(owner), name, call_and_die)
main()
"""
MOMENTS = [
    "shutil.copyfileobj",
    "models.store.StateFolder.write_keys",
    "models.copying._continue_numbering",
    "director.operations.importing.import_bosh.copy_rows",
]


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_killed_import_leaves_no_state_or_a_whole_one(tmp_path, database, moment):
    require_program("ruby")
    bosh = BoshDatabase()
    manifest, keywords = bosh.deployment(), bosh.write(tmp_path / "bosh")
    flags = ["--state", tmp_path / "state", "--cloud", "sim", *(["--database", database] if database else [])]

    command = [sys.executable, "-c", DYING, moment, *flags, "import-bosh", *as_flags(**keywords)]
    assert subprocess.run(command, cwd=ROOT, check=False).returncode == -signal.SIGKILL

    with Director(tmp_path / "state", database=database, cloud="sim") as director:
        is_committed = bool(database) and moment.endswith("copy_rows")
        assert len(director.instances()) == 4 * is_committed
        if not is_committed:
            director.import_bosh(**keywords)
        assert (director.plan(manifest).changes, director.damaged_blobs()) == ((), [])
