"""Says what a caller may do, in terms of BOSH's scopes. The server's own users have scopes by their role and teams."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

from models.users import Role, User

_ADMIN, _READ = "bosh.admin", "bosh.read"
_TEAM_ADMIN, _TEAM_READ = "bosh.teams.{}.admin", "bosh.teams.{}.read"
_UPLOAD_RELEASES, _UPLOAD_STEMCELLS = "bosh.releases.upload", "bosh.stemcells.upload"
_TEAM_SCOPE = re.compile(r"bosh\.teams\.([^.\0]+)\.(?:admin|read)")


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
    TEAM_READ = auto()
    TEAM_ADMIN = auto()
    TEAM_DOCUMENT = auto()
    TASK = auto()
    LIST = auto()
    LIST_RELEASES = auto()
    UPLOAD_RELEASE = auto()
    OFFER_STEMCELL = auto()
    UPLOAD_STEMCELL = auto()

    @property
    def changes(self) -> bool:
        """Whether it is denied to those who may only read."""
        return _READ not in _SCOPES.get(self, [_READ])

    @property
    def is_for_any_team(self) -> bool:
        return self not in (Access.READ, Access.ADMIN, Access.DOCUMENT)


_SCOPES = {
    Access.READ: (_READ, _TEAM_ADMIN, _TEAM_READ),
    Access.ADMIN: (_TEAM_ADMIN,),
    Access.DOCUMENT: (_READ, _TEAM_ADMIN, _TEAM_READ),
    Access.TEAM_READ: (_READ, _TEAM_ADMIN, _TEAM_READ),
    Access.TEAM_ADMIN: (_TEAM_ADMIN,),
    Access.TEAM_DOCUMENT: (_READ, _TEAM_ADMIN, _TEAM_READ),
    Access.LIST: (_READ, _TEAM_ADMIN),
    Access.LIST_RELEASES: (_READ, _TEAM_ADMIN, _UPLOAD_RELEASES),
    Access.UPLOAD_RELEASE: (_UPLOAD_RELEASES,),
    Access.OFFER_STEMCELL: (_TEAM_ADMIN, _UPLOAD_STEMCELLS),
    Access.UPLOAD_STEMCELL: (_UPLOAD_STEMCELLS,),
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
        for_this_director = {f"bosh.{director_uuid}.admin": _ADMIN, f"bosh.{director_uuid}.read": _READ}
        return cls(name, frozenset(for_this_director.get(scope, scope) for scope in scopes), True, director_uuid)

    @classmethod
    def of_user(cls, user: User, teams: Collection[str]) -> Self:
        everywhere, in_team = (_ADMIN, _TEAM_ADMIN) if user.role is Role.ADMIN else (_READ, _TEAM_READ)
        return cls(user.name, frozenset(map(in_team.format, teams) if teams else [everywhere]), has_token=False)

    @property
    def teams(self) -> list[str]:
        return sorted({found[1] for found in map(_TEAM_SCOPE.fullmatch, self.scopes) if found})

    @property
    def administered_teams(self) -> list[str]:
        return [team for team in self.teams if _TEAM_ADMIN.format(team) in self.scopes]

    def may(self, access: Access, teams: Collection[str] = ()) -> bool:
        """Whether the caller has this access to something that `teams` own."""
        return access is Access.ANYONE or not self.scopes.isdisjoint(self.scopes_for(access, teams))

    def scopes_for(self, access: Access, teams: Collection[str]) -> list[str]:
        """The scopes of which the caller needs one. A read-only user of the server's own is shown no document."""
        is_for_admins = access in (Access.DOCUMENT, Access.TEAM_DOCUMENT) and not self.has_token
        patterns = _SCOPES[Access.ADMIN if is_for_admins else access]
        return [
            _ADMIN,
            *([f"bosh.{self.director_uuid}.admin"] if self.director_uuid else []),
            *(pattern.format(team) for pattern in patterns for team in (teams if "{}" in pattern else [""])),
        ]
