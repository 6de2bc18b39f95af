"""The jobs of an instance group or of an addon, up to the point where their links need the other groups."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.digests import digest
from planners.documents.tree import plain
from planners.domain.catalog import SCHEMA_FILE, JobSpec, ProvidedLink, Release
from planners.domain.desired import Job
from planners.errors import ProblemCollector, suggest
from planners.frozen import frozen
from planners.manifests.error_order import Stages
from planners.manifests.link_entries import (
    LinkRequest,
    read_consumes,
    read_definitions,
    read_provides,
    read_switched_off,
)
from planners.manifests.names import Table
from planners.manifests.properties import is_given, merge_properties, overlay, read_given, warn_of_undeclared
from planners.manifests.releases import Releases
from planners.manifests.sections import Section
from planners.manifests.sources import ReleaseRef
from planners.warning_codes import WarningCode

_KEYS = ("name", "release", "properties", "provides", "consumes", "custom_provider_definitions")


@frozen
class JobEntry:
    """An entry of a `jobs` list, before its spec is looked up."""

    section: Section
    name: str | None
    release: ReleaseRef | None


@frozen
class DraftJob:
    """A job with its properties merged, and the links that it asks for still unresolved."""

    job: Job
    requests: tuple[LinkRequest, ...]
    has_spec: bool


@dataclass
class JobList:
    """The jobs of a group or an addon that could be read."""

    drafts: list[DraftJob] = field(default_factory=list)
    is_complete: bool = True
    """False if a job, or a link that one provides, was lost to an error."""


def list_jobs(owner: Section, releases: Table[ReleaseRef], unlisted_code: Code, required: bool) -> Iterable[JobEntry]:
    for section in owner.sections("jobs", "job", required):
        section.allow(_KEYS)
        name, release = section.name(), section.word("release", required=True)
        yield JobEntry(section, name, releases.find(release, section, unlisted_code))


@frozen
class JobBinder:
    """Binds entries of `jobs` to the specs in their releases, and gives each job its properties."""

    releases: Releases
    stages: Stages

    def bind_all(self, owner: Section, entries: Iterable[JobEntry], outer: object, missing_code: Code) -> JobList:
        """Bind the jobs of a group or an addon, which is their `owner`.

        A job without `properties` of its own takes those of `owner`, laid over `outer`.
        """
        own = read_given(owner)
        inherited = outer if own is None else overlay(outer, own)
        jobs = JobList()
        inheritors = []
        for entry in entries:
            draft = self._bind(entry, inherited, missing_code)
            lost_links = entry.section.is_faulty("provides") or entry.section.is_faulty("custom_provider_definitions")
            jobs.is_complete &= draft is not None and not lost_links
            if draft:
                jobs.drafts.append(draft)
            if draft and "properties" not in entry.section:
                inheritors.append(draft)
        jobs.is_complete &= not owner.is_faulty("jobs")
        if jobs.is_complete and all(job.has_spec for job in inheritors):
            warn_of_undeclared(owner, (name for job in inheritors for name in job.job.spec.properties))
        return jobs

    def _bind(self, entry: JobEntry, inherited: object, missing_code: Code) -> DraftJob | None:
        section = entry.section
        release = self.releases.use(entry.release) if entry.release else None
        spec = self._spec(section, release, entry.name, missing_code) if release and entry.name else None
        own = read_given(section)
        if release is None or spec is None:
            return None
        given = inherited if own is None else own
        has_spec = spec.name in release.jobs
        definitions = read_definitions(section, spec, release.name)
        provides = read_provides(section, definitions, has_spec)
        requests = read_consumes(section, spec, has_spec)
        if spec.has_schema and self.releases.offline:
            section.warn(
                WarningCode.SCHEMA_UNCHECKED,
                "name",
                f"offline, its properties are not checked against its {SCHEMA_FILE}",
            )
        if has_spec:
            declared = _declared(section, spec, definitions, given)
            properties = merge_properties(declared, given, section.reporting_to(self.stages.jobs))
            warn_of_undeclared(section, declared)
        else:
            properties = plain(given) if isinstance(given, dict) else {}
        exported_from = self.releases.exported_from(release)
        job = Job(release, spec, properties, provides=provides, at=section.start, exported_from=exported_from)
        return DraftJob(replace(job, switched_off=read_switched_off(section, definitions)), requests, has_spec)

    def _spec(self, section: Section, release: Release, name: str, missing_code: Code) -> JobSpec | None:
        if name in release.jobs:
            with section.problems.collecting():
                return release.jobs[name]
            return None
        if not self.releases.is_stand_in(release):
            if not self.releases.offline:
                fix = suggest(name, release.jobs, "check the release's name and version")
                section.reject("name", missing_code, f"release {release} has no such job", fix)
                return None
            text = f"job {release.name}/{name} has no spec, so its properties and links are unchecked"
            section.problems.warn(
                WarningCode.MISSING_JOB_SPEC,
                f"{text}; {suggest(name, release.jobs, 'add its spec')}",
                section.at("name"),
            )
        return JobSpec(name, digest([release.name, release.version, name]))


def _declared(section: Section, spec: JobSpec, links: list[ProvidedLink], given: object) -> Mapping[str, Any]:
    """The properties that a job has, with their defaults.

    A link may pass on a property that the spec does not declare, if the manifest sets it.
    """
    passed_on: dict[str, None] = {}
    for link in links:
        for name in link.properties:
            if name in spec.properties:
                continue
            if is_given(given, name):
                passed_on[name] = None
            elif not section.is_faulty("properties"):
                cause = f"link {link.name!r} passes on the property {name!r}, which the job's spec does not declare"
                fix, in_bosh = suggest(name, spec.properties, "set it"), BoshError.UNDECLARED_LINK_PROPERTY
                section.error(Code.DirectorError, cause, fix, section.start, in_bosh.of(name=name, job=spec.name))
    return {**spec.properties, **passed_on}


def check_packages(label: str, jobs: Iterable[Job], offline: bool, problems: ProblemCollector) -> None:
    """Check that no two jobs of a group need different packages of the same name.

    A VM has one folder for each package name, so jobs of different releases must mean the same by it.
    """
    users: dict[str, Job] = {}
    for job in jobs:
        for name in job.spec.packages:
            first = users.setdefault(name, job)
            with problems.collecting():
                if first.release is job.release or not _differs(name, first.release, job.release):
                    continue
                pair = f"jobs {first.release.name}/{first.name} and {job.release.name}/{job.name}"
                if offline:
                    problems.warn(
                        WarningCode.MISSING_PACKAGE_SPEC,
                        f"{label}: {pair} each bring a package {name!r}, and the two may differ",
                        job.at,
                    )
                else:
                    cause = f"{label}: {pair} need different packages that are both named {name!r}"
                    fix = "put the jobs in different groups, or use releases that share the package"
                    in_bosh = BoshError.PACKAGE_COLLISION.of(
                        group=label, first=_need(first, name), second=_need(job, name)
                    )
                    problems.error(Code.JobPackageCollision, cause, fix, job.at, in_bosh)


def _need(job: Job, package: str) -> str:
    fingerprint = job.release.packages[package].fingerprint
    return BoshError.PACKAGE_NEED.of(release=job.release.name, job=job.name, name=package, fingerprint=fingerprint)[0]


def _differs(package: str, *releases: Release) -> bool:
    specs = [release.packages[package] for release in releases if package in release.packages]
    return len({(spec.fingerprint, frozenset(spec.dependencies)) for spec in specs}) > 1
