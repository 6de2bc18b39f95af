"""A deployment's whole life through a CPI executable, over NATS with mutual TLS."""

import base64
import json
import random

import pytest

from planners.errors import DirectorError
from tests.support.cpi_clouds import cloud_config, cpi_rig, group, manifest
from tests.support.environment import require_shared
from tests.support.tarballs import files_in


@pytest.fixture(params=["own", "bosh-agent"])
def agent(request):
    return request.param


@pytest.fixture
def rig(tmp_path, agent):
    with cpi_rig(tmp_path, agent) as rig:
        yield rig


def demo(text="one", disk=64):
    app = group("app", ["app", "plain"], text, persistent_disk=disk)
    return manifest(app, group("check", ["check"], lifecycle="errand"))


def job_logs(rig):
    with rig.director() as director:
        director.logs("demo", rig.folder / "logs.tgz", "app/0")
    return files_in((rig.folder / "logs.tgz").read_bytes())


def test_a_deployment_is_compiled_deployed_updated_migrated_recreated_and_deleted(rig, agent):
    cloud = rig.cloud
    with rig.director() as director:
        rig.prepare(director)

        task = director.deploy(demo()).task
        assert [line.split()[2] for line in director.task_output(task, "cpi") if line[0] != " "].count("info,") == 1
        (first,) = (i for i in director.instances("demo", ask_agents=True) if i.vm_cid)
        root = cloud.root_of(first.vm_cid)
        assert cloud.vms() == [first.vm_cid]
        assert first.process_state == "running"
        assert (root / "packages/tool/words").read_text() == "compiled\ntwice\n"
        assert (root / "jobs/plain/config/text").read_text() == "one"

        director.deploy(demo("two"))
        assert (root / "jobs/plain/config/text").read_text() == "two"

        (cloud.folder / first.disk_cid / "data/row").write_text("kept")
        director.deploy(demo("two", disk=128))
        (migrated,) = (i for i in director.instances("demo") if i.vm_cid)
        assert (migrated.vm_cid, migrated.disk_mb) == (first.vm_cid, 128)
        assert [device.name for device in (cloud.folder / first.vm_cid / "devices").iterdir()] == [migrated.disk_cid]
        if agent == "own":
            assert (root / "store/row").read_text() == "kept"
        else:  # The dummy platform only notes what it would have copied.
            noted = json.loads((root / "bosh/disk_migrations.json").read_text())
            assert noted == [{"FromDiskCid": first.disk_cid, "ToDiskCid": migrated.disk_cid}]

        (result,) = director.run_errand("demo", "check")
        assert (result.exit_code, result.stdout, result.stderr) == (3, "checked\n", "warned\n")
        assert files_in(result.logs.read_bytes())["check/notes.log"] == b"noted\n"
        assert cloud.vms() == [first.vm_cid]

        assert b"started with compiled twice" in job_logs(rig)["app/pre-start.stdout.log"]

        director.recreate("demo", "app")
        (recreated,) = (i for i in director.instances("demo", ask_agents=True) if i.vm_cid)
        assert cloud.vms() == [recreated.vm_cid] != [first.vm_cid]
        assert (recreated.disk_cid, recreated.process_state) == (migrated.disk_cid, "running")
        assert (cloud.root_of(recreated.vm_cid) / "jobs/plain/config/text").read_text() == "two"

        users = (rig.state / "nats/nats-server.conf").read_text()
        assert recreated.agent_id in users
        assert first.agent_id not in users
        assert ".bootstrap.agent" not in users

        director.delete_deployment("demo")

    assert cloud.vms() == []
    assert (cloud.folder / migrated.disk_cid).exists()
    assert recreated.agent_id not in (rig.state / "nats/nats-server.conf").read_text()
    assert not list((rig.state / "blobs/.agents").iterdir())
    assert not any(b"PRIVATE KEY" in path.read_bytes() for path in (rig.state / "tasks").glob("*/*"))


@pytest.mark.parametrize("agent", ["bosh-agent"])
def test_the_bootstrap_certificate_is_replaced_without_waiting_out_a_lost_message(rig):
    """BOSH's agent restarts to take the new one. Were a poll waited for in full, this would never end."""
    with rig.director(agent_timeout=3600) as director:
        rig.prepare(director)
        director.deploy(manifest(group("app")))
        (instance,) = director.instances("demo", ask_agents=True)

    assert instance.process_state == "running"
    assert ".bootstrap.agent" not in (rig.state / "nats/nats-server.conf").read_text()


