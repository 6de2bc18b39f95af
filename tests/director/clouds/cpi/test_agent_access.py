"""What a VM's credentials open, on NATS and at the blob endpoint, and what they do not."""

import asyncio
import json
import ssl
from contextlib import asynccontextmanager, closing

import httpx
import nats
import pytest

from director.clouds.agent_client import AgentClient
from director.clouds.base import AgentError, Context
from director.clouds.cpi.blobstore.translation import BlobTranslator, Message
from director.clouds.cpi.certificate_authority import CertificateAuthority
from director.credentials.certificates import Subject, issue, make_ca
from director.mbus import subjects
from director.mbus.connection import FAULTS, NatsConnection
from director.system.tls import Credentials, trusting
from tests.support.command_line import Command
from tests.support.cpi_clouds import group, manifest
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

PATIENCE = 60


def tls_of(access):
    return Credentials(**access["mbus"]["cert"]).client_context()


def is_let_in(rig, tls):
    async def dial():
        await (await NatsConnection.open(f"nats://{rig.options.nats_address}", tls)).close()

    try:
        asyncio.run(dial())
    except FAULTS:
        return False
    return True


@asynccontextmanager
async def connected(rig, tls):
    """A client, and the server's complaints about it."""
    complaints = asyncio.Queue()
    client = await nats.connect(
        f"nats://{rig.options.nats_address}", tls=tls, error_cb=complaints.put, connect_timeout=PATIENCE
    )
    try:
        yield client, complaints
    finally:
        await client.close()


async def complaint(complaints):
    return str(await asyncio.wait_for(complaints.get(), PATIENCE)).lower()


def test_one_agents_certificate_cannot_read_anothers_messages(deployed):
    first, second = deployed.vms

    async def listen_while_both_are_asked(session):
        async with connected(deployed, tls_of(first.own)) as (client, complaints):
            heard = asyncio.Queue()
            for subject in (f"agent.{second.agent_id}", "agent.*", ">", "director.>", "hm.agent.heartbeat.*"):
                await client.subscribe(subject, cb=heard.put)
                assert f'permissions violation for subscription to "{subject}"' in await complaint(complaints)
            await client.subscribe(f"agent.{first.agent_id}", cb=heard.put)
            await client.flush(PATIENCE)
            for vm in (second, first):
                assert await AgentClient(session.connection, vm.agent_id, Context()).ask("ping") == "pong"
            message = await asyncio.wait_for(heard.get(), PATIENCE)
            await client.flush(PATIENCE)
            return message.subject, heard.qsize()

    with deployed.session() as session:
        assert session.run(listen_while_both_are_asked(session)) == (f"agent.{first.agent_id}", 0)


def test_one_agents_certificate_cannot_give_orders_or_speak_for_another(deployed):
    first, second = deployed.vms
    others = second.agent_id

    async def publish():
        async with connected(deployed, tls_of(first.own)) as (client, complaints):
            for subject in (f"agent.{others}", subjects.reply("link", others, "1"), subjects.heartbeats(others)):
                await client.publish(subject, b"{}")
                assert f'permissions violation for publish to "{subject}"' in await complaint(complaints)

    asyncio.run(publish())


def test_nats_takes_only_the_current_certificate_of_a_vm_that_exists(deployed):
    vm = deployed.vms[0]
    ca, name = vm.own["mbus"]["cert"]["ca"], f"{vm.agent_id}.agent.bosh-internal"
    foreign = issue(
        Subject(name), make_ca(Subject("other"), days=1), alternative_names=[name], extended_key_usage=["client_auth"]
    )
    refused = [
        tls_of(vm.bootstrap),
        tls_of(deployed.deleted_vm.own),
        Credentials(ca, foreign.certificate_pem, foreign.private_key_pem).client_context(),
        trusting(ca),
    ]

    eventually(lambda: not any(is_let_in(deployed, tls) for tls in refused))
    assert is_let_in(deployed, tls_of(vm.own))


def test_a_connection_is_cut_when_its_vm_is_deleted(rig):
    with rig.director() as director:
        rig.prepare(director)
        director.deploy(manifest(group("app")))
        (instance,) = director.instances("demo")
        tls = tls_of(json.loads((rig.cloud.root_of(instance.vm_cid) / "bosh/access.json").read_text()))
        with asyncio.Runner() as runner:
            connection = runner.run(NatsConnection.open(f"nats://{rig.options.nats_address}", tls))
            assert connection.client.is_connected

            director.delete_vm(instance.vm_cid)

            runner.run(asyncio.wait_for(connection.closed.wait(), PATIENCE))


def test_a_command_that_talks_to_agents_prints_nothing_but_its_result(deployed):
    outcome = Command(deployed.folder, *deployed.flags(), own_process=True)("-d", "demo", "instances", "--ps")

    assert (outcome.out.count("running"), outcome.err) == (2, "")


def test_an_agent_is_not_given_an_empty_disk_hint(deployed):
    with deployed.session() as session:
        agent = AgentClient(session.connection, deployed.vms[0].agent_id, Context())
        assert session.run(agent.ask("add_persistent_disk", "disk-1", None)) == {}


