"""Finds the teams that a deployment is planned for."""

from collections.abc import Collection, Iterable

from director.workspace import Workspace
from models.store import Store
from planners.codes import Code
from planners.domain.plan import Plan
from planners.errors import DirectorError


def owners_of(store: Store, deployment: str, submitters: tuple[str, ...], of_revision: bool) -> tuple[str, ...]:
    """The teams that own a deployment, or will once it is created. A rollback gives a deleted one its own again."""
    owners = store.teams.of_deployment(deployment)
    if owners is None:
        return (_last_owners(store, deployment) or ()) if of_revision else submitters
    if submitters and set(owners).isdisjoint(submitters):
        raise _not_theirs(f"deployment {deployment!r} does not belong to", submitters, "give yours another name")
    return owners


def as_seen_by(store: Store, teams: Collection[str], plan: Plan) -> Plan:
    """The plan as it may be written down for every one of these teams to read."""
    if not (teams and plan.affected_links):
        return plan
    owners = store.teams.of_deployments()
    return plan.naming_only(lambda name: set(teams).issubset(owners.get(name, ())))


def refuse_inheritance(workspace: Workspace, new: Iterable[str], submitters: tuple[str, ...]) -> None:
    """Keeps a team from getting the variables that somebody else's deleted deployment has left under its name.

    In a config server they all have absolute names, which any manifest can read.
    """
    store = workspace.store
    for name in new if submitters else ():
        owners = _last_owners(store, name)
        is_anothers = owners is not None and set(owners).isdisjoint(submitters)
        if is_anothers and store.variables.has_any(name) and not workspace.variables.is_outside:
            cause = f"the variables of a deleted deployment {name!r} are still stored, and do not belong to"
            raise _not_theirs(cause, submitters, "give yours another name, or have an admin delete them")


def _last_owners(store: Store, deployment: str) -> tuple[str, ...] | None:
    """The teams that a deployment had when it was deleted, or None if there has never been one of that name."""
    revisions = store.revisions.of(deployment)
    return store.teams.of("task", revisions[-1].task) if revisions else None


def _not_theirs(cause: str, teams: Iterable[str], fix: str) -> DirectorError:
    return DirectorError(Code.UnauthorizedToAccessDeployment, f"{cause} {' or '.join(teams)}", fix)
