"""The routes that tell which versions of variables are deployed. None of them shows a value."""

from datetime import UTC, datetime
from typing import Any

from director.operations.credentials.variable_versions import certificate_ends, users_of, versions_in_use
from director.server.authorization import Access
from director.server.requests import ApiRequest, route


@route("GET", "/deployments/{deployment}/variables", Access.ADMIN)
def variables(request: ApiRequest) -> list[dict[str, str]]:
    return [version._asdict() for version in versions_in_use(request.workspace, request.deployment)]


@route("GET", "/deployments/{deployment}/certificate_expiry", Access.READ)
def certificate_expiry(request: ApiRequest) -> list[dict[str, Any]]:
    listed = []
    for version, not_after in certificate_ends(request.workspace, request.deployment):
        end = datetime.fromtimestamp(not_after, UTC)
        times = {"expiry_date": f"{end:%Y-%m-%dT%H:%M:%SZ}", "days_left": (end - datetime.now(UTC)).days}
        listed.append(version._asdict() | times)
    return listed


@route("GET", "/deployed_variables/{name:path}", Access.LIST, reads_all=True)
def deployed_variables(request: ApiRequest) -> dict[str, Any]:
    """Lists the deployments that use a variable, each with its version, as far as the caller administers them."""
    owners = request.store.teams.of_deployments()
    users = [
        {"name": deployment, "version": version.id}
        for deployment, version in users_of(request.workspace, request.path["name"])
        if request.caller.may(Access.ADMIN, owners.get(deployment, ()))
    ]
    return {"deployments": users}
