"""What a rollback or a restart brings back: disks, dropped children and deleted deployments."""

import json
from contextlib import closing

import pytest

from director import DirectorError, Sources
from models import tables
from models.store import StateFolder
from tests.support.command_line import Command
from tests.support.histories import attempts, disks, fail_once, runs, version
from tests.support.sim_director import JOBS, group, manifest, write_release
from tests.support.stacks import greeter, nested


@pytest.mark.parametrize(
    "later",
    [
        [],
        [group("db", 1, azs=["z1", "z2"], persistent_disk=64)],
        [group("db", 3, azs=["z1", "z2"])],
        [group("db", 3, azs=["z1", "z2"], persistent_disk=128)],
        [group("db", 5, azs=["z1", "z2"], persistent_disk=64)],
        [group("pg", 3, azs=["z1", "z2"], persistent_disk=64, migrated_from=[{"name": "db"}])],
    ],
    ids=["dropped", "fewer", "diskless", "larger", "more", "renamed"],
)
def test_a_rollback_discards_no_disk_and_serves_the_old_data(stack, later):
    stack.deploy(manifest(group("db", 3, azs=["z1", "z2"], persistent_disk=64)))
    before = disks(stack)
    stack.deploy(manifest(*later))

    stack.director.rollback("demo")

    assert sorted(disks(stack).values()) == sorted(before.values())
    assert stack.new_calls("delete_disk") == []
    known = {i.disk_cid for i in stack.director.instances()} | {o.disk.cid for o in stack.director.orphaned_disks()}
    assert known == {disk.cid for disk in stack.cloud.disks()}


def test_a_rollback_moves_no_instance_that_has_a_disk_and_names_the_disk_that_stays_orphaned(stack):
    stack.deploy(manifest(group("db", azs=["z1"], persistent_disk=64)))
    stack.deploy(manifest(group("db", azs=["z1", "z2"], persistent_disk=64)))
    old = stack.instances()["db/0"].disk_cid
    stack.deploy(manifest(group("db", azs=["z2"], persistent_disk=64)))

    assert (
        f"disk {old}, which db/0 has given up since, stays orphaned"
        in stack.director.rollback("demo").plan.warnings[-1]
    )

    stack.director.rollback("demo", to=1)
    assert stack.instances()["db/0"].disk_cid == old


def test_a_disk_that_a_revision_itself_gave_up_does_not_come_back_with_it(stack):
    stack.deploy(manifest(group("db", 2, persistent_disk=64)))
    stack.deploy(manifest(group("db", 1, persistent_disk=64)))
    before = disks(stack)
    stack.deploy(manifest())

    warnings = stack.director.rollback("demo").plan.warnings

    assert (disks(stack), len(warnings)) == (before, 1)


def test_a_rollback_brings_back_a_dropped_child_with_its_data_and_its_variables(stack):
    word = {"name": "word", "type": "password"}
    stack.deploy(
        manifest(deployments=[nested("db", greeter("store", "((word))", persistent_disk=64), variables=[word])])
    )
    before = disks(stack, "demo-db"), stack.director.variables("demo-db")
    stack.deploy(manifest())

    stack.director.rollback("demo")

    assert (disks(stack, "demo-db"), stack.director.variables("demo-db")) == before


def test_a_deleted_deployment_can_be_brought_back_with_its_data(stack):
    stack.deploy(manifest(group("db", persistent_disk=64)))
    before = disks(stack)
    stack.director.delete_deployment("demo")

    stack.director.rollback("demo", to=1)

    assert disks(stack) == before


def half_delete(stack, instance):
    stack.configure(fail=[{"method": "drain", "instance": instance, "times": 1}])
    with pytest.raises(DirectorError, match="run the same command again"):
        stack.director.delete_deployment("demo")


@pytest.mark.parametrize("finished", [False, True])
def test_a_rollback_undoes_a_deletion_and_no_more(stack, finished):
    for greeting in ("v1", "v2"):
        stack.deploy(document := manifest(greeter("db", greeting, 2, persistent_disk=64)))
    before = disks(stack)
    half_delete(stack, "db/1")
    if finished:
        stack.director.delete_deployment("demo")

    stack.director.rollback("demo")

    assert (disks(stack), runs(stack, document)) == (before, True)


def test_a_half_deleted_tree_names_the_commands_that_work_on_its_root(stack):
    stack.deploy(manifest(deployments=[nested("db", group("store"))]))
    half_delete(stack, "store/0")

    for name in ("demo", "demo-db"):
        with pytest.raises(DirectorError, match=r"'director -d demo delete-deployment'.*'director -d demo rollback'"):
            stack.director.start(name)


def test_clean_up_keeps_the_release_that_a_rollback_needs_for_a_dropped_child(stack):
    [old] = stack.director.releases()
    for text in ("two", "three", "four"):
        stack.director.upload_release(write_release(stack.folder / text, {"node": JOBS["node"] | {"template": text}}))
    child = nested("db", group("store"), releases=[{"name": "app", "version": old.version}])
    stack.deploy(manifest(deployments=[child]))
    stack.deploy(manifest())

    stack.director.clean_up()
    stack.director.rollback("demo")

    assert list(stack.instances("demo-db")) == ["store/0"]


def test_a_dropped_child_that_a_restart_brings_back_has_a_revision(stack):
    stack.deploy(manifest(group("web"), deployments=[nested("db", group("store"))]))
    stack.configure(fail=[{"method": "post-deploy", "times": 1}])
    stack.failure(manifest(greeter("web", "v2")))

    stack.director.restart("demo")

    assert attempts(stack, "demo-db") == ["deploy succeeded", "delete succeeded", "restart succeeded"]
    assert [info.status for info in stack.director.deployments()] == ["failed", "succeeded"]


