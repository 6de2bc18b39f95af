"""Variables, links, addons and named configs, deployed on the sim cloud."""

from unittest.mock import patch

import pytest
from cryptography import x509

from director import DirectorError
from director.clouds.base import AgentError
from director.clouds.sim.agent import AGENT_MESSAGES
from tests.support.sim_director import SimDirector, group, manifest

RUNTIME = {"releases": [{"name": "app", "version": "0+dev.1"}]}


@pytest.fixture
def sim(tmp_path):
    return SimDirector(tmp_path)


@pytest.fixture
def director(sim):
    return sim.director


def seen_by(result, name):
    """What the templates of each of an instance's jobs were given."""
    return {job.name: job.context for job in result.plan[name].spec.software.jobs}


def with_job_keys(name, job, instances=1, **keys):
    result = group(name, instances, job)
    result["jobs"][0] |= keys
    return result


def using(*variables, name="demo"):
    return manifest(
        group("a", properties={"greeting": f"(({variables[0]['name']}))"}), variables=list(variables), name=name
    )


@pytest.mark.slow
def test_variables_are_generated_once_and_never_stored_in_the_clear(sim, director):
    document = using(
        {"name": "word", "type": "password"},
        {"name": "leaf", "type": "certificate", "options": {"ca": "middle", "common_name": "leaf"}},
        {"name": "middle", "type": "certificate", "options": {"ca": "root", "is_ca": True, "common_name": "middle"}},
        {"name": "root", "type": "certificate", "options": {"is_ca": True, "common_name": "root"}},
        {"name": "signing", "type": "rsa"},
        {"name": "login", "type": "ssh"},
    )

    first = director.deploy(document)
    values = director.variables("demo")

    assert director.deploy(document).plan.is_empty
    assert director.variables("demo") == values
    assert seen_by(first, "a/0")["node"]["properties"] == {"greeting": values["word"]}
    leaf, middle, root = (
        x509.load_pem_x509_certificate(values[n]["certificate"].encode()) for n in ("leaf", "middle", "root")
    )
    leaf.verify_directly_issued_by(middle)
    middle.verify_directly_issued_by(root)
    assert values["login"]["public_key"].startswith("ssh-rsa ")
    stored = b"".join(path.read_bytes() for path in sim.state.rglob("*") if path.is_file())
    for secret in (values["word"], values["signing"]["private_key"].splitlines()[1]):
        assert secret.encode() not in stored


def test_variables_cannot_be_read_without_the_key_beside_the_database(sim, director):
    director.deploy(using({"name": "word", "type": "password"}))
    (sim.state / "key").unlink()

    with pytest.raises(DirectorError, match="key"):
        sim.another().variables("demo")


@pytest.mark.parametrize(
    ("mode", "changes"), [("no-overwrite", [False, False]), ("converge", [False, True]), ("overwrite", [True, True])]
)
def test_update_mode_says_when_a_value_is_replaced_and_its_users_restart(director, mode, changes):
    def deploy(length):
        plan = director.deploy(
            using({"name": "word", "type": "password", "update_mode": mode, "options": {"length": length}})
        ).plan
        return director.variables("demo")["word"], plan.is_empty

    (first, _), (same, same_is_empty), (longer, longer_is_empty) = deploy(20), deploy(20), deploy(40)

    assert [same != first, longer != same] == [not same_is_empty, not longer_is_empty] == changes


@pytest.mark.slow
def test_a_rollback_leaves_a_shared_variable_as_other_deployments_have_it(director):
    shared = {"name": "/shared", "type": "password", "update_mode": "converge"}
    rotating = using(shared | {"options": {"length": 40}}, name="other")
    director.deploy(using(shared, name="other"))
    director.deploy(manifest(group("a")))
    director.deploy(manifest(group("a", 2)))
    director.deploy(rotating)

    director.rollback("demo")

    assert director.plan(rotating).is_empty


@pytest.mark.parametrize("name", ["/shared", "own"])
def test_a_secret_that_comes_through_another_deployments_link_is_redacted(sim, director, name):
    db = with_job_keys("db", "db", provides={"db": {"shared": True}}, properties={"port": f"(({name}))"})
    director.deploy(manifest(db, name="other", variables=[{"name": name, "type": "password"}]))
    secret = director.variables("other")[name]

    def fail(*_):
        raise AgentError(f"cannot log in with {secret}")

    web = with_job_keys("web", "web", consumes={"db": {"from": "db", "deployment": "other"}})
    with patch.dict(AGENT_MESSAGES, start=fail), pytest.raises(DirectorError, match="log in with <redacted>"):
        director.deploy(manifest(web))
    assert not any(secret.encode() in log.read_bytes() for log in sim.state.glob("tasks/*/*"))


