"""What a command costs does not grow faster than the number of deployments."""

import asyncio
import threading
from unittest.mock import patch

import httpx
import pytest

from director import DirectorError, Options
from director.operations import inspection
from director.operations.artifacts import Usage
from director.operations.credentials.variable_versions import users_of
from director.server.app import create_app
from director.server.authorization import Caller
from director.server.metrics import Metrics
from director.server.monitor import Monitor
from director.server.queue import TaskQueue
from director.workspace import Workspace
from models.database import Database
from models.encryption import Cipher
from models.revisions import Revisions
from tests.support.command_line import Command
from tests.support.sim_director import SimDirector, group, manifest

FEW, MANY = 2, 6


def cost(work):
    """The numbers of queries and of decryptions."""
    with (
        patch.object(Database, "rows", autospec=True, side_effect=Database.rows) as queries,
        patch.object(Cipher, "open_plain", autospec=True, side_effect=Cipher.open_plain) as decryptions,
    ):
        work()
    return queries.call_count, decryptions.call_count


@pytest.fixture(scope="module")
def estates(tmp_path_factory):
    estates = [SimDirector(tmp_path_factory.mktemp("estate")) for _ in (FEW, MANY)]
    for sim, size in zip(estates, (FEW, MANY), strict=True):
        for number in range(size):
            sim.director.deploy(manifest(group("web"), name=f"d{number}"))
    return estates


def start_monitor(sim):
    workspace = Workspace(sim.state, None, "sim", Options())
    Monitor(workspace, TaskQueue(workspace), 600).look()


@pytest.mark.parametrize(
    "work",
    [
        lambda sim: sim.another().deployments(),
        lambda sim: sim.another().releases(),
        lambda sim: sim.another().instances(),
        lambda sim: sim.another().scan(),
        lambda sim: sim.another().certificates(),
        lambda sim: sim.another().snapshots(),
        lambda sim: users_of(Workspace(sim.state, None, "sim", Options()), "/word"),
        start_monitor,
    ],
)
def test_a_listing_has_a_fixed_number_of_queries_and_decrypts_each_row_once(estates, work):
    few, many = (cost(lambda sim=sim: work(sim)) for sim in estates)
    assert many[0] == few[0]
    assert many[1] - few[1] <= 4 * (MANY - FEW)


@pytest.mark.parametrize("work", [lambda d: d.scan("d0"), lambda d: d.plan(manifest(group("web"), name="d0"))])
def test_work_on_one_deployment_costs_the_same_among_many(estates, work):
    for sim in estates:
        work(sim.director)
    few, many = (cost(lambda sim=sim: work(sim.director)) for sim in estates)
    assert few == many


def test_what_is_in_use_is_read_from_the_last_success_on_and_again_only_after_a_change(tmp_path):
    sim = SimDirector(tmp_path)
    for greeting in "ab":
        sim.director.deploy(manifest(group("web", properties={"greeting": greeting})))
    with patch.object(Revisions, "of_each", side_effect=AssertionError("the whole history is read")):
        assert [release.deployments for release in sim.director.releases()] == [("demo",)]
        sim.director.certificates()
    usage = Usage(Workspace(sim.state, None, "sim", Options()))
    assert cost(usage.current)[1] == 0

    sim.director.deploy(manifest(group("web"), name="other"))
    assert list(usage.current().releases.values()) == [{"demo", "other"}]


def test_a_new_process_plans_one_deployment_without_decrypting_the_others(estates):
    few, many = (cost(lambda sim=sim: sim.another().plan(manifest(group("web"), name="new"))) for sim in estates)
    assert few == many


def test_a_repeated_listing_decrypts_only_what_has_changed_and_equals_a_fresh_one(tmp_path):
    sim = SimDirector(tmp_path)
    listing = inspection.DeploymentListing(Workspace(sim.state, None, "sim", Options()))

    def statuses():
        infos = listing.read()
        assert infos == sim.director.deployments()
        return {info.name: info.status for info in infos}

    for name in ("one", "two", "one"):
        sim.director.deploy(manifest(group("web"), name=name))
    assert statuses() == {"one": "succeeded", "two": "succeeded"}
    assert cost(listing.read)[1] == 0

    sim.configure(fail=[{"method": "create_vm"}])
    with pytest.raises(DirectorError):
        sim.director.deploy(manifest(group("web", instances=2), name="one"))
    assert statuses() == {"one": "failed", "two": "succeeded"}

    sim.director.delete_deployment("two")
    assert statuses() == {"one": "failed"}


def test_a_check_of_all_starts_a_task_only_where_there_is_something_to_mend(tmp_path):
    sim = SimDirector(tmp_path)
    for name in ("healthy", "lost"):
        sim.director.deploy(manifest(group("web"), name=name))
    sim.director.delete_vm(sim.director.instances("lost")[0].vm_cid, deployment="lost")

    Command(tmp_path, "-n")("cloud-check", "--auto")

    assert [task.deployment for task in sim.director.tasks() if task.description == "scan and fix"] == ["lost"]
    assert sim.director.scan() == []


def test_slow_listings_hold_up_no_other_request(estates):
    workspace, may_end = Workspace(estates[0].state, None, "sim", Options()), threading.Event()
    queue = TaskQueue(workspace)
    app = create_app(workspace, queue, Metrics(workspace, Monitor(workspace, queue, 600)), 1)

    async def ask():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://director") as client:
            listings = [asyncio.create_task(client.get("/deployments")) for _ in range(12)]
            await asyncio.sleep(0.05)
            try:
                info = await asyncio.wait_for(client.get("/info"), 20)
            finally:
                may_end.set()
            return [response.status_code for response in (info, *await asyncio.gather(*listings))]

    with (
        patch("director.server.app.Authenticator.caller", return_value=Caller.of_token("reader", ["bosh.read"], "")),
        patch.object(inspection.DeploymentListing, "read", lambda _: may_end.wait() and []),
    ):
        assert asyncio.run(ask()) == [200] * 13
