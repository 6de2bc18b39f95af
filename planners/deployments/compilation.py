"""Which packages must be compiled, and on how many VMs."""

from collections.abc import Sequence

from planners.codes import Code
from planners.digests import digest
from planners.domain.catalog import PackageSpec, Release, Stemcell
from planners.domain.desired import Compilation, Group, GroupNetwork, Job
from planners.domain.networks import NetworkType
from planners.domain.plan import Build, CompilationSlot
from planners.domain.specs import PackageRef
from planners.domain.state import Ips, UnassignedVm
from planners.errors import ProblemCollector
from planners.instances.network_planner import VmSpecs
from planners.networks.ip_provider import IpProvider, IpRequest, exhausted


def package_key(release: Release, name: str) -> str:
    """A digest of the name and fingerprint of a package and of all that it depends on."""
    return digest(sorted((package.name, package.fingerprint) for package in release.closure((name,))))


class Builds:
    """Collects the packages that the jobs of a run need and that are not compiled yet, dependencies first."""

    def __init__(self, compiled: frozenset[tuple[str, str]]) -> None:
        self._compiled = compiled
        self._refs: dict[tuple[str, str, str], PackageRef] = {}
        self.needed: dict[PackageRef, Build] = {}

    def packages_of(self, group: Group) -> tuple[PackageRef, ...]:
        """The packages that go on the group's VMs: those its jobs name, without their dependencies."""
        self._refuse_sourceless(group)
        installed: dict[str, PackageRef] = {}
        for job in group.jobs:
            for package in job.release.closure(job.spec.packages):
                ref = self._require(job, package, group.stemcell)
                if package.name in job.spec.packages:
                    installed[package.name] = ref
        return tuple(installed[name] for name in sorted(installed))

    def _refuse_sourceless(self, group: Group) -> None:
        """Raises an error that names, for each release, all that the group needs and that nothing can compile.

        The release is the second word of each cause, where the director looks for those to fetch again.
        """
        missing: dict[str, list[tuple[Job, str]]] = {}
        for job in group.jobs:
            for package in (each for each in job.release.closure(job.spec.packages) if not each.has_source):
                if not self._compiled_platform(package, package_key(job.release, package.name), group.stemcell):
                    missing.setdefault(str(job.release), []).append((job, package.name))
        problems = ProblemCollector()
        for release, needs in missing.items():
            names = ", ".join(sorted({repr(name) for _, name in needs}))
            problems.error(
                Code.PackageMissingSourceCode,
                f"release {release} has packages without source that are not compiled for "
                f"{group.stemcell.platform}: {names}",
                "upload the source release, or use the stemcell that the release was compiled for",
                needs[0][0].at,
            )
        problems.raise_errors()

    def _require(self, job: Job, package: PackageSpec, stemcell: Stemcell) -> PackageRef:
        known_as = str(job.release), package.name, stemcell.platform
        if known_as not in self._refs:
            key = package_key(job.release, package.name)
            platform = self._compiled_platform(package, key, stemcell)
            ref = PackageRef(package.name, package.fingerprint, key, platform or stemcell.platform)
            self._refs[known_as] = ref
            if platform is None:
                closure = [other for other in job.release.closure(package.dependencies) if other is not package]
                dependencies = tuple(self._require(job, other, stemcell) for other in closure)
                self.needed.setdefault(ref, Build(ref, stemcell, dependencies))
        return self._refs[known_as]

    def _compiled_platform(self, package: PackageSpec, key: str, stemcell: Stemcell) -> str | None:
        """The platform of a compiled package that can serve on this stemcell, or None if there is none.

        As in BOSH, a package without source also runs on other patch versions of its stemcell line.
        """
        if (key, stemcell.platform) in self._compiled or stemcell.platform in package.compiled_for:
            return stemcell.platform
        if package.has_source:
            return None
        platforms = {*package.compiled_for, *(platform for other, platform in self._compiled if other == key)}
        return max((platform for platform in platforms if _line(platform) == _line(stemcell.platform)), default=None)


def _line(platform: str) -> tuple[str, str]:
    os, _, version = platform.rpartition("/")
    return os, version.partition(".")[0]


def reserve_slots(
    builds: Sequence[Build], config: Compilation, provider: IpProvider, leftovers: Sequence[UnassignedVm]
) -> tuple[CompilationSlot, ...]:
    """Reserve a slot for each compilation VM: as many as the packages, `workers` and free addresses allow.

    They get their addresses after the instances do. `leftovers` are the compilation VMs of an interrupted run. They are
    deleted first, so their addresses serve again.
    """
    if not builds:
        return ()
    network = GroupNetwork(config.network, default=("dns", "gateway"))
    specs = VmSpecs(builds[0].stemcell, config.vm_size, [config.zone], [network])
    az = config.zone.name
    slots = []
    spare = [held for unassigned in leftovers for held in unassigned.vm.ips.items()]
    for _ in range(min(config.workers, len(builds))):
        ips: Ips = {}
        if config.network.type is not NetworkType.DYNAMIC:
            ip_request = IpRequest("a compilation VM", az, spare)
            ip = provider.kept(ip_request, [network], {})[network.name] or provider.allocate(ip_request, config.network)
            if ip is None:
                break
            ips, spare = {network.name: ip}, [held for held in spare if held[1] != ip]
        slots.append(CompilationSlot(specs.at(az, ips), ips))
    if not slots:
        raise exhausted("a compilation VM", config.network, az, config.at)
    return tuple(slots)
