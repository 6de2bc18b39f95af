"""What differs between the Pythons that the package allows."""

import os
import re
from pathlib import Path

import pytest

from director.credentials.vars_store import read_store
from director.system.memory_files import memory_file
from models.store import StateFolder
from planners.errors import DirectorError
from tests.support.environment import ROOT

NOBODY = 65534


@pytest.mark.parametrize("read", [lambda path: StateFolder(path).open(), lambda path: read_store(path / "creds.yml")])
def test_a_state_or_a_vars_store_that_may_not_be_read_is_not_taken_for_an_empty_one(tmp_path, monkeypatch, read):
    monkeypatch.setattr(Path, "exists", os.path.exists)  # As it is from Python 3.14 on.
    (tmp_path / "state").mkdir(mode=0)
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        with pytest.raises(DirectorError, match="Permission denied"):
            read(tmp_path / "state")
    finally:
        os.seteuid(user)
        (tmp_path / "state").chmod(0o700)


def test_nothing_calls_what_a_python_built_for_old_systems_lacks():
    lacking = re.compile(r"\b(os|signal)\.(memfd_create|pidfd_\w+)")
    assert [path for path in (ROOT / "director").rglob("*.py") if lacking.search(path.read_text())] == []
    with memory_file(b"key") as file:
        assert (file.read(), os.get_inheritable(file.fileno())) == (b"key", False)
