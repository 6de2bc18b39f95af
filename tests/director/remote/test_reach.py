"""How far a user below an admin of the director can see and reach, and how far a server can into its client."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from director import DirectorError
from director.remote.local_files import Downloads
from director.remote.methods import METHODS
from tests.support.fleets import consumer, database, on_linux, stemcell
from tests.support.sim_director import SimDirector, group, manifest

pytestmark = pytest.mark.slow


@pytest.fixture
def web():
    """A web server that has nothing. `asked` lists the paths that it was asked for."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_url_in_a_teams_manifest_is_not_fetched_when_an_admin_deploys_it_again(served, web):
    admin, builder = served.director, SimDirector(served.folder / "builder")
    release = {"name": "app", "version": "0+dev.1"}
    with builder.director:
        builder.director.upload_stemcell(stemcell(served.folder, "1"))
        builder.director.deploy(shop := on_linux(manifest(group("db", job="db"), releases=[release])))
        compiled = builder.director.export_release("demo", "app/0+dev.1", "linux/1", dir=served.folder)
    admin.delete_release("app")
    admin.upload_release(compiled)
    admin.upload_stemcell(stemcell(served.folder, "1"))
    release |= {"url": f"http://127.0.0.1:{web.server_port}/theirs.tgz", "sha1": "0" * 40}
    served.user("bob", "admin", "blue").deploy(shop | {"releases": [release]})
    admin.upload_stemcell(stemcell(served.folder, "2"))

    admin.recreate("demo")
    admin.rollback("demo", to=1)
    with pytest.raises(DirectorError) as refused:
        admin.deploy_all()

    assert web.asked == []
    assert "linux/2" in str(refused.value)


def test_a_rotation_shows_a_team_no_plan_of_anothers_deployment(served):
    blue, ca = served.user("bob", "admin", "blue"), {"is_ca": True, "common_name": "ca"}
    shop = database("shop", port="((ca.certificate))")
    blue.deploy(shop | {"variables": [{"name": "ca", "type": "certificate", "options": ca}]})
    served.director.deploy(consumer("theirs", "shop", env={"key": "planted-by-others"}))

    for call in (blue.rotate, blue.plan_rotation):
        with pytest.raises(DirectorError, match="'theirs', which is not your team's"):
            call("shop", "ca")

    assert b"planted-by-others" not in b"".join(served.servers.sent)


def test_a_team_cannot_plan_anothers_deployment_as_nested_in_its_own(served):
    served.director.deploy(manifest(group("db", properties={"greeting": "planted-by-others"}), name="shop-db"))
    shop = manifest(group("web"), name="shop", deployments=[{"name": "db", "manifest": manifest(group("db"))}])

    with pytest.raises(DirectorError):
        served.user("bob", "admin", "blue").plan(shop)

    assert b"planted-by-others" not in b"".join(served.servers.sent)


@pytest.mark.parametrize(
    "name", ["file", "folder/.profile", "folder/Makefile", "folder/a/b.tgz", "folder/mine.tgz", "spare/../x", "/x"]
)
def test_a_server_cannot_choose_what_its_client_writes(tmp_path, name):
    (tmp_path / "mine.tgz").write_text("mine")

    with pytest.raises(DirectorError), Downloads(METHODS["export_release"], {"dir": tmp_path}, lambda: tmp_path) as got:
        got.take(name, "", True)

    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"mine.tgz": "mine"}
