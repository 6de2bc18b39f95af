"""A planner plans with stored releases, changes nothing, and learns no secret from a plan or an error."""

import json
from copy import deepcopy

import pytest

from director import DirectorError, Operator, Sources
from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from planners.views.document import plan_document
from planners.views.graph import mermaid
from planners.views.text import plan_lines
from tests.support.config_servers import credhub
from tests.support.outside_director import PASSWORD, OutsideDirector, greeter
from tests.support.sim_director import JOBS, SimDirector, group, manifest, write_release

SECRET, REFUSED = "zqsecretzq", "UnauthorizedToAccessDeployment"
TELLING = {"properties": {"text": {}, "words": {}}, "template": "{{ fail('bad: ' ~ p('text')[:3]) }}"}
"""A job whose error quotes a part of a property, too short for masking to recognise."""


def rich():
    db = group("db", job="db", properties={"port": 1}, persistent_disk=10, env={"bosh": {"password": "x"}, "a": "b"})
    db["jobs"][0]["provides"] = {"db": {"as": "main", "shared": True}}
    web = group("web", job="web", properties={"greeting": "((/secret))"}, tags={"tier": "front"}, depends_on=["db"])
    web["jobs"][0]["consumes"] = {"db": {"instances": [{"address": "a"}], "address": "b", "properties": {"port": 2}}}
    child = manifest(group("inner", properties={"greeting": "((word))"}), name="child")
    return manifest(
        db,
        web,
        tags={"owner": "ops"},
        properties={"greeting": "all"},
        addons=[{"name": "extra", "jobs": [{"name": "check", "release": "app", "properties": {"unknown": "x"}}]}],
        variables=[{"name": "own", "type": "password", "options": {"length": 20}}],
        outputs={"where": "here"},
        deployments=[{"name": "child", "manifest": child, "vars": {"word": "hello"}}],
    )


@pytest.fixture(scope="module")
def sim(tmp_path_factory):
    sim = SimDirector(tmp_path_factory.mktemp("planners"))
    with sim.director, sim.another(Operator(name="pat", is_planner=True)) as sim.planner:
        sim.director.upload_release(write_release(sim.folder / "release", JOBS | {"telling": TELLING}))
        sim.director.set_variables("demo", {"/secret": SECRET, "/label": "blue"})
        sim.director.deploy(rich())
        yield sim


def all_that_is_shown(director, document, **flags):
    try:
        plan = director.plan(document, **flags)
    except DirectorError as error:
        return f"{error.name} {error} {error.warnings} {[problem.in_bosh for problem in error.problems]}"
    return "\n".join([*map(str, plan_lines(plan)), json.dumps(plan_document(plan)), mermaid(plan)])


def places(node, path=()):
    for key, item in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield (*path, key)
        yield from places(item, (*path, key))


def with_secret_at(path, as_key):
    holder = document = deepcopy(rich())
    for key in path[:-1]:
        holder = holder[key]
    if as_key:
        holder["((/secret))"] = holder.pop(path[-1])
    else:
        holder[path[-1]] = "((/secret))"
    return document


@pytest.mark.slow
def test_no_value_or_key_of_a_manifest_shows_a_planner_a_secret(sim):
    tries = [(path, False) for path in places(rich())]
    tries += [(path, True) for path in places(rich()) if isinstance(path[-1], str)]

    shown = {each: all_that_is_shown(sim.planner, with_secret_at(*each)) for each in tries}

    assert [each for each, text in shown.items() if SECRET in text.lower()] == []
    assert sum(text.startswith("Plan for") for text in shown.values()) >= 8


def nested(child, **values):
    return manifest(deployments=[{"name": "child", "manifest": child, "vars": values}])


@pytest.mark.parametrize(
    ("document", "given"),
    [
        (manifest(group("((/secret))")), {}),
        (manifest(group("web", networks=[{"name": "((/secret))"}])), {}),
        (manifest(group("web", properties={"((/secret))": 1})), {}),
        (manifest(group("((mine))")), {"mine": "a-((/secret))"}),
        (manifest(group("((((mine))))")), {"mine": "/secret"}),
        (nested(manifest(group("((word))")), word="((/secret))"), {}),
        (nested(manifest(group("((index))")), index="((/secret))"), {}),
        (greeter("((instance_groups.((/secret)).ips))"), {}),
        (nested(greeter("((instance_groups.((a)).ips))"), a="((/secret))"), {}),
        (nested(greeter("(((a))"), a="(instance_groups.((/secret))))"), {}),
        (nested(greeter("((a))((/secret))))"), a="((/label))((instance_groups."), {}),
        (nested(nested(manifest(group("((b))")), b="((a))"), a="((/secret))"), {}),
    ],
)
def test_a_secret_that_an_admin_would_be_shown_is_refused_to_a_planner(sim, document, given):
    sources = Sources(values=given)

    assert SECRET in all_that_is_shown(sim.director, document, sources=sources)
    shown = all_that_is_shown(sim.planner, document, sources=sources)
    assert shown.startswith(REFUSED)
    assert SECRET not in shown
    with pytest.raises(DirectorError, match="a planner cannot put"):
        sim.planner.propose(document, sources=sources)


