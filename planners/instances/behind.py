"""Says which stopped or ignored instances differ from the manifest, since a plan leaves them as they are."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from planners.domain.desired import Group
from planners.domain.rendering import Renderer
from planners.domain.specs import Software
from planners.domain.state import Instance, InstanceSpec, InstanceState
from planners.domain.vms import Vm
from planners.errors import DirectorError, ProblemCollector
from planners.instances.differences import SoftwareDifferences, disk_differences
from planners.instances.instance_specs import InstanceSpecBuilder
from planners.instances.network_planner import ReservedInstance, VmSpecs
from planners.instances.recreation import CpiNames, vm_differences
from planners.warning_codes import WarningCode
from planners.wording import listed

_MOST_NAMED = 20


class BehindInstances:
    """Collects the instances of one deployment that are behind, and warns once of all that are behind alike."""

    def __init__(self, deployment: str, cpi_names: CpiNames, renderer: Renderer | None) -> None:
        self._deployment = deployment
        self._cpi_names = cpi_names
        self._renderer = renderer
        self._software = SoftwareDifferences()
        self._alike: dict[tuple[bool, str], list[str]] = defaultdict(list)

    def add(
        self, group: Group, software: Software, members: Sequence[ReservedInstance], specs: Mapping[str, InstanceSpec]
    ) -> None:
        """Compares a group's instances with their `specs`. An ignored instance has none yet."""
        for instance in (member.instance for member in members):
            if instance.applied is None or (instance.state is InstanceState.STARTED and not instance.ignored):
                continue
            try:
                spec = self._spec_of(group, software, instance) if instance.ignored else specs.get(instance.id)
                reasons = self._differences(instance, instance.applied, spec) if spec else []
            except DirectorError:
                reasons = ["the manifest's templates do not render for it"]
            if reasons:
                self._alike[instance.ignored, "; ".join(reasons)].append(instance.name)

    def warn(self, problems: ProblemCollector) -> None:
        for (ignored, reasons), names in self._alike.items():
            state, until = ("ignored", "unignored") if ignored else ("stopped", "started")
            noun, verb = ("instance", "is") if len(names) == 1 else ("instances", "are")
            problems.warn(
                WarningCode.INSTANCE_BEHIND,
                f"{state} {noun} {listed(names, _MOST_NAMED)} of {self._deployment!r} {verb} behind the manifest "
                f"until {until}: {reasons}",
            )

    def _spec_of(self, group: Group, software: Software, ignored: Instance) -> InstanceSpec:
        """What an ignored instance would run at the addresses that it has. Its problems fail no plan."""
        assert ignored.applied is not None
        had = ignored.applied
        wanted = VmSpecs(group.stemcell, group.vm_size, group.zones, ()).without_networks.get(ignored.az, had.vm)
        member = ReservedInstance(
            replace(ignored, reserved=had.ips), ignored, replace(wanted, networks=had.vm.networks)
        )
        builder = InstanceSpecBuilder(self._deployment)
        ruby = self._renderer.ruby_for(job.spec for job in group.jobs) if self._renderer else None
        builder.add(group, software, [member], ruby)
        return builder.render(self._renderer)[ignored.id]

    def _differences(self, instance: Instance, had: InstanceSpec, spec: InstanceSpec) -> list[str]:
        reasons = vm_differences(instance.vm or Vm("", had.vm, had.ips), spec, self._cpi_names)
        if instance.disk and spec.disk:
            reasons += disk_differences(instance.disk.spec, spec.disk)
        elif instance.disk or spec.disk:
            reasons.append("it is to have a disk" if spec.disk else "it is to have no disk")
        named = {disk.name: disk.spec for disk in instance.named_disks}
        for name in sorted(named.keys() | spec.named_disks.keys()):
            old, new = named.get(name), spec.named_disks.get(name)
            if not (old and new) or disk_differences(old, new):
                reasons.append(f"its disk {name!r} is to change")
        # Without a VM, the addresses of a dynamic network are unknown, and that alone changes the rendered files.
        if (had.software.key, had.slot) != (spec.software.key, spec.slot):
            reasons += self._software.between(had, spec)
        return reasons
