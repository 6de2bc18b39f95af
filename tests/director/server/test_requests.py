"""What a request can and cannot make the server do, whatever its route."""

import re

import pytest
import yaml

from director.server.app import endpoints
from planners.codes import Code
from tests.support.serving import release_tarball, stemcell_tarball
from tests.support.sim_director import group, manifest, write_release

MIB = 2**20


@pytest.fixture
def own_files(tmp_path):
    """Each would be accepted if the server read it."""
    (tmp_path / "child.yml").write_text(yaml.safe_dump(manifest(group("a"), name="child")))
    (tmp_path / "ops.yml").write_text("[{type: replace, path: /instance_groups/0/instances, value: 2}]")
    (tmp_path / "release.tgz").write_bytes(release_tarball("private", "1", {"node": {"templates": {"file": ""}}}))
    (tmp_path / "stemcell.tgz").write_bytes(stemcell_tarball("private", "private"))
    write_release(tmp_path / "folder", name="private")
    return tmp_path


def refusal(admin, response):
    """Its message, whether it comes at once or from the task."""
    return admin.follow(response, "error").error["message"] if response.is_redirect else response.json()["description"]


def nothing_private_is_stored(admin):
    return all("private" not in admin.get(path).text for path in ("/releases", "/stemcells", "/deployments"))


@pytest.mark.parametrize("route", ["/deployments", "/deployments/private/diff"])
def test_a_manifest_cannot_name_a_nested_manifest_or_ops_file_of_the_servers(admin, own_files, route):
    child, inline = str(own_files / "child.yml"), manifest(group("a"))
    for entry in [
        {"manifest": child},
        {"manifest": inline, "ops": [str(own_files / "ops.yml")]},
        {"manifest": inline | {"deployments": [{"name": "deeper", "manifest": child}]}},
        {"manifest": inline, "ops": [{"type": "replace", "path": "/deployments?", "value": [{"manifest": child}]}]},
        {"manifest": "((file))", "vars": {"file": child}},
    ]:
        response = admin.send_yaml(route, manifest(name="private", deployments=[{"name": "child", **entry}]))

        assert "inline" in refusal(admin, response), entry
    assert nothing_private_is_stored(admin)


def test_a_body_that_is_a_path_is_not_opened(admin, own_files):
    for route in ("/deployments", "/cloud_configs", "/runtime_configs"):
        assert admin.send_yaml(route, str(own_files / "child.yml")).status_code == 400


@pytest.mark.parametrize("scheme", ["", "file://", "FILE://"])
def test_a_manifest_cannot_name_a_release_or_stemcell_file_of_the_servers(admin, own_files, scheme):
    plain = manifest(group("a", jobs=[{"name": "node", "release": "private"}]), name="private")
    tarball = {"name": "private", "version": "1", "url": f"{scheme}{own_files}/release.tgz"}
    folder = {"name": "private", "version": "create", "url": f"{scheme}{own_files}/folder"}
    stemcell = {"alias": "default", "os": "private", "version": "1", "url": f"{scheme}{own_files}/stemcell.tgz"}
    for document in [
        plain | {"releases": [tarball]},
        plain | {"releases": [folder]},
        manifest(name="private", deployments=[{"name": "child", "manifest": plain | {"releases": [tarball]}}]),
        manifest(group("a"), name="private", stemcells=[stemcell]),
    ]:
        assert "upload" in admin.deploy(document, state="error").error["message"]
    assert nothing_private_is_stored(admin)


@pytest.mark.parametrize("scheme", ["", "file://"])
@pytest.mark.parametrize("what", ["release", "stemcell"])
def test_an_upload_by_url_cannot_name_a_file_of_the_servers(admin, own_files, what, scheme):
    response = admin.post(f"/{what}s", json={"location": f"{scheme}{own_files}/{what}.tgz"})

    assert "cannot name a file" in refusal(admin, response)
    assert nothing_private_is_stored(admin)


def test_a_resource_is_only_ever_a_blob(admin):
    for name in ("..%2Fkey", "%2E%2E", "key", "0" * 64):
        assert admin.get(f"/resources/{name}").status_code == 404


def test_nested_manifests_and_their_ops_can_come_inline(admin):
    ops = [{"type": "replace", "path": "/instance_groups/0/instances", "value": "((size))"}]
    entry = {"name": "db", "manifest": manifest(group("a")), "ops": ops, "vars": {"size": 2}}

    admin.deploy(manifest(name="outer", deployments=[entry]))

    assert admin.instances("outer-db").keys() == {"a/0", "a/1"}


@pytest.mark.parametrize("body", [lambda: bytes(MIB + 1), lambda: iter([bytes(MIB), b"1"])], ids=["sized", "chunked"])
def test_an_upload_over_the_limit_is_refused_and_leaves_nothing(server, admin, body):
    tasks = admin.json("/tasks", limit=1)

    response = admin.send_tarball("/releases", body())

    assert (response.status_code, response.json()["code"]) == (413, Code.LimitExceeded)
    assert "1 MiB" in response.json()["description"]
    assert admin.json("/tasks", limit=1) == tasks
    assert list((server.command.state / "uploads").iterdir()) == []


def test_an_upload_that_is_no_tarball_fails_in_its_task(admin):
    failed = admin.follow(admin.send_tarball("/releases", bytes([1]) * MIB), "error")

    assert failed.error["code"] == Code.ReleaseInvalidArchive


@pytest.mark.parametrize("route", ["POST /deployments/demo/nothing", "GET /networks", "DELETE /info", "PATCH /"])
def test_an_unsupported_route_says_so_in_the_form_of_boshs_errors(admin, route):
    response = admin.request(*route.split())

    assert (response.status_code, response.json().keys()) == (404, {"code", "description"})
    assert f"does not support {route}" in response.json()["description"]


@pytest.mark.parametrize("body", [b"", b"[]", b"7", b"{", b"\xff", b"a: *b", b'{"name": [1], "from": {}, "to": {}}'])
def test_no_route_answers_a_bad_body_with_an_internal_error(admin, body):
    """Where any mapping is a valid request, none is sent."""
    lenient = ("/cleanup", "/tasks/cancel", "_configs") if body.startswith(b'{"') else ()
    headers = {"Content-Type": "application/json"}
    answers = {
        (e.method, e.path): admin.request(e.method, re.sub("{[^}]*}", "absent", e.path), content=body, headers=headers)
        for e in endpoints(metrics=None)
        if e.method in ("POST", "PUT") and not e.path.endswith(lenient)
    }

    assert {route: answer.text for route, answer in answers.items() if answer.status_code >= 500} == {}


@pytest.mark.parametrize(
    "path", ["/tasks/x", "/tasks?limit=-1", f"/events/{10**30}", "/events?after_time=soon", "/deployments/a%00b"]
)
def test_a_bad_path_or_query_is_explained(admin, path):
    response = admin.get(path)

    assert (response.status_code, response.json()["code"]) == (400, Code.BadUsage)
