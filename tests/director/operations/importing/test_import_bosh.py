"""Imports a made-up BOSH director: healthy, interrupted, or with something that cannot be taken."""

import json
import subprocess
from hashlib import sha1

import pytest
import yaml

from director import Director
from director.workspace import Workspace
from planners.errors import DirectorError
from tests.support.adopted_director import AdoptedDirector, touched
from tests.support.bosh_database import DIRECTOR_UUID, WHEN, BoshDatabase, as_flags
from tests.support.command_line import Command
from tests.support.config_servers import credhub
from tests.support.environment import require_program
from tests.support.invariants import assert_invariants, assert_no_data_lost, data_of, stored
from tests.support.postgres import fresh_database
from tests.support.tarballs import tarball


@pytest.fixture
def bosh():
    require_program("ruby")
    bosh = BoshDatabase()
    bosh.manifest = bosh.deployment()
    return bosh


@pytest.fixture
def adopt(tmp_path):
    opened = []

    def adopt(bosh, database=None, **more):
        opened.append(AdoptedDirector(tmp_path, bosh.write(tmp_path / "bosh") | more, bosh.cloud(), database))
        return opened[-1]

    yield adopt
    for sim in opened:
        sim.director.close()


def test_a_deploy_after_the_import_changes_nothing_and_later_ones_work(bosh, adopt, database):
    sim = adopt(bosh, database)
    data = data_of(sim)
    assert (sim.result.uuid, sim.result.reproduced, sim.result.warnings) == (DIRECTOR_UUID, 4, [])
    assert yaml.safe_load(sim.director.manifest("demo")) == bosh.manifest

    plan = sim.director.deploy(bosh.manifest).plan
    assert (plan.changes, plan.builds, plan.root.stores) == ((), (), ())

    bosh.manifest["instance_groups"][0] |= {"instances": 4, "persistent_disk": 128}
    sim.director.deploy(bosh.manifest)
    sim.director.recreate("demo", converge=False)
    assert_invariants(sim, data)
    assert sim.director.update_config("runtime", {"tags": {}}).config.id == 2


def test_an_import_into_the_sim_cloud_can_be_rehearsed_on(bosh, tmp_path):
    bosh.instance("store/1")["state"] = "stopped"
    bosh.add("snapshots", persistent_disk_id=1, snapshot_cid="of-disk", created_at=WHEN)
    sim = AdoptedDirector(tmp_path, bosh.write(tmp_path / "bosh"), None)
    with sim.director as director:
        data = data_of(sim)
        assert (director.scan(), director.deploy(bosh.manifest).plan.changes) == ([], ())
        director.recreate("demo")
        assert_invariants(sim, data)


def test_a_check_shows_each_plan_and_writes_nothing(bosh, tmp_path):
    bosh.instance("store/1")["update_completed"] = False
    director, flags = Command(tmp_path), as_flags(**bosh.write(tmp_path / "bosh"))
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    report = director.json("import-bosh", *flags, "--check")

    actions = [instance["action"] for instance in report["deployments"][0]["plan"]["instances"]]
    assert (report["imported"], report["counts"]["disk"], sorted(actions)) == (False, 3, [*["keep"] * 3, "update"])
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before
    assert "give --cloud the path of the CPI" in director("import-bosh", *flags, status=1).err


def test_postgres_is_read_live_and_from_a_bbr_backup(bosh, tmp_path):
    url, keywords = fresh_database(), bosh.write(tmp_path / "bosh")
    subprocess.run([require_program("psql"), "-q", "-v", "ON_ERROR_STOP=1", "-f", keywords["source"], url], check=True)
    dump = subprocess.run([require_program("pg_dump"), "--format=custom", url], check=True, capture_output=True).stdout
    blobs = {f"./store/{sha1(name.encode()).hexdigest()[:2]}/{name}": content for name, content in bosh.blobs.items()}
    (tmp_path / "bbr").mkdir()
    (tmp_path / "bbr/bosh-0-director.tar").write_bytes(tarball({"./bosh-director-artifact-file": dump}, gzipped=False))
    (tmp_path / "bbr/bosh-0-blobstore.tar").write_bytes(tarball(blobs, gzipped=False))

    for name, source in {"live": {"source": url}, "backup": {"source": tmp_path / "bbr", "blobstore": None}}.items():
        with Director(tmp_path / name, cloud="sim") as director:
            assert director.import_bosh(**keywords | source).reproduced == 4
            assert not director.plan(bosh.manifest).changes


