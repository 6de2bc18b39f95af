"""A config server as the variable store. The director's own rows then hold pins."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from director.credentials.config_server import Absent, ConfigServer
from models.variables import SHARED_SCOPE, Variables
from planners.codes import Code
from planners.documents.interpolation import inert_variables, interpolate, references, variable_of
from planners.errors import DirectorError, Problem, ProblemCollector
from planners.variables.generation import StoredVariable
from planners.variables.pins import Credential, Version, revealed, version_of, versions_in

_NAME_RULES = {
    r"[^-/\w]": "must only contain alphanumeric, underscores, dashes, or forward slash characters",
    r"/\Z": "must not end with a forward slash",
    r"//": "must not contain two consecutive forward slashes",
}


class OutsideStore:
    """Keeps the values in a config server, and in the database the id of each one's last known version.

    A row that still has a value dates from before the config server, and the next deploy that reads it copies it
    there. An instance of this class reads each version once, so it is for one run.
    """

    is_outside = True

    def __init__(self, server: ConfigServer, rows: Variables, director_name: str) -> None:
        self.server = server
        self.rows = rows
        self._director_name = director_name
        self._read: dict[Version, Credential | Absent] = {}

    def name_of(self, scope: str, name: str) -> str:
        """The absolute name that the config server has a variable under."""
        for pattern, rule in _NAME_RULES.items():
            if re.search(pattern, name, re.ASCII):
                raise DirectorError(Code.ConfigServerIncorrectNameSyntax, f"Variable name '{name}' {rule}", "rename it")
        return name if name.startswith("/") else f"/{self._director_name}/{scope}/{name}"

    def of(self, scope: str) -> dict[str, StoredVariable]:
        rows = self.rows.of(scope)
        values = self.values([row.value for row in rows.values()])
        return {
            name: StoredVariable(revealed(row.value, values), row.options_digest)
            for name, row in rows.items()
            if version_of(row.value) in (None, *values)
        }

    def put(self, scope: str, values: Mapping[str, StoredVariable], seen: Mapping[str, StoredVariable]) -> None:
        for name, variable in values.items():
            if variable != seen.get(name):
                pin = self.server.set(self.name_of(scope, name), variable.value).version.pin()
                self.rows.put(scope, {name: StoredVariable(pin, variable.options_digest)}, self.rows.of(scope))

    def delete(self, scope: str, name: str) -> None:
        """Deletes a variable with all its versions or, if the database still has a value of its own, only that."""
        row = self.rows.of(scope).get(name)
        if row is None or version_of(row.value):
            self.server.delete(self.name_of(scope, name))
        self.rows.delete(scope, name)

    def shared_values(self, document: Any) -> dict[str, Any]:
        mentioned = inert_variables(document).union(map(variable_of, references(document)))
        names = sorted(self.name_of(SHARED_SCOPE, name) for name in mentioned if name.startswith("/"))
        found = {name: c.value for name, c in self.server.current(names).items() if isinstance(c, Credential)}
        return found | {
            name: row.value for name, row in self.rows.of(SHARED_SCOPE).items() if not version_of(row.value)
        }

    def refuse_unfilled(self, document: Any) -> None:
        """Refuses a document that belongs to no deployment, if a variable in it has no value."""
        missing = interpolate(document, self.shared_values(document)).missing
        if relative := [name for name in missing if not name.startswith("/")]:
            cause = (
                "Relative paths are not allowed in this context. "
                f"The following must be be switched to use absolute paths: {', '.join(map(repr, relative))}"
            )
            fix = "start each name with '/', or give its value with -v NAME=VALUE or -l FILE"
            raise DirectorError(Code.ConfigServerIncorrectNameSyntax, cause, fix, missing[relative[0]])
        problems = ProblemCollector()
        for name, found in self.server.current(missing).items():
            if isinstance(found, Absent):
                problems.error(Code.ConfigServerFetchError, found.cause, "set it there first", missing[name])
        problems.raise_errors()

    def reveal(self, value: Any, all_of_them: bool = True) -> Any:
        if all_of_them:
            self.refuse_lost(versions_in(value))
        return revealed(value, self.values(value))

    def values(self, pinned: Any) -> dict[Version, Any]:
        """The value of each version that is pinned in `pinned`, unless the config server has lost it."""
        return {credential.version: credential.value for credential in self.read(versions_in(pinned))}

    def read(self, versions: Iterable[Version]) -> list[Credential]:
        """Those of some versions that the config server still has."""
        wanted = sorted(versions)
        self._read |= self.server.versions(version for version in wanted if version not in self._read)
        return [found for version in wanted if isinstance(found := self._read[version], Credential)]

    def secrets(self, versions: Collection[Version]) -> list[Any]:
        """The values to redact for some versions. Those that this process has seen are not asked for again."""
        seen = self.server.seen
        self.read(version for version in versions if version not in seen)
        return [seen[version] for version in versions if version in seen]

    def refuse_lost(self, versions: Iterable[Version]) -> None:
        self.read(wanted := sorted(versions))
        fix = "deploy the manifest again, which takes the present versions"
        if lost := [found for version in wanted if isinstance(found := self._read[version], Absent)]:
            raise DirectorError.of(Problem(Code.ConfigServerMissingName, absent.cause, fix) for absent in lost)
