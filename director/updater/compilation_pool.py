"""Compiles packages on a pool of VMs, and decides when one of them is reused.

Without `reuse_compilation_vms`, each package gets a new VM, which is deleted after it. With it, a package takes an idle
VM of its stemcell; failing that an empty slot; and failing that it replaces an idle VM of another stemcell. A VM on
which a compilation failed is never reused. All are deleted when compilation ends, so none serves a later run.

With `orphan_workers` a VM is orphaned instead of deleted. It keeps its slot's address, so it is deleted after all if
the packages that are left need that slot.
"""

import time
from dataclasses import dataclass, replace
from functools import partial
from uuid import uuid4

from director.clouds.session import for_each
from director.updater.context import Rollout
from director.updater.messages import package_spec, package_version
from director.updater.vms import Owner, VmMaker, delete_unassigned_vm, label_vm
from models.artifacts import PACKAGE
from models.blob import Blob
from planners.domain.task_graph import Build, CompilationSlot
from planners.domain.timings import Activity
from planners.domain.vms import UnassignedReason, UnassignedVm, Vm, VmStatus
from planners.errors import DirectorError


@dataclass(eq=False)
class _Slot:
    """A place for one compilation VM, with the VM that is there now."""

    planned: CompilationSlot
    owner: Owner
    vm: Vm | None = None
    is_busy: bool = False


class CompilationVmPool:
    """Runs each compilation in a free slot, on that slot's VM if it has the right stemcell, or else on a new one.

    The graph never runs more compilations than there are slots, so one is always free.
    """

    def __init__(self, rollout: Rollout) -> None:
        self._rollout = rollout
        self._deployment = rollout.plan.deployment
        tags = next((group.tags for group in rollout.plan.root.record.groups.values()), {})
        self._slots = [
            _Slot(planned, Owner(self._deployment, f"compilation-{uuid4()}", 0, str(uuid4()), None, tags))
            for planned in rollout.plan.compilation_slots
        ]
        self._unfinished = len(rollout.plan.builds)
        self._timing = partial(rollout.stopwatch.timing, self._deployment)

    async def compile(self, build: Build) -> None:
        def reluctance(slot: _Slot) -> int:
            return 1 if slot.vm is None else 0 if slot.vm.spec.stemcell == build.stemcell else 2

        slot = min((slot for slot in self._slots if not slot.is_busy), key=reluctance)
        slot.is_busy = True  # One that fails stays busy, so its VM serves nothing more and goes when the pool closes.
        maker = VmMaker(self._rollout, slot.owner, lambda vm: self._keep(slot, vm))
        if slot.vm and slot.vm.spec.stemcell != build.stemcell:
            await self._delete(slot)
        with self._timing(None if slot.vm else Activity.CREATE_VM, ""):
            vm = slot.vm or await maker.make(replace(slot.planned.vm, stemcell=build.stemcell), slot.planned.ips)
        with self._timing(Activity.COMPILE, build.package.name):
            await label_vm(self._rollout, slot.owner, vm, compiling=build.package.name)
            await self._compile_on(vm, build)
        self._unfinished -= 1
        if not self._rollout.plan.reuse_compilation_vms:
            if slot.planned.orphans and len(self._slots) > self._unfinished:
                self._slots.remove(slot)
                self._orphan(slot)
                await self._rollout.group_commit.commit()
            await self._delete(slot)
        slot.is_busy = False

    async def close(self) -> None:
        """Delete the VMs and free their addresses. One whose deletion fails stays recorded, for the next run."""
        slots, self._slots = self._slots, []
        errors = await for_each(slots, self._try_to_delete)
        working_copy = self._rollout.working_copy(self._deployment)
        if working_copy.record.compilation_ips:
            working_copy.put_record(replace(working_copy.record, compilation_ips=()))
        await self._rollout.group_commit.commit()
        if error := next(filter(None, errors), None):
            raise error

    async def _compile_on(self, vm: Vm, build: Build) -> None:
        rollout, package = self._rollout, build.package
        source = rollout.store.artifacts.archives(PACKAGE)[package.name, package.fingerprint]
        dependencies = {other.name: package_spec(other, rollout.compiled[other]) for other in build.dependencies}
        answer = await rollout.session.agent(self._deployment, None, vm).ask(
            "compile_package", source.id, source.digest, package.name, package_version(package), dependencies
        )
        blob = rollout.compiled[package] = Blob(answer["result"]["blobstore_id"], answer["result"]["sha1"])
        rollout.group_commit.unit_of_work.in_transaction(lambda: rollout.store.artifacts.add_compiled(package, blob))
        await rollout.group_commit.commit()

    async def _keep(self, slot: _Slot, vm: Vm | None) -> None:
        if known := vm or slot.vm:
            unassigned = UnassignedVm(vm, UnassignedReason.COMPILATION) if vm else None
            self._rollout.working_copy(self._deployment).put_unassigned_vm(known.agent_id, unassigned)
        slot.vm = vm
        await self._rollout.group_commit.commit()

    async def _delete(self, slot: _Slot) -> None:
        """Deletes a slot's VM. One that never became ready is already gone, or is left to the next run."""
        if slot.vm and slot.vm.status is VmStatus.READY:
            going = UnassignedVm(slot.vm, UnassignedReason.COMPILATION)
            with self._timing(Activity.DELETE_VM, ""):
                await delete_unassigned_vm(self._rollout, self._deployment, going)
            slot.vm = None

    def _orphan(self, slot: _Slot) -> None:
        if (vm := slot.vm) and vm.status is VmStatus.READY:
            name = f"{slot.owner.group}/{slot.owner.id}"
            orphan = UnassignedVm(vm, UnassignedReason.ORPHANED, name, time.time())
            self._rollout.working_copy(self._deployment).put_unassigned_vm(vm.agent_id, orphan)
            self._rollout.record_event("orphan", "vm", vm.label, deployment=self._deployment, instance=name)
            slot.vm = None

    async def _try_to_delete(self, slot: _Slot) -> DirectorError | None:
        if slot.planned.orphans:
            self._orphan(slot)
        try:
            await self._delete(slot)
        except DirectorError as error:
            return error
        return None
