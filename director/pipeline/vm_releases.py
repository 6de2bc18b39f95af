"""Keeps a release that was written for a VM off local VMs without a sandbox, where its scripts would act on the host.

Such a release is known by its need for the real /var/vcap. One that was written with this cloud in mind finds that
folder through $VCAP_ROOT.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from director.artifacts.archives import Tarball
from director.artifacts.jobs import read_job_files, template_paths
from director.artifacts.opened import OpenedRelease
from director.clouds.local import sandbox
from director.clouds.local.machine import Machine
from director.vm_agent.layout import ROOT_VARIABLE, STANDARD_ROOT
from director.workspace import Workspace
from models.artifacts import JOB, PACKAGE
from planners.codes import Code
from planners.domain.catalog import JobSpec, Release
from planners.domain.change import Change, VmChange
from planners.domain.plan import Plan
from planners.domain.specs import PackageRef
from planners.errors import DirectorError

_NEW_VM = (VmChange.CREATE, VmChange.REPLACE, VmChange.SWAP)
_COMMENT_LINE = re.compile(rb"^[ \t]*#(?![!{]).*", re.MULTILINE)
_NAMES_STANDARD_ROOT = re.compile(rf"{STANDARD_ROOT}\b".encode())

_Files = Mapping[str, bytes]


def refuse_vm_releases(workspace: Workspace, plan: Plan, opened: Sequence[OpenedRelease]) -> None:
    """Raises if the plan would compile or start such a release outside a sandbox. `opened` are not stored yet."""
    starting = [change for change in plan.changes if change.spec and (change.starts or change.vm in _NEW_VM)]
    if not (starting or plan.builds):
        return
    obstacle = sandbox.why_unavailable(workspace.path.resolve())
    exposed = [change for change in starting if _is_exposed(workspace, change, obstacle)]
    packages = [build.package for build in plan.builds] if obstacle else []
    if finding := next(_problems(_Sources(workspace, opened), plan, exposed, packages), None):
        containers = "use `--cloud container`" + ("" if workspace.store.is_blank else " with a new --state folder")
        if obstacle:
            fix = f"{containers}, or install a working bubblewrap"
        else:
            obstacle = f"the VM of {exposed[0].name} was started without bubblewrap"
            fix = f"deploy with --recreate, or {containers}"
        cause = f"{finding}, so it was written for a VM; its scripts would run on this host itself, because {obstacle}"
        raise DirectorError(Code.NotSupported, cause, fix)


def _is_exposed(workspace: Workspace, change: Change, obstacle: str | None) -> bool:
    """Returns whether the instance's jobs would run on a VM without a sandbox."""
    vm = change.instance.vm
    if change.vm in _NEW_VM or vm is None or vm.cid is None:
        return obstacle is not None
    machine = Machine(workspace.path / "local" / "vms" / vm.cid)
    return machine.folder.exists() and not machine.has_var_vcap()


def _problems(
    sources: "_Sources", plan: Plan, exposed: Sequence[Change], packages: Sequence[PackageRef]
) -> Iterator[str]:
    """Yields, in words, each sign that the jobs of `exposed` or the packages were written for a VM."""
    jobs = {
        (job.name, job.spec.fingerprint): job.spec
        for change in exposed
        if change.spec
        for job in change.spec.software.jobs
    }
    releases = [release for part in plan.root.walk() if part.source for release in part.source.releases]
    for job in jobs.values():
        if path := _needs_standard_root(sources.of_job(job)):
            owner = next((f" of release {release.name!r}" for release in releases if _has_job(release, job)), "")
            yield f"job {job.name!r}{owner} names {STANDARD_ROOT} in {path}"
    for package in packages:
        if path := _needs_standard_root(sources.of_package(package)):
            yield f"package {package.name!r} names {STANDARD_ROOT} in {path}"
    for release in releases:  # A job that only changes /etc shows its kind by the company that it keeps.
        if any(_has_job(release, job) for job in jobs.values()):
            contents = {name: sources.of_job(job) for name, job in release.jobs.items()}
            if not any(map(_uses_variable, contents.values())):
                for name in (name for name, files in contents.items() if _needs_standard_root(files)):
                    yield f"release {release.name!r} names {STANDARD_ROOT} in its job {name!r}"


def _has_job(release: Release, job: JobSpec) -> bool:
    return job.name in release.jobs and release.jobs[job.name].fingerprint == job.fingerprint


def _uses_variable(files: _Files) -> bool:
    return any(ROOT_VARIABLE.encode() in text for text in files.values())


def _needs_standard_root(files: _Files) -> str | None:
    """Returns the first file of a job or package that names /var/vcap, unless one of them uses the variable."""
    if _uses_variable(files):
        return None
    return next((path for path, text in sorted(files.items()) if _NAMES_STANDARD_ROOT.search(text)), None)


class _Sources:
    """Reads the files of jobs and packages that tell what they were written for, without their comment lines."""

    def __init__(self, workspace: Workspace, opened: Sequence[OpenedRelease]) -> None:
        self._workspace = workspace
        self._opened = opened

    def of_job(self, job: JobSpec) -> _Files:
        """Returns the templates and the defaults of properties. The agent itself maps the paths in `monit` files."""
        incoming = (each.jobs[job.name] for each in self._opened if _has_job(each.release, job))
        archive = self._stored[JOB].get((job.name, job.fingerprint)) or next(incoming)
        files = read_job_files(archive, f"the archive of job {job.name!r}")
        paths = [path for destination, path in template_paths(job).items() if not destination.endswith("monit")]
        return _without_comments({path: files[path] for path in paths} | {"spec": ascii(job.properties).encode()})

    def of_package(self, package: PackageRef) -> _Files:
        """Returns the packaging script and the shell scripts among the sources."""
        incoming = (
            each.packages[package.name]
            for each in self._opened
            if (spec := each.release.packages.get(package.name)) and spec.fingerprint == package.fingerprint
        )
        archive = self._stored[PACKAGE].get((package.name, package.fingerprint)) or next(incoming)
        tarball = Tarball(archive, f"the archive of package {package.name!r}", Code.PackageInvalidArchive)
        return _without_comments(tarball.read(lambda name: name == "packaging" or name.endswith(".sh")))

    @cached_property
    def _stored(self) -> dict[str, dict[tuple[str, str], Path]]:
        artifacts, blobs = self._workspace.store.artifacts, self._workspace.blobs
        return {
            kind: {key: blobs.path(blob.id) for key, blob in artifacts.archives(kind).items()}
            for kind in (JOB, PACKAGE)
        }


def _without_comments(files: _Files) -> _Files:
    return {path: _COMMENT_LINE.sub(b"", text) for path, text in files.items()}
