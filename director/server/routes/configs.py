"""Routes for configs: the general ones, and the older ones for each type."""

from typing import Any

import msgspec
from starlette.responses import JSONResponse, Response

from director.credentials.sources import Sources
from director.operations import configs, inspection
from director.pipeline.configs import CLOUD, CPI, DEFAULT, RUNTIME, configs_in_force
from director.server.authorization import Access
from director.server.diffs import diff
from director.server.requests import ApiRequest, RefusalError, route, whole_number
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


@route("GET", "/configs", Access.TEAM_DOCUMENT)
def list_configs(request: ApiRequest) -> list[dict[str, Any]]:
    type, name = request.query.get("type"), request.query.get("name")
    limit = 1 if request.flag("latest") else request.number("limit") or _ALL_VERSIONS
    return [
        _document(request, config, current)
        for current in configs_in_force(request.workspace)
        if type in (None, current.type) and name in (None, current.name)
        for config in _versions(request, current, limit)
        if request.caller.may(Access.DOCUMENT, _owners(config))
    ]


@route("GET", "/configs/{id}", Access.TEAM_DOCUMENT)
def get_config(request: ApiRequest) -> dict[str, Any]:
    config = _by_id(request, request.path["id"], Access.DOCUMENT)
    return _document(request, config, _current(request, config.type, config.name))


@route("POST", "/configs", Access.TEAM_ADMIN)
def update_config(request: ApiRequest) -> Response:
    update = request.json(_Update)
    with request.store.database.writing():
        current = _administered(request, update.type, update.name)
        latest = _id(current)
        if (expected := update.expected_latest_id) and expected != latest:
            cause = f"the latest version of this config is {latest}"
            raise RefusalError(412, Code.StateMoved, cause, latest_id=latest, expected_latest_id=expected)
        team = None if current else next(iter(request.caller.administered_teams), None)
        try:
            config = _store(request, update.type, update.name, update.content, team)
        except DirectorError as error:
            if not (team and request.is_admin and error.code == Code.UnauthorizedToAccessDeployment):
                raise
            config = _store(request, update.type, update.name, update.content)  # No team can have it, so none does.
    return JSONResponse(_document(request, config, config), 201)


@route("DELETE", "/configs", Access.TEAM_ADMIN)
def delete_config(request: ApiRequest) -> Response:
    type, name = request.query.get("type", ""), request.query.get("name", "")
    if not (_administered(request, type, name) or request.is_admin):
        raise DirectorError(Code.ConfigNotFound, f"there is no {type} config {name!r}")
    configs.delete_config(request.workspace, request.operator, type, name)
    return Response(status_code=204)


@route("DELETE", "/configs/{id}", Access.TEAM_ADMIN)
def delete_version(request: ApiRequest) -> Response:
    configs.delete_version(request.workspace, request.operator, _by_id(request, request.path["id"]))
    return Response(status_code=204)


@route("POST", "/configs/diff", Access.TEAM_ADMIN)
def diff_configs(request: ApiRequest) -> dict[str, Any]:
    """Compares two versions of a config. The diff is always redacted, since the CLI cannot ask for anything else."""
    asked = request.json(_Comparison)
    if asked.before and asked.to:
        sides = [_by_id(request, s.id) if s.id else Config("", "", s.content) for s in (asked.before, asked.to)]
        return _diff(sides[0], sides[1], redact=True)
    current = _administered(request, asked.type, asked.name)
    return _diff(current, Config(asked.type, asked.name, asked.content), redact=True) | {"from": {"id": _id(current)}}


def list_of_type(request: ApiRequest, type: str) -> list[dict[str, Any]]:
    current = _current(request, type, _name(request))
    versions = _versions(request, current, request.number("limit") or 1) if current else []
    return [{"properties": _content(request, c), "created_at": time_text(c.created_at)} for c in versions]


def update_of_type(request: ApiRequest, type: str) -> Response:
    _store(request, type, _name(request), request.text(f"{type} config"))
    return Response(status_code=201)


def diff_of_type(request: ApiRequest, type: str) -> dict[str, Any]:
    new = Config(type, _name(request), request.text(f"{type} config"))
    return _diff(_current(request, type, new.name), new, redact=request.query.get("redact") != "false")


for _type in (CLOUD, RUNTIME, CPI):
    route("GET", f"/{_type}_configs", Access.ADMIN if _type == CPI else Access.DOCUMENT, type=_type)(list_of_type)
    route("POST", f"/{_type}_configs", Access.ADMIN, type=_type)(update_of_type)
    route("POST", f"/{_type}_configs/diff", Access.ADMIN, type=_type)(diff_of_type)


@route("GET", "/deployment_configs", Access.LIST, reads_all=True)
def deployment_configs(request: ApiRequest) -> list[dict[str, Any]]:
    names = set(filter(request.visible_deployments(), request.query.getlist("deployment[]")))
    return [
        {"id": number, "deployment": info.name, "config": {"id": c.id or 0, "type": c.type, "name": c.name}}
        for number, info in enumerate(inspection.deployments(request.workspace), 1)
        if info.name in names
        for c in info.configs
        if c.type in (CLOUD, RUNTIME)
    ]


def _store(request: ApiRequest, type: str, name: str, text: str, team: str | None = None) -> Config:
    return configs.update_config(request.workspace, request.operator, type, name, text, Sources(), team).config


def _diff(before: Config | None, after: Config, redact: bool) -> dict[str, Any]:
    old, new = (load(config.text, f"{config.type} config".strip()) if config else None for config in (before, after))
    types = {config.type for config in (before, after) if config and config.type}
    is_known = bool(types) and types <= configs.KNOWN_TYPES
    return {"diff": diff(old, new, redact, is_secret=not is_known)}


def _name(request: ApiRequest) -> str:
    return request.query.get("name") or DEFAULT


def _current(request: ApiRequest, type: str, name: str) -> Config | None:
    return next((c for c in configs_in_force(request.workspace) if (c.type, c.name) == (type, name)), None)


def _administered(request: ApiRequest, type: str, name: str) -> Config | None:
    """Returns the config in force, if there is one, and refuses a caller who may not change it."""
    if current := _current(request, type, name):
        request.require(Access.ADMIN, _owners(current))
    return current


def _owners(config: Config) -> list[str]:
    return [config.team] if config.team else []


def _content(request: ApiRequest, config: Config) -> str:
    return request.shown(config.text, _owners(config), is_all_secret=config.type not in configs.KNOWN_TYPES)


def _versions(request: ApiRequest, current: Config, limit: int) -> list[Config]:
    return request.store.configs.history(current.type, current.name, limit) if current.id else [current]


def _by_id(request: ApiRequest, text: str, access: Access = Access.ADMIN) -> Config:
    number = whole_number(text, "id")
    built_in = (config for config in configs_in_force(request.workspace) if config.id is None)
    config = request.store.configs.version(number) if number else next(built_in, None)
    if config is None:
        raise DirectorError(Code.ConfigNotFound, f"there is no config {number}", "run 'bosh configs' to see them")
    request.require(access, _owners(config))
    return config


def _id(config: Config | None) -> str:
    """Returns a config's id as text. It is 0 for no config, and for a built-in cloud's default cloud config."""
    return str((config and config.id) or 0)


def _document(request: ApiRequest, config: Config, current: Config | None) -> dict[str, Any]:
    return {
        "id": _id(config),
        "type": config.type,
        "name": config.name,
        "content": _content(request, config),
        "team": config.team,
        "created_at": time_text(config.created_at),
        "current": config == current,
    }
