"""What the director does when CredHub or its UAA fails, and what only CredHub does. These use the stand-in."""

from contextlib import closing

import pytest

from director import DirectorError, Sources
from director.credentials.generators import new_value
from director.redaction import Redactor
from models.store import StateFolder
from planners.variables.definitions import VariableDefinition
from tests.support.config_servers import SECRET, credentials, credhub
from tests.support.outside_director import CA, LEAF, PASSWORD, OutsideDirector, greeter

OUTAGES = {
    "cannot be reached": None,
    "HTTP Code '500', Error: 'no database'": (500, {"error": "no database"}),
    "Invalid JSON response, with HTTP Code '404'": (404, "404 Not Found: Requested route does not exist."),
    "refuses the token": (401, {"error": "invalid_token"}),
}


@pytest.fixture
def server():
    with credhub() as running:
        yield running


@pytest.fixture
def sim(tmp_path, server, monkeypatch):
    sim = OutsideDirector(tmp_path, server, monkeypatch)
    with sim.director:
        yield sim


def writes(server):
    return [request for method, request in server.stand_in.requests if method != "GET"]


def test_an_outage_is_an_error_that_changes_nothing(sim, server):
    document = greeter("((password))", [PASSWORD])
    sim.director.deploy(document)
    sim.new_calls()
    before = sim.director.history("demo"), writes(server)

    for cause, answer in OUTAGES.items():
        server.stand_in.fault = lambda method, request, answer=answer: answer
        with pytest.raises(DirectorError, match=f"Failed to fetch variable '/main/demo/password'.*{cause}"):
            sim.director.deploy(document)
        with pytest.raises(DirectorError, match=cause):
            sim.director.recreate("demo", "app/0", converge=False)

    assert (sim.director.history("demo"), writes(server)) == before
    assert sim.new_calls("stop", "delete_vm", "create_vm") == []
    assert list(sim.instances()) == ["app/0"]
    sim.director.stop("demo", "app/0", converge=False)
    sim.director.delete_deployment("demo")
    assert sim.cloud.vms() == []


def test_a_failed_generation_deploys_no_stand_in(sim, server):
    server.stand_in.fault = lambda method, request: method == "POST" and (403, {"error": "no permission"})

    with pytest.raises(DirectorError, match="failed to generate value for '/main/demo/password' with type 'password'"):
        sim.director.deploy(greeter("((password))", [PASSWORD]))

    assert (sim.director.deployments(), sim.cloud.vms()) == ([], [])


def test_a_refused_token_earns_one_new_one_and_a_lost_connection_three_tries(sim, server):
    server.set("/word", "a word")
    document = greeter("((/word))")
    sim.director.plan(document)
    server.uaa.tokens.clear()

    sim.director.plan(document)
    sim.director.plan(document)
    assert len(server.uaa.tokens) == 1

    hang_ups = [False, None, None]
    server.stand_in.fault = lambda method, request: hang_ups.pop()
    assert sim.director.plan(document).changes


@pytest.mark.parametrize(
    ("service", "change", "cause"),
    [
        ("uaa", {"client_secret": "mistyped"}, "Failed to obtain valid token from UAA: HTTP Code '401'"),
        ("uaa", {"ca_cert": None}, "Failed to obtain valid token from UAA.*certificate verify failed"),
        ("server", {"ca_cert": None}, "Failed to fetch variable '/word'.*certificate verify failed"),
    ],
)
def test_a_wrong_secret_or_an_untrusted_certificate_is_named(sim, server, service, change, cause):
    keys = server.settings["config_server"]
    keys.get(service, keys).update(change)
    sim.use(server)

    with pytest.raises(DirectorError, match=cause):
        sim.director.plan(greeter("((/word))"))


@pytest.mark.parametrize("name", ["trailing/", "two//slashes", "a.dot", "späť"])
def test_a_name_that_credhub_cannot_have_is_refused(sim, name):
    with pytest.raises(DirectorError, match=f"Variable name '{name}' must"):
        sim.director.plan(greeter("hello", [{"name": name, "type": "password"}]))


def test_each_mode_is_sent_only_when_it_can_change_the_value(sim, server):
    modes = ("no-overwrite", "converge", "overwrite")
    document = greeter("hello", [{"name": mode, "type": "password", "update_mode": mode} for mode in modes])

    sim.director.deploy(document)
    assert {request["name"]: request["mode"] for request in writes(server)} == {f"/main/demo/{m}": m for m in modes}
    [change] = sim.director.deploy(document).plan.variables

    assert (change.name, change.action, len(writes(server))) == ("overwrite", "regenerate", 4)
    assert len(server.versions("/main/demo/overwrite")) == 2


def test_a_transitional_ca_is_not_used_until_it_signs(sim, server):
    document = greeter("((leaf.ca))", [CA, LEAF | {"update_mode": "converge"}])
    sim.director.deploy(document)
    assert writes(server)[-1]["parameters"] == {"ca": "/main/demo/ca", "common_name": "leaf"}
    value = new_value(VariableDefinition("ca", "certificate"), CA["options"], None, {})
    old, new = server.stand_in.entries[0], server.stand_in.add("/main/demo/ca", "certificate", value, transitional=True)

    assert sim.director.plan(document).is_empty

    old["transitional"], new["transitional"] = True, False
    plan = sim.director.deploy(document).plan
    assert {change.name: change.action for change in plan.variables} == {"ca": "change", "leaf": "regenerate"}
    assert sim.greetings() == [value["certificate"]]


