"""Says what a caller may do, in terms of BOSH's scopes. The server's own users have scopes by their role and teams."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

from models.users import Role, User

_ADMIN, _PLAN, _READ = "bosh.admin", "bosh.plan", "bosh.read"
_TEAM_ADMIN, _TEAM_PLAN, _TEAM_READ = "bosh.teams.{}.admin", "bosh.teams.{}.plan", "bosh.teams.{}.read"
_UPLOAD_RELEASES, _UPLOAD_STEMCELLS = "bosh.releases.upload", "bosh.stemcells.upload"
_TEAM_SCOPE = re.compile(r"bosh\.teams\.([^.\0]+)\.(?:admin|plan|read)")
_SCOPES_OF_ROLES = {
    Role.ADMIN: (_ADMIN, _TEAM_ADMIN),
    Role.PLANNER: (_PLAN, _TEAM_PLAN),
    Role.READ_ONLY: (_READ, _TEAM_READ),
}
"""Each role's scope for the whole director, and for a team."""


class Access(Enum):
    """Who may call an endpoint.

    A team's scope counts for the deployment in the path, if the team owns it. Without one it counts only for the kinds
    that `is_for_any_team`, whose routes must themselves keep the caller to what its teams own.
    """

    ANYONE = auto()
    READ = auto()
    ADMIN = auto()
    DOCUMENT = auto()
    """Reading a manifest or a config, which may hold secrets."""
    PLAN = auto()
    """Planning a manifest or proposing it, which changes no deployment."""
    TEAM_READ = auto()
    TEAM_PLAN = auto()
    TEAM_ADMIN = auto()
    TEAM_DOCUMENT = auto()
    TASK = auto()
    LIST = auto()
    LIST_RELEASES = auto()
    UPLOAD_RELEASE = auto()
    OFFER_STEMCELL = auto()
    UPLOAD_STEMCELL = auto()
    SEND_FILE = auto()
    """Sending a file that a call of `director -e` has asked for."""

    @property
    def changes(self) -> bool:
        """Whether it is denied to those who may only read."""
        return _READ not in _SCOPES.get(self, [_READ])

    @property
    def is_for_any_team(self) -> bool:
        return self not in (Access.READ, Access.PLAN, Access.ADMIN, Access.DOCUMENT)


_SCOPES = {
    Access.READ: (_READ, _TEAM_ADMIN, _TEAM_READ),
    Access.ADMIN: (_TEAM_ADMIN,),
    Access.DOCUMENT: (_READ, _TEAM_ADMIN, _TEAM_READ),
    Access.TEAM_READ: (_READ, _TEAM_ADMIN, _TEAM_READ),
    Access.PLAN: (_PLAN, _TEAM_ADMIN, _TEAM_PLAN),
    Access.TEAM_PLAN: (_PLAN, _TEAM_ADMIN, _TEAM_PLAN),
    Access.TEAM_ADMIN: (_TEAM_ADMIN,),
    Access.TEAM_DOCUMENT: (_READ, _TEAM_ADMIN, _TEAM_READ),
    Access.LIST: (_READ, _TEAM_ADMIN, _TEAM_PLAN),
    Access.LIST_RELEASES: (_READ, _TEAM_ADMIN, _TEAM_PLAN, _UPLOAD_RELEASES),
    Access.UPLOAD_RELEASE: (_UPLOAD_RELEASES,),
    Access.OFFER_STEMCELL: (_TEAM_ADMIN, _UPLOAD_STEMCELLS),
    Access.UPLOAD_STEMCELL: (_UPLOAD_STEMCELLS,),
    Access.SEND_FILE: (_TEAM_ADMIN, _UPLOAD_RELEASES, _UPLOAD_STEMCELLS),
    Access.TASK: (_READ, _TEAM_ADMIN, _TEAM_READ, _UPLOAD_RELEASES, _UPLOAD_STEMCELLS),
}
"""The scopes that will do for each kind of access, beside `bosh.admin`."""


@dataclass(frozen=True)
class Caller:
    """Whoever has made a request: the bearer of a UAA's token, or one of the server's own users."""

    name: str
    scopes: frozenset[str]
    has_token: bool
    director_uuid: str | None = None
    """The UUID that a token's scope may name, to count for this director alone."""

    @classmethod
    def of_token(cls, name: str, scopes: Iterable[str], director_uuid: str) -> Self:
        for_this_director = {scope.replace(".", f".{director_uuid}."): scope for scope in (_ADMIN, _PLAN, _READ)}
        return cls(name, _with_reading(for_this_director.get(scope, scope) for scope in scopes), True, director_uuid)

    @classmethod
    def of_user(cls, user: User, teams: Collection[str]) -> Self:
        everywhere, in_team = _SCOPES_OF_ROLES[user.role]
        return cls(user.name, _with_reading(map(in_team.format, teams) if teams else [everywhere]), has_token=False)

    @property
    def teams(self) -> list[str]:
        return sorted({found[1] for found in map(_TEAM_SCOPE.fullmatch, self.scopes) if found})

    @property
    def administered_teams(self) -> list[str]:
        return [team for team in self.teams if _TEAM_ADMIN.format(team) in self.scopes]

    @property
    def planning_teams(self) -> list[str]:
        """The teams for which the caller may plan. They own a new deployment that the caller proposes."""
        return [team for team in self.teams if {_TEAM_ADMIN.format(team), _TEAM_PLAN.format(team)} & self.scopes]

    def may(self, access: Access, teams: Collection[str] = ()) -> bool:
        """Whether the caller has this access to something that `teams` own."""
        return access is Access.ANYONE or not self.scopes.isdisjoint(self.scopes_for(access, teams))

    def scopes_for(self, access: Access, teams: Collection[str]) -> list[str]:
        """The scopes of which the caller needs one. Of the server's own users, only admins are shown documents."""
        is_for_admins = access in (Access.DOCUMENT, Access.TEAM_DOCUMENT) and not self.has_token
        patterns = _SCOPES[Access.ADMIN if is_for_admins else access]
        return [
            _ADMIN,
            *([f"bosh.{self.director_uuid}.admin"] if self.director_uuid else []),
            *(pattern.format(team) for pattern in patterns for team in (teams if "{}" in pattern else [""])),
        ]


def _with_reading(scopes: Iterable[str]) -> frozenset[str]:
    """Returns the scopes, and a scope to read whatever one of them allows to plan."""
    given = frozenset(scopes)
    return given | {scope.removesuffix("plan") + "read" for scope in given if scope.endswith(".plan")}