REFUSALS = {
    "task 1 .deploy. is still processing": lambda b: b.add("tasks", state="processing", description="deploy"),
    "does not know: 20990101000000_new.rb": lambda b: b.add("schema_migrations", filename="20990101000000_new.rb"),
    "too old": lambda b: b.tables["schema_migrations"].pop(),
    "has the table 'novelties'": lambda b: b.add("novelties"),
    "dynamic disk 'scratch'": lambda b: b.add("dynamic_disks", name="scratch", disk_cid="disk-x"),
    "managed network 'own'": lambda b: b.add("networks", name="own"),
    "prefix 10.1.0.0/28": lambda b: b.add("ip_addresses", address_str="10.1.0.0/28", network_name="net"),
    "store/0 .* several active VMs": lambda b: b.add("vms", instance_id=1, agent_id="a", cid="v", active=True),
    "store/0 .* several active disks": lambda b: b.add(
        "persistent_disks", instance_id=1, disk_cid="d", size=1, active=1
    ),
    "job 'store' .blob-0000. is missing": lambda b: b.blobs.pop("blob-0000"),
    "compiled package 'engine' .* is damaged": lambda b: b.blobs.update({"blob-0003": b"other"}),
    "link of 'demo' is from a BOSH too old": lambda b: b.tables["links"][0]["link_content"].pop("default_network"),
    "lack the director's 'name'": lambda b: b.settings.pop("name"),
    "use credentials, such as /old/demo/x": lambda b: pin(b, "x", "1"),
    "deployment 'demo'.*network 'other'": lambda b: rewrite(b, "name: net", "name: other"),
}


def pin(bosh, name, version):
    bosh.add("variables", variable_name=f"/old/demo/{name}", variable_id=version, variable_set_id=1, is_local=True)


def rewrite(bosh, old, new):
    row = bosh.tables["deployments"][0]
    row["manifest"] = row["manifest_text"] = row["manifest"].replace(old, new)


@pytest.mark.parametrize("message", REFUSALS)
def test_what_cannot_be_taken_is_refused_by_name(bosh, adopt, tmp_path, message):
    REFUSALS[message](bosh)
    with pytest.raises(DirectorError, match=message):
        adopt(bosh)
    assert not (tmp_path / ".director").exists()


@pytest.mark.parametrize(("text", "message"), [("-- MySQL dump 10", "only PostgreSQL"), (None, "cut short")])
def test_a_dump_that_cannot_be_read_is_refused(bosh, adopt, tmp_path, text, message):
    (tmp_path / "dump").write_text(text or bosh.sql()[:-200])
    with pytest.raises(DirectorError, match=message):
        adopt(bosh, source=tmp_path / "dump")


def test_a_state_that_has_a_director_is_not_overwritten(bosh, adopt):
    adopt(bosh)
    with pytest.raises(DirectorError, match="holds a director already"):
        adopt(bosh)


@pytest.mark.parametrize("has_copied", [False, True])
def test_an_interrupted_migration_loses_no_data(bosh, adopt, has_copied):
    bosh.instance("store/0")["update_completed"] = False
    bosh.add("persistent_disks", instance_id=1, disk_cid="copy", size=128, active=has_copied, name="")
    bosh.tables["persistent_disks"][0]["active"] = not has_copied
    sim = adopt(bosh)
    bosh.manifest["instance_groups"][0]["persistent_disk"] = 128

    sim.director.deploy(bosh.manifest)

    data = data_of(sim)[sim.instances()["store/0"].id]
    assert data == ("data of copy" if has_copied else "data of disk-1")
    assert "disk-1" in {orphan.disk.cid for orphan in sim.director.orphaned_disks()}
    assert_invariants(sim, {})


