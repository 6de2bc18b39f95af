"""BOSH's instances, each with its VMs, addresses and disks, and with what was last applied to it."""

from collections.abc import Iterator, Sequence
from functools import partial

from planners.adoption.addresses import address_of, read_networks
from planners.adoption.disks import with_disks
from planners.adoption.rows import BoshRows, Row
from planners.adoption.software import AppliedSoftware
from planners.adoption.variables import PinnedValues
from planners.adoption.vms import Fill, Vms
from planners.domain.desired import VmStrategy
from planners.domain.state import Instance, InstanceSpec, InstanceState, JobState
from planners.domain.vms import UnassignedReason, UnassignedVm, Vm
from planners.frozen import replace


class Instances:
    """Builds the records of one deployment's instances. Their applied specs are yet to be rendered."""

    def __init__(
        self, bosh: BoshRows, deployment: Row, values: PinnedValues, vms: Vms, software: AppliedSoftware
    ) -> None:
        self._bosh, self._deployment, self._values, self._vms, self._software = bosh, deployment, values, vms, software
        self.unassigned_vms: list[UnassignedVm] = []
        """After `all`, the VMs that interrupted work has left, and that the next run deletes."""

    def all(self) -> Iterator[Instance]:
        for row in self._bosh.where("instances", "deployment_id", self._deployment["id"]):
            fill = partial(self._fill, row["variable_set_id"])
            vms = [(vm, self._vms.of(row, vm, fill)) for vm in self._bosh.where("vms", "instance_id", row["id"])]
            if row["compilation"]:
                self.unassigned_vms += (UnassignedVm(vm, UnassignedReason.COMPILATION) for _, vm in vms)
            else:
                yield self._instance(row, vms, fill)

    def _fill(self, set_id: int, value: object) -> object:
        return self._values.fill(value, self._deployment["name"], set_id)

    def _instance(self, row: Row, vms: Sequence[tuple[Row, Vm]], fill: Fill) -> Instance:
        spec, addresses = row["spec_json"] or {}, self._bosh.where("ip_addresses", "instance_id", row["id"])
        swaps = (spec.get("update") or {}).get("vm_strategy") == VmStrategy.CREATE_SWAP_DELETE
        active = next((vm for vm_row, vm in vms if vm_row["active"]), None)
        inactive = [vm for vm_row, vm in vms if not vm_row["active"]]
        spare = inactive.pop() if swaps and active and vms[-1][1] is not active else None
        instance = Instance(
            row["uuid"],
            row["job"],
            row["index"],
            row["availability_zone"],
            bool(row["bootstrap"]),
            InstanceState(row["state"]),
            bool(row["ignore"]),
            _reserved(row, addresses, active, [*inactive, *filter(None, [spare])]),
            active,
            spare,
            swaps=swaps and not any(address["static"] for address in addresses),
            dns_id=row["id"],
        )
        self.unassigned_vms += (UnassignedVm(vm, UnassignedReason.LEFTOVER, instance.name) for vm in inactive)
        instance = with_disks(instance, self._bosh, row, fill)
        applied = self._applied(row, instance, fill)
        return replace(instance, applied=applied, jobs=job_state(row, instance, is_known=applied is not None))

    def _applied(self, row: Row, instance: Instance, fill: Fill) -> InstanceSpec | None:
        spec, vm = row["spec_json"] or {}, instance.vm
        if vm is None and spec.get("lifecycle") == "errand" and instance.state is InstanceState.STARTED:
            return None  # Nothing is to bring its VM back.
        networks = read_networks(spec.get("networks") or {})
        vm_spec = vm.spec if vm else self._vms.spec(row, None, networks, fill)
        software = self._software.of(row, vm_spec.stemcell)
        if software is None or not vm_spec.networks:
            return None
        return InstanceSpec(
            vm_spec,
            vm.ips if vm else networks.ips,
            software,
            (spec["index"], bool(spec["bootstrap"]), spec.get("az")),
            instance.disk.spec if instance.disk else None,
            assigned=vm.assigned if vm else networks.assigned,
            named_disks={disk.name: disk.spec for disk in instance.named_disks},
        )


def job_state(row: Row, instance: Instance, is_known: bool) -> JobState:
    """Returns the state of an instance's jobs. They are unsettled, and so updated, unless it `is_known` what runs."""
    if instance.vm is None or (row["update_completed"] and instance.state is not InstanceState.STARTED):
        return JobState.STOPPED
    return JobState.RUNNING if row["update_completed"] and is_known else JobState.UNSETTLED


def _reserved(row: Row, addresses: Sequence[Row], active: Vm | None, others: Sequence[Vm]) -> dict[str, str]:
    """Returns the address that an instance is to have on each network.

    That is its VM's, unless a deploy that did not get to it has reserved another.
    """
    on_vms = {ip for vm in (active, *others) if vm for ip in vm.ips.values()}
    held = [(each["network_name"], address_of(each["address_str"])) for each in addresses]
    unused = {network: ip for network, ip in held if ip not in on_vms}
    if active:
        return {**active.ips, **unused}
    last = read_networks((row["spec_json"] or {}).get("networks") or {}).ips
    return {**dict(held), **unused, **{network: ip for network, ip in last.items() if (network, ip) in held}}
