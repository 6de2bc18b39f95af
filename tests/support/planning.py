"""Plans without a director, for the cloud config and manifests of `binding`."""

from dataclasses import replace

import pytest

from planners import DirectorError, plan_deploy, state_after
from tests.support.binding import cloud, manifest


def planned(*groups, on=None, config=None, **keys):
    return plan_deploy(manifest(*groups, **keys), cloud_config=config or cloud(), state=on)


def deployed(*groups, **options):
    return state_after(planned(*groups, **options))


def refusal(*groups, **options):
    with pytest.raises(DirectorError) as caught:
        planned(*groups, **options)
    return caught.value


def slots(plan):
    """The AZ and the addresses of each instance that stays."""
    return {change.name: (change.az, *change.ips.values()) for change in plan.instances if change.action != "delete"}


def actions(plan):
    return {change.name: change.action for change in plan.changes}


def instances_of(state, deployment="d"):
    return state.deployments[deployment].instances


def edited(state, instance):
    """The state with another record for one of the instances of `d`."""
    instances = tuple(instance if other.id == instance.id else other for other in instances_of(state))
    return replace(state, deployments={**state.deployments, "d": replace(state.deployments["d"], instances=instances)})