def test_a_child_that_its_parent_takes_back_stays_there_under_its_own_commands(stack):
    def tree(word):
        child = nested("db", greeter("store", "((word))", 2), entry={"vars": {"word": word, "unread": word}})
        return manifest(greeter("web", word, depends_on=["db"]), deployments=[child])

    stack.deploy(tree("v1"))
    fail_once(stack, "web/0")
    stack.failure(tree("v2"))
    stack.director.restart("demo", "web/0")
    stack.started()

    stack.director.restart("demo-db", "store/0")
    stack.director.restart("demo", "web/0")

    assert stack.started() == ["demo-db/store/0", "web/0"]
    director = Command(stack.folder, "-d", "demo-db")
    assert [row["same_as"] for row in director.json("history")] == [None, None, 1]
    assert director("history", "--diff", "1", "2").out == "~ variables given:/word: <redacted> -> <redacted>\n"


def test_variables_that_a_deployment_does_not_read_are_no_part_of_its_history(stack):
    shared = [{"name": name, "type": "password"} for name in ("/read", "/unread")]
    stack.deploy(manifest(name="other", variables=shared[:1]))
    stack.deploy(version("v1"))
    stack.deploy(version("((/read))"))
    stack.deploy(manifest(name="other", variables=shared))
    stack.deploy(version("((/read))"), sources=Sources(values={"spare": "x"}))

    assert (stack.director.diff("demo", 2, 3), list(stack.director.variables("demo"))) == ([], ["/read"])
    stack.director.rollback("demo")
    assert runs(stack, version("v1"))


@pytest.mark.parametrize("left", [1, 0])
@pytest.mark.parametrize("merged", [False, True])
def test_a_rollback_gives_back_disks_that_were_orphaned_under_a_later_name(stack, merged, left):
    stack.deploy(manifest(group("db", 2, persistent_disk=64), *[group("pg", persistent_disk=64)] * merged))
    before = disks(stack)
    stack.deploy(manifest(group("pg", 2 + merged, persistent_disk=64, migrated_from=[{"name": "db"}])))
    stack.deploy(manifest(group("pg", left, persistent_disk=64)))

    stack.director.rollback("demo", to=1)

    assert disks(stack) == before


@pytest.mark.parametrize("name", ["demo", "demo-inner"])
def test_a_deploy_that_interrupts_a_deletion_gives_back_the_disks_that_it_orphaned_and_no_others(stack, name):
    def document(count):
        db = group("db", count, persistent_disk=64)
        return manifest(db) if name == "demo" else manifest(deployments=[nested("inner", db)])

    stack.deploy(document(3))
    earlier = disks(stack, name)
    stack.deploy(document(2))
    before = disks(stack, name)
    half_delete(stack, "db/1")

    stack.deploy(document(3))

    after = disks(stack, name)
    assert after.pop("db/2") not in earlier.values()
    assert after == before


@pytest.mark.parametrize(
    "comeback", [["rollback", "--to", "1"], ["deploy", "demo.json"]], ids=["rollback", "deploy after half a deletion"]
)
def test_an_instance_whose_disk_was_deleted_comes_back_only_once_the_operator_gives_the_data_up(stack, comeback):
    stack.deploy(document := manifest(group("db", 2, persistent_disk=64)))
    (stack.folder / "demo.json").write_text(json.dumps(document))
    if "rollback" in comeback:
        stack.deploy(manifest(group("db", 1, persistent_disk=64)))
    else:
        half_delete(stack, "db/1")
    [orphan], kept = stack.director.clean_up(all=True).disks, disks(stack)
    command, revisions = Command(stack.folder, "-n", "-d", "demo"), attempts(stack)
    stack.new_calls()

    refusal = command(*comeback, status=1).err

    assert f"{orphan.disk.cid} has been deleted" in " ".join(refusal.split())
    assert (stack.new_calls("create_vm", "create_disk", "stop"), attempts(stack)) == ([], revisions)
    done = command(*comeback, "--allow-empty-disks")
    assert "EMPTY" in done.out + done.err
    assert (len(disks(stack)), kept.items() < disks(stack).items()) == (2, True)


def test_a_restart_does_not_bring_back_on_an_empty_disk_what_a_failed_deploy_removed(stack):
    stack.deploy(manifest(group("web"), group("db", persistent_disk=64)))
    stack.configure(fail=[{"method": "post-deploy", "times": 1}])
    stack.failure(manifest(greeter("web", "v2")))
    stack.director.clean_up(all=True)

    with pytest.raises(DirectorError, match=r"(?s)db/0.*empty disk.*--no-converge"):
        stack.director.restart("demo", "web/0")


def test_a_rollback_refuses_an_empty_disk_even_if_no_record_of_the_deleted_one_is_left(stack):
    stack.deploy(manifest(group("db", persistent_disk=64)))
    stack.deploy(manifest(group("db")))
    with closing(StateFolder(stack.state, stack.database).connect()) as database:
        database.change(tables.Disk.delete())  # As in format 1.

    with pytest.raises(DirectorError, match=r"db/0.*empty disk"):
        stack.director.rollback("demo")


def test_instances_come_back_in_the_az_of_their_disks(stack):
    stack.deploy(manifest(group("db", 3, azs=["z1"], persistent_disk=64)))
    stack.deploy(manifest(group("db", 3, azs=["z1", "z2"], persistent_disk=64)))
    before = disks(stack)
    stack.director.delete_deployment("demo")

    stack.director.rollback("demo")

    assert sorted(disks(stack).values()) == sorted(before.values())
    assert stack.director.plan(manifest(group("db", 3, azs=["z1", "z2"], persistent_disk=64))).is_empty
    assert {instance.az for instance in stack.instances().values()} == {"z1"}