def test_a_planner_names_things_by_given_values_and_by_what_is_deployed_already(sim):
    child = manifest(group("((kind))-((index))", properties={"greeting": "((word))"}))
    entry = {"name": "cell", "manifest": child, "count": 2, "vars": {"kind": "((kind))", "word": "((/secret))"}}
    labelled = manifest(group("((/label))"), name="labelled")
    assert all_that_is_shown(sim.planner, labelled).startswith(REFUSED)
    sim.director.deploy(labelled)

    plan = sim.planner.plan(manifest(name="cells", deployments=[entry]), sources=Sources(values={"kind": "web"}))
    assert [change.name for change in plan.changes] == ["web-0/0", "web-1/0"]
    assert sim.planner.plan(manifest(group("((/label))", 2), name="labelled")).changes[0].name == "blue/1"
    assert all_that_is_shown(sim.planner, manifest(group("((/secret))"), name="labelled")).startswith(REFUSED)


def test_a_given_value_cannot_carry_a_secret_into_a_config(tmp_path):
    sim = SimDirector(tmp_path)
    with sim.director, sim.another(Operator(is_planner=True)) as planner:
        sim.director.set_variables("demo", {"/secret": SECRET})
        sim.director.update_config("cloud", {"vm_types": [{"name": "((size))"}]}, name="more")
        flags = {"sources": Sources(values={"size": "((/secret))"})}
        document = manifest(group("web", vm_type="unknown"))

        assert SECRET in all_that_is_shown(sim.director, document, **flags)
        assert all_that_is_shown(planner, document, **flags).startswith(REFUSED)
        assert all_that_is_shown(planner, nested(document, size="((/secret))")).startswith(REFUSED)


def test_a_planner_is_not_told_what_a_template_raised(sim):
    document = manifest(group("web", job="telling", properties={"text": "((/secret))", "words": "zqa zqs zqt"}))

    assert "bad: zqs" in all_that_is_shown(sim.director, document)
    shown = all_that_is_shown(sim.planner, document)
    assert "zqs" not in shown
    assert "template 'file.j2', line 1" in shown


def test_reviewers_are_warned_of_a_secret_that_goes_somewhere_new_whatever_its_author_silences(sim):
    document = rich()
    document["outputs"] = {"where": "((/secret))"}

    made = sim.planner.propose(document, silence_warnings=["new-variable-use"])

    warning = "((/secret)) goes where it has not been: '/outputs/where'"
    assert [text for text in made.document["warnings"] if "goes where" in text] == [warning]
    assert warning in sim.director.plan_proposal(made.proposal.id).warnings
    assert SECRET not in repr(made)


@pytest.mark.parametrize("scheme", ["file://", "git+file://", ""])
def test_a_planners_release_is_never_read_from_where_it_points(sim, tmp_path, scheme):
    url = f"{scheme}{write_release(tmp_path, name='mine')}"
    document = manifest(releases=[{"name": "mine", "version": "create", "url": url}])

    for each in (document, nested(document)):
        assert all_that_is_shown(sim.planner, each).startswith("ReleaseVersionNotFound")


def test_a_planner_has_no_flag_that_reaches_beyond_the_manifest(sim):
    with sim.another(Operator(is_planner=True, overrides={"any": "why not"})) as overriding:
        assert all_that_is_shown(overriding, rich()).startswith(REFUSED)
    assert all_that_is_shown(sim.planner, rich(), cloud_config=DEFAULT_CLOUD_CONFIG).startswith(REFUSED)
    assert all_that_is_shown(sim.planner, rich(), fix=True).startswith(REFUSED)


def test_a_config_server_is_written_to_only_when_the_proposal_is_applied(tmp_path, monkeypatch):
    with credhub() as server:
        sim = OutsideDirector(tmp_path, server, monkeypatch)
        server.set("/other/password", SECRET)
        with sim.director, sim.another(Operator(name="pat", is_planner=True)) as planner:
            number = planner.propose(greeter("((password)) ((/other/password))", [PASSWORD])).proposal.id
            assert all_that_is_shown(planner, manifest(group("((/other/password))"))).startswith(REFUSED)
            assert (server.versions("/main/demo/password"), sim.stored_among(SECRET)) == ([], [])

            sim.director.approve(number)
            sim.director.apply_proposal(number)

            [password] = server.versions("/main/demo/password")
            assert sim.greetings() == [f"{password} {SECRET}"]
            assert sim.director.history("demo")[0].proposed_by == "pat"
