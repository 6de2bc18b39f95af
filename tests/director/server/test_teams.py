"""What teams own, shown with the server's own users."""

import pytest
import yaml

from director import DirectorError, Operator
from tests.support.serving import on_sim, running, serving, task_of
from tests.support.sim_director import SimDirector, group, manifest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def sim(tmp_path_factory):
    return SimDirector(tmp_path_factory.mktemp("teams"))


@pytest.fixture(scope="module")
def server(sim):
    with serving(on_sim(sim.folder), "--silence", "86400") as server:
        yield server


@pytest.fixture(scope="module")
def blue(server):
    return server.new_user("ada", "--team", "blue")


@pytest.fixture(scope="module")
def red(server):
    return server.new_user("grace", "--team", "red")


def store(client, type, name, content):
    return client.post("/configs", json={"type": type, "name": name, "content": yaml.safe_dump(content)})


def teams_seen(client):
    return {each["name"]: each["teams"] for each in client.json("/deployments")}


def test_a_new_deployment_and_those_nested_in_it_belong_to_the_creators_teams(server, blue, red):
    nested = [{"name": "db", "manifest": manifest(group("db"))}]
    task = blue.deploy(manifest(group("web"), name="shop", deployments=nested)).document["id"]

    assert teams_seen(blue).items() >= {"shop": ["blue"], "shop-db": ["blue"]}.items()
    assert teams_seen(server.admin)["shop"] == ["blue"]
    assert set(blue.instances("shop-db")) == {"db/0"}
    for path in ("/deployments", "/tasks?verbose=2", "/events", "/stemcells"):
        assert "shop" in blue.get(path).text or path == "/stemcells"
        assert "shop" not in red.get(path).text
    for path in ("/deployments/shop-db", f"/tasks/{task}", f"/tasks/{task}/output?type=event"):
        assert (blue.get(path).status_code, red.get(path).status_code) == (200, 403)
    assert red.send_yaml("/deployments", manifest(group("web"), name="shop")).status_code == 403


def test_a_name_that_is_used_again_brings_neither_its_teams_nor_its_tasks(server, blue, red):
    earlier = blue.deploy(manifest(group("web"), name="again")).document["id"]
    blue.follow(blue.delete("/deployments/again"))

    red.deploy(manifest(group("web"), name="again"))
    assert (teams_seen(red)["again"], red.get(f"/tasks/{earlier}").status_code) == (["red"], 403)

    red.follow(red.delete("/deployments/again"))
    server.admin.deploy(manifest(group("web"), name="again"))
    assert teams_seen(server.admin)["again"] == []


def test_a_deleted_deployments_variables_stay_its_teams_and_a_rollback_gives_it_back(server, sim, blue, red):
    secret = manifest(group("db", properties={"greeting": "((pin))"}), variables=[{"name": "pin", "type": "password"}])
    outer = manifest(name="vault", deployments=[{"name": "db", "manifest": secret}])
    blue.deploy(outer)
    blue.follow(blue.delete("/deployments/vault"))

    for document in (outer, secret | {"name": "vault-db"}):
        assert "'vault-db' are still stored" in red.deploy(document, "error").error["message"]
    blue.deploy(outer)
    blue.follow(blue.delete("/deployments/vault"))
    sim.director.rollback("vault")

    assert teams_seen(blue)["vault"] == ["blue"]


def test_a_misspelt_name_brings_up_only_the_teams_own(blue, red):
    blue.deploy(manifest(name="accounting"))

    ours, theirs = (team.get("/deployments/acounting/instances") for team in (blue, red))

    assert (ours.status_code, theirs.status_code) == (404, 404)
    assert ("accounting" in ours.text, "accounting" in theirs.text) == (True, False)


def test_a_teams_admin_reads_the_whole_error_of_its_task(server, blue):
    faulty = manifest(group("a", vm_type="first"), group("b", vm_type="second"), name="faulty")
    failed = blue.deploy(faulty, "error")

    assert "second" in failed.error["message"]
    assert failed.error == server.admin.follow(failed.document["id"], "error").error


def test_of_two_teams_that_ask_for_one_new_name_only_the_first_gets_it(tmp_path):
    command = on_sim(SimDirector(tmp_path).folder)
    with serving(command, "--workers", "0") as server:
        blue, red = (server.new_user(team, "--team", team) for team in ("blue", "red"))
        first, second = (team.send_yaml("/deployments", manifest(group("web"))) for team in (blue, red))

        with running(command, "worker", ready="working"):
            blue.follow(first)
            assert "does not belong to red" in red.follow(second, "error").error["message"]
        assert (teams_seen(blue), teams_seen(red)) == ({"demo": ["blue"]}, {})


