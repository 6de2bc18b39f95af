"""Routes for releases and stemcells."""

from itertools import groupby
from typing import Any

import msgspec
from starlette.responses import Response

from director.clouds.stemcells import is_needed
from director.operations import artifacts
from director.operations.uploads import permitted_source
from director.server.authorization import Access
from director.server.requests import ApiRequest, route
from director.server.routes.forms import stemcell_documents
from director.server.task_types.artifacts import Artifact, DeleteArtifact, Upload
from models.artifacts import JOB, PACKAGE
from models.blob import Blob
from planners.codes import Code
from planners.deployments.compilation import package_key
from planners.documents import load
from planners.errors import DirectorError


@route("GET", "/releases", Access.LIST_RELEASES, reads_all=True)
def list_releases(request: ApiRequest) -> list[dict[str, Any]]:
    store = request.store.artifacts
    dirty = {(found.name, found.version) for found in store.release_versions() if found.uncommitted_changes}

    def version(info: artifacts.ReleaseInfo) -> dict[str, Any]:
        release = store.release(info.name, info.version)
        return {
            "version": info.version,
            "commit_hash": info.commit_hash,
            "uncommitted_changes": (info.name, info.version) in dirty,
            "currently_deployed": bool(info.deployments),
            "job_names": sorted(release.jobs) if release else [],
        }

    return [
        {"name": name, "release_versions": [version(info) for info in infos][::-1]}
        for name, infos in groupby(artifacts.releases(request.workspace), key=lambda info: info.name)
    ]


@route("GET", "/releases/{name}", Access.LIST)
def inspect_release(request: ApiRequest) -> dict[str, Any]:
    store, name, version = request.store.artifacts, request.path["name"], request.query.get("version", "")
    release = store.release(name, version)
    if release is None:
        cause = f"there is no release {f'{name}/{version}'!r}"
        raise DirectorError(Code.ReleaseVersionNotFound, cause, "run 'bosh releases' to see them")
    jobs, sources, compiled = store.archives(JOB), store.archives(PACKAGE), store.compiled()
    keys = {name: package_key(release, name) for name in release.packages}
    listed = store.listed_digests()

    def file(blob: Blob | None) -> dict[str, str | None]:
        if blob is None:
            return {"blobstore_id": None, "sha1": None}
        return {"blobstore_id": blob.id, "sha1": listed.get(blob.id, blob.digest)}

    return {
        "jobs": [
            {
                "name": name,
                "fingerprint": job.fingerprint,
                **file(jobs.get((name, job.fingerprint))),
                "consumes": [{"name": k.name, "type": k.type, "optional": k.optional} for k in job.consumes],
                "provides": [{"name": link.name, "type": link.type} for link in job.provides],
            }
            for name, job in sorted(release.jobs.items())
        ],
        "packages": [
            {
                "name": name,
                "fingerprint": package.fingerprint,
                **file(sources.get((name, package.fingerprint))),
                "compiled_packages": [
                    {"stemcell": ref.platform, **file(blob)} for ref, blob in compiled.items() if ref.key == keys[name]
                ],
            }
            for name, package in sorted(release.packages.items())
        ],
    }


@route("POST", "/packages/matches", Access.UPLOAD_RELEASE)
def known_packages(request: ApiRequest) -> list[str]:
    """Lists the fingerprints of a release's packages that need not be uploaded again.

    The CLI leaves out every package with a listed fingerprint, so one is listed only if all such packages are whole.
    """
    manifest = load(request.text("release.MF"), "release.MF")
    entries = manifest.get("packages") if isinstance(manifest, dict) else None
    listed = {
        (str(entry.get("name")), str(entry.get("fingerprint")))
        for entry in (entries if isinstance(entries, list) else ())
        if isinstance(entry, dict)
    }
    archives, blobs = request.store.artifacts.archives(PACKAGE), request.workspace.blobs
    stored = {key for key in listed & archives.keys() if not blobs.fault_of(archives[key])}
    return sorted({fingerprint for _, fingerprint in listed} - {fingerprint for _, fingerprint in listed - stored})


@route("POST", "/packages/matches_compiled", Access.UPLOAD_RELEASE)
def known_compiled_packages(request: ApiRequest) -> list[str]:
    """Reports no compiled package as known, so that a compiled release is always uploaded whole.

    A fingerprint alone does not say what a package was compiled against.
    """
    return []


class _Remote(msgspec.Struct):
    location: str
    sha1: str | None = None


@route("POST", "/releases", Access.UPLOAD_RELEASE, takes_upload=True, what="release")
@route("POST", "/stemcells", Access.UPLOAD_STEMCELL, takes_upload=True, what="stemcell")
def upload(request: ApiRequest, what: Artifact) -> Response:
    fix, rebase = request.flag("fix"), request.flag("rebase")
    if request.upload:
        return request.submit(Upload(what=what, digest=request.query.get("sha1"), fix=fix, rebase=rebase))
    remote = request.json(_Remote)
    location = permitted_source(request.operator, remote.location)
    return request.submit(Upload(what=what, location=location, digest=remote.sha1, fix=fix, rebase=rebase))


@route("DELETE", "/releases/{name}", Access.ADMIN, what="release")
@route("DELETE", "/stemcells/{name}/{version}", Access.ADMIN, what="stemcell")
def delete(request: ApiRequest, what: Artifact) -> Response:
    version = request.path.get("version") or request.query.get("version") or None
    return request.submit(
        DeleteArtifact(what=what, name=request.path["name"], version=version, force=request.flag("force"))
    )


@route("GET", "/stemcells", Access.LIST, reads_all=True)
def list_stemcells(request: ApiRequest) -> list[dict[str, Any]]:
    return stemcell_documents(request, artifacts.stemcells(request.workspace))


class _Named(msgspec.Struct):
    name: str
    version: str


class _Offer(msgspec.Struct):
    stemcell: _Named


@route("POST", "/stemcell_uploads", Access.OFFER_STEMCELL)
def stemcell_is_needed(request: ApiRequest) -> dict[str, bool]:
    """Tells the CLI whether to upload a stemcell."""
    offered = request.json(_Offer).stemcell
    return {"needed": is_needed(request.workspace, offered.name, offered.version)}
