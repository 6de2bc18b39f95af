"""A VM that has outlived its deployment, because the cloud never deletes it."""

import pytest

from director import DirectorError
from tests.support.invariants import stored
from tests.support.sim_director import group, manifest


@pytest.fixture
def stray(sim, monkeypatch):
    """The instance that the VM was of. Its disk is still attached."""
    monkeypatch.setattr("director.clouds.client._FIRST_PAUSE_SECONDS", 0)
    sim.director.deploy(manifest(group("db", persistent_disk=10)))
    instance = sim.instances()["db/0"]
    sim.configure(fail=[{"method": "delete_vm"}, {"method": "detach_disk"}])
    sim.director.delete_deployment("demo", force=True)
    return instance


def test_its_disk_is_free_once_the_cloud_has_detached_it_and_its_address_stays_taken(sim, stray):
    for fail in (["delete_vm", "detach_disk"], ["delete_vm"]):
        with pytest.raises(DirectorError, match="may still be attached"):
            sim.director.rollback("demo")
        sim.configure(fail=[{"method": method} for method in fail])
        with pytest.raises(DirectorError, match=f"delete-vm {stray.vm_cid} --force"):
            sim.director.delete_vm(stray.vm_cid)

    sim.director.rollback("demo")

    back = sim.instances()["db/0"]
    assert back.disk_cid == stray.disk_cid
    assert back.ips != stray.ips


@pytest.mark.parametrize("is_gone", [False, True], ids=["by force", "once the cloud says that it is gone"])
def test_it_is_forgotten_although_every_deletion_fails(sim, stray, is_gone):
    if is_gone:
        sim.cloud.lose_vm(stray.vm_cid)

    sim.director.delete_vm(stray.vm_cid, force=not is_gone)

    assert (sim.director.stray_vms(), stored(sim)[1]) == ([], {})
    assert [orphan.disk.cid for orphan in sim.director.clean_up(all=True, dry_run=True).disks] == [stray.disk_cid]
