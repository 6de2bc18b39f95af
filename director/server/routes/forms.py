"""How values that several routes share are written on the wire."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from director.operations.artifacts import StemcellInfo
from director.server.requests import ApiRequest, unsupported
from planners.codes import Code
from planners.domain.request import Request, Verb
from planners.errors import DirectorError
from planners.manifests.updates import read_pace


def time_text(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def name_and_version(text: str) -> dict[str, str]:
    name, _, version = text.partition("/")
    return {"name": name, "version": version}


def stemcell_documents(request: ApiRequest, stemcells: Sequence[StemcellInfo]) -> list[dict[str, Any]]:
    api_versions = {uploaded.cid: uploaded.api_version for uploaded in request.store.artifacts.stemcells()}
    is_visible = request.visible_deployments()
    return [
        {
            "id": number,
            "name": info.name,
            "operating_system": info.os,
            "version": info.version,
            "cid": info.cid,
            "cpi": info.cpi or "",
            "api_version": api_versions.get(info.cid),
            "deployments": [{"name": name} for name in info.deployments if is_visible(name)],
        }
        for number, info in enumerate(stemcells, 1)
    ]


def target_of(request: ApiRequest) -> str | None:
    """Reads the `GROUP` or `GROUP/ID` that the path names, or None for the whole deployment.

    In the path, `*` stands for every group, or for every instance of one.
    """
    group, which = request.path.get("group", "*"), request.path.get("id", "*")
    return None if group == "*" else group if which == "*" else f"{group}/{which}"


def request_of(request: ApiRequest, verb: Verb) -> Request:
    """Builds the planner's request from the path and the query.

    An option that cannot be honoured is refused, since going on without it would do something else.
    """
    skip_drain = request.query.get("skip_drain", "false")  # A deploy sends `*` or a list, and the others `true`.
    created_before = _created_before(request)
    if created_before is not None and verb not in (Verb.DEPLOY, Verb.RECREATE):
        raise unsupported(f"--vms-created-before for {verb}", "use it with 'recreate'")
    if (latest := request.flag("force_latest_variables")) and verb is not Verb.DEPLOY:
        raise unsupported(f"--force-latest-variables for {verb}", "run 'deploy --recreate --force-latest-variables'")
    canaries, most = read_pace(request.query.get("canaries") or None, request.query.get("max_in_flight") or None)
    return Request(
        verb,
        target_of(request),
        recreate=request.flag("recreate") or (verb is Verb.DEPLOY and created_before is not None),
        recreate_disks=request.flag("recreate_persistent_disks"),
        skip_drain=skip_drain in ("true", "*"),
        undrained=() if skip_drain in ("true", "*", "false") else tuple(filter(None, skip_drain.split(","))),
        force=request.flag("force"),
        force_latest_variables=latest,
        canaries=canaries,
        max_in_flight=most,
        vms_created_before=created_before,
    )


def _created_before(request: ApiRequest) -> float | None:
    if not (text := request.query.get("recreate_vms_created_before")):
        return None
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(text)).tzinfo:
            return moment.timestamp()
    cause = f"recreate_vms_created_before cannot be {text!r}"
    raise DirectorError(Code.BadUsage, cause, "give a time with its zone, such as 2026-01-31T12:00:00Z")
