"""A deployment as its manifest wants it, with every name resolved: the input of placement."""

from collections.abc import Mapping
from dataclasses import field
from enum import StrEnum
from typing import Any

from planners.domain.catalog import JobSpec, Release, Stemcell
from planners.domain.dns import DnsAlias, DnsFeatures
from planners.domain.networks import Network, default_network_among
from planners.domain.scaling import Scaling
from planners.errors import Location
from planners.frozen import frozen


@frozen
class Zone:
    """An availability zone of the cloud config."""

    name: str | None
    """The AZ's name, or None for the one nameless zone of a group without `azs`."""
    cloud_properties: Mapping[str, Any] = field(default_factory=dict)
    cpi: str | None = None


@frozen
class VmSize:
    """The size of a VM. Its cloud properties are the zone's, then the type's or resources', then the extensions'."""

    type_properties: Mapping[str, Any] = field(default_factory=dict)
    resources: Mapping[str, int] | None = None
    """The `vm_resources`, which the cloud turns into properties when it creates the VM."""
    extension_properties: Mapping[str, Any] = field(default_factory=dict)
    env: Mapping[str, Any] = field(default_factory=dict)


UNKNOWN_MB = 1
"""The size on record for a disk whose real size nobody has told, as in BOSH."""


@frozen
class DiskSpec:
    size_mb: int
    cloud_properties: Mapping[str, Any] = field(default_factory=dict)


@frozen
class GroupNetwork:
    """An entry of an instance group's `networks`."""

    network: Network
    static_ips: tuple[int, ...] | None = None
    """The `static_ips`, one for each instance, with ranges expanded in the order written.

    On a manual network each of them is in a subnet's `static` list.
    """
    default: tuple[str, ...] = ()
    """Which of `addressable`, `dns` and `gateway` this network supplies, sorted, with BOSH's defaults filled in."""
    at: Location | None = None
    nic_group: int | None = None
    """The number that the networks which share one interface have in common."""

    @property
    def name(self) -> str:
        return self.network.name


