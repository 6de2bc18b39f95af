import os
import shutil

import pytest

from director.clouds.base import CpiError
from director.clouds.container import host
from tests.support.command_line import Command
from tests.support.environment import ROOT
from tests.support.local_vms import script


@pytest.fixture
def bare_host(tmp_path, monkeypatch):
    """The folder with all the programs of a host whose user is not root and has no subordinate ids."""
    (programs := tmp_path / "bin").mkdir()
    for name in ("nsenter", "tar", "ip"):
        (programs / name).symlink_to(shutil.which("true"))
    (programs / "unshare").write_text(script("exit 1"))
    (programs / "unshare").chmod(0o755)
    (tmp_path / "ids").write_text("# taken\nother:100000:65536\n4321:300000:1000\n")
    monkeypatch.setattr(host, "environment", lambda: {"PATH": str(programs)})
    monkeypatch.setattr(host, "_ID_FILES", (tmp_path / "ids", tmp_path / "ids"))
    monkeypatch.setattr(os, "geteuid", lambda: 4321)
    return programs


def test_one_message_names_all_that_is_missing_and_its_cure(bare_host):
    with pytest.raises(CpiError) as caught:
        host.check_host(needs_image=lambda: True)
    assert str(caught.value).endswith(
        "runc, newuidmap, newgidmap, mmdebstrap; 65536 subordinate ids for 4321; user namespaces"
    )
    assert "sudo apt-get install mmdebstrap runc uidmap" in caught.value.fix
    assert "sudo usermod --add-subuids 301000-366535 --add-subgids 301000-366535 4321" in caught.value.fix
    assert "sudo sysctl -w" in caught.value.fix


def test_the_first_range_that_is_large_enough_is_used(bare_host, tmp_path):
    (tmp_path / "ids").write_text("4321:300000:1000\nother:100000:65536\n4321:400000:65536\n")
    assert host.subordinate_ids() == host.SubordinateIds(400000, 400000)


def test_a_deploy_on_such_a_host_gives_that_message_once_and_records_no_deployment(bare_host, tmp_path):
    command = Command(tmp_path, "-n", "--cloud", "container")
    refused = command("deploy", ROOT / "fixtures/counter/manifest.yml", status=1)
    assert refused.err.count("sudo apt-get install") == 1
    assert command.json("deployments") == []