def test_stopped_detached_and_ignored_instances_stay_as_they_are(bosh, adopt):
    bosh.instance("store/0")["ignore"] = True
    bosh.instance("store/1")["state"] = "stopped"
    bosh.instance("store/2")["state"] = "detached"
    del bosh.tables["vms"][2]
    bosh.tables["ip_addresses"][2] |= {"vm_id": None, "address_str": str(0x0A000004)}
    sim = adopt(bosh)
    data = data_of(sim)
    bosh.manifest["instance_groups"][0]["jobs"][0]["properties"]["word"] = "bye"

    assert touched(sim.director.plan(bosh.manifest)) == {}
    sim.director.start("demo", "store/2", converge=False)

    assert sim.instances()["store/2"].ips == {"net": "10.0.0.4"}
    assert_invariants(sim, data)


def test_orphans_and_snapshots_are_kept_even_without_their_deployment(bosh, adopt):
    gone = {"deployment_name": "gone", "instance_name": "db/some-id"}
    bosh.add("orphan_disks", disk_cid="orphan", size=8, created_at=WHEN, **gone)
    bosh.add("orphan_snapshots", orphan_disk_id=1, snapshot_cid="of-orphan", created_at=WHEN)
    bosh.add("snapshots", persistent_disk_id=1, snapshot_cid="of-disk", created_at=WHEN)
    bosh.add("orphaned_vms", cid="stray", orphaned_at=WHEN, stemcell_api_version=3, **gone)
    bosh.add("ip_addresses", network_name="net", address_str="10.0.0.6/32", orphaned_vm_id=1)
    sim = adopt(bosh)
    bosh.manifest["instance_groups"][1]["instances"] = 2

    sim.director.deploy(bosh.manifest)

    assert [orphan.disk.cid for orphan in sim.director.orphaned_disks()] == ["orphan"]
    assert {each.cid: each.orphaned for each in sim.director.snapshots()} == {"of-orphan": True, "of-disk": False}
    assert (sim.instances()["client/1"].ips, len(sim.director.stray_vms())) == ({"net": "10.0.0.7"}, 1)
    assert list(stored(sim)[0]) == ["demo"]


def test_teams_configs_and_the_links_of_outside_programs_keep_their_ids(bosh, adopt):
    bosh.add("teams", name="blue")
    bosh.add("deployments_teams", deployment_id=1, team_id=1)
    bosh.add("configs", name="own", type="runtime", content="{}", created_at=WHEN, team_id=1)
    bosh.add("configs", name="own", type="runtime", content="tags: {a: b}", created_at=WHEN, team_id=1, deleted=True)
    bosh.tables["link_provider_intents"][0]["shared"] = True
    bosh.add("link_consumers", deployment_id=1, instance_group="", name="broker", type="external")
    bosh.add("link_consumer_intents", link_consumer_id=2, original_name="db", name="db", type="db")
    bosh.add("links", **bosh.tables["links"][0] | {"id": 7, "link_consumer_intent_id": 2})
    sim = adopt(bosh)

    sim.director.deploy(bosh.manifest)

    workspace = Workspace(sim.state, None, None, None)
    assert workspace.store.teams.of_deployment("demo") == ("blue",)
    assert {link.id for link in workspace.store.link_listings.get("demo").links} == {1, 7}
    assert [(config.id, config.team) for config in sim.director.configs()] == [(1, None), (2, "blue")]
    assert sim.director.update_config("runtime", {"tags": {}}).config.id == 4
    workspace.close()


