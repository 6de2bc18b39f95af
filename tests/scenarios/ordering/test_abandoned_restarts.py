"""A run that was to restart every sender and gave up leaves no condition waiting for those that it never reached."""

import pytest

from director import DirectorError
from tests.support.stacks import gated

ABANDONED = {
    "deploy --recreate": lambda director, document: director.deploy(document, recreate=True),
    "recreate": lambda director, document: director.recreate("demo"),
    "restart": lambda director, document: director.restart("demo", "dns"),
}


@pytest.fixture(params=["all", 3, 2])
def document(request):
    return gated(instances=3, count=request.param)


def signals(*indexes):
    return [{"id": f"dns/{index}"} for index in indexes]


def abandon(stack, command, document):
    """Cancels the command while it updates dns/0, so that it never reaches the other two."""
    stack.deploy(document, *signals(0, 1, 2))
    stack.when("Updating instance", "dns/0", stack.operator.cancelled.set)
    with pytest.raises(DirectorError):
        ABANDONED[command](stack.director, document)
    stack.operator.cancelled.clear()


@pytest.mark.parametrize("command", ABANDONED)
def test_a_later_deploy_waits_only_for_the_senders_that_were_restarted(stack, command, document):
    abandon(stack, command, document)

    assert "with 0 of 1 signal; missing: dns/0\n" in str(stack.failure(document))
    stack.deploy(document, *signals(0))
    assert stack.director.plan(document).is_empty


def test_the_same_command_again_still_waits_for_all(stack, document):
    abandon(stack, "deploy --recreate", document)
    wanted = 2 if document["wait_conditions"][0]["count"] == 2 else 3
    assert f"0 of {wanted} signals; missing: dns/0, dns/1, dns/2" in str(stack.failure(document, recreate=True))


def test_a_sender_whose_restart_failed_is_the_only_one_that_a_later_deploy_waits_for(stack, document):
    stack.deploy(document, *signals(0, 1, 2))
    stack.configure(fail=[{"method": "start", "times": 1}])
    stack.failure(document, recreate=True)

    assert stack.deploy(document, *signals(0)).plan.warnings == ()
