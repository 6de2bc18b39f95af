"""Passwords, keys and leaves are rotated, and values are set and deleted."""

import json

import pytest

from director import DirectorError
from tests.support.command_line import Command
from tests.support.mutual_tls import ca, cluster, guests, leaf, peers, sharing
from tests.support.sim_director import group, manifest

PASSWORD = {"name": "pw", "type": "password"}


def holder(secret, name="demo", count=1, **more):
    return manifest(sharing(group("holder", count, "peer", {"secret": secret})), name=name, **more)


def secrets(estate):
    return {name: properties["secret"] for name, properties in estate.running().items()}


@pytest.mark.parametrize("mode", ["no-overwrite", "overwrite"])
def test_a_password_is_generated_again_and_reaches_the_consumers_of_its_link(estate, mode):
    director = estate.director
    others = [{"name": "other", "type": "password", "update_mode": "overwrite"}]
    director.deploy(holder("((pw))", variables=[PASSWORD | {"update_mode": mode}, *others]))
    director.deploy(manifest(guests("demo"), name="a-guest"))
    before = director.variables("demo")

    done = director.rotate("demo", "pw")

    after = director.variables("demo")
    assert (after["pw"] != before["pw"], after["other"]) == (True, before["other"])
    assert secrets(estate) == {"demo/holder/0": after["pw"], "a-guest/guests/0": after["pw"]}
    assert [each.plan.deployment for each in done.results] == ["demo", "a-guest"]
    assert [(each.name, each.action) for each in done.results[0].plan.variables] == [("pw", "regenerate")]


def test_a_shared_password_that_failed_halfway_is_not_generated_a_second_time(estate):
    director = estate.director
    director.deploy(holder("((/pw))", "z-owner", variables=[PASSWORD | {"name": "/pw"}]))
    director.deploy(manifest(group("reader", 2, "peer", {"secret": "((/pw))"}), name="reader"))
    old = director.variables("reader")["/pw"]
    estate.sim.configure(fail=[{"method": "start", "instance": "reader/1", "times": 1}])
    with pytest.raises(DirectorError):
        director.rotate("reader", "/pw")
    new = director.variables("z-owner")["/pw"]

    assert len(director.rotate("reader", "/pw").results) == 1

    assert set(secrets(estate).values()) == {new} != {old}
    director.rotate("reader", "/pw")
    assert new not in secrets(estate).values()


def test_a_leaf_is_issued_again_in_one_plan_that_leaves_other_stored_values_for_the_next_deploy(estate):
    director, document = (
        estate.director,
        cluster(peers("x", "((ca.ca))", "client", secret="((pw))"), variables=[PASSWORD]),
    )
    director.deploy(document)
    director.set_variables("demo", {"pw": "chosen"})

    [result] = director.rotate("demo", "member").results

    assert ([change.name for change in result.plan.changes], estate.distrust) == (["members/0", "members/1"], set())
    assert [each.name for each in result.plan.variables] == ["member"]
    with pytest.raises(DirectorError, match="has not been deployed"):
        director.rotate("demo", "pw")
    assert [change.name for change in director.deploy(document).plan.changes] == ["x/0"]
    assert secrets(estate)["demo/x/0"] == "chosen"


def test_a_value_that_is_set_needs_no_declaration_and_is_pinned_by_its_revision(estate):
    director = estate.director
    assert director.set_variables("demo", {"token": "first", "/user": {"name": "me"}}) == ["token", "/user"]
    director.deploy(holder("((/user.name)):((token))"))
    assert director.set_variables("demo", {"token": "second", "/user": {"name": "me"}}) == ["token"]
    director.delete_variable(None, "/user")

    director.recreate("demo")

    assert secrets(estate) == {"demo/holder/0": "me:first"}
    with pytest.raises(DirectorError, match="'/user' has no value"):
        director.plan(holder("((/user.name))"))
    assert [each.action for each in director.deploy(holder("((token))")).plan.variables] == ["change"]
    with pytest.raises(DirectorError, match="no deployed manifest declares 'token'"):
        director.rotate("demo", "token")