def test_a_saved_plan_is_refused_once_an_output_would_differ(sim, director):
    rotating = using({"name": "/word", "type": "password", "update_mode": "overwrite"}, name="other")
    director.deploy(rotating)
    director.plan(manifest(group("a"), outputs={"word": "((/word))"}), out=sim.folder / "plan")
    director.deploy(rotating)

    with pytest.raises(DirectorError, match="the state has moved"):
        director.apply(sim.folder / "plan")


def test_each_kind_of_link_reaches_its_consumer(director):
    elsewhere = with_job_keys("db", "db", provides={"db": {"as": "far", "shared": True}}, properties={"port": 1})
    director.deploy(manifest(elsewhere, name="other"))
    custom = [{"name": "mine", "type": "db", "properties": ["greeting"]}]
    manual = {"instances": [{"address": "db.example.com"}], "properties": {"port": 3}}
    sources = {
        "explicit": {"from": "main"},
        "off": "nil",
        "manual": manual,
        "custom": {"from": "mine"},
        "across": {"from": "far", "deployment": "other"},
    }

    result = director.deploy(
        manifest(
            with_job_keys("db", "db", provides={"db": {"as": "main"}}),
            with_job_keys("node", "node", custom_provider_definitions=custom),
            *(with_job_keys(name, "web", consumes={"db": source}) for name, source in sources.items()),
        )
    )

    links = {name: seen_by(result, f"{name}/0")["web"]["links"].get("db") for name in sources}
    assert links.pop("off") is None
    assert {name: (link["instances"][0]["address"], link["properties"]) for name, link in links.items()} == {
        "explicit": ("127.10.1.11", {"port": 5432}),
        "manual": ("db.example.com", {"port": 3}),
        "custom": ("127.10.1.12", {"greeting": "hello"}),
        "across": ("127.10.1.10", {"port": 1}),
    }


def test_an_implicit_link_needs_one_provider_and_a_link_may_name_a_network(director):
    networks = [{"name": "default", "default": ["dns", "gateway"]}, {"name": "signalling"}]
    named = with_job_keys("named", "web", consumes={"db": {"network": "signalling"}})

    result = director.deploy(manifest(group("db", 1, "db", networks=networks), group("web", 1, "web"), named))

    found = [seen_by(result, name)["web"]["links"]["db"]["instances"][0]["address"] for name in ("web/0", "named/0")]
    assert found == ["127.10.1.10", "127.11.1.10"]
    with pytest.raises(DirectorError, match="has 2 providers"):
        director.plan(manifest(group("db", 1, "db"), group("db2", 1, "db"), group("web", 1, "web")))


def test_addons_go_where_their_rules_say_and_leave_with_their_config(director):
    def addon(job, **rules):
        return {"name": job, "jobs": [{"name": job, "release": "app"}], **rules}

    only_demo = addon("web", include={"deployments": ["demo"]}, exclude={"instance_groups": ["b"]})
    director.update_config("runtime", RUNTIME | {"addons": [only_demo]}, name="one")
    director.update_config("runtime", RUNTIME | {"addons": [addon("db", include={"azs": ["z2"]})]}, name="two")
    document = manifest(group("a"), group("b", azs=["z2"]), addons=[addon("check", exclude={"azs": ["z2"]})])

    result, other = director.deploy(document), director.deploy(manifest(group("a"), name="other"))
    director.delete_config("runtime", "one")

    assert [list(seen_by(result, name)) for name in ("a/0", "b/0")] == [["node", "check", "web"], ["node", "db"]]
    assert list(seen_by(other, "a/0")) == ["node"]
    assert [(c.name, c.reasons[0]) for c in director.plan(document).changes] == [("a/0", "job 'web' removed")]


def test_named_cloud_configs_add_up_and_may_not_define_a_name_twice(director):
    director.update_cloud_config(director.config("cloud").text)
    director.update_cloud_config({"vm_extensions": [{"name": "lb", "cloud_properties": {"pool": "web"}}]}, name="lb")
    document = manifest(group("a", vm_extensions=["lb"]))

    assert director.deploy(document).plan["a/0"].spec.vm.cloud_properties == {"pool": "web"}
    director.update_cloud_config({"vm_types": [{"name": "small"}]}, name="twice")
    with pytest.raises(DirectorError, match="cloud config 'twice'"):
        director.plan(document)


def test_a_named_cloud_config_adds_to_the_built_in_one(director):
    director.update_cloud_config({"disk_types": [{"name": "vast", "disk_size": 99999}]}, name="disks")

    assert director.plan(manifest(group("a", persistent_disk_type="vast")))["a/0"].spec.disk.size_mb == 99999
