"""The values of the credentials that BOSH has pinned: from a file, or from the config server."""

from collections.abc import Collection, Mapping
from dataclasses import field
from pathlib import Path
from typing import Any

from director.credentials.outside_store import OutsideStore
from planners.codes import Code
from planners.digests import as_json
from planners.documents import load
from planners.documents.text import read_text
from planners.documents.tree import location_of
from planners.errors import DirectorError, Location
from planners.frozen import frozen
from planners.variables.pins import Credential, Version
from planners.wording import listed

_MOST_NAMED = 20
_FORM = "give each credential's name with a list of its versions, the newest first, each with 'id' and 'value'"


@frozen
class Credentials:
    """The value of each version, and the version of each name that the next deploy takes."""

    values: Mapping[Version, Any] = field(repr=False)
    newest: Mapping[str, Credential] = field(repr=False)


def read_credentials(file: Path, needed: Collection[Version]) -> Credentials:
    """Reads a file of credentials. A CA's transitional version is not yet the one that signs."""
    document, values, newest = load(read_text(file), str(file)), {}, dict[str, Credential]()
    if not isinstance(document, dict):
        raise DirectorError(Code.ValidationInvalidType, "this is no mapping of names", _FORM, Location(str(file)))
    for name, versions in document.items():
        is_list = isinstance(versions, list) and str(name).startswith("/")
        if not (is_list and all(isinstance(each, dict) and {"id", "value"} <= each.keys() for each in versions)):
            cause = f"{name!r} is not an absolute name with its versions"
            raise DirectorError(Code.ValidationInvalidType, cause, _FORM, location_of(document, name))
        for each in sorted(versions, key=lambda each: bool(each.get("transitional"))):
            version = Version(name, str(each["id"]))
            values[version] = as_json(each["value"])
            newest.setdefault(name, Credential(version, values[version]))
    if lacking := sorted(f"{version.name} ({version.id})" for version in needed if version not in values):
        cause = f"it lacks versions that BOSH's deployments use: {listed(lacking, _MOST_NAMED)}"
        fix = "add them; CredHub gives each for 'credhub get --id ID'"
        raise DirectorError(Code.ConfigServerMissingName, cause, fix, Location(str(file)))
    return Credentials(values, newest)


def fetch_credentials(outside: OutsideStore, needed: Collection[Version]) -> Credentials:
    """Reads the pinned versions from the config server, and writes nothing there."""
    outside.refuse_lost(needed)
    found = outside.server.current(sorted({version.name for version in needed}))
    newest = {name: each for name, each in found.items() if isinstance(each, Credential)}
    return Credentials({each.version: each.value for each in outside.read(needed)}, newest)
