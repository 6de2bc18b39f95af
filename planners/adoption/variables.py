"""The credential versions that BOSH has pinned, with their values."""

from collections.abc import Mapping
from typing import Any

from planners.adoption.rows import BoshRows, Row
from planners.digests import as_json
from planners.documents.interpolation import interpolate, references, variable_of
from planners.variables.pins import Credential, Version


def variable_sets(bosh: BoshRows, deployment_id: int) -> tuple[int | None, int | None]:
    """Returns the ids of the variable sets of a deployment's last success and of its last attempt.

    Every deploy makes a set, with or without variables, and an instance names the set of the last one to reach it.
    """
    sets = bosh.where("variable_sets", "deployment_id", deployment_id)
    succeeded = max((row["id"] for row in sets if row["deployed_successfully"]), default=None)
    return succeeded, sets[-1]["id"] if sets else None


def versions_in_use(bosh: BoshRows) -> set[Version]:
    """Returns the versions that an instance runs, or that a deployment's last success had."""
    sets = {row["variable_set_id"] for row in bosh["instances"]}
    sets.update(variable_sets(bosh, row["id"])[0] for row in bosh["deployments"])
    return {_version(row) for row in bosh["variables"] if row["variable_set_id"] in sets}


def scope_and_name(director: str, absolute: str) -> tuple[str, str]:
    """Splits a credential's name into a deployment and the name that it uses, or "" and a shared name."""
    deployment, _, name = absolute.removeprefix(f"/{director}/").partition("/")
    return (deployment, name) if deployment and name else ("", absolute)


class PinnedValues:
    """Fills in variables as BOSH did for an instance, with the versions of its variable set."""

    def __init__(self, bosh: BoshRows, director: str, values: Mapping[Version, Any]) -> None:
        self._bosh, self._director, self._values = bosh, director, values

    def of_set(self, set_id: int | None) -> list[Credential]:
        versions = map(_version, self._bosh.where("variables", "variable_set_id", set_id))
        return [Credential(version, self._values[version]) for version in versions if version in self._values]

    def named_by(self, deployment: str, set_id: int | None) -> dict[str, Credential]:
        """Returns the credentials of a set by each name that a deployment may write for them.

        What a set has received through a link belongs to the link's provider, and only to that.
        """
        named = {}
        for row in self._bosh.where("variables", "variable_set_id", set_id):
            owner = self._owner(row)
            if owner == deployment and (version := _version(row)) in self._values:
                credential = named[version.name] = Credential(version, self._values[version])
                scope, name = scope_and_name(self._director, version.name)
                named |= {name: credential} if scope == deployment else {}
        return named

    def fill(self, value: Any, deployment: str, *set_ids: int | None) -> Any:
        """Fills in a value that `deployment` wrote. Of several sets, the first that has a variable counts."""
        if not (self._values and (names := set(map(variable_of, references(value))))):
            return value
        known: dict[str, Credential] = {}
        for set_id in reversed(set_ids):
            known |= self.named_by(deployment, set_id)
        return as_json(interpolate(value, {name: known[name].value for name in names & known.keys()}).document)

    def _owner(self, variable: Row) -> str:
        if not variable["is_local"]:
            return str(variable["provider_deployment"])
        deployment_id = self._bosh.get("variable_sets", variable["variable_set_id"])["deployment_id"]
        return str(self._bosh.get("deployments", deployment_id)["name"])


def _version(variable: Row) -> Version:
    return Version(variable["variable_name"], variable["variable_id"])
