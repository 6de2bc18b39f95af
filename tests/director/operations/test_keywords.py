"""The flags of the command line, as keywords of `Director`."""

import pytest

from director import DirectorError
from tests.support.sim_director import SimDirector, group, manifest


def test_cloud_check_takes_its_flags_as_keywords(tmp_path):
    sim = SimDirector(tmp_path)
    sim.director.deploy(manifest(group("a", 2)))
    sim.cloud.lose_vm(sim.instances()["a/0"].vm_cid)

    def chosen(**keywords):
        return list(sim.director.cloud_check("demo", **keywords).values())

    assert [instance.name for instance in sim.director.instances(failing=True)] == ["a/0"]
    with pytest.raises(DirectorError, match="there is no resolution 'reboot'"):
        chosen(resolution="reboot")
    assert chosen(report=True) == chosen(resolution="reattach_disk") == ["ignore"]
    assert chosen(resolution=["reattach_disk"], auto=True) == ["recreate_vm"]
    sim.cloud.lose_vm(sim.instances()["a/0"].vm_cid)
    assert chosen(resolution="recreate_vm_without_wait") == ["recreate_vm_without_wait"]
