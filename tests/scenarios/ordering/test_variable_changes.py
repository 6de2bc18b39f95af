"""Every form of a plan names the credentials that it replaces, and a rollback revives none that was retired."""

import json

import pytest

from director import DirectorError
from planners import plan_deploy, state_after
from tests.support.sim_cli import SimCli, actions
from tests.support.sim_director import group, manifest
from tests.support.stacks import nested, planned

CA = {"name": "ca", "type": "certificate", "options": {"is_ca": True, "common_name": "root"}}
LEAF = {"name": "leaf", "type": "certificate", "options": {"ca": "ca", "common_name": "web"}}
OVERWRITE, CONVERGE = {"update_mode": "overwrite"}, {"update_mode": "converge"}


def word(length=20, name="word", **more):
    return {"name": name, "type": "password", "options": {"length": length}, **CONVERGE, **more}


def using(*variables, greeting="((word))", **more):
    return manifest(group("web", properties={"greeting": greeting}), variables=list(variables), **more)


def named(plan):
    changes = (
        plan["variables"] if isinstance(plan, dict) else [{"name": v.name, "action": v.action} for v in plan.variables]
    )
    return {change["name"]: change["action"] for change in changes}


@pytest.fixture
def cli(tmp_path):
    return SimCli(tmp_path)


@pytest.mark.parametrize(
    ("before", "after", "changes", "restarts"),
    [
        (using(word()), using(word()), {}, False),
        (using(word()), using(word(), CA), {"ca": "generate"}, False),
        (using(word()), using(word(30)), {"word": "regenerate"}, True),
        (using(word()), using(word(30, update_mode="no-overwrite")), {}, False),
        (using(word()), using(word(**OVERWRITE, update={"strategy": "on-stemcell-change"})), {}, False),
        (using(word(), CA, LEAF), using(word(), CA | OVERWRITE, LEAF), {"ca": "regenerate"}, False),
        (
            using(CA, LEAF, greeting="((leaf.certificate))"),
            using(CA | OVERWRITE, LEAF | CONVERGE, greeting="((leaf.certificate))"),
            {"ca": "regenerate", "leaf": "regenerate"},
            True,
        ),
        (
            manifest(deployments=[nested("child", group("db"), variables=[word()])]),
            manifest(deployments=[nested("child", group("db"), variables=[word(30)])]),
            {"word": "regenerate"},
            False,
        ),
    ],
)
def test_each_form_of_the_plan_names_what_is_generated(cli, before, after, changes, restarts):
    assert set(named(cli.deploy(before)).values()) == {"generate"}
    cli.write("old.yml", before)
    offline = ["--offline", "--cloud-config", "cloud.yml", "--previous", "old.yml"]
    status = 3 if changes else 0

    plans = [cli.plan(after, "--detailed-exitcode", *flags, status=status) for flags in (["--out", "p"], offline)]
    plans += [json.loads((cli.folder / "p").read_text())["plan"]]
    text, api = cli.plan_text(after), planned(after, planned(before))
    plans += [cli.json("apply", "p")]

    assert [(named(plan), bool(actions(plan))) for plan in plans] == [(changes, restarts)] * 4
    assert (named(api), bool(api.changes), api.is_empty) == (changes, restarts, not changes)
    assert all(f"{action:<10}  {name}" in text for name, action in changes.items())
    assert ("no changes" in text) == (not changes)


def test_offline_a_regenerated_variable_settles_and_one_that_waits_for_a_stemcell_comes_with_it():
    longer = planned(using(word(30)), planned(using(word())))
    assert planned(using(word(30)), longer).is_empty

    waiting = using(word(**OVERWRITE, update={"strategy": "on-stemcell-change"}))
    newer = waiting | {"stemcells": [{"alias": "default", "os": "host", "version": "2"}]}
    assert named(planned(newer, planned(waiting))) == {"word": "regenerate"}


def test_a_value_from_another_source_is_a_change_although_no_job_reads_it(cli):
    document, changed = using(word(), greeting="hello"), {"word": "change"}
    cli.deploy(document, "--vars-store", "store.yml")
    assert named(cli.plan(document, "--vars-store", "store.yml")) == {}
    assert "word: its value is no longer given, so a new one is generated" in cli.plan_text(document)

    state = None
    for number, given in enumerate([{"word": "s3cret-1"}, {"word": "s3cret-2"}, {}, {"word": "s3cret-3"}, {}]):
        flags = [f"--var=word={value}" for value in given.values()]
        assert "s3cret" not in cli.plan_text(document, *flags)
        assert named(cli.deploy(document, *flags)) == changed
        assert not cli.plan(document, *flags)["changes"]
        plan = plan_deploy(document, cloud_config=cli.folder / "cloud.yml", state=state, variables=given)
        assert named(plan) == (changed if number else {})
        state = state_after(plan)


