"""Puts packages and rendered jobs in place. Each is unpacked aside first, so that it appears whole."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from director.artifacts.archives import extract, list_folder
from director.system import files
from director.vm_agent import relocation
from director.vm_agent.blob_access import BlobAccess
from director.vm_agent.errors import RequestError
from director.vm_agent.platform import Platform
from director.vm_agent.specs import Spec, job_names, packages_of, templates_of
from models.blob import Blob


class Installer:
    """Installs the packages and jobs of an apply spec, and skips those whose digest is installed already."""

    def __init__(self, platform: Platform, blobs: BlobAccess) -> None:
        self._platform = platform
        self._layout = layout = platform.layout
        self._blobs = blobs
        self._staging = layout.bosh / "staged"
        self._record = layout.bosh / "installed.json"
        self._installed: dict[str, str] = files.read_json(self._record, {})
        """The digest of the blob in each folder, by the folder's path below the VM's root."""

    def prepare(self, spec: Spec) -> Path:
        """Unpack what `install` will need, changing nothing in use. Returns the folder that has the spec's jobs."""
        for name, blob in packages_of(spec).items():
            self._stage(f"packages/{name}", blob)
        templates = templates_of(spec)
        jobs = self._stage("jobs", templates) if templates else self._layout.scratch
        for job in job_names(spec):
            if not (jobs / job).is_dir():
                raise RequestError(f"the rendered templates lack the job {job!r}")
            if jobs != self._layout.jobs:
                _finish_job(jobs / job)
        return jobs

    def install(self, spec: Spec) -> None:
        """Make a prepared spec's jobs and packages the only ones."""
        if templates := templates_of(spec):
            self._install("jobs", templates)
        else:
            self._uninstall("jobs")
        self.install_packages(packages_of(spec))
        for job in job_names(spec):
            for parent in (self._layout.logs, self._layout.run, self._layout.data):
                (parent / job).mkdir(parents=True, exist_ok=True)

    def install_packages(self, packages: Mapping[str, Blob]) -> None:
        """Make these the only packages."""
        for path in self._layout.packages.iterdir():
            if path.name not in packages:
                self._uninstall(f"packages/{path.name}")
        for name, blob in packages.items():
            self._install(f"packages/{name}", blob)
        files.remove(self._staging)

    def _stage(self, place: str, blob: Blob) -> Path:
        """The folder with the blob's files, which is `place` itself if they are installed already."""
        if self._installed.get(place) == blob.digest and (self._layout.root / place).is_dir():
            return self._layout.root / place
        staged = self._staging / hashlib.sha256(f"{place} {blob.digest}".encode()).hexdigest()
        if not staged.exists():
            partial = files.fresh_folder(self._staging / "partial")
            extract(self._blobs.fetch(blob), partial)
            relocation.relocate(partial, self._layout.root)
            partial.rename(staged)
        return staged

    def _install(self, place: str, blob: Blob) -> None:
        staged, target = self._stage(place, blob), self._layout.root / place
        if staged != target:
            self._uninstall(place)
            staged.rename(target)
            self._platform.lay_out(target, staged.name)
            self._installed[place] = blob.digest
            files.write_json(self._record, self._installed)

    def _uninstall(self, place: str) -> None:
        if self._installed.pop(place, None):
            files.write_json(self._record, self._installed)
        self._platform.remove(self._layout.root / place)


def _finish_job(job: Path) -> None:
    """Add what a rendered archive does not carry: executable scripts, and the job's way to its packages."""
    for name, path in list_folder(job).items():
        if name.startswith("bin/") and not path.is_symlink():
            path.chmod(0o755)
    link = job / "packages"
    if not (link.is_symlink() or link.exists()):
        link.symlink_to("../../packages")
