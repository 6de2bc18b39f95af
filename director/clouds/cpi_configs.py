"""Which executable a call goes to, and with which properties, as the CPI configs say."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import field
from pathlib import Path
from typing import Any

from director.credentials.store import variable_store
from models.store import Store
from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.documents import interpolate, load
from planners.documents.tree import location_of, plain
from planners.domain.change import VmChange
from planners.domain.plan import Plan
from planners.errors import DirectorError, Location, suggest
from planners.frozen import frozen

_WORD = re.compile(r"[\w-]+")
_UPDATE = "store it with 'director update-cpi-config'"


@frozen
class Cpi:
    """A CPI executable, with its name in the CPI config and the properties that go into each call's context."""

    name: str | None
    path: Path
    properties: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        return f"the CPI {self.name!r} ({self.path})" if self.name else f"the CPI {self.path}"


@frozen
class _Entry:
    """One entry of `cpis` in a CPI config."""

    name: str
    type: str
    exec_path: str | None
    former_names: tuple[str, ...]
    properties: Mapping[str, Any] = field(repr=False)
    at: Location | None

    @property
    def bosh_path(self) -> Path:
        return Path(f"/var/vcap/jobs/{self.type}_cpi/bin/cpi")


class CpiConfigs:
    """The CPIs that the stored CPI configs define, looked up by their present or former names."""

    def __init__(self, store: Store, default: Path) -> None:
        self._store = store
        self._default = default
        self._entries = _stored(store)

    def names(self) -> list[str | None]:
        """Lists the CPIs' names, or only None, for the director's own CPI, if no config names any."""
        return [name for name, entry in self._entries.items() if name == entry.name] or [None]

    def find(self, name: str | None) -> Cpi:
        if entry := self._entries.get(name or ""):
            return Cpi(entry.name, self._path(entry), self._properties(entry))
        if name:
            raise _not_found(name, self._entries)
        return Cpi(None, self._default)

    def _path(self, entry: _Entry) -> Path:
        """Returns a CPI's executable: its `exec_path`, BOSH's standard path, or else the director's own CPI.

        The director's own can stand in for only one type, so that no cloud's credentials go to another cloud's CPI.
        """
        if entry.exec_path or entry.bosh_path.exists():
            return Path(entry.exec_path or entry.bosh_path)
        types = {other.type for other in self._entries.values() if not (other.exec_path or other.bosh_path.exists())}
        if len(types) > 1:
            cause = f"the CPIs of types {' and '.join(sorted(types))} cannot all be {self._default}"
            raise DirectorError(Code.CpiNotFound, cause, f"give them an 'exec_path', and {_UPDATE}", entry.at)
        return self._default

    def _properties(self, entry: _Entry) -> Mapping[str, Any]:
        shared = variable_store(self._store).shared_values(entry.properties)
        filled = interpolate(entry.properties, shared, follow=shared)
        for name, at in filled.missing.items():
            cause = f"variable {name!r} of the CPI {entry.name!r} has no value"
            raise DirectorError(Code.ConfigServerFetchError, cause, f"{_UPDATE} and -v NAME=VALUE or -l FILE", at)
        properties: Mapping[str, Any] = plain(filled.document)
        return properties


def configured_names(store: Store) -> list[str]:
    """Lists the present names of the CPIs in the CPI configs. A faulty config gives none."""
    with suppress(DirectorError):
        return [name for name, entry in _stored(store).items() if name == entry.name]
    return []


def present_names(store: Store) -> dict[str | None, str]:
    """Maps each former name of a CPI to its present one.

    A faulty config gives an empty map; the fault is reported when a CPI is called.
    """
    with suppress(DirectorError):
        return {name or None: entry.name for name, entry in _stored(store).items() if name != entry.name}
    return {}


def refuse_unknown_cpis(store: Store, plan: Plan) -> None:
    """Raises an error if the plan would stop a VM's jobs and then find no CPI to delete the VM with."""
    going = (change for change in plan.changes if change.vm is not VmChange.NONE)
    users = {vm.spec.cpi: change.name for change in going if (vm := change.instance.vm) and vm.spec.cpi}
    known = _stored(store) if users else {}
    for name, user in users.items():
        if name not in known:
            raise _not_found(name, known).about(user)


def _not_found(name: str, known: Iterable[str]) -> DirectorError:
    fix = suggest(name, known, f"add it to 'cpis', or to a CPI's 'migrated_from', and {_UPDATE}")
    return DirectorError(
        Code.CpiNotFound, f"no CPI config has the CPI {name!r}", fix, in_bosh=BoshError.UNKNOWN_CPI.of(name=name)
    )


def check_cpi_config(document: object) -> None:
    """Refuses a faulty CPI config. If it were stored, no CPI could be called, not even to repair a VM."""
    _by_name([document])


def _stored(store: Store) -> dict[str, _Entry]:
    return _by_name(load(config.text, f"cpi config {config.name!r}") for config in store.configs.current("cpi"))


def _by_name(documents: Iterable[object]) -> dict[str, _Entry]:
    """Indexes the CPIs of some configs by their present and former names."""
    entries: dict[str, _Entry] = {}
    for entry in _entries(documents):
        for name in (entry.name, *entry.former_names):
            if entries.setdefault(name, entry) is not entry:
                raise DirectorError(Code.CpiDuplicateName, f"two CPIs are named {name!r}", "rename one", entry.at)
    return entries


def _entries(documents: Iterable[object]) -> Iterator[_Entry]:
    for document in documents:
        cpis = document.get("cpis") if isinstance(document, dict) else None
        if cpis is None:
            fix = f"list the CPIs under that key, and {_UPDATE}"
            raise DirectorError(Code.ValidationMissingField, "a CPI config needs 'cpis'", fix, location_of(document))
        if not isinstance(cpis, list) or not all(isinstance(item, dict) for item in cpis):
            raise _invalid("'cpis' must be a list of mappings", location_of(document))
        yield from map(_entry, cpis)


def _entry(item: Mapping[str, Any]) -> _Entry:
    at = location_of(item)
    name, kind, path = item.get("name"), item.get("type"), item.get("exec_path")
    properties, former = item.get("properties") or {}, item.get("migrated_from") or []
    if not (isinstance(name, str) and name):
        raise _invalid("a CPI needs a 'name'", at)
    if not (isinstance(kind, str) and _WORD.fullmatch(kind)):
        raise _invalid(f"the 'type' of the CPI {name!r} must be a word, such as 'aws'", at)
    if path is not None and not (isinstance(path, str) and path.startswith("/") and "\0" not in path):
        raise _invalid(f"the 'exec_path' of the CPI {name!r} must be an absolute path", at)
    if not isinstance(properties, dict):
        raise _invalid(f"the 'properties' of the CPI {name!r} must be a mapping", at)
    if not (isinstance(former, list) and all(isinstance(o, dict) and isinstance(o.get("name"), str) for o in former)):
        raise _invalid(f"the 'migrated_from' of the CPI {name!r} must be a list of mappings with a 'name'", at)
    return _Entry(name, kind, path, tuple(other["name"] for other in former), properties, at)


def _invalid(cause: str, at: Location | None) -> DirectorError:
    return DirectorError(Code.ValidationInvalidValue, cause, f"correct the config, and {_UPDATE}", at)
