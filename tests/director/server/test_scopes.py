"""Every route against every scope of a UAA's tokens, and against tokens that must not be believed."""

import base64
import hmac
import json
import re
import time

import pytest

from director.server.app import endpoints
from tests.support.serving import on_sim, serving
from tests.support.sim_director import SimDirector, group, manifest
from tests.support.token_issuer import public_key_text, signing_key, token, uaa_settings

pytestmark = pytest.mark.slow

ROUTES = sorted({(e.method, e.path) for e in endpoints(metrics=None)} - {("GET", "/info")})
SECRET = "correct-horse-battery"
SYMMETRIC_KEY = "a key that the UAA and the director share, 0123456789"

ADMINS = {"bosh.admin", "bosh.UUID.admin"}
READERS = ADMINS | {"bosh.read", "bosh.UUID.read"}
OWNER, OWNER_READS, OTHER, OTHER_READS = (f"bosh.teams.{t}.{r}" for t in ("blue", "red") for r in ("admin", "read"))
RELEASES, STEMCELLS = "bosh.releases.upload", "bosh.stemcells.upload"
TEAMS = {OWNER, OWNER_READS, OTHER, OTHER_READS}
USELESS = {"openid", "bosh.another-uuid.admin", "bosh.teams.blue", "bosh.teams.blue.red.admin", "BOSH.ADMIN"}
SCOPES = READERS | TEAMS | USELESS | {RELEASES, STEMCELLS}

