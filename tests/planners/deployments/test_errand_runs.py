"""Where an errand runs."""

from dataclasses import replace

import pytest

from planners import DirectorError
from planners.deployments.errands import errand_names, plan_errand
from planners.domain.state import InstanceState
from tests.support.binding import group
from tests.support.planning import deployed


def stored(**first_web):
    """`web` has the errand job `flush` beside its service, and the errand group `smoke` has the job `probe`."""
    state = deployed(group("web", instances=2), group("smoke", instances=2, lifecycle="errand")).deployments["d"]
    jobs = {"web": ("flush",), "smoke": ("probe",)}
    groups = {name: replace(record, errands=jobs[name]) for name, record in state.record.groups.items()}
    instances = tuple(replace(i, **first_web) if i.name == "web/0" else i for i in state.instances)
    return replace(state, record=replace(state.record, groups=groups), instances=instances)


def hosts(state, name, *targets):
    [run] = plan_errand(state, name, targets)
    return run.job, run.needs_vms, [instance.name for instance in state.instances if instance.id in run.ids]


def test_errands_go_by_the_names_of_their_jobs_and_groups():
    assert errand_names(stored().record) == ["flush", "probe", "smoke"]


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        (["flush"], ("flush", False, ["web/0", "web/1"])),
        (["flush", "web/first"], ("flush", False, ["web/0"])),
        (["smoke"], ("probe", True, ["smoke/0"])),
        (["probe", "smoke/1"], ("probe", True, ["smoke/1"])),
    ],
)
def test_a_colocated_errand_runs_everywhere_and_an_errand_group_once(request_, expected):
    assert hosts(stored(), *request_) == expected


def test_an_instance_without_a_vm_is_passed_over():
    assert hosts(stored(vm=None, state=InstanceState.DETACHED), "flush")[2] == ["web/1"]


@pytest.mark.parametrize(
    ("first_web", "request_", "error"),
    [
        ({"state": InstanceState.STOPPED}, ["flush"], "RunErrandError"),
        ({}, ["flush", "smoke"], "RunErrandError"),
        ({}, ["web"], "JobNotFound"),
    ],
)
def test_an_errand_that_cannot_run_is_refused(first_web, request_, error):
    with pytest.raises(DirectorError) as raised:
        hosts(stored(**first_web), *request_)
    assert raised.value.name == error
