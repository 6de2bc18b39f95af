"""The agent's messages. Arguments and results have the shapes of BOSH's agent, and each message is safe to repeat."""

import asyncio
import base64
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from director.system import files
from director.vm_agent import monit, vitals
from director.vm_agent.blob_access import BlobAccess, BlobSource
from director.vm_agent.compiler import Compiler
from director.vm_agent.disks import Disks
from director.vm_agent.dispatch import Dispatcher
from director.vm_agent.dns_records import DnsRecords
from director.vm_agent.errors import RequestError
from director.vm_agent.hooks import Hooks
from director.vm_agent.installer import Installer
from director.vm_agent.layout import Layout, Settings
from director.vm_agent.logs import deliver_logs
from director.vm_agent.platform import Platform
from director.vm_agent.programs import Programs
from director.vm_agent.specs import EMPTY_SPEC, Spec, job_names, package_blobs
from director.vm_agent.supervisor import Supervisor
from director.vm_agent.waiting import in_thread
from models.blob import Blob

_IMMEDIATE = ("ping", "info", "get_state", "start", "sync_dns", "ssh", "delete_arp_entries")
_QUEUED = (
    *("prepare", "apply", "stop", "drain", "run_script", "run_errand"),
    *("upload_blob", "update_settings", "compile_package", "fetch_logs"),
    *("add_persistent_disk", "remove_persistent_disk", "mount_disk", "unmount_disk", "migrate_disk", "list_disk"),
)


