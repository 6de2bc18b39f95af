"""Logging in and out, and what keeps other sites and other users from a session."""

import re
import signal
import sqlite3
from contextlib import closing
from functools import partial
from hashlib import sha256
from urllib.parse import urlsplit

import httpx
import pytest

from director.server.dashboard.app import PAGES
from tests.support.dashboards import Visitor, admin_password, text_of, token_in, visitor
from tests.support.serving import on_sim, serving
from tests.support.sim_director import SimDirector, group, manifest
from tests.support.token_issuer import issuing, uaa_settings
from tests.support.waiting import eventually


def is_logged_in(one):
    return one.get("/tasks").status_code == 200


def test_every_page_and_form_sends_a_stranger_to_the_login(site):
    stranger = Visitor(site.client())
    for page in PAGES:
        path = re.sub(r"{.*?}", "1", page.path)
        response = stranger.get(path) if page.method == "GET" else stranger.post(path)
        assert response.headers["Location"].startswith("/ui/login"), page.path


def test_a_login_leads_on_to_the_page_that_was_asked_for_with_a_new_cookie(site):
    one = Visitor(site.client())
    form = one.client.get("/ui/tasks?deployment=shop", follow_redirects=True)
    wanted, [before] = re.search(r'name="next" value="(.*?)"', form.text)[1], one.client.cookies.values()

    response = one.log_in("admin", admin_password(site), next=wanted)

    assert response.headers["Location"] == "/ui/tasks?deployment=shop"
    assert re.fullmatch(r"__Host-\S+; HttpOnly; Path=/; SameSite=lax; Secure", response.headers["Set-Cookie"])
    assert before not in one.client.cookies.values()
    assert one.client.get("/deployments").status_code == 401


@pytest.mark.parametrize("wanted", ["https://127.0.0.1:1/", "//[", "/../info", "/%2E./info", "/..\\info", "/a\r\nb: c"])
def test_a_login_leads_nowhere_but_into_the_dashboard(boss, wanted):
    assert boss.get("/login", next=wanted).headers["Location"] == "/ui/"


@pytest.mark.parametrize("name", ["admin", "nobody", "a\0b"])
def test_a_wrong_password_and_an_unknown_name_get_the_same_answer(site, name):
    one = Visitor(site.client())

    response = one.log_in(name, "not the password")

    assert (response.status_code, is_logged_in(one)) == (403, False)
    assert "The name or the password is wrong" in text_of(response)


@pytest.mark.parametrize("command", ["reset-password", "delete-user"])
def test_a_session_ends_with_its_password(site, command):
    one = visitor(site, f"before-{command}")
    assert is_logged_in(one)

    site.command(command, f"before-{command}")

    assert not is_logged_in(one)


def test_a_session_does_not_pass_to_a_new_user_of_the_same_name(site):
    earlier = visitor(site, "namesake", "--read-only")
    site.command("delete-user", "namesake")

    assert (is_logged_in(visitor(site, "namesake")), is_logged_in(earlier)) == (True, False)


def test_a_session_ends_after_twelve_hours(site, estate):
    one = visitor(site, "sleeper")
    [key] = one.client.cookies.values()
    ageing = "UPDATE web_session SET expires_at = expires_at - 3600 * ? WHERE digest = ?"
    with closing(sqlite3.connect(estate.state / "director.db", isolation_level=None)) as database:
        for hours, lasts in ((11, True), (1, False)):
            database.execute(ageing, (hours, sha256(key.encode()).hexdigest()))

            assert is_logged_in(one) is lasts


def test_a_copy_of_the_cookie_is_of_no_use_after_logging_out(site):
    one, copy = visitor(site, "leaver"), Visitor(site.client())
    copy.client.cookies = one.client.cookies
    assert is_logged_in(copy)

    one.post("/logout")

    assert not is_logged_in(copy)


def test_every_form_needs_this_browsers_token_and_this_site(site, boss, onlooker):
    forgeries = [
        {"token": ""},
        {"token": "é"},
        {"token": token_in(onlooker.get("/tasks"))},
        {"headers": {"Sec-Fetch-Site": "same-site"}},
        {"headers": {"Origin": "https://127.0.0.1:1"}},
        {"headers": {"Origin": "null"}},
    ]
    paths = ["/login", "/logout", *(page.path.replace("{id}", "1") for page in PAGES if page.method == "POST")]
    for path in paths:
        for forgery in forgeries:
            response = boss.post(path, **forgery)
            assert (response.status_code, "another site" in text_of(response)) == (403, True), (path, forgery)
    assert is_logged_in(boss)


def test_a_form_past_the_limit_is_refused(boss):
    assert boss.post("/logout", padding="x" * 2**20).status_code == 413


@pytest.mark.slow
def test_with_a_uaa_its_users_log_in_with_their_scopes_until_it_stops_renewing_their_tokens(tmp_path):
    sim = SimDirector(tmp_path)
    sim.director.deploy(manifest(group("web")))
    accounts = {"ann": ("ann's password", ["bosh.read"]), "bob": ("bob's password", ["bosh.teams.red.admin"])}
    with serving(on_sim(tmp_path)) as server, issuing(tmp_path, accounts) as issuer:
        own_user, ann, bob = visitor(server), Visitor(server.client()), Visitor(server.client())
        sim.director.update_settings(uaa_settings(issuer.url))
        assert ann.log_in("ann", "ann's password").status_code == 502  # Its certificate is not trusted.
        sim.director.update_settings(uaa_settings(issuer.url, ca_cert=issuer.ca))

        assert not is_logged_in(own_user)
        assert own_user.log_in("admin", admin_password(server)).status_code == 403
        assert ann.log_in("ann", "wrong").status_code == 403
        issuer.lifetime = 2
        ann.log_in("ann", "ann's password")
        bob.log_in("bob", "bob's password")
        assert "web/0" in ann.read("/deployments/demo")
        assert bob.get("/deployments/demo").status_code == 403

        accounts["bob"] = "", ["bosh.admin"]
        eventually(lambda: bob.get("/deployments/demo").status_code == 200)
        issuer.grant = lambda *_: None
        eventually(lambda: not is_logged_in(bob))


@pytest.mark.slow
def test_director_ui_admits_only_whoever_opens_its_link_first_and_needs_no_server(tmp_path):
    command = on_sim(tmp_path)
    assert command.json("ui", status=1)["error"]["name"] == "StateUnusable"
    SimDirector(tmp_path).director.deploy(manifest(group("web")))
    with command.start("ui") as process, httpx.Client(trust_env=False) as owner:
        try:
            link = process.stdout.readline().strip()
            root, other = link.partition("/login")[0], partial(httpx.get, trust_env=False)
            assert urlsplit(link).hostname == "127.0.0.1"
            assert other(link, headers={"Host": "rebound.example"}).status_code == 400
            assert other(f"{root}/login?token=guess").status_code == 403

            opened = owner.get(link)

            assert "token" not in opened.headers["Location"]
            assert f"Path={urlsplit(root).path};" in opened.headers["Set-Cookie"]
            assert "web/0" in Visitor(owner, root).read("/deployments/demo")
            assert other(link).status_code == 403
            assert other(f"{root}/deployments/demo", follow_redirects=True).status_code == 403
            assert root.rpartition("/")[2] not in other(root.rpartition("/")[0] + "/").text
            following = next(line for line in process.stderr if "next link" in line).split()[-1]
            assert other(following).status_code == 303
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
