"""Shows wait conditions, and takes their signals. Neither needs the deployment's lock."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from director.options import Operator
from director.signals.handles import wait_handle
from director.signals.receiving import store_signal
from director.tasks.running import record_event
from director.workspace import Workspace
from models.signals import Signal
from planners.deployments.signal_data import numbered, with_signal_data


@dataclass(frozen=True)
class ConditionInfo:
    deployment: str
    name: str
    status: str
    """One of "armed", "met" and "failed"."""
    count: int
    url: str = field(repr=False)
    curl_cli: str = field(repr=False)
    signals: tuple[Signal, ...] = ()


def wait_conditions(workspace: Workspace, deployment: str | None) -> list[ConditionInfo]:
    """Lists the wait conditions of a deployment and of those nested in it, or of all deployments."""
    store = workspace.store
    with store.database.reading():
        if deployment:
            store.deployments.record(deployment)
        records = store.deployments.readable_records()
        names = store.deployments.tree(deployment) if deployment else records
        return [
            ConditionInfo(
                name,
                condition.name,
                condition.status.value,
                condition.count,
                signals=tuple(store.signals.of(name, condition.name)),
                **wait_handle(workspace, name, condition.name),
            )
            for name, record in records.items()
            if name in names
            for condition in record.conditions.values()
        ]


def outputs(workspace: Workspace, deployment: str) -> dict[str, Any]:
    """Returns a deployment's outputs, with the data of the signals that they name."""
    store = workspace.store

    @cache
    def attributes_of(name: str, condition: str) -> dict[str, Any]:
        if name not in store.deployments.tree(deployment):  # A manifest can hold any text, a placeholder too.
            return {}
        data = numbered({signal.id: signal.data for signal in store.signals.of(name, condition)})
        return {"data": data, **wait_handle(workspace, name, condition)}

    stored = workspace.variables.reveal(store.deployments.record(deployment).outputs)
    return dict(with_signal_data(stored, attributes_of))


def signal_by_hand(workspace: Workspace, operator: Operator, deployment: str, condition: str, signal: Signal) -> None:
    """Stores an operator's signal, with an event that says who sent it, since it may be an approval."""
    store_signal(workspace, deployment, condition, replace(signal, by_hand=True))
    record_event(workspace.store, operator, "signal", "wait-condition", condition, deployment=deployment)