class Agent:
    """The agent of one VM, with a method for each message of the director."""

    immediate: tuple[str, ...] = _IMMEDIATE
    queued: tuple[str, ...] = _QUEUED

    def __init__(self, settings: Settings, blobs: BlobSource, platform: Platform | None = None) -> None:
        self._settings = settings
        self._layout = layout = Layout(Path(settings.root))
        self._platform = platform = platform or Platform(layout)
        platform.set_up()
        self._spec_file = layout.bosh / "spec.json"
        self._spec: Spec = files.read_json(self._spec_file, EMPTY_SPEC)
        self._blobs = BlobAccess(blobs, layout.bosh / "blobs")
        self._programs = Programs(platform)
        self._installer = Installer(platform, self._blobs)
        self._compiler = Compiler(platform, self._blobs, self._installer, self._programs)
        self._hooks = Hooks(layout, self._programs)
        self._disks = Disks(platform, Path(settings.devices), self._programs)
        self._dns = DnsRecords(platform, settings.agent_id)
        self._changing_accounts = asyncio.Lock()
        self.supervisor = Supervisor(layout, self._programs)

    async def recover(self, *, after_boot: bool) -> None:
        """Carry on from the files of an earlier agent. Unless the VM has just booted, its jobs are still there."""
        await self._programs.recover()
        if self._disks.has_lost_store():  # Jobs would start on an empty store, now or after another reboot.
            await self.supervisor.stop()
        self._disks.recover()
        try:
            checks = self._checks(self._layout.jobs, self._spec)
        except RequestError as error:  # The agent must come up all the same, or no apply could mend it.
            print(error, file=sys.stderr)
            checks = []
        await self.supervisor.recover(checks, after_boot=after_boot)

    def dispatcher(self) -> Dispatcher:
        return Dispatcher(*({name: getattr(self, name) for name in names} for names in (self.immediate, self.queued)))

    async def ping(self) -> str:
        return "pong"

    async def info(self) -> dict[str, int]:
        return {"api_version": 1}

    async def get_state(self, detail: str | None = None) -> dict[str, Any]:
        state = {
            **self._spec,
            "agent_id": self._settings.agent_id,
            "vm": {"name": f"vm-{self._settings.agent_id}"},
            "job_state": self.supervisor.job_state(),
            "processes": self.supervisor.processes(),
        }
        if detail == "full":
            disks = {"system": self._layout.root, "ephemeral": self._layout.data}
            if self._disks.mounted() and self._layout.store.exists():
                disks["persistent"] = self._layout.store
            state["vitals"] = vitals.of_machine(disks)
        return state

    async def prepare(self, spec: Spec) -> str:
        if spec.get("configuration_hash"):
            await self._stage(spec)
        return "prepared"

    async def apply(self, spec: Spec) -> str:
        if spec.get("configuration_hash"):
            await self.supervisor.configure(await self._stage(spec))
            await in_thread(self._installer.install, spec)
        await in_thread(self._platform.finish_install, spec)
        networks = {name: self._with_address(name, network) for name, network in (spec.get("networks") or {}).items()}
        applied = {**EMPTY_SPEC, **spec, "networks": networks}
        files.write_json(self._spec_file, applied)
        self._spec = applied
        return "applied"

    async def start(self) -> str:
        await self.supervisor.start()
        self.supervisor.set_update_watch(True)
        return "started"

    async def stop(self) -> str:
        await self.supervisor.stop()
        return "stopped"

    async def drain(self, kind: str, new_spec: Spec | None = None) -> int:
        """Runs the jobs' drain scripts and waits as long as they ask, so the director is told to wait 0 seconds."""
        await self.supervisor.release()
        await self._hooks.drain(kind, self._spec, new_spec)
        return 0

    async def run_script(self, name: str, options: Mapping[str, Any] | None = None) -> dict[str, Any]:
        if name == "post-start":  # The director's watch is over.
            self.supervisor.set_update_watch(False)
        await self._hooks.run_script(self._spec, name, (options or {}).get("env") or {})
        return {}

    async def run_errand(self, job: str | None = None) -> dict[str, Any]:
        return await self._hooks.run_errand(self._spec, job)

    async def upload_blob(self, upload: Mapping[str, str]) -> str:
        blob = Blob(upload["blob_id"], upload["checksum"])
        await in_thread(self._blobs.receive, blob, base64.b64decode(upload["payload"]))
        return blob.id

    async def update_settings(self, settings: Mapping[str, Any]) -> str:
        self._disks.associate({each["name"]: each["cid"] for each in settings.get("disk_associations") or ()})
        stored = self._layout.bosh / "update_settings.json"
        if (certificates := settings.get("trusted_certs", "")) != files.read_json(stored, {}).get("trusted_certs", ""):
            files.write_json(stored, {**settings, "trusted_certs": None})  # If this is cut short, it is done again.
            await in_thread(self._platform.trust, certificates)
        files.write_json(stored, settings)
        return "ok"

    async def sync_dns(self, blob_id: str, digest: str, version: int) -> str:
        await in_thread(self._dns.sync, self._blobs, Blob(blob_id, digest), version)
        return "synced"

    async def ssh(self, command: str, parameters: Mapping[str, str]) -> dict[str, str]:
        """Makes or removes a temporary account, also while a task runs."""
        reply = {"command": command, "status": "success"}
        async with self._changing_accounts:
            if command == "cleanup":
                await in_thread(self._platform.remove_ssh_accounts, parameters["user_regex"])
                return reply
            host_key = await in_thread(self._platform.add_ssh_account, parameters["user"], parameters["public_key"])
        first = min(self._settings.networks.values(), key=lambda network: "gateway" not in network.get("default", ()))
        return reply | {"ip": first["ip"], "host_public_key": host_key}

    async def delete_arp_entries(self, request: Mapping[str, Sequence[str]]) -> dict[str, Any]:
        await in_thread(self._platform.forget_neighbours, request["ips"])
        return {}

    async def compile_package(
        self, blob_id: str, digest: str, name: str, version: str, dependencies: Mapping[str, Any] | None
    ) -> dict[str, Any]:
        source = Blob(blob_id, digest)
        return {"result": await self._compiler.compile(source, name, version, package_blobs(dependencies))}

    async def fetch_logs(self, kinds: str, filters: Sequence[str] | None = None) -> dict[str, str]:
        return await in_thread(deliver_logs, self._layout, self._blobs, kinds, filters)

    async def add_persistent_disk(self, cid: str, hint: str) -> dict[str, Any]:
        self._disks.add(cid, hint)
        return {}

    async def remove_persistent_disk(self, cid: str) -> dict[str, Any]:
        self._disks.remove(cid)
        return {}

    async def mount_disk(self, cid: str) -> dict[str, Any]:
        self._disks.mount(cid)
        return {}

    async def unmount_disk(self, cid: str) -> dict[str, str]:
        if self._disks.unmount(cid):
            return {"message": f"Unmounted partition of {cid}"}
        return {"message": f"Partition of {cid} is not mounted"}

    async def migrate_disk(self, old: str, new: str) -> dict[str, Any]:
        await self._disks.migrate(old, new)
        return {}

    async def list_disk(self) -> list[str]:
        return self._disks.mounted()

    async def _stage(self, spec: Spec) -> list[monit.Check]:
        return self._checks(await in_thread(self._installer.prepare, spec), spec)

    def _checks(self, jobs: Path, spec: Spec) -> list[monit.Check]:
        return monit.read_checks(jobs, job_names(spec), self._layout.root)

    def _with_address(self, name: str, network: Mapping[str, Any]) -> Mapping[str, Any]:
        """Adds the VM's address to a dynamic network's settings, since only the VM knows it."""
        if network.get("type") == "dynamic":
            return {**network, **self._settings.networks.get(name, {})}
        return network
