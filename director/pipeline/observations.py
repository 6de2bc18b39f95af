"""Collects what the planner must be told because it has no clock, cloud or database."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from director.clouds.call_limit import most_cloud_calls
from director.clouds.cpi_configs import present_names
from director.clouds.drivers import traits_of
from director.clouds.interrupted import late_answers
from director.workspace import Workspace
from models.deployments import Snapshot
from models.revisions import Inputs
from planners.deployments.history import Revision
from planners.domain.observations import Observations
from planners.domain.request import Request
from planners.domain.state import DeploymentState, Instance
from planners.networks.reservation_repository import NetworkReservationRepository


def observe(workspace: Workspace, snapshot: Snapshot) -> Observations:
    """Returns the observations that every plan needs."""
    unknown = [
        (deployment, instance)
        for deployment in snapshot.tree.values()
        for instance in deployment.instances
        if NetworkReservationRepository.needs_report(instance)
    ]
    reported = _reported_networks(workspace, unknown) if unknown else {}
    settings = workspace.settings()
    return Observations(
        now=time.time(),
        settings=settings,
        can_find_vms=traits_of(workspace).finds_unacknowledged,
        can_resolve_names=not traits_of(workspace).shares_host_system,
        can_resize_disks=traits_of(workspace).resizes_disks,
        late_answers=late_answers(workspace),
        cpi_names=present_names(workspace.store),
        reported_networks=reported,
        most_cloud_calls=most_cloud_calls(workspace.options, settings),
    )


def observe_for_manifest(
    workspace: Workspace, deployment: str, snapshot: Snapshot, request: Request, earlier: tuple[Revision, Inputs] | None
) -> Observations:
    """Returns the observations for planning a new manifest, or the `earlier` revision."""
    observations = observe(workspace, snapshot)
    if earlier is None:
        return replace(
            observations, restores_disks_since=_last_deployed_if_half_deleted(workspace, deployment, snapshot)
        )
    revision, inputs = earlier
    links = {} if request.deploys else {name: pins.links for name, pins in inputs.pins.items()}
    if request.resize:  # A new instance gets a new disk, and not one that an earlier resize has orphaned.
        last = workspace.store.revisions.of(deployment)[-1]
        return replace(observations, frozen_links=links, has_failed_deploy=last != revision)
    return replace(observations, frozen_links=links, restores_disks_since=revision.ended_at or revision.created_at)


def signalled(workspace: Workspace, deployment: str) -> dict[str, dict[str, frozenset[str]]]:
    """Returns the `Request.signalled` of a deployment and of those nested in it."""
    store = workspace.store

    def senders(name: str, condition: str) -> frozenset[str]:
        """Returns the ids of the signals that an instance could send again.

        A person does not signal again, and no new signal replaces a FAILURE that stands.
        """
        return frozenset(s.id for s in store.signals.of(name, condition) if s.success and not s.by_hand)

    def by_condition(name: str) -> dict[str, frozenset[str]]:
        return {condition: senders(name, condition) for condition in store.deployments.record(name).conditions}

    return {name: by_condition(name) for name in store.deployments.tree(deployment)}


def _last_deployed_if_half_deleted(workspace: Workspace, deployment: str, snapshot: Snapshot) -> float | None:
    """When the revision in force ended, if the deployment or one nested in it is in the middle of a deletion."""
    if not any(state.record.deleting for state in snapshot.tree.values()):
        return None
    revision = workspace.store.revisions.in_force(deployment)
    return (revision.ended_at or revision.created_at) if revision else None


def _reported_networks(workspace: Workspace, instances: Sequence[tuple[DeploymentState, Instance]]) -> dict[str, Any]:
    from director.clouds.session import cloud_session, for_each

    with cloud_session(workspace) as session:

        async def ask(pair: tuple[DeploymentState, Instance]) -> tuple[str, Any]:
            deployment, instance = pair
            assert instance.vm is not None
            state = await session.agent(deployment.name, instance.name, instance.vm).ask("get_state")
            return instance.id, state.get("networks") or {}

        return dict(session.run(for_each(instances, ask)))
