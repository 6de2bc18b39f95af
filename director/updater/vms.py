"""Makes and destroys VMs, for instances and for compilation."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from director.clouds.agent_client import AgentTimeoutError
from director.clouds.base import TIMEOUT
from director.clouds.client import CloudCallError
from director.clouds.drivers import traits_of
from director.endpoints import Addresses
from director.updater.context import Rollout, timestamp
from director.updater.messages import identity_spec, network_settings, settings_message
from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.domain.disks import Disk
from planners.domain.networks import canonical_name
from planners.domain.specs import VmSpec
from planners.domain.vms import Ips, UnassignedVm, Vm, VmStatus
from planners.errors import DirectorError, Problem
from planners.frozen import frozen, replace
from planners.repair.recovery import how_to_clear
from planners.wording import command

Keep = Callable[[Vm | None], Awaitable[None]]
"""A function that commits a VM's record, or removes the record if it is given None."""
Attach = Callable[[], Awaitable[Sequence[Disk]]]
"""A function that attaches disks to a VM whose agent has just answered, and returns the named ones."""


@frozen
class Owner:
    """Who a VM is for."""

    deployment: str
    group: str
    index: int
    id: str
    name: str | None
    """The instance as `GROUP/INDEX`, or None for a compilation VM."""
    tags: Mapping[str, str]


class VmMaker:
    """Creates a VM for an instance or a compilation, and sets up its agent.

    A VM is recorded before the cloud is asked for it, and is `READY` only once its agent is set up.
    """

    def __init__(self, rollout: Rollout, owner: Owner, keep: Keep) -> None:
        self._rollout = rollout
        self._owner = owner
        self._keep = keep

    async def make(
        self,
        spec: VmSpec,
        ips: Ips,
        disk_cids: Sequence[str] = (),
        attach: Attach | None = None,
    ) -> Vm:
        stemcell_cid = self._rollout.stemcell_cid(spec.stemcell, spec.cpi)
        agent_id = self._rollout.session.connection.cloud.new_agent_id()
        vm = Vm(agent_id, spec, ips, VmStatus.CREATING, created_at=time.time())
        properties = await self._cloud_properties(vm)
        await self._keep(vm)
        vm = await self._create(vm, stemcell_cid, properties, disk_cids)
        await self._keep(vm)
        try:
            vm = await self._boot(vm, attach)
        except AgentTimeoutError as error:
            is_kept = (
                self._rollout.workspace.options.keep_unreachable_vms or self._rollout.settings.keep_unreachable_vms
            )
            if not is_kept:
                await self._discard(vm)
            seconds = self._rollout.session.boot_seconds
            in_bosh = BoshError.AGENT_NEVER_ANSWERED.of(vm=vm.cid, agent=vm.agent_id, seconds=seconds)
            raise AgentTimeoutError(
                Code.RpcTimeout, error.problems[0].cause, self._advice_on_silence(vm, is_kept), in_bosh=in_bosh
            ) from None
        except DirectorError:
            await self._discard(vm)
            raise
        await self._keep(vm)
        return vm

    async def _discard(self, vm: Vm) -> None:
        with suppress(DirectorError):
            await destroy(self._rollout, self._owner.deployment, self._owner.name, vm)
            await self._keep(None)

    def _advice_on_silence(self, vm: Vm, is_kept: bool) -> str:
        advice = "raise --boot-timeout if the VM is only slow"
        if traits_of(self._rollout.workspace).uses_nats:
            nats = Addresses.of(self._rollout.store.settings()).nats
            advice = f"see that VMs can reach NATS at {nats} (--nats-address), or {advice}"
        if is_kept:
            return f"{advice}; VM {vm.cid} is kept for you to examine, until the next run deletes it"
        return f"{advice}; the VM is not kept, so to examine one run this again with --keep-unreachable-vms"

    async def _cloud_properties(self, vm: Vm) -> Mapping[str, Any]:
        spec = vm.spec
        if spec.resources is None:
            return spec.cloud_properties
        context = self._rollout.session.context(self._owner.deployment, self._owner.name, vm)
        derived = await self._rollout.cloud.vm_properties(spec.resources, context)
        return {**spec.cloud_properties, **derived, **{key: spec.cloud_properties[key] for key in spec.extension_keys}}

    async def _create(self, vm: Vm, stemcell_cid: str, properties: Mapping[str, Any], disk_cids: Sequence[str]) -> Vm:
        rollout, owner = self._rollout, self._owner
        try:
            env = self._env(vm.spec, await rollout.session.connection.cloud.admit(vm.agent_id))
        except DirectorError:
            await self._keep(None)
            raise
        arguments = [vm.agent_id, stemcell_cid, properties, network_settings(vm), list(disk_cids), env]
        try:
            cid, networks = await rollout.cloud.create_vm(
                arguments, rollout.session.context(owner.deployment, owner.name, vm)
            )
        except CloudCallError as error:
            await self._after_failed_creation(vm, error)
            raise
        rollout.record_event("create", "vm", cid, deployment=owner.deployment, instance=f"{owner.group}/{owner.id}")
        return replace(vm, cid=cid, status=VmStatus.BOOTING, assigned=_assigned(vm.spec, networks))

    async def _after_failed_creation(self, vm: Vm, error: CloudCallError) -> None:
        """Cleans up after a failed `create_vm`, or adds to the error that a VM may exist.

        The VM's record, and with it the address, is kept while a VM may exist. A CPI that answers with an error
        has deleted what it had begun.
        """
        rollout, owner = self._rollout, self._owner
        if traits_of(rollout.workspace).finds_unacknowledged:
            if error.type != TIMEOUT:
                with suppress(DirectorError):
                    await destroy(rollout, owner.deployment, owner.name, vm)
                    await self._keep(None)
                    return
            fix = "the next run looks for it and deletes it"
        elif error.is_answer:
            await rollout.session.connection.cloud.dismiss(vm.agent_id)
            await self._keep(None)
            return
        else:
            fix = how_to_clear(vm)
        held = f", so {', '.join(vm.ips.values())} is held back" if vm.ips else ""
        error.problems += (Problem(Code.CloudFailed, f"a VM with agent id {vm.agent_id} may exist{held}", fix),)

    async def _boot(self, vm: Vm, attach: Attach | None) -> Vm:
        rollout, owner = self._rollout, self._owner
        agent = rollout.session.agent(owner.deployment, owner.name, vm)
        await label_vm(rollout, owner, vm)
        await agent.wait_until_it_answers(rollout.session.boot_seconds)
        named_disks = await attach() if attach else ()
        await agent.ask("update_settings", settings_message(rollout.settings, named_disks))
        await agent.ask("apply", identity_spec(owner.deployment, owner.group, owner.index, owner.id, vm))
        reported = _assigned(vm.spec, (await agent.ask("get_state")).get("networks") or {})
        certs = rollout.settings.trusted_certs_digest
        vm = replace(vm, status=VmStatus.READY, assigned={**vm.assigned, **reported}, trusted_certs=certs)
        if rollout.settings.flush_arp:
            await rollout.arp_flusher.flush(vm)
        return vm

    def _env(self, spec: VmSpec, for_agent: Mapping[str, Any]) -> dict[str, Any]:
        owner = self._owner
        names = self._rollout.settings.name, owner.deployment, owner.group
        groups = [canonical_name(name) for name in (*names, *map("-".join, (names[:2], names[1:], names)))]
        settings = self._rollout.settings  # They are no part of the spec, so that a change of them recreates no VM.
        dev_tools = {"remove_dev_tools": True} if settings.remove_dev_tools and owner.name else {}
        bosh = {
            **settings.agent_env,
            **dev_tools,
            **(spec.env.get("bosh") or {}),
            **for_agent,
            "group": groups[-1],
            "groups": groups,
        }
        return {**spec.env, "bosh": bosh | ({"tags": owner.tags} if owner.tags else {})}


