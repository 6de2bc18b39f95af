"""A team changes the quick start through a server, from folders that have no state, on real processes."""

import shutil
import time
from urllib.error import HTTPError

import pytest
import yaml

from tests.support.command_line import Command
from tests.support.loopback import http
from tests.support.quickstart import GREETING, quickstart_in
from tests.support.serving import serving

RULES = {"rules": [{"name": "keep-serving", "max_down": 1}, {"name": "four-eyes", "approvals": 1}]}


class Laptop(Command):
    """A user's folder with a copy of the quick start, from which every command goes through the server."""

    def __init__(self, folder, server, user, role):
        shutil.copytree(server.command.folder / "quickstart", folder / user)
        super().__init__(folder / user, "-e", server.variables["BOSH_ENVIRONMENT"], "-n", "-d", "quickstart")
        password = server.command.json("create-user", user, "--role", role)["password"]
        self.environment |= server.variables | {"BOSH_CLIENT": user, "BOSH_CLIENT_SECRET": password}

    def write(self, name, document):
        (self.folder / name).write_text(yaml.safe_dump(document))
        return name

    def propose(self, message, changes, *flags, status=0):
        changes = {"/releases/0": {"name": "quickstart", "version": "latest"}, **changes}
        ops = self.write("ops.yml", [{"type": "replace", "path": path, "value": changes[path]} for path in changes])
        return self.json(
            "propose", "manifest.yml", "-o", "verified.yml", "-o", ops, *flags, "-m", message, status=status
        )

    def refusal(self, *arguments):
        return self.json(*arguments, status=1)["error"]


def answer_of(url):
    try:
        return http(url).split()[0]
    except HTTPError as error:
        return error.code
    except OSError:
        return None


@pytest.fixture
def host(tmp_path):
    """The director's machine. The quick start's web servers are in one AZ, so only `max_in_flight` sets their pace."""
    with quickstart_in(tmp_path / "host") as host:
        manifest = host.folder / "quickstart/manifest.yml"
        manifest.write_text(manifest.read_text().replace("[z1, z2]", "[z1]"))
        yield host
        host.command("delete-config", "--type", "rules", "--name", "default", status=None)


def test_a_team_reviews_a_change_and_a_version_that_answers_500_stops_at_its_canary(host, tmp_path):
    with serving(host.command, "--workers", "1") as server:
        users = {"pat": "planner", "ann": "admin", "bob": "admin"}
        pat, ann, bob = (Laptop(tmp_path, server, user, role) for user, role in users.items())
        ann("deploy", "manifest.yml", "--cloud-config", host.cloud_config)
        ann("update-config", "--type", "rules", "--name", "default", ann.write("rules.yml", RULES))
        urls = host.urls()

        refused = pat.propose("All at once", {GREETING: "Howdy", "/update/max_in_flight": "100%"}, status=1)
        assert (refused["error"]["name"], "'keep-serving'" in refused["error"]["message"]) == ("RuleBroken", True)
        howdy = pat.propose("Say howdy", {GREETING: "Howdy"})
        assert [(change["name"], change["after"]) for change in howdy["plan"]["properties"]] == [
            ("greeting", "<redacted>")
        ]
        assert pat.refusal("approve", howdy["id"])["name"] == "UnauthorizedToAccessDeployment"
        assert bob.refusal("apply", "--proposal", howdy["id"])["name"] == "ProposalNotApproved"
        ann("approve", howdy["id"])
        assert pat.refusal("apply", "--proposal", howdy["id"])["name"] == "UnauthorizedToAccessDeployment"
        assert list(map(answer_of, urls)) == ["Hello"] * 3
        bob("apply", "--proposal", howdy["id"])
        assert list(map(answer_of, urls)) == ["Howdy"] * 3

        broken = ann.propose("Break it", {GREETING: "Howdy"}, "-o", "broken-answers.yml")["id"]
        assert ann.refusal("approve", broken)["name"] == "ProposalNotApproved"
        bob("approve", broken)
        applying, answers = ann.start("apply", "--proposal", broken), set()
        while applying.poll() is None:
            answers.add(tuple(map(answer_of, urls)))
            time.sleep(0.03)
        said = applying.communicate()[1]

        assert applying.returncode == 1
        assert all(
            text in said for text in ("canary verification of web", "status 500", "rolled back to revision 2")
        ), said
        assert (500, "Howdy", "Howdy") in answers
        assert {each[1:] for each in answers} == {("Howdy", "Howdy")}
        assert list(map(answer_of, urls)) == ["Howdy"] * 3
        keys = "status", "proposed_by", "approved_by", "user", "message"
        assert [tuple(row[key] for key in keys) for row in pat.json("history")[1:]] == [
            ("succeeded", "pat", ["ann"], "bob", "Say howdy"),
            ("failed", "ann", ["bob"], "ann", "Break it"),
            ("succeeded", None, [], "ann", ""),
        ]
        assert [row["state"] for row in pat.json("proposals")] == ["failed", "applied"]
        assert not any(laptop.state.exists() for laptop in (pat, ann, bob))
