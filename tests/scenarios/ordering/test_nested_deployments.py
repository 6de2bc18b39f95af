import re

import pytest
import yaml

from director import DirectorError, Sources
from tests.support.command_line import Command
from tests.support.sim_director import group, manifest
from tests.support.stacks import Stack, greeter, nested, overlap

ADDRESSES = {"ips": "((instance_groups.store.ips))"}


def family(left="v1", right="v1"):
    return manifest(
        group("front", depends_on=["left", "right"]),
        deployments=[
            nested("left", greeter("one", left, persistent_disk=64)),
            nested("right", greeter("two", right, persistent_disk=64)),
        ],
    )


def write(folder, files):
    for name, document in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(yaml.safe_dump(document))
    return folder / next(iter(files))


def names(stack):
    return [deployment.name for deployment in stack.director.deployments()]


def test_vars_and_ops_go_in_and_outputs_come_out(stack):
    child = manifest(group("store", "((size))"), outputs=ADDRESSES | {"label": "member ((index))"})
    entry = {"name": "db", "manifest": "parts/db.yml", "ops": ["parts/disk.yml"], "vars": {"size": 2}, "count": 2}
    outputs = {"labels": "((deployments.db.label))", "second": "((deployments.db-1.ips))"}
    disk = [{"type": "replace", "path": "/instance_groups/0/persistent_disk?", "value": 64}]
    files = {"top.yml": manifest(deployments=[entry], outputs=outputs), "parts/db.yml": child, "parts/disk.yml": disk}

    stack.deploy(write(stack.folder, files))

    second = stack.instances("demo-db-1").values()
    assert names(stack) == ["demo", "demo-db-0", "demo-db-1"]
    assert [instance.disk_mb for instance in second] == [64, 64]
    assert stack.director.outputs("demo") == {
        "labels": ["member 0", "member 1"],
        "second": [instance.ips["default"] for instance in second],
    }


def test_a_parent_needs_nothing_but_a_name_and_its_children(stack):
    stack.deploy({"name": "demo", "deployments": [nested("db", group("store"))]})

    assert stack.started() == ["demo-db/store/0"]


def test_the_parents_plan_has_the_addresses_that_its_children_get(stack):
    path = write(stack.folder, {"top.yml": family()})
    director = Command(stack.folder)
    text, document = director("plan", path).out, director.json("plan", path)

    stack.deploy(path)

    deployed = {instance.deployment: instance.ips for instance in stack.director.instances()}
    assert len({ips["default"] for ips in deployed.values()}) == 3
    assert all(ips["default"] in text for ips in deployed.values())
    assert {instance["deployment"]: instance["ips"] for instance in document["instances"]} == deployed


def test_o3_a_change_inside_a_child_is_in_the_parents_plan_and_is_all_that_happens(stack):
    entries = [{"name": name, "manifest": f"{name}.yml"} for name in ("left", "right")]
    files = {"top.yml": manifest(group("front"), deployments=entries), "left.yml": manifest(greeter("one"))}
    path = write(stack.folder, files | {"right.yml": manifest(greeter("two"))})
    stack.deploy(path)
    stack.started()
    write(stack.folder, {"right.yml": manifest(greeter("two", "v2"))})

    shown = Command(stack.folder)("plan", path, "--detailed-exitcode", status=3).out
    stack.deploy(path)

    assert "1 to update, 2 unchanged" in shown
    assert "Nested deployment 'demo-right'\n  ~ update    two/0" in shown
    assert stack.started() == ["demo-right/two/0"]
    assert stack.director.plan(path).is_empty


def test_a_changed_output_updates_those_that_read_it(stack):
    def document(size):
        reader = nested("app", greeter("web", "((stores))"), entry={"vars": {"stores": "((deployments.db.ips))"}})
        children = [reader, nested("db", group("store", size), outputs=ADDRESSES)]
        return manifest(greeter("front", "((deployments.db.ips))"), group("other"), deployments=children)

    stack.deploy(document(1))
    stack.started()

    stack.deploy(document(2))

    first, *readers = stack.started()
    assert (first, sorted(readers)) == ("demo-db/store/1", ["demo-app/web/0", "front/0"])


@pytest.mark.parametrize("reference", ["deployments.db.nothing", "deployments.nobody.ips", "deployments.db-3.ips"])
@pytest.mark.parametrize("place", ["properties", "vars", "outputs"])
def test_an_unknown_output_is_an_error_with_a_line(stack, reference, place):
    value, db = f"(({reference}))", nested("db", group("store"), outputs=ADDRESSES)
    documents = {
        "properties": manifest(greeter("front", value), deployments=[db]),
        "vars": manifest(deployments=[db, nested("app", entry={"vars": {"x": value}})]),
        "outputs": manifest(deployments=[db], outputs={"x": value}),
    }

    error = stack.failure(write(stack.folder, {"top.yml": documents[place]}))

    assert re.search(rf"top.yml:\d+: .*{re.escape(value)}", str(error))
    assert names(stack) == []


