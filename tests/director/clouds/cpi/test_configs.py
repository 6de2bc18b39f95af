"""CPI configs: which executable a zone's calls go to."""

import json

import pytest

from director import Operator
from director.clouds.base import Context
from director.clouds.stemcells import is_needed, stemcell_copies
from director.operations.uploads import upload_stemcell
from planners.errors import DirectorError
from tests.support.cpi_clouds import cloud_config, group, manifest, script

pytestmark = pytest.mark.slow


def cpi(name, cloud=None, **more):
    return {"name": name, "type": "folder", **({"exec_path": str(cloud.path)} if cloud else {}), **more}


def has_vm(rig, name):
    with rig.session() as session:
        return session.run(session.cloud.has_vm("vm", Context(cpi=name)))


def test_each_zones_vms_and_disks_come_from_its_cpi_which_alone_gets_its_properties(rig):
    east, west = rig.cloud, rig.add_cloud("west", api_version=3)
    cpis = [cpi("east", properties={"key": "east-secret"}), cpi("west", west, properties={"key": "west-secret"})]
    with rig.director() as director:
        director.update_config("cpi", {"cpis": cpis})
        rig.prepare(director, cpis=("east", "west"))
        director.deploy(manifest(group("app", instances=2, azs=["z1", "z2"], persistent_disk=8)))
        by_zone = {instance.az: instance for instance in director.instances("demo")}
        assert (east.vms(), west.vms()) == ([by_zone["z1"].vm_cid], [by_zone["z2"].vm_cid])
        assert (west.folder / by_zone["z2"].disk_cid).exists()

        director.delete_deployment("demo")
        director.clean_up(all=True)

    for cloud, key, version in ((east, "east-secret", 2), (west, "west-secret", 3)):
        assert [path for kind in ("vm", "disk", "stemcell") for path in cloud.folder.glob(f"{kind}-*")] == []
        assert {request["context"]["key"] for request in cloud.requests()} == {key}
        assert {request.get("api_version") for request in cloud.requests()} == {None, version}
    assert not any(b"st-secret" in path.read_bytes() for path in (rig.state / "tasks").glob("*/*"))


@pytest.mark.parametrize(("zone_cpi", "fix"), [("new", "upload-stemcell"), (None, "give its zone a 'cpi'")])
def test_a_vm_whose_cpi_lacks_the_stemcell_is_refused_in_the_plan(rig, zone_cpi, fix):
    with rig.director() as director:
        director.update_config("cpi", {"cpis": [cpi("old")]})
        rig.prepare(director, cpis=("old", "old"))
        director.update_config("cpi", {"cpis": [cpi("old"), cpi("new")]})
        director.update_cloud_config(cloud_config("old", zone_cpi))

        with pytest.raises(DirectorError, match=f"(?s)app/0 needs stemcell folder/1.*{fix}"):
            director.plan(manifest(group("app", azs=["z2"])))


@pytest.mark.parametrize("former", ["old", ""])
def test_what_was_made_under_a_former_name_is_reached_through_migrated_from(rig, former):
    other = rig.add_cloud("other")
    with rig.director() as director:
        director.update_config("cpi", {"cpis": [cpi("new", other, migrated_from=[{"name": former}])]})

    has_vm(rig, former or None)

    assert (len(other.requests("has_vm")), rig.cloud.requests()) == (1, [])


@pytest.mark.parametrize("former", ["old", ""])
def test_a_renamed_cpi_keeps_its_vms_and_its_stemcells(rig, former):
    def actions(count):
        return [change.action for change in director.plan(manifest(group("app", instances=count))).root.instances]

    with rig.director() as director:
        if former:
            director.update_config("cpi", {"cpis": [cpi(former)]})
        rig.prepare(director, cpis=(former, former))
        director.deploy(manifest(group("app")))
        director.update_config("cpi", {"cpis": [cpi("new", migrated_from=[{"name": former}])]})
        assert actions(1) == ["keep"]
        director.update_cloud_config(cloud_config("new", "new"))
        assert actions(2) == ["keep", "create"]

        director.upload_stemcell(rig.stemcell())
        director.deploy(manifest(group("app", text="two")))
        director.restart("demo", "app/0", converge=False)

    assert [len(rig.cloud.requests(method)) for method in ("create_stemcell", "create_vm")] == [1, 1]


