"""Which packages must be compiled, and on how many VMs."""

from collections.abc import Sequence
from dataclasses import replace

from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.digests import digest
from planners.domain.catalog import PackageSpec, Release, Stemcell
from planners.domain.desired import Compilation, Group, GroupNetwork, Job
from planners.domain.networks import NetworkType
from planners.domain.specs import PackageRef
from planners.domain.task_graph import Build, CompilationSlot
from planners.domain.vms import Ips, UnassignedVm
from planners.errors import DirectorError, Problem
from planners.instances.network_planner import VmSpecs
from planners.networks.ip_provider import IpProvider, IpRequest, exhausted


def package_key(release: Release, name: str) -> str:
    """A digest of the name and fingerprint of a package and of all that it depends on."""
    return digest(sorted((package.name, package.fingerprint) for package in release.closure((name,))))


class Builds:
    """Collects the packages that the jobs of a run need and that are not compiled yet, dependencies first."""

    def __init__(self, compiled: frozenset[tuple[str, str]], offline: bool = False) -> None:
        """An `offline` plan cannot know what has been uploaded, and takes `exported_from` at its word."""
        self._compiled = compiled
        self._offline = offline
        self._refs: dict[tuple[str, str, str, tuple[str, ...]], PackageRef] = {}
        self.needed: dict[PackageRef, Build] = {}

    def packages_of(self, group: Group) -> tuple[PackageRef, ...]:
        """The packages that go on the group's VMs: those its jobs name, without their dependencies."""
        jobs = [self._as_exported(job, group) if job.exported_from else job for job in group.jobs]
        self._refuse_sourceless(jobs, group.stemcell)
        installed: dict[str, PackageRef] = {}
        for job in jobs:
            for package in job.release.closure(job.spec.packages):
                ref = self._require(job, package, group.stemcell)
                if package.name in job.spec.packages:
                    installed[package.name] = ref
        return tuple(installed[name] for name in sorted(installed))

    def would_be_repinned(self, job: Job, stemcell: Stemcell) -> bool:
        """Whether a job has all its packages without `exported_from`, and that key would refuse or replace them."""
        fitting, release = _fitting(job, stemcell), job.release
        needed = release.closure(job.spec.packages)
        own = [self._compiled_platform(each, package_key(release, each.name), stemcell) for each in needed]
        return all(own) and not (fitting and own == [self._exported_platform(p, release, fitting) for p in needed])

    def with_dependencies(self, jobs: Sequence[Job], stemcell: Stemcell) -> tuple[PackageRef, ...]:
        """The packages that an export of some jobs of one release holds: theirs, and all that those depend on."""
        self._refuse_sourceless(jobs, stemcell)
        refs = {self._require(job, each, stemcell) for job in jobs for each in job.release.closure(job.spec.packages)}
        return tuple(sorted(refs, key=lambda ref: ref.name))

    def _as_exported(self, job: Job, group: Group) -> Job:
        """Returns the job with the platforms of `exported_from` that fit the group, if its packages exist for them."""
        stemcell, release = group.stemcell, job.release
        fitting = _fitting(job, stemcell)
        needed = release.closure(job.spec.packages)
        lacking = [each for each in needed if not self._exported_platform(each, release, fitting)]
        if fitting and not lacking:
            return replace(job, exported_from=fitting)
        if job.at and job.at.is_stored:  # An earlier version deployed it without reading the key.
            return replace(job, exported_from=())
        if not fitting:
            raise DirectorError(
                Code.JobWithExportedFromMismatch,
                f"Invalid release detected in instance group '{group.name}' using stemcell '{stemcell}': "
                f"release '{release.name}' must be exported from stemcell '{stemcell}'. "
                f"Release '{release.name}' is exported from: {', '.join(map(repr, job.exported_from))}.",
                f"list a stemcell of {'/'.join(_line(stemcell.platform))} in its 'exported_from', or remove that key",
                job.at,
            )
        names = ", ".join(sorted(f"'{package.name}/{package.fingerprint}'" for package in lacking))
        problem = Problem(
            Code.PackageMissingExportedFrom,
            f"Can't use release '{release}': Packages must be exported from stemcell "
            f"{' or '.join(map(repr, fitting))}, but some packages are not compiled for this stemcell: {names}",
            "upload the release that was exported from it, or remove 'exported_from'",
            job.at,
            lacking_release=str(release),
        )
        raise DirectorError.of([problem])

    def _exported_platform(self, package: PackageSpec, release: Release, platforms: Sequence[str]) -> str | None:
        """The first of these platforms for which a package is compiled, or None."""
        key = package_key(release, package.name)
        found = (p for p in platforms if self._offline or (key, p) in self._compiled or p in package.compiled_for)
        return next(found, None)

    def _refuse_sourceless(self, jobs: Sequence[Job], stemcell: Stemcell) -> None:
        """Raises an error that names, for each release, all that the jobs need and that nothing can compile."""
        missing: dict[str, list[tuple[Job, str]]] = {}
        for job in (job for job in jobs if not job.exported_from):
            for package in (each for each in job.release.closure(job.spec.packages) if not each.has_source):
                if not self._compiled_platform(package, package_key(job.release, package.name), stemcell):
                    missing.setdefault(str(job.release), []).append((job, package.name))
        problems = []
        for release, needs in missing.items():
            names = ", ".join(sorted({repr(name) for _, name in needs}))
            lines = sorted({f"\n - '{name}/{job.release.packages[name].fingerprint}'" for job, name in needs})
            problem = Problem(
                Code.PackageMissingSourceCode,
                f"release {release} has packages without source that are not compiled for {stemcell.platform}: {names}",
                "upload the source release, or use the stemcell that the release was compiled for",
                needs[0][0].at,
                BoshError.NOT_COMPILED.of(release=release, stemcell=stemcell, packages="".join(lines)),
                lacking_release=release,
            )
            problems.append(problem)
        if problems:
            raise DirectorError.of(problems)

    def _require(self, job: Job, package: PackageSpec, stemcell: Stemcell) -> PackageRef:
        known_as = str(job.release), package.name, stemcell.platform, job.exported_from
        if known_as not in self._refs:
            key = package_key(job.release, package.name)
            if job.exported_from:
                platform = self._exported_platform(package, job.release, job.exported_from)
            else:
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


