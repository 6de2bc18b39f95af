from collections import Counter

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from planners import DirectorError, plan_deploy, state_after
from planners.deployments.deletion import plan_deletion
from planners.domain.observations import Observations
from planners.domain.request import Request, Verb
from planners.domain.task_graph import StepKind
from tests.support.sim_director import group, manifest, write_release
from tests.support.stacks import nested, planned


@pytest.fixture(scope="module")
def specs(tmp_path_factory):
    return write_release(tmp_path_factory.mktemp("specs") / "app").parent


def name_of(step):
    return f"{step.deployment}/{step.label}".removeprefix("demo/")


def earlier(plan, name, kind=StepKind.UPDATE, of=StepKind.UPDATE):
    """The steps of `kind` that must have ended before the step `name` starts."""
    steps = plan.graph.steps
    [pending] = [set(step.needs) for step in steps if step.kind is of and name_of(step) == name]
    seen = set()
    while pending:
        seen.add(position := pending.pop())
        pending |= set(steps[position].needs) - seen
    return {name_of(steps[position]) for position in seen if steps[position].kind is kind}


def waves(plan):
    """The updates that would run together if each took the same time."""
    steps, done, found = plan.graph.steps, set(), []
    while len(done) < len(steps):
        ready = [n for n, step in enumerate(steps) if n not in done and done.issuperset(step.needs)]
        assert ready, "the graph has a cycle"
        if instant := [n for n in ready if steps[n].kind is not StepKind.UPDATE]:
            done.update(instant)
            continue
        used, wave = Counter(), []
        for position in ready:
            used[limit := steps[position].limit] += 1
            if limit is None or used[limit] <= plan.graph.limits[limit]:
                wave.append(position)
        done.update(wave)
        found.append(" ".join(sorted(name_of(steps[position]) for position in wave)))
    return found


def deletion(plan):
    return plan_deletion("demo", state_after(plan), Request(Verb.DELETE), Observations())


def test_canaries_go_first_and_the_rest_follow_within_max_in_flight():
    plan = planned(manifest(group("a", 7), update={"canaries": 2, "max_in_flight": 3}))

    assert waves(plan) == ["a/0 a/1", "a/2 a/3 a/4", "a/5 a/6"]
    assert [step.label for step in plan.graph.steps if step.canary] == ["a/0", "a/1"]


def test_max_in_flight_is_a_limit_and_not_a_batch():
    plan = planned(manifest(group("a", 5), update={"max_in_flight": 2}))

    assert earlier(plan, "a/4") == {"a/0"}


def test_max_in_flight_also_limits_canaries():
    assert waves(planned(manifest(group("a", 3), update={"canaries": 2}))) == ["a/0", "a/1", "a/2"]


@pytest.mark.parametrize(("share", "sizes"), [("50%", [1, 3, 2]), ("1%", [1] * 6)])
def test_a_percentage_is_rounded_down_but_never_to_nothing(share, sizes):
    plan = planned(manifest(group("a", 6), update={"max_in_flight": share}))

    assert [len(wave.split()) for wave in waves(plan)] == sizes


def test_one_az_ends_before_the_next_begins_and_only_the_first_has_canaries():
    plan = planned(manifest(group("a", 6, azs=["z1", "z2"]), update={"max_in_flight": 10}))

    assert [[plan[name].az for name in wave.split()] for wave in waves(plan)] == [["z1"], ["z1"] * 2, ["z2"] * 3]


def test_groups_follow_the_list_and_neighbours_that_are_not_serial_run_together():
    together = {"update": {"serial": False}}
    plan = planned(
        manifest(group("a"), group("b", **together), group("c", **together), group("d"), group("e", **together))
    )

    assert waves(plan) == ["a/0", "b/0 c/0", "d/0", "e/0"]


def test_without_the_new_keys_all_is_compiled_and_every_vm_made_before_any_update(specs):
    plan = planned(manifest(group("a"), group("b", job="db")), release_specs=specs)

    assert earlier(plan, "a/0", StepKind.CREATE_VM) == {"a/0", "b/0"}
    assert earlier(plan, "a/0", StepKind.COMPILE, of=StepKind.CREATE_VM) == {"base", "engine"}


