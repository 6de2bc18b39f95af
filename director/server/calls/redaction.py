"""Takes out of a call's answers whatever the caller may not see. Nothing is left for the client to hide."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from functools import cache, cached_property, partial
from pathlib import PurePath
from typing import Any

from director.operations.proposals import owners_of_proposal
from director.redaction import Redactors, without_paths
from director.remote.wire import Encoder, error_document, field_names
from director.server.authorization import Access
from director.server.calls.admission import Grant
from director.server.calls.requests import CallRequest
from director.server.routes.tasks import visible_event
from director.system.foreign_text import redacted
from models.configs import Config
from models.tasks import Task
from planners.domain.desired import DiskSpec
from planners.domain.plan import Plan, Source
from planners.domain.proposals import Proposal
from planners.domain.specs import VmSpec
from planners.domain.state import Condition, DeploymentRecord, GroupRecord, InstanceSpec, State
from planners.errors import DirectorError
from planners.secrecy import REDACTED

_FROM_SHARED_CONFIGS = (VmSpec, DiskSpec, Source)
"""The records that have values of configs or deployments which are not a team's own."""
_DIGESTS_OF_SECRETS: dict[type, tuple[str, ...]] = {
    InstanceSpec: ("rendered",),
    GroupRecord: ("errand_inputs",),
    Condition: ("inputs", "met_with"),
    DeploymentRecord: ("errand_successes",),
}
"""The fields against which a guess at a weak secret could be checked."""


class Censor:
    """Knows what one caller may see of one call."""

    def __init__(self, call: CallRequest, grant: Grant) -> None:
        self._call, self.grant = call, grant
        self.sources: list[Callable[[], set[str]]] = []
        """Functions that give the stored values which the call's plans have read."""
        self.deployments: set[str] = set()
        """The deployments that the call has planned."""

    def encoded(self, value: Any, path: Callable[[PurePath], Any] = str) -> Any:
        return _CensoringEncoder(self, path)(value)

    def hides(self, record: object) -> bool:
        if self.grant.is_directors_admin or self._call.method.is_public:
            return False
        return not self.grant.is_admin or isinstance(record, _FROM_SHARED_CONFIGS)

    def mask(self) -> Callable[[str], str]:
        """Returns the function that takes stored values out of a text.

        A planner's manifest can put a variable anywhere, such as in a group's name, which no view would hide.
        """
        found = set() if self.grant.is_admin else set[str]().union(*(source() for source in self.sources))
        secrets = sorted(found | {secret.lower() for secret in found}, key=len, reverse=True)
        return cache(partial(redacted, secrets=secrets)) if secrets else str

    def error(self, error: DirectorError, text: Callable[[str], str]) -> dict[str, Any]:
        workspace, mask = self.grant.request.workspace, self.mask()
        if self.grant.is_directors_admin:
            return error_document(error, text)
        if self.grant.is_admin:
            return error_document(error, lambda part: without_paths(text(part), workspace.path))
        redactors = Redactors(workspace.store, only_credentials=True)

        def shown(part: str) -> str:
            for deployment in self.deployments:
                part = redactors.redact(deployment, part)
            return without_paths(mask(text(part)), workspace.path)

        return error_document(error, shown)

    def narrowed(self, result: Any) -> Any:
        """Cuts a list down to the entries of the caller's teams, and a line of an event log to what they may read."""
        request, method = self.grant.request, self._call.method
        if self._call.name == "task_output" and not self.grant.is_admin:
            task = request.store.tasks.get(self._call.arguments["number"])
            return visible_event(request, task, result.encode()).decode().rstrip("\n")
        if isinstance(result, Task):
            return self._without_paths(result)
        if self._call.name == "events" and not self.grant.is_directors_admin:
            return {n: replace(e, error=e.error and request.visible_part(e.error, e.task)) for n, e in result.items()}
        if self._call.name == "tasks":
            return [*map(self._without_paths, result)]  # The store has chosen them.
        if not (method.lists and isinstance(result, list)) or request.caller.may(self.grant.access):
            return result
        return [entry for entry in result if self._is_theirs(entry)]

    def sees(self, deployment: str) -> bool:
        return self.grant.request.caller.may(Access.READ) or self._has(Access.READ, deployment)

    def _without_paths(self, task: Task) -> Task:
        if self.grant.is_directors_admin or not task.result:
            return task
        return replace(task, result=without_paths(task.result, self.grant.request.workspace.path))

    def _is_theirs(self, entry: Any) -> bool:
        if isinstance(entry, Config):
            return entry.team in self.grant.request.caller.teams
        if isinstance(entry, Proposal):
            request = self.grant.request
            return request.caller.may(Access.READ, owners_of_proposal(request.workspace, entry))
        name = entry if isinstance(entry, str) else entry.deployment if hasattr(entry, "deployment") else entry.name
        return self._has(self.grant.access, name)

    def _has(self, access: Access, deployment: str) -> bool:
        return self.grant.request.caller.may(access, self._owners.get(deployment, ()))

    @cached_property
    def _owners(self) -> dict[str, tuple[str, ...]]:
        return self.grant.request.store.teams.of_deployments()


