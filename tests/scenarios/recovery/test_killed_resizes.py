"""A resize is killed at one point after another, and then taken up again."""

import shutil
from itertools import count

import pytest

from director.server.attempts import attempt
from director.server.task_types import TASK_TYPES
from director.signals.policies import signal_policy
from models.codec import decode
from models.queue import Lane
from tests.support.crashes import dies_at
from tests.support.invariants import assert_invariants
from tests.support.scaling import Shop, balancer, web
from tests.support.sim_director import manifest


def work(shop):
    """Runs the queued task, if there is one, as a server's worker does."""
    with shop.workspace() as workspace:
        if claim := workspace.store.work.claim(Lane.CHANGES, 30):
            kind, fields = claim.payload
            attempt(workspace, claim, lambda: decode(fields, TASK_TYPES[kind]))


@pytest.mark.parametrize(("policy", "size", "stride"), [("up", 3, 5), ("down", 1, 3)])
def test_a_killed_resize_leaves_the_balancer_sound_and_applies_its_policy_once(tmp_path, policy, size, stride):
    shop, original = Shop(tmp_path), tmp_path / "original"
    with shop.director, shop.workspace() as workspace:
        shop.director.deploy(manifest(web(scaling={"min": 0}), balancer()))
        task = signal_policy(workspace, "demo", "web", policy, fires=True)
    shop.state.rename(original)

    for point in count(step=stride):
        shutil.rmtree(shop.state, ignore_errors=True)
        shutil.copytree(original, shop.state)
        if not dies_at(point, lambda: work(shop)):
            break
        shop.director = shop.another()
        with shop.director as director:
            assert set(shop.backends()) <= {vm.ips[0] for vm in shop.cloud.vms() if vm.job_state == "running"}, point
            work(shop)
            assert (shop.backends(), len(shop.backends())) == (shop.addresses(), size), point
            assert {each.id: each.state for each in director.tasks()}[task] == "done"
            assert_invariants(shop, {})
    assert point > 40
