"""The simulated agent, which answers each message at once with its final value."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from director.clouds.base import AgentError
from director.clouds.sim.cpi import new_id
from director.clouds.sim.store import Disk, DiskUse, Store, Vm
from director.system.json_lines import json_line
from models.blob import Blob
from models.codec import from_text

# The rest of a spec may hold secrets, and is not kept.
_KEPT_FROM_SPEC = ("deployment", "name", "index", "id", "az", "networks", "persistent_disk", "configuration_hash")
_COMPILED = "compiled"


def is_simulated(blob: Blob) -> bool:
    """Whether a blob stands for a package that this cloud pretended to compile, and so never had a file."""
    return blob.id.startswith(f"{_COMPILED}-")


@dataclass(slots=True)
class Agent:
    """Serves one message. Each public method is a message, and adds what it touched to the call's `line`."""

    _store: Store
    _vm: Vm
    _line: dict[str, Any]
    _start_latency: float

    def ping(self) -> str:
        return "pong"

    def info(self) -> dict[str, int]:
        return {"api_version": 1}

    def get_state(self, detail: object = None) -> dict[str, Any]:
        now = self._line["end"]
        state: dict[str, Any] = from_text(self._vm.spec)
        job_state = self._vm.job_state(now)
        state["agent_id"] = self._vm.agent_id
        state["job_state"] = job_state
        state["processes"] = [{"name": job, "state": job_state} for job in _job_names(state)]
        if job_state == "starting":
            state["ready_in"] = self._vm.ready_at - now
        return state

    def delete_arp_entries(self, request: Mapping[str, Any]) -> dict[str, Any]:
        self._line["ips"] = request["ips"]
        return {}

    def update_settings(self, settings: Mapping[str, Any]) -> str:
        if named := {each["name"]: each["cid"] for each in settings.get("disk_associations") or ()}:
            for cid in named.values():
                self._need_added(cid)
            self._line["disks"] = named
        if certificates := settings.get("trusted_certs"):
            self._line["trusted_certs"] = hashlib.sha1(certificates.encode(), usedforsecurity=False).hexdigest()
        return "ok"

    def upload_blob(self, blob: Mapping[str, str]) -> str:
        return blob["blob_id"]

    def sync_dns(self, blob_id: str, digest: str, version: int) -> str:
        self._line.update(blob=blob_id, version=version)
        return "synced"

    def sync_dns_with_signed_url(self, request: Mapping[str, Any]) -> str:
        self._line["version"] = request["version"]
        return "synced"

    def prepare(self, spec: object) -> str:
        return "prepared"

    def apply(self, spec: Mapping[str, Any]) -> str:
        kept = {key: spec[key] for key in _KEPT_FROM_SPEC if key in spec}
        job = spec.get("job") or {}
        templates = [{"name": each["name"], "version": each.get("version")} for each in job.get("templates") or ()]
        kept["job"] = {"name": job.get("name"), "templates": templates}
        # An instance keeps its VM when `migrated_from` renames it.
        instance = self._line.get("instance", self._vm.instance)
        self._store.update_vm(self._vm, spec=json_line(kept).decode(), instance=instance)
        return "applied"

    def start(self) -> str:
        now, ready_at = self._line["end"], self._vm.ready_at
        if ready_at is None:
            ready_at = now + self._start_latency
            self._store.update_vm(self._vm, ready_at=ready_at)
        self._line["end"] = max(now, ready_at)
        return "started"

    def drain(self, kind: str, spec: object = None) -> int:
        return 0

    def stop(self) -> str:
        if self._vm.ready_at is not None:
            self._store.update_vm(self._vm, ready_at=None)
        return "stopped"

    def run_script(self, script: str, options: object = None) -> dict[str, Any]:
        self._line["script"] = script
        return {}

    def run_errand(self, job: str | None = None) -> dict[str, Any]:
        if job is not None and job not in _job_names(from_text(self._vm.spec)):
            raise AgentError(f"job {job} is not installed on VM {self._vm.cid}")
        return {"exit_code": 0, "stdout": "", "stderr": ""}

    def fetch_logs(self, kind: str, filters: object = None) -> dict[str, None]:
        return {"blobstore_id": None, "sha1": None}

    def compile_package(self, source: str, digest: str, name: str, version: str, needs: object) -> dict[str, Any]:
        self._line["package"] = name
        blob = new_id(_COMPILED)
        return {"result": {"blobstore_id": blob, "sha1": f"sha256:{hashlib.sha256(blob.encode()).hexdigest()}"}}

    def list_disk(self) -> list[str]:
        return [disk.cid for disk in self._store.disks_of(self._vm.cid) if disk.use is DiskUse.MOUNTED]

    def add_persistent_disk(self, cid: str, hint: object) -> dict[str, Any]:
        self._change_use(cid, DiskUse.NONE, DiskUse.ADDED)
        return {}

    def remove_persistent_disk(self, cid: str) -> dict[str, Any]:
        self._change_use(cid, DiskUse.ADDED, DiskUse.NONE)
        return {}

    def mount_disk(self, cid: str) -> dict[str, Any]:
        self._need_added(cid)
        self._store.update_disk(cid, use=DiskUse.MOUNTED)
        self._line["disk"] = cid
        return {}

    def unmount_disk(self, cid: str) -> dict[str, str]:
        self._change_use(cid, DiskUse.MOUNTED, DiskUse.ADDED)
        return {"message": f"disk {cid} is not mounted now"}

    def migrate_disk(self, old: str, new: str) -> dict[str, Any]:
        contents = self._need_attached(old).contents
        self._need_attached(new)
        self._change_use(old, DiskUse.MOUNTED, DiskUse.ADDED)
        self._store.update_disk(new, contents=contents, use=DiskUse.MOUNTED)
        self._line.update(disk=new, from_disk=old, to_disk=new)
        return {}

    def _change_use(self, cid: str, before: DiskUse, after: DiskUse) -> None:
        disk = self._store.disk(cid)
        if disk and disk.vm == self._vm.cid and disk.use is before:
            self._store.update_disk(cid, use=after)
        self._line["disk"] = cid

    def _need_added(self, cid: str) -> None:
        if self._need_attached(cid).use is DiskUse.NONE:
            raise AgentError(f"disk {cid} is unknown to the agent: add_persistent_disk comes first")

    def _need_attached(self, cid: str) -> Disk:
        disk = self._store.disk(cid)
        if disk is None or disk.vm != self._vm.cid:
            raise AgentError(f"disk {cid} is not attached to VM {self._vm.cid}")
        return disk


AGENT_MESSAGES = {name: method for name, method in vars(Agent).items() if not name.startswith("_")}


def _job_names(spec: Mapping[str, Any]) -> list[str]:
    return [template["name"] for template in spec["job"]["templates"]] if "job" in spec else []
