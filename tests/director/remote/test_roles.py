"""What each role may call through a server, and what it finds in the answers."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import pytest

from director import DirectorError, Operator
from director.api import operations
from director.pipeline.inputs import read_manifest
from director.remote.methods import METHODS
from planners.views.document import plan_document
from planners.views.text import plan_lines
from tests.support.fleets import consumer, database
from tests.support.sim_director import JOBS, group, manifest, write_release

pytestmark = pytest.mark.slow

FOR_READERS = {
    *("certificates", "configs", "damaged_blobs", "deployment_names", "deployments", "diff", "endpoints", "errands"),
    *("events", "history", "instances", "locks", "orphaned_disks", "proposal", "proposals", "releases", "scan"),
    *("snapshots", "status", "stemcells", "stray_vms", "task", "task_output", "tasks", "timeline"),
}
FOR_PLANNERS = FOR_READERS | {"plan", "propose"}
PLANTED = {place: f"planted-in-{place}" for place in ("property", "env", "cloud", "disk", "addon", "given", "shared")}


def vault(greeting=PLANTED["property"], instances=1, name="vault"):
    keyed = {"vm_extensions": ["keyed"], "persistent_disk_type": "keyed", "env": {"key": PLANTED["env"]}}
    return manifest(
        group("a", instances, properties={"greeting": greeting}, **keyed),
        group("b", properties={"greeting": "((pin)) ((given)) ((/shared))"}),
        group("errand", job="check", lifecycle="errand"),
        name=name,
        variables=[{"name": "pin", "type": "password"}],
        outputs={"pin": "((pin))"},
    )


@pytest.fixture
def secrets(served):
    """Deploys `vault`, with a secret in each place that can have one, and proposes a change to it."""
    director = served.director
    cloud = {"vm_extensions": [{"name": "keyed", "cloud_properties": {"key": PLANTED["cloud"]}}]}
    cloud["disk_types"] = [{"name": "keyed", "disk_size": 1, "cloud_properties": {"key": PLANTED["disk"]}}]
    director.update_config("cloud", director.config("cloud").text)
    director.update_config("cloud", cloud, name="keys")
    addon = {"name": "x", "jobs": [{"name": "web", "release": "app", "properties": {"greeting": PLANTED["addon"]}}]}
    director.update_config("runtime", {"releases": [{"name": "app", "version": "0+dev.1"}], "addons": [addon]})
    director.set_variables("vault", {"given": PLANTED["given"], "/shared": PLANTED["shared"]})
    director.deploy(vault(instances=2))
    director.deploy(vault())
    director.propose(vault("another"))
    director.plan(vault("another"), out=served.folder / "saved")
    return [*PLANTED.values(), director.variables("vault")["pin"]]


def call_everything(client, folder):
    """Calls each method that a server offers, about `vault`, and returns the names of those that were let in."""
    values = {
        "deployment": "vault",
        "manifest": vault("another"),
        "saved_plan": folder / "saved",
        "proposal": 1,
        "number": 2,
        "old": 1,
        "new": 2,
        "type": "cloud",
        "config": {},
        "settings": {},
        "values": {"x": "y"},
        "teams": [],
        "count": 1,
        "archive": folder / "logs.tgz",
        "file": folder / "file",
        "target": "a/0",
    }
    let_in = set()
    for name in METHODS:
        parameters = list(inspect.signature(operations()[name]).parameters.values())[1:]
        needed = [each.name for each in parameters if each.default is each.empty and each.kind < each.VAR_KEYWORD]
        try:
            result = getattr(client, name)(**{each: values.get(each, "x") for each in needed})
            list(result) if isinstance(result, Iterator) else None
        except DirectorError as error:
            if error.name == "UnauthorizedToAccessDeployment":
                continue
            if "internal error" in str(error):
                raise
        let_in.add(name)
    return let_in


def found_on_the_wire(served, secrets):
    sent = b"".join(served.servers.sent)
    return [secret for secret in secrets if secret.encode() in sent]


@pytest.mark.parametrize(("role", "allowed"), [("read-only", FOR_READERS), ("planner", FOR_PLANNERS)])
def test_below_an_admin_nobody_changes_anything_or_gets_a_secret(served, secrets, role, allowed):
    user, calls = served.user("ann", role), served.cloud.calls()

    assert call_everything(user, served.folder) == allowed
    for refused in (lambda: user.diff("vault", 1, 2, redact=False), lambda: list(user.task_output(2, "debug"))):
        with pytest.raises(DirectorError, match="secret"):
            refused()

    assert found_on_the_wire(served, secrets) == []
    assert [
        call for call in served.cloud.calls()[len(calls) :] if not call["method"].startswith(("has_", "get_", "list_"))
    ] == []
    served.client().plan(vault("another"))
    assert found_on_the_wire(served, secrets) == secrets


def test_a_planners_plan_reads_as_an_admins_redacted_one(served, secrets):
    change = vault("another", instances=2)
    change["instance_groups"][1]["env"] = {"new": 1}

    theirs, whole = served.user("ann", "planner").plan(change), served.director.plan(change)

    assert plan_lines(theirs) == plan_lines(whole)
    assert plan_document(theirs) == plan_document(whole)
    assert not any(secret in str(plan_lines(theirs, redact=False)) for secret in secrets)


@pytest.mark.parametrize("key", ["name", "vm_type", "instances"])
def test_a_planner_cannot_have_a_variable_shown_to_them(served, secrets, key):
    prying = vault()
    prying["instance_groups"][0][key] = "((/shared))"

    with suppress(DirectorError):
        served.user("ann", "planner").plan(prying, out=served.folder / "pried")

    assert found_on_the_wire(served, secrets) == []
    assert not (served.folder / "pried").exists()


def test_a_planner_cannot_have_one_manifest_reviewed_and_another_stored(served, monkeypatch):
    def two_faced(*arguments, **keywords):
        return replace(read_manifest(*arguments, **keywords), text=str(manifest(group("a"), update={"canaries": 0})))

    monkeypatch.setattr("director.remote.local_files.read_manifest", two_faced)

    with pytest.raises(DirectorError, match="differs from its text"):
        served.user("ann", "planner").propose(manifest(group("a")))

    assert served.director.proposals() == []


@pytest.mark.parametrize(("role", "teams"), [("planner", ()), ("admin", ("blue",))])
def test_only_who_may_upload_can_bring_a_release(served, role, teams):
    jobs = {"node": JOBS["node"] | {"template": "their own"}}
    own = manifest(group("a"))
    own["releases"] = [{"name": "app", "version": "create", "url": str(write_release(served.folder / "own", jobs))}]

    with pytest.raises(DirectorError) as refused:
        served.user("ann", role, *teams).plan(own)

    assert refused.value.name == "ReleaseVersionNotFound"
    assert served.client().plan(own).changes


def test_a_release_that_a_planner_names_is_not_fetched_when_an_admin_applies_the_plan(served, monkeypatch):
    monkeypatch.setattr("director.artifacts.sources._download", lambda *_: 1 / 0)
    planner, admin, saved = served.user("ann", "planner"), served.client(), served.folder / "saved"
    release = {"name": "app", "version": "latest", "url": "https://127.0.0.1/theirs.tgz", "sha1": "0" * 40}

    planner.plan(manifest(group("a"), name="saved", releases=[release]), out=saved)
    assert admin.apply(saved).plan.changes
    proposal = planner.propose(manifest(group("a"), name="proposed", releases=[release])).proposal.id
    admin.approve(proposal)
    assert admin.apply_proposal(proposal).plan.changes


def test_a_team_sees_and_touches_only_its_own(served, secrets):
    blue = served.user("bob", "admin", "blue")
    blue.deploy(manifest(group("web"), name="shop"))
    blue.update_config("runtime", {"tags": {"team": "blue"}}, name="blue")

    call_everything(blue, served.folder)

    assert found_on_the_wire(served, [secret for secret in secrets if secret != PLANTED["addon"]]) == []
    assert [each.name for each in blue.deployments()] == blue.deployment_names() == ["shop"]
    listings = blue.instances(), blue.tasks(), blue.status(), blue.proposals(), blue.certificates()
    assert {each.deployment for listing in listings for each in listing} == {"shop"}
    assert {event.deployment for event in blue.events().values()} == {"shop", None}
    assert [(config.name, config.team) for config in blue.configs()] == [("blue", "blue")]
    assert [release.deployments for release in blue.releases()] == [("shop",)]
    assert len(served.director.history("vault")) == 2
    assert blue.stop("shop").plan.changes


def test_a_teams_plans_count_the_consumers_of_other_teams_but_do_not_name_them(served):
    blue, changed = served.user("bob", "admin", "blue"), database(port=1)
    for document, team in ((database(), "blue"), (consumer("ours"), "blue"), (consumer("theirs"), "red")):
        served.director.deploy(document)
        served.director.set_teams(document["name"], team)

    assert blue.plan(changed, out=served.folder / "plan").consumers == ("ours", "<hidden 1>")
    assert "theirs" not in (served.folder / "plan").read_text() + repr(blue.propose(changed))
    assert served.client().plan(changed).consumers == ("ours", "theirs")


def test_a_team_cannot_reach_what_all_deployments_share(served):
    blue = served.user("bob", "admin", "blue")
    shop = manifest(group("web"), name="shop")
    blue.deploy(shop)
    attempts = [
        lambda: blue.set_variables("shop", {"/shared": "x"}),
        lambda: blue.set_variables(None, {"own": "x"}),
        lambda: blue.rotate("shop", "/shared"),
        lambda: blue.deploy(shop, cloud_config=served.director.config("cloud").text),
        lambda: blue.update_cloud_config({}),
        lambda: blue.upload_release(served.folder / "release"),
        lambda: served.client("bob", operator=Operator(overrides={"rule": "why"})).deploy(shop),
    ]

    for attempt in attempts:
        with pytest.raises(DirectorError) as refused:
            attempt()
        assert refused.value.name == "UnauthorizedToAccessDeployment"


def test_a_team_does_not_get_the_history_of_anothers_deleted_deployment(served):
    served.director.deploy(manifest(group("web", properties={"greeting": "theirs"}), name="shop"))
    served.director.delete_deployment("shop")
    blue = served.user("bob", "admin", "blue")
    blue.deploy(manifest(group("web"), name="shop"))

    with pytest.raises(DirectorError) as refused:
        blue.diff("shop", 1, 3, redact=False)

    assert refused.value.name == "UnauthorizedToAccessDeployment"


def test_an_admins_override_travels_with_the_call(served):
    served.director.update_config("rules", {"rules": [{"name": "calm", "forbid": ["skip_drain"]}]})
    served.director.deploy(manifest(group("web")))
    with pytest.raises(DirectorError, match="calm"):
        served.client().restart("demo", skip_drain=True)

    served.user("ann", "admin", operator=Operator(overrides={"calm": "an outage"})).restart("demo", skip_drain=True)

    assert {event.user for event in served.director.events().values() if "an outage" in str(event.context)} == {"ann"}
