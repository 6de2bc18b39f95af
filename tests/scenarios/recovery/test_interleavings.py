"""Every changing command against every other, with the second landing between the first's plan and its lock."""

import shutil
from functools import partial

import pytest

from director import DirectorError, Operator
from director.clouds.sim import SimRecords
from tests.support.invariants import assert_nothing_leaked
from tests.support.sim_director import SimDirector, group, manifest


def demo(*more, db=1, disk=10, greeting="hello"):
    web = group("web", 1, properties={"greeting": greeting})
    errand = group("smoke", job="check", lifecycle="errand")
    return manifest(group("db", db, persistent_disk=disk), web, errand, *more)


class Copy(SimDirector):
    """A copy of a prepared state, so that a race and its serial order begin with the same VMs and data."""

    def __init__(self, origin, folder):
        shutil.copytree(origin.folder, folder)
        self.folder, self.state, self.database = folder, folder / ".director", None
        self.director = self.another()
        self.cloud = SimRecords(self.state / "sim")
        self.orphan, self.vm, self.original = origin.orphan, origin.vm, origin.original

    def outcome(self):
        """What the commands have left, with whatever they made called "new"."""

        def known(token):
            return token if token in self.original else token and "new"

        director = self.director
        data = {disk.cid: known(disk.contents) for disk in self.cloud.disks()}
        jobs = {vm.cid: vm.job_state for vm in self.cloud.vms()}
        return {
            "deployments": [(d.name, d.status, director.manifest(d.name)) for d in director.deployments()],
            "history": [
                (revision.verb, revision.status) for revision in director._workspace.store.revisions.of("demo")
            ],
            "instances": {
                i.name: (i.state, i.ignored, known(i.vm_cid), jobs.get(i.vm_cid), i.disk_mb, data.get(i.disk_cid))
                for i in director.instances()
            },
            "orphans": sorted(data[orphan.disk.cid] for orphan in director.orphaned_disks()),
        }


def failing_deploy(director, copy):
    copy.configure(fail=[{"method": "post-deploy"}])
    try:
        director.deploy(demo(group("queue", persistent_disk=10)))
    finally:
        copy.configure()


def delete_and_deploy(director, copy):
    director.delete_deployment("demo")
    director.deploy(demo(greeting="again"))


COMMANDS = {
    "deploy a new group": lambda director, copy: director.deploy(demo(group("cache", persistent_disk=10))),
    "deploy a larger disk": lambda director, copy: director.deploy(demo(disk=20, greeting="hi")),
    "deploy --fix": lambda director, copy: director.deploy(demo(), fix=True),
    "apply": lambda director, copy: director.apply(copy.folder / "plan"),
    "rollback": lambda director, copy: director.rollback("demo"),
    "start": lambda director, copy: director.start("demo"),
    "stop": lambda director, copy: director.stop("demo", "web"),
    "stop --hard": lambda director, copy: director.stop("demo", "db/0", hard=True),
    "restart": lambda director, copy: director.restart("demo", "web/0"),
    "recreate": lambda director, copy: director.recreate("demo"),
    "recreate --no-converge": lambda director, copy: director.recreate("demo", "db/0", converge=False),
    "ignore": lambda director, copy: director.ignore("demo", "db/0"),
    "run-errand": lambda director, copy: director.run_errand("demo", "smoke"),
    "cloud-check": lambda director, copy: director.cloud_check("demo"),
    "attach-disk": lambda director, copy: director.attach_disk("demo", "db/0", copy.orphan),
    "delete-disk": lambda director, copy: director.delete_disk(copy.orphan),
    "delete-vm": lambda director, copy: director.delete_vm(copy.vm),
    "clean-up --all": lambda director, copy: director.clean_up(all=True),
    "delete-deployment": lambda director, copy: director.delete_deployment("demo"),
}
LANDING = COMMANDS | {"a deploy that fails": failing_deploy, "delete and deploy": delete_and_deploy}
DELETE_BY_NAME = ("delete-disk", "delete-vm", "clean-up --all")
"""They delete no more than they found at first, and pass over what has gone since, which later would be an error."""


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    origin = SimDirector(tmp_path_factory.mktemp("origin"))
    with origin.director as director:
        director.deploy(demo(db=2))
        director.deploy(demo())
        director.plan(demo(greeting="saved"), out=origin.folder / "plan")
        origin.orphan, origin.vm = director.orphaned_disks()[0].disk.cid, origin.instances()["db/0"].vm_cid
    origin.original = {vm.cid for vm in origin.cloud.vms()} | {disk.contents for disk in origin.cloud.disks()}
    return origin


