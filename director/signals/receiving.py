"""Stores a signal for a wait condition. That does not need the deployment's lock."""

from director.workspace import Workspace
from models.signals import Signal
from planners.codes import Code
from planners.domain.state import ConditionStatus
from planners.errors import DirectorError, suggest


def store_signal(workspace: Workspace, deployment: str, condition: str, signal: Signal) -> None:
    known = workspace.store.deployments.record(deployment).conditions
    if condition not in known:
        raise DirectorError(
            Code.ResourceNotFound,
            f"deployment {deployment!r} has no wait condition {condition!r}",
            suggest(condition, known, "add it under 'wait_conditions' and deploy"),
        )
    # A FAILURE stands until it has failed a deploy, so that the outcome does not depend on when a run looks.
    workspace.store.signals.add(deployment, condition, signal, known[condition].status is ConditionStatus.FAILED)
