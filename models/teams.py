"""Which teams a deployment, a task or a user belongs to."""

from collections.abc import Collection
from typing import Any, Literal
from uuid import uuid4

from models.repository import Repository
from models.tables import Deployment, Membership

Kind = Literal["deployment", "task", "user"]


def members(kind: Kind, teams: Collection[str]) -> Any:
    """A query for the names of those that belong to any of the teams. A task's name is its id as text."""
    return Membership.select(Membership.member).where(Membership.kind == kind, Membership.team.in_(list(teams)))


class Teams(Repository):
    """The stored memberships. A team exists for as long as something names it."""

    def put(self, kind: Kind, member: str | int, teams: Collection[str]) -> None:
        with self._database.writing():
            self._database.change(Membership.delete().where(Membership.kind == kind, Membership.member == str(member)))
            self._database.add_new(Membership, [(kind, str(member), team) for team in set(teams)])

    def hand_over(self, deployment: str, teams: Collection[str]) -> None:
        """Gives a deployment other teams, and a new stamp, so that a plan made with the old ones is made again."""
        with self._database.writing():
            self.put("deployment", deployment, teams)
            self._database.assign(Deployment.stamp, uuid4().hex, Deployment.name, deployment)

    def of(self, kind: Kind, member: str | int) -> tuple[str, ...]:
        query = Membership.select(Membership.team).where(Membership.kind == kind, Membership.member == str(member))
        return tuple(sorted(team for (team,) in self._database.rows(query)))

    def of_deployment(self, name: str) -> tuple[str, ...] | None:
        """The teams of a deployment, which are those of its root, or None if there is no such deployment."""
        for (parent,) in self._database.rows(Deployment.select(Deployment.parent).where(Deployment.name == name)):
            return (self.of_deployment(parent) or ()) if parent else self.of("deployment", name)
        return None

    def of_deployments(self) -> dict[str, tuple[str, ...]]:
        """The teams of each deployment that has any."""
        own: dict[str, tuple[str, ...]] = {}
        query = Membership.select(Membership.member, Membership.team).where(Membership.kind == "deployment")
        for name, team in sorted(self._database.rows(query)):
            own[name] = (*own.get(name, ()), team)
        nesting = Deployment.select(Deployment.name, Deployment.parent)
        parents: dict[str, str | None] = dict(self._database.rows(nesting) if own else ())

        def teams(name: str) -> tuple[str, ...]:
            return teams(parent) if (parent := parents.get(name)) else own.get(name, ())

        return {name: found for name in parents if (found := teams(name))}
