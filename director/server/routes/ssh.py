"""The route of `bosh ssh`, `scp` and `logs --follow`."""

from typing import Literal

import msgspec
from starlette.responses import Response

from director.operations.vm_access import ssh_accounts
from director.server.authorization import Access
from director.server.requests import ApiRequest, route
from director.server.task_types.ssh import CleanUpSsh, SetUpSsh


class _Target(msgspec.Struct):
    job: str | None = None
    ids: list[str | int] | None = None
    indexes: list[str | int] | None = None


class _Parameters(msgspec.Struct):
    user: str = ""
    public_key: str = ""
    user_regex: str = ""


class _Ssh(msgspec.Struct):
    command: Literal["setup", "cleanup"]
    params: _Parameters
    target: _Target = msgspec.field(default_factory=_Target)


@route("POST", "/deployments/{deployment}/ssh", Access.ADMIN)
def ssh(request: ApiRequest) -> Response:
    deployment, body = request.deployment, request.json(_Ssh)
    group, ids = body.target.job or None, tuple(map(str, body.target.ids or body.target.indexes or ()))
    user, public_key, user_regex = body.params.user, body.params.public_key, body.params.user_regex
    if body.command == "cleanup":
        ssh_accounts.refuse_unfit_pattern(user_regex)
        return request.submit(CleanUpSsh(deployment=deployment, group=group, ids=ids, user_regex=user_regex))
    ssh_accounts.refuse_unfit_setup(request.workspace, user, public_key)
    return request.submit(SetUpSsh(deployment=deployment, group=group, ids=ids, user=user, public_key=public_key))
