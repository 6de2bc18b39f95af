"""A run that was to restart every sender and gave up leaves no condition waiting for those that it never reached."""

import pytest

from director import DirectorError
from tests.support.stacks import gated

DOCUMENT = gated(instances=3, count="all")
ABANDONED = {
    "deploy --recreate": lambda director: director.deploy(DOCUMENT, recreate=True),
    "recreate": lambda director: director.recreate("demo"),
    "restart": lambda director: director.restart("demo", "dns"),
}


def signals(*indexes):
    return [{"id": f"dns/{index}"} for index in indexes]


def abandon(stack, command):
    """Cancels the command while it updates dns/0, so that it never reaches the other two."""
    stack.deploy(DOCUMENT, *signals(0, 1, 2))
    stack.when("Updating instance", "dns/0", stack.operator.cancelled.set)
    with pytest.raises(DirectorError):
        ABANDONED[command](stack.director)
    stack.operator.cancelled.clear()


@pytest.mark.parametrize("command", ABANDONED)
def test_a_later_deploy_waits_only_for_the_senders_that_were_restarted(stack, command):
    abandon(stack, command)

    assert "with 0 of 1 signal; missing: dns/0\n" in str(stack.failure(DOCUMENT))
    stack.deploy(DOCUMENT, *signals(0))
    assert stack.director.plan(DOCUMENT).is_empty


def test_the_same_command_again_still_waits_for_all(stack):
    abandon(stack, "deploy --recreate")
    assert "missing: dns/0, dns/1, dns/2" in str(stack.failure(DOCUMENT, recreate=True))
