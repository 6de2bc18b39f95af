"""Named disks, changes in place and snapshots, through a CPI executable."""

import json

import pytest

from planners.errors import DirectorError
from tests.support.command_line import Command
from tests.support.cpi_clouds import cloud_config, cpi_rig, group, manifest
from tests.support.waiting import eventually

DISK_TYPES = [
    {"name": "small", "disk_size": 10},
    {"name": "large", "disk_size": 20},
    {"name": "fast", "disk_size": 10, "cloud_properties": {"type": "ssd"}},
]


def demo(data="small", log="small"):
    return manifest(group("app", persistent_disks=[{"name": "data", "type": data}, {"name": "log", "type": log}]))


def prepared(rig, director):
    rig.prepare(director)
    director.update_cloud_config(cloud_config() | {"disk_types": DISK_TYPES})


@pytest.mark.parametrize("agent", ["own", "bosh-agent"])
def test_named_disks_are_linked_changed_in_place_and_have_snapshots(tmp_path, agent):
    with cpi_rig(tmp_path, agent) as rig, rig.director() as director:
        prepared(rig, director)
        director.deploy(demo())
        [first] = director.instances("demo")
        data, log = (disk["cid"] for disk in first.disks)
        (rig.cloud.folder / log / "data/row").write_text("kept")
        with pytest.raises(DirectorError, match="turn on enable_cpi_resize_disk"):
            director.deploy(demo("large", "fast"))

        switches = {"enable_cpi_resize_disk": True, "enable_cpi_update_disk": True, "snapshots": {"enabled": True}}
        director.update_settings(switches)
        director.deploy(demo("large", "fast"))
        calls = [request["arguments"] for way in ("resize_disk", "update_disk") for request in rig.cloud.requests(way)]
        assert calls == [[data, 20], [log, 10, {"type": "ssd"}]]
        root = rig.cloud.root_of(first.vm_cid)
        if agent == "own":
            assert (root / "instance/disks/log/row").read_text() == "kept"
        else:  # The dummy platform only notes the names, each time that it is told of them.
            assert json.loads((root / "bosh/disk_associations.json").read_text()) == ["data", "log"] * 2
        assert (director.scan("demo"), director.orphaned_disks()) == ([], [])

        taken = director.snapshots("demo")
        assert [(info.disk_name, info.clean, info.orphaned) for info in taken] == [
            ("data", True, False),
            ("log", True, False),
        ]
        assert rig.cloud.requests("snapshot_disk")[0]["arguments"][1]["agent_id"] == first.agent_id
        with pytest.raises(DirectorError, match="attach-disk app/0 DISK-CID --disk-name log"):
            director.restore_snapshot("demo", taken[1].cid)
        director.delete_deployment("demo")
        director.clean_up(all=True)
        assert [*rig.cloud.folder.glob("disk-*"), *rig.cloud.folder.glob("snapshot-*")] == []


def test_a_disk_that_replaces_another_after_its_director_was_killed_is_not_lost(tmp_path):
    with cpi_rig(tmp_path) as rig, rig.director() as director:
        prepared(rig, director)
        director.update_settings({"enable_cpi_update_disk": True})
        [before, after] = (manifest(group("app", persistent_disk_type=name)) for name in ("small", "fast"))
        director.deploy(before)
        [first] = director.instances("demo")
        (rig.cloud.folder / first.disk_cid / "data/row").write_text("kept")

        (rig.folder / "demo.yml").write_text(json.dumps(after))
        rig.cloud.stage_fault("update_disk", until=str(rig.folder / "go"))
        with Command(rig.folder, *rig.flags(), "-n").start("deploy", "demo.yml") as deploying:
            eventually(lambda: rig.cloud.requests("update_disk"))
            eventually(lambda: any(path.read_text() for path in (rig.state / "cpi-calls").glob("*.json")))
            deploying.kill()
        (rig.folder / "go").touch()

        director.deploy(after)
        assert (rig.cloud.root_of(first.vm_cid) / "store/row").read_text() == "kept"
        assert [path.name for path in rig.cloud.folder.glob("disk-*")] == [director.instances("demo")[0].disk_cid]
        assert list((rig.state / "cpi-calls").iterdir()) == []