async def label_vm(rollout: Rollout, owner: Owner, vm: Vm, **more: str) -> None:
    """Sets a VM's metadata in the cloud: its owner's tags and names."""
    metadata = {
        **owner.tags,
        "director": rollout.settings.name,
        "deployment": owner.deployment,
        "id": owner.id,
        "job": owner.group,
        "instance_group": owner.group,
        "index": str(owner.index),
        "name": f"{owner.group}/{owner.id}",
        "created_at": timestamp(vm.created_at),
        **more,
    }
    await rollout.cloud.set_vm_metadata(
        str(vm.cid), metadata, rollout.session.context(owner.deployment, owner.name, vm)
    )


def _assigned(spec: VmSpec, networks: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    return {
        name: {key: networks[name][key] for key in ("ip", "netmask", "gateway") if networks[name].get(key)}
        for name in spec.dynamic_networks
        if (networks.get(name) or {}).get("ip")
    }


async def destroy(rollout: Rollout, deployment: str, instance: str | None, vm: Vm) -> None:
    if cid := await rollout.session.destroy(deployment, instance, vm):
        rollout.record_event("delete", "vm", cid, deployment=deployment)


async def destroy_or_abandon(rollout: Rollout, deployment: str, unassigned: UnassignedVm) -> bool:
    """Deletes a VM and returns whether it is gone.

    If the deletion fails and the request abandons VMs, the VM stays on record as `unassigned`. It becomes a stray VM
    when its deployment is deleted.
    """
    vm, instance = unassigned.vm, unassigned.instance
    try:
        await destroy(rollout, deployment, instance, vm)
    except CloudCallError as error:
        if not rollout.plan.request.abandons_vms:
            raise
        rollout.working_copy(deployment).put_unassigned_vm(vm.agent_id, unassigned)
        vm_id = vm.label
        rollout.task.note(
            f"Warning: VM {vm_id} of {instance or 'compilation'} is left in the cloud, and keeps its addresses and "
            f"disks until '{command('delete-vm', vm_id)}' succeeds: {error.problems[0].cause}"
        )
        return False
    return True


async def delete_unassigned_vm(rollout: Rollout, deployment: str, unassigned: UnassignedVm) -> None:
    if await destroy_or_abandon(rollout, deployment, unassigned):
        rollout.working_copy(deployment).put_unassigned_vm(unassigned.vm.agent_id, None)
    await rollout.group_commit.commit()
