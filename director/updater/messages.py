"""The bodies of the larger messages to an agent."""

from collections.abc import Mapping, Sequence
from typing import Any

from models.blob import Blob
from planners.digests import digest
from planners.domain.disks import Disk
from planners.domain.settings import Settings
from planners.domain.specs import PackageRef
from planners.domain.state import InstanceSpec
from planners.domain.vms import Vm


def network_settings(of: Vm | InstanceSpec) -> dict[str, Any]:
    spec = of.spec if isinstance(of, Vm) else of.vm
    return {
        name: {**settings, "ip": of.ips[name]} if name in of.ips else {**settings, **of.assigned.get(name, {})}
        for name, settings in spec.networks.items()
    }


def settings_message(settings: Settings, named_disks: Sequence[Disk]) -> dict[str, Any]:
    """Builds the body of `update_settings`. An agent takes each such message for the whole truth."""
    associations = [{"name": disk.name, "cid": disk.cid} for disk in named_disks]
    return {"trusted_certs": settings.trusted_certs, "disk_associations": associations}


def identity_spec(deployment: str, group: str, index: int, instance_id: str, vm: Vm) -> dict[str, Any]:
    """Builds the first apply spec of a new VM. It has no `configuration_hash`, so the agent installs nothing."""
    return {
        "deployment": deployment,
        "job": {"name": group},
        "index": index,
        "id": instance_id,
        "networks": network_settings(vm),
    }


def package_version(package: PackageRef) -> str:
    """Returns `FINGERPRINT.BUILD`. The build number comes from the dependencies, so it changes when they do."""
    return f"{package.fingerprint}.{int(package.key[:6], 16)}"


def package_spec(package: PackageRef, blob: Blob) -> dict[str, str]:
    return {"name": package.name, "version": package_version(package), "sha1": blob.digest, "blobstore_id": blob.id}


def apply_spec(
    deployment: str, instance_id: str, spec: InstanceSpec, compiled: Mapping[PackageRef, Blob], archive: Blob | None
) -> dict[str, Any]:
    """Builds the body of the agent's `prepare` and `apply` messages.

    Job properties and links never reach the agent; only their rendered files do, in `archive`.
    """
    software = spec.software
    index, _, az = spec.slot
    templates = [{"name": job.name, "version": job.spec.fingerprint} for job in software.jobs]
    first = {"template": templates[0]["name"], "version": templates[0]["version"]} if templates else {}
    message = {
        "deployment": deployment,
        "name": software.group,
        "index": index,
        "id": instance_id,
        "az": az,
        "job": {"name": software.group, "templates": templates, **first},
        "networks": network_settings(spec),
        "packages": {package.name: package_spec(package, compiled[package]) for package in software.packages},
        "dns_domain_name": software.dns_domain_name,
        "persistent_disk": spec.disk.size_mb if spec.disk else 0,
        "configuration_hash": digest(spec.rendered_by_name),
    }
    if archive:
        message["rendered_templates_archive"] = {"blobstore_id": archive.id, "sha1": archive.digest}
    return message
