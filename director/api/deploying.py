"""The methods of `Director` that plan, deploy, roll back and delete."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from director.api.base import DeployFlags, MethodGroup, Pace, deploy_request, request_of
from director.credentials.sources import Sources
from director.pipeline.inputs import read_manifest
from planners.domain.request import Request, Verb

if TYPE_CHECKING:
    from director.operations.conditions import ConditionInfo
    from director.pipeline.runner import Result
    from planners.domain.plan import Plan
    from planners.manifests.loading import Document


class DeployMethods(MethodGroup):
    def plan(
        self,
        manifest: Document,
        *,
        sources: Sources | None = None,
        cloud_config: Document | None = None,
        fix: bool = False,
        refresh: bool = False,
        out: str | Path | None = None,
        **flags: Unpack[DeployFlags],
    ) -> Plan:
        """Returns what `deploy` would do. It changes nothing, but saves the plan for `apply` if `out` is given.

        With `refresh` it asks the agents whether the jobs are running, as a deploy does.
        """
        from director.operations import plans

        submission = read_manifest(manifest, sources or Sources(), cloud_config, self._operator.reads_files)
        request = deploy_request(flags)
        return plans.plan(
            self._workspace, self._operator, submission, request, fix, refresh, Path(out) if out else None
        )

    def deploy(
        self,
        manifest: Document,
        *,
        sources: Sources | None = None,
        cloud_config: Document | None = None,
        fix: bool = False,
        message: str = "",
        **flags: Unpack[DeployFlags],
    ) -> Result:
        """Plans a manifest and carries the plan out.

        A `cloud_config` is stored as the default once the plan is accepted. The history keeps the `message`.
        """
        from director.operations import deploys

        submission = read_manifest(manifest, sources or Sources(), cloud_config, self._operator.reads_files)
        request = deploy_request(flags)
        return deploys.deploy(self._workspace, self._operator, submission, request, fix, message)

    def apply(self, saved_plan: str | Path) -> Result:
        """Do exactly what a saved plan says, or refuse because the state has moved."""
        from director.operations import deploys

        return deploys.apply(self._workspace, self._operator, Path(saved_plan))

    def saved_plan_deployment(self, saved_plan: str | Path) -> str:
        """Returns the name of the deployment that a saved plan is for."""
        from director.pipeline.saved_plans import read_plan

        return read_plan(Path(saved_plan), self._workspace).submission().deployment

    def rollback(
        self,
        deployment: str,
        *,
        to: int | None = None,
        allow_empty_disks: bool = False,
        restore_variables: bool = False,
        **pace: Unpack[Pace],
    ) -> Result:
        """Deploys an earlier revision, with the configs and releases that it had.

        With `allow_empty_disks`, an instance whose disk has been deleted since comes back with an empty one.

        With `restore_variables`, credentials that were rotated since get their old values back.
        """
        from director.operations import deploys

        request = request_of(
            Verb.ROLLBACK, pace, allow_empty_disks=allow_empty_disks, restore_variables=restore_variables
        )
        return deploys.rollback(self._workspace, self._operator, deployment, to, request)

    def plan_rollback(
        self,
        deployment: str,
        *,
        to: int | None = None,
        allow_empty_disks: bool = False,
        restore_variables: bool = False,
        **pace: Unpack[Pace],
    ) -> Plan:
        """Returns what `rollback` would do, and changes nothing."""
        from director.operations import deploys

        request = request_of(
            Verb.ROLLBACK, pace, allow_empty_disks=allow_empty_disks, restore_variables=restore_variables
        )
        return deploys.plan_rollback(self._workspace, self._operator, deployment, to, request)

    def delete_deployment(self, deployment: str, *, force: bool = False, skip_drain: bool = False) -> Result | None:
        """Deletes a deployment and orphans its disks. Returns None if it was deleted already.

        With `force`, agents that fail do not stop it, and a VM that cannot be deleted becomes one of `stray_vms`.
        """
        from director.operations import instances

        request = Request(Verb.DELETE, force=force, skip_drain=skip_drain)
        return instances.delete_deployment(self._workspace, self._operator, deployment, request)

    def wait_conditions(self, deployment: str | None = None) -> list[ConditionInfo]:
        from director.operations import conditions

        return conditions.wait_conditions(self._workspace, deployment)

    def signal(
        self,
        deployment: str,
        condition: str,
        *,
        status: str = "SUCCESS",
        reason: str = "",
        data: Any = None,
        id: str | None = None,
    ) -> None:
        from director.operations import conditions
        from director.signals.bodies import signal_of

        signal = signal_of(status, reason, data, id)
        conditions.signal_by_hand(self._workspace, self._operator, deployment, condition, signal)
