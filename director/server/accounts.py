"""Creates and deletes users, and sets their passwords."""

import re
import secrets
from collections.abc import Sequence

from director.credentials.passwords import ADMIN, derived_password, generated_password, hash_password, new_salt
from director.operations.teams import check_team_names
from director.options import Operator
from director.signals.policies import AUTOSCALER
from director.tasks.running import record_event
from director.workspace import Workspace
from models.store import Store
from models.users import Role, User
from planners.codes import Code
from planners.errors import DirectorError, suggest
from planners.wording import command

RESURRECTOR = "resurrector"
"""The user name under which the server's own repairs are recorded."""

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}")
_SHORTEST_PASSWORD = 12


def ensure_admin(store: Store) -> None:
    """Creates the user `admin` with a generated password, unless the director has an admin already."""
    if all(user.role is not Role.ADMIN or store.teams.of("user", user.name) for user in store.users.all()):
        store.users.add(_with_password(store, ADMIN, Role.ADMIN, None)[0])


def admin_password(store: Store) -> str:
    user = store.users.get(ADMIN)
    if user and (password := generated_password(store.cipher.keys, user.password_hash)):
        return password
    raise DirectorError(
        Code.BadUsage,
        f"there is no user {ADMIN!r} with a generated password, and no other password can be read back",
        f"run 'director {'reset-password' if user else 'create-user'} {ADMIN}', or use --no-credentials",
    )


def create_user(
    workspace: Workspace, operator: Operator, name: str, role: Role, password: str | None, teams: Sequence[str] = ()
) -> str:
    """Creates a user and returns the password, which is generated unless it is given.

    With `teams`, the role holds only for what they own.
    """
    if not _NAME.fullmatch(name) or name in (RESURRECTOR, AUTOSCALER):
        fix = f"use up to 64 letters, digits and . _ @ -, and neither {RESURRECTOR!r} nor {AUTOSCALER!r}"
        raise DirectorError(Code.BadUsage, f"{name!r} cannot be a user's name", fix)
    _check(password)
    check_team_names(teams)
    store = workspace.begin()
    user, password = _with_password(store, name, role, password)
    with store.database.writing():
        if not store.users.add(user):
            fix = f"give it a new password with '{command('reset-password', name)}', or delete it first"
            raise DirectorError(Code.BadUsage, f"there is a user {name!r} already", fix)
        store.teams.put("user", name, teams)
        record_event(store, operator, "create", "user", name)
    return password


def reset_password(workspace: Workspace, operator: Operator, name: str, password: str | None) -> str:
    _check(password)
    store = workspace.store
    user, password = _with_password(store, name, _existing(store, name).role, password)
    with store.database.writing():
        store.users.put(user)
        record_event(store, operator, "update", "user", name)
    return password


def delete_user(workspace: Workspace, operator: Operator, name: str) -> None:
    store = workspace.store
    _existing(store, name)
    with store.database.writing():
        store.users.remove(name)
        record_event(store, operator, "delete", "user", name)


def _with_password(store: Store, name: str, role: Role, password: str | None) -> tuple[User, str]:
    salt = new_salt()
    password = password or (derived_password(store.cipher.key, salt) if name == ADMIN else secrets.token_hex(16))
    return User(name, role, hash_password(password, salt)), password


def _check(password: str | None) -> None:
    if password is not None and len(password) < _SHORTEST_PASSWORD:
        cause = f"a password needs at least {_SHORTEST_PASSWORD} characters"
        raise DirectorError(Code.BadUsage, cause, "give a longer one, or none to have one generated")


def _existing(store: Store, name: str) -> User:
    if user := store.users.get(name):
        return user
    fix = suggest(name, [user.name for user in store.users.all()], f"create it with '{command('create-user', name)}'")
    raise DirectorError(Code.BadUsage, f"there is no user {name!r}", fix)
