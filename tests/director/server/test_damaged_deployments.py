"""One damaged deployment breaks no listing, in any front end."""

import sqlite3
from contextlib import closing, contextmanager

import pytest

from director import DirectorError, Operator
from director.clouds.base import AgentError
from director.clouds.sim.agent import AGENT_MESSAGES, Agent
from director.operations.links import find_link, listing_of
from director.operations.vm_access.ssh_accounts import remove_expired
from models.ssh_accounts import SshAccount
from models.tables import LinkListing
from tests.support.command_line import Command
from tests.support.dashboards import visitor
from tests.support.serving import on_sim, serving
from tests.support.sim_director import SimDirector, group, manifest, write_release

pytestmark = pytest.mark.slow

DAMAGE = {
    "no revision": "DELETE FROM revision WHERE deployment = 'broken'",
    "a deletion for its last revision": "UPDATE revision SET verb = 'delete' WHERE deployment = 'broken'",
    "an unreadable revision": "UPDATE revision SET sealed = x'00' WHERE deployment = 'broken'",
    "unreadable specs": "UPDATE document SET sealed = x'00' WHERE deployment = 'broken'",
    "an unreadable record": "UPDATE deployment SET sealed = x'00' WHERE name = 'broken'",
}
COMMANDS = ["deployments", "instances", "instances --ps", "vms", "disks", "releases", "stemcells", "wait-conditions"]
COMMANDS += ["certificates", "snapshots"]
ROUTES = ["deployments", "deployments/demo/instances", "releases", "stemcells", "vms", "orphaned_vms", "metrics"]
ROUTES += ["deployed_variables/%2Fword", "links?deployment=demo"]
PAGES = ["/", *(f"/deployments/broken?view={view}" for view in ("instances", "dependencies", "history", "networks"))]


@pytest.fixture(scope="module")
def sim(tmp_path_factory):
    sim = SimDirector(tmp_path_factory.mktemp("damaged"))
    with sim.director as director:
        for name in ("broken", "demo"):
            director.deploy(manifest(group("db", persistent_disk=10), name=name))
        yield sim


@pytest.fixture(scope="module")
def server(sim):
    with serving(on_sim(sim.folder), "--silence", "86400") as server:
        yield server


@pytest.fixture(scope="module")
def admin(server):
    return server.admin


@pytest.fixture(scope="module")
def browser(server):
    return visitor(server, "browser")


@contextmanager
def damaged(sim, how):
    with closing(sqlite3.connect(sim.state / "director.db", isolation_level=None)) as database:
        table = DAMAGE[how].removeprefix("DELETE FROM").removeprefix("UPDATE").split()[0]
        database.execute(f"CREATE TEMP TABLE whole AS SELECT * FROM {table}")
        database.execute(DAMAGE[how])
        try:
            yield
        finally:
            database.execute(f"INSERT OR REPLACE INTO {table} SELECT * FROM whole")


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_deployment_is_listed_as_such_beside_the_others(sim, admin, browser, how):
    command = Command(sim.folder)
    with damaged(sim, how):
        statuses = {info.name: info.status for info in sim.director.deployments()}
        assert statuses == {"broken": "damaged", "demo": "succeeded"}
        assert [row["name"] for row in admin.json("/deployments")] == ["broken", "demo"]
        assert "demo" in {row["deployment"] for row in command.json("instances")}
        for line in COMMANDS:
            command(*line.split())
        assert {route: admin.get(f"/{route}").status_code for route in ROUTES} == dict.fromkeys(ROUTES, 200)
        assert {page: browser.get(page).status_code for page in PAGES} == dict.fromkeys(PAGES, 200)


@pytest.mark.parametrize("listing", ["instances", "vms", "disks"])
@pytest.mark.parametrize("how", ["unreadable specs", "an unreadable record"])
def test_a_listing_says_which_deployment_it_leaves_out(sim, how, listing):
    with damaged(sim, how):
        assert "deployment 'broken' is left out" in Command(sim.folder)(listing).err
    assert Command(sim.folder)(listing).err == ""


def test_a_deployment_without_a_manifest_shows_its_instances_and_says_how_to_mend_it(sim, admin):
    with damaged(sim, "no revision"):
        assert list(admin.instances("broken")) == ["db/0"]
        with pytest.raises(DirectorError, match="deploy it again"):
            sim.director.manifest("broken")


def test_no_release_is_deleted_that_an_unreadable_deployment_may_need(sim):
    sim.director.upload_release(write_release(sim.folder / "other", name="other"))
    with damaged(sim, "an unreadable revision"), pytest.raises(DirectorError, match="in use by broken"):
        sim.director.delete_release("other")


def test_an_agent_that_answers_with_an_error_hides_no_other_instance(sim, monkeypatch):
    def get_state(agent, detail):
        if (state := Agent.get_state(agent))["deployment"] == "broken":
            raise AgentError("monit is not running")
        return state

    monkeypatch.setitem(AGENT_MESSAGES, "get_state", get_state)
    states = {info.deployment: info.process_state for info in sim.director.instances(ask_agents=True)}
    assert states == {"broken": "unresponsive agent", "demo": "running"}


def test_the_expired_ssh_accounts_of_other_deployments_are_removed(sim):
    workspace = sim.director._workspace
    workspace.store.ssh_accounts.add(SshAccount(f"bosh_{name}", "gone", name, "", 0) for name in ("broken", "demo"))
    with damaged(sim, "an unreadable record"):
        remove_expired(workspace, Operator(), 1)
        assert [account.deployment for account in workspace.store.ssh_accounts.all()] == ["broken"]


def test_a_link_is_looked_for_past_a_damaged_listing(tmp_path):
    sim = SimDirector(tmp_path)
    for name in ("broken", "demo"):
        sim.director.deploy(manifest(group("db", job="db"), group("web", job="web"), name=name))
    workspace = sim.director._workspace
    [link] = listing_of(workspace, "demo").links
    with closing(sqlite3.connect(sim.state / "director.db", isolation_level=None)) as database:
        database.execute(f"UPDATE {LinkListing._meta.table_name} SET sealed = x'00' WHERE deployment = 'broken'")
    assert find_link(workspace, str(link.id)).deployment == "demo"


def test_a_vm_of_a_named_deployment_is_looked_for_in_no_other(sim):
    with damaged(sim, "an unreadable record"), pytest.raises(DirectorError, match="there is no VM 'none'"):
        sim.director.delete_vm("none", deployment="demo")
