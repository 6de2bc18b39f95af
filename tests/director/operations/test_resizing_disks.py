"""The cloud changes a disk in place where the settings allow it, and otherwise the disk is copied."""

import sqlite3
from contextlib import closing
from unittest.mock import patch

import pytest

from director import DirectorError
from director.clouds.sim.cpi import CPI_METHODS
from tests.support.disks import cids, with_disk_types
from tests.support.invariants import assert_invariants, data_of
from tests.support.sim_director import SimDirector, group, manifest

RESIZE, UPDATE = {"enable_cpi_resize_disk": True}, {"enable_cpi_update_disk": True}
WAYS = ("resize_disk", "update_disk", "migrate_disk")


def demo(disk_type):
    return manifest(group("db", persistent_disk_type=disk_type))


@pytest.fixture
def sim(tmp_path):
    sim = with_disk_types(SimDirector(tmp_path))
    sim.director.deploy(demo("small"))
    sim.new_calls()
    yield sim
    sim.director.close()


def methods(sim, *wanted):
    return [call["method"] for call in sim.new_calls(*wanted)]


@pytest.mark.parametrize(
    ("settings", "disk_type", "flags", "way"),
    [
        ({}, "large", {}, "migrate_disk"),
        (RESIZE | UPDATE, "large", {}, "resize_disk"),
        (RESIZE, "fast", {}, "migrate_disk"),
        (UPDATE, "large", {}, "update_disk"),
        (RESIZE | UPDATE, "fast", {}, "update_disk"),
        (RESIZE | UPDATE, "large", {"recreate_persistent_disks": True}, "migrate_disk"),
    ],
)
def test_the_settings_choose_the_way(sim, settings, disk_type, flags, way):
    data, before = data_of(sim), cids(sim)
    sim.director.update_settings(settings)
    plan = sim.director.deploy(demo(disk_type), **flags).plan

    assert methods(sim, *WAYS) == [way] == [f"{plan['db/0'].disk}_disk"]
    assert (cids(sim) == before) == (way != "migrate_disk") == (not sim.director.orphaned_disks())
    assert_invariants(sim, data)
    assert sim.director.plan(demo(disk_type)).is_empty


def test_a_disk_that_the_cloud_declines_to_change_is_copied(sim):
    data = data_of(sim)
    sim.director.update_settings(RESIZE | UPDATE)
    sim.configure(fail=[{"method": "resize_disk", "error": "NotImplemented"}])
    sim.director.deploy(demo("large"))
    sim.director.deploy(demo("small"))  # The sim cloud shrinks no disk.

    assert methods(sim, "migrate_disk") == ["migrate_disk"] * 2
    assert sim.instances()["db/0"].disk_mb == 10
    assert_invariants(sim, data)


@pytest.mark.parametrize("then", ["large", "small"])
def test_another_error_fails_the_deploy_and_the_next_one_attaches_the_disk_again(sim, then):
    data = data_of(sim)
    sim.director.update_settings(RESIZE)
    sim.configure(fail=[{"method": "resize_disk", "times": 1}])
    with pytest.raises(DirectorError, match="resize_disk failed"):
        sim.director.deploy(demo("large"))
    sim.director.deploy(demo(then))
    assert methods(sim, "migrate_disk") == []
    assert_invariants(sim, data)


@pytest.mark.parametrize("vm", ["delete-create", "create-swap-delete", "none"])
def test_a_new_vm_gets_the_disk_only_once_it_has_changed(sim, vm):
    data, document = data_of(sim), demo("fast")
    sim.director.update_settings(UPDATE)
    if vm == "none":
        sim.director.delete_vm(sim.instances()["db/0"].vm_cid)
    else:
        document["update"]["vm_strategy"] = vm
    sim.director.deploy(document, recreate=True)
    assert methods(sim, "update_disk", "attach_disk") == ["update_disk", "attach_disk"]
    assert_invariants(sim, data)


@pytest.mark.parametrize("keeps_old", [False, True])
def test_a_replacement_is_on_record_before_it_is_attached(sim, keeps_old):
    def update_disk(cpi, cid, size, properties):
        new = cpi.create_disk(size, properties)
        cpi._store.update_disk(new, contents=cpi._store.disk(cid).contents)
        if not keeps_old:
            cpi.delete_disk(cid)
        return new

    data, old = data_of(sim), cids(sim)[""]
    sim.director.update_settings(UPDATE)
    sim.configure(fail=[{"method": "attach_disk", "times": 1}])
    with patch.dict(CPI_METHODS, update_disk=update_disk), pytest.raises(DirectorError, match="attach_disk failed"):
        sim.director.deploy(demo("fast"))
    assert cids(sim)[""] != old

    sim.director.deploy(demo("fast"))
    assert [orphan.disk.cid for orphan in sim.director.orphaned_disks()] == [old] * keeps_old
    assert_invariants(sim, data)


def test_a_disk_of_unknown_size_is_copied_and_never_cut_short(sim):
    sim.director.update_settings(RESIZE | UPDATE)
    sim.director.deploy(manifest(group("db", persistent_disk=500), name="other"))
    large = sim.instances("other")["db/0"].disk_cid
    sim.director.delete_deployment("other")
    with closing(sqlite3.connect(sim.state / "director.db")) as database, database:
        database.execute("DELETE FROM disk WHERE cid = ?", (large,))
    sim.director.attach_disk("demo", "db/0", large)

    sim.director.deploy(demo("small"))

    assert methods(sim, *WAYS) == ["migrate_disk"]
