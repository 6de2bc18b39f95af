"""Decides whether a caller may make a call, by the table of methods and the rules of the BOSH routes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from starlette.datastructures import Headers, QueryParams

from director.operations.proposals import owners_of_proposal
from director.pipeline.configs import CLOUD, DEFAULT
from director.remote.methods import CallSubject, Needs
from director.server.authorization import Access, Caller
from director.server.calls.requests import CallRequest
from director.server.requests import RefusalError, UserRequest
from director.workspace import Workspace
from planners.codes import Code
from planners.errors import DirectorError
from planners.manifests.binding import deployment_name

_LOOKS_BACK = ("history", "diff", "plan_rollback", "rollback")


@dataclass(frozen=True)
class Grant:
    """What a caller has been let in to."""

    request: UserRequest
    access: Access
    teams: Sequence[str] = ()
    """The teams that own the call's subject, or will once it exists."""

    @cached_property
    def is_admin(self) -> bool:
        """Whether the caller is an admin of the subject."""
        return self.request.caller.may(Access.ADMIN, self.teams)

    @cached_property
    def is_directors_admin(self) -> bool:
        return self.request.caller.may(Access.ADMIN)

    def refuse_other_teams(self, deployment: str | None) -> None:
        """Refuses to go on to a deployment that the caller's teams do not own, as a rotation might."""
        owners = self.request.store.teams.of_deployment(deployment) if deployment else None
        if owners is not None and not self.request.caller.may(self.access, owners):
            cause = f"this would change {deployment!r}, which is not your team's"
            raise DirectorError(Code.UnauthorizedToAccessDeployment, cause, "have an admin of the director do it")


def admit(workspace: Workspace, call: CallRequest, of_saved_plan: str | None = None) -> Grant:
    """Raises an error unless the call is allowed. For a saved plan, ask again once its deployment is known."""
    try:
        return _admit(workspace, call, of_saved_plan)
    except RefusalError as refusal:
        raise DirectorError(Code.UnauthorizedToAccessDeployment, str(refusal)) from None


def _admit(workspace: Workspace, call: CallRequest, of_saved_plan: str | None) -> Grant:
    method, caller = call.method, call.caller
    access, request = Access[method.needs], _request(workspace, caller)
    request.require(access, caller.teams)
    arguments = call.arguments
    if call.body.overrides and not caller.may(Access.ADMIN):
        raise DirectorError(Code.UnauthorizedToAccessDeployment, "only an admin of the director can override a rule")
    if method.for_admins(arguments):
        access = Access.ADMIN
    if method.for_director(arguments):
        request.require(access)
    teams = _owners(request, call, access, of_saved_plan)
    if teams is None:  # Any team's role will do, and the answer is cut down to what the caller may see.
        request.require(access, caller.teams)
        return Grant(request, access)
    request.require(access, teams)
    return Grant(request, access, teams)


def _owners(request: UserRequest, call: CallRequest, access: Access, of_saved_plan: str | None) -> Sequence[str] | None:
    """The teams that own a call's subject, or will once it exists. It is None for a list of what has many owners."""
    method, arguments, caller, store = call.method, call.arguments, request.caller, request.store
    match method.subject:
        case CallSubject.DEPLOYMENT if deployment := arguments.get("deployment"):
            about_it = _request(request.workspace, caller, deployment)
            if not caller.may(access):
                about_it.admit(access)
                if call.name in _LOOKS_BACK:
                    _refuse_earlier_owners(about_it, access, deployment)
            return about_it.owners
        case CallSubject.MANIFEST | CallSubject.SAVED_PLAN:
            name = deployment_name(arguments["manifest"].document) if "manifest" in arguments else of_saved_plan
            owners = store.teams.of_deployment(name) if name else None
            return _own_teams(caller, access) if owners is None else owners
        case CallSubject.TASK:
            return store.teams.of("task", store.tasks.get(arguments["number"]).id)
        case CallSubject.PROPOSAL:
            return owners_of_proposal(request.workspace, store.proposals.get(arguments["proposal"]))
        case CallSubject.CONFIG:
            config = store.configs.get(arguments.get("type", CLOUD), arguments.get("name", DEFAULT))
            if config is None and "config" in arguments:
                return _own_teams(caller, access)[:1]
            return [config.team] if config and config.team else ()
    return None if method.lists or method.needs is Needs.LIST else ()


def _request(workspace: Workspace, caller: Caller, deployment: str | None = None) -> UserRequest:
    return UserRequest(workspace, caller, {"deployment": deployment} if deployment else {}, QueryParams(), Headers())


def _own_teams(caller: Caller, access: Access) -> list[str]:
    """The teams that own what the caller creates."""
    return caller.planning_teams if access is Access.PLAN else caller.administered_teams


def _refuse_earlier_owners(request: UserRequest, access: Access, deployment: str) -> None:
    """Keeps a team from the revisions of somebody else's deleted deployment that had the same name."""
    for revision in request.store.revisions.of(deployment):
        if revision.is_deletion:
            request.require(access, request.store.teams.of("task", revision.task))
