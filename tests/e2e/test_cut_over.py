"""Agents that were started with BOSH's settings and certificates come over to the director that imports BOSH."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import yaml

from director.clouds.cpi.nats.rpc import AgentRpc
from director.operations.importing.cut_over import may_go_back
from director.operations.repair import resurrection
from director.options import Operator
from planners.errors import DirectorError
from tests.support.bosh_vms import BoshVms
from tests.support.command_line import Command
from tests.support.cpi_clouds import cpi_rig
from tests.support.environment import require_program, require_shared


def import_command(state, *more):
    sources = ["--from", state / "director.sql.gz", "--blobstore", state / "blobstore.tgz"]
    return ["import-bosh", *sources, "--settings", state / "settings.json", *more]


@pytest.mark.timeout(600)
@pytest.mark.parametrize("agent", ["own", "bosh-agent"])
def test_the_agents_answer_and_are_updated_and_recreated(tmp_path, agent):
    require_program("ruby")
    state = require_shared("bosh-states/simple")
    cloud = json.loads((state / "cloud.json").read_text())
    with cpi_rig(tmp_path, agent) as rig:
        vms = BoshVms(rig, cloud)
        vms.start()
        value = {"certificate": vms.ca.certificate_pem, "private_key": vms.ca.private_key_pem}
        (tmp_path / "creds.yml").write_text(yaml.safe_dump({"admin_password": "x", "nats_ca": value}))
        Command(tmp_path, *rig.flags())(*import_command(state, "--nats-ca", "creds.yml"))

        with rig.director() as director, rig.workspace() as workspace:
            before = {each.name: each for each in director.instances("simple", ask_agents=True)}
            assert {each.process_state for each in before.values()} == {"running"}
            assert not resurrection.is_on(workspace.store)
            resurrection.switch(workspace, Operator(), on=True)
            assert resurrection.is_on(workspace.store)
            manifest = yaml.safe_load((state / "manifests/simple.yml").read_text())
            assert director.plan(manifest, refresh=True).is_empty
            assert director.scan() == []
            assert len(workspace.store.bosh_agents.all()) == 5  # So far BOSH could take them back as they are.

            manifest["instance_groups"][0]["jobs"][0]["properties"]["port"] = 6000
            manifest["update"] |= {"canary_watch_time": "0-60000", "update_watch_time": "0-60000"}
            director.deploy(manifest)

            db = before["db/0"]
            assert "6000" in "".join(p.read_text() for p in rig.cloud.root_of(db.vm_cid).glob("jobs/db/config/*"))
            assert (rig.cloud.root_of(db.vm_cid) / "packages/store/VERSION").exists()
            assert rig.cloud.vms() == sorted(vm["cid"] for vm in cloud["vms"])

            director.recreate("simple", "worker/0")

            after = {each.name: each for each in director.instances("simple", ask_agents=True)}
            assert {name for name in after if after[name].vm_cid != before[name].vm_cid} == {"worker/0"}
            assert after["worker/0"].disk_cid == before["worker/0"].disk_cid
            # Each has fetched DNS records by now, so none depends on BOSH's CA any longer, and nor does NATS.
            assert workspace.store.bosh_agents.all() == {}
            assert vms.ca.certificate_pem not in (rig.state / "nats/ca.pem").read_text()
            rig.kill_nats_server()
            assert {each.process_state for each in director.instances("simple", ask_agents=True)} == {"running"}


@pytest.mark.timeout(300)
@pytest.mark.parametrize("agent", ["own", "bosh-agent"])
def test_an_agent_is_handed_over_once_and_before_its_jobs_stop(tmp_path, agent, monkeypatch):
    """It is on its bootstrap certificate and has lost a named disk, and all the other VMs are dead."""
    require_program("ruby")
    state = require_shared("bosh-states/simple")
    cloud = json.loads((state / "cloud.json").read_text())
    living = cloud["vms"][0]["agent_id"]
    with cpi_rig(tmp_path, agent) as rig, ExitStack() as stack:
        vms = BoshVms(rig, cloud | {"vms": cloud["vms"][:1]})
        vms.start(on_bootstrap=[living])
        (tmp_path / "ca.pem").write_text(vms.ca.private_key_pem + vms.ca.certificate_pem)
        Command(tmp_path, *rig.flags())(*import_command(state, "--nats-ca", "ca.pem"))
        store = stack.enter_context(rig.workspace()).store
        store.bosh_agents.add([(living, True, [{"name": "log", "cid": "disk-gone"}])])
        by_agent = {
            each.vm.agent_id: ("simple", each.name, each.vm) for each in store.deployments.get("simple").instances
        }
        alive, dead = by_agent.pop(living), by_agent.popitem()[1]
        one = stack.enter_context(rig.session())

        one.run(one.agent(*alive).wait_until_it_answers(120))
        with pytest.raises(DirectorError, match=r"did not answer ping: no answer within 0\.2 s"):
            one.run(one.agent(*dead).ask("sync_dns", "blob", "digest", 99, timeout=0.2))
        assert may_go_back(store)

        sent, request = [], AgentRpc.request
        monkeypatch.setattr(AgentRpc, "request", lambda *a, **k: sent.append(a[2]) or request(*a, **k))

        def stop(_):
            with rig.session() as session:
                session.run(session.agent(*alive).ask("stop"))

        with ThreadPoolExecutor() as runs:
            list(runs.map(stop, range(2)))

        assert [method for method in sent if method in ("update_settings", "stop")] == [
            "update_settings",
            "stop",
            "stop",
        ]
        assert living not in store.bosh_agents.all()
        assert not may_go_back(store)


def test_resurrection_cannot_be_switched_on_while_an_agent_is_silent(tmp_path):
    require_program("ruby")
    state = require_shared("bosh-states/simple")
    with cpi_rig(tmp_path) as rig:
        ca, cli = BoshVms(rig, {}).ca, Command(tmp_path, *rig.flags(), "--agent-timeout", "1")
        (tmp_path / "ca.pem").write_text(ca.private_key_pem + ca.certificate_pem)
        (tmp_path / "half.pem").write_text(ca.certificate_pem)

        assert "--nats-ca" in cli(*import_command(state), status=2).err
        assert "no certificate with its key" in cli(*import_command(state, "--nats-ca", "half.pem"), status=1).err
        assert not rig.state.exists()
        cli(*import_command(state, "--nats-ca", "ca.pem"))

        assert "it would rebuild simple/db/0, simple/db/1" in cli("update-resurrection", "on", status=1).err
        assert "nats.tls.bosh_ca" in cli("certificates").out
