"""The `instance_groups` of a manifest."""

from collections.abc import Mapping
from dataclasses import dataclass

from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.domain.catalog import Stemcell
from planners.domain.desired import Group, Migration, UpdatePolicy, Verify, Zone
from planners.domain.scaling import Scaling
from planners.errors import ProblemCollector, suggest
from planners.frozen import frozen
from planners.limits import MAX_INSTANCES
from planners.manifests.cloud_config import CloudConfig
from planners.manifests.dependencies import read_dependencies
from planners.manifests.features import Features, read_tags
from planners.manifests.group_networks import bind_network, read_network_entries, read_zones
from planners.manifests.jobs import DraftJob, JobBinder, JobList, list_jobs
from planners.manifests.names import Table
from planners.manifests.scaling import read_scaling
from planners.manifests.sections import Section
from planners.manifests.sources import ReleaseRef
from planners.manifests.updates import read_group_update
from planners.manifests.verify import read_verify
from planners.manifests.vm_types import read_disk, read_group_vm_size, read_named_disks

_KEYS = (
    "name", "lifecycle", "instances", "azs", "networks", "jobs", "properties", "stemcell", "env", "tags", "update",
    "vm_type", "vm_resources", "vm_extensions", "persistent_disk", "persistent_disk_type", "persistent_disks",
    "migrated_from", "depends_on", "scaling",
)  # fmt: skip
_REFUSED_KEYS = ("template", "templates", "resource_pool", "persistent_disk_pool", "state", "instance_states")
GROUP_KEYS = _KEYS + _REFUSED_KEYS
_NO_STEMCELL = Stemcell("", "", "")


@frozen
class DraftGroup:
    """A group before addons and links. With errors, `group` holds what could be read, so that checks can go on."""

    group: Group
    jobs: JobList
    section: Section
    has_all_networks: bool

    @property
    def can_be_filtered(self) -> bool:
        """Whether all that an addon's rules may ask about is known."""
        is_placed = bool(self.group.zones) and self.has_all_networks and self.group.stemcell is not _NO_STEMCELL
        return is_placed and self.jobs.is_complete and not self.section.is_faulty("lifecycle")


