"""Works out exactly what each instance should run, rendering templates only where their inputs changed."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

from planners.digests import as_json, digest
from planners.dns.names import instance_name, long_query
from planners.dns.naming import Naming
from planners.domain.desired import DiskSpec, Group
from planners.domain.rendering import DNS, TYPED_PATHS, Renderer, RenderRequest, typed_paths
from planners.domain.specs import InstalledJob, PackageRef, Software
from planners.domain.state import Instance, InstanceSpec, PendingAction
from planners.errors import DirectorError
from planners.frozen import replace
from planners.instances.links import Links
from planners.instances.network_planner import ReservedInstance
from planners.instances.unresolved_names import RenderedNames, unresolved_links

_UNKNOWN_ADDRESS = dict.fromkeys(("ip", "netmask", "gateway"), "127.0.0.1")
"""What templates see on a dynamic network until the cloud has chosen; they are rendered again after that."""


def software_of(
    naming: Naming, group: Group, packages: tuple[PackageRef, ...], links: Links, wait_handles: Mapping[str, Any]
) -> Software:
    jobs = group.jobs
    # Templates see the jobs by name, so that reordering them changes no file.
    listed = [{"name": job.name, "version": job.spec.fingerprint} for job in sorted(jobs, key=lambda job: job.name)]
    common = {
        "deployment": naming.deployment,
        "name": group.name,
        "job": {"name": group.name, "templates": listed},
        "persistent_disk": group.disk.size_mb if group.disk else 0,
        "dns_domain_name": naming.domain,
        "wait_handles": wait_handles,
    }
    contexts = (
        common
        | {
            "release": {"name": job.release.name, "version": job.release.version},
            "properties": as_json(job.properties),
            "links": {name: links.content(link) for name, link in job.consumes.items()},
        }
        | ({TYPED_PATHS: paths} if (paths := list(typed_paths(job.properties))) else {})
        | ({DNS: dns} if (dns := naming.of_job(group, job)) else {})
        for job in jobs
    )
    installed = tuple(InstalledJob(job.spec, context) for job, context in zip(jobs, contexts, strict=True))
    return Software(group.name, installed, packages)


def template_view(deployment: str, instance: Instance, spec: InstanceSpec) -> dict[str, Any]:
    """The part of a template's `spec` that differs between the instances of a group."""
    index, bootstrap, az = spec.slot
    software, networks = spec.software, {}
    for name, settings in spec.vm.networks.items():
        address = {"ip": spec.ips[name]} if name in spec.ips else _UNKNOWN_ADDRESS | dict(spec.assigned.get(name, {}))
        record = instance_name(long_query(software.group, name, deployment, software.dns_domain_name), str(index), None)
        networks[name] = {**settings, **address, "dns_record_name": record}
    default = spec.vm.default_network
    query = software.jobs[0].context.get(DNS, {}).get("query") if software.jobs else None
    if default not in spec.ips and not query and _stays_on_vm_of_format_1(instance, spec):  # It has run with that name.
        query = long_query(software.group, default, deployment, software.dns_domain_name)
    return {
        "id": instance.id,
        "index": index,
        "az": az,
        "bootstrap": bootstrap,
        "ip": networks[default]["ip"],
        "address": instance_name(query, instance.id, instance.dns_id) if query else networks[default]["ip"],
        "networks": networks,
    }


def _stays_on_vm_of_format_1(instance: Instance, spec: InstanceSpec) -> bool:
    vm, is_recreated = instance.vm, PendingAction.RECREATE in instance.pending_actions
    return vm is not None and vm.is_from_format_1 and vm.spec.key == spec.vm.key and not is_recreated


def with_assigned(deployment: str, instance: Instance, spec: InstanceSpec, render: Renderer) -> InstanceSpec:
    """The spec rendered with the addresses that the cloud chose for the instance's VM, if it was not already."""
    if instance.vm is None or instance.vm.assigned == spec.assigned:
        return spec
    spec = replace(spec, assigned=instance.vm.assigned)
    view = template_view(deployment, instance, spec)
    results = render([RenderRequest(job.spec, job.context, [view]) for job in spec.software.jobs])
    return replace(spec, rendered=tuple(digests[0] for digests in results))


