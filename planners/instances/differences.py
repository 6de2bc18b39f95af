"""Says how what an instance has differs from what it should have. No text here shows a property's value."""

from collections.abc import Iterator, Mapping
from typing import Any

from planners.digests import digest
from planners.domain.desired import DiskSpec
from planners.domain.plan import PropertyChange
from planners.domain.specs import InstalledJob, Software
from planners.domain.state import InstanceSpec
from planners.wording import listed

_OTHER_INPUTS = {
    "dns": "its DNS names",
    "dns_domain_name": "the DNS domain",
    "release": "its release",
    "persistent_disk": "its disk size",
    "job": "the jobs beside it",
}


def disk_differences(old: DiskSpec, new: DiskSpec) -> list[str]:
    reasons = [f"disk size {old.size_mb} MB -> {new.size_mb} MB"] if old.size_mb != new.size_mb else []
    return reasons + key_changes("disk cloud properties", old.cloud_properties, new.cloud_properties)


def key_changes(what: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Returns one reason that names the keys in which two mappings differ, or none if they are equal."""
    keys = _changed_keys(old, new)
    return [f"{what} changed: {listed(keys)}"] if keys else []


class SoftwareDifferences:
    """Compares instance specs, and remembers what holds for a whole group, since a group may have thousands."""

    def __init__(self) -> None:
        self._structural: dict[tuple[str, str], list[str]] = {}
        self._causes: dict[tuple[str, str], list[str]] = {}
        self.properties: list[PropertyChange] = []

    def between(self, old: InstanceSpec, new: InstanceSpec) -> list[str]:
        """The reasons for a restart. Properties, links, index and bootstrap count only through rendered text."""
        if old.software.key == new.software.key and old.rendered == new.rendered:
            return []
        pair = old.software.key, new.software.key
        if pair not in self._structural:
            self._structural[pair] = list(_structural_differences(old.software, new.software))
        reasons = list(self._structural[pair])
        had = {job.name: (job, rendered) for job, rendered in zip(old.software.jobs, old.rendered, strict=True)}
        for job, rendered in zip(new.software.jobs, new.rendered, strict=True):
            old_job, old_rendered = had.get(job.name, (job, rendered))
            if old_rendered != rendered and old_job.spec.fingerprint == job.spec.fingerprint:
                causes = [*self._input_changes(new.software.group, old_job, job), *_slot_changes(old, new)]
                causes = [*_ruby_changes(old, new, job, bool(causes)), *causes]
                reasons.append(f"job {job.name!r} renders differently: {listed(causes) or 'its settings changed'}")
        return reasons

    def _input_changes(self, group: str, old: InstalledJob, new: InstalledJob) -> list[str]:
        if (old.key, new.key) not in self._causes:
            changes = list(_property_changes(group, old, new))
            self.properties += changes
            links = _changed_keys(old.context["links"], new.context["links"])
            handles = _changed_keys(old.context["wait_handles"], new.context["wait_handles"])
            self._causes[old.key, new.key] = [
                *(f"property {change.name!r}" for change in changes),
                *(f"link {name!r}" for name in links),
                *(f"wait handle {name!r}" for name in handles),
                *(text for key, text in _OTHER_INPUTS.items() if old.context.get(key) != new.context.get(key)),
            ]
        return self._causes[old.key, new.key]


def _structural_differences(old: Software, new: Software) -> Iterator[str]:
    if old.group != new.group:
        yield f"migrated from group {old.group!r}"
    jobs = [{job.name: job.spec.fingerprint for job in software.jobs} for software in (old, new)]
    packages = [{package.name: (package.key, package.platform) for package in s.packages} for s in (old, new)]
    yield from _additions_and_removals("job", *jobs)
    yield from _additions_and_removals("package", *packages)


def _additions_and_removals(noun: str, old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[str]:
    by_verb = {
        "added": [name for name in new if name not in old],
        "removed": [name for name in old if name not in new],
        "changed": [name for name in new if name in old and old[name] != new[name]],
    }
    for verb, names in by_verb.items():
        if names:
            yield f"{noun}{'s' * (len(names) > 1)} {listed([repr(name) for name in names])} {verb}"


def _slot_changes(old: InstanceSpec, new: InstanceSpec) -> Iterator[str]:
    for name, before, after in zip(("its index", "its bootstrap flag", "its AZ"), old.slot, new.slot, strict=True):
        if before != after:
            yield name
    if old.ips != new.ips:
        yield "its address"


def _ruby_changes(old: InstanceSpec, new: InstanceSpec, job: InstalledJob, has_other_causes: bool) -> Iterator[str]:
    is_jinja = job.spec.templates and all(source.endswith(".j2") for source in job.spec.templates)
    if old.ruby == new.ruby or (is_jinja and has_other_causes):
        return
    if old.ruby:
        yield f"Ruby {old.ruby} -> {new.ruby}"
    elif not has_other_causes:
        yield f"Ruby {new.ruby} may not be the version that rendered it last"


def _property_changes(group: str, old: InstalledJob, new: InstalledJob) -> Iterator[PropertyChange]:
    before, after = old.context["properties"], new.context["properties"]
    for name in new.spec.properties or _changed_keys(before, after):
        values = property_at(before, name), property_at(after, name)
        if digest(values[0]) != digest(values[1]):
            yield PropertyChange(group, new.name, name, *values)


def property_at(properties: Any, dotted_name: str) -> Any:
    for key in dotted_name.split("."):
        properties = properties.get(key) if isinstance(properties, Mapping) else None
    return properties


def _changed_keys(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    if not old and not new:
        return []
    both = old.keys() & new.keys()
    return sorted(str(key) for key in {*old, *new} if key not in both or digest(old[key]) != digest(new[key]))
