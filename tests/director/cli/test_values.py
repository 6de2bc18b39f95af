"""What templates get of variables' values and of properties, in a deploy and in all that plans it again."""

import json

import pytest
import yaml
from cryptography import x509

from director import DirectorError, Operator, Sources
from planners import plan_deploy
from tests.support.sim_cli import SimCli
from tests.support.sim_director import JOBS, SimDirector, group, manifest, write_release

SCRIPT = "i=0\necho $((i)) $(( other ))\n"
WORD = [{"name": "word", "type": "password"}]


@pytest.fixture
def sim(tmp_path):
    return SimDirector(tmp_path)


def greeting(value, **more):
    return manifest(group("web", properties={"greeting": value}), **more)


def seen(plan, job="node"):
    """What the job's templates get as the greeting, in the one deployment of a plan that has instances."""
    [change] = plan.changes
    return next(each for each in change.spec.software.jobs if each.name == job).context["properties"]["greeting"]


def given(**values):
    return {"sources": Sources(values=values)}


@pytest.mark.parametrize("value", [SCRIPT, "a((unknown))", "$((other))", {"((key))": ["((i.x))"]}])
def test_text_in_a_value_that_names_no_declared_variable_stays_text(sim, value):
    plan = sim.director.plan(greeting("((v))"), **given(v=value, other="B"))

    assert (seen(plan), plan.warnings) == (value, ())


def test_such_text_survives_a_saved_plan_a_recreate_a_rollback_and_the_printed_manifest(sim, tmp_path):
    director, document = sim.director, greeting("((v))((word))", variables=WORD)
    director.plan(document, out=tmp_path / "saved", **given(v=SCRIPT, other="B"))

    plans = [director.apply(tmp_path / "saved").plan, director.recreate("demo").plan]
    assert director.plan(director.manifest("demo")).is_empty
    director.deploy(greeting("else", variables=WORD))
    plans.append(director.rollback("demo").plan)

    assert list(map(seen, plans)) == [SCRIPT + director.variables("demo")["word"]] * 3


def test_such_text_survives_in_a_stored_config_and_in_a_nested_deployment(sim):
    director = sim.director
    addon = {"name": "more", "jobs": [{"name": "web", "release": "app", "properties": {"greeting": "((v))((late))"}}]}
    runtime = {"releases": [{"name": "app", "version": "0+dev.1"}], "addons": [addon]}
    director.update_config("runtime", runtime, **given(v=SCRIPT))
    child = {"name": "child", "manifest": greeting("((text))"), "vars": {"text": "((v))", "late": "!"}}

    plan = director.plan({"name": "parent", "deployments": [child]}, **given(v=SCRIPT, late="?"))

    assert (seen(plan), seen(plan, "web")) == (SCRIPT, f"{SCRIPT}!")
    with pytest.raises(DirectorError, match="'late' has no value"):
        director.plan(greeting("x"))


@pytest.mark.parametrize("more", [{}, {"word": "chosen"}])
def test_a_value_may_mention_a_declared_variable_and_what_the_plan_decides(sim, more):
    value = "((word)) ((instance_groups.web.ips.0)) $((i))"

    plan = sim.director.deploy(greeting("((v))", variables=WORD), **given(v=value, **more)).plan

    word = (sim.director.variables("demo") | more)["word"]
    assert seen(plan) == f"{word} {plan['web/0'].ips['default']} $((i))"


def test_a_variable_that_the_manifest_lacks_is_missed_although_a_value_holds_its_name(sim):
    with pytest.raises(DirectorError) as raised:
        sim.director.plan(greeting(["((v))", "((i))"]), **given(v="x((secret))y $((i))"))

    assert [problem.cause for problem in raised.value.problems] == ["variable 'i' has no value"]


@pytest.mark.parametrize("value", ["((wrod))", {"url": ["db://me:((/unstored))@host"]}])
def test_a_name_in_a_value_that_seems_meant_as_a_variable_is_a_warning_that_does_not_show_it(sim, value):
    plan = sim.director.plan(greeting("((v))", variables=WORD), **given(v=value))

    assert seen(plan) == value
    assert [text.partition(";")[0] for text in plan.warnings] == [
        "the value of variable 'v' holds a ((name)) that stays as text"
    ]


