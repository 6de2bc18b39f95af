"""Queued tasks that ask the agents and change nothing."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from director.operations import inspection
from director.operations.repair import cloud_check
from director.server.task_types.base import ClaimedTask, QueuedTask
from director.system.scratch import scratch_folder
from director.tasks import bosh_steps
from director.tasks.retention import FETCH_LOGS, VM_STATS
from director.workspace import Workspace
from models.queue import Lane
from planners.documents import load
from planners.documents.tree import plain
from planners.domain.ip import parse_ip
from planners.domain.vms import Vm

_LISTING_SECONDS = 10
"""How long a listing waits for an agent. It decides nothing, so one dead VM should not hold it up for long."""


@dataclass(frozen=True, kw_only=True)
class ListInstances(QueuedTask):
    """A task that lists a deployment's instances, with the state that their agents report."""

    lane = Lane.QUERIES
    description = VM_STATS

    deployment: str
    vms_only: bool
    with_cloud_properties: bool

    def run(self, claimed: ClaimedTask) -> None:
        options = claimed.workspace.options
        impatient = replace(options, agent_timeout=min(options.agent_timeout, _LISTING_SECONDS))
        with claimed.running(self):
            claimed.write_result(self.documents(claimed.workspace.with_options(impatient), ask_agents=True))

    def documents(self, workspace: Workspace, ask_agents: bool) -> list[dict[str, Any]]:
        state = workspace.store.deployments.get(self.deployment)
        infos = inspection.instances_and_compilers(workspace, state, ask_agents)
        stored = {instance.id: instance.vm for instance in state.instances}
        stored |= {unassigned.vm.agent_id: unassigned.vm for unassigned in state.unassigned_vms}
        inputs = inspection.readable_inputs(workspace, self.deployment)
        groups = load(inputs.manifest, "manifest").get("instance_groups") if inputs else None
        vm_types = {
            str(group.get("name")): str(group["vm_type"])
            for group in (groups if isinstance(groups, list) else ())
            if isinstance(group, dict) and group.get("vm_type")
        }
        api_versions = {str(s.stemcell): s.api_version for s in workspace.store.artifacts.stemcells()}
        return [
            _document(info, vm_types, api_versions) | {"cloud_properties": self._properties(stored.get(info.id))}
            for info in infos
            if info.vm_cid or not self.vms_only
        ]

    def _properties(self, vm: Vm | None) -> Any:
        return plain(dict(vm.spec.cloud_properties)) if vm and self.with_cloud_properties else {}


def _number_of(ip: str) -> float:
    """Returns an address's place in numeric order. What an agent reported need not be an address, and comes last."""
    try:
        return parse_ip(ip)
    except ValueError:
        return math.inf


def _document(
    info: inspection.InstanceInfo, vm_types: Mapping[str, str], api_versions: Mapping[str, int | None]
) -> dict[str, Any]:
    name, _, version = (info.stemcell or "").partition("/")
    created = datetime.fromtimestamp(info.vm_created_at, UTC) if info.vm_created_at else None
    return {
        "vm_cid": info.vm_cid,
        "active": True if info.vm_cid else None,
        "vm_created_at": created and created.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "disk_cid": info.disk_cid,
        "disk_cids": [disk["cid"] for disk in info.disks],
        "ips": sorted({ip for ip in info.ips.values() if ip}, key=_number_of) if info.vm_cid else [],
        "agent_id": info.agent_id,
        "job_name": info.group,
        "index": info.index,
        "job_state": info.process_state,
        "state": info.state,
        "vm_type": vm_types.get(info.group),
        "vitals": info.vitals,
        "processes": list(info.processes),
        "az": info.az,
        "id": info.id,
        "bootstrap": info.bootstrap,
        "ignore": info.ignored,
        "stemcell": {
            "name": name or None,
            "version": version or None,
            "api_version": api_versions.get(info.stemcell or ""),
        },
    }


@dataclass(frozen=True, kw_only=True)
class FetchLogs(QueuedTask):
    """A task that collects logs from instances into a blob, whose id is its result."""

    lane = Lane.QUERIES
    description = FETCH_LOGS

    deployment: str
    target: str | None
    kind: str
    filters: tuple[str, ...]

    def run(self, claimed: ClaimedTask) -> None:
        with claimed.running(self) as task, scratch_folder() as scratch:
            archive = Path(scratch, "logs.tgz")
            with task.step("Fetching logs", self.target or self.deployment):
                had = inspection.logs(claimed.workspace, self.deployment, self.target, archive, self.kind, self.filters)
            task.bosh_steps_done(*map(bosh_steps.fetching_logs, had), *[bosh_steps.PACKING_LOGS] * (len(had) > 1))
            task.result = claimed.workspace.blobs.add(archive).id


@dataclass(frozen=True, kw_only=True)
class Scan(QueuedTask):
    """A task that scans a deployment for problems and stores them.

    It is queued with the tasks that make changes, since half a deploy would look like damage.
    """

    description = "scan cloud"

    deployment: str

    def run(self, claimed: ClaimedTask) -> None:
        store = claimed.workspace.store
        with claimed.running(self) as task:
            with task.step("Scanning", self.deployment):
                findings = cloud_check.scan(claimed.workspace, self.deployment)
                store.problems.replace(self.deployment, findings)
            task.bosh_steps_done(*bosh_steps.scan_results(store.deployments.get(self.deployment), findings))
            task.result = "scan complete"
