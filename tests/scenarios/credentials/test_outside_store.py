"""What `rotate` does with the values of a config server, and what it refuses."""

import pytest

from director import DirectorError, Operator
from tests.support.config_servers import credhub
from tests.support.outside_director import CA, LEAF, PASSWORD, OutsideDirector, greeter, linked


@pytest.fixture
def server():
    with credhub() as running:
        yield running


@pytest.fixture
def sim(tmp_path, server, monkeypatch):
    sim = OutsideDirector(tmp_path, server, monkeypatch)
    with sim.director:
        yield sim


def test_a_leaf_is_rotated_there_and_a_ca_is_refused(sim, server):
    sim.director.deploy(greeter("((leaf.certificate))", [CA, LEAF]))

    with pytest.raises(DirectorError, match="transitional versions"):
        sim.director.rotate("demo", "ca")
    sim.director.rotate("demo", "leaf")

    [ca], (new, old) = server.versions("/main/demo/ca"), server.versions("/main/demo/leaf")
    assert (sim.greetings(), new["ca"]) == ([new["certificate"]], ca["certificate"])
    assert sim.stored_among(*(each["private_key"].splitlines()[1] for each in (ca, new, old))) == []
    assert [(each.name, each.ca) for each in sim.director.certificates("demo")] == [("ca", None), ("leaf", "ca")]


def test_a_password_that_failed_halfway_reaches_the_consumer_of_a_link_without_a_third_version(sim, server):
    provider, consumer = linked("((password))")
    sim.director.deploy(provider | {"variables": [PASSWORD]})
    sim.director.deploy(consumer)
    sim.configure(fail=[{"method": "start", "instance": "db/0", "times": 1}])
    with pytest.raises(DirectorError):
        sim.director.rotate("provider", "password")
    assert sim.stored_among(*server.versions("/main/provider/password")) == []

    sim.director.rotate("provider", "password")

    new, _ = server.versions("/main/provider/password")
    assert sim.greetings() == [new]


def test_a_config_server_cannot_be_enabled_in_the_middle_of_a_cas_rotation(sim, server):
    sim.use(None)
    sim.director.deploy(greeter("((leaf.ca))", [CA, LEAF]))
    sim.director.rotate("demo", "ca", one_phase=True)

    with pytest.raises(DirectorError, match="rotation of 'ca' is unfinished"):
        sim.use(server)


def test_a_config_server_is_not_disabled_if_a_deploy_has_come_to_use_it_during_the_question(sim):
    document = greeter("((password))", [PASSWORD])

    with pytest.raises(DirectorError, match="keeps the variables of: demo"):
        sim.director.update_settings({}, confirm=lambda update: sim.director.deploy(document))

    assert sim.director.plan(document).is_empty


def test_a_deploy_is_refused_if_its_config_server_was_disabled_during_the_question(sim, server):
    with (
        sim.another(Operator(confirm=lambda plan: sim.use(None) or True)) as director,
        pytest.raises(DirectorError, match="where variables are kept"),
    ):
        director.deploy(greeter("((password))", [PASSWORD]))

    assert sim.director.deployments() == []
