import hashlib
import json
import shutil
import sqlite3
import stat
from contextlib import closing
from unittest.mock import patch

import pytest

from director import Director, DirectorError, Operator
from director.artifacts.archives import extract, pack
from director.clouds.sim.agent import AGENT_MESSAGES
from models.blob import Blob
from models.store import StateFolder
from planners.domain.specs import PackageRef
from tests.support.command_line import Command
from tests.support.invariants import assert_invariants, data_of
from tests.support.postgres import fresh_database
from tests.support.sim_director import SimDirector, group, manifest

WANTED = manifest(
    group("db", 2, job="db", persistent_disk=10),
    group("web", properties={"greeting": "((secret))"}),
    variables=[{"name": "secret", "type": "password"}],
)


def everything(director):
    facts = [director.instances(), director.deployments(), director.releases(), director.tasks(), director.events()]
    return [*facts, director.history("demo"), director.variables("demo"), list(director.task_output(2))]


@pytest.mark.parametrize("target", ["sqlite", "postgres"])
def test_a_restored_director_knows_everything_and_goes_on(sim, target):
    sim.director.deploy(WANTED)
    before, data, file = everything(sim.director), data_of(sim), sim.folder / "backup.tgz"
    Command(sim.folder, *sim.flags)("backup", file)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    sim.director.close()
    lost = sim.state.rename(sim.folder / "lost")

    sim.database = fresh_database() if target == "postgres" else None
    Command(sim.folder, *sim.flags)("restore", file)
    shutil.copytree(lost / "sim", sim.state / "sim")
    with sim.another() as sim.director:
        assert everything(sim.director) == before
        assert sim.director.plan(WANTED).is_empty
        assert sim.director.deploy(WANTED | {"instance_groups": [group("db", 3, persistent_disk=10)]}).task == 3
        assert_invariants(sim, data)


@pytest.fixture
def backed_up(tmp_path):
    sim = SimDirector(tmp_path)
    with sim.director as director:
        director.deploy(WANTED)
        director.backup(tmp_path / "backup.tgz")
    return sim


def test_a_director_moves_to_postgres_in_its_own_folder(backed_up):
    command, url = Command(backed_up.folder), fresh_database()
    instances = command.json("instances")
    command("restore", "backup.tgz", "--database", url)
    assert command.json("instances", "--database", url) == instances
    assert "belongs to the database postgresql://" in command("instances", status=1).err


def test_a_backup_made_during_a_deploy_is_like_a_crash_at_that_moment(tmp_path):
    def back_up(progress):
        if progress.detail == "starting" and not (tmp_path / "backup.tgz").exists():
            Command(tmp_path, own_process=True)("backup", "backup.tgz")
            shutil.copytree(tmp_path / ".director/sim", tmp_path / "copy/sim")

    SimDirector(tmp_path, operator=Operator(progress=back_up)).director.deploy(WANTED)
    with Director(tmp_path / "copy") as director:
        director.restore(tmp_path / "backup.tgz")
        assert (director.locks(), director.task(2).state) == ([], "error")
        assert len(director.deploy(WANTED).plan.changes) == 3


def test_a_restore_overwrites_neither_a_director_nor_a_key(backed_up, tmp_path):
    with pytest.raises(DirectorError, match="holds a director already"):
        backed_up.director.restore(tmp_path / "backup.tgz")
    other = SimDirector(tmp_path / "other")
    with pytest.raises(DirectorError, match="has the key of another director"):
        Director(other.state, database=fresh_database()).restore(tmp_path / "backup.tgz")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "backup.json").unlink(), "not a backup"),
        (lambda folder: (folder / "key").write_text("0" * 64), "cannot be decrypted"),
        (lambda folder: (folder / "director.db").write_text("x" * 5000), "not a database"),
        (lambda folder: (folder / "backup.json").write_text(json.dumps({"kind": "", "format": 99})), "has format 99"),
    ],
)
def test_a_bad_backup_is_refused_and_nothing_is_made(backed_up, tmp_path, spoil, message):
    extract(tmp_path / "backup.tgz", tmp_path / "opened")
    spoil(tmp_path / "opened")
    pack(tmp_path / "opened", tmp_path / "bad.tgz")
    assert message in Command(tmp_path)("restore", "bad.tgz", "--state", "new", status=1).err
    assert not (tmp_path / "new").exists()


BLOB_DAMAGE = {
    "missing": lambda blob: blob.unlink(),
    "cut short": lambda blob: blob.write_bytes(blob.read_bytes()[:-1]),
    "changed": lambda blob: blob.write_bytes(blob.read_bytes()[::-1]),
}


@pytest.mark.parametrize("damage", BLOB_DAMAGE)
def test_a_backup_that_would_lack_a_blob_fails_by_its_name_and_replaces_nothing(backed_up, damage):
    command, file = Command(backed_up.folder), backed_up.folder / "backup.tgz"
    good, blobs = file.read_bytes(), sorted(backed_up.state.glob("blobs/*"))[:2]
    for blob in blobs:
        BLOB_DAMAGE[damage](blob)

    refusal = command("backup", "backup.tgz", status=1).err

    assert [blob.name in refusal for blob in blobs] == [True, True]
    assert (file.read_bytes(), list(backed_up.folder.glob(".backup-*"))) == (good, [])
    command("upload-release", "release")
    command("backup", "backup.tgz")


