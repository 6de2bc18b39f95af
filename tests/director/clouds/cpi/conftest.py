from dataclasses import dataclass

import pytest

from director.system import files
from tests.support.cpi_clouds import cpi_rig, group, manifest


@pytest.fixture
def rig(tmp_path):
    with cpi_rig(tmp_path) as rig:
        yield rig


@dataclass
class Vm:
    """What someone who controls it can read there."""

    agent_id: str
    bootstrap: dict
    own: dict


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    """Two running VMs, and one that has been deleted."""
    with cpi_rig(tmp_path_factory.mktemp("deployed")) as rig, rig.director() as director:
        rig.prepare(director)
        director.deploy(manifest(group("app", instances=3)))
        *rig.vms, rig.deleted_vm = (
            Vm(
                instance.agent_id,
                files.read_json(rig.cloud.folder / instance.vm_cid / "settings.json")["env"]["bosh"],
                files.read_json(rig.cloud.root_of(instance.vm_cid) / "bosh/access.json"),
            )
            for instance in director.instances("demo")
        )
        director.delete_vm(rig.deleted_vm.agent_id)
        yield rig