@pytest.mark.parametrize("agent", ["bosh-agent"])
def test_an_agents_error_is_passed_on_without_its_preamble(rig):
    with rig.director() as director:
        rig.prepare(director)
        (rig.folder / "release/packages/base/packaging").write_text("echo no compiler >&2; exit 2\n")
        director.upload_release(rig.folder / "release")

        with pytest.raises(DirectorError, match=r"compile_package failed: Compiling package base: .*no compiler"):
            director.deploy(manifest(group("app", ["app"])))

    assert rig.cloud.vms() == []


def test_a_failed_hook_shows_the_end_of_what_it_printed_once(rig):
    with rig.director() as director:
        rig.prepare(director)
        hook = "#!/bin/sh\necho looking for a licence; echo none was found >&2; exit 2\n"
        (rig.folder / "release/jobs/app/templates/pre-start.j2").write_text(hook)
        (rig.folder / "release/jobs/app/spec").write_text("name: app\ntemplates: {pre-start.j2: bin/pre-start}\n")
        director.upload_release(rig.folder / "release")

        with pytest.raises(DirectorError, match="director -d demo logs app/0") as raised:
            director.deploy(manifest(group("app", ["app", "plain"])))

    assert [str(raised.value).count(text) for text in ("looking for a licence", "none was found")] == [1, 1]


def shape(value, depth=4):
    if isinstance(value, dict) and depth:
        return {key: shape(item, depth - 1) for key, item in value.items() if key != "cloud_properties"}
    return type(value).__name__


@pytest.mark.parametrize("agent", ["own"])
def test_the_cpis_requests_have_the_shapes_of_those_recorded_from_bosh(rig):
    recording = map(json.loads, require_shared("protocols/cpi.jsonl").read_text().splitlines())
    recorded = {call["request"]["method"]: call["request"] for call in reversed(list(recording))}
    config = cloud_config()
    config["networks"][0]["subnets"][0]["dns"] = ["127.60.0.254"]
    with rig.director() as director:
        rig.prepare(director)
        director.update_cloud_config(config)
        director.deploy(manifest(group("app", persistent_disk=8)))
        director.scan("demo")
        director.stop("demo", hard=True)
        director.delete_deployment("demo")
        director.clean_up(all=True)
    sent = {request["method"]: request for request in rig.cloud.requests()}

    def outline(request):
        has_properties = {"create_stemcell": 1, "create_disk": 1, "create_vm": 2}.get(request["method"])
        arguments = [
            shape(argument, 0 if n == has_properties else 2) for n, argument in enumerate(request["arguments"])
        ]
        return shape(request), arguments

    assert recorded.keys() - sent.keys() == {"has_vm"}
    assert {method: outline(request) for method, request in sent.items()} == {m: outline(recorded[m]) for m in sent}


def test_an_old_stemcell_gets_its_packages_and_gives_its_logs_through_dav(rig):
    with rig.director() as director:
        rig.prepare(director, stemcell_api_version=2)
        director.deploy(manifest(group("app", ["app"])))
        (instance,) = director.instances("demo")

    assert "https://" not in (rig.cloud.root_of(instance.vm_cid) / "bosh/spec.json").read_text()
    assert b"started with compiled twice" in job_logs(rig)["app/pre-start.stdout.log"]


@pytest.mark.parametrize("agent", ["own"])
def test_an_agent_too_old_for_new_certificates_blobs_in_messages_and_disk_hints_is_deployed_to(rig):
    rig.cloud.configure(old_agent=True)
    with rig.director() as director:
        rig.prepare(director, stemcell_api_version=2)
        director.deploy(manifest(group("app", persistent_disk=8)))
        (instance,) = director.instances("demo", ask_agents=True)

    assert instance.process_state == "running"
    assert (rig.cloud.root_of(instance.vm_cid) / "jobs/plain/config/text").read_text() == "one"
    assert f"{instance.agent_id}.bootstrap" in (rig.state / "nats/nats-server.conf").read_text()


def test_templates_too_large_for_a_message_arrive_through_dav_and_are_not_kept(rig):
    text = base64.b64encode(random.Random(1).randbytes(1_100_000)).decode()
    with rig.director() as director:
        rig.prepare(director)
        director.deploy(manifest(group("app", text=text)))
        (instance,) = director.instances("demo")

    assert (rig.cloud.root_of(instance.vm_cid) / "jobs/plain/config/text").read_text() == text
    assert [path.name for path in (rig.state / "blobs/.agents" / instance.agent_id).rglob("*")] == ["held"]
