"""Stores generated credentials, encrypted."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Any
from uuid import uuid4

from models.database import ConflictError
from models.encryption import UndecryptableError
from models.repository import SealedRepository
from models.tables import Variable
from planners.variables.generation import StoredVariable
from planners.variables.pins import version_of

SHARED_SCOPE = ""
CONFIGS_SCOPE = "/configs"
"""Has the values that were filled into configs. They are kept only so that they can be redacted."""
ROTATIONS_SCOPE = "/rotations"
"""Has the rotations that have not ended."""
RETIRED_SCOPE = "/retired"
"""Has the certificates of the CAs that rotations have dropped."""


def scope_of(name: str, deployment: str) -> str:
    """The scope that a deployment's variable is stored under.

    A name that starts with `/` is the same variable in every deployment.
    """
    return SHARED_SCOPE if name.startswith("/") else deployment


class Variables(SealedRepository):
    """The stored variables, by scope and name."""

    def of(self, scope: str) -> dict[str, StoredVariable]:
        query = Variable.select(Variable.name, Variable.sealed).where(Variable.scope == scope)
        return {name: self._cipher.open(sealed, StoredVariable) for name, sealed in sorted(self._database.rows(query))}

    def readable(self, scopes: Collection[str]) -> dict[str, dict[str, StoredVariable]]:
        """The variables of many scopes, less the damaged ones."""
        found: dict[str, dict[str, StoredVariable]] = defaultdict(dict)
        for scope, name, sealed in self._database.rows(
            Variable.select().where(self._database.among(Variable.scope, scopes))
        ):
            with suppress(UndecryptableError):
                found[scope][name] = self._cipher.open(sealed, StoredVariable)
        return found

    def stamps(self) -> dict[str, str]:
        """A text for each scope that changes whenever one of its variables does. Nothing is decrypted."""
        hashes: dict[str, Any] = defaultdict(sha256)
        for scope, _, sealed in self._database.rows(Variable.select().order_by(Variable.scope, Variable.name)):
            hashes[scope].update(sealed)
        return {scope: hashed.hexdigest() for scope, hashed in hashes.items()}

    def has_any(self, *scopes: str) -> bool:
        return bool(self._database.rows(Variable.select(Variable.name).where(Variable.scope.in_(scopes)).limit(1)))

    def remember_config_values(self, values: Iterable[object]) -> None:
        known = [variable.value for variable in self.of(CONFIGS_SCOPE).values()]
        self.put(CONFIGS_SCOPE, {uuid4().hex: StoredVariable(value, "") for value in values if value not in known}, {})

    def put(self, scope: str, values: Mapping[str, StoredVariable], seen: Mapping[str, StoredVariable]) -> None:
        """Store those of `values` that differ from what the plan had `seen`."""
        rows = {
            name: (scope, name, self._cipher.seal(value)) for name, value in values.items() if value != seen.get(name)
        }
        new = [row for name, row in rows.items() if name not in seen]
        if self._database.add_new(Variable, new) < len(new):
            raise ConflictError.about("a variable")
        self._database.put(Variable, [row for name, row in rows.items() if name in seen])

    def delete(self, scope: str, name: str) -> None:
        self._database.remove(Variable, [(scope, name)])

    def forget_pins(self) -> None:
        """Drops the rows that only name a version in a config server."""
        rows = self._database.rows(Variable.select(Variable.scope, Variable.name, Variable.sealed))
        opened = (((scope, name), self._cipher.open(sealed, StoredVariable)) for scope, name, sealed in rows)
        self._database.remove(Variable, [key for key, variable in opened if version_of(variable.value)])