class Transfers:
    def __init__(self, workspace, client):
        self.workspace, self.http = workspace, client
        self.translator = self.new_run()
        (workspace.path / "package").write_bytes(b"package")
        self.blob_id = workspace.blobs.add(workspace.path / "package").id

    def new_run(self):
        return BlobTranslator(self.workspace, CertificateAuthority.of(self.workspace.store))

    def offer_package(self, vm, stemcell_api_version=3):
        message = Message("apply", [{"packages": {"tool": {"blobstore_id": self.blob_id}}}])
        (spec,) = self.translator.translate(vm.agent_id, stemcell_api_version, message).arguments
        return spec["packages"]["tool"].get("signed_url")

    def ask_for_logs(self, vm, stemcell_api_version=3, run=None):
        return (run or self.translator).translate(
            vm.agent_id, stemcell_api_version, Message("fetch_logs", ["job", None])
        )

    def dav(self, method, access, blob_id, **more):
        options = access["blobstores"][0]["options"]
        login = options["user"], options["password"]
        return self.http.request(method, f"{options['endpoint']}/00/{blob_id}", auth=login, **more)


@pytest.fixture
def transfers(deployed):
    tls = trusting(deployed.vms[0].own["mbus"]["cert"]["ca"])
    with deployed.workspace() as workspace, httpx.Client(verify=tls, trust_env=False, timeout=PATIENCE) as client:
        transfers = Transfers(workspace, client)
        with closing(transfers.translator):
            yield transfers


def test_a_signed_url_is_good_only_as_it_was_signed(deployed, transfers):
    first, second = deployed.vms
    url, http = transfers.offer_package(first), transfers.http
    tampered = [
        url.replace(transfers.blob_id, "0" * 64),
        url.replace(first.agent_id, second.agent_id),
        url.replace("?e=", "?e=9"),
        url[:-1] + ("0" if url[-1] != "0" else "1"),
        url[:-1] + "é",
        url.partition("&")[0],
        url.partition("?")[0],
    ]

    assert http.get(url).content == b"package"
    assert {http.get(other).status_code for other in tampered} == {403}
    assert http.put(url, content=b"other").status_code == 403


def test_a_signed_url_ends_with_its_time_or_with_its_vm(deployed, transfers):
    expired = transfers.translator.signer.signed_url("GET", deployed.vms[0].agent_id, transfers.blob_id, -2)

    assert transfers.http.get(transfers.offer_package(deployed.deleted_vm)).status_code == 403
    assert transfers.http.get(expired).status_code == 403


def test_the_blob_endpoint_is_trusted_through_the_directors_ca_alone(deployed, transfers):
    url = transfers.offer_package(deployed.vms[0])
    with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
        httpx.get(url, verify=ssl.create_default_context(), trust_env=False)


def test_an_upload_is_taken_once_and_within_its_limit(deployed, transfers, monkeypatch):
    monkeypatch.setattr("director.clouds.cpi.blobstore.routes.MOST_UPLOAD_BYTES", 10)
    message = transfers.ask_for_logs(deployed.vms[0])
    url, http = message.arguments[0]["signed_url"], transfers.http
    with pytest.raises(AgentError, match="has not arrived"):
        message.finish({"sha1": "digest"})

    assert http.put(url, content=iter([b"far too ", b"many bytes"])).status_code == 413
    assert [http.put(url, content=body).status_code for body in (b"logs", b"again")] == [201, 403]
    blob_id = message.finish({"sha1": "digest"})["blobstore_id"]
    assert transfers.workspace.blobs.path(blob_id).read_bytes() == b"logs"
    assert http.put(url, content=b"later").status_code == 403


def test_an_upload_that_an_interrupted_run_never_collected_does_not_block_the_next(deployed, transfers):
    for run in (transfers.new_run(), transfers.new_run()):
        with closing(run):
            url = transfers.ask_for_logs(deployed.vms[1], run=run).arguments[0]["signed_url"]
            assert transfers.http.put(url, content=b"logs").status_code == 201


def test_dav_gives_an_agent_only_what_it_has_been_told_to_fetch(deployed, transfers):
    first, second = deployed.vms
    transfers.offer_package(first, stemcell_api_version=2)
    transfers.translator.hold(first.agent_id, {"blob_id": "templates", "payload": "dGVtcGxhdGVz"})
    wrong_password = json.loads(json.dumps(second.own).replace(second.agent_id, first.agent_id))

    for blob_id, content in ((transfers.blob_id, b"package"), ("templates", b"templates")):
        assert transfers.dav("GET", first.own, blob_id).content == content
        assert transfers.dav("GET", second.own, blob_id).status_code == 404
        for access in (first.bootstrap, deployed.deleted_vm.own, wrong_password):
            assert transfers.dav("GET", access, blob_id).status_code == 401
    assert transfers.dav("GET", first.own, "..%2Fdirector.db").status_code in (400, 404)
    assert transfers.http.get(f"https://{deployed.options.blob_address}/00/templates").status_code == 401


def test_a_dav_upload_must_have_been_asked_for_and_replaces_no_blob(deployed, transfers):
    vm, blob_id = deployed.vms[0], transfers.blob_id
    transfers.translator.serve()
    assert transfers.dav("PUT", vm.own, blob_id, content=b"logs").status_code == 403

    message = transfers.ask_for_logs(vm, stemcell_api_version=2)
    assert transfers.dav("PUT", vm.own, blob_id, content=b"logs").status_code == 201
    assert transfers.dav("PUT", vm.own, "one-more-blob", content=b"more").status_code == 403

    collected = message.finish({"blobstore_id": blob_id, "sha1": "digest"})["blobstore_id"]
    assert [transfers.workspace.blobs.path(id).read_bytes() for id in (blob_id, collected)] == [b"package", b"logs"]
