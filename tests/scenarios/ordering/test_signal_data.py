"""Outputs that name the data of a wait condition's signals."""

import pytest
import yaml

from director import DirectorError, Operator
from tests.support.sim_director import SimDirector, group, manifest

DATA = "((wait_conditions.ready.data))"


def waiting(*groups, **more):
    return manifest(*(groups or [group("web")]), wait_conditions=[{"name": "ready", "timeout": 20}], **more)


@pytest.fixture
def sim(tmp_path):
    sim = SimDirector(tmp_path)
    yield sim
    sim.director.close()


def deploy_and_signal(sim, document, deployment="demo"):
    with sim.another() as sender:

        def progress(event):
            if "0 of 1 signal" in (event.detail or ""):
                sender.signal(deployment, "ready", id="web/0", data={"token": "t-1"})

        with sim.another(Operator(progress=progress)) as director:
            director.deploy(document)


def test_outputs_hold_the_data_that_has_been_signalled_by_now(sim):
    outputs = {
        "all": DATA,
        "one": "((wait_conditions.ready.data.web/0))",
        "text": ["is ((wait_conditions.ready.data.2))"],
    }
    deploy_and_signal(sim, waiting(outputs=outputs))
    first = {"token": "t-1"}
    assert sim.director.outputs("demo") == {"all": {"web/0": first}, "one": first, "text": ["is null"]}

    sim.director.signal("demo", "ready", id="2", data="((late))")

    assert sim.director.outputs("demo") == {
        "all": {"web/0": first, "2": "((late))"},
        "one": first,
        "text": ["is ((late))"],
    }
    assert sim.director.plan(waiting(outputs=outputs)).is_empty


def test_signals_without_an_id_are_numbered_by_their_place_and_overwrite_none(sim):
    deploy_and_signal(sim, waiting(outputs={"all": DATA}))

    for id, data in ((None, "a"), (None, "b"), ("3", "c"), (None, "d")):
        sim.director.signal("demo", "ready", id=id, data=data)

    assert sim.director.outputs("demo")["all"] == {"web/0": {"token": "t-1"}, "2": "a", "3": "c", "4": "b", "5": "d"}


def test_a_parent_passes_on_the_data_of_its_child_and_no_other_deployment_reads_it(sim):
    child = {"name": "db", "manifest": waiting(outputs={"said": DATA})}
    deploy_and_signal(sim, manifest(deployments=[child], outputs={"db": "((deployments.db.said))"}), "demo-db")
    sim.director.deploy(manifest(name="other", outputs={"taken": "((signals:demo-db:ready:url))"}))

    assert sim.director.outputs("demo") == {"db": {"web/0": {"token": "t-1"}}}
    assert sim.director.outputs("other") == {"taken": None}


def test_outputs_can_name_the_handle(sim):
    deploy_and_signal(sim, waiting(outputs={key: f"((wait_conditions.ready.{key}))" for key in ("url", "curl_cli")}))

    [condition] = sim.director.wait_conditions("demo")
    assert sim.director.outputs("demo") == {"url": condition.url, "curl_cli": condition.curl_cli}


CHILD = {"name": "db", "manifest": waiting(outputs={"said": DATA})}
SAID = "((deployments.db.said))"


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (waiting(group("web", properties={"greeting": f"hello {DATA}"})), f"{DATA} can stand only in 'outputs'"),
        (waiting(group("web", env={"x": DATA})), f"{DATA} can stand only in 'outputs'"),
        (waiting(deployments=[{**CHILD, "vars": {"x": DATA}}]), f"{DATA} can stand only in 'outputs'"),
        (
            manifest(group("web", properties={"greeting": SAID}), deployments=[CHILD]),
            "the jobs of instance group 'web' cannot use an output that holds the signal data",
        ),
        (
            manifest(deployments=[CHILD, {"name": "app", "manifest": manifest(), "vars": {"x": SAID}}]),
            "the 'vars' of nested deployment 'app' cannot use an output that holds the signal data",
        ),
        (waiting(outputs={"x": "((wait_conditions.redy.data))"}), "names no wait condition"),
        (waiting(outputs={"x": "((wait_conditions.ready.status))"}), "is nothing that a wait condition has"),
    ],
)
def test_any_other_use_of_signal_data_is_refused_by_name(sim, tmp_path, document, cause):
    (tmp_path / "m.yml").write_text(yaml.safe_dump(document))

    with pytest.raises(DirectorError) as refusal:
        sim.director.plan(tmp_path / "m.yml")

    [problem] = refusal.value.problems
    assert cause in problem.cause
    assert problem.at.line