@pytest.fixture(scope="module", params=LANDING)
def second(request, origin, tmp_path_factory):
    """The state after a command that has run alone, with that command's `name`, `refusal` and `left`."""
    alone = Copy(origin, tmp_path_factory.mktemp("second") / "alone")
    with alone.director:
        alone.name, alone.refusal = request.param, refusal_of(LANDING[request.param], alone.director, alone)
        alone.left = alone.outcome()
    return alone


def refusal_of(command, director, copy):
    try:
        command(director, copy)
    except DirectorError as error:
        return error.name
    return None


def overtaken(sim, other_run):
    """A director whose command is overtaken when it asks, or, if it does not ask, when its task begins."""
    pending = [other_run]

    def land(_):
        while pending:
            pending.pop()()
        return True

    return sim.another(Operator(confirm=land, progress=land))


@pytest.mark.parametrize("first", COMMANDS)
def test_a_command_that_is_overtaken_acts_as_if_it_had_been_given_afterwards(origin, tmp_path, first, second):
    raced, serial = Copy(origin, tmp_path / "raced"), Copy(second, tmp_path / "serial")
    with raced.director, serial.director:
        landed, landing = [], LANDING[second.name]
        with overtaken(raced, lambda: landed.append(refusal_of(landing, raced.director, raced))) as director:
            refusal = refusal_of(COMMANDS[first], director, raced)

        assert landed == [second.refusal]
        expected = refusal_of(COMMANDS[first], serial.director, serial)
        outcome = raced.outcome()
        if first in DELETE_BY_NAME:
            assert outcome["instances"] in (second.left["instances"], serial.outcome()["instances"])
            assert set(outcome["orphans"]) >= set(serial.outcome()["orphans"])
        else:
            assert (refusal, outcome) == (expected, serial.outcome())
        if "delete-vm" not in (first, second.name):  # A started instance then holds an address without a VM.
            assert_nothing_leaked(raced)


def test_a_restart_keeps_the_group_that_a_deploy_has_added_since_its_plan(sim):
    sim.director.deploy(demo())
    larger = demo(group("cache", 2, persistent_disk=10))

    with overtaken(sim, partial(sim.director.deploy, larger)) as director:
        result = director.restart("demo", "web/0")

    assert [change.name for change in result.plan.changes] == ["web/0"]
    assert sim.director.plan(larger).is_empty
    assert sim.director.orphaned_disks() == []


def test_a_rollback_of_a_deleted_deployment_returns_to_what_was_deleted_last(sim):
    def deploy_and_delete(greeting):
        sim.director.deploy(manifest(group("web", properties={"greeting": greeting})))
        sim.director.delete_deployment("demo")

    deploy_and_delete("first")
    with overtaken(sim, partial(deploy_and_delete, "second")) as director:
        director.rollback("demo")

    assert "second" in sim.director.manifest("demo")


def test_a_deploy_reads_a_shared_link_again_if_its_provider_has_changed(sim):
    def provider(count):
        db = group("db", count, job="db", networks=[{"name": "signalling"}])
        db["jobs"][0]["provides"] = {"db": {"shared": True}}
        return manifest(db)

    web = group("web", job="web")
    web["jobs"][0]["consumes"] = {"db": {"from": "db", "deployment": "demo"}}
    sim.director.deploy(provider(1))

    with overtaken(sim, partial(sim.director.deploy, provider(2))) as director:
        director.deploy(manifest(web, name="front"))

    assert sim.director.plan(manifest(web, name="front")).is_empty


def test_a_deployment_that_has_got_another_parent_is_not_changed_under_its_old_lock(sim):
    def nest():
        sim.director.delete_deployment("outer-inner")
        inner = [{"name": "inner", "manifest": manifest(group("web"))}]
        sim.director.deploy(manifest(name="outer", deployments=inner))

    sim.director.deploy(manifest(group("web"), name="outer-inner"))
    with overtaken(sim, nest) as director, pytest.raises(DirectorError, match="with another parent"):
        director.stop("outer-inner")

    assert sim.instances("outer-inner")["web/0"].state == "started"
