"""An instance whose address went to a VM that a CPI may have made."""

from dataclasses import replace

from planners import State
from planners.repair.recovery import without_vm
from tests.support.binding import group
from tests.support.planning import deployed, planned, slots


def having_lost_its_address(index, taken_by=None):
    """Only this instance of two is left, so a lower address than its own may be free."""
    stored = deployed(group(instances=2)).deployments["d"]
    instance = stored.instances[index]
    lost = replace(without_vm(instance), index=0, reserved={})
    [ip] = instance.reserved.values()
    return State({"d": replace(stored, instances=(lost,))}, {ip: taken_by} if taken_by else {}), ip


def test_it_gets_the_address_back_once_that_is_free():
    state, ip = having_lost_its_address(1)

    assert [slot[1] for slot in slots(planned(group(instances=1), on=state)).values()] == [ip]


def test_it_gets_another_if_that_has_been_given_out_since():
    state, ip = having_lost_its_address(0, taken_by="other")

    [(_, new)] = slots(planned(group(instances=1), on=state)).values()
    assert new != ip


def test_two_that_had_the_same_address_do_not_both_get_it_back():
    state, ip = having_lost_its_address(1)
    stored = state.deployments["d"]
    [first] = stored.instances
    state = State({"d": replace(stored, instances=(first, replace(first, id="second", index=1)))})

    ips = [slot[1] for slot in slots(planned(group(instances=2), on=state)).values()]
    assert ips.count(ip) == 1
