"""No run has more instances of a group down than its plan said, going by the cloud's own record of calls."""

import random
from collections import Counter
from contextlib import suppress

import pytest

from director import DirectorError, Operator
from tests.support.sim_director import SimDirector, group, manifest

NAMES = ("a", "b")
FAULTS = ("start", "drain", "apply", "create_vm", "delete_vm", "post-start")
LATENCY = {"drain": 0.001, "stop": 0.001, "apply": 0.002, "start": 0.002, "delete_vm": 0.001}
"""Enough for updates that may overlap to do so."""
ROLLING_BACK = {"on_failure": "rollback"}


def some_group(chance, name):
    update = {
        "canaries": chance.choice([0, 1, 2, 9, "25%", "50%"]),
        "max_in_flight": chance.choice([1, 2, 3, "10%", "50%", "100%"]),
        "serial": chance.random() < 0.5,
        "vm_strategy": chance.choice(["delete-create", "create-swap-delete"]),
    }
    return group(
        name,
        chance.randint(1, 7),
        properties={"greeting": chance.choice("xy")},
        azs=chance.choice([["z1"], ["z1", "z2"], ["z1", "z2"], ["z2", "z3"]]),
        env={"version": chance.random() < 0.3},
        update=update,
    )


def act(chance, director):
    target = chance.choice([None, *NAMES])
    pace = {"max_in_flight": chance.choice([None, None, 1, "100%"])}
    match chance.choice(["deploy"] * 6 + ["restart", "recreate", "stop", "start"]):
        case "deploy":
            groups = [some_group(chance, name) for name in NAMES if chance.random() < 0.9]
            director.deploy(manifest(*groups), recreate=chance.random() < 0.2, **pace)
        case verb:
            getattr(director, verb)("demo", target, converge=chance.random() < 0.5, **pace)


class Service:
    """Follows the cloud's calls to tell which instances serve: from when their jobs run until they are drained."""

    def __init__(self):
        self.serving = set()

    def most_down(self, calls, plan):
        """The most instances of each group that served before these calls, and at one moment did not."""
        removed = {change.name for change in plan.changes if change.action == "delete"}
        served, down, most = set(self.serving), set(), Counter()
        last_call = {call.get("instance"): call for call in calls if call["method"] in ("stop", "delete_vm")}
        for _, name, is_up in sorted(self._events(calls, last_call, removed)):
            (self.serving.add if is_up is True else self.serving.discard)(name)
            (down.add if name in served and is_up is False else down.discard)(name)
            most |= Counter(each.partition("/")[0] for each in down)
        return most

    @staticmethod
    def _events(calls, last_call, removed):
        """Yields moments with what an instance becomes: up, down, or None once it is removed and no longer missed."""
        for call in calls:
            name = call.get("instance")
            if call["method"] in ("drain", "stop"):
                yield call["start"], name, False
            if call["method"] == "start":
                yield call["end"], name, True
            if name in removed and call is last_call.get(name):
                yield call["end"] + 1e-6, name, None


@pytest.mark.parametrize("seed", range(5))
def test_no_run_has_more_instances_down_than_its_plan_said(tmp_path, seed):
    chance, service, plans, reached = random.Random(seed), Service(), [], 0
    sim = SimDirector(tmp_path, operator=Operator(confirm=lambda plan: not plans.append(plan)))
    with sim.director as director:
        for round in range(12):
            fault = {"method": chance.choice(FAULTS), "instance": f"{chance.choice(NAMES)}/{chance.randint(0, 3)}"}
            sim.configure(latency=LATENCY, fail=[fault] if round and chance.random() < 0.3 else [])
            plans.clear()
            with suppress(DirectorError):
                act(chance, director) if round else director.deploy(manifest(group("a", 6), group("b", 6)))
            calls = sim.new_calls()
            if plans:
                promised = Counter({each.name: each.most_down for each in plans[-1].groups})
                seen = service.most_down(calls, plans[-1])
                assert seen <= promised, f"round {round}"
                reached += sum(seen[name] == promised[name] > 0 for name in NAMES)
    assert reached, "the plans' figures are so loose that they promise nothing"


@pytest.mark.parametrize("earlier_pace", [1, "100%"])
def test_the_rollback_after_a_failure_keeps_to_what_the_plan_said(tmp_path, earlier_pace):
    service, plans = Service(), []
    sim = SimDirector(tmp_path, operator=Operator(confirm=lambda plan: not plans.append(plan)))
    with sim.director as director:
        director.deploy(manifest(group("a", 4), update={"max_in_flight": earlier_pace}))
        service.most_down(sim.new_calls(), plans[0])
        sim.configure(latency=LATENCY, fail=[{"method": "start", "instance": "a/3", "times": 1}])

        with pytest.raises(DirectorError, match="rolled back to revision 1"):
            director.deploy(manifest(group("a", 4, properties={"greeting": "new"}), update=ROLLING_BACK))

    assert service.most_down(sim.new_calls(), plans[1]) == {"a": plans[1].groups[0].most_down} == {"a": 1}