class InstanceSpecBuilder:
    """Collects the instances of a deployment, so that all their templates are rendered in one batch."""

    def __init__(self, deployment: str) -> None:
        self._deployment = deployment
        self._specs: dict[str, InstanceSpec] = {}
        self._instances: dict[str, Instance] = {}
        self._rendered: dict[str, list[str]] = {}
        self._stale: list[tuple[InstalledJob, int, Group, list[str]]] = []

    def add(self, group: Group, software: Software, members: Sequence[ReservedInstance], ruby: str | None) -> None:
        """Adds a group's instances. Without a version of `ruby`, each keeps the one that rendered it last."""
        disk = group.disk and DiskSpec(group.disk.size_mb, as_json(group.disk.cloud_properties))
        named = {name: DiskSpec(d.size_mb, as_json(d.cloud_properties)) for name, d in group.named_disks.items()}
        stale: list[list[str]] = [[] for _ in software.jobs]
        for member in members:
            if member.vm is None:
                continue
            instance = member.instance
            slot = instance.index, instance.bootstrap, instance.az
            assigned = instance.vm.assigned if instance.vm and member.vm.dynamic_networks else {}
            version = ruby or (instance.applied.ruby if instance.applied else None)
            spec = InstanceSpec(member.vm, instance.reserved, software, slot, disk, (), assigned, version, named)
            known = _still_valid(instance.applied, spec)
            rendered = [known.get(job.key, "") for job in software.jobs]
            self._specs[instance.id], self._rendered[instance.id] = spec, rendered
            self._instances[instance.id] = instance
            for position, known_digest in enumerate(rendered):
                if not known_digest:
                    stale[position].append(instance.id)
        for position, (job, ids) in enumerate(zip(software.jobs, stale, strict=True)):
            if ids:
                self._stale.append((job, position, group, ids))

    def render(self, renderer: Renderer | None, names: RenderedNames | None = None) -> dict[str, InstanceSpec]:
        """Render the templates whose inputs changed, and return each instance's spec by its id.

        Without a renderer, whatever a template could read is taken to change its text.
        """
        wanted = {instance_id for *_, ids in self._stale for instance_id in ids}
        views = {id: template_view(self._deployment, self._instances[id], self._specs[id]) for id in wanted}
        if renderer is None:
            results = [[digest([job.key, views[id]]) for id in ids] for job, _, _, ids in self._stale]
        else:
            requests = [
                RenderRequest(j.spec, j.context, [views[id] for id in ids], group.jobs[position].at, checks_schema=True)
                for j, position, group, ids in self._stale
            ]
            results = renderer(requests) if requests else []
            for (job, _, group, _), digests in zip(self._stale, results, strict=True):
                if names:
                    had = cache(partial(self._unresolved_before, renderer, group.name, job.name))
                    names.check(group, job, cache(partial(renderer.texts, digests)), had)
        for (_, position, _, ids), digests in zip(self._stale, results, strict=True):
            for instance_id, result in zip(ids, digests, strict=True):
                self._rendered[instance_id][position] = result
        return {id: replace(spec, rendered=tuple(self._rendered[id])) for id, spec in self._specs.items()}

    def _unresolved_before(self, renderer: Renderer, group: str, job_name: str) -> set[str]:
        """Returns the links whose names, which nothing resolves, a job already has in its files on this group."""
        ran = {
            job.key: (job, instance, instance.applied)
            for instance in self._instances.values()
            if instance.group == group and instance.applied
            for job in instance.applied.software.jobs
            if job.name == job_name
        }
        links: set[str] = set()
        for job, instance, applied in ran.values():
            with suppress(DirectorError):
                view = template_view(self._deployment, instance, applied)
                [digests] = renderer([RenderRequest(job.spec, job.context, [view])])
                links.update(unresolved_links(job, partial(renderer.texts, digests)))
        return links


def _still_valid(old: InstanceSpec | None, new: InstanceSpec) -> dict[str, str]:
    """The digest of each job's files by the job's key, if the instance's own part of the inputs is unchanged."""
    if old is None or (old.slot, old.ips, old.assigned, old.vm.key) != (new.slot, new.ips, new.assigned, new.vm.key):
        return {}
    if old.ruby != new.ruby:
        return {}
    return {job.key: rendered for job, rendered in zip(old.software.jobs, old.rendered, strict=True)}
