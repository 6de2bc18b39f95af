"""Plans that read no manifest: `--no-converge`, repair, and attaching a disk."""

from dataclasses import replace

import pytest

from planners import DirectorError, state_after
from planners.deployments.from_state import plan_in_place
from planners.domain.observations import Observations
from planners.domain.request import Damage, Request, Verb
from planners.repair.recovery import without_vm
from tests.support.binding import group
from tests.support.planning import actions, deployed, edited, instances_of

TWO = deployed(group(instances=2, persistent_disk=10))
FIRST, SECOND = instances_of(TWO)
LOST = frozenset({Damage.VM_LOST})


def alone(state, verb, target=None, **more):
    return plan_in_place("d", state, Request(verb, target, converge=False, **more), Observations())


def test_a_recreate_rebuilds_only_its_target_with_the_same_address_and_disk():
    plan = alone(TWO, Verb.RECREATE, "a/1")

    first, second = instances_of(state_after(plan))
    assert actions(plan) == {"a/1": "recreate"}
    assert first == FIRST
    assert (second.ips, second.disk) == (SECOND.ips, SECOND.disk)
    assert second.vm.cid != SECOND.vm.cid


def test_a_hard_stop_keeps_the_disk_and_the_address_for_the_next_start():
    stopped = state_after(alone(TWO, Verb.STOP, "a/0", hard=True))
    started = state_after(alone(stopped, Verb.START, "a/0"))

    assert instances_of(stopped)[0].vm is None
    assert (instances_of(started)[0].vm.ips, instances_of(started)[0].disk) == (FIRST.vm.ips, FIRST.disk)


def test_an_ignored_instance_is_passed_over_in_its_group_and_refused_by_name():
    state = edited(TWO, replace(FIRST, ignored=True))

    assert actions(alone(state, Verb.RESTART, "a")) == {"a/1": "update"}
    with pytest.raises(DirectorError) as raised:
        alone(state, Verb.RESTART, "a/0")
    assert raised.value.name == "JobInstanceIgnored"


def test_a_repair_deletes_the_lost_vm_first_and_goes_on_after_a_failure():
    plan = alone(TWO, Verb.REPAIR, damage={FIRST.id: LOST})

    assert actions(plan) == {"a/0": "recreate"}
    assert [leftover.vm for leftover in plan.root.clean_up] == [FIRST.vm]
    assert plan.graph.continues_on_failure


def test_a_repair_mends_what_it_can_and_keeps_the_vm_of_what_it_cannot():
    plan = alone(edited(TWO, replace(FIRST, applied=None)), Verb.REPAIR, damage={FIRST.id: LOST, SECOND.id: LOST})

    assert actions(plan) == {"a/1": "recreate"}
    assert [problem.code.name for problem in plan.errors] == ["InstanceVmMissing"]
    assert plan["a/0"].instance.vm == FIRST.vm


def test_an_instance_whose_address_is_taken_is_not_started():
    with pytest.raises(DirectorError) as raised:
        alone(edited(TWO, replace(without_vm(FIRST), reserved={})), Verb.START, "a/0")
    assert raised.value.name == "InstanceVmMissing"


def test_attaching_an_orphan_orphans_the_disk_that_it_replaces():
    shrunk = deployed(group(instances=1, persistent_disk=10), on=TWO)

    after = state_after(alone(shrunk, Verb.REPAIR, "a/0", attach={FIRST.id: SECOND.disk.cid}))

    assert instances_of(after)[0].disk == SECOND.disk
    assert [orphan.disk.cid for orphan in after.orphaned_disks] == [FIRST.disk.cid]
