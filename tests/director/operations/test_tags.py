"""Changed tags are set on the existing VMs and disks, with no restart."""

import pytest

from director import DirectorError
from director.clouds.client import CloudClient
from planners.views.text import plan_lines
from tests.support.sim_director import SimDirector, group, manifest

RENAMED = group("store", 2, persistent_disk=10, migrated_from=[{"name": "db"}])


def tagged(team):
    return manifest(group("db", 2, persistent_disk=10), tags={"team": team})


@pytest.fixture
def teams(monkeypatch):
    """The team that the cloud was last told of, by the id of a VM or disk."""
    told = {}
    for method in ("set_vm_metadata", "set_disk_metadata"):

        async def spy(client, cid, metadata, context, call=getattr(CloudClient, method)):  # noqa: B008
            await call(client, cid, metadata, context)
            told[cid] = metadata["team"]

        monkeypatch.setattr(CloudClient, method, spy)
    return told


@pytest.fixture
def sim(tmp_path, teams):
    sim = SimDirector(tmp_path)
    sim.director.deploy(tagged("red"))
    sim.new_calls()
    return sim


def by_instance(sim, teams):
    return [{teams[instance.vm_cid], teams[instance.disk_cid]} for instance in sim.instances().values()]


def test_new_tags_are_a_change_that_restarts_nothing(sim, teams):
    plan = sim.director.deploy(tagged("blue")).plan

    assert (plan.is_empty, plan.changes, plan.warnings) == (False, (), ())
    assert "2 to tag" in plan_lines(plan)[0].text
    assert by_instance(sim, teams) == [{"blue"}, {"blue"}]
    assert {call["method"] for call in sim.new_calls()} == {"get_state", "set_vm_metadata", "set_disk_metadata"}
    assert sim.director.plan(tagged("blue")).is_empty


@pytest.mark.parametrize("next_team", ["blue", "red"])
def test_tags_are_owed_until_they_are_set(sim, teams, next_team):
    sim.configure(fail=[{"method": "set_disk_metadata"}])
    with pytest.raises(DirectorError, match="db/"):
        sim.director.deploy(tagged("blue"))
    sim.configure()

    sim.director.deploy(tagged(next_team))

    assert by_instance(sim, teams) == [{next_team}, {next_team}]


def test_a_stopped_instance_gets_them_at_once_and_an_ignored_one_when_it_is_unignored(sim, teams):
    sim.director.stop("demo", "db/0")
    sim.director.ignore("demo", "db/1")
    sim.director.deploy(tagged("blue"))
    assert by_instance(sim, teams) == [{"blue"}, {"red"}]
    assert sim.director.plan(tagged("blue")).is_empty

    sim.director.unignore("demo", "db/1")
    sim.director.deploy(tagged("blue"))
    assert by_instance(sim, teams) == [{"blue"}, {"blue"}]


def test_a_renamed_group_gets_them_and_new_vms_need_no_step(sim, teams):
    sim.director.deploy(tagged("blue") | {"instance_groups": [RENAMED]})
    assert by_instance(sim, teams) == [{"blue"}, {"blue"}]

    assert sim.director.deploy(tagged("green") | {"instance_groups": [RENAMED]}, recreate=True).plan.root.retags == ()
    assert by_instance(sim, teams) == [{"green"}, {"green"}]
