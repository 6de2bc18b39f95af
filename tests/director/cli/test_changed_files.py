"""The rendered files that a plan changes, and their diffs."""

import pytest

from tests.support.config_servers import credhub
from tests.support.outside_director import OutsideDirector, greeter
from tests.support.sim_cli import SimCli
from tests.support.sim_director import JOBS, group, manifest, write_release

GREETING = {"properties": {"greeting": {"default": "hello"}}}
MORE_JOBS = JOBS | {
    "beside": GREETING | {"template": "{{ spec.ip }}\n{{ p('greeting') }}\n"},
    "within": GREETING | {"template": "{{ spec.ip }} {{ p('greeting') }}\n"},
}


@pytest.fixture
def cli(tmp_path):
    return SimCli(tmp_path, MORE_JOBS)


def web(greeting, instances=1, job="node"):
    return manifest(group("web", instances, job, {"greeting": greeting}), update={"max_in_flight": "100%"})


def files_of(plan):
    return [(file["job"], file["path"], file["action"], file["indexes"]) for file in plan["files"]]


def test_a_plan_names_the_files_that_differ_and_shows_their_text_only_on_request(cli):
    cli.deploy(web("old-s3cret", 2))
    document = web("new-s3cret", 3)

    hidden = [cli.plan_text(document, *flags) for flags in ([], ["--json"], ["--format", "markdown"], ["--out", "p"])]
    shown = cli.plan(document, "--no-redact", "--out", "q")

    assert files_of(cli.plan(document)) == [("node", "config/file", "change", [0, 1])]
    assert "  ~ web/0-1 (2 instances): node: config/file" in hidden[0]
    assert "s3cret" not in "".join([*hidden, (cli.folder / "p").read_text(), (cli.folder / "q").read_text()])
    end = "\\ No newline at end of file\n"
    assert shown["files"][0]["diffs"] == [
        {"indexes": [0, 1], "text": f"@@ -1 +1 @@\n-old-s3cret\n{end}+new-s3cret\n{end}"}
    ]


def test_instances_on_which_the_same_lines_change_share_a_diff(cli):
    cli.deploy(web("a", 8, "beside"))

    text = cli.plan_text(web("b", 8, "beside"), "--no-redact", "--no-fold")

    assert text.count("@@ -") == 1
    assert "=== beside/config/file on web/0-7 (8 instances), as on web/0" in text


def test_only_a_few_of_many_different_diffs_are_shown_unless_folding_is_off(cli):
    cli.deploy(web("a", 8, "within"))
    document = web("b", 8, "within")

    text, [file] = cli.plan_text(document, "--no-redact"), cli.plan(document, "--no-redact")["files"]

    assert (text.count("@@ -"), len(file["diffs"]), file["diffs_left_out"]) == (3, 3, 5)
    assert "and 5 other diffs of within/config/file" in text
    assert cli.plan_text(document, "--no-redact", "--no-fold").count("@@ -") == 8


def test_a_new_release_adds_and_removes_files(cli):
    cli.deploy(web("a"))
    cli("upload-release", write_release(cli.folder / "next", JOBS | {"node": JOBS["node"] | {"destination": "bin/x"}}))

    assert files_of(cli.plan(web("a"))) == [("node", "bin/x", "add", [0]), ("node", "config/file", "remove", [0])]


def test_a_diff_cannot_steer_the_terminal(cli):
    cli.deploy(web("a"))

    assert "      +\\x1b[2J\\rb\n" in cli.plan_text(web("\x1b[2J\rb"), "--no-redact")


def test_files_with_a_config_servers_values_are_compared_although_they_are_not_stored(tmp_path, monkeypatch):
    with credhub() as server:
        sim = OutsideDirector(tmp_path, server, monkeypatch)
        with sim.director as director:
            server.set("/site", "the village")
            director.deploy(greeter("((/site))"))
            server.set("/site", "the town")

            [file] = director.plan(greeter("((/site))")).files
            rendered = director.render(greeter("((/site))"), "app/0")

    assert (file.name, file.action) == ("node/config/file", "change")
    assert [(diff.before, diff.after) for diff in file.diffs] == [("the village", "the town")]
    assert rendered.files["node/config/file"] == "the town"
    assert "town" not in repr(file) + repr(file.diffs) + repr(rendered)
