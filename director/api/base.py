"""What the parts of `Director` share."""

from collections.abc import Sequence
from typing import Any, TypedDict

from director.options import Operator
from director.workspace import Workspace
from planners.domain.request import Request, Verb
from planners.manifests.silencing import read_warning_codes
from planners.manifests.updates import read_pace


class Pace(TypedDict, total=False):
    """How a change is rolled out. `canaries` and `max_in_flight` are numbers, or percentages such as "25%"."""

    skip_drain: bool
    canaries: int | str | None
    max_in_flight: int | str | None
    silence_warnings: Sequence[str]
    """The codes of the warnings that the plan is to leave out."""


class DeployFlags(Pace, total=False):
    """The keywords that `plan`, `deploy` and `propose` share. Each is False by default."""

    recreate: bool
    recreate_persistent_disks: bool
    allow_empty_disks: bool
    force_latest_variables: bool


class MethodGroup:
    """The base of each part of `Director`: the state that it acts on, and who acts."""

    _workspace: Workspace
    _operator: Operator


def as_sequence(texts: str | Sequence[str]) -> Sequence[str]:
    return (texts,) if isinstance(texts, str) else texts


def request_of(verb: Verb, pace: Pace, **fields: Any) -> Request:
    if unknown := pace.keys() - Pace.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    canaries, most = read_pace(pace.get("canaries"), pace.get("max_in_flight"))
    fields["silenced_warnings"] = read_warning_codes(pace.get("silence_warnings", ()))
    return Request(verb, skip_drain=pace.get("skip_drain", False), canaries=canaries, max_in_flight=most, **fields)


def deploy_request(flags: DeployFlags) -> Request:
    pace = flags.copy()
    fields = {
        "recreate": pace.pop("recreate", False),
        "recreate_disks": pace.pop("recreate_persistent_disks", False),
        "allow_empty_disks": pace.pop("allow_empty_disks", False),
        "force_latest_variables": pace.pop("force_latest_variables", False),
    }
    return request_of(Verb.DEPLOY, pace, **fields)
