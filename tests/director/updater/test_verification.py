"""`update.verify`: an errand that must pass after a group's canaries and after the rest."""

import pytest
import yaml

from director import DirectorError
from director.clouds.sim import agent
from planners import state_after
from planners.views.document import plan_document
from planners.views.graph import mermaid
from planners.views.text import plan_lines
from tests.support.crashes import dies_at
from tests.support.invariants import assert_nothing_leaked
from tests.support.sim_director import SimDirector, group, manifest

CHECK = {"name": "check", "release": "app"}
ERRAND = group("smoke", job="check", lifecycle="errand")


@pytest.fixture
def sim(tmp_path):
    sim = SimDirector(tmp_path)
    with sim.director:
        yield sim


def web(greeting, instances=3, verify="check", colocated=False, **more):
    entry = group("web", instances, properties={"greeting": greeting}, update={"verify": verify}, **more)
    entry["jobs"] += [CHECK] * colocated
    return entry


def beside(greeting, instances=3, **keys):
    return manifest(web(greeting, instances, colocated=True), **keys)


def apart(greeting, instances=3, **keys):
    return manifest(web(greeting, instances, verify="smoke"), ERRAND, **keys)


def story(sim):
    """The instances that were started and, with a `?`, those that ran the errand, in order."""
    return " ".join(c["instance"] + "?" * (c["method"] == "run_errand") for c in sim.new_calls("start", "run_errand"))


def deployed(sim, document):
    sim.director.deploy(document)
    sim.new_calls()


def failure(sim, document):
    with pytest.raises(DirectorError) as caught:
        sim.director.deploy(document)
    return caught.value


def test_a_colocated_errand_runs_on_the_canary_and_then_on_every_updated_instance(sim):
    deployed(sim, beside("old"))

    sim.director.deploy(beside("new"))
    assert story(sim) == "web/0 web/0? web/1 web/2 web/0? web/1? web/2?"

    sim.director.deploy(beside("new", 4))
    assert story(sim) == "web/3 web/3?"

    sim.director.deploy(beside("new", 2))
    assert story(sim) == ""


def test_an_errand_group_has_a_vm_only_while_it_verifies(sim):
    deployed(sim, apart("old"))

    plan = sim.director.deploy(apart("new")).plan

    assert story(sim) == "web/0 smoke/0 smoke/0? web/1 web/2 smoke/0?"
    assert_nothing_leaked(sim)
    assert (sim.instances()["smoke/0"].vm_cid, sim.instances()["smoke/0"].ips) == (None, {})
    assert state_after(plan).addresses.keys() == sim.director.plan(apart("new")).before.addresses.keys()
    assert sim.director.plan(apart("new")).is_empty


def test_the_plan_and_its_graph_name_the_errand(sim):
    plan = sim.director.plan(apart("old"))

    assert "verified by smoke" in "\n".join(map(str, plan_lines(plan)))
    assert "3 to create, verified by smoke" in mermaid(plan)
    assert [(each["group"], each["verify"]) for each in plan_document(plan)["rollout"]] == [("web", "smoke")]


def test_an_errand_that_is_kept_alive_is_updated_first_and_keeps_its_vm(sim):
    deployed(sim, apart("old"))
    sim.director.run_errand("demo", "smoke", keep_alive=True)
    sim.new_calls()

    sim.director.deploy(manifest(web("new", 2), ERRAND | {"env": {"new": True}}))

    assert story(sim) == "web/0 smoke/0 smoke/0? web/1 smoke/0?"
    assert sim.instances()["smoke/0"].vm_cid


def test_groups_that_run_together_share_one_errand_vm(sim):
    sim.director.deploy(manifest(group("a"), group("b"), ERRAND, update={"serial": False, "verify": "smoke"}))

    assert sorted(story(sim).split()) == ["a/0", "b/0", "smoke/0", "smoke/0?", "smoke/0?"]


def test_a_later_group_verifies_as_soon_as_it_has_the_errand(sim):
    def document(greeting):
        return manifest(web(greeting, 2), group("runner", job="check"))

    assert sim.director.deploy(document("old")).plan.warning_codes == ("verification-deferred",)
    assert story(sim) == "web/0 web/1 runner/0 runner/0?"

    sim.director.deploy(document("new"))
    assert story(sim) == "web/0 runner/0? web/1 runner/0?"


