"""The parts of an apply spec that the agent acts on."""

from collections.abc import Mapping
from typing import Any

from director.vm_agent.layout import file_name
from models.blob import Blob

Spec = Mapping[str, Any]

EMPTY_SPEC: Spec = {
    "deployment": "",
    "name": "",
    "index": None,
    "id": "",
    "az": "",
    "job": {"name": None, "templates": None},
    "packages": {},
    "networks": {},
    "persistent_disk": 0,
    "configuration_hash": "",
    "rendered_templates_archive": None,
}


def job_names(spec: Spec) -> list[str]:
    return [file_name(job["name"], "job") for job in (spec.get("job") or {}).get("templates") or ()]


def packages_of(spec: Spec) -> dict[str, Blob]:
    return package_blobs(spec.get("packages"))


def package_blobs(packages: Mapping[str, Any] | None) -> dict[str, Blob]:
    return {file_name(name, "package"): _blob(package) for name, package in (packages or {}).items()}


def templates_of(spec: Spec) -> Blob | None:
    archive = spec.get("rendered_templates_archive")
    return _blob(archive) if archive else None


def _blob(reference: Mapping[str, str]) -> Blob:
    return Blob(reference["blobstore_id"], reference["sha1"])