def test_files_that_differ_are_named_and_restart_only_what_a_later_deploy_missed(bosh, adopt):
    for name in ("store/0", "store/1"):
        bosh.instance(name)["spec_json"]["configuration_hash"] = "of a template that draws random numbers"
    bosh.instance("store/1")["variable_set_id"] = bosh.add("variable_sets", deployment_id=1)["id"]
    sim = adopt(bosh)

    assert [warning.partition(";")[0] for warning in sim.result.warnings] == [
        f"store/{index} of 'demo': job 'store' renders other files here than in BOSH" for index in (0, 1)
    ]
    assert touched(sim.director.plan(bosh.manifest)) == {"store/0": "update"}
    assert [deployment.status for deployment in sim.director.deployments()] == ["failed"]


def test_the_links_file_of_an_older_bosh_counts_as_the_same(bosh, adopt):
    files = "client[\n\n]\n.bosh/links.json10.0.0.2 10.0.0.4 10.0.0.3config/file"
    bosh.instance("client/0")["spec_json"]["configuration_hash"] = sha1(files.encode()).hexdigest()
    assert adopt(bosh).result.reproduced == 4


def test_a_vm_that_bosh_made_from_the_same_manifest_is_kept(bosh, adopt):
    bosh.instance("client/0")["cloud_properties"]["cpus"] = "1"
    sim = adopt(bosh)
    assert "cloud properties changed: cpus" in sim.result.warnings[0]
    assert touched(sim.director.plan(bosh.manifest)) == {}


def test_vm_resources_are_not_taken_for_cloud_properties(bosh, adopt):
    resources, client = {"cpu": 2, "ram": 512, "ephemeral_disk_size": 1024}, bosh.manifest["instance_groups"][1]
    del client["vm_type"]
    client["vm_resources"] = bosh.instance("client/0")["spec_json"]["vm_resources"] = resources
    bosh.tables["deployments"][0] |= dict.fromkeys(("manifest", "manifest_text"), yaml.safe_dump(bosh.manifest))
    sim = adopt(bosh)
    assert (sim.result.warnings, touched(sim.director.plan(bosh.manifest))) == ([], {})


def test_vms_disks_and_stemcells_keep_their_cpis(bosh, adopt):
    cpis = {
        "cpis": [
            {"name": "east", "type": "iaas", "migrated_from": [{"name": "first"}]},
            {"name": "west", "type": "other"},
        ]
    }
    bosh.add("configs", name="default", type="cpi", content=yaml.safe_dump(cpis), created_at=WHEN)
    bosh.tables["configs"][0]["content"] = bosh.tables["configs"][0]["content"].replace(
        "name: z1", "name: z1\n  cpi: east"
    )
    bosh.add("stemcell_uploads", name="tiny", version="1", cpi="west")
    for row in (*bosh.tables["vms"], *bosh.tables["persistent_disks"], *bosh.tables["stemcells"]):
        row["cpi"] = "first"
    sim = adopt(bosh)

    store = stored(sim)[0]["demo"].instances[-1]
    assert (store.vm.spec.cpi, store.disk.cpi, sim.result.warnings) == ("first", "first", [])
    assert touched(sim.director.plan(bosh.manifest)) == {}


@pytest.mark.parametrize("has_spare", [True, False])
def test_after_an_interrupted_swap_the_active_vm_is_known_to_be_the_old_one(bosh, adopt, has_spare):
    row, old = bosh.instance("client/0"), bosh.tables["vms"][-1]
    old["cloud_properties_json"], row["cloud_properties"]["cpus"] = {"cpus": 1}, 4
    bosh.add("variable_sets", deployment_id=1)
    del row["spec_json"]["bootstrap"]
    row["spec_json"]["update"]["vm_strategy"] = "create-swap-delete"
    if has_spare:
        networks = {"net": old["network_spec_json"]["net"] | {"ip": "10.0.0.99"}}
        bosh.add(
            "vms", **old | {"id": 9, "agent_id": "new", "cid": "new", "active": False, "network_spec_json": networks}
        )
    sim = adopt(bosh)
    assert (sim.result.reproduced, "10.0.0.99" in stored(sim)[1]) == (4, has_spare)

    assert touched(sim.director.deploy(bosh.manifest).plan) == {}

    assert sim.instances()["client/0"].vm_cid == old["cid"]
    assert_invariants(sim, {})


