"""Routes for configs: the general ones, and the older ones for each type."""

from functools import partial
from typing import Any

import msgspec
from starlette.responses import JSONResponse, Response

from director.credentials.sources import Sources
from director.operations import configs, inspection
from director.pipeline.configs import CLOUD, CPI, DEFAULT, RESURRECTION, RUNTIME, configs_in_force
from director.server.diffs import diff
from director.server.requests import Access, ApiRequest, Endpoint, RefusalError, whole_number
from director.server.routes.forms import time_text
from models.configs import Config
from planners.codes import Code
from planners.documents import load
from planners.errors import DirectorError

_ALL_VERSIONS = 2**31 - 1


class _Side(msgspec.Struct):
    id: str = ""
    content: str = ""


class _Update(msgspec.Struct):
    type: str
    name: str
    content: str
    expected_latest_id: str | None = None


class _Comparison(msgspec.Struct):
    """The body of a diff request: either a config's new content, or the two sides to compare."""

    type: str = ""
    name: str = ""
    content: str = ""
    before: _Side | None = msgspec.field(default=None, name="from")
    to: _Side | None = None


def list_configs(api_request: ApiRequest) -> list[dict[str, Any]]:
    type, name = api_request.query.get("type"), api_request.query.get("name")
    limit = 1 if api_request.flag("latest") else api_request.number("limit") or _ALL_VERSIONS
    return [
        _document(config, current)
        for current in configs_in_force(api_request.workspace)
        if type in (None, current.type) and name in (None, current.name)
        for config in _versions(api_request, current, limit)
    ]


def get_config(api_request: ApiRequest) -> dict[str, Any]:
    config = _by_id(api_request, api_request.path["id"])
    return _document(config, _current(api_request, config.type, config.name))


def update_config(api_request: ApiRequest) -> Response:
    update = api_request.json(_Update)
    with api_request.store.database.writing():
        latest = _id(_current(api_request, update.type, update.name))
        if update.expected_latest_id and update.expected_latest_id != latest:
            cause = f"the latest version of this config is {latest}"
            raise RefusalError(
                412, Code.StateMoved, cause, latest_id=latest, expected_latest_id=update.expected_latest_id
            )
        config = _store(api_request, update.type, update.name, update.content)
    return JSONResponse(_document(config, config), 201)


def delete_config(api_request: ApiRequest) -> Response:
    configs.delete_config(
        api_request.workspace,
        api_request.operator,
        api_request.query.get("type", ""),
        api_request.query.get("name", ""),
    )
    return Response(status_code=204)


def delete_version(api_request: ApiRequest) -> Response:
    configs.delete_version(api_request.workspace, api_request.operator, _by_id(api_request, api_request.path["id"]))
    return Response(status_code=204)


def diff_configs(api_request: ApiRequest) -> dict[str, Any]:
    """Compares two versions of a config. The diff is always redacted, since the CLI cannot ask for anything else."""
    asked = api_request.json(_Comparison)
    if asked.before and asked.to:
        sides = [_by_id(api_request, s.id) if s.id else Config("", "", s.content) for s in (asked.before, asked.to)]
        return _diff(sides[0], sides[1], redact=True)
    current = _current(api_request, asked.type, asked.name)
    return _diff(current, Config(asked.type, asked.name, asked.content), redact=True) | {"from": {"id": _id(current)}}


def list_of_type(type: str, api_request: ApiRequest) -> list[dict[str, Any]]:
    current = _current(api_request, type, _name(api_request))
    versions = _versions(api_request, current, api_request.number("limit") or 1) if current else []
    return [{"properties": config.text, "created_at": time_text(config.created_at)} for config in versions]


def update_of_type(type: str, api_request: ApiRequest) -> Response:
    _store(api_request, type, _name(api_request), api_request.text(f"{type} config"))
    return Response(status_code=201)


def diff_of_type(type: str, api_request: ApiRequest) -> dict[str, Any]:
    new = Config(type, _name(api_request), api_request.text(f"{type} config"))
    return _diff(_current(api_request, type, new.name), new, redact=api_request.query.get("redact") != "false")


def deployment_configs(api_request: ApiRequest) -> list[dict[str, Any]]:
    names = api_request.query.getlist("deployment[]")
    return [
        {"id": number, "deployment": info.name, "config": {"id": c.id or 0, "type": c.type, "name": c.name}}
        for number, info in enumerate(inspection.deployments(api_request.workspace), 1)
        if info.name in names
        for c in info.configs
        if c.type in (CLOUD, RUNTIME)
    ]


def _store(api_request: ApiRequest, type: str, name: str, text: str) -> Config:
    return configs.update_config(api_request.workspace, api_request.operator, type, name, text, Sources()).config


def _diff(before: Config | None, after: Config, redact: bool) -> dict[str, Any]:
    old, new = (load(config.text, f"{config.type} config".strip()) if config else None for config in (before, after))
    types = {config.type for config in (before, after) if config and config.type}
    is_known = bool(types) and types <= {CLOUD, RUNTIME, CPI, RESURRECTION, "deploy"}
    return {"diff": diff(old, new, redact, is_secret=not is_known)}


def _name(api_request: ApiRequest) -> str:
    return api_request.query.get("name") or DEFAULT


def _current(api_request: ApiRequest, type: str, name: str) -> Config | None:
    return next((c for c in configs_in_force(api_request.workspace) if (c.type, c.name) == (type, name)), None)


def _versions(api_request: ApiRequest, current: Config, limit: int) -> list[Config]:
    return api_request.store.configs.history(current.type, current.name, limit) if current.id else [current]


def _by_id(api_request: ApiRequest, text: str) -> Config:
    number = whole_number(text, "id")
    built_in = (config for config in configs_in_force(api_request.workspace) if config.id is None)
    config = api_request.store.configs.version(number) if number else next(built_in, None)
    if config is None:
        raise DirectorError(Code.ConfigNotFound, f"there is no config {number}", "run 'bosh configs' to see them")
    return config


def _id(config: Config | None) -> str:
    """Returns a config's id as text. It is 0 for no config, and for a built-in cloud's default cloud config."""
    return str((config and config.id) or 0)


def _document(config: Config, current: Config | None) -> dict[str, Any]:
    return {
        "id": _id(config),
        "type": config.type,
        "name": config.name,
        "content": config.text,
        "team": None,
        "created_at": time_text(config.created_at),
        "current": config == current,
    }


ENDPOINTS = (
    Endpoint("GET", "/configs", Access.ADMIN, list_configs),
    Endpoint("POST", "/configs", Access.ADMIN, update_config),
    Endpoint("DELETE", "/configs", Access.ADMIN, delete_config),
    Endpoint("POST", "/configs/diff", Access.ADMIN, diff_configs),
    Endpoint("GET", "/configs/{id}", Access.ADMIN, get_config),
    Endpoint("DELETE", "/configs/{id}", Access.ADMIN, delete_version),
    Endpoint("GET", "/deployment_configs", Access.USER, deployment_configs),
    *(
        endpoint
        for type in (CLOUD, RUNTIME, CPI)
        for endpoint in (
            Endpoint("GET", f"/{type}_configs", Access.ADMIN, partial(list_of_type, type)),
            Endpoint("POST", f"/{type}_configs", Access.ADMIN, partial(update_of_type, type)),
            Endpoint("POST", f"/{type}_configs/diff", Access.ADMIN, partial(diff_of_type, type)),
        )
    ),
)