@pytest.mark.parametrize("store", [None, "store.yml"])
def test_a_declared_variable_inside_a_value_is_filled_in_before_a_certificate_is_made(sim, tmp_path, store):
    ca = {"name": "ca", "type": "certificate", "options": {"is_ca": True, "common_name": "((cn))"}}
    sources = Sources(values={"cn": "n-((word))"}, vars_store=store and tmp_path / store)

    plan = sim.director.plan(greeting(["((word))", "((ca.certificate))"], variables=[ca, *WORD]), sources=sources)

    word, certificate = seen(plan)
    assert x509.load_pem_x509_certificate(certificate.encode()).subject.rfc4514_string().startswith(f"CN=n-{word}")


def test_offline_a_declared_variable_still_stands_for_a_mapping_in_a_nested_deployment(tmp_path):
    SimCli(tmp_path, {"node": {"properties": {"tls.ca": {}}, "template": ""}}, uploads=False)
    child = {
        "name": "child",
        "manifest": manifest(group("web", properties={"tls": "((its))"})),
        "vars": {"its": "((ca))"},
    }
    variables = [{"name": "ca", "type": "certificate", "options": {"is_ca": True}}]
    parent = {"name": "parent", "deployments": [child], "variables": variables}

    [change] = plan_deploy(parent, cloud_config=tmp_path / "cloud.yml", release_specs=tmp_path / "specs").changes

    assert change.spec.software.jobs[0].context["properties"] == {"tls": {"ca": "((ca.ca))"}}


def test_interpolate_prints_such_text_without_a_tag(tmp_path):
    cli = SimCli(tmp_path, uploads=False)

    assert cli("interpolate", cli.write("file.yml", "a: ((v))"), "-v", "v=$((i))").out == "a: $((i))\n"


def test_a_faulty_declaration_hides_no_other_error_and_causes_none(sim):
    variables = [{"name": "word", "type": "pasword"}, {"name": "sound", "type": "password"}]
    document = manifest(group("web", "many"), variables=variables, tags={"a": "((word))", "b": "((sound))"})

    with pytest.raises(DirectorError) as raised:
        sim.director.plan(document)

    [first, second] = (problem.cause for problem in raised.value.problems)
    assert "'word' has an unknown type" in first
    assert "'instances' must be" in second


def test_the_order_of_keys_inside_lists_and_manual_links_does_not_reach_templates(sim):
    def context(mapping):
        web = group("web", job="web", properties={"greeting": [[mapping]]})
        web["jobs"][0]["consumes"] = {"db": {"instances": [mapping], "properties": {"rules": [mapping]}}}
        return json.dumps(sim.director.plan(manifest(web))["web/0"].spec.software.jobs[0].context)

    assert context({"port": 1, "address": "a"}) == context({"address": "a", "port": 1})


def test_a_runtime_configs_relative_release_url_starts_from_its_own_file(sim, tmp_path):
    write_release(tmp_path / "platform/mon", {"agent": JOBS["node"]}, {}, "mon")
    releases = [{"name": "mon", "version": "create", "url": "file://mon"}]
    runtime = {"releases": releases, "addons": [{"name": "m", "jobs": [{"name": "agent", "release": "mon"}]}]}
    (tmp_path / "platform/runtime.yml").write_text(yaml.safe_dump(runtime))

    sim.director.update_config("runtime", tmp_path / "platform/runtime.yml")

    assert seen(sim.director.plan(greeting("x")), "agent") == "hello"
    remote = sim.another(Operator(reads_files=False))
    assert yaml.safe_load(remote.update_config("runtime", yaml.safe_dump(runtime)).config.text) == runtime
    with pytest.raises(DirectorError, match="no folder that the director may build it from"):
        remote.plan(greeting("x"))


def test_json_output_spells_the_numbers_that_json_lacks(tmp_path):
    cli = SimCli(tmp_path)
    cli.deploy(greeting(1))

    plan = cli.plan(greeting([float("inf"), float("-inf"), float("nan"), 1.5]), "--no-redact")

    assert plan["properties"][0]["after"] == [".inf", "-.inf", ".nan", 1.5]


def test_apply_refuses_the_plan_of_another_deployment_and_variables_says_where_a_given_one_is(tmp_path):
    cli = SimCli(tmp_path)
    cli.plan(greeting("((word))", variables=WORD), "-v", "word=given", "--out", "saved")

    assert "the plan is that of 'demo'" in cli("-d", "other", "apply", "saved", status=2).err
    assert cli.json("deployments") == []
    cli("-d", "demo", "apply", "saved")
    assert "a value from -v" in cli("-d", "demo", "variables", "word", status=1).err