def test_with_the_new_keys_an_update_waits_only_for_its_own_vm_and_packages(specs):
    groups = group("a"), group("b", job="web", depends_on=[]), group("c", job="db", depends_on=["a"])
    plan = planned(manifest(*groups), release_specs=specs)

    assert earlier(plan, "a/0", StepKind.CREATE_VM) == {"a/0"}
    assert [earlier(plan, f"{name}/0", StepKind.COMPILE) for name in "abc"] == [set(), {"base"}, {"base", "engine"}]
    assert not any(step.needs for step in plan.graph.steps if step.kind is StepKind.CREATE_VM)


def test_a_nested_deployments_vms_are_made_while_it_compiles_and_while_its_turn_has_not_come(specs):
    child = nested("x", group("b", job="db"), entry={"depends_on": ["a"]})
    plan = planned(manifest(group("a"), deployments=[child]), release_specs=specs)

    assert not any(step.needs for step in plan.graph.steps if step.kind is StepKind.CREATE_VM)
    assert earlier(plan, "demo-x/b/0", StepKind.COMPILE) == {"base", "engine"}
    assert earlier(plan, "demo-x/b/0") == {"a/0"}


def test_depends_on_replaces_the_list_and_there_are_no_waves():
    groups = group("late", depends_on=["quick"]), group("slow", 3, depends_on=[]), group("quick", depends_on=[])
    plan = planned(manifest(*groups))

    assert waves(plan) == ["quick/0 slow/0", "late/0 slow/1", "slow/2"]


def test_a_group_without_depends_on_keeps_its_place_unless_that_would_be_a_cycle():
    plan = planned(manifest(group("a", depends_on=["c"]), group("b"), group("c")))

    assert waves(plan) == ["c/0", "a/0", "b/0"]


def test_order_passes_through_a_group_that_does_not_change():
    def chain(size):
        return manifest(group("c", size, depends_on=["b"]), group("b", depends_on=["a"]), group("a", size))

    assert waves(planned(chain(2), after=planned(chain(1)))) == ["a/1", "c/1"]


def test_links_order_waits_only_for_earlier_providers(specs):
    groups = group("first", job="web"), group("db", job="db"), group("other"), group("web", job="web")
    plan = planned(manifest(*groups, features={"update_order": "links"}), release_specs=specs)

    assert waves(plan) == ["db/0 first/0 other/0", "web/0"]
    assert earlier(plan, "web/0") == {"db/0"}


def test_siblings_run_together_and_a_dependent_waits_for_all_of_a_nested_deployment():
    children = [nested("x", group("p"), group("q"), entry={"count": 2}), nested("y", group("r"))]
    plan = planned(manifest(group("a", depends_on=["x"]), deployments=children))

    assert waves(plan) == ["demo-x-0/p/0 demo-x-1/p/0 demo-y/r/0", "demo-x-0/q/0 demo-x-1/q/0", "a/0"]


def test_reading_a_nested_deployments_output_waits_for_it():
    child = nested("x", group("p"), outputs={"ips": "((instance_groups.p.ips))"})
    plan = planned(manifest(group("a", properties={"greeting": "((deployments.x.ips))"}), deployments=[child]))

    assert waves(plan) == ["demo-x/p/0", "a/0"]


def stack():
    return manifest(
        group("dns"),
        group("portal", depends_on=["ready"]),
        group("edge", 2, depends_on=["portal"]),
        wait_conditions=[{"name": "ready", "depends_on": ["dns"], "timeout": 1}],
        deployments=[nested("x", group("p"), group("q", depends_on=["p"]), entry={"depends_on": ["portal"]})],
    )


def test_a_deployment_is_deleted_in_reverse():
    assert waves(deletion(planned(stack()))) == ["demo-x/q/0 edge/0 edge/1", "demo-x/p/0", "portal/0", "dns/0"]


