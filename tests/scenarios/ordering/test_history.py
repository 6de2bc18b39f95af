import re

import pytest

from director import DirectorError, Sources
from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from tests.support.command_line import Command
from tests.support.histories import attempts, fail_once, runs, version
from tests.support.sim_director import JOBS, group, manifest, write_release
from tests.support.stacks import UPDATING, Stack, greeter, nested

ROLLBACK = {"on_failure": "rollback"}


def test_history_lists_every_attempt_and_outlives_the_deployment(stack):
    stack.deploy(version("v1"))
    fail_once(stack, "web/1")
    stack.failure(version("v2"))
    stack.director.rollback("demo")
    stack.director.delete_deployment("demo")

    rows = Command(stack.folder).json("-d", "demo", "history")

    assert [(row["number"], row["verb"], row["status"], row["same_as"]) for row in rows] == [
        (1, "deploy", "succeeded", None),
        (2, "deploy", "failed", None),
        (3, "rollback", "succeeded", 1),
        (4, "delete", "succeeded", None),
    ]


def test_a_first_deploy_that_leaves_nothing_is_still_in_the_history(stack):
    stack.configure(fail=[{"method": "create_vm", "error": "VMCreationFailed"}])
    stack.failure(version("v1"))

    assert attempts(stack) == ["deploy failed"]


def test_a_diff_shows_manifests_children_and_configs_and_hides_values_unless_asked(stack):
    stack.deploy(version("old-secret", deployments=[nested("db", group("store"))]))
    cloud = DEFAULT_CLOUD_CONFIG.replace("workers: 2", "workers: 3")
    stack.deploy(version("new-secret", deployments=[nested("db", group("store", 2))]), cloud_config=cloud)
    director = Command(stack.folder, "-d", "demo")

    assert sorted(director("history", "--diff", "1", "2").out.splitlines()) == [
        "~ /deployments/name=db/manifest/instance_groups/name=store/instances: 1 -> 2",
        "~ /instance_groups/name=web/jobs/name=node/properties/greeting: <redacted> -> <redacted>",
        "~ cloud config 'default':/compilation/workers: 2 -> 3",
    ]
    assert "secret" not in director("--json", "history", "--diff").out
    assert '"old-secret" -> "new-secret"' in director("history", "--diff", "--no-redact").out
    assert "has no revision 9" in director("history", "1", "9", status=1).err


def test_rollback_goes_to_the_last_different_success_or_to_the_one_named(stack):
    for greeting in ("v1", "v2", "v3", "v3"):
        stack.deploy(version(greeting))

    stack.director.rollback("demo")
    assert runs(stack, version("v2"))

    Command(stack.folder)("-n", "-d", "demo", "rollback", "--to", "1")
    assert runs(stack, version("v1"))


def test_a_rollback_that_fails_aims_at_the_same_revision_when_it_is_run_again(stack):
    for greeting in ("v1", "v2", "v3"):
        stack.deploy(version(greeting))
    fail_once(stack, "web/1")
    with pytest.raises(DirectorError):
        stack.director.rollback("demo", to=1)

    stack.director.rollback("demo")

    assert runs(stack, version("v1"))


def test_a_rollback_is_shown_first_and_needs_somewhere_to_go(stack):
    director = Command(stack.folder, "-d", "demo")
    stack.deploy(version("v1"))
    assert "has no earlier success" in director("rollback", status=1).err
    stack.deploy(version("v2"))

    assert "2 to update" in director("rollback", stdin="n\n", status=1).out
    assert "has no revision 7" in director("rollback", "--to", "7", status=1).err
    assert attempts(stack) == ["deploy succeeded"] * 2


def test_a_rollback_has_the_release_configs_and_variables_of_its_revision(tmp_path, database):
    def document(length):
        word = {"name": "word", "type": "password", "options": {"length": length}, "update_mode": "converge"}
        return manifest(greeter("web", "((word)) ((given))"), variables=[word])

    def applied(result):
        spec = result.plan["web/0"].spec
        return spec.vm.cloud_properties, spec.rendered, [job.name for job in spec.software.jobs]

    stack = Stack(tmp_path, database)
    with stack.director as director:
        first = stack.deploy(document(10), sources=Sources(values={"given": "one"}))
        variables = director.variables("demo")
        director.upload_release(write_release(tmp_path / "v2", JOBS | {"node": JOBS["node"] | {"template": "new"}}))
        director.update_cloud_config(
            DEFAULT_CLOUD_CONFIG.replace("- name: z1", "- {name: z1, cloud_properties: {a: 1}}")
        )
        addon = {"name": "extra", "jobs": [{"name": "check", "release": "app"}]}
        newest = max(release.version for release in director.releases())
        director.update_config("runtime", {"releases": [{"name": "app", "version": newest}], "addons": [addon]})
        second = stack.deploy(document(20), sources=Sources(values={"given": "two"}))
        assert all(old != new for old, new in zip(applied(first), applied(second), strict=True))
        assert director.variables("demo") != variables

        assert applied(director.rollback("demo", restore_variables=True)) == applied(first)

        assert director.variables("demo") == variables
        assert director.diff("demo", 1, 3) == []
        assert "cloud_properties" in director.config("cloud").text


def test_a_rollback_leaves_a_variable_that_other_deployments_share_as_it_is_now(stack):
    def document(length, name="demo"):
        word = {"name": "/word", "type": "password", "options": {"length": length}, "update_mode": "converge"}
        return manifest(greeter("web", "((/word))"), variables=[word], name=name)

    stack.deploy(document(10))
    stack.deploy(document(20))
    stack.deploy(document(20, "other"))

    assert stack.director.rollback("demo", restore_variables=True).plan.changes

    assert runs(stack, document(20, "other"))


