"""What a finished plan asks of the world, for the director to see to before it begins."""

from collections.abc import Iterator

from planners.domain.catalog import Stemcell
from planners.domain.change import Action, VmChange
from planners.domain.plan import Plan
from planners.domain.state import Instance, InstanceState

_NEW_VM = (VmChange.CREATE, VmChange.REPLACE, VmChange.SWAP)


def needed_stemcells(plan: Plan) -> Iterator[tuple[str, Stemcell, str | None]]:
    """For each new VM: who it is for, its stemcell, and the CPI that must have that."""
    for part in plan.root.walk():
        for change in part.instances:
            if change.spec and change.vm in _NEW_VM:
                yield change.name, change.spec.vm.stemcell, change.spec.vm.cpi
    yield from (
        ("compilation", build.stemcell, slot.vm.cpi) for build in plan.builds for slot in plan.compilation_slots
    )


def needed_agents(plan: Plan) -> list[tuple[str, Instance]]:
    """The started instances that stay on their VMs, each with its deployment."""
    return [
        (part.deployment, change.instance)
        for part in plan.root.walk()
        for change in part.instances
        if change.action in (Action.KEEP, Action.UPDATE)
        and change.instance.vm
        and not change.instance.ignored
        and change.instance.state is InstanceState.STARTED
    ]


def needed_disks(plan: Plan) -> list[tuple[str, Instance]]:
    """The instances whose disk is to be attached to a new VM, each with its deployment."""
    return [
        (part.deployment, change.instance)
        for part in plan.root.walk()
        for change in part.instances
        if change.vm in _NEW_VM and change.instance.disk
    ]


def changes_every_stemcell(plan: Plan) -> bool:
    """Whether every existing VM gets another stemcell, which makes `on-stemcell-change` variables due."""
    pairs = [(c.instance.vm, c.spec) for part in plan.root.walk() for c in part.instances if c.instance.vm]
    return bool(pairs) and all(spec and spec.vm.stemcell != vm.spec.stemcell for vm, spec in pairs)
