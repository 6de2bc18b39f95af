"""What a finished plan asks of the world, for the director to see to before it begins."""

from collections.abc import Iterator

from planners.domain.catalog import Stemcell
from planners.domain.change import VmChange
from planners.domain.plan import Plan
from planners.domain.specs import PackageRef
from planners.domain.state import Instance

_NEW_VM = (VmChange.CREATE, VmChange.REPLACE, VmChange.SWAP)


def needed_stemcells(plan: Plan) -> Iterator[tuple[str, Stemcell, str | None]]:
    """For each new VM: who it is for, its stemcell, and the CPI that must have that."""
    for change in plan.changes:
        if change.spec and change.vm in _NEW_VM:
            yield change.name, change.spec.vm.stemcell, change.spec.vm.cpi
    for build in plan.builds:
        yield from (("compilation", build.stemcell, slot.vm.cpi) for slot in plan.compilation_slots)


def needed_disks(plan: Plan) -> list[tuple[str, Instance]]:
    """The instances whose disks are to be attached to a new VM, each with its deployment."""
    return [(name, c.instance) for name, c in plan.walk_instances() if c.vm in _NEW_VM and c.instance.disks]


def needed_packages(plan: Plan) -> set[PackageRef]:
    """The compiled packages that some VM will have to download, those that the plan compiles included."""
    needed = {package for build in plan.builds for package in build.dependencies}
    seen = set()
    for change in plan.changes:
        if change.spec:
            wanted, applied = change.spec.software.packages, change.instance.applied
            has = applied.software.packages if applied and change.vm not in _NEW_VM else ()
            if (pair := (id(wanted), id(has))) not in seen:  # A group's instances share these.
                seen.add(pair)
                needed.update(set(wanted).difference(has))
    return needed


def changes_every_stemcell(plan: Plan) -> bool:
    """Whether every existing VM gets another stemcell, which makes `on-stemcell-change` variables due.

    `--force-latest-variables` counts as such a change.
    """
    if plan.request.force_latest_variables:
        return True
    pairs = [(c.instance.vm, c.spec) for _, c in plan.walk_instances() if c.instance.vm]
    return bool(pairs) and all(spec and spec.vm.stemcell != vm.spec.stemcell for vm, spec in pairs)