@dataclass
class GroupReader:
    """Reads the instance groups of a manifest one by one, with what they inherit from the deployment."""

    cloud_config: CloudConfig
    stemcells: Table[Stemcell]
    releases: Table[ReleaseRef]
    binder: JobBinder
    update: UpdatePolicy
    features: Features
    properties: object
    tags: Mapping[str, str]
    verify: Verify | None
    instances: int = 0
    """The number of instances in the groups read so far."""

    def read(self, section: Section, name: str) -> DraftGroup:
        """Read one instance group. The keys are read in BOSH's order, which decides the first error."""
        is_errand = section.choice("lifecycle", ("service", "errand"), Code.JobInvalidLifecycle) == "errand"
        jobs = self._jobs(section)
        disk = read_disk(section, self.cloud_config)
        named_disks = read_named_disks(section, self.cloud_config)
        alias = section.word("stemcell", required="resource_pool" not in section)
        stemcell = self.stemcells.find(alias, section, Code.InstanceGroupUnknownStemcell)
        vm_size = read_group_vm_size(section, self.cloud_config, self.features.use_tmpfs)
        update, verify = read_group_update(section, self.update), read_verify(section, self.verify)
        entries = read_network_entries(section, self.cloud_config)
        zones = read_zones(section, self.cloud_config, entries)
        migrations = _migrations(section, zones)
        _refuse_states(section)
        scaling = read_scaling(section, is_errand)
        count = self._count(section, scaling)
        most = count if count is None or scaling is None else scaling.max
        placement = self.binder.stages.placement
        networks = [bind_network(entry, most, zones, not is_errand, placement, bool(scaling)) for entry in entries]
        group = Group(
            name=name,
            count=count or 0,
            zones=zones or (),
            networks=tuple(network for network in networks if network),
            stemcell=stemcell or _NO_STEMCELL,
            vm_size=vm_size,
            jobs=(),
            update=update,
            disk=disk,
            named_disks=named_disks,
            is_errand=is_errand,
            migrated_from=migrations,
            depends_on=read_dependencies(section) if "depends_on" in section else None,
            tags={**self.tags, **read_tags(section)},
            at=section.start,
            randomizes_azs=self.features.randomizes_azs,
            scaling=scaling,
            has_count="instances" in section,
            verify=None if is_errand else verify,
        )
        return DraftGroup(group, jobs, section, all(networks) and not section.is_faulty("networks"))

    def _jobs(self, section: Section) -> JobList:
        for key in ("template", "templates"):
            if key in section.values:
                section.reject(key, Code.V1DeprecatedTemplate, f"{key!r} belongs to v1 manifests", "use 'jobs'")
                section.mark_invalid("jobs")
        entries = list_jobs(section, self.releases, Code.InstanceGroupUnknownRelease, required=True)
        jobs = self.binder.bind_all(section, entries, self.properties, Code.ReleaseMissingJob)
        by_name: dict[str, DraftJob] = {}
        for draft in jobs.drafts:
            if by_name.setdefault(draft.job.name, draft) is not draft:
                cause = f"job {draft.job.name!r} is listed twice"
                in_bosh = BoshError.JOB_LISTED_TWICE.of(job=draft.job.name, group=section.values.get("name"))
                section.error(Code.InstanceGroupInvalidJobs, cause, "remove one of them", draft.job.at, in_bosh)
        return JobList(list(by_name.values()), jobs.is_complete)

    def _count(self, section: Section, scaling: Scaling | None) -> int | None:
        """Reads `instances`. A group with `scaling` may leave it out, and then starts at its minimum."""
        count = section.integer("instances", required="scaling" not in section)
        if scaling and "instances" not in section:
            count = scaling.min
        if count is not None and self.instances + count > MAX_INSTANCES:
            cause = f"with its {count:,} instances, the deployment has more than the limit of {MAX_INSTANCES:,}"
            section.reject("instances", Code.LimitExceeded, cause, "lower the count, or split the deployment")
            return None
        self.instances += count or 0
        return count


def check_migrations(drafts: list[DraftGroup], placement: ProblemCollector) -> None:
    listed = {draft.group.name for draft in drafts}
    targets: dict[str, str] = {}
    for draft in drafts:
        name, section = draft.group.name, draft.section.reporting_to(placement)
        for migration in draft.group.migrated_from:
            source = migration.group
            if source != name and source in listed:
                cause = f"it is migrated from {source!r}, which is still in the manifest"
                section.error(Code.DeploymentInvalidMigratedFromJob, cause, f"remove group {source!r}", migration.at)
            elif targets.setdefault(source, name) != name:
                cause = f"{source!r} is already migrated to {targets[source]!r}"
                section.error(Code.DeploymentInvalidMigratedFromJob, cause, "migrate it to one group", migration.at)


def _migrations(group: Section, zones: tuple[Zone, ...] | None) -> tuple[Migration, ...]:
    migrations = []
    for section in group.sections("migrated_from", "migration from"):
        section.allow(("name", "az"))
        name, az = section.name(), section.text("az")
        if az is not None and zones is not None and all(zone.name != az for zone in zones):
            fix = suggest(az, (zone.name for zone in zones if zone.name), "add it to the group's 'azs'")
            section.reject("az", Code.DeploymentInvalidMigratedFromJob, f"the group is not in AZ {az!r}", fix)
        if name is not None:
            migrations.append(Migration(name, az, section.start))
    return tuple(migrations)


def _refuse_states(section: Section) -> None:
    """Refuse `state` and `instance_states`. Ignoring them would start instances that the manifest wants stopped."""
    for key in ("state", "instance_states"):
        if section.values.get(key):
            fix = "remove it, and use the 'stop' and 'start' commands"
            section.reject(key, Code.NotSupported, f"{key!r} is not supported", fix)
