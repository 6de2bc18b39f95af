"""Generated credentials."""

from collections.abc import Mapping

from models.database import ConflictError, Database
from models.encryption import Cipher
from models.tables import Variable
from planners.variables.generation import StoredVariable

SHARED_SCOPE = ""


def scope_of(name: str, deployment: str) -> str:
    """A name that starts with `/` is the same variable in every deployment."""
    return SHARED_SCOPE if name.startswith("/") else deployment


class Variables:
    def __init__(self, database: Database, cipher: Cipher) -> None:
        self._database = database
        self._cipher = cipher

    def of(self, scope: str) -> dict[str, StoredVariable]:
        query = Variable.select(Variable.name, Variable.sealed).where(Variable.scope == scope)
        return {name: self._cipher.open(sealed, StoredVariable) for name, sealed in sorted(self._database.rows(query))}

    def put(self, scope: str, values: Mapping[str, StoredVariable], seen: Mapping[str, StoredVariable]) -> None:
        """Store those of `values` that differ from what the plan had `seen`."""
        rows = {
            name: (scope, name, self._cipher.seal(value)) for name, value in values.items() if value != seen.get(name)
        }
        new = [row for name, row in rows.items() if name not in seen]
        if self._database.add_new(Variable, new) < len(new):
            raise ConflictError.about("a variable")
        self._database.put(Variable, [row for name, row in rows.items() if name in seen])
