"""Reads the sim cloud's `config.yml`, which says how long calls take and which of them fail."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import Any

from director.clouds.sim.agent import AGENT_MESSAGES
from director.clouds.sim.cpi import CPI_METHODS
from planners import documents
from planners.codes import Code
from planners.documents.tree import location_of
from planners.errors import DirectorError, Location, ProblemCollector, suggest
from planners.frozen import frozen

_SCRIPTS = ("pre-start", "post-start", "post-deploy", "pre-stop", "post-stop")
# Real methods, so a config may name them, although this cloud has no use for them.
_UNUSED_METHODS = (
    "current_vm_id",
    *("create_network", "delete_network", "get_task", "cancel_task", "ssh", "shutdown", "delete_arp_entries"),
    *("sync_dns", "sync_dns_with_signed_url", "compile_package_with_signed_url", "fetch_logs_with_signed_url"),
)
_METHODS = frozenset((*CPI_METHODS, *AGENT_MESSAGES, *_SCRIPTS, *_UNUSED_METHODS))

_Kind = tuple[str, Callable[[Any], object]]
_MAPPING: _Kind = ("a mapping", lambda value: isinstance(value, dict))
_LIST: _Kind = ("a list", lambda value: isinstance(value, list))
_TEXT: _Kind = ("text", lambda value: isinstance(value, str))
_FLAG: _Kind = ("true or false", lambda value: isinstance(value, bool))
_SECONDS: _Kind = ("a number of seconds, 0 or more", lambda value: _is_amount(value, int | float))
_FAULT_KEYS: Mapping[str, _Kind] = {
    "method": _TEXT,
    "instance": ("GROUP/INDEX", lambda value: isinstance(value, str) and re.fullmatch(r".+/[0-9]+", value)),
    "package": _TEXT,
    "times": ("a whole number, 0 or more", lambda value: _is_amount(value, int)),
    "error": _TEXT,
    "ok_to_retry": _FLAG,
    "takes_effect": _FLAG,
    "hang": _FLAG,
}


@frozen
class Fault:
    counter: str
    """The key under which the fault's firings are counted. Rewriting the file starts new counts."""
    method: str
    instance: str | None = None
    package: str | None = None
    times: int | None = None
    error: str = "CloudError"
    ok_to_retry: bool = False
    takes_effect: bool = False
    hang: bool = False


@frozen
class SimConfig:
    """The configured latencies and faults, each keyed by the name of a method or a script."""

    latency: Mapping[str, float] = field(default_factory=dict)
    faults: Mapping[str, Sequence[Fault]] = field(default_factory=dict)


def read_config(path: Path) -> SimConfig:
    try:
        written_at = path.stat().st_mtime_ns
    except FileNotFoundError:
        return SimConfig()
    except OSError as error:
        raise DirectorError(Code.FileUnreadable, f"cannot be read: {error.strerror}", at=Location(str(path))) from error
    document = documents.read(path)
    if document is None:
        return SimConfig()
    if not isinstance(document, dict):
        at = location_of(document) or Location(str(path), 1)
        raise DirectorError(Code.ValidationInvalidType, "must be a mapping", "use the keys 'latency' and 'fail'", at)
    problems = ProblemCollector()
    sections = _checked(document, {"latency": _MAPPING, "fail": _LIST}, "key", problems)
    latency = _checked(sections.get("latency", {}), dict.fromkeys(_METHODS, _SECONDS), "method", problems)
    faults: dict[str, list[Fault]] = {}
    entries = sections.get("fail", [])
    for index, entry in enumerate(entries):
        with problems.collecting():
            fault = _fault(entry, f"{written_at}/{index}/{entry!r}", location_of(entries, index), problems)
            faults.setdefault(fault.method, []).append(fault)
    problems.raise_errors()
    return SimConfig(latency, faults)


def _fault(entry: object, counter: str, at: Location | None, problems: ProblemCollector) -> Fault:
    if not isinstance(entry, dict):
        raise DirectorError(Code.ValidationInvalidType, "a fault must be a mapping", "write {method: NAME}", at)
    values = _checked(entry, _FAULT_KEYS, "key", problems)
    if "method" not in values:
        raise DirectorError(Code.ValidationMissingField, "a fault needs a 'method'", "name the call that fails", at)
    if values["method"] not in _METHODS:
        raise _unknown("method", values["method"], _METHODS, location_of(entry, "method"))
    if "package" in values and values["method"] != "compile_package":
        cause = "'package' applies only to the method compile_package"
        raise DirectorError(Code.ValidationInvalidValue, cause, "remove it", location_of(entry, "package"))
    return Fault(counter, **values)


def _checked(
    mapping: dict[Any, Any], kinds: Mapping[str, _Kind], noun: str, problems: ProblemCollector
) -> dict[str, Any]:
    """Returns the entries of a mapping that are valid and have a value, and reports the invalid ones to `problems`."""
    valid = {}
    for key, value in mapping.items():
        at = location_of(mapping, key)
        with problems.collecting():
            if key not in kinds:
                raise _unknown(noun, str(key), kinds, at)
            description, accepts = kinds[key]
            if accepts(value):
                valid[key] = value
            elif value is not None:
                raise DirectorError(Code.ValidationInvalidType, f"{key!r} must be {description}", at=at)
    return valid


def _unknown(noun: str, name: str, known: Collection[str], at: Location | None) -> DirectorError:
    return DirectorError(Code.ValidationInvalidValue, f"unknown {noun} {name!r}", suggest(name, known, "remove it"), at)


def _is_amount(value: Any, kind: Any) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool) and 0 <= value < math.inf
