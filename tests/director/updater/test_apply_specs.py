"""The order of the jobs that an agent is given, and the address that their templates see."""

import yaml

from director.clouds.sim.agent import AGENT_MESSAGES
from tests.support.sim_director import SimDirector, group, manifest, write_release


def with_jobs(*names):
    return manifest(group("app", jobs=[{"name": name, "release": "app"} for name in names]))


def test_jobs_are_applied_in_the_manifests_order_and_reordering_restarts_nothing(tmp_path, monkeypatch):
    sim, applied, apply = SimDirector(tmp_path), [], AGENT_MESSAGES["apply"]
    monkeypatch.setitem(AGENT_MESSAGES, "apply", lambda agent, spec: applied.append(spec) or apply(agent, spec))
    hashes = set()
    for order in (["web", "db", "node"], ["db", "node", "web"], ["node", "web", "db"]):
        assert sim.director.deploy(with_jobs(*order)).plan.is_empty is bool(hashes)
        sim.director.restart("demo", converge=False)

        assert [job["name"] for job in applied[-1]["job"]["templates"]] == order
        hashes.add(applied[-1]["configuration_hash"])
    assert len(hashes) == 1


def test_on_a_dynamic_network_a_template_gets_the_address_that_the_cloud_chose(tmp_path, monkeypatch):
    monkeypatch.setattr("director.clouds.sim.cpi._address", lambda network: "192.0.2.7")
    rendered = []
    monkeypatch.setattr("director.updater.jobs.job_archive_bytes", lambda jobs: rendered.append(jobs) or b"")
    sim = SimDirector(tmp_path)
    sim.director.upload_release(write_release(tmp_path / "newer", {"node": {"template": "{{ spec.address }}"}}))
    config = yaml.safe_load(sim.director.config("cloud").text)
    config["networks"].append({"name": "dhcp", "type": "dynamic", "subnets": [{"az": "z1"}]})
    sim.director.update_cloud_config(config)
    wanted = manifest(group("app", networks=[{"name": "dhcp"}]))

    sim.director.deploy(wanted)

    assert rendered[-1]["node"]["config/file"] == "192.0.2.7"
    assert sim.director.plan(wanted).is_empty
