"""Routes about the director as a whole."""

from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from starlette.responses import Response

from director.operations.credentials.certificates import own_certificates
from director.operations.repair import resurrection
from director.server.authorization import Access
from director.server.requests import ApiRequest, route, whole_number
from models.tasks import Event
from planners.codes import Code
from planners.domain.settings import Settings
from planners.errors import DirectorError

_EVENT_FILTERS = ("deployment", "instance", "user", "action", "object_type", "object_name")
_version = cache(version)


@route("GET", "/info", Access.ANYONE)
def info(request: ApiRequest) -> dict[str, Any]:
    workspace = request.workspace
    settings = workspace.settings()
    return {
        "name": settings.name,
        "uuid": workspace.setting("uuid"),
        "version": _version("deploy-director"),
        "user": request.user and request.user.name,
        "cpi": Path(workspace.cloud).name,
        "stemcell_os": "-",
        "stemcell_version": "-",
        "user_authentication": _authentication(settings),
        "features": {
            "local_dns": {"status": settings.local_dns, "extras": {"domain_name": settings.dns_domain_name}},
            "snapshots": {"status": settings.takes_snapshots},
            "config_server": {
                "status": True,
                "extras": {"urls": [settings.config_server_url] * settings.config_server},
            },
        },
    }


def _authentication(settings: Settings) -> dict[str, Any]:
    if not settings.uses_uaa:
        return {"type": "basic", "options": {}}
    urls = [settings.uaa_url] if settings.uaa_url else settings.uaa_urls
    return {"type": "uaa", "options": {"url": urls[0], "urls": urls}}


@route("GET", "/director/certificate_expiry", Access.READ)
def certificate_expiry(request: ApiRequest) -> list[dict[str, Any]]:
    """Reports when the director's own certificates expire."""
    return [
        {"certificate_path": each.name, "expiry": f"{each.not_after:%Y-%m-%dT%H:%M:%SZ}", "days_left": each.days_left}
        for each in own_certificates(request.workspace)
    ]


@route("GET", "/locks", Access.READ)
def locks(request: ApiRequest) -> list[dict[str, Any]]:
    documents = []
    for holder in request.store.locks.held():
        kind, _, name = holder.name.rpartition(" ")
        timeout = f"{holder.alive_until:.6f}"
        documents.append(
            {"type": kind or "deployment", "resource": [name], "timeout": timeout, "task_id": str(holder.task)}
        )
    return documents


@route("GET", "/events", Access.TEAM_READ)
def events(request: ApiRequest) -> list[dict[str, Any]]:
    filters: dict[str, Any] = {name: request.query.get(name) or None for name in _EVENT_FILTERS}
    found = request.store.events.recent(
        before_id=request.number("before_id"),
        between=(_time(request, "after_time"), _time(request, "before_time")),
        with_beginnings=True,
        viewer=request.viewer,
        task=request.number("task"),
        **filters,
    )
    return _events(request, found)


@route("GET", "/events/{id}", Access.TEAM_READ)
def event(request: ApiRequest) -> dict[str, Any]:
    number = whole_number(request.path["id"], "id")
    found = request.store.events.recent(id=number, with_beginnings=True, viewer=request.viewer)
    if not found:
        raise DirectorError(Code.ResourceNotFound, f"there is no event {number}")
    return _events(request, found)[0]


def _events(request: ApiRequest, found: dict[int, Event]) -> list[dict[str, Any]]:
    parents = request.store.events.parents(found)
    return [_event(request, number, event, parents.get(number)) for number, event in found.items()]


def _event(request: ApiRequest, number: int, event: Event, parent: int | None) -> dict[str, Any]:
    optional = {
        "parent_id": parent and str(parent),
        "task": event.task and str(event.task),
        "deployment": event.deployment,
        "instance": event.instance,
        "error": event.error and request.visible_part(event.error, event.task),
    }
    return {
        "id": str(number),
        "timestamp": int(event.time),
        "user": event.user,
        "action": event.action,
        "object_type": event.object_type,
        "object_name": event.object_name,
        "context": event.context or {},
        **{name: value for name, value in optional.items() if value},
    }


def _time(request: ApiRequest, name: str) -> float | None:
    text = request.query.get(name)
    if not text:
        return None
    try:
        if text.isdigit():
            return float(text)
        moment = datetime.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        raise DirectorError(Code.BadUsage, f"{name} cannot be {text!r}", "write it as 2026-05-08 17:26:32") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


class _Resurrection(msgspec.Struct):
    resurrection_paused: bool


@route("PUT", "/resurrection", Access.ADMIN)
def update_resurrection(request: ApiRequest) -> Response:
    is_paused = request.json(_Resurrection).resurrection_paused
    resurrection.switch(request.workspace, request.operator, on=not is_paused)
    return Response()