D = "/deployments/{deployment}"
ALLOWED = [  # The first row that matches counts. The deployment, the config and the task asked for are all blue's.
    (r"\w+ /\{route:path\}", SCOPES - USELESS),
    (
        rf"GET {D}(/(instances|vms|errands|problems|snapshots|jobs/.*/snapshots|certificate_expiry))?",
        READERS | {OWNER, OWNER_READS},
    ),
    (r"POST /deployments|\w+ /deployments/\{deployment\}.*", ADMINS | {OWNER}),
    (
        r"GET /(deployments|deployed_variables/.*|deployment_configs|tasks|stemcells|releases/\{name\})",
        READERS | {OWNER, OTHER},
    ),
    (r"GET /releases", READERS | {OWNER, OTHER, RELEASES}),
    (r"POST /(releases|packages/.*)", ADMINS | {RELEASES}),
    (r"POST /stemcells", ADMINS | {STEMCELLS}),
    (r"POST /stemcell_uploads", ADMINS | {STEMCELLS, OWNER, OTHER}),
    (r"GET /(tasks/\{id\}|tasks/\{id\}/output|configs/\{id\})", READERS | {OWNER, OWNER_READS}),
    (r"GET /link(s|_providers|_consumers)", READERS | {OWNER, OWNER_READS}),
    (r"GET /(configs|events|events/\{id\}|link_address)", READERS | TEAMS),
    (r"POST /links|DELETE /links/\{id\}", ADMINS | {OWNER, OTHER}),
    (r"DELETE /(task/\{id\}|configs|configs/\{id\})|POST /configs(/diff)?", ADMINS | {OWNER}),
    (r"GET /(resources/\{id\}|cpi_configs)", ADMINS),
    (r"GET .*", READERS),
    (r".*", ADMINS),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It has no workers, so that the tasks of the requests that are let in change nothing."""
    sim = SimDirector(tmp_path_factory.mktemp("uaa"))
    sim.director.deploy(manifest(group("web", properties={"greeting": SECRET}), name="shop"))
    sim.director.set_teams("shop", "blue")
    with serving(on_sim(sim.folder), "--workers", "0", "--silence", "86400") as server:
        sim.director.update_settings(uaa_settings(symmetric_key=SYMMETRIC_KEY))
        server.task = sim.director.restart("shop").task
        yield server


def bearing(token):
    return {"Authorization": f"bearer {token}"}


def ask(server, method, path, headers):
    config = {"type": "extra", "name": "blue", "content": f"a: {SECRET}"}
    stored = "config" in path and server.anonymous.post("/configs", json=config, headers=bearing(token(OWNER))).json()
    values = {"deployment": "shop", "id": stored["id"] if stored else server.task}
    body = manifest(group("web"), name="shop") if path.startswith("/deployments") else config
    body = {"properties": {"a": SECRET}} if "_configs" in path else body  # Here the body is the config itself.
    query = {"type": "event"} if path.endswith("output") else {"deployment": "shop", "type": "extra", "name": "blue"}
    url = re.sub(r"\{(\w+)[^}]*\}", lambda found: str(values.get(found[1], 1)), path)
    return server.anonymous.request(method, url, json=body, params=query, headers=headers)


@pytest.mark.parametrize("scope", sorted(SCOPES))
def test_a_scope_opens_exactly_its_routes(server, scope):
    headers = bearing(token(scope.replace("UUID", server.anonymous.json("/info")["uuid"]), client_id=scope))

    answers = {route: ask(server, *route, headers) for route in ROUTES}

    def scopes_of(route):
        return next(scopes for pattern, scopes in ALLOWED if re.fullmatch(pattern, " ".join(route)))

    assert {r for r, answer in answers.items() if answer.status_code != 401} == {
        r for r in ROUTES if scope in scopes_of(r)
    }
    assert [route for route, answer in answers.items() if answer.status_code >= 500] == []
    assert {answer.json()["code"] for answer in answers.values() if answer.status_code == 401} <= {600000}
    assert any(SECRET in answer.text for answer in answers.values()) == (scope in ADMINS | {OWNER})


def signed_with_the_public_key():
    def part(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    signed = part(json.dumps({"alg": "HS256"}).encode()) + b"." + token("bosh.admin").split(".")[1].encode()
    return (signed + b"." + part(hmac.digest(public_key_text().encode(), signed, "sha256"))).decode()


BAD_TOKENS = {
    "expired": lambda: token("bosh.admin", exp=int(time.time()) - 1),
    "without an end": lambda: token("bosh.admin", exp=None),
    "not valid yet": lambda: token("bosh.admin", nbf=int(time.time()) + 600),
    "unsigned": lambda: token("bosh.admin", algorithm="none"),
    "signed with another key": lambda: token("bosh.admin", key=signing_key("other")),
    "signed with another secret": lambda: token("bosh.admin", key=SYMMETRIC_KEY[::-1], algorithm="HS256"),
    "signed with the public key": signed_with_the_public_key,
    "refresh": lambda: token("bosh.admin", jti="0123-r"),
    "without an id": lambda: token("bosh.admin", jti=None),
    "without a name": lambda: token("bosh.admin", client_id=None),
    "with its scopes as one text": lambda: token(scope="bosh.admin"),
    "no token": lambda: "a.b.c",
}


@pytest.mark.parametrize("kind", BAD_TOKENS)
def test_a_bad_token_opens_no_route(server, kind):
    headers = bearing(BAD_TOKENS[kind]())

    assert {ask(server, *route, headers).status_code for route in ROUTES} == {401}
    assert server.anonymous.get("/info", headers=headers).json()["user"] is None


@pytest.mark.parametrize(
    ("header", "user"),
    [
        (lambda: f"Bearer {token('bosh.read')}", "ci"),
        (lambda: f"bearer {token(user_name='ada', iat=int(time.time()) + 60)}", "ada"),
        (lambda: f"bearer {token(key=SYMMETRIC_KEY, algorithm='HS256')}", "ci"),
    ],
)
def test_info_names_the_bearer_and_the_uaa(server, header, user):
    info = server.anonymous.get("/info", headers={"Authorization": header()}).json()

    assert info["user"] == user
    url = uaa_settings()["user_management"]["uaa"]["url"]
    assert info["user_authentication"] == {"type": "uaa", "options": {"url": url, "urls": [url]}}


def test_the_servers_own_users_are_locked_out_while_there_is_a_uaa(server):
    assert server.admin.get("/deployments").status_code == 401
    assert "BOSH_CLIENT_SECRET" not in server.command.json("print-env")
    assert SYMMETRIC_KEY not in server.command("settings").out


def test_a_reader_gets_a_manifest_redacted(server):
    shown = server.anonymous.get("/deployments/shop", headers=bearing(token("bosh.read"))).json()["manifest"]

    assert "greeting: <redacted>" in shown
    assert "name: web" in shown


def test_an_admin_who_is_also_in_a_team_stores_the_configs_of_the_whole_director(server):
    def team_of(name):
        config = {"type": "runtime", "name": name, "content": "tags: {}"}
        headers = bearing(token("bosh.admin", OWNER))
        return server.anonymous.post("/configs", json=config, headers=headers).json()["team"]

    assert (team_of("default"), team_of("tags")) == (None, "blue")