@pytest.mark.parametrize("document", [beside, apart])
def test_a_failure_shows_the_output_and_is_rolled_back_without_verification(sim, document, monkeypatch):
    deployed(sim, document("old"))
    outcome = {"exit_code": 3, "stdout": "asking\n", "stderr": "status 500\n"}
    monkeypatch.setitem(agent.AGENT_MESSAGES, "run_errand", lambda *_: outcome)

    error = failure(sim, document("new", update={"on_failure": "rollback"}))

    assert error.name == "RunErrandError"
    assert "exited with 3" in str(error)
    assert "its stdout:\n    asking\n  its stderr:\n    status 500" in str(error)
    assert "rolled back to revision 1" in str(error)
    assert [name for name in story(sim).split() if name.startswith("web") and "?" not in name] == ["web/0", "web/0"]
    assert sim.director.plan(document("old")).is_empty
    assert_nothing_leaked(sim)


def test_a_rerun_verifies_the_failed_canary_again_and_touches_no_other(sim):
    deployed(sim, apart("old"))
    sim.configure(fail=[{"method": "run_errand"}])
    failure(sim, apart("new"))
    assert sim.instances()["smoke/0"].vm_cid is None
    sim.new_calls()

    failure(sim, apart("new"))
    assert story(sim) == "smoke/0"

    sim.configure()
    sim.director.deploy(apart("new"))
    assert story(sim) == "smoke/0 smoke/0? web/1 smoke/0? web/2 smoke/0?"


def test_a_saved_plan_that_failed_at_its_verification_can_be_applied_again(sim):
    deployed(sim, apart("old"))
    sim.director.plan(apart("new"), out=sim.folder / "plan")
    sim.configure(fail=[{"method": "run_errand"}, {"method": "delete_vm"}])
    with pytest.raises(DirectorError):
        sim.director.apply(sim.folder / "plan")
    sim.configure()

    sim.director.apply(sim.folder / "plan")

    assert sim.director.plan(apart("new")).is_empty
    assert_nothing_leaked(sim)


def test_an_unverified_instance_stays_so_through_a_restart_until_verify_is_dropped(sim):
    deployed(sim, beside("old", 1))
    sim.configure(fail=[{"method": "run_errand"}])
    failure(sim, beside("new", 1))
    sim.director.restart("demo", "web/0", converge=False)

    assert "verify    web/0" in "\n".join(map(str, plan_lines(sim.director.plan(beside("new", 1)))))

    sim.director.deploy(manifest(web("new", 1, verify=False, colocated=True), update={"verify": "check"}))
    assert "verify" not in [step.kind for step in sim.director.plan(beside("new", 1)).graph.steps]


@pytest.mark.slow
@pytest.mark.parametrize("document", [beside, apart])
def test_wherever_a_run_is_killed_the_next_verifies_what_was_started(sim, document):
    deployed(sim, document("0", 2))
    for point in range(0, 1000, 5):
        wanted = document(f"after {point}", 2)
        was_killed = dies_at(point, lambda: sim.another(lock_timeout=0).deploy(wanted))  # noqa: B023
        sim.director.deploy(wanted)

        told = story(sim).split()
        between = told[told.index("web/0") : told.index("web/1")]
        assert any(name.endswith("?") for name in between), (point, told)
        assert any(name.endswith("?") for name in told[-told[::-1].index("web/1") :]), (point, told)
        assert_nothing_leaked(sim)
        if not was_killed:
            break


@pytest.mark.parametrize(
    ("verify", "errand", "name", "words"),
    [
        ("smok", ERRAND, "JobNotFound", "did you mean 'smoke'"),
        ("node", ERRAND, "JobNotFound", "no errand"),
        ("smoke", ERRAND | {"instances": 0}, "RunErrandError", "no instance"),
        (["smoke"], ERRAND, "ValidationInvalidType", "an errand's name"),
    ],
)
def test_an_errand_that_cannot_verify_is_an_error_with_its_line(sim, verify, errand, name, words):
    text = yaml.safe_dump(manifest(web("old", verify=verify), errand))
    (sim.folder / "m.yml").write_text(text)

    error = failure(sim, sim.folder / "m.yml")

    line = text[: text.index("verify:")].count("\n") + 1
    assert (error.name, error.problems[0].at.line) == (name, line)
    assert words in str(error)