def test_a_child_consumes_the_links_of_a_sibling_that_it_depends_on_wherever_that_is_listed(stack):
    provider, consumer = group("db", job="db"), group("web", job="web")
    provider["jobs"][0]["provides"] = {"db": {"shared": True}}
    consumer["jobs"][0]["consumes"] = {"db": {"from": "db", "deployment": "demo-data"}}
    document = manifest(deployments=[nested("app", consumer, entry={"depends_on": ["data"]}), nested("data", provider)])

    stack.deploy(document)

    assert stack.started() == ["demo-data/db/0", "demo-app/web/0"]
    assert stack.director.plan(document).is_empty


@pytest.mark.parametrize("name", [".", "loop", "a\0b"])
def test_a_manifest_that_is_no_file_is_an_error(stack, name):
    (stack.folder / "loop").symlink_to("loop")
    path = write(stack.folder, {"top.yml": manifest(deployments=[{"name": "db", "manifest": name}])})

    assert stack.failure(path).name == "FileUnreadable"


def test_a_child_sees_none_of_its_parents_variables(stack):
    document = manifest(deployments=[nested("db", greeter("store", "((word))"))])

    assert "'word' has no value" in str(stack.failure(document, sources=Sources(values={"word": "hi"})))


def test_a_failing_child_fails_the_parent_with_its_path_while_its_sibling_finishes(stack):
    stack.deploy(family())
    stack.started()
    stack.configure(fail=[{"method": "pre-start", "instance": "one/0", "times": 1}], latency={"start": 0.1})

    error = stack.failure(family("v2", "v2"))

    assert error.problems[0].cause.startswith("demo > demo-left > canary one/0: ")
    assert "The run failed at demo-left: one." in error.summary
    assert error.summary[-1].startswith("The run finished demo-right: two")
    assert stack.started() == ["demo-right/two/0"]

    stack.deploy(family("v2", "v2"))
    assert stack.started() == ["demo-left/one/0"]
    assert {deployment.status for deployment in stack.director.deployments()} == {"succeeded"}


def test_the_path_to_a_cause_has_every_level(stack):
    stack.configure(fail=[{"method": "pre-start"}])
    middle = nested("a", deployments=[nested("b", group("deep"), entry={"count": 1})])

    assert str(stack.failure(manifest(deployments=[middle]))).startswith("demo > demo-a > demo-a-b-0 > canary deep/0: ")


def test_one_limit_on_cloud_calls_covers_all_children(tmp_path):
    stack = Stack(tmp_path, max_cloud_calls=3)
    latency = dict.fromkeys(["create_vm", "create_disk", "attach_disk", "delete_vm"], 0.03)
    stack.configure(latency=latency)
    child = nested("db", group("store", 2, job="db", persistent_disk=64), entry={"count": 4})

    with stack.director:
        stack.deploy(manifest(group("front", 2), deployments=[child]))

    assert overlap(stack.new_calls(*latency)) == 3


def test_a_dropped_child_is_deleted_and_its_disk_orphaned(stack):
    stack.deploy(family())
    disk = stack.instances("demo-right")["two/0"].disk_cid
    smaller = manifest(group("front"), deployments=family()["deployments"][:1])

    assert f"disk {disk} (64 MB) of two/0 in 'demo-right' will be orphaned" in stack.deploy(smaller).plan.warnings[0]

    assert names(stack) == ["demo", "demo-left"]
    assert [orphan.disk.cid for orphan in stack.director.orphaned_disks()] == [disk]
    assert (len(stack.cloud.vms()), len(stack.cloud.disks())) == (2, 2)


def test_a_lower_count_drops_the_highest_members(stack):
    def members(count):
        return manifest(deployments=[nested("db", group("store"), entry={"count": count})])

    stack.deploy(members(3))
    stack.started()

    stack.deploy(members(1))
    assert (names(stack), stack.started()) == (["demo", "demo-db-0"], [])
    stack.deploy(members(0))
    assert names(stack) == ["demo"]


def test_deleting_the_parent_deletes_every_level(stack):
    middle = nested("a", group("mid"), deployments=[nested("b", group("deep", persistent_disk=64))])
    stack.deploy(manifest(group("top"), deployments=[middle]))

    stack.director.delete_deployment("demo")

    assert (names(stack), stack.cloud.vms(), len(stack.director.orphaned_disks())) == ([], [], 1)


def test_a_child_is_not_deployed_rolled_back_or_deleted_behind_its_parents_back(stack):
    stack.deploy(family())
    stack.deploy(family("v2"))
    stack.new_calls()
    director = stack.director

    for attempt in (
        lambda: director.deploy(manifest(group("one"), name="demo-left")),
        lambda: director.rollback("demo-left"),
        lambda: director.delete_deployment("demo-left"),
    ):
        with pytest.raises(DirectorError, match="'demo-left' is nested in 'demo'"):
            attempt()
    assert stack.new_calls() == []


