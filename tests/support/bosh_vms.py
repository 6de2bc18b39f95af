"""VMs on the folder cloud as BOSH leaves them: its ids, its form of certificates, and a blobstore that is gone."""

import asyncio
import subprocess
from dataclasses import asdict
from unittest.mock import patch

from director.clouds.base import is_running
from director.clouds.cpi.nats.rpc import AgentRpc
from director.credentials.certificates import Subject, issue, make_ca
from director.mbus.connection import FAULTS, NatsConnection
from director.system import files
from director.system.tls import Credentials
from tests.support.folder_cpi import FolderCpi


def bosh_subject(name):
    return Subject(f"{name}.bosh-internal", organization="Cloud Foundry", country="USA")


class BoshVms:
    """`cloud` has the form of a shared state's cloud.json. The agents dial `rig`'s NATS address."""

    def __init__(self, rig, cloud):
        self._rig, self._cloud = rig, cloud
        self.ca = make_ca(bosh_subject("default.nats-ca"), rsa_bits=2048)
        self._cpi = FolderCpi(rig.cloud.folder, files.read_json(rig.cloud.folder / "config.json"))

    def start(self, on_bootstrap=()):
        """Boots the VMs and sets them up through a nats-server of BOSH's own, which is then stopped."""
        folder = self._rig.cloud.folder
        for each in (*self._cloud["stemcells"], *self._cloud["disks"]):
            (folder / each["cid"] / "data").mkdir(parents=True)
        address = self._rig.options.nats_address
        server = self._credentials("default.nats", alternative_names=[address.partition(":")[0]])
        (pem := self._rig.folder / "bosh-nats.pem").write_text(server.certificate + server.private_key)
        (ca := self._rig.folder / "bosh-ca.pem").write_text(server.ca)
        host, _, port = address.partition(":")
        tls = ["--tlsverify", "--tlscert", pem, "--tlskey", pem, "--tlscacert", ca]
        with subprocess.Popen(["nats-server", "-a", host, "-p", port, *tls], stderr=subprocess.DEVNULL) as nats:
            try:
                for vm in self._cloud["vms"]:
                    self._boot(vm, vm["agent_id"] in on_bootstrap)
                asyncio.run(asyncio.wait_for(self._set_up_all(), 200))
            finally:
                nats.kill()

    def _credentials(self, name, **options):
        made = issue(bosh_subject(name), self.ca, extended_key_usage=["client_auth", "server_auth"], **options)
        return Credentials(self.ca.certificate_pem, made.certificate_pem, made.private_key_pem)

    def _boot(self, vm, is_bootstrap):
        cert = self._credentials(f"{vm['agent_id']}{'.bootstrap' * is_bootstrap}.agent")
        blobstore = {"endpoint": f"https://{self._rig.options.blob_address}", "user": "agent", "password": "BOSH's own"}
        blobstore["tls"] = {"cert": {"ca": make_ca(Subject("default.blobstore-ca.bosh-internal")).certificate_pem}}
        mbus = {"urls": [f"nats://{self._rig.options.nats_address}"], "cert": asdict(cert)}
        env = {"bosh": {"mbus": mbus, "blobstores": [{"provider": "dav", "options": blobstore}]}}
        (folder := self._rig.cloud.folder / vm["cid"]).mkdir()
        with patch.object(self._cpi, "_new", return_value=folder):
            self._cpi.create_vm(vm["agent_id"], vm["stemcell_cid"], {}, vm["networks"], [], env)

    async def _set_up_all(self):
        async def connect():
            tls = self._credentials("default.director").client_context()
            while True:
                try:
                    return await NatsConnection.open(f"nats://{self._rig.options.nats_address}", tls)
                except FAULTS:
                    await asyncio.sleep(0.05)

        rpc = AgentRpc(connect)
        await asyncio.gather(*(self._set_up(rpc, vm) for vm in self._cloud["vms"]))
        await rpc.close()

    async def _set_up(self, rpc, vm):
        async def ask(method, *arguments):
            value = await rpc.request(vm["agent_id"], method, arguments)
            while is_running(value):
                await asyncio.sleep(0.05)
                value = await rpc.request(vm["agent_id"], "get_task", [value["agent_task_id"]])

        await ask("apply", {key: vm["apply_spec"][key] for key in ("deployment", "name", "index", "id", "networks")})
        for cid in vm["mounted_disks"]:
            await ask("add_persistent_disk", cid, self._cpi.attach_disk(vm["cid"], cid))
            await ask("mount_disk", cid)
        await ask("start")
