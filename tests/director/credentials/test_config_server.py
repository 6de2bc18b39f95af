"""Deployments whose variables a config server keeps. Each test runs against the stand-in and the real one."""

import pytest
from cryptography import x509

from director import DirectorError, Operator
from tests.support.config_servers import credhub, real_config_server
from tests.support.outside_director import CA, LEAF, PASSWORD, OutsideDirector, greeter, linked
from tests.support.sim_director import group, manifest


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.slow)])
def server(request, tmp_path):
    with credhub() if request.param == "stand-in" else real_config_server(tmp_path) as running:
        yield running


@pytest.fixture
def sim(tmp_path, server, monkeypatch):
    sim = OutsideDirector(tmp_path, server, monkeypatch)
    with sim.director:
        yield sim


def test_a_deploy_reads_values_and_has_the_declared_ones_generated(sim, server):
    server.set("/main/demo/account", {"user": "papa smurf"})
    server.set("/site", "the village")

    sim.director.deploy(greeter("((account.user)):((password))@((/site))", [PASSWORD]))

    [password] = server.versions("/main/demo/password")
    assert sim.greetings() == [f"papa smurf:{password}@the village"]
    assert sim.director.variables("demo")["password"] == password
    assert sim.director.plan(greeter("((account.user)):((password))@((/site))", [PASSWORD])).is_empty


def test_planning_and_declining_write_nothing(sim, server, tmp_path):
    document = greeter("((password))", [PASSWORD])

    plan = sim.director.plan(document, out=tmp_path / "saved")
    with pytest.raises(DirectorError, match="nothing was changed"):
        sim.another(Operator(confirm=lambda plan: False)).deploy(document)

    assert [(change.name, change.action) for change in plan.variables] == [("password", "generate")]
    assert server.versions("/main/demo/password") == []
    sim.director.apply(tmp_path / "saved")
    assert sim.greetings() == server.versions("/main/demo/password")


def test_the_version_that_was_confirmed_is_applied_and_nobody_is_asked_twice(sim, server):
    server.set("/main/demo/word", "confirmed")
    asked = []

    def confirm(plan):
        asked.append(server.set("/main/demo/word", "slipped in"))
        return True

    sim.another(Operator(confirm=confirm)).deploy(greeter("((word)) ((password))", [PASSWORD]))

    assert len(asked) == 1
    assert sim.greetings() == [f"confirmed {server.versions('/main/demo/password')[0]}"]


def test_a_saved_plan_is_refused_after_a_value_has_changed(sim, server, tmp_path):
    server.set("/main/demo/word", "planned")
    sim.director.plan(greeter("((word))"), out=tmp_path / "saved")
    server.set("/main/demo/word", "another")

    with pytest.raises(DirectorError, match="the state has moved"):
        sim.director.apply(tmp_path / "saved")


def test_everything_but_a_deploy_keeps_the_pinned_version(sim, server):
    server.set("/main/demo/word", "first word")
    document = greeter("say ((word))", env={"bosh": {"password": "((word))"}})
    sim.director.deploy(document)
    server.set("/main/demo/word", "second word")

    def resurrect():
        sim.cloud.lose_vm(sim.instances()["app/0"].vm_cid)
        sim.director.cloud_check("demo", auto=True)

    for rebuild in (
        lambda: sim.director.recreate("demo"),
        lambda: sim.director.recreate("demo", "app/0", converge=False),
        resurrect,
    ):
        sim.new_calls()
        rebuild()
        assert len(sim.new_calls("create_vm")) == 1
        assert sim.greetings() == ["say first word"]
        assert [env["bosh"]["password"] for env in sim.envs()] == ["first word"]

    [change] = sim.director.deploy(document).plan.variables
    assert (change.name, change.action, sim.greetings()) == ("word", "change", ["say second word"])


def test_a_rollback_reads_old_versions_only_on_request_and_writes_nothing(sim, server):
    for word in ("first", "second"):
        server.set("/main/demo/word", word)
        sim.director.deploy(greeter(f"{word} manifest, ((word)) value"))

    sim.director.rollback("demo", to=1)
    assert sim.greetings() == ["first manifest, second value"]
    sim.director.rollback("demo", to=1, restore_variables=True)
    assert sim.greetings() == ["first manifest, first value"]
    assert server.versions("/main/demo/word") == ["second", "first"]


def test_a_link_across_deployments_has_the_version_that_its_provider_runs(sim, server):
    provider, consumer = linked("((word))")
    server.set("/main/provider/word", "first word")
    sim.director.deploy(provider)
    server.set("/main/provider/word", "second word")

    sim.director.deploy(consumer)
    assert sim.greetings() == ["first word"]
    sim.director.deploy(provider)
    sim.director.recreate("demo")
    assert sim.greetings() == ["first word"]
    sim.director.deploy(consumer)
    assert sim.greetings() == ["second word"]
    assert sim.stored_among("first word", "second word") == []


