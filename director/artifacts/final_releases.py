"""Reads a final release from its repository: the manifest in `releases/`, and the archives in its blobstore."""

from pathlib import Path
from urllib.parse import quote

from director.artifacts.metadata import Metadata
from director.artifacts.opened import OpenedRelease
from director.artifacts.release_tarballs import unpack_release
from director.artifacts.source_files import pack_reproducibly
from director.artifacts.sources import Source, obtained
from planners.codes import Code
from planners.domain.catalog import Release
from planners.errors import DirectorError, errors_about
from planners.manifests.sources import ReleaseRef, choose_release

_LATEST = "latest"


def read_final_release(source: Source, wanted: ReleaseRef | None) -> OpenedRelease:
    """Opens the final release that is `wanted`, or else the newest, as `bosh upload-release` finds it in a folder."""
    root = source.path
    config = Metadata.read(root / "config/final.yml", f"{source.name}/config/final.yml")
    name = wanted.name if wanted else config.identifier("name" if "name" in config.values else "final_name")
    manifests = {
        path.stem.removeprefix(f"{name}-"): path
        for folder in (root / "releases", root / "releases" / name)
        for path in folder.glob("*.yml")
        if path.name.startswith(f"{name}-")
    }
    ref = wanted or ReleaseRef(name, _LATEST)
    try:
        version = choose_release(ref, [Release(name, version) for version in manifests]).version
    except DirectorError:
        cause = f"{source.name} has no final release {name}/{ref.version}"
        fix = f"name a version that is in its releases/{name}/, or build its default branch with 'version: create'"
        raise DirectorError(Code.ReleaseVersionNotFound, cause, fix, ref.at) from None
    manifest = Metadata.read(manifests[version], f"{source.name}/{manifests[version].relative_to(root)}")
    files = {
        f"{kind}/{entry.identifier('name')}.tgz": _archive(source, config.section("blobstore"), kind, entry)
        for kind in ("jobs", "packages")
        for entry in manifest.sections(kind)
    }
    archive = source.workspace / "release.tgz"
    pack_reproducibly(files | {"release.MF": manifests[version].resolve()}, archive)
    return unpack_release(Source(archive, source.name, source.workspace))


def _archive(source: Source, blobstore: Metadata, kind: str, entry: Metadata) -> Path:
    """The archive of a job or package, which `.final_builds` gives the id of. Unpacking checks its digest."""
    name = entry.identifier("name")
    path = f".final_builds/{kind}/{name}/index.yml"
    builds = Metadata.read(source.path / path, f"{source.name}/{path}").section("builds")
    blob_id = builds.section(entry.identifier("fingerprint")).identifier("blobstore_id")
    location = f"{_blobstore_location(blobstore)}/{blob_id}"
    with (
        errors_about(f"{source.name}, {kind}/{name}"),
        obtained(location, source.workspace, None, source.path, Code.ReleaseSha1DoesNotMatch, None) as found,
    ):
        return found.path


def _blobstore_location(blobstore: Metadata) -> str:
    """The folder of a local blobstore, or the URL at which anyone may read a bucket."""
    options, provider = blobstore.section("options"), blobstore.text("provider")
    if provider == "local":
        return f"file://{options.text('blobstore_path')}"
    if provider not in ("s3", "gcs"):
        cause, fix = f"a blobstore of the provider {provider!r} cannot be read", "use a tarball of the release"
        raise DirectorError(Code.NotSupported, cause, fix, blobstore.at("provider"))
    bucket = options.identifier("bucket_name")
    if provider == "gcs":
        return f"https://storage.googleapis.com/{bucket}"
    region, port, folder = (options.text(key, "") for key in ("region", "port", "folder_name"))
    host = options.text("host", f"s3.{region}.amazonaws.com" if region else "s3.amazonaws.com")
    scheme = "http" if options.values.get("use_ssl") is False else "https"
    return f"{scheme}://{host}{f':{port}' if port else ''}/{bucket}/{quote(folder)}".rstrip("/")