def test_of_undeclared_variables_only_those_named_as_secrets_are_listed(cli):
    document = using(greeting="((greeting)) ((db_password))")
    cli.deploy(document, "-v", "greeting=a", "-v", "db_password=a", "-v", "unused_password=a")
    plan = cli.plan(document, "-v", "greeting=b", "-v", "db_password=b", "-v", "unused_password=b")
    assert named(plan) == {"db_password": "change"}


def live(stack):
    """What the instance runs with."""
    plan = stack.director.restart("demo").plan
    return plan["web/0"].spec.software.jobs[0].context["properties"]["greeting"]


@pytest.mark.parametrize("name", ["word", "/word"])
def test_a_rollback_keeps_a_rotated_value_unless_it_is_asked_for_the_old_one(stack, name):
    director = stack.director
    director.deploy(using(word(name=name), greeting=f"v1 (({name}))"))
    first = live(stack)
    director.deploy(using(word(30, name), greeting=f"v2 (({name}))"))
    second = live(stack)

    plan = director.rollback("demo", to=1).plan
    assert (live(stack), named(plan)) == (second.replace("v2", "v1", 1), {})
    assert f"unless you pass --restore-variables: {name!r}" in plan.warnings[0]
    assert director.plan(using(word(30, name), greeting=f"v1 (({name}))")).is_empty

    plan = director.rollback("demo", to=1, restore_variables=True).plan
    assert (live(stack), named(plan), plan.warnings) == (first, {name: "change"}, ())


@pytest.mark.parametrize("how", ["by itself", "by hand", "to the first"])
def test_undoing_a_failed_rotation_restores_the_last_value_that_worked(stack, how):
    director = stack.director
    director.deploy(using(word(10)))
    director.deploy(using(word(20)))
    worked = director.variables("demo")["word"]
    stack.configure(fail=[{"method": "pre-start", "times": 1}])
    stack.failure(using(word(30), update={"on_failure": "rollback" if how == "by itself" else "stop"}))
    if how != "by itself":
        assert named(director.rollback("demo", to=1 if how == "to the first" else None).plan) == {"word": "change"}
    assert live(stack) == director.variables("demo")["word"] == worked


def test_a_retired_value_stays_retired_after_a_removal_a_deletion_or_a_change_of_source(cli):
    def after_rollback():
        cli("-d", "demo", "rollback", "--to", "1")
        return cli("-d", "demo", "variables", "word").out.strip()

    cli.deploy(using(word()))
    cli.deploy(using(word(30)))
    cli.deploy(using(greeting="none"))
    assert len(after_rollback()) == 30
    cli("-d", "demo", "delete-deployment")
    assert len(after_rollback()) == 30
    cli.deploy(using(word(30)), "-v", "word=from-a-flag")
    assert after_rollback() == "from-a-flag"


def test_a_nested_deployment_keeps_its_rotated_value(stack):
    for length in (20, 30):
        stack.deploy(manifest(deployments=[nested("child", group("db"), variables=[word(length)])]))
    stack.director.rollback("demo", to=1)
    assert len(stack.director.variables("demo-child")["word"]) == 30


@pytest.mark.parametrize(
    "document", [using(word()), using(greeting="((db_password))"), using(greeting=[{"password": "((word))"}])]
)
def test_a_revision_with_a_given_credential_that_was_retired_is_refused(cli, document):
    for value in ("s3cret-1", "s3cret-2"):
        cli.deploy(document, "-v", f"word={value}", "-v", f"db_password={value}")

    error = cli.json("-d", "demo", "rollback", status=1)["error"]
    assert (error["name"], "s3cret" in error["message"]) == ("RetiredVariable", False)
    assert len(cli.json("-d", "demo", "history")) == 2
    assert list(named(cli.json("-d", "demo", "rollback", "--restore-variables")).values()) == ["change"]
    assert "s3cret-1" in cli("-d", "demo", "manifest").out


def test_a_revision_whose_variable_has_another_type_now_is_refused(stack):
    stack.deploy(using(word()))
    stack.deploy(using({"name": "word", "type": "rsa", **CONVERGE}, greeting="((word.public_key))"))
    with pytest.raises(DirectorError, match="--restore-variables"):
        stack.director.rollback("demo")
