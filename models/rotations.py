"""Stores the rotations that have not ended, and the CAs that rotations have dropped, as rows among the variables."""

import json
from collections.abc import Iterable

from models.codec import decode, to_text
from models.database import ConflictError
from models.variables import RETIRED_SCOPE, ROTATIONS_SCOPE, Variables
from planners.digests import digest
from planners.variables.generation import StoredVariable
from planners.variables.rotation import Rotation


class Rotations:
    """The stored rotations. Call what changes them in a transaction that has locked out other writers."""

    def __init__(self, variables: Variables) -> None:
        self._variables = variables

    def unfinished(self) -> list[Rotation]:
        return [decode(row.value, Rotation) for row in self._variables.of(ROTATIONS_SCOPE).values()]

    def find(self, scope: str, name: str) -> Rotation | None:
        return next((each for each in self.unfinished() if (each.scope, each.name) == (scope, name)), None)

    def put(self, rotation: Rotation) -> None:
        row = StoredVariable(json.loads(to_text(rotation)), "")
        self._variables.put(ROTATIONS_SCOPE, {_key(rotation): row}, self._variables.of(ROTATIONS_SCOPE))

    def end(self, seen: Rotation, completed: Rotation) -> None:
        """Forgets a rotation and the old keys, and remembers the certificates of the CAs that it has dropped."""
        if self.find(seen.scope, seen.name) not in (seen, None):
            raise ConflictError.about(f"the rotation of {seen.name!r}")
        self._variables.delete(ROTATIONS_SCOPE, _key(seen))
        self._retire(each.old_certificate for each in completed.replacements)

    def retired(self) -> set[str]:
        return {row.value for row in self._variables.of(RETIRED_SCOPE).values()}

    def _retire(self, certificates: Iterable[str]) -> None:
        rows = {digest(certificate): StoredVariable(certificate, "") for certificate in certificates}
        self._variables.put(RETIRED_SCOPE, rows, self._variables.of(RETIRED_SCOPE))


def _key(rotation: Rotation) -> str:
    return json.dumps([rotation.scope, rotation.name])
