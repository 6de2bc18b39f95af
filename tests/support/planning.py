"""Plans without a director, for the cloud config and manifests of `binding`."""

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
