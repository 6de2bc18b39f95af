"""The interface to the place where the values of variables are kept, and the database as one such place."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

from models.store import Store
from models.variables import SHARED_SCOPE
from planners.codes import Code
from planners.errors import DirectorError, ProblemCollector
from planners.variables.generation import StoredVariable
from planners.variables.pins import versions_in

if TYPE_CHECKING:
    from director.credentials.outside_store import OutsideStore


class VariableStore(Protocol):
    """Keeps the values of variables, by scope and name. A scope is a deployment's name, or `SHARED_SCOPE`."""

    is_outside: bool
    """Whether the values are in a config server, so that the director's records hold only pins."""

    def of(self, scope: str) -> dict[str, StoredVariable]:
        """The variables of a scope, as the director last stored them."""

    def put(self, scope: str, values: Mapping[str, StoredVariable], seen: Mapping[str, StoredVariable]) -> None:
        """Stores those of `values` that differ from what the caller had `seen`."""

    def delete(self, scope: str, name: str) -> None: ...

    def shared_values(self, document: Any) -> dict[str, Any]:
        """The present values of at least those shared variables that a document mentions and that have one."""

    def reveal(self, value: Any, all_of_them: bool = True) -> Any:
        """Fills in the pins in a value from a revision or a record. With `all_of_them`, a lost version is an error."""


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

    def shared_values(self, document: Any) -> dict[str, Any]:
        return {name: variable.value for name, variable in self.of(SHARED_SCOPE).items()}

    def reveal(self, value: Any, all_of_them: bool = True) -> Any:
        if all_of_them and (pinned := versions_in(value)):
            raise DirectorError(
                Code.ConfigServerDisabledError,
                f"Failed to fetch variable '{min(pinned).name}' from config server: "
                "Director is not configured with a config server",
                "enable 'config_server' in the settings again",
            )
        return value


def variable_store(store: Store) -> VariableStore:
    """Opens the variable store that the settings name."""
    return outside_store(store) or DatabaseStore(store)


def place_of_variables(store: Store) -> tuple[str, str | None] | None:
    """The config server's URL and the director's name in it, or None if the database keeps the values."""
    document = store.settings_document() or {}
    server = document.get("config_server", {})
    return (server.get("url"), document.get("name")) if server.get("enabled") else None


def outside_store(store: Store) -> "OutsideStore | None":
    """Opens the config server, if the settings enable one."""
    if not place_of_variables(store):
        return None
    from director.credentials.config_server import ConfigServer
    from director.credentials.outside_store import OutsideStore
    from planners.manifests.settings import read_settings

    settings = read_settings(store.settings_document(), ProblemCollector())
    return OutsideStore(ConfigServer.of(settings), store.variables, settings.name)