@pytest.mark.parametrize("damage", BLOB_DAMAGE)
def test_a_backup_that_lacks_a_blob_is_not_restored(backed_up, tmp_path, damage):
    extract(tmp_path / "backup.tgz", tmp_path / "opened")
    BLOB_DAMAGE[damage](blob := min(tmp_path.glob("opened/blobs/*")))
    pack(tmp_path / "opened", tmp_path / "bad.tgz")

    assert blob.name in Command(tmp_path)("restore", "bad.tgz", "--state", "new", status=1).err
    assert not (tmp_path / "new").exists()


def test_a_backup_checks_compiled_packages_by_the_digest_that_their_agent_gave(backed_up):
    blob = Blob("0f8fad5b-d9cb-469f-a165-70867728950e", hashlib.sha1(b"compiled").hexdigest())
    with closing((store := StateFolder(backed_up.state).open()).database):
        store.artifacts.add_compiled(PackageRef("nginx", "fingerprint", "key", "platform"), blob)
    command = Command(backed_up.folder)

    assert "(compiled package 'nginx') is missing" in command("backup", "backup.tgz", status=1).err
    (backed_up.state / "blobs" / blob.id).write_bytes(b"compiled")
    command("backup", "backup.tgz")


@pytest.mark.parametrize("table", ["deployment", "document", "revision"])
def test_a_backup_of_damaged_rows_replaces_no_earlier_one(tmp_path, table):
    sim, file = SimDirector(tmp_path), tmp_path / "backup.tgz"
    with sim.director as director:
        director.deploy(manifest(group("web")))
        director.backup(file)
        good = file.read_bytes()
        with closing(sqlite3.connect(sim.state / "director.db", isolation_level=None)) as database:
            database.execute(f"UPDATE {table} SET sealed = x'00'")
    assert f"(in {table})" in Command(tmp_path)("backup", file, status=1).err
    assert file.read_bytes() == good
    Command(tmp_path)("backup", "another.tgz")


@pytest.mark.parametrize("remedy", ["clean-up", "upload-release release"])
def test_a_damaged_compiled_package_is_forgotten_and_compiled_again(tmp_path, remedy):
    sim, command, document = SimDirector(tmp_path), Command(tmp_path, "-n"), manifest(group("web", job="web"))
    with sim.director as director, closing((store := StateFolder(sim.state).open()).database):
        director.deploy(document)
        [package] = store.artifacts.compiled()
        store.artifacts.remove_compiled([package])
        store.artifacts.add_compiled(package, Blob("0f8fad5b-d9cb-469f-a165-70867728950e", "0" * 40))
        command("backup", "backup.tgz", status=1)

        assert "'base' was damaged" in command(*remedy.split()).err
        command("backup", "backup.tgz")
        vms = sim.cloud.vms()
        assert "must be compiled again" in command("-d", "demo", "recreate", "--no-converge", status=1).err
        assert sim.cloud.vms() == vms
        assert [build.package for build in director.deploy(document, recreate=True).plan.builds] == [package]
        command("-d", "demo", "recreate", "--no-converge")


@pytest.mark.parametrize("name", [".director/key", "release/config/final.yml", "release.tgz", "release"])
def test_a_backup_replaces_nothing_but_an_earlier_backup(backed_up, name):
    command = Command(backed_up.folder)
    pack(backed_up.folder / "release", backed_up.folder / "release.tgz")
    assert "is not a backup" in command("backup", name, status=1).err
    command("backup", "backup.tgz")


def test_a_restore_takes_nothing_from_the_log_of_a_lost_database(backed_up):
    command, log = Command(backed_up.folder), backed_up.state / "director.db-wal"
    instances = command.json("instances")
    with backed_up.director as director:
        director.deploy(manifest(group("db", 5)))
        left_by_a_kill = log.read_bytes()
    (backed_up.state / "director.db").unlink()
    log.write_bytes(left_by_a_kill)

    assert "is missing or empty" in command("instances", status=1).err
    command("restore", "backup.tgz")
    assert command.json("instances") == instances


def test_a_wrong_database_does_not_begin_a_second_director_in_the_folder(backed_up):
    command = Command(backed_up.folder)
    refusal = command("upload-release", "release", "--database", fresh_database(), status=1)
    assert "is missing or empty" in refusal.err
    assert len(command.json("instances")) == 3


def test_a_director_is_not_moved_by_a_backup_that_it_has_left_behind(backed_up):
    command = Command(backed_up.folder, "-n")
    command("-d", "demo", "recreate", "web")
    assert "have changed since" in command("restore", "backup.tgz", "--database", fresh_database(), status=1).err


SMALL, LARGE = (manifest(group("db", persistent_disk=size)) for size in (10, 20))


def restored_after_a_resize(folder, before=SMALL):
    """The sim director, and the disk that only its VM knows of."""
    sim = SimDirector(folder)
    with sim.director as director:
        director.deploy(before)
        director.backup(folder / "backup.tgz")
        director.deploy(LARGE)
    return restored(sim)


