"""A restored backup may be older than the disks. The newest data is never overwritten, forgotten or passed over."""

import shutil
from contextlib import closing, contextmanager, nullcontext, suppress
from unittest.mock import patch

import pytest

from director import DirectorError
from director.clouds.base import CpiError
from director.clouds.drivers import CLOUDS, CloudTraits
from director.clouds.sim.cpi import CPI_METHODS
from director.clouds.sim.journal import Journal
from models.unit_of_work import UnitOfWork
from planners.repair.resolutions import RESOLUTIONS, Resolution
from tests.support.command_line import Command
from tests.support.disks import cids, named, with_disk_types
from tests.support.invariants import assert_as_wanted, assert_nothing_leaked
from tests.support.postgres import fresh_database
from tests.support.sim_director import SimDirector, group, manifest

SMALL, LARGE = (manifest(group("db", persistent_disk=size)) for size in (10, 20))
NEWEST = "written after the backup"


def write(sim, cid):
    with closing(Journal(sim.state / "sim")) as journal:
        journal.run(lambda store: store.update_disk(cid, contents=NEWEST))


def restore(sim, backup):
    sim.director.close()
    for file in sim.state.glob("director.db*"):
        file.unlink()
    with sim.another() as director:
        director.restore(backup)
    sim.director = sim.another()
    sim.new_calls()


def resolving(*wanted):
    """Chooses as `cloud-check --auto --resolution ...` does."""
    return lambda f: next((how for how in wanted if how in RESOLUTIONS[f.fault]), RESOLUTIONS[f.fault][0])


@contextmanager
def like_a_cpi():
    """The sim cloud, without its knowledge of which disk an instance had last."""
    with patch.dict(CPI_METHODS, find_last_disks=lambda cpi, instance_id: {}):
        yield


def lose_vms(sim):
    for vm in sim.cloud.vms():
        sim.cloud.lose_vm(vm.cid)


def silence_vms(sim):
    for vm in sim.cloud.vms():
        sim.cloud.silence_agent(vm.cid)


@pytest.fixture(scope="module", params=[SMALL, manifest(group("db"))], ids=["migration", "first disk"])
def migrated(request, tmp_path_factory):
    """A folder whose instance has got a new disk and written to it, with a backup from every commit on the way."""
    folder, backups, flush = tmp_path_factory.mktemp("migrated"), [], UnitOfWork.flush
    sim = SimDirector(folder)

    def flush_and_back_up(unit_of_work):
        flush(unit_of_work)
        backups.append(folder / f"{len(backups)}.tgz")
        sim.director.backup(backups[-1])

    with sim.director as director:
        director.deploy(request.param)
        with patch.object(UnitOfWork, "flush", flush_and_back_up):
            director.deploy(LARGE)
        write(sim, sim.instances()["db/0"].disk_cid)
    assert len(backups) >= 8
    return folder, backups


SEQUELS = {  # What happens before the restore, what happens after it, and the operator's first command.
    "deploy": (None, None, lambda d: d.deploy(LARGE)),
    "stop, and deploy": (lambda r: r.director.stop("demo"), None, lambda d: d.deploy(LARGE)),
    "stop, and deploy the old size": (lambda r: r.director.stop("demo"), None, lambda d: d.deploy(SMALL)),
    "stop hard, and deploy --fix": (
        lambda r: r.director.stop("demo", hard=True), None, lambda d: d.deploy(LARGE, fix=True)
    ),
    "lose the VM, and cloud-check": (None, lose_vms, lambda d: d.cloud_check("demo")),
    "silence the VM, and cloud-check": (None, silence_vms, lambda d: d.cloud_check("demo")),
    "lose the VM, and recreate": (None, lose_vms, lambda d: d.recreate("demo", converge=False)),
}  # fmt: skip


def assert_newest_data_is_safe(sim, live, where):
    contents = {disk.cid: disk.contents for disk in sim.cloud.disks()}
    assert contents[live] == NEWEST, f"overwritten, {where}"
    for vm in sim.cloud.vms():
        if vm.job_state == "running" and vm.mounted:
            assert [contents[cid] for cid in vm.mounted] == [NEWEST], f"passed over, {where}"


@pytest.mark.parametrize("sequel", SEQUELS)
def test_a_backup_from_any_commit_of_a_migration_ends_with_the_newest_data(tmp_path, migrated, sequel):
    (original, backups), (before, after, command) = migrated, SEQUELS[sequel]
    sim = SimDirector(tmp_path)
    for backup in backups:
        sim.director.close()
        shutil.rmtree(sim.state)
        shutil.copytree(original / ".director", sim.state)
        sim.director = sim.another()
        live = sim.instances()["db/0"].disk_cid
        if before:
            before(sim)
        restore(sim, backup)
        if after:
            after(sim)

        with sim.director as director:
            with suppress(DirectorError):
                command(director)
            assert_newest_data_is_safe(sim, live, f"from {backup.name}")

            director.cloud_check("demo", choose=resolving(Resolution.ADOPT_DISK))
            director.deploy(LARGE)
            assert_newest_data_is_safe(sim, live, f"from {backup.name}")
            assert_as_wanted(sim)
            assert_nothing_leaked(sim)