def test_a_leaf_of_a_given_ca_is_signed_here_and_stored_there(sim, server):
    ca = new_value(VariableDefinition("ca", "certificate"), CA["options"], None, {})

    sim.director.deploy(greeter("((leaf.certificate))", [LEAF]), sources=Sources(values={"ca": ca}))

    [leaf] = server.versions("/main/demo/leaf")
    assert (leaf["ca"], sim.greetings()) == (ca["certificate"], [leaf["certificate"]])


def test_a_variable_that_waits_for_a_stemcell_keeps_each_deployments_version(sim, server):
    waiting = [{"name": "/word", "type": "password", "update": {"strategy": "on-stemcell-change"}}]
    server.set("/word", "first")
    sim.director.deploy(greeter("((/word))", waiting))
    server.set("/word", "second")
    sim.director.deploy(greeter("((/word))", waiting) | {"name": "other"})

    sim.director.deploy(greeter("again ((/word))", waiting))

    assert (sim.greetings(), sim.greetings("other")) == (["again first"], ["second"])
    sim.director.deploy(greeter("((/word))", waiting), force_latest_variables=True)
    assert sim.greetings() == ["second"]


def test_two_values_for_one_variable_are_refused(sim, server):
    sim.use(None)
    document = greeter("((password))", [PASSWORD])
    sim.director.deploy(document)
    server.set("/main/demo/password", "another password")
    sim.use(server)

    with pytest.raises(DirectorError, match="one value in the director and another in the config server"):
        sim.director.deploy(document)

    server.delete("/main/demo/password")
    sim.director.deploy(document)
    assert sim.greetings() == server.versions("/main/demo/password") != ["another password"]


def test_the_settings_keep_pinned_values_within_reach(sim, server):
    document = greeter("((password))", [PASSWORD])
    sim.director.deploy(document)

    for settings in ({}, server.settings | {"name": "renamed"}):
        with pytest.raises(DirectorError, match="the variables of: demo"):
            sim.director.update_settings(settings)

    sim.director.deploy(document, sources=Sources(values=(values := sim.director.variables("demo"))), recreate=True)
    sim.use(None)
    sim.director.recreate("demo", "app/0", converge=False)
    assert sim.greetings() == [values["password"]]
    with pytest.raises(DirectorError, match="Director is not configured with a config server"):
        sim.director.rollback("demo", to=1, restore_variables=True)


def test_the_files_of_cas_are_read_when_the_settings_are_stored(sim, server, tmp_path):
    (tmp_path / "ca.pem").write_text(credentials().ca)
    keys = server.settings["config_server"]
    for service in (keys, keys["uaa"]):
        service.update(ca_cert=None, ca_cert_path=str(tmp_path / "ca.pem"))
    sim.use(server)
    (tmp_path / "ca.pem").write_text("no certificate")
    server.set("/word", "a word")

    assert sim.director.plan(greeter("((/word))")).changes
    assert SECRET not in str(sim.director.settings())
    with pytest.raises(DirectorError, match=r"'config_server\.ca_cert_path' has no certificate"):
        sim.use(server)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"url": "http://127.0.0.1/"}, "must be an https:// URL"), ({"url": None}, "'url'"), ({"uaa": {}}, "'client_id'")],
)
def test_incomplete_settings_are_refused(sim, server, change, cause):
    with pytest.raises(DirectorError, match=cause):
        sim.director.update_settings({"config_server": server.settings["config_server"] | change})


def test_the_first_deploy_with_a_config_server_may_recreate(sim, server):
    sim.use(None)
    sim.director.deploy(document := greeter("((password))", [PASSWORD]))
    sim.use(server)

    sim.director.deploy(document, recreate=True)

    assert sim.greetings() == server.versions("/main/demo/password")


def test_a_pin_cannot_be_written_in_a_manifest(sim, server):
    version = server.set("/word", "an old word")

    with pytest.raises(DirectorError, match="how the director notes a version"):
        sim.director.plan(greeter(f"((/word@{version}))"))


def test_a_cpi_config_is_refused_if_the_server_lacks_its_variables(sim, server):
    def config(name):
        return {"cpis": [{"name": "one", "type": "any", "properties": {"key": f"(({name}))"}}]}

    with pytest.raises(DirectorError, match="Failed to find variable '/key'"):
        sim.director.update_config("cpi", config("/key"))
    with pytest.raises(DirectorError, match=r"Relative paths are not allowed.*'key'"):
        sim.director.update_config("cpi", config("key"))

    server.set("/key", "a key")
    sim.director.update_config("cpi", config("/key"))
    assert "((/key))" in sim.director.config("cpi").text


def test_an_errands_output_loses_the_credentials_that_the_server_had_already(sim, server):
    server.set("/main/demo/admin", "declared-value")
    server.set("/main/demo/account", {"username": "papa smurf", "password": "inner-value"})
    server.set("/main/demo/domain", "village.example")
    sim.director.deploy(greeter("((admin)) ((account.username)) ((domain))", [{"name": "admin", "type": "password"}]))

    store = StateFolder(sim.state, None).open()
    with closing(store.database):
        said = Redactor(store, "demo", only_credentials=True)("declared-value papa smurf inner-value village.example")

    assert said == "<redacted> papa smurf <redacted> village.example"