def test_a_dropped_child_is_not_brought_back_without_its_parent(stack):
    stack.deploy(family())
    stack.deploy(manifest(group("front")))

    with pytest.raises(DirectorError, match="'demo-left' was nested in 'demo'"):
        stack.director.rollback("demo-left", to=1)
    assert names(stack) == ["demo"]


@pytest.mark.parametrize("child", ["demo-db", "demo-db-inner"])
def test_a_command_on_a_child_starts_nothing_behind_a_gate_of_its_parents(stack, child):
    db = nested("db", deployments=[nested("inner", group("store"))], entry={"depends_on": ["ready"]})
    document = manifest(deployments=[db], wait_conditions=[{"name": "ready", "timeout": 0.01}])
    stack.failure(document)

    with pytest.raises(DirectorError, match="behind wait condition 'ready' of 'demo', which is not met"):
        stack.director.start(child)
    assert stack.started() == []

    stack.deploy(document, {})
    stack.director.restart(child)
    assert stack.started() == ["demo-db-inner/store/0"] * 2


def test_a_child_that_was_skipped_is_not_deployed_by_starting_it(stack):
    stack.configure(fail=[{"method": "pre-start", "instance": "first/0"}])
    stack.failure(manifest(group("first"), deployments=[nested("db", group("store"), entry={"depends_on": ["first"]})]))

    with pytest.raises(DirectorError, match="has not had its turn"):
        stack.director.start("demo-db")
    assert stack.started() == []


def test_a_childs_instances_can_be_recreated_without_drifting_from_the_parent(stack):
    document = manifest(deployments=[nested("db", greeter("store", "((word))"), entry={"vars": {"word": "hi"}})])
    stack.deploy(document)
    stack.started()

    stack.director.recreate("demo-db", "store/0")

    assert stack.started() == ["demo-db/store/0"]
    assert stack.director.plan(document).is_empty


def test_a_deployment_that_has_a_childs_name_is_not_taken_over(stack):
    stack.deploy(manifest(group("own"), name="demo-left"))

    assert "already a deployment named 'demo-left'" in str(stack.failure(family()))


def test_five_levels_are_allowed_and_six_are_not(stack):
    def levels(depth):
        return manifest(deployments=[{"name": "x", "manifest": levels(depth - 1)}]) if depth else manifest(group("a"))

    assert "more than 5 levels deep" in str(stack.failure(levels(6)))
    stack.deploy(levels(5))
    assert stack.started() == ["demo-x-x-x-x-x/a/0"]


def test_a_file_that_includes_itself_is_an_error(stack):
    def including(file):
        return manifest(deployments=[{"name": "x", "manifest": file}])

    path = write(
        stack.folder, {"top.yml": including("a.yml"), "a.yml": including("b.yml"), "b.yml": including("./a.yml")}
    )

    assert "a manifest includes itself: a.yml -> b.yml -> a.yml" in str(stack.failure(path))


def test_a_mistake_in_a_child_names_its_file_and_line_before_anything_is_made(stack):
    top = manifest(group("front"), deployments=[{"name": "db", "manifest": "db.yml"}])
    path = write(stack.folder, {"top.yml": top, "db.yml": manifest(group("store", vm_type="huge"))})
    line = (stack.folder / "db.yml").read_text().splitlines().index("  vm_type: huge") + 1

    assert f"db.yml:{line}:" in str(stack.failure(path))
    assert stack.new_calls() == []

    (stack.folder / "db.yml").unlink()
    assert re.search(r"top.yml:\d+.*db.yml", str(stack.failure(path)))


def test_no_converge_without_a_target_covers_the_whole_tree_in_its_order(stack):
    inner = nested("db", group("store", depends_on=["disk"]), deployments=[nested("disk", group("block"))])
    stack.deploy(manifest(group("front", depends_on=["db"]), deployments=[inner]))
    order = stack.started()

    stack.director.stop("demo", converge=False)
    assert [vm.job_state for vm in stack.cloud.vms()] == ["stopped"] * 3
    stack.director.start("demo", converge=False)
    assert stack.started() == order == ["demo-db-disk/block/0", "demo-db/store/0", "front/0"]
    stack.director.restart("demo", "front", converge=False)
    assert stack.started() == ["front/0"]


def test_no_converge_that_is_run_again_spares_the_children_that_had_finished(stack):
    stack.deploy(family())
    stack.configure(fail=[{"method": "pre-start", "instance": "front/0", "times": 1}])
    with pytest.raises(DirectorError):
        stack.director.restart("demo", converge=False)
    stack.started()

    stack.director.restart("demo", converge=False)

    assert stack.started() == ["front/0"]
