"""What a VM is made of, and what runs on it. Many instances share each of these values, and it is stored once."""

from collections.abc import Mapping
from dataclasses import field
from functools import cached_property
from itertools import chain
from typing import Any

from planners.digests import digest
from planners.domain.catalog import JobSpec, Stemcell
from planners.domain.dns import DEFAULT_DOMAIN
from planners.domain.networks import default_network_among
from planners.frozen import frozen

HAS_PINS = "has_pins"
"""The entry of a stored job's context which says that there are pins in it."""


def provider_of(link: Mapping[str, Any] | None) -> tuple[str | None, str | None]:
    """The deployment and the group that a link in a job's context comes from. A manual link has neither."""
    return (link.get("deployment_name"), link.get("instance_group")) if link else (None, None)


@frozen
class VmSpec:
    """Everything that a VM is created from, except its addresses."""

    stemcell: Stemcell
    cloud_properties: Mapping[str, Any] = field(repr=False)
    """The cloud properties of the AZ, the VM type and the VM extensions, merged."""
    env: Mapping[str, Any] = field(repr=False)
    networks: Mapping[str, Mapping[str, Any]] = field(repr=False)
    """The settings of each network as a CPI gets them, but for `ip`."""
    resources: Mapping[str, int] | None = None
    extension_keys: tuple[str, ...] = ()
    """The cloud properties that win over those which the cloud derives from `resources`."""
    cpi: str | None = None

    @cached_property
    def key(self) -> str:
        return digest([str(self.stemcell), self.cloud_properties, self.env, self.networks, self.resources, self.cpi])

    @cached_property
    def default_network(self) -> str:
        """The network whose address stands for the instance."""
        return default_network_among({name: network.get("default", ()) for name, network in self.networks.items()})

    @cached_property
    def dynamic_networks(self) -> tuple[str, ...]:
        return tuple(name for name, settings in self.networks.items() if settings["type"] == "dynamic")


@frozen
class PackageRef:
    """A compiled package."""

    name: str
    fingerprint: str
    key: str
    """A digest of the name and fingerprint of the package and of all that it depends on."""
    platform: str


@frozen
class InstalledJob:
    """A job as it is installed on the instances of a group."""

    spec: JobSpec = field(repr=False)
    context: Mapping[str, Any] = field(repr=False)
    """What the job's templates see on every instance of the group."""

    @property
    def name(self) -> str:
        return self.spec.name

    @cached_property
    def key(self) -> str:
        return digest([self.spec.fingerprint, self.context])

    @property
    def has_pins(self) -> bool:
        """Whether this is the stored form of a job that reads a config server's values. Its files are not stored."""
        return HAS_PINS in self.context


@frozen
class Software:
    """The jobs and packages of a group, complete enough to render them again without the manifest."""

    group: str
    jobs: tuple[InstalledJob, ...]
    """The jobs in the manifest's order, by which the agent numbers their monit files."""
    packages: tuple[PackageRef, ...]

    @cached_property
    def key(self) -> str:
        """A digest of what runs. It leaves out the order of the jobs, since that alone restarts nothing."""
        jobs = [job.key for job in self.jobs_by_name]
        return digest([self.group, jobs, [(p.key, p.platform) for p in self.packages]])

    @cached_property
    def stored_key(self) -> str:
        """The key that it is stored under, which also tells the order of the jobs."""
        names = [job.name for job in self.jobs]
        return self.key if names == sorted(names) else digest([self.key, names])

    def consumes_from(self, deployment: str, group: str) -> bool:
        """Whether one of its jobs has a link that this group provides."""
        links = chain.from_iterable(job.context["links"].values() for job in self.jobs)
        return any(provider_of(link) == (deployment, group) for link in links)

    @property
    def dns_domain_name(self) -> str:
        return str(self.jobs[0].context["dns_domain_name"]) if self.jobs else DEFAULT_DOMAIN

    @property
    def jobs_by_name(self) -> list[InstalledJob]:
        return sorted(self.jobs, key=lambda job: job.name)
