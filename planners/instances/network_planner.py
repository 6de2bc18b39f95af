"""Works out the VM and the addresses that each instance of a group should have."""

from collections.abc import Mapping, Sequence

from planners.digests import as_json
from planners.domain.catalog import Stemcell
from planners.domain.desired import Group, GroupNetwork, VmSize, VmStrategy, Zone
from planners.domain.networks import NetworkType, Subnet
from planners.domain.specs import VmSpec
from planners.domain.state import Instance, InstanceState, PendingAction
from planners.domain.vms import Ips, Vm
from planners.frozen import frozen, replace
from planners.instances.recreation import CpiNames, hardware_differences
from planners.networks.ip_provider import IpProvider, IpRequest, network_settings, subnet_of
from planners.placement import Member
from planners.placement.update_order import rollout_rank


@frozen
class ReservedInstance:
    """An instance with its addresses reserved."""

    instance: Instance
    before: Instance | None
    vm: VmSpec | None = None
    """The VM that it should have, or None if it is left alone: it is ignored, or an errand that is not running."""
    swap: bool = False


class VmSpecs:
    """The specs of one kind of VM. Instances in the same zone and subnets share one object."""

    def __init__(
        self, stemcell: Stemcell, vm_size: VmSize, zones: Sequence[Zone], networks: Sequence[GroupNetwork]
    ) -> None:
        self._networks = networks
        self._specs: dict[tuple[str | None, tuple[Subnet | None, ...]], VmSpec] = {}
        self.without_networks = {
            zone.name: VmSpec(
                stemcell,
                as_json({**zone.cloud_properties, **vm_size.type_properties, **vm_size.extension_properties}),
                as_json(vm_size.env),
                networks={},
                resources=as_json(vm_size.resources),
                extension_keys=tuple(vm_size.extension_properties),
                cpi=zone.cpi,
            )
            for zone in zones
        }

    def at(self, az: str | None, ips: Ips) -> VmSpec:
        subnets = tuple(subnet_of(wanted.network, az, ips.get(wanted.name)) for wanted in self._networks)
        if (az, subnets) not in self._specs:
            settings = {
                wanted.name: network_settings(wanted, subnet)
                for wanted, subnet in zip(self._networks, subnets, strict=True)
            }
            self._specs[az, subnets] = replace(self.without_networks[az], networks=as_json(settings))
        return self._specs[az, subnets]


class NetworkPlanner:
    """Reserves the addresses of one group's instances, and decides which of them get a new VM by a swap."""

    def __init__(
        self, deployment: str, group: Group, provider: IpProvider, recreates_all: bool, cpi_names: CpiNames
    ) -> None:
        self._cpi_names = cpi_names
        self._deployment = deployment
        self._recreates_all = recreates_all
        self._group = group
        self._provider = provider
        self.warnings: set[str] = set()
        self._networks = {wanted.name: wanted for wanted in group.networks}
        self._specs = VmSpecs(group.stemcell, group.vm_size, group.zones, group.networks)
        is_static = any(wanted.static_ips for wanted in group.networks)
        self._orphans = group.update.vm_strategy is VmStrategy.CREATE_SWAP_DELETE and not is_static
        self._swaps = self._orphans and all(wanted.network.type is not NetworkType.VIP for wanted in group.networks)

    def reserve(self, members: Sequence[Member]) -> list[ReservedInstance]:
        """Reserve each member's addresses, in the order of the update. The result is sorted by index."""
        leader = next((member.instance for member in members if member.instance.bootstrap), None)
        in_order = sorted(members, key=lambda member: rollout_rank(member.instance, leader))
        return sorted(map(self._reserve, in_order), key=lambda reserved: reserved.instance.index)

    def _reserve(self, member: Member) -> ReservedInstance:
        instance, networks = member.instance, self._group.networks
        if instance.ignored:
            return ReservedInstance(instance, member.before)
        name = f"instance {instance.name} of deployment {self._deployment!r}"
        ip_request = IpRequest(name, instance.az, list(instance.held()), instance)
        swap = self._swaps and self._must_swap(member, self._provider.kept(ip_request, networks, member.static))
        if swap:
            old = instance.vm.ips if instance.vm else instance.reserved
            spare = [(network, ip) for network, ip in ip_request.held if ip not in old.values()]
            ip_request = replace(ip_request, held=spare)
        ips = self._provider.provide(ip_request, networks, member.static)
        if (instance.reserved, instance.swaps) != (ips, self._orphans):
            instance = replace(instance, reserved=ips, swaps=self._orphans)
        vm = self._specs.at(instance.az, ips)
        if instance.vm and instance.vm.is_from_format_1 and self._lacks_only_nic_groups(instance, instance.vm, vm):
            vm = instance.vm.spec
            self.warnings.add(
                f"'nic_group' takes effect in instance group {instance.group!r} as its VMs are recreated, since an "
                "earlier version made them without it"
            )
        return ReservedInstance(instance, member.before, vm, swap)

    def _must_swap(self, member: Member, kept: Mapping[str, str | None]) -> bool:
        """Whether the instance needs a new VM, which under `create-swap-delete` takes new addresses.

        Both VMs exist for a while, so they cannot share addresses. BOSH moves a detached instance too.
        """
        instance, applied = member.instance, member.instance.applied
        starts = instance.state is InstanceState.STARTED
        was_detached = member.before is not None and member.before.state is InstanceState.DETACHED
        if instance.vm and starts:
            spec, ips = instance.vm.spec, instance.vm.ips
        elif was_detached and applied and not instance.vm and (starts or instance.reserved == applied.ips):
            spec, ips = applied.vm, instance.reserved
        else:
            return False
        return (
            PendingAction.RECREATE in instance.pending_actions
            or (self._recreates_all and not starts)
            or set(kept.values()) != set(ips.values())
            or set(spec.dynamic_networks) != self._networks.keys() - kept.keys()
            or bool(hardware_differences(spec, self._specs.without_networks[instance.az], self._cpi_names))
        )

    def _lacks_only_nic_groups(self, instance: Instance, vm: Vm, wanted: VmSpec) -> bool:
        """Whether `nic_group` would be the only reason to replace an instance's VM."""
        if all(network.nic_group is None for network in self._group.networks):
            return False
        networks = {
            name: {key: value for key, value in settings.items() if key != "nic_group"}
            for name, settings in wanted.networks.items()
        }
        return not (
            PendingAction.RECREATE in instance.pending_actions
            or (vm.ips, vm.spec.networks) != (instance.reserved, networks)
            or hardware_differences(vm.spec, wanted, self._cpi_names)
        )
