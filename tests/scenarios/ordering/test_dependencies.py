import yaml

from tests.support.command_line import Command
from tests.support.sim_director import group, manifest
from tests.support.stacks import greeter


def test_o1_the_dependents_of_a_failed_canary_do_not_start(stack):
    def document(greeting):
        return manifest(
            greeter("api", greeting, depends_on=["migrator"]),
            greeter("worker", greeting, depends_on=["api"]),
            greeter("migrator", greeting, 2, depends_on=[]),
            update={"serial": False},
        )

    stack.deploy(document("v1"))
    stack.new_calls()
    stack.configure(fail=[{"method": "pre-start", "instance": "migrator/0"}])

    error = stack.failure(document("v2"))

    assert {call["instance"] for call in stack.new_calls("stop", "apply", "start")} == {"migrator/0"}
    assert "The run failed at migrator (1 of 2).\nThe run did not get to migrator (1 of 2), api, worker" in str(error)


def test_o2_changing_only_depends_on_touches_no_instance_and_still_orders_the_deletion(stack):
    stack.deploy(manifest(group("a"), group("b")))
    stack.new_calls()

    for document in (
        manifest(group("a"), group("b", depends_on=["a"])),
        manifest(group("a", depends_on=["b"]), group("b", depends_on=[])),
    ):
        assert stack.deploy(document).plan.is_empty
        assert {call["method"] for call in stack.new_calls()} <= {"get_state"}

    stack.configure(latency={"delete_vm": 0.05})
    stack.director.delete_deployment("demo")
    first, second = stack.new_calls("delete_vm")
    assert (first["instance"], second["instance"]) == ("a/0", "b/0")
    assert first["end"] <= second["start"]


def test_after_a_failure_work_in_flight_finishes_and_nothing_new_starts(stack):
    def document(greeting):
        return manifest(*(greeter(name, greeting, 2, depends_on=[]) for name in ("broken", "healthy")))

    stack.deploy(document("v1"))
    stack.started()
    stack.configure(fail=[{"method": "drain", "instance": "broken/0"}], latency={"start": 0.5})

    error = stack.failure(document("v2"))

    assert stack.started() == ["healthy/0"]
    assert error.summary == (
        "The run failed at broken (1 of 2).",
        "The run did not get to broken (1 of 2), healthy (1 of 2) and the post-deploy scripts.",
        "The run finished healthy (1 of 2).",
    )
    assert [change.name for change in stack.director.plan(document("v2")).changes] == [
        "broken/0",
        "broken/1",
        "healthy/1",
    ]


def test_a_removal_that_fails_goes_on_in_reverse_when_it_is_run_again(stack):
    stack.deploy(manifest(group("a"), group("b", depends_on=["a"]), group("c", depends_on=["b"])))
    stack.configure(fail=[{"method": "drain", "instance": "c/0", "times": 1}], latency={"delete_vm": 0.05})
    stack.failure(manifest())
    assert stack.new_calls("delete_vm") == []

    stack.deploy(manifest())

    assert [call["instance"] for call in stack.new_calls("delete_vm")] == ["c/0", "b/0", "a/0"]


def test_instances_that_are_mended_keep_their_order(stack):
    stack.deploy(manifest(group("web", depends_on=["db"]), group("db", depends_on=[])))
    stack.started()
    for vm in stack.cloud.vms():
        stack.cloud.lose_vm(vm.cid)

    stack.director.cloud_check("demo")

    assert stack.started() == ["db/0", "web/0"]


def test_plan_prints_the_graph_or_writes_it_to_a_file(stack):
    (stack.folder / "m.yml").write_text(yaml.safe_dump(manifest(group("a"), group("b"))))
    director = Command(stack.folder)

    assert director("plan", "--graph", "m.yml").out.startswith("flowchart LR\n")
    assert director.json("plan", "m.yml", "--graph", "dot")["graph"].startswith('digraph "demo" {')
    assert "2 to create" in director("plan", "m.yml", "--graph", "order.dot").out
    assert "n0 -> n1" in (stack.folder / "order.dot").read_text()
    assert "takes mermaid, dot" in director("plan", "m.yml", "--graph", "svg", status=2).err
