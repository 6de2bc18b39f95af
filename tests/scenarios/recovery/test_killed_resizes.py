"""A resize is killed at every point, and then taken up again."""

import pytest

from director.server.attempts import attempt
from director.server.task_types import TASK_TYPES
from director.signals.policies import signal_policy
from models.codec import decode
from models.queue import Lane
from tests.support.crashes import left_by_kills
from tests.support.invariants import assert_invariants
from tests.support.scaling import Shop, balancer, web
from tests.support.sim_director import manifest


def work(shop):
    """Runs the queued task, if there is one, as a server's worker does."""
    with shop.workspace() as workspace:
        if claim := workspace.store.work.claim(Lane.CHANGES, 30):
            kind, fields = claim.payload
            attempt(workspace, claim, lambda: decode(fields, TASK_TYPES[kind]))


@pytest.mark.parametrize(("policy", "size"), [("up", 3), ("down", 1)])
def test_a_killed_resize_leaves_the_balancer_sound_and_applies_its_policy_once(tmp_path, policy, size):
    shop = Shop(tmp_path)
    with shop.director, shop.workspace() as workspace:
        shop.director.deploy(manifest(web(scaling={"min": 0}), balancer()))
        task = signal_policy(workspace, "demo", "web", policy, fires=True)

    copies = left_by_kills(lambda: work(shop), shop.state)

    assert len(copies) > 15
    for point, copy in copies.items():
        shop.state.rename(tmp_path / f"before-{point}")
        copy.rename(shop.state)
        shop.director = shop.another()
        with shop.director as director:
            assert set(shop.backends()) <= {vm.ips[0] for vm in shop.cloud.vms() if vm.job_state == "running"}, point
            work(shop)
            assert (shop.backends(), len(shop.addresses())) == (shop.addresses(), size), point
            assert director.task(task).state == "done"
            assert_invariants(shop, {})