@pytest.fixture
def outdated(tmp_path):
    """A director restored from before a resize, with the recorded disk and the one that has the newest data."""
    sim = SimDirector(tmp_path)
    sim.director.deploy(SMALL)
    sim.director.backup(tmp_path / "backup.tgz")
    stale = sim.instances()["db/0"].disk_cid
    sim.director.deploy(LARGE)
    write(sim, live := sim.instances()["db/0"].disk_cid)
    restore(sim, tmp_path / "backup.tgz")
    yield sim, stale, live
    sim.director.close()


@pytest.fixture
def current(sim):
    """A director restored from a backup after which nothing happened."""
    sim.director.deploy(SMALL)
    sim.director.backup(sim.folder / "backup.tgz")
    sim.director.close()
    if sim.database:
        sim.database = fresh_database()
    restore(sim, sim.folder / "backup.tgz")
    yield sim
    sim.director.close()


def faults(findings):
    return [(finding.fault, finding.cid) for finding in findings if "disk" in finding.fault]


@pytest.mark.parametrize("damage", [lose_vms, silence_vms])
def test_no_command_rebuilds_an_instance_whose_disk_nobody_confirms(outdated, damage):
    sim, stale, _ = outdated
    director = sim.director
    damage(sim)
    with like_a_cpi():
        assert set(director.cloud_check("demo").values()) == {"ignore"}
        assert set(director.cloud_check("demo", choose=resolving(Resolution.RECREATE_VM)).values()) == {"ignore"}
        assert faults(director.scan("demo")) == [("unconfirmed_disk", stale)]
        for command in (
            lambda: director.deploy(SMALL, fix=True),
            lambda: director.deploy(SMALL, recreate=True),
            lambda: director.recreate("demo", "db/0", converge=False),
            lambda: director.restart("demo"),
            lambda: director.stop("demo", hard=True),
        ):
            with pytest.raises(DirectorError, match=f"(?s){stale}.*confirm_disk.*attach-disk db/0"):
                command()
    assert sim.new_calls("create_vm", "delete_vm", "attach_disk", "start") == []


def test_the_operator_can_name_a_disk_that_is_in_no_record(outdated):
    sim, stale, live = outdated
    lose_vms(sim)
    with like_a_cpi():
        with pytest.raises(DirectorError, match="the cloud has no disk 'disk-typo'"):
            sim.director.attach_disk("demo", "db/0", "disk-typo")
        sim.director.attach_disk("demo", "db/0", live)

    assert sim.instances()["db/0"].disk_cid == live
    assert [orphan.disk.cid for orphan in sim.director.orphaned_disks()] == [stale]
    assert_as_wanted(sim)


def test_a_built_in_cloud_names_the_later_disk_and_a_deletion_keeps_it_on_record(outdated):
    sim, _, live = outdated
    lose_vms(sim)
    assert faults(sim.director.scan("demo")) == [("later_disk", live)]

    sim.director.delete_deployment("demo")

    assert [orphan.disk.cid for orphan in sim.director.orphaned_disks() if orphan.held_data] == [live]
    assert_nothing_leaked(sim)


def test_the_unfinished_copy_of_a_later_migration_does_not_become_the_store(tmp_path):
    sim = SimDirector(tmp_path)
    sim.director.deploy(SMALL)
    sim.director.backup(tmp_path / "backup.tgz")
    write(sim, live := sim.instances()["db/0"].disk_cid)
    sim.configure(fail=[{"method": "migrate_disk", "times": 1}])
    with pytest.raises(DirectorError):
        sim.director.deploy(LARGE)
    restore(sim, tmp_path / "backup.tgz")

    with sim.director as director:
        director.cloud_check("demo", choose=resolving(Resolution.ADOPT_DISK))
        assert sim.instances()["db/0"].disk_cid == live
        assert_as_wanted(sim)
        assert_nothing_leaked(sim)


def cannot_list(cpi, vm):
    raise CpiError("NotImplemented", "get_disks")


@pytest.mark.parametrize("who", ["its agent", "the cloud, of its VM", "the cloud, of its instance", "the operator"])
def test_a_confirmed_disk_is_rebuilt_with_as_usual(current, who):
    disk, command = current.instances()["db/0"].disk_cid, Command(current.folder, "-n", *current.flags)
    with nullcontext() if who == "the cloud, of its instance" else like_a_cpi():
        if who == "its agent":
            command("cloud-check", "--auto")
        (silence_vms if who == "the cloud, of its VM" else lose_vms)(current)
        if who == "the operator":
            command("cloud-check", "--auto", status=1)
        command("cloud-check", "--auto", *["--resolution", "confirm_disk"] * (who == "the operator"))

    assert (current.instances()["db/0"].disk_cid, current.director.orphaned_disks()) == (disk, [])
    assert_as_wanted(current)