def test_dropped_groups_go_in_reverse_although_the_new_manifest_has_no_order():
    plan = planned(manifest(group("new")), after=planned(stack()))

    assert waves(plan) == ["demo-x/q/0 edge/0 edge/1", "demo-x/p/0", "portal/0", "dns/0", "new/0"]


def test_a_dropped_group_stays_until_those_that_needed_it_are_updated():
    before = planned(manifest(group("old"), group("web", depends_on=["old"])))
    plan = planned(manifest(group("new"), group("web", 2, depends_on=["new"])), after=before)

    assert waves(plan) == ["new/0", "web/1", "old/0"]


def test_without_the_new_keys_a_deployment_is_deleted_all_at_once():
    assert waves(deletion(planned(manifest(group("a"), group("b"))))) == ["a/0 b/0"]


@pytest.mark.parametrize(
    ("needs", "cycles"),
    [
        ({"a": ["b"], "b": ["a"], "bystander": ["a"]}, ["a -> b -> a", "b -> a -> b"]),
        ({"bystander": ["a"], "a": ["a"]}, ["a -> a"]),
        ({"a": ["b"], "b": ["c"], "c": ["a"]}, ["a -> b -> c -> a", "b -> c -> a -> b", "c -> a -> b -> c"]),
    ],
)
def test_a_cycle_is_shown_without_its_bystanders(needs, cycles):
    with pytest.raises(DirectorError) as caught:
        planned(manifest(*(group(name, depends_on=its) for name, its in needs.items())))

    assert caught.value.problems[0].cause.removeprefix("depends_on forms a cycle: ") in cycles


def test_a_cycle_through_a_condition_and_a_nested_deployment_names_its_line(tmp_path):
    document = manifest(
        group("a", depends_on=["x"]),
        wait_conditions=[{"name": "ready", "depends_on": ["a"], "timeout": 1}],
        deployments=[nested("x", entry={"depends_on": ["ready"]})],
    )
    (path := tmp_path / "manifest.yml").write_text(yaml.safe_dump(document))

    with pytest.raises(DirectorError, match=r"manifest.yml:\d+.*forms a cycle: \w+ -> \w+ -> \w+ -> \w+\n"):
        plan_deploy(path, cloud_config=DEFAULT_CLOUD_CONFIG)


def test_an_unknown_dependency_gets_a_suggestion():
    with pytest.raises(DirectorError, match=r"'web' depends on 'databse', which is not defined\n.*'database'"):
        planned(manifest(group("database"), group("web", depends_on=["databse"])))


@st.composite
def acyclic_needs(draw):
    names = draw(st.permutations("abcde"))
    needs = {
        n: draw(st.none() | st.lists(st.sampled_from(names[:i]), unique=True)) if i else None
        for i, n in enumerate(names)
    }
    return dict(sorted(needs.items()))


def manifest_of(needs):
    return manifest(*(group(name, **({} if its is None else {"depends_on": its})) for name, its in needs.items()))


@pytest.mark.slow
@given(acyclic_needs(), acyclic_needs())
def test_any_dependencies_hold_forwards_and_backwards_and_changing_them_touches_nothing(needs, others):
    plan = planned(manifest_of(needs))
    removal = deletion(plan)

    for name, its in needs.items():
        assert {f"{need}/0" for need in its or ()} <= earlier(plan, f"{name}/0")
        assert all(f"{name}/0" in earlier(removal, f"{need}/0") for need in its or ())
        assert its != [] or not earlier(plan, f"{name}/0")
    assert planned(manifest_of(others), after=plan).is_empty


def test_offline_a_wait_condition_comes_and_goes_without_touching_an_instance():
    plain = manifest(group("dns"), group("portal"))
    waiting = plain | {"wait_conditions": [{"name": "ready", "depends_on": ["dns"], "timeout": 60}]}

    added = planned(waiting, after=planned(plain))
    removed = planned(plain, after=added)

    assert (added.changes, removed.changes) == ((), ())
    assert all("wait conditions come or go" in " ".join(plan.warnings) for plan in (added, removed))