@pytest.mark.parametrize("former", ["old", ""])
def test_fixing_a_stemcell_replaces_the_copy_under_a_former_name(rig, former):
    with rig.director() as director, rig.workspace() as workspace:
        if former:
            director.update_config("cpi", {"cpis": [cpi(former)]})
        director.upload_stemcell(rig.stemcell())
        (lost,) = director.stemcells()
        director.update_config("cpi", {"cpis": [cpi("new", migrated_from=[{"name": former}])]})

        upload_stemcell(workspace, Operator(), rig.stemcell(), None, fix=True)

        (fixed,) = director.stemcells()
        copies = {name: copy.cid for (_, name), copy in stemcell_copies(workspace.store).items()}
    assert fixed.cid != lost.cid
    assert copies == {former or None: fixed.cid, "new": fixed.cid}


@pytest.mark.parametrize(
    ("cpis", "cause"),
    [
        ([cpi("b")], "no CPI config has the CPI 'a'"),
        ([cpi("a", properties={"key": "((unset))"})], "variable 'unset' of the CPI 'a' has no value"),
        ([cpi("a"), cpi("b", type="other")], "types folder and other cannot all be"),
    ],
)
def test_no_cpi_is_run_on_a_guess(rig, cpis, cause):
    with rig.director() as director:
        director.update_config("cpi", {"cpis": cpis})

    with pytest.raises(DirectorError, match=cause):
        has_vm(rig, "a")
    assert rig.cloud.requests() == []


@pytest.mark.parametrize(
    ("cpis", "cause"),
    [
        (None, "needs 'cpis'"),
        ({"a": {}}, "'cpis' must be a list"),
        ([{"type": "folder"}], "needs a 'name'"),
        ([cpi("a", type="../x")], "must be a word"),
        ([cpi("a", exec_path="bin/cpi")], "must be an absolute path"),
        ([cpi("a", properties=[])] * 2, "two CPIs are named 'a'"),
        ([cpi("a", properties="text")], "must be a mapping"),
        ([cpi("a", migrated_from=["b"])], "list of mappings with a 'name'"),
    ],
)
def test_a_faulty_config_is_refused_and_the_stored_one_stays(rig, cpis, cause):
    with rig.director() as director:
        director.update_config("cpi", {"cpis": [cpi("good")]})
        before = director.configs()

        with pytest.raises(DirectorError, match=cause):
            director.update_config("cpi", {} if cpis is None else {"cpis": cpis})

        assert director.configs() == before


def test_a_cpi_that_has_left_the_config_stops_only_what_needs_it(rig):
    with rig.director() as director:
        director.update_config("cpi", {"cpis": [cpi("east"), cpi("west")]})
        rig.prepare(director, cpis=("east", "west"))
        director.deploy(manifest(group("app", azs=["z2"])))
        director.update_config("cpi", {"cpis": [cpi("east")]})

        assert len(director.plan(manifest(group("app"), name="other")).root.instances) == 1
        with pytest.raises(DirectorError, match="app/0: no CPI config has the CPI 'west'"):
            director.plan(manifest(group("app", azs=["z1"])))


def test_a_stemcell_is_needed_only_while_a_cpi_that_may_take_it_lacks_it(rig):
    with rig.director() as director, rig.workspace() as workspace:

        def needed_with(*cpis):
            director.update_config("cpi", {"cpis": list(cpis)})
            return is_needed(workspace, "folder", "1")

        assert needed_with(cpi("a"))
        director.upload_stemcell(rig.stemcell())
        assert not needed_with(cpi("a"))
        assert not needed_with(cpi("b", migrated_from=[{"name": "a"}]))

        choosy = rig.add_cloud("choosy")
        info = {"result": {"stemcell_formats": ["other"], "api_version": 2}, "error": None, "log": ""}
        script(choosy.path, f"cat >/dev/null; echo '{json.dumps(info)}'")
        assert needed_with(cpi("a"), cpi("choosy", choosy))
        director.upload_stemcell(rig.stemcell())
        assert not is_needed(workspace, "folder", "1")
        assert is_needed(workspace, "folder", "2")
