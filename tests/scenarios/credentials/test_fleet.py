from tests.support.config_servers import credhub
from tests.support.fleets import behind, cloud_config
from tests.support.outside_director import PASSWORD, OutsideDirector, linked


def test_a_fleet_keeps_a_config_servers_values_and_stores_none(tmp_path, monkeypatch):
    with credhub() as server:
        sim = OutsideDirector(tmp_path, server, monkeypatch)
        provider, consumer = linked("((password))")
        sim.director.deploy(provider | {"variables": [PASSWORD]})
        sim.director.deploy(consumer)
        [password] = sim.greetings()
        assert sim.director.deploy_all() == []

        sim.director.update_cloud_config(cloud_config(default={"ram": 1}))
        assert behind(sim.director) == {"demo": ["config"], "provider": ["config"]}
        assert [result.plan.deployment for result in sim.director.deploy_all()] == ["provider", "demo"]

        assert (sim.greetings(), behind(sim.director), sim.director.deploy_all()) == ([password], {}, [])
        assert sim.stored_among(password) == []