def test_the_state_holds_no_value(sim, server, tmp_path):
    server.set("/main/demo/word", "outside word")
    child = manifest(group("kid", properties={"greeting": "((inherited))"}), outputs={"said": "((inherited))"})
    nested = [{"name": "child", "manifest": child, "vars": {"inherited": "((word))"}}]
    document = greeter("((word))/((password))", [PASSWORD], env={"x": "((word))"}) | {"deployments": nested}

    sim.director.deploy(document)
    sim.director.recreate("demo-child")
    sim.director.ignore("demo", "app/0")
    sim.director.plan(document, out=tmp_path / "saved")

    assert sim.greetings("demo-child") == ["outside word"]
    assert sim.director.outputs("demo-child") == {"said": "outside word"}
    assert sim.director.plan(document).is_empty
    assert sim.stored_among("outside word", *server.versions("/main/demo/password"), saved=tmp_path / "saved") == []


def test_an_ignored_instance_keeps_its_own_version(sim, server):
    server.set("/main/demo/word", "first word")
    sim.director.deploy(greeter("((word))", instances=2))
    sim.director.ignore("demo", "app/0")
    server.set("/main/demo/word", "second word")
    sim.director.deploy(greeter("((word))", instances=2))
    sim.director.unignore("demo", "app/0")

    sim.director.recreate("demo", "app/0", converge=False)

    assert sim.greetings() == ["first word", "second word"]


def test_a_deleted_value_is_generated_again_by_a_deploy_and_stops_anything_else(sim, server):
    document = greeter("((password))", [PASSWORD])
    sim.director.deploy(document)
    server.delete("/main/demo/password")
    sim.new_calls()

    for converge in (True, False):
        with pytest.raises(DirectorError, match="Failed to find variable '/main/demo/password' with id"):
            sim.director.recreate("demo", "app/0", converge=converge)
    assert sim.new_calls("delete_vm", "stop") == []

    [change] = sim.director.deploy(document).plan.variables
    assert change.action == "regenerate"
    assert sim.greetings() == server.versions("/main/demo/password")


def test_every_missing_value_is_named(sim):
    with pytest.raises(DirectorError) as raised:
        sim.director.plan(greeter("((one)) ((/two.part))"))

    causes = [problem.cause.partition(" from config server: HTTP Code '404'")[0] for problem in raised.value.problems]
    assert causes == ["Failed to find variable '/main/demo/one'", "Failed to find variable '/two'"]


def test_converge_regenerates_only_when_the_options_change(sim, server):
    def deploy(length):
        variables = [PASSWORD | {"options": {"length": length}}]
        document = greeter("((password))", variables) | {"features": {"converge_variables": True}}
        return [change.action for change in sim.director.deploy(document).plan.variables]

    assert [deploy(12), deploy(12), deploy(14)] == [["generate"], [], ["regenerate"]]
    assert [len(value) for value in server.versions("/main/demo/password")] == [14, 12]
    assert [len(value) for value in sim.greetings()] == [14]


@pytest.mark.slow
def test_values_from_before_the_config_server_move_there_unchanged(sim, server):
    sim.use(None)
    document = greeter("((password))", [PASSWORD, CA])
    sim.director.deploy(document)
    before = sim.director.variables("demo")
    sim.use(server)
    sim.director.recreate("demo")
    assert server.versions("/main/demo/password") == []
    sim.new_calls()

    plan = sim.director.deploy(document | {"variables": [PASSWORD, CA, LEAF]}).plan

    assert "these variables move to the config server, with their values: ca, password" in plan.warnings
    assert sim.new_calls("stop") == []
    assert {name: server.versions(f"/main/demo/{name}")[0] for name in before} == before
    ca, leaf = (server.versions(f"/main/demo/{name}")[0]["certificate"].encode() for name in ("ca", "leaf"))
    x509.load_pem_x509_certificate(leaf).verify_directly_issued_by(x509.load_pem_x509_certificate(ca))
    sim.director.rollback("demo", to=1)
    sim.director.recreate("demo", "app/0", converge=False)
    assert sim.greetings() == server.versions("/main/demo/password") == [before["password"]]


def test_a_value_is_set_rotated_and_deleted_by_command(sim, server):
    shared = {"name": "/password", "type": "password", "update_mode": "converge"}
    sim.director.set_variables(None, {"/password": "set by hand"})
    for name in ("demo", "other"):
        sim.director.deploy(greeter("((/password))", [shared]) | {"name": name})
    assert sim.greetings() == server.versions("/password") == ["set by hand"]

    sim.director.rotate("demo", "/password")

    new, _ = server.versions("/password")
    assert sim.greetings() == sim.greetings("other") == [new]
    assert sim.director.plan(greeter("((/password))", [shared])).is_empty
    assert sim.stored_among(new, "set by hand") == []
    sim.director.delete_variable(None, "/password")
    assert server.versions("/password") == []


@pytest.mark.slow
def test_a_deleted_certificate_is_replaced(sim, server):
    document = greeter("((leaf.certificate))", [CA, LEAF])
    sim.director.deploy(document)
    server.delete("/main/demo/leaf")

    sim.director.deploy(document)

    assert sim.greetings() == [leaf["certificate"] for leaf in server.versions("/main/demo/leaf")]
    assert {"ca", "leaf"} <= {certificate.name for certificate in sim.director.certificates()}
