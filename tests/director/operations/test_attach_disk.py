"""`attach-disk` with a disk that is in no record."""

import pytest

from director import DirectorError
from director.clouds.base import Context
from director.clouds.session import cloud_session
from tests.support.sim_director import SimDirector, group, manifest

WANTED = manifest(group("db", 2, persistent_disk=10))


@pytest.fixture
def deployed(tmp_path):
    sim = SimDirector(tmp_path)
    sim.director.deploy(WANTED)
    return sim


@pytest.mark.parametrize("properties", [None, "copy"])
def test_a_disk_that_was_made_in_the_cloud_is_taken_and_migrated_unless_its_properties_are_copied(deployed, properties):
    director, before = deployed.director, deployed.instances()["db/0"]
    with cloud_session(director._workspace) as session:
        cid = session.run(session.cloud.create_disk(10, {}, before.vm_cid, Context()))
    data = deployed.cloud.disks()[-1].contents

    director.attach_disk("demo", "db/0", cid, disk_properties=properties)

    assert [vm.mounted for vm in deployed.cloud.vms() if vm.cid == before.vm_cid] == [(cid,)]
    assert [orphan.disk.cid for orphan in director.orphaned_disks()] == [before.disk_cid]
    assert director.deploy(WANTED).plan.is_empty is bool(properties)
    after = deployed.instances()["db/0"]
    assert (after.disk_mb, [d.contents for d in deployed.cloud.disks() if d.cid == after.disk_cid]) == (10, [data])


def test_an_unknown_disk_and_that_of_another_instance_are_refused(deployed):
    director, before = deployed.director, deployed.instances()
    with pytest.raises(DirectorError, match="the cloud has no such disk"):
        director.attach_disk("demo", "db/0", "disk-unknown")
    with pytest.raises(DirectorError, match="the records give it to db/1"):
        director.attach_disk("demo", "db/0", before["db/1"].disk_cid)
    with pytest.raises(DirectorError, match="give 'copy'"):
        director.attach_disk("demo", "db/0", "disk-unknown", disk_properties="same")
    assert deployed.instances() == before