def test_a_cloud_that_cannot_list_the_disks_of_a_silent_vm_confirms_nothing(current):
    silence_vms(current)
    with like_a_cpi(), patch.dict(CPI_METHODS, get_disks=cannot_list):
        assert set(current.director.cloud_check("demo").values()) == {"ignore"}


def test_a_plan_that_was_saved_after_a_restore_applies(current):
    current.director.plan(LARGE, out=current.folder / "large.plan")
    current.director.apply(current.folder / "large.plan")
    assert current.instances()["db/0"].disk_mb == 20


def test_a_director_that_only_moves_to_another_database_has_no_doubts(tmp_path):
    sim = SimDirector(tmp_path)
    with sim.director as director:
        director.deploy(SMALL)
        director.backup(tmp_path / "backup.tgz")
    command = Command(tmp_path, "-n", "--database", f"sqlite:///{tmp_path}/other.db")
    command("restore", "backup.tgz")
    lose_vms(sim)
    with like_a_cpi():
        command("cloud-check", "--auto")
    assert [vm.job_state for vm in sim.cloud.vms()] == ["running"]


@pytest.mark.parametrize("cloud", ["built in", "CPI"])
@pytest.mark.parametrize("user", ["db/0", "db/1"])
def test_an_orphan_of_the_backup_that_was_used_again_is_deleted_only_by_force(tmp_path, monkeypatch, user, cloud):
    sim, command = SimDirector(tmp_path), Command(tmp_path, "-n")
    sim.director.deploy(manifest(group("db", 2, persistent_disk=10)))
    reused, unused = (sim.instances()[name].disk_cid for name in ("db/0", "db/1"))
    sim.director.deploy(manifest(group("db", 2, persistent_disk=20)))
    sim.director.backup(tmp_path / "backup.tgz")
    sim.director.attach_disk("demo", user, reused)
    sim.director.stop("demo", hard=True)
    restore(sim, tmp_path / "backup.tgz")
    sim.director.close()
    monkeypatch.setitem(CLOUDS, "sim", (CloudTraits(finds_unacknowledged=cloud == "built in"), CLOUDS["sim"][1]))

    assert f"disk {reused} may have newer data" in command("clean-up", "--all").err
    assert "--force" in command("delete-disk", reused, status=1).err
    left = {disk.cid for disk in sim.cloud.disks()}
    assert (reused in left, unused in left) == (True, cloud == "CPI")
    command("delete-disk", reused, "--force")
    assert reused not in {disk.cid for disk in sim.cloud.disks()}


@pytest.fixture
def replaced_since(tmp_path):
    """A restored director whose named disk `log` was replaced after the backup, and which has never heard of `new`."""
    sim = with_disk_types(SimDirector(tmp_path))
    sim.director.deploy(named(data="small", log="large", gone="small"))
    sim.director.deploy(named(data="small", log="large"))
    sim.director.backup(tmp_path / "backup.tgz")
    sim.director.deploy(named(data="small", log="small", new="small"), allow_empty_disks=True)
    live = cids(sim)
    restore(sim, tmp_path / "backup.tgz")
    yield sim, live
    sim.director.close()


@pytest.mark.parametrize("damage", [lambda sim: None, lose_vms])
def test_named_disks_that_are_later_than_the_backup_are_adopted_under_their_names(replaced_since, damage):
    sim, live = replaced_since
    damage(sim)
    with pytest.raises(DirectorError, match="later disks"):
        sim.director.recreate("demo")
    later = {f.disk_name: f.cid for f in sim.director.cloud_check("demo") if f.fault == "later_disk"}
    assert later == {"log": live["log"], "new": live["new"]}

    sim.director.cloud_check("demo", choose=resolving(Resolution.ADOPT_DISK))
    assert cids(sim) == live
    assert_as_wanted(sim)
    assert_nothing_leaked(sim)


def test_deleting_a_restored_instance_orphans_its_later_named_disks_too(replaced_since):
    sim, live = replaced_since
    sim.director.delete_deployment("demo")
    assert {orphan.disk.cid for orphan in sim.director.orphaned_disks() if orphan.held_data} >= set(live.values())
    assert_nothing_leaked(sim)


def test_with_a_cpi_a_named_disk_that_its_vm_no_longer_has_is_in_doubt(replaced_since):
    sim, live = replaced_since
    with like_a_cpi():
        with pytest.raises(DirectorError, match="neither its agent nor the cloud confirms"):
            sim.director.restart("demo")
        sim.director.attach_disk("demo", "db/0", live["log"], disk_name="log")
    assert cids(sim) == {"data": live["data"], "log": live["log"]}


def test_unchanged_named_disks_are_confirmed_unasked(tmp_path):
    sim = with_disk_types(SimDirector(tmp_path))
    sim.director.deploy(named(data="small", log="small"))
    sim.director.backup(tmp_path / "backup.tgz")
    restore(sim, tmp_path / "backup.tgz")
    with like_a_cpi(), sim.director as director:
        assert director.cloud_check("demo") == {}
        assert director.deploy(named(data="small", log="small")).plan.is_empty