def test_a_ca_that_is_set_issues_the_declared_certificates(estate):
    director = estate.director
    director.deploy(manifest(name="source", variables=[ca("ca")]))
    director.set_variables("demo", {"company": director.variables("source")["ca"]})
    director.deploy(manifest(peers("a", "((tls.ca))", "tls"), variables=[leaf("tls", "company")]))

    director.rotate("demo", "tls")

    assert {(each.name, each.ca) for each in director.certificates("demo")} == {("company", None), ("tls", "company")}


def test_a_declared_variable_that_is_deleted_is_generated_again(estate):
    estate.director.deploy(document := holder("((pw))", variables=[PASSWORD]))
    before = secrets(estate)

    estate.director.delete_variable("demo", "pw")

    assert len(estate.director.deploy(document).plan.changes) == 1
    assert secrets(estate) != before


def test_bad_values_are_refused_and_none_of_the_others_is_stored(estate):
    estate.director.deploy(cluster())
    values = estate.director.variables("demo")
    mismatched = values["member"] | {"private_key": values["client"]["private_key"]}
    for deployment, bad, message in [
        ("demo", {"tls": mismatched}, "does not belong to its certificate"),
        ("demo", {"tls": {"certificate": "MIIB"}}, "cannot be read"),
        ("demo", {"empty": ""}, "is empty"),
        ("demo", {"pw=hunter2": "x"}, "may have only letters"),
        (None, {"own": "x"}, "belongs to a deployment"),
        ("/configs", {"own": "x"}, "name"),
    ]:
        with pytest.raises(DirectorError, match=message) as caught:
            estate.director.set_variables(deployment, {"/good": "value", **bad})
        assert "hunter2" not in str(caught.value)
    with pytest.raises(DirectorError, match="no variable '/good' is stored"):
        estate.director.delete_variable(None, "/good")


def test_the_commands_take_values_from_files_and_pipes_and_show_no_secret(estate, tmp_path):
    director, shown = Command(tmp_path, "-n", "-d", "demo"), []
    document = cluster(group("x", 1, "peer", {"secret": "((pw)) ((piped)) ((user.name))"}), variables=[PASSWORD])
    (tmp_path / "manifest.yml").write_text(json.dumps(document))
    (tmp_path / "pw.txt").write_bytes(b"\xef\xbb\xbfplanted-in-a-file\r\n")
    (tmp_path / "vars.yml").write_text("user.name: planted-in-vars\n")
    shown.append(Command(tmp_path, "-d", "demo", own_process=True)("set-variable", "piped", stdin="planted: #1\n"))
    shown += director("set-variable", "pw", "--file", "pw.txt"), director("import-variables", "vars.yml")
    shown.append(director("deploy", "manifest.yml"))
    assert secrets(estate)["demo/x/0"] == "planted-in-a-file planted: #1 planted-in-vars"
    values = [estate.director.variables("demo")]

    for arguments in (["ca", "--dry-run"], ["ca", "--one-phase"], ["pw", "--json"], ["ca", "--json"]):
        shown.append(director("rotate", *arguments))
        values.append(estate.director.variables("demo"))
    shown += (
        director(*words)
        for words in (["certificates"], ["events"], ["history", "--diff", 1, 5], ["delete-variable", "pw"])
    )

    text = "".join(outcome.out + outcome.err for outcome in shown)
    assert "Stopped before the phase 'reissue'" in text
    stored = b"".join(path.read_bytes() for path in director.state.rglob("*") if path.is_file())
    keys = [each[name]["private_key"].splitlines()[1] for each in values for name in ("ca", "member", "client")]
    for secret in ("planted", values[-1]["pw"], *keys):
        assert secret not in text
        assert secret.encode() not in stored