def test_a_deploy_that_waited_for_its_confirmation_takes_the_configs_of_the_new_owner(sim, blue):
    blue.deploy(manifest(name="moving"))
    store(blue, "cloud", "moving", {"vm_types": [{"name": "moving"}]}).raise_for_status()
    hand_over = Operator(confirm=lambda plan: sim.director.set_teams("moving", "red") or True)

    with sim.another(hand_over) as director, pytest.raises(DirectorError, match="'moving'"):
        director.deploy(manifest(group("web", vm_type="moving"), name="moving"))

    assert sim.instances("moving") == {}
    sim.director.delete_config("cloud", "moving")


def test_a_teams_configs_reach_its_deployments_whoever_deploys_them(server, blue, red):
    assert store(blue, "cloud", "blue", {"vm_types": [{"name": "blue"}]}).json()["team"] == "blue"
    blue.deploy(manifest(group("web"), name="typed"))

    server.admin.deploy(manifest(group("web", vm_type="blue"), name="typed"))
    failed = red.deploy(manifest(group("web", vm_type="blue"), name="untyped"), "error")

    assert "blue" in failed.error["message"]
    assert [config["name"] for config in blue.json("/configs")] == ["blue"]
    assert red.json("/configs") == []
    assert store(red, "cloud", "blue", {}).status_code == 403
    assert store(server.admin, "cloud", "blue", {"vm_types": [{"name": "blue"}], "azs": []}).json()["team"] == "blue"


@pytest.mark.parametrize(
    ("type", "name", "content"),
    [
        ("cpi", "red", {"cpis": [{"name": "a", "type": "a"}]}),
        ("resurrection", "red", {"rules": [{"enabled": False}]}),
        ("deploy", "red", {"flags": ["recreate"]}),
        ("runtime", "default", {"tags": {}}),
        ("runtime", "red", {"releases": [{"name": "own", "version": "1", "url": "https://127.0.0.1:1/own.tgz"}]}),
        ("runtime", "red", {"releases": "((own))"}),
        ("runtime", "red", {"releases": ["((own))"]}),
        ("runtime", "red", {"releases": [{"name": "own", "version": "1", "((key))": "https://127.0.0.1:1/own.tgz"}]}),
        ("runtime", "red", {"((key))": []}),
    ],
)
def test_a_team_stores_no_config_that_reaches_beyond_it(red, type, name, content):
    assert store(red, type, name, content).json()["code"] == 600000
    assert red.json("/configs") == []


def test_a_team_cannot_bring_a_release_through_its_manifest(red):
    release = {"name": "own", "version": "1", "url": "https://127.0.0.1:1/own.tgz", "sha1": "0" * 40}
    fetching = manifest(group("web", jobs=[{"name": "a", "release": "own"}]), name="own") | {"releases": [release]}

    assert red.deploy(fetching, "error").error["code"] == 30005


def test_an_addon_selects_by_team(server, sim, blue, red):
    addon = {"name": "a", "jobs": [{"name": "check", "release": "app"}], "include": {"teams": ["blue"]}}
    config = {"releases": [{"name": "app", "version": "0+dev.1"}], "addons": [addon]}
    store(server.admin, "runtime", "addon", config).raise_for_status()
    blue.deploy(manifest(group("web"), name="with"))
    red.deploy(manifest(group("web"), name="without"))
    assert [sim.director.errands(name) for name in ("with", "without")] == [["check"], []]

    server.command("-d", "without", "set-teams", "red", "blue")
    red.deploy(manifest(group("web"), name="without"))

    assert sim.director.errands("without") == ["check"]
    assert teams_seen(blue)["without"] == ["blue", "red"]
    sim.director.delete_config("runtime", "addon")


def test_a_team_fetches_its_own_logs_and_a_reader_of_it_only_lists(server, blue, red):
    reader = server.new_user("linus", "--team", "blue", "--read-only")
    blue.deploy(manifest(group("web"), name="logged"))
    task = task_of(blue.get("/deployments/logged/jobs/web/0/logs"))
    path = f"/resources/{blue.follow(task).document['result']}"

    assert [client.get(path).status_code for client in (blue, red, reader)] == [200, 403, 403]
    assert set(reader.instances("logged")) == {"web/0"}
    assert reader.get("/deployments/logged").status_code == 403
    assert {"name": "linus", "role": "read-only", "teams": ["blue"]} in server.command.json("users")