def test_a_deployment_that_never_succeeded_can_be_finished(bosh, adopt):
    bosh.tables["deployments"][0] |= {"manifest": None, "manifest_text": None}
    bosh.tables["variable_sets"][0]["deployed_successfully"] = False
    spec = bosh.instance("client/0")["spec_json"]
    bosh.instance("client/0")["spec_json"] = {key: spec[key] for key in ("deployment", "job", "networks", "stemcell")}
    sim = adopt(bosh)
    data = data_of(sim)
    assert [deployment.status for deployment in sim.director.deployments()] == ["failed"]

    assert touched(sim.director.deploy(bosh.manifest).plan) == {"client/0": "update"}

    assert [deployment.status for deployment in sim.director.deployments()] == ["succeeded"]
    assert_no_data_lost(sim, data)


def with_password(version):
    """A director whose deployment has generated a password, which has that version."""
    bosh = BoshDatabase()
    bosh.manifest = bosh.deployment(word="first-secret", written="((word))")
    bosh.manifest["variables"] = [{"name": "word", "type": "password", "update_mode": "converge"}]
    rewrite(bosh, "name: demo\n", f"name: demo\nvariables: {json.dumps(bosh.manifest['variables'])}\n")
    pin(bosh, "word", version)
    return bosh


@pytest.mark.parametrize("newer", [[], [{"id": "2", "value": "second-secret"}]])
def test_credentials_from_a_file_are_kept_and_a_newer_version_waits_for_a_deploy(adopt, tmp_path, newer):
    bosh, file = with_password("1"), tmp_path / "credentials.json"
    file.write_text(json.dumps({"/old/demo/word": newer}))
    with pytest.raises(DirectorError, match=r"lacks versions .* /old/demo/word \(1\)"):
        adopt(bosh, credentials=file)
    file.write_text(json.dumps({"/old/demo/word": [*newer, {"id": "1", "value": "first-secret"}]}))
    sim = adopt(bosh, credentials=file)

    assert (sim.result.reproduced, sim.director.variables("demo")) == (4, {"word": "first-secret"})
    assert touched(sim.director.restart("demo", "client").plan) == {"client/0": "update"}
    assert len(sim.director.deploy(bosh.manifest).plan.changes) == 3 * len(newer)
    assert sim.director.variables("demo") == {"word": "second-secret" if newer else "first-secret"}


def test_with_a_config_server_only_pins_are_stored(adopt):
    with credhub() as server:
        bosh = with_password(server.stand_in.add("/old/demo/word", "password", "first-secret")["id"])
        bosh.settings |= server.settings
        sim = adopt(bosh)

        assert (sim.result.reproduced, sim.director.deploy(bosh.manifest).plan.changes) == (4, ())
        sim.director.recreate("demo", "store/0", converge=False)

        assert {method for method, _ in server.stand_in.requests} == {"GET"}
        assert "first-secret" not in json.dumps([job.context for job in jobs_of(sim)])


def jobs_of(sim):
    return [job for instance in stored(sim)[0]["demo"].instances for job in instance.applied.software.jobs]


def test_another_directors_name_is_refused(adopt, tmp_path):
    bosh, file = with_password("1"), tmp_path / "credentials.json"
    file.write_text(json.dumps({"/old/demo/word": [{"id": "1", "value": "first-secret"}]}))
    bosh.settings["name"] = "new"
    with pytest.raises(DirectorError, match="its credentials are under /old/"):
        adopt(bosh, credentials=file)