def restored(sim):
    with sim.director:
        live = sim.instances()["db/0"].disk_cid
    for file in sim.state.glob("director.db*"):
        file.unlink()
    Command(sim.folder)("restore", "backup.tgz")
    sim.director = sim.another()
    sim.new_calls()
    return sim, live


def test_nothing_goes_back_to_the_disk_of_an_old_backup_unasked(tmp_path):
    sim, live = restored_after_a_resize(tmp_path)
    with sim.director as director:
        assert [(f.fault, f.cid, how) for f, how in director.cloud_check("demo").items()] == [
            ("unknown_disk", live, "ignore")
        ]
        for operation in (
            lambda: director.deploy(LARGE),
            lambda: director.deploy(SMALL, fix=True),
            lambda: director.recreate("demo"),
        ):
            with pytest.raises(DirectorError, match=f"(?s){live}.*--resolution adopt_disk"):
                operation()
    assert sim.new_calls("stop", "attach_disk", "detach_disk", "create_disk", "delete_vm") == []


@pytest.mark.parametrize("before", [SMALL, manifest(group("db"))], ids=["a smaller disk", "no disk"])
def test_a_disk_that_is_newer_than_the_backup_can_be_adopted(tmp_path, before):
    sim, live = restored_after_a_resize(tmp_path, before)
    with sim.director as director:
        Command(tmp_path, "-n")("cloud-check", "--resolution", "adopt_disk")
        assert (sim.instances()["db/0"].disk_cid, director.scan("demo")) == (live, [])
        assert_invariants(sim, {})
        director.deploy(LARGE)
    assert [call["from_disk"] for call in sim.new_calls("migrate_disk")] == [live]


@pytest.mark.parametrize("force", [False, True])
def test_deleting_an_instance_orphans_the_disk_that_it_really_has_as_the_one_with_the_data(tmp_path, force):
    sim, live = restored_after_a_resize(tmp_path)
    with sim.director as director:
        director.delete_deployment("demo", force=force)

        assert [orphan.disk.cid for orphan in director.orphaned_disks() if orphan.held_data] == [live]
        assert len(director.orphaned_disks()) == len(sim.cloud.disks()) == 2


def test_an_adopted_disk_that_the_backup_has_as_an_orphan_is_one_no_longer(tmp_path):
    sim = SimDirector(tmp_path)
    with sim.director as director:
        director.deploy(manifest(group("db", 2, persistent_disk=10)))
        director.deploy(SMALL)
        director.backup(tmp_path / "backup.tgz")
        stale = sim.instances()["db/0"].disk_cid
        director.attach_disk("demo", "db/0", director.orphaned_disks()[0].disk.cid)
    sim, live = restored(sim)
    with sim.director as director:
        Command(tmp_path, "-n")("cloud-check", "--resolution", "adopt_disk")

        assert [orphan.disk.cid for orphan in director.orphaned_disks()] == [stale]
        assert sim.instances()["db/0"].disk_cid == live


def test_a_disk_that_the_records_give_to_another_instance_is_not_adopted(tmp_path):
    sim = SimDirector(tmp_path)
    with sim.director as director:
        director.deploy(manifest(group("db", 2, persistent_disk=10)))
        director.backup(tmp_path / "backup.tgz")
        director.deploy(SMALL)
        director.attach_disk("demo", "db/0", director.orphaned_disks()[0].disk.cid)
    sim, _ = restored(sim)

    refusal = Command(tmp_path, "-n")("cloud-check", "--resolution", "adopt_disk", status=1)

    assert "the records give it to db/1" in refusal.err


def test_a_migration_that_a_backup_caught_is_not_repeated_over_the_disk_in_use(tmp_path):
    def back_up_and_migrate(*arguments):
        Command(tmp_path, own_process=True)("backup", "backup.tgz")
        return migrate(*arguments)

    sim, migrate = SimDirector(tmp_path), AGENT_MESSAGES["migrate_disk"]
    sim.director.deploy(SMALL)
    with patch.dict(AGENT_MESSAGES, migrate_disk=back_up_and_migrate):
        sim.director.deploy(LARGE)
    sim, live = restored(sim)
    with sim.director as director:
        with pytest.raises(DirectorError, match=f"(?s){live}.*--resolution adopt_disk"):
            director.deploy(LARGE)
        Command(tmp_path, "-n")("cloud-check", "--resolution", "adopt_disk")
        director.deploy(LARGE)

        assert (sim.instances()["db/0"].disk_cid, sim.new_calls("migrate_disk")) == (live, [])
        assert_invariants(sim, {})


def test_a_new_task_does_not_inherit_the_log_of_one_that_the_backup_lacks(tmp_path):
    sim, _ = restored_after_a_resize(tmp_path)
    with sim.director as director:
        director.cloud_check("demo")
    shown = Command(tmp_path)("task", "3")
    assert ("Scanning" in shown.out + shown.err, "Updating" in shown.out + shown.err) == (True, False)
    [kept] = sim.state.glob("lost-tasks-*/3/event")
    assert "Updating" in kept.read_text()
