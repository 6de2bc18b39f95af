"""Decides whether an instance gets a new VM, and says why.

It gets one if it has none, if the operator asks, or if its VM differs from the wanted one in stemcell, cloud
properties, `vm_resources`, `env`, CPI, networks or addresses. A VM that is lost or half made has been taken from its
instance before this, so it counts as none. Changes to jobs, packages, properties and disks never need a new VM.

A stopped instance keeps its VM until it is started, and an ignored one until it is no longer ignored.
"""

from collections.abc import Mapping

from planners.domain.change import VmChange
from planners.domain.specs import VmSpec
from planners.domain.state import Instance, InstanceSpec, PendingAction
from planners.domain.vms import Vm
from planners.instances.differences import key_changes

CpiNames = Mapping[str | None, str]


def vm_change(instance: Instance, spec: InstanceSpec, swap: bool, cpi_names: CpiNames) -> tuple[VmChange, list[str]]:
    """Returns what becomes of a started instance's VM, and the reasons for replacing one that it has."""
    if instance.vm is None:
        return VmChange.CREATE, []
    reasons = ["recreate requested"] if PendingAction.RECREATE in instance.pending_actions else []
    reasons += vm_differences(instance.vm, spec, cpi_names)
    if not reasons:
        return VmChange.NONE, []
    return VmChange.SWAP if swap else VmChange.REPLACE, reasons


def vm_differences(vm: Vm, spec: InstanceSpec, cpi_names: CpiNames) -> list[str]:
    """The reasons why a VM does not fit a spec."""
    old, new = vm.spec, spec.vm
    if old.key == new.key and vm.ips == spec.ips:
        return []
    reasons = hardware_differences(old, new, cpi_names)
    reasons += [f"leaves network {name!r}" for name in old.networks if name not in new.networks]
    for name, settings in new.networks.items():
        if name not in old.networks:
            reasons.append(f"joins network {name!r}")
        elif vm.ips.get(name) != spec.ips.get(name):
            reasons.append(f"new address on network {name!r}")
        else:
            reasons += key_changes(f"settings of network {name!r}", old.networks[name], settings)
    return reasons


def hardware_differences(old: VmSpec, new: VmSpec, cpi_names: CpiNames) -> list[str]:
    """The reasons for a new VM that have nothing to do with networks."""
    reasons = []
    if old.stemcell != new.stemcell:
        differs_in_os_alone = str(old.stemcell) == str(new.stemcell)
        before, after = (vm.stemcell.os if differs_in_os_alone else vm.stemcell for vm in (old, new))
        reasons.append(f"stemcell {before} -> {after}")
    reasons += key_changes("cloud properties", old.cloud_properties, new.cloud_properties)
    reasons += key_changes("vm_resources", old.resources or {}, new.resources or {})
    reasons += key_changes("env", old.env, new.env)
    if cpi_names.get(old.cpi, old.cpi) != cpi_names.get(new.cpi, new.cpi):
        reasons.append(f"CPI {old.cpi or 'default'} -> {new.cpi or 'default'}")
    return reasons
