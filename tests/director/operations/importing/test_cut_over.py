"""What an import takes from BOSH's config for the agents, and what a server holds back after it."""

import asyncio
import time
from contextlib import closing

import pytest

from director import Director
from director.clouds.cpi.handover import sole_handover
from director.credentials.certificates import Subject, make_ca
from director.endpoints import Addresses
from director.operations.importing.cut_over import confirm_agents
from director.options import Options
from director.server.queue import TaskQueue
from director.server.schedule import queue_due_snapshots
from director.workspace import Workspace
from models.processes import this_process
from planners.adoption.rows import BoshRows
from planners.adoption.vms import orphaned_vm
from planners.errors import DirectorError
from tests.support.adopted_director import AdoptedDirector
from tests.support.bosh_database import BoshDatabase
from tests.support.cpi_clouds import FolderCloud
from tests.support.environment import require_program

DAY = 24 * 3600


@pytest.fixture
def bosh():
    require_program("ruby")
    bosh = BoshDatabase()
    bosh.deployment(stores=1)
    return bosh


@pytest.mark.parametrize(
    ("mbus", "blobstore", "expected"),
    [
        ("nats://127.0.0.1:4333", "https://dav.invalid:8443/", "dav.invalid:4333 dav.invalid:8443"),
        ("nats://user:word@bosh.invalid:4222", None, "bosh.invalid:4222 bosh.invalid:25250"),
        ("nats://bosh.invalid:4222", "https://[broken", "bosh.invalid:4222 bosh.invalid:25250"),
    ],
)
def test_the_agents_addresses_come_from_boshs_config(bosh, tmp_path, mbus, blobstore, expected):
    store = {"provider": "dav", "options": {"endpoint": blobstore}} if blobstore else {"provider": "s3"}
    bosh.settings |= {"mbus": mbus, "agent": {"env": {"bosh": {"blobstores": [store]}}}}
    ca = make_ca(Subject("nats"))
    (tmp_path / "ca.pem").write_text(ca.certificate_pem + ca.private_key_pem)

    with Director(tmp_path / "state", cloud=FolderCloud(tmp_path / "cloud").path) as director:
        director.import_bosh(**bosh.write(tmp_path / "bosh"), nats_ca=tmp_path / "ca.pem")
        addresses = Addresses.of(director._workspace.store.settings())

    assert f"{addresses.nats} {addresses.blobs}" == expected


def test_scheduled_snapshots_wait_for_the_cut_over(bosh, tmp_path):
    bosh.settings["snapshots"] = {"enabled": True}
    sim = AdoptedDirector(tmp_path, bosh.write(tmp_path / "bosh"), None)
    with sim.director, closing(Workspace(sim.state, None, None, Options())) as workspace:

        def queued_by(now):
            queue_due_snapshots(workspace, TaskQueue(workspace), now)
            return [task.deployment for task in sim.director.tasks() if task.state == "queued"]

        assert [queued_by(DAY), queued_by(3 * DAY)] == [[], []]
        confirm_agents(workspace)
        assert queued_by(3 * DAY) == ["demo"]


def test_the_handover_of_a_killed_run_holds_up_no_other(tmp_path):
    async def hand_over(store):
        async with asyncio.timeout(60), sole_handover(store, "agent"):
            return store.settings("handover:")["handover:agent"]

    with closing(Workspace(tmp_path / "state", None, "sim", Options())) as workspace:
        store, killed = workspace.begin(), this_process().rpartition(" ")[0] + " 0"
        store.put_setting("handover:agent", f"token {time.time() + DAY} {killed}")
        assert asyncio.run(hand_over(store)).endswith(this_process())
        assert store.settings("handover:") == {}


def test_an_orphaned_vm_is_deleted_as_one_of_a_stemcell_of_its_own_cpi():
    stemcell = {"operating_system": "linux", "version": "1", "api_version": 3}
    bosh = BoshRows({"stemcells": [stemcell | {"id": n, "name": cpi, "cpi": cpi} for n, cpi in enumerate("ab")]})
    row = {"id": 1, "cid": "vm", "cpi": "b", "stemcell_api_version": 3, "instance_name": "g/x", "orphaned_at": 0}
    assert orphaned_vm(bosh, row).vm.spec.stemcell.name == "b"


def test_settings_that_would_take_the_vms_trusted_certificates_away_are_refused(bosh, tmp_path):
    bosh.tables["vms"][0]["trusted_certs_sha1"] = "1" * 40
    with Director(tmp_path / "state", cloud="sim") as director, pytest.raises(DirectorError, match="'trusted_certs'"):
        director.import_bosh(**bosh.write(tmp_path / "bosh"))


@pytest.mark.parametrize(
    "source",
    [
        "postgresql://bosh:x@hunter2@db.invalid/bosh",
        "postgresql://bosh:x/hunter2@db.invalid/bosh",
        "postgresql:/bosh:hunter2@db.invalid/bosh",
        "bosh:hunter2@db.invalid://bosh",
        "host=db.invalid password=hunter2",
    ],
)
def test_a_mistyped_url_does_not_show_its_password(tmp_path, source):
    with Director(tmp_path / "state", cloud="sim") as director, pytest.raises(DirectorError, match="URL") as raised:
        director.import_bosh(source, settings={"name": "old"})
    assert "hunter2" not in repr(raised.value.problems)