def test_a_rollback_to_a_release_that_is_gone_changes_nothing(stack):
    stack.deploy(version("v1"))
    [old] = stack.director.releases()
    stack.director.upload_release(write_release(stack.folder / "v2", {"node": JOBS["node"] | {"template": "new"}}))
    stack.deploy(version("v1"))
    stack.director.delete_release("app", old.version)

    with pytest.raises(DirectorError, match=re.escape(old.version)):
        stack.director.rollback("demo")

    assert len(attempts(stack)) == 2


def test_an_automatic_rollback_restores_only_what_was_touched_and_the_deploy_still_fails(stack):
    stack.deploy(manifest(greeter("web", "v1", 3)))
    stack.started()
    fail_once(stack, "web/1")

    error = stack.failure(manifest(greeter("web", "v2", 3), update=ROLLBACK))

    assert error.summary[-1] == "The deployment was rolled back to revision 1."
    assert stack.started() == ["web/0", "web/1", "web/0"]
    assert attempts(stack) == ["deploy succeeded", "deploy failed", "rollback succeeded"]
    assert runs(stack, manifest(greeter("web", "v1", 3)))


def test_an_automatic_rollback_that_fails_says_so_and_is_not_tried_again(stack):
    stack.deploy(version("v1"))
    stack.configure(fail=[{"method": "pre-start"}])

    assert "the rollback to revision 1 failed too" in str(stack.failure(version("v2", update=ROLLBACK)))
    assert attempts(stack) == ["deploy succeeded", "deploy failed", "rollback failed"]


def test_a_failed_first_deploy_is_left_for_inspection(stack):
    fail_once(stack, "web/1")

    assert "not rolled back" in str(stack.failure(version("v1", update=ROLLBACK)))
    assert len(stack.cloud.vms()) == 2


def test_a_cancelled_deploy_is_not_rolled_back(stack):
    stack.deploy(version("v1"))
    stack.when(UPDATING, "web/0", stack.operator.cancelled.set)

    assert stack.failure(version("v2", update=ROLLBACK)).name == "TaskCancelled"
    assert attempts(stack) == ["deploy succeeded", "deploy failed"]


def test_a_rollback_covers_every_child_even_one_that_succeeded_or_is_new(stack):
    def tree(greeting, *more, **options):
        children = [nested("db", greeter("store", "((word))"), entry={"vars": {"word": greeting}}), *more]
        return manifest(
            greeter("front", greeting, depends_on=[c["name"] for c in children]), deployments=children, **options
        )

    stack.deploy(tree("v1"))
    fail_once(stack, "front/0")

    stack.failure(tree("v2", nested("extra", group("more", persistent_disk=64)), update=ROLLBACK))

    assert runs(stack, tree("v1"))
    assert attempts(stack, "demo-db") == ["deploy succeeded", "deploy succeeded", "rollback succeeded"]
    assert [orphan.deployment for orphan in stack.director.orphaned_disks()] == ["demo-extra"]


def test_a_child_that_asks_for_a_rollback_gets_one_alone_if_it_was_cut_short(stack):
    def tree(db, cache, app):
        children = [
            nested("cache", greeter("memory", cache), update=ROLLBACK),
            nested("db", greeter("store", db, 2), update=ROLLBACK, entry={"depends_on": ["cache"]}),
            nested("app", greeter("web", app), update=ROLLBACK, entry={"depends_on": ["db"]}),
        ]
        return manifest(deployments=children)

    stack.deploy(tree("v1", "v1", "v1"))
    fail_once(stack, "store/1")

    error = stack.failure(tree("v2", "v2", "v2"))

    assert error.summary[-1] == "The nested deployment demo-db was rolled back to revision 1."
    assert stack.director.plan(tree(db="v1", cache="v2", app="v1")).changes == ()
    assert attempts(stack, "demo-db") == ["deploy succeeded", "deploy failed", "rollback succeeded"]
    assert attempts(stack) == attempts(stack, "demo-app") == ["deploy succeeded", "deploy failed"]


@pytest.mark.parametrize(("size", "ends_with"), [(1, "v2"), (2, "v1")])
def test_a_healthy_sibling_that_asks_for_a_rollback_gets_one_only_if_it_is_half_updated(stack, size, ends_with):
    def tree(bad, good):
        sibling = nested("good", greeter("two", good, size), update=ROLLBACK)
        return manifest(deployments=[nested("bad", greeter("one", bad), update=ROLLBACK), sibling])

    stack.deploy(tree("v1", "v1"))
    stack.configure(fail=[{"method": "pre-start", "instance": "one/0", "times": 1}], latency={"start": 0.2})

    stack.failure(tree("v2", "v2"))

    assert stack.director.plan(tree("v1", ends_with)).changes == ()


def test_the_outermost_deployment_that_asks_for_a_rollback_takes_all_inside_it_along(stack):
    def tree(greeting):
        first = nested("first", greeter("one", greeting))
        second = nested("second", greeter("two", greeting), update=ROLLBACK, entry={"depends_on": ["first"]})
        return manifest(deployments=[nested("db", deployments=[first, second], update=ROLLBACK)])

    stack.deploy(tree("v1"))
    fail_once(stack, "two/0")

    error = stack.failure(tree("v2"))

    assert [line for line in error.summary if "rolled back" in line] == [
        "The nested deployment demo-db was rolled back to revision 1."
    ]
    assert stack.director.plan(tree("v1")).changes == ()
