"""The methods of `Director` that read what is deployed, and its history."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from director.api.base import MethodGroup

if TYPE_CHECKING:
    from director.operations.estate.status import DeploymentStatus
    from director.operations.history import HistoryEntry
    from director.operations.inspection import DeploymentInfo, InstanceInfo
    from planners.views.comparison import Difference


class InspectionMethods(MethodGroup):
    def instances(
        self, deployment: str | None = None, *, ask_agents: bool = False, failing: bool = False
    ) -> list[InstanceInfo]:
        """Lists the instances of one deployment or of all, by group and index. `ask_agents` adds their processes."""
        from director.operations import inspection

        found = inspection.instances(self._workspace, deployment, ask_agents or failing)
        return [instance for instance in found if instance.is_failing or not failing]

    def deployment_names(self) -> list[str]:
        """Lists the deployments by name alone, which is quick, and works also for those whose records are damaged."""
        return sorted(self._workspace.store.deployments.stamps())

    def deployments(self) -> list[DeploymentInfo]:
        from director.operations import inspection

        return inspection.deployments(self._workspace)

    def status(self, deployment: str | None = None) -> list[DeploymentStatus]:
        """Says what is failing, running or out of date in a deployment and those nested in it, or in all."""
        from director.operations.estate import status

        return status.status(self._workspace, deployment)

    def manifest(self, deployment: str) -> str:
        """Returns the manifest of the last deploy that succeeded or, if none has, of the last attempt."""
        from director.operations import inspection

        return inspection.manifest(self._workspace, deployment)

    def outputs(self, deployment: str) -> dict[str, Any]:
        """Returns a deployment's outputs, as of its last successful deploy, with the signal data of this moment."""
        from director.operations import conditions

        return conditions.outputs(self._workspace, deployment)

    def history(self, deployment: str) -> list[HistoryEntry]:
        """Lists a deployment's revisions, one for each attempt, the oldest first."""
        from director.operations import history

        return history.history(self._workspace, deployment)

    def diff(self, deployment: str, old: int, new: int, *, redact: bool = True) -> list[Difference]:
        """Lists the differences between two revisions of a deployment."""
        from director.operations import history

        return history.diff_revisions(self._workspace, deployment, old, new, redact)
