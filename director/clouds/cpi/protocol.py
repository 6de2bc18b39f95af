"""The JSON that goes to a CPI and comes back."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from director.clouds.base import INVALID_RESPONSE as INVALID_RESPONSE
from director.clouds.base import CpiError
from director.system import lenient_json

OLDEST_VERSION, NEWEST_VERSION = 2, 3

_ABOUT_A_VM = frozenset({"create_vm", "delete_vm", "attach_disk", "detach_disk"})
_PREFIX = "Bosh::Clouds::"
_OLD_NOT_IMPLEMENTED = {"InvalidCall": "Method is not known", "CloudError": "Invalid Method:"}


@dataclass(frozen=True)
class Request:
    """One request to a CPI, which `encode` turns into the JSON for its standard input."""

    method: str
    arguments: Sequence[Any]
    id: str
    director_uuid: str
    properties: Mapping[str, Any]
    api_version: int | None = None
    """The CPI API version to speak. It is None for `info`, the call that finds it out."""
    stemcell_api_version: int | None = None

    def encode(self) -> bytes:
        context = {**self.properties, "director_uuid": self.director_uuid, "request_id": self.id}
        if self.method in _ABOUT_A_VM and self.stemcell_api_version is not None:
            context["vm"] = {"stemcell": {"api_version": self.stemcell_api_version}}
        version = {"api_version": self.api_version} if self.api_version else {}
        return json.dumps({"method": self.method, "arguments": self.arguments, "context": context, **version}).encode()


@dataclass(frozen=True)
class Response:
    result: Any = None
    error: CpiError | None = None
    log: str = ""


def read_response(method: str, output: bytes) -> Response | None:
    """Parses a CPI's output, and checks the type of its result. Returns None if it is no response at all."""
    try:
        answer = lenient_json.loads(output)
    except (ValueError, RecursionError):
        return None
    if not (isinstance(answer, dict) and answer.keys() & {"result", "error"}):
        return None
    log = str(answer.get("log") or "")
    match answer.get("error"):
        case None if expected := _expected_instead(method, answer.get("result")):
            return Response(error=CpiError(INVALID_RESPONSE, f"its result is not {expected}"), log=log)
        case None:
            return Response(answer.get("result"), log=log)
        case {"type": str(kind)} as error:
            return Response(error=_error(kind.removeprefix(_PREFIX), error), log=log)
    return None


def _error(kind: str, error: Mapping[str, Any]) -> CpiError:
    """Builds the `CpiError` for an error in a response.

    `ok_to_retry` is believed only for `VMCreationFailed`, where it says that another try may succeed.
    """
    message = str(error.get("message") or "")
    if kind in _OLD_NOT_IMPLEMENTED and message.startswith(_OLD_NOT_IMPLEMENTED[kind]):
        kind = "NotImplemented"
    return CpiError(kind, message, kind == "VMCreationFailed" and error.get("ok_to_retry") is True)


def _expected_instead(method: str, result: Any) -> str | None:
    match method:
        case "create_vm" if not _is_new_vm(result):
            return "a VM's id and its networks"
        case "create_disk" | "create_stemcell" | "snapshot_disk" if not _is_id(result):
            return "an id"
        case "update_disk" if result and not _is_id(result):
            return "an id or null"
        case "has_vm" | "has_disk" if not isinstance(result, bool):
            return "true or false"
        case "calculate_vm_cloud_properties" if not isinstance(result, dict | None):
            return "a mapping"
    return None


def _is_new_vm(result: Any) -> bool:
    match result:
        case [cid, dict(networks)]:
            return _is_id(cid) and all(isinstance(network, dict | None) for network in networks.values())
        case [cid, None | []]:
            return _is_id(cid)
    return False


def _is_id(value: Any) -> bool:
    return type(value) in (str, int) and value != ""
