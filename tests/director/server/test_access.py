import re

import pytest
import yaml

from director.server.app import endpoints
from director.server.authorization import Access
from tests.support.serving import release_tarball
from tests.support.sim_director import group, manifest

pytestmark = pytest.mark.slow

ENDPOINTS = endpoints(metrics=None)
SECRET = "correct-horse-battery"


def example_of(endpoint, **values):
    return re.sub(r"\{(\w+)[^}]*\}", lambda found: str(values.get(found[1], 1)), endpoint.path)


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer x"}, {"Authorization": "Basic !"}])
def test_every_route_but_info_refuses_a_caller_without_credentials(server, headers):
    statuses = {
        (e.method, e.path): server.anonymous.request(e.method, example_of(e), headers=headers).status_code
        for e in ENDPOINTS
    }

    assert len(statuses) > 60
    assert {route: status for route, status in statuses.items() if status != 401} == {("GET", "/info"): 200}


def test_a_wrong_password_and_an_unknown_user_are_refused_alike(server, admin):
    assert admin.json("/info")["user"] == "admin"
    for credentials in [("admin", "wrong"), ("admin", ""), ("nobody", server.variables["BOSH_CLIENT_SECRET"])]:
        stranger = server.client(*credentials)
        response = stranger.get("/deployments")

        assert (response.status_code, response.text) == (401, "Not authorized: '/deployments'\n")
        assert stranger.json("/info")["user"] is None


def test_a_read_only_user_is_refused_every_route_that_is_not_a_get(reader, admin):
    before = admin.json("/events")[:1]
    served = [e for e in ENDPOINTS if e.method != "GET" and e.path != "/{route:path}"]

    answers = {(e.method, e.path): reader.request(e.method, example_of(e), content="{}") for e in served}

    assert {route: a.status_code for route, a in answers.items()} == dict.fromkeys(answers, 403)
    assert {answer.json()["code"] for answer in answers.values()} == {600000}
    assert admin.json("/events")[:1] == before


def test_a_read_only_user_finds_no_secret_on_any_route(admin, reader, sim):
    cloud = {"vm_extensions": [{"name": "keyed", "cloud_properties": {"key": SECRET}}]}
    cloud["disk_types"] = [{"name": "keyed", "disk_size": 1, "cloud_properties": {"key": SECRET}}]
    default = admin.json("/cloud_configs", limit=1)[0]["properties"]
    admin.send_yaml("/cloud_configs", default).raise_for_status()
    stored = admin.post("/configs", json={"type": "cloud", "name": "keys", "content": yaml.safe_dump(cloud)}).json()
    more = {"name": "vault", "variables": [{"name": "pin", "type": "password"}]}
    keyed = {"properties": {"greeting": SECRET}, "vm_extensions": ["keyed"]}
    with_disk = manifest(group("a", persistent_disk_type="keyed", **keyed), group("b", job="check"), **more)
    final = manifest(group("a", **keyed), group("b", properties={"greeting": "((pin))"}), **more)
    tasks = [
        admin.deploy(with_disk),
        admin.follow(admin.post("/deployments/vault/errands/check/runs", json={})),
        admin.deploy(final, dry_run=True),
        admin.deploy(final),
        admin.follow(admin.get("/deployments/vault/vms?format=full")),
        admin.follow(admin.get("/deployments/vault/jobs/a/0/logs")),
        reader.follow(reader.get("/deployments/vault/vms?format=full")),
    ]
    secrets = SECRET, sim.director.variables("vault")["pin"]
    ids = [*(task.document["id"] for task in tasks), stored["id"], tasks[5].document["result"]]
    queries = ["", "?limit=9&name=keys&version=0%2Bdev.1&remove_all=true&deployment[]=vault"]
    queries += [f"?type={kind}" for kind in ("event", "result", "debug", "cpi")]
    paths = {
        example_of(endpoint, deployment="vault", name="app", id=id) + query
        for endpoint in ENDPOINTS
        if endpoint.method == "GET"
        for id in ids
        for query in queries[: 6 if endpoint.path.endswith("output") else 2]
    }

    def telling(client):
        return {path.partition("?")[0] for path in paths if any(map(client.get(path).text.__contains__, secrets))}

    assert telling(reader) == set()
    assert telling(admin) >= {"/deployments/vault", "/cloud_configs", "/configs", "/disks"}
    assert reader.get(f"/resources/{ids[-1]}").status_code == 403
    assert len(tasks[-1].results) == 2


def test_a_read_only_user_sees_only_the_first_line_of_an_error(admin, reader):
    jobs = {"job": {"templates": {"file": "{{ p('unset') }} the template's own text"}, "properties": {"unset": {}}}}
    admin.follow(admin.send_tarball("/releases", release_tarball("faulty", "1", jobs)))
    faulty = manifest(group("a", jobs=[{"name": "job", "release": "faulty"}]), name="faulty")
    failed = admin.deploy(faulty | {"releases": [{"name": "faulty", "version": "1"}]}, state="error")

    events = reader.get(f"/tasks/{failed.document['id']}/output?type=event").text

    assert "the template's own text" in failed.error["message"]
    assert "can't find property 'unset'" in events
    assert "the template's own text" not in events


def test_only_info_is_open_to_anyone():
    assert [endpoint.path for endpoint in ENDPOINTS if endpoint.access is Access.ANYONE] == ["/info"]


def test_a_new_password_and_a_deletion_count_at_once(server):
    first = server.new_user("ada")
    assert first.get("/configs").status_code == 200

    server.command("reset-password", "ada", "--password-stdin", stdin="a new pässword\n")
    second = server.client("ada", "a new pässword")
    assert [client.get("/configs").status_code for client in (first, second)] == [401, 200]

    server.command("delete-user", "ada")
    assert second.get("/configs").status_code == 401


def test_no_password_is_in_the_state_folder_or_the_log(server):
    server.command("create-user", "grace", "--password-stdin", stdin="her own password\n")
    assert server.client("grace", "her own password").json("/info")["user"] == "grace"

    files = [path for path in server.command.state.iterdir() if path.is_file()]
    stored = b"".join(path.read_bytes() for path in files) + server.daemon.log.encode()

    assert b"scrypt$" in stored
    assert b"her own password" not in stored
    assert server.variables["BOSH_CLIENT_SECRET"].encode() not in stored


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["create-user", "admin"], "already"),
        (["create-user", "a:b"], "cannot be a user's name"),
        (["create-user", "brief", "--password-stdin"], "at least 12"),
        (["reset-password", "admni"], "admin"),
        (["delete-user", "nobody"], "there is no user"),
    ],
)
def test_a_bad_change_of_users_is_explained_and_changes_nothing(server, arguments, cause):
    before = server.command.json("users")

    assert cause in server.command(*arguments, status=2, stdin="short\n").err
    assert server.command.json("users") == before