@frozen
class CountOrPercent:
    """A number of instances, or a percentage of them."""

    amount: int
    is_percentage: bool = False

    def of(self, total: int) -> int:
        """The number of instances that this means in a group of `total`. A percentage is rounded down."""
        return min(total, self.amount * total // 100) if self.is_percentage else self.amount


class VmStrategy(StrEnum):
    DELETE_CREATE = "delete-create"
    CREATE_SWAP_DELETE = "create-swap-delete"


@frozen
class UpdatePolicy:
    """The `update` block that applies to an instance group."""

    canaries: CountOrPercent
    max_in_flight: CountOrPercent
    canary_watch_ms: tuple[int, int]
    update_watch_ms: tuple[int, int]
    serial: bool = True
    vm_strategy: VmStrategy = VmStrategy.DELETE_CREATE
    parallel_azs_at_first: bool = False


@frozen
class Verify:
    """The `verify` of an `update` block: an errand that must pass after the canaries, and again after the rest."""

    errand: str
    at: Location | None = None


@frozen
class Provided:
    """A link that a job offers."""

    name: str
    """Its alias, or without one its name in the job's spec."""
    type: str
    properties: tuple[str, ...] = ()
    """The dotted names of the job's properties that consumers see."""
    shared: bool = False
    renamed_from: str | None = field(default=None, compare=False)
    """Its name in the job's spec, if it has an alias."""
    aliases: tuple[DnsAlias, ...] = ()


@frozen
class LocalLink:
    """A link to a provider in the same deployment."""

    group: str
    job: str
    provided: Provided
    network: str | None = None
    """The provider's network that addresses are taken from; None for its default one."""
    ip_addresses: bool | None = None
    """Whether the consumer wants IP addresses or names. None leaves that to the provider."""


@frozen
class SharedLink:
    """A link as a successful deploy left it for other deployments."""

    name: str
    type: str
    content: Mapping[str, Any]
    """The link as templates see it, except that each of its `instances` also has `addresses` by network."""

    @property
    def networks(self) -> tuple[str, ...]:
        return tuple(self.content["networks"])


@frozen
class ExternalLink:
    """A link to a provider in another deployment."""

    deployment: str
    shared: SharedLink
    network: str | None = None
    ip_addresses: bool | None = None


@frozen
class ManualLink:
    """A link whose `instances`, `properties` and `address` the manifest spells out."""

    content: Mapping[str, Any]


Link = LocalLink | ExternalLink | ManualLink


@frozen
class Job:
    """A job of an instance group, with its properties and links resolved."""

    release: Release
    spec: JobSpec
    properties: Mapping[str, Any]
    """Every declared property, nested as templates see it: the manifest's value, else the default, else None."""
    consumes: Mapping[str, Link] = field(default_factory=dict)
    """The links that the job consumes, by the name in its spec.

    Optional links without a provider and links set to `nil` are absent.
    """
    provides: tuple[Provided, ...] = ()
    at: Location | None = None
    switched_off: tuple[Provided, ...] = ()
    """The links that it would provide if the manifest did not set them to `nil`."""
    exported_from: tuple[str, ...] = ()
    """The platforms of its release's `exported_from`. If there are any, its packages must be compiled for one."""

    @property
    def name(self) -> str:
        return self.spec.name


@frozen
class Migration:
    """An entry of an instance group's `migrated_from`."""

    group: str
    az: str | None = None
    at: Location | None = None


@frozen
class Dependency:
    """An entry of `depends_on`: the name of a group, wait condition or nested deployment."""

    name: str
    at: Location | None = None


@frozen
class Group:
    """An instance group of the manifest."""

    name: str
    count: int
    zones: tuple[Zone, ...]
    networks: tuple[GroupNetwork, ...]
    stemcell: Stemcell
    vm_size: VmSize
    jobs: tuple[Job, ...]
    """The group's own jobs, then those that addons bring."""
    update: UpdatePolicy
    disk: DiskSpec | None = None
    named_disks: Mapping[str, DiskSpec] = field(default_factory=dict)
    """Its `persistent_disks`, by name. A group has these or the unnamed `disk`, never both."""
    is_errand: bool = False
    migrated_from: tuple[Migration, ...] = ()
    depends_on: tuple[Dependency, ...] | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    """The tags of the runtime configs, the deployment and the group, merged."""
    at: Location | None = None
    randomizes_azs: bool = False
    """Whether a tie between AZs is broken by lot, and not by their names."""
    scaling: Scaling | None = None
    """Its `scaling`. With one, `count` is the size that it starts at until `with_sizes` has put in the stored size."""
    has_count: bool = True
    """Whether the manifest gives its `instances`, which a group with `scaling` may leave out."""
    verify: Verify | None = None

    @property
    def default_network(self) -> str:
        """The network whose address stands for an instance."""
        return default_network_among({wanted.name: wanted.default for wanted in self.networks})


@frozen
class Compilation:
    """The `compilation` block of the cloud config."""

    workers: int
    zone: Zone
    network: Network
    vm_size: VmSize
    reuse_vms: bool = False
    at: Location | None = None
    orphans_vms: bool = False
    """Whether a compilation VM that has done its work is orphaned, so that the run need not wait for its deletion."""


@frozen
class WaitCondition:
    """An entry of the manifest's `wait_conditions`."""

    name: str
    timeout: float
    count: int | None = 1
    """The number of signals to wait for, or None for `all`."""
    depends_on: tuple[Dependency, ...] = ()
    at: Location | None = None


@frozen
class Nested:
    """An entry of `deployments`. Its manifest is a document by now, with its ops files applied."""

    name: str
    manifest: Mapping[str, Any]
    vars: Mapping[str, Any] = field(default_factory=dict)
    count: int | None = None
    depends_on: tuple[Dependency, ...] = ()
    at: Location | None = None


@frozen
class Deployment:
    """A manifest, bound to its cloud config, runtime configs, releases and stemcells."""

    name: str
    groups: tuple[Group, ...]
    releases: tuple[Release, ...]
    stemcells: Mapping[str, Stemcell]
    """The stemcells, by their alias in the manifest."""
    compilation: Compilation
    order_by_links: bool = False
    rollback_on_failure: bool = False
    wait_conditions: tuple[WaitCondition, ...] = ()
    nested: tuple[Nested, ...] = ()
    outputs: Mapping[str, Any] = field(default_factory=dict)
    dns_features: DnsFeatures = field(default_factory=DnsFeatures)
    az_names: tuple[str, ...] = ()
    """The AZs of the cloud config, since a template may ask for a link's instances in any of them."""
    network_names: tuple[str, ...] = ()