class _CensoringEncoder(Encoder):
    """Encodes an answer without what its `Censor` hides."""

    def __init__(self, censor: Censor, path: Callable[[PurePath], Any]) -> None:
        super().__init__()
        self._censor, self._mask, self._path = censor, censor.mask(), path

    def text(self, text: str) -> str:
        return self._mask(text)

    def path(self, path: PurePath) -> Any:
        return self._path(path)

    def values_of(self, record: Any) -> Iterable[Any]:
        if self._censor.grant.is_directors_admin and not isinstance(record, Plan):
            return super().values_of(record)
        return self._shown_fields(record).values()

    def _shown_fields(self, record: Any) -> Mapping[str, Any]:
        kind = record.__class__
        values = {name: getattr(record, name) for name in field_names(kind)}
        if isinstance(record, Plan):
            values["before"] = _own_part_of_state(record)
            values["affected_links"] = record.naming_only(self._censor.sees).affected_links
        if not (self._censor.hides(record) and is_dataclass(record)):
            return values | self._visible_users(values)
        hidden = {name: _hidden(values[name], is_free_form) for name, is_free_form in _secret_fields(kind)}
        return values | hidden | self._visible_users(values)

    def _visible_users(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The `deployments` that use a release or stemcell, without those of other teams."""
        names = values.get("deployments")
        are_names = isinstance(names, tuple) and names and isinstance(names[0], str)
        return {"deployments": tuple(filter(self._censor.sees, names or ()))} if are_names else {}


def _own_part_of_state(plan: Plan) -> State:
    """What a plan began with, without the deployments that it does not touch."""
    before, names = plan.before, set(plan.deployment_names)
    return replace(
        State(),
        deployments={name: before.deployments[name] for name in sorted(names) if name in before.deployments},
        orphaned_disks=tuple(orphan for orphan in before.orphaned_disks if orphan.deployment in names),
        deleted_disks=tuple(orphan for orphan in before.deleted_disks if orphan.deployment in names),
    )


@cache
def _secret_fields(kind: Any) -> list[tuple[str, bool]]:
    """The fields that may hold a secret, each with whether it is free-form."""
    found = ((each, each.type is Any or "Any" in str(each.type)) for each in fields(kind))
    digests = _DIGESTS_OF_SECRETS.get(kind, ())
    return [(each.name, is_any) for each, is_any in found if is_any or not each.repr or each.name in digests]


def _hidden(value: Any, is_free_form: bool, is_inner: bool = False) -> Any:
    """Returns a field's value without its texts. Records in it are left to be judged by their own fields."""
    if is_dataclass(value) or isinstance(value, Enum):
        return value
    if isinstance(value, Mapping) and not (is_free_form and is_inner):
        return {key: _hidden(item, is_free_form, True) for key, item in value.items()}
    if isinstance(value, list | tuple | frozenset) and not (is_free_form and is_inner):
        return tuple(_hidden(item, is_free_form, True) for item in value)
    return value if not is_free_form and isinstance(value, int | float | None) else REDACTED
