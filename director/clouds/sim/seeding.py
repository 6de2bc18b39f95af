"""Gives the sim cloud the VMs and disks that a state has on record, so that an imported one can be rehearsed on."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from director.clouds.sim.journal import RECORDS_FILE, Journal
from director.clouds.sim.store import Disk as SimDisk
from director.clouds.sim.store import DiskUse, Store
from director.system.json_lines import json_line
from models.store import Store as StateStore
from planners.domain.disks import Attachment, Disk
from planners.domain.state import DeploymentState, Instance, JobState
from planners.domain.vms import Vm

_USE = {Attachment.MOUNTED: DiskUse.MOUNTED, Attachment.ATTACHED: DiskUse.ADDED}


def seed(root: Path, state: StateStore) -> None:
    """Replaces the cloud's records. Every VM exists and answers, and its jobs run unless they were stopped."""
    for stale in (*root.glob(f"{RECORDS_FILE}*"), *root.glob("vm-updates")):
        stale.unlink()
    deployments = list(state.deployments.all().values())
    with closing(Journal(root)) as journal:
        journal.run(partial(_add_all, state, deployments))
        for deployment in deployments:
            for instance in deployment.instances:
                if instance.vm and instance.applied:
                    journal.run(partial(_apply, deployment.name, instance))


def _add_all(state: StateStore, deployments: Sequence[DeploymentState], store: Store) -> None:
    for cid in {uploaded.cid for uploaded in state.artifacts.stemcells()}:
        store.add_stemcell(cid)
    for deployment in deployments:
        for instance in deployment.instances:
            _add_vms(store, deployment.name, instance.name, (instance.vm, instance.next_vm))
            for disk in filter(None, (*instance.disks, instance.next_disk, *instance.old_disks)):
                _add_disk(store, disk, instance.vm)
        for unassigned in deployment.unassigned_vms:
            _add_vms(store, deployment.name, unassigned.instance, [unassigned.vm])
    for stray in state.deployments.stray_vms():
        _add_vms(store, stray.deployment, stray.instance, [stray.vm])
    for orphan in state.deployments.orphaned_disks():
        _add_disk(store, orphan.disk, None)
    for snapshot in (held.snapshot for held in state.disk_snapshots.of(None)):
        of_disk = SimDisk(snapshot.disk_cid, snapshot.spec.size_mb, f"data of {snapshot.cid}", None, DiskUse.NONE)
        store.add_snapshot(str(snapshot.cid), of_disk, None)


def _add_vms(store: Store, deployment: str, instance: str | None, vms: Iterable[Vm | None]) -> None:
    for vm in filter(None, vms):
        free = [ip for ip in vm.ips.values() if not store.holder(ip)]
        store.add_vm(str(vm.cid), vm.agent_id, deployment, instance, free)


def _add_disk(store: Store, disk: Disk, vm: Vm | None) -> None:
    store.add_disk(str(disk.cid), disk.spec.size_mb, f"data of {disk.cid}", None)
    if vm and disk.is_in_use:
        store.update_disk(str(disk.cid), vm=vm.cid, use=_USE[disk.attachment])


def _apply(deployment: str, instance: Instance, store: Store) -> None:
    assert instance.vm is not None
    assert instance.applied is not None
    templates = [{"name": job.name, "version": job.spec.fingerprint} for job in instance.applied.software.jobs]
    spec = {"deployment": deployment, "name": instance.group, "index": instance.index, "id": instance.id}
    text = json_line(spec | {"job": {"name": instance.group, "templates": templates}}).decode()
    if vm := store.vm(str(instance.vm.cid)):
        store.update_vm(vm, spec=text, ready_at=None if instance.jobs is JobState.STOPPED else 0)
