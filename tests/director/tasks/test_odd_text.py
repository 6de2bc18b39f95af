"""Text from outside that is not valid Unicode, or that a database refuses."""

from unittest.mock import Mock, patch

import pytest

from director import DirectorError
from director.clouds.base import AgentError
from director.clouds.sim.agent import AGENT_MESSAGES
from director.signals.bodies import signal_of
from director.system import lenient_json
from tests.support.sim_director import group, manifest


@pytest.mark.parametrize(
    ("sent", "read"),
    [
        (rb"a \ud800 b \uDC00", "a \ufffd b \ufffd"),
        (rb"\ud83d\ud83d\uDE80\ude80", "\ufffd\U0001f680\ufffd"),
        (rb"\\ud800 \\\ud800", "\\ud800 \\\ufffd"),
        (rb"\ud7ff\ue000", "\ud7ff\ue000"),
        (b"\xff", "\ufffd"),
    ],
)
def test_only_what_is_not_unicode_is_replaced_in_a_reply(sent, read):
    assert lenient_json.loads(b'{"%s": ["%s"]}' % (sent, sent)) == {read: [read]}


def test_a_task_ends_with_its_own_error_whatever_that_quotes(sim):
    failing = patch.dict(AGENT_MESSAGES, start=Mock(side_effect=AgentError("bad \0 \ud800")))
    with failing, pytest.raises(DirectorError, match="start failed: bad"):
        sim.director.deploy(manifest(group("web")))

    assert sim.director.tasks()[0].result.endswith("start failed: bad \ufffd \ufffd")


@pytest.mark.parametrize("fields", [{"reason": "\udcff"}, {"data": {"\ud800": 1}}, {"data": {1, 2}}])
def test_a_signal_by_hand_is_refused_if_it_could_not_be_shown(fields):
    with pytest.raises(DirectorError, match="not valid Unicode"):
        signal_of(**fields)
