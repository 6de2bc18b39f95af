"""Routes about the director as a whole."""

from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from starlette.responses import Response

from director.server import resurrection
from director.server.identity import authority_expires
from director.server.requests import Access, ApiRequest, Endpoint, whole_number
from models.tasks import Event
from planners.codes import Code
from planners.errors import DirectorError

_EVENT_FILTERS = ("deployment", "instance", "user", "action", "object_type", "object_name")


@cache
def _version() -> str:
    return version("deploy-director")


def info(api_request: ApiRequest) -> dict[str, Any]:
    workspace = api_request.workspace
    return {
        "name": workspace.setting("name"),
        "uuid": workspace.setting("uuid"),
        "version": _version(),
        "user": api_request.user and api_request.user.name,
        "cpi": Path(workspace.cloud).name,
        "stemcell_os": "-",
        "stemcell_version": "-",
        "user_authentication": {"type": "basic", "options": {}},
        "features": {
            "local_dns": {"status": False, "extras": {"domain_name": "bosh"}},
            "snapshots": {"status": False},
            "config_server": {"status": True, "extras": {"urls": []}},
        },
    }


def certificate_expiry(api_request: ApiRequest) -> list[dict[str, Any]]:
    """Reports when the API's CA expires. The server's own certificate is new at each start, so it is left out."""
    end = authority_expires(api_request.store)
    days = (end - datetime.now(UTC)).days
    return [{"certificate_path": "director.ssl.ca", "expiry": f"{end:%Y-%m-%dT%H:%M:%SZ}", "days_left": days}]


def locks(api_request: ApiRequest) -> list[dict[str, Any]]:
    documents = []
    for holder in api_request.store.locks.held():
        kind, _, name = holder.name.rpartition(" ")
        timeout = f"{holder.alive_until:.6f}"
        documents.append(
            {"type": kind or "deployment", "resource": [name], "timeout": timeout, "task_id": str(holder.task)}
        )
    return documents


def events(api_request: ApiRequest) -> list[dict[str, Any]]:
    filters: dict[str, Any] = {name: api_request.query.get(name) or None for name in _EVENT_FILTERS}
    found = api_request.store.events.recent(
        before_id=api_request.number("before_id"),
        between=(_time(api_request, "after_time"), _time(api_request, "before_time")),
        task=api_request.number("task"),
        **filters,
    )
    return [_event(api_request, *entry) for entry in found.items()]


def event(api_request: ApiRequest) -> dict[str, Any]:
    number = whole_number(api_request.path["id"], "id")
    found = api_request.store.events.recent(id=number)
    if not found:
        raise DirectorError(Code.ResourceNotFound, f"there is no event {number}")
    return _event(api_request, number, found[number])


def _event(api_request: ApiRequest, number: int, event: Event) -> dict[str, Any]:
    optional = {
        "task": event.task and str(event.task),
        "deployment": event.deployment,
        "instance": event.instance,
        "error": event.error and api_request.visible_part(event.error),
    }
    return {
        "id": str(number),
        "timestamp": int(event.time),
        "user": event.user,
        "action": event.action,
        "object_type": event.object_type,
        "object_name": event.object_name,
        "context": {},
        **{name: value for name, value in optional.items() if value},
    }


def _time(api_request: ApiRequest, name: str) -> float | None:
    text = api_request.query.get(name)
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


def update_resurrection(api_request: ApiRequest) -> Response:
    resurrection.switch(
        api_request.workspace, api_request.operator, on=not api_request.json(_Resurrection).resurrection_paused
    )
    return Response()


ENDPOINTS = (
    Endpoint("GET", "/info", Access.ANYONE, info),
    Endpoint("GET", "/director/certificate_expiry", Access.USER, certificate_expiry),
    Endpoint("GET", "/locks", Access.USER, locks),
    Endpoint("GET", "/events", Access.USER, events),
    Endpoint("GET", "/events/{id}", Access.USER, event),
    Endpoint("PUT", "/resurrection", Access.ADMIN, update_resurrection),
)
