"""Finds the addresses that existing instances hold, before the plan gives out any."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from planners.domain.ip import format_ip, parse_ip
from planners.domain.state import DeploymentState, Instance, InstanceState, State
from planners.domain.vms import UnassignedReason
from planners.networks.ip_repository import InMemoryIpRepository


class NetworkReservationRepository:
    """Recovers reservations from the stored records, else from what agents report.

    Obsolete instances count like any other, so their addresses stay taken until they are deleted.
    """

    def __init__(self, reported: Mapping[str, Mapping[str, Any]] | None = None) -> None:
        """Take the `networks` that each agent reports in its state, by instance id."""
        self._reported = reported or {}

    @staticmethod
    def needs_report(instance: Instance) -> bool:
        """Whether the instance's VM has an address that no record names, so that its agent must be asked."""
        vm = instance.vm
        return vm is not None and len(vm.ips) + len(vm.spec.dynamic_networks) < len(vm.spec.networks)

    def recover(self, instance: Instance) -> Instance:
        """The instance, with the addresses that only its agent knew of filled in."""
        if instance.vm is None or not self.needs_report(instance):
            return instance
        reported = {
            name: format_ip(parse_ip(settings["ip"]))
            for name, settings in self._reported.get(instance.id, {}).items()
            if settings.get("ip") and settings.get("type") != "dynamic"
        }
        ips = {**reported, **instance.vm.ips}
        return replace(instance, vm=replace(instance.vm, ips=ips), reserved=instance.reserved or ips)

    @staticmethod
    def taken(state: State, planned: Iterable[DeploymentState]) -> InMemoryIpRepository:
        """An IP repository with every address that is taken before the plan.

        The addresses of the deployments being `planned` come from their records, so that errors can name the holder.
        """
        own = {deployment.name: deployment for deployment in planned}
        holders = {ip: f"deployment {name!r}" for ip, name in state.addresses.items() if name not in own}
        for stray in state.stray_vms:
            if stray.vm.cid:
                holder = f"VM {stray.vm.cid}, which the deleted {stray.deployment!r} has left"
            else:
                holder = f"a VM with agent id {stray.vm.agent_id} that the deleted {stray.deployment!r} may have left"
            holders.update(dict.fromkeys(stray.vm.ips.values(), holder))
        for name, deployment in own.items():
            for unassigned in deployment.unassigned_vms:
                if unassigned.why is UnassignedReason.SUSPECT:
                    holder = f"a VM that the cloud may have made for {unassigned.instance or 'compilation'} of {name!r}"
                else:
                    holder = f"{unassigned.why} VM {unassigned.vm.label} of deployment {name!r}"
                holders.update(dict.fromkeys(unassigned.vm.ips.values(), holder))
            for instance in deployment.instances:
                holder = f"instance {instance.name} of deployment {name!r}"
                if instance.vm and instance.state is InstanceState.STOPPED:
                    waiting = f"the VM of stopped {holder}, which keeps it until it is started or stopped with --hard"
                    holders.update(dict.fromkeys(instance.vm.ips.values(), waiting))
                    holders.update(dict.fromkeys(instance.reserved.values(), holder))
                else:
                    holders.update((ip, holder) for _, ip in instance.held())
        return InMemoryIpRepository({parse_ip(ip): holder for ip, holder in holders.items()})