def _fitting(job: Job, stemcell: Stemcell) -> tuple[str, ...]:
    """The platforms of a job's `exported_from` that have the stemcell's OS and major version."""
    return tuple(platform for platform in job.exported_from if _line(platform) == _line(stemcell.platform))


def _line(platform: str) -> tuple[str, str]:
    os, _, version = platform.rpartition("/")
    return os, version.partition(".")[0]


def reserve_slots(
    builds: Sequence[Build], config: Compilation, provider: IpProvider, leftovers: Sequence[UnassignedVm]
) -> tuple[CompilationSlot, ...]:
    """Reserve a slot for each compilation VM: as many as the packages, `workers` and free addresses allow.

    They get their addresses after the instances do. `leftovers` are the compilation VMs of an interrupted run. They are
    deleted first, so their addresses serve again. An orphan keeps its address, so with `orphan_workers` each VM gets a
    slot of its own, however few run at once.
    """
    if not builds:
        return ()
    network = GroupNetwork(config.network, default=("dns", "gateway"))
    specs = VmSpecs(builds[0].stemcell, config.vm_size, [config.zone], [network])
    az = config.zone.name
    slots = []
    spare = [held for unassigned in leftovers for held in unassigned.vm.ips.items()]
    one_each = config.orphans_vms and not config.reuse_vms
    for _ in range(len(builds) if one_each else min(config.workers, len(builds))):
        ips: Ips = {}
        if config.network.type is not NetworkType.DYNAMIC:
            ip_request = IpRequest("a compilation VM", az, spare)
            ip = provider.kept(ip_request, [network], {})[network.name] or provider.allocate(ip_request, config.network)
            if ip is None:
                break
            ips, spare = {network.name: ip}, [held for held in spare if held[1] != ip]
        slots.append(CompilationSlot(specs.at(az, ips), ips, config.orphans_vms))
    if not slots:
        raise exhausted(IpRequest("a compilation VM", az), config.network, config.at)
    return tuple(slots)
