"""The interface to the place where the values of variables are kept, and the database as one such place."""

from collections.abc import Mapping
from typing import Any, Protocol

from models.store import Store
from planners.codes import Code
from planners.errors import DirectorError
from planners.variables.generation import StoredVariable
from planners.variables.pins import versions_in


class VariableStore(Protocol):
    """Keeps the values of variables, by scope and name. A scope is a deployment's name, or `SHARED_SCOPE`."""

    is_outside: bool
    """Whether the values are in a config server, so that the director's records hold only pins."""

    def of(self, scope: str) -> dict[str, StoredVariable]:
        """The variables of a scope, as the director last stored them."""

    def put(self, scope: str, values: Mapping[str, StoredVariable], seen: Mapping[str, StoredVariable]) -> None:
        """Stores those of `values` that differ from what the caller had `seen`."""

    def delete(self, scope: str, name: str) -> None: ...

    def reveal(self, value: Any) -> Any:
        """Fills in the pins in a value that was read from a revision or another record."""


class DatabaseStore:
    """Keeps the values in the director's own database, encrypted."""

    is_outside = False

    def __init__(self, store: Store) -> None:
        self._rows = store.variables

    def of(self, scope: str) -> dict[str, StoredVariable]:
        return self._rows.of(scope)

    def put(self, scope: str, values: Mapping[str, StoredVariable], seen: Mapping[str, StoredVariable]) -> None:
        self._rows.put(scope, values, seen)

    def delete(self, scope: str, name: str) -> None:
        self._rows.delete(scope, name)

    def reveal(self, value: Any) -> Any:
        if pinned := versions_in(value):
            raise DirectorError(
                Code.ConfigServerDisabledError,
                f"Failed to fetch variable '{min(pinned).name}' from config server: "
                "Director is not configured with a config server",
                "enable 'config_server' in the settings again",
            )
        return value


def variable_store(store: Store) -> VariableStore:
    """Opens the variable store that the settings name."""
    return DatabaseStore(store)
