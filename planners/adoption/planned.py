"""Completes a deployment's records from the plan of its last successful manifest."""

from collections import defaultdict
from dataclasses import replace

from planners.adoption.last_deploy import LastDeploy
from planners.adoption.rows import BoshRows
from planners.domain.change import Change, VmChange
from planners.domain.plan import Plan
from planners.domain.specs import VmSpec
from planners.domain.state import DeploymentState, Instance
from planners.instances.recreation import vm_differences
from planners.wording import listed

_MOST_NAMED = 10


def with_planned(
    bosh: BoshRows, last: LastDeploy, state: DeploymentState, plan: Plan
) -> tuple[DeploymentState, list[str]]:
    """Returns a state with the groups of its manifest, and the warnings. After a failed deploy, DNS stays BOSH's.

    A VM that BOSH has brought in line with this very manifest is not to be replaced because its settings are spelled
    otherwise here. It takes the planned spec, and a warning names the difference.
    """
    planned, record = plan.root.outcome, state.record
    assert planned is not None
    dns = record.dns if last.is_overtaken or plan.dns_ids else planned.dns
    record = replace(record, groups={**record.groups, **planned.groups}, dns=dns, consumed_links=planned.consumed_links)
    instances, alike = {instance.id: instance for instance in state.instances}, defaultdict(list)
    for change in () if last.is_overtaken else plan.root.instances:
        instance = instances.get(change.instance.id)
        if instance and instance.vm and instance.applied and change.spec and _is_in_line(bosh, last, instance, change):
            spec = _at_its_addresses(instance.vm.spec, change)
            if reasons := vm_differences(instance.vm, replace(instance.applied, vm=spec), {}):
                vm, applied = replace(instance.vm, spec=spec), replace(instance.applied, vm=spec)
                instances[instance.id] = replace(instance, vm=vm, applied=applied)
                alike["; ".join(reasons)].append(instance.name)
    warnings = [
        f"{listed(names, _MOST_NAMED)} of {state.name!r}: each keeps its VM, but its next one is made otherwise here "
        f"than in BOSH: {reasons}"
        for reasons, names in alike.items()
    ]
    return replace(state, record=record, instances=tuple(instances.values())), warnings


def _is_in_line(bosh: BoshRows, last: LastDeploy, instance: Instance, change: Change) -> bool:
    """Whether the plan would replace a VM that BOSH's last deploy left as its manifest wanted it."""
    if not (change.vm in (VmChange.REPLACE, VmChange.SWAP) and instance.vm and change.spec) or instance.next_vm:
        return False
    row, old, new = bosh.where("instances", "uuid", instance.id)[0], instance.vm.spec, change.spec.vm
    is_alike = (old.stemcell, old.cpi, old.networks.keys()) == (new.stemcell, new.cpi, new.networks.keys())
    return is_alike and bool(row["update_completed"]) and row["variable_set_id"] == last.variable_set


def _at_its_addresses(old: VmSpec, change: Change) -> VmSpec:
    """Returns the planned spec. A swap may plan for another subnet, whose settings are not this VM's."""
    assert change.spec is not None
    assert change.instance.vm is not None
    new = change.spec.vm
    return new if change.spec.ips == change.instance.vm.ips else replace(new, networks=old.networks)
