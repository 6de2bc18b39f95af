"""Signals to scaling policies, over HTTP."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from director import DirectorError
from director.signals.alarms import is_firing
from director.signals.endpoint import listening
from tests.support.scaling import Shop, web
from tests.support.sim_director import manifest
from tests.support.stacks import post

AODH = '{"alarm_name": "cpu", "alarm_id": "1", "severity": "low", "previous": "%s", "current": "%s", "reason": "x"}'
ALERTMANAGER = '{"version": "4", "receiver": "up", "status": "%s", "alerts": [{"status": "resolved"}]}'


@pytest.mark.parametrize(
    ("body", "fires"),
    [
        ("", True),
        ("{}", True),
        (ALERTMANAGER % "firing", True),
        (ALERTMANAGER % "resolved", False),
        (AODH % ("ok", "alarm"), True),
        (AODH % ("alarm", "ok"), False),
        (AODH % ("alarm", "insufficient data"), False),
    ],
)
def test_only_an_alarm_that_fires_counts(body, fires):
    assert is_firing(body.encode()) is fires


@pytest.mark.parametrize(
    "body", [b"up", b"[]", b"\xff", b'{"state": "ok"}', b'{"status": "pending"}', b'{"current": {}}']
)
def test_a_body_that_is_in_doubt_is_refused(body):
    with pytest.raises(DirectorError):
        is_firing(body)


def test_a_burst_of_signals_makes_one_task_and_no_other_request_makes_any(tmp_path, database):
    shop = Shop(tmp_path, database)
    outputs = {"url": "((instance_groups.web.policies.up.url))", "size": "((instance_groups.web.instances))"}
    with shop.director as director, shop.workspace() as workspace, listening(workspace):
        director.deploy(manifest(web(scaling={"min": 2, "cooldown": 600}), outputs=outputs))
        up, down, _ = (policy.url for policy in director.scaling_policies("demo"))
        assert director.outputs("demo") == {"url": up, "size": 2}

        def queued():
            return [task.id for task in director.tasks() if task.user == "autoscaler"]

        idle = [post(up, {"status": "resolved"}), post(down), post(up, b"up"), post(up, method="GET")]
        assert [*idle, post(up.replace("/up?", "/double?"))] == [200, 200, 400, 405, 403]
        assert queued() == []

        with ThreadPoolExecutor(8) as senders:
            assert set(senders.map(post, [up] * 24)) == {200}
        [task] = queued()

        shop.apply_policy("up", task=task)
        assert (post(up), queued(), director.outputs("demo")["size"]) == (200, [task], 3)
