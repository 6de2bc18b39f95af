"""The users of the server, and their roles."""

from dataclasses import field
from enum import StrEnum

from models import tables
from models.repository import Repository
from planners.frozen import frozen


class Role(StrEnum):
    ADMIN = "admin"
    PLANNER = "planner"
    READ_ONLY = "read-only"


@frozen
class User:
    name: str
    role: Role
    password_hash: str = field(repr=False)


class Users(Repository):
    """The stored users."""

    def all(self) -> list[User]:
        rows = sorted(self._database.rows(tables.User.select()))
        return [User(name, Role(role), password_hash) for name, role, password_hash in rows]

    def get(self, name: str) -> User | None:
        return next((user for user in self.all() if user.name == name), None)

    def add(self, user: User) -> bool:
        """Add a user. Returns False if the name is taken."""
        return bool(self._database.add_new(tables.User, [(user.name, user.role.value, user.password_hash)]))

    def put(self, user: User) -> None:
        self._database.put(tables.User, [(user.name, user.role.value, user.password_hash)])

    def remove(self, name: str) -> None:
        self._database.remove(tables.User, [(name,)])
