"""Commands that converge take the agents' word over the records for whether jobs are running."""

import pytest
import yaml

from director import DirectorError, Operator
from tests.support.command_line import Command
from tests.support.invariants import assert_as_wanted
from tests.support.sim_director import group, manifest
from tests.support.stacks import nested, stack  # noqa: F401

DOCUMENT = manifest(group("web", 2, persistent_disk=10))
DOWN = ("its jobs are not running",)
ROLLING_BACK = {"on_failure": "rollback"}
CONVERGING = {
    "deploy": lambda director: director.deploy(DOCUMENT),
    "rollback": lambda director: director.rollback("demo", to=1),
    "start": lambda director: director.start("demo"),
    "start the target": lambda director: director.start("demo", "web/1"),
    "start the target alone": lambda director: director.start("demo", "web/1", converge=False),
    "start another": lambda director: director.start("demo", "web/0"),
}


@pytest.fixture
def sim(stack):  # noqa: F811
    stack.deploy(DOCUMENT)
    stack.new_calls()
    return stack


def on_the_vm(sim, name, running, deployment="demo"):
    """Starts or stops an instance's jobs behind the director's back."""
    sim.cloud._set(sim.instances(deployment)[name].vm_cid, ready_at=0 if running else None)


@pytest.mark.parametrize("command", CONVERGING)
def test_jobs_that_were_stopped_on_the_vm_are_started_and_the_first_plan_says_why(sim, command):
    on_the_vm(sim, "web/1", running=False)
    shown = []

    CONVERGING[command](sim.another(Operator(confirm=lambda plan: not shown.append(plan))))

    assert [[(change.name, change.reasons) for change in plan.changes] for plan in shown] == [[("web/1", DOWN)]]
    assert sim.started() == ["web/1"]
    assert_as_wanted(sim)


def test_jobs_that_keep_failing_fail_an_unchanged_deploy(sim):
    sim.cloud.fail_jobs(sim.instances()["web/1"].vm_cid)
    impatient = DOCUMENT | {"update": DOCUMENT["update"] | {"canary_watch_time": "0-1"}}
    assert sim.failure(impatient).name == "AgentJobNotRunning"


@pytest.mark.parametrize("again", [lambda director: director.stop("demo", "web/1"), CONVERGING["deploy"]])
def test_jobs_that_were_started_on_a_stopped_instance_are_stopped(sim, again):
    sim.director.stop("demo", "web/1")
    on_the_vm(sim, "web/1", running=True)

    assert again(sim.director).plan["web/1"].reasons == ("its jobs are running although it was stopped",)
    assert_as_wanted(sim)


def test_an_automatic_rollback_starts_the_jobs_that_went_down_during_the_failed_deploy(sim):
    changed = manifest(group("web", 2, persistent_disk=10, properties={"greeting": "new"}), update=ROLLING_BACK)
    sim.when("Updating instance", "web/0", lambda: on_the_vm(sim, "web/1", running=False))
    sim.configure(fail=[{"method": "start", "times": 1}])

    assert "was rolled back to revision 1." in str(sim.failure(changed))

    assert sim.director.plan(DOCUMENT, refresh=True).is_empty


def test_a_nested_deployment_is_asked_too(sim):
    document = DOCUMENT | {"deployments": [nested("db", group("store"))]}
    sim.deploy(document)
    on_the_vm(sim, "store/0", running=False, deployment="demo-db")
    sim.new_calls()

    sim.deploy(document)

    assert sim.started() == ["demo-db/store/0"]


def test_an_unchanged_deploy_asks_each_agent_once_and_nothing_else(sim):
    assert sim.deploy(DOCUMENT).plan.is_empty
    assert sorted((c["method"], c["instance"]) for c in sim.new_calls()) == [("get_state", f"web/{n}") for n in (0, 1)]


def test_neither_an_ignored_instance_nor_one_outside_a_lone_target_is_asked(sim):
    on_the_vm(sim, "web/1", running=False)
    assert sim.director.start("demo", "web/0", converge=False).plan.is_empty
    sim.director.ignore("demo", "web/1")
    assert sim.deploy(DOCUMENT).plan.is_empty
    assert {call["instance"] for call in sim.new_calls()} == {"web/0"}


def test_a_silent_agent_fails_the_start_of_its_instance_and_is_a_warning_for_that_of_another(sim):
    sim.cloud.lose_vm(sim.instances()["web/1"].vm_cid)

    with pytest.raises(DirectorError, match="the agent of web/1 does not answer; nothing was changed"):
        sim.director.start("demo", "web/1")
    [warning] = sim.director.start("demo", "web/0").plan.warnings
    assert "the agent of web/1 does not answer" in warning


def test_a_plan_asks_agents_only_with_refresh(sim):
    (sim.folder / "m.yml").write_text(yaml.safe_dump(DOCUMENT))
    on_the_vm(sim, "web/1", running=False)
    command = Command(sim.folder)

    command("plan", "m.yml", "--detailed-exitcode", status=0)
    assert sim.new_calls() == []
    assert DOWN[0] in command("plan", "m.yml", "--detailed-exitcode", "--refresh", status=3).out
    assert DOWN[0] in command("deploy", "m.yml", "--dry-run").out
    assert {call["method"] for call in sim.new_calls()} == {"get_state"}


def test_a_saved_plan_is_refused_if_it_would_leave_jobs_down_and_a_refreshed_one_starts_them(sim):
    file = sim.folder / "saved.plan"
    sim.director.plan(DOCUMENT, out=file)
    on_the_vm(sim, "web/1", running=False)
    with pytest.raises(DirectorError, match=r"(?s)the jobs of web/1.*--refresh"):
        sim.director.apply(file)

    sim.director.plan(DOCUMENT, out=file, refresh=True)
    sim.configure(fail=[{"method": "start", "times": 1}])
    with pytest.raises(DirectorError):
        sim.director.apply(file)
    sim.director.apply(file)

    assert_as_wanted(sim)
