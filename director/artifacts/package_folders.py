"""The packages of a release folder: which files each has, and how they become its source tarball."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from director.artifacts.archives import Tarball, extract, list_folder
from director.artifacts.metadata import Metadata
from director.artifacts.source_files import PACKAGING_SCRIPTS, fingerprint, pack_reproducibly
from director.system.checksums import ExpectedDigest
from planners.codes import Code
from planners.domain.catalog import PackageSpec
from planners.errors import DirectorError, Location
from planners.globs import Glob

_OUTPUT_LINES_SHOWN = 20


class PackageFolders:
    """Reads the packages of one release folder, finding their files in `src/`, `blobs/` and a local blobstore."""

    def __init__(self, root: Path, config: Metadata) -> None:
        self._root = root
        self._blobstore = config.section("blobstore")
        self._blobs = _read_if_present(root / "config/blobs.yml")

    def read(self, folder: Path) -> "PackageSource":
        if (folder / "spec.lock").is_file():
            return self._read_vendored(folder)
        for required in ("spec", "packaging"):
            if not (folder / required).is_file():
                raise _invalid(f"{folder} has no {required} file", "add one, or remove the folder")
        spec = Metadata.read(folder / "spec")
        name, dependencies = _name(spec, folder), spec.texts("dependencies")
        files = self._listed_files(spec)
        for script in PACKAGING_SCRIPTS:
            if script in files:
                raise _invalid(f"'files' must not include a file named {script!r}", "rename it", spec.at("files"))
            if (folder / script).is_file():
                files[script] = (folder / script).resolve()
        return _PackageFiles(PackageSpec(name, fingerprint(files, dependencies), dependencies), files, self._root)

    def _listed_files(self, spec: Metadata) -> dict[str, Path]:
        excluded = [Glob(pattern) for pattern in spec.texts("excluded_files")]
        files: dict[str, Path] = {}
        for pattern in spec.texts("files"):
            glob = Glob(pattern)
            present = glob.find(self._root / "blobs") | glob.find(self._root / "src")
            names = [*present, *filter(glob.matches, map(str, self._blobs.values))]
            if not names:
                fix = "add the files, or correct the pattern; all of a folder is FOLDER/**/*"
                raise _invalid(f"no file in src/ or blobs/ matches {pattern!r}", fix, spec.at("files"))
            for name in names:
                if name not in files and not any(each.matches(name) for each in excluded):
                    files[name] = present.get(name) or self._unsynced_blob(name)
        return files

    def _unsynced_blob(self, name: str) -> Path:
        entry = self._blobs.section(name)
        path = self._in_local_blobstore(entry.text("object_id", ""))
        if not path:
            cause = f"the blob {name!r} is not in blobs/"
            fix = f"run `bosh sync-blobs` in {self._root}, or put the file there"
            raise DirectorError(Code.PackageMissingSourceCode, cause, fix, self._blobs.at(name))
        ExpectedDigest.parse(entry.text("sha"), f"the blob {name!r}", Code.ReleaseSha1DoesNotMatch).verify(path)
        return path

    def _read_vendored(self, folder: Path) -> "PackageSource":
        lock = Metadata.read(folder / "spec.lock")
        spec = PackageSpec(_name(lock, folder), lock.identifier("fingerprint"), lock.texts("dependencies"))
        index = _read_if_present(self._root / ".final_builds/packages" / spec.name / "index.yml")
        build = index.section("builds").section(spec.fingerprint)
        digest = build.text("sha1", "")
        path = self._in_local_blobstore(build.text("blobstore_id", "")) or _file_in(Path("~/.bosh/cache"), digest)
        if not path:
            cause = f"the vendored package {spec.name!r} is neither in a local blobstore nor in ~/.bosh/cache"
            fix = "use a tarball from `bosh create-release --tarball`, which downloads it"
            raise DirectorError(Code.PackageMissingSourceCode, cause, fix, lock.at("fingerprint"))
        subject = f"the vendored package {spec.name!r}"
        return _VendoredPackage(spec, path, ExpectedDigest.parse(digest, subject, Code.ReleaseSha1DoesNotMatch))

    def _in_local_blobstore(self, blob_id: str) -> Path | None:
        if self._blobstore.text("provider", "") != "local":
            return None
        return _file_in(self._root / self._blobstore.section("options").text("blobstore_path", ""), blob_id)


@dataclass(frozen=True)
class _VendoredPackage:
    """A vendored package, whose source tarball exists already."""

    spec: PackageSpec
    path: Path
    digest: ExpectedDigest

    def build(self, archive: Path) -> Path:
        self.digest.verify(self.path)
        Tarball(self.path, self.digest.subject, Code.PackageInvalidArchive).check()
        return self.path


@dataclass(frozen=True)
class _PackageFiles:
    """A package whose source tarball is packed from its files, after its `pre_packaging` script if it has one."""

    spec: PackageSpec
    files: dict[str, Path]
    release_folder: Path

    def build(self, archive: Path) -> Path:
        pack_reproducibly(self.files, archive)
        if fingerprint(self.files, self.spec.dependencies) != self.spec.fingerprint:
            raise _invalid(f"the files of package {self.spec.name!r} changed during this run", "run it again")
        if "pre_packaging" in self.files:
            with tempfile.TemporaryDirectory(dir=archive.parent) as name:
                staging = Path(name)
                extract(archive, staging)
                self._pre_package(staging)
                pack_reproducibly(list_folder(staging), archive)
        return archive

    def _pre_package(self, staging: Path) -> None:
        script = self.files["pre_packaging"]
        result = subprocess.run(
            ["bash", script],
            cwd=staging,
            env={**os.environ, "BUILD_DIR": str(staging), "RELEASE_DIR": str(self.release_folder)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        if result.returncode:
            tail = "".join(f"\n  | {line}" for line in result.stdout.splitlines()[-_OUTPUT_LINES_SHOWN:])
            cause = f"pre_packaging of package {self.spec.name!r} failed with status {result.returncode}{tail}"
            raise _invalid(cause, "correct the script", Location(str(script)))
        (staging / "pre_packaging").unlink(missing_ok=True)


PackageSource = _VendoredPackage | _PackageFiles
"""A package of a release folder. Its `build` returns its source tarball, written to `archive` unless it exists."""


def _name(spec: Metadata, folder: Path) -> str:
    name = spec.identifier("name")
    if name != folder.name:
        raise _invalid(f"package {folder.name!r} is named {name!r} in its spec", "use one name", spec.at("name"))
    return name


def _read_if_present(path: Path) -> Metadata:
    return Metadata.read(path) if path.is_file() else Metadata({}, str(path))


def _file_in(folder: Path, name: str) -> Path | None:
    path = folder.expanduser() / name
    return path.resolve() if "/" not in name and path.is_file() else None


def _invalid(cause: str, fix: str, at: Location | None = None) -> DirectorError:
    return DirectorError(Code.ReleaseInvalidPackage, cause, fix, at)
