"""No job starts on a VM that has come back without its disk, whatever the records say."""

import pytest

from director import DirectorError
from tests.support.invariants import assert_invariants, data_of
from tests.support.sim_director import SimDirector, group, manifest


def version(greeting="v1", size=10):
    return manifest(group("db", properties={"greeting": greeting}, persistent_disk=size))


COMMANDS = {
    "deploy": lambda director: director.deploy(version("v3")),
    "resize": lambda director: director.deploy(version("v2", size=20)),
    "rollback": lambda director: director.rollback("demo"),
    "restart": lambda director: director.restart("demo"),
    "restart alone": lambda director: director.restart("demo", "db/0", converge=False),
    "stop and start": lambda director: (director.stop("demo"), director.start("demo")),
}


@pytest.fixture
def deployed(tmp_path):
    sim = SimDirector(tmp_path)
    with sim.director as director:
        director.deploy(version())
        director.deploy(version("v2"))
        sim.new_calls()
        yield sim


@pytest.mark.parametrize("command", COMMANDS)
def test_the_disk_is_attached_again_before_the_jobs_start(deployed, command):
    data = data_of(deployed)
    deployed.cloud.detach_disk(deployed.instances()["db/0"].disk_cid)

    COMMANDS[command](deployed.director)

    calls = [call["method"] for call in deployed.new_calls("stop", "mount_disk", "start")]
    assert (calls[:2], calls[-1]) == (["stop", "mount_disk"], "start")
    assert_invariants(deployed, data)


@pytest.mark.parametrize("command", COMMANDS)
def test_no_job_starts_if_the_disk_is_gone(deployed, command):
    deployed.cloud.lose_disk(deployed.instances()["db/0"].disk_cid)

    with pytest.raises(DirectorError, match="delete_disk_reference"):
        COMMANDS[command](deployed.director)

    assert deployed.new_calls("start", "create_disk") == []


def test_an_errand_does_not_run_on_an_instance_whose_disk_is_not_mounted(deployed):
    jobs = [{"name": name, "release": "app"} for name in ("node", "check")]
    deployed.director.deploy(manifest(group("db", jobs=jobs, persistent_disk=10)))
    deployed.cloud.detach_disk(deployed.instances()["db/0"].disk_cid)

    with pytest.raises(DirectorError, match=r"(?s)not mounted.*cloud-check"):
        deployed.director.run_errand("demo", "check")

    assert deployed.new_calls("run_errand") == []
