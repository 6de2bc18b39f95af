import asyncio
import os
import shutil
import subprocess
import sys
from ipaddress import ip_network

import pytest
import yaml

from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from director.system.installation import agent_packages
from director.vm_agent import unix_transport
from tests.support.local_vms import sleeper_job


def test_a_vm_needs_a_stemcell_that_exists(host):
    stemcell = host.call("create_stemcell", "image", {})
    assert host.call("has_vm", host.call("create_vm", "one", stemcell, {}, host.network(), [], {})[0])
    host.call("delete_stemcell", stemcell)
    assert "does not exist" in host.refusal("create_vm", "two", stemcell, {}, host.network(), [], {})


@pytest.mark.parametrize("address", ["10.0.0.5", "fd00::5", "0.0.0.0", "localhost"])
def test_an_address_outside_loopback_is_refused(host, address):
    message = host.refusal("create_vm", "agent", "built-in", {}, host.network(address), [], {})
    assert "use 127.x ranges" in message
    assert "--cloud sim" in message
    assert not host.root.exists()


def test_a_pid_that_now_belongs_to_a_stranger_is_never_signalled(host):
    vm = host.vm()
    vm.apply(sleeper_job())
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=vm.vcap) as stranger:
        for act in (vm.start, lambda: vm.send("stop"), vm.lose_power, lambda: host.call("delete_vm", vm.cid)):
            (vm.vcap / "sys/run/app/app.pid").write_text(str(stranger.pid))
            act()
            assert stranger.poll() is None


def test_an_agent_that_cannot_start_leaves_no_vm(host, monkeypatch):
    monkeypatch.setattr(sys, "executable", shutil.which("false"))
    assert "did not start" in host.refusal("create_vm", "agent", "built-in", {}, host.network(), [], {})
    assert host.call("find_vm", "agent") is None


def test_the_agent_imports_only_the_packages_that_its_vm_gets(tmp_path):
    for package in agent_packages():
        (tmp_path / package.name).symlink_to(package)

    subprocess.run([sys.executable, "-S", "-c", "import director.vm_agent.boot"], cwd=tmp_path, check=True)


def test_a_peer_that_is_another_user_gets_no_answer(tmp_path, monkeypatch):
    heard = []

    async def answer(request):
        heard.append(request)
        return {}

    async def converse():
        server = asyncio.create_task(unix_transport.serve(tmp_path, answer))
        await asyncio.sleep(0)
        await unix_transport.request(tmp_path, "from the owner")
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        with pytest.raises(ConnectionError):
            await unix_transport.request(tmp_path, "from another user")
        server.cancel()

    asyncio.run(converse())
    assert heard == ["from the owner"]


def test_the_default_cloud_config_has_a_loopback_subnet_for_each_zone():
    config = yaml.safe_load(DEFAULT_CLOUD_CONFIG)
    assert [network["name"] for network in config["networks"]] == ["default", "signalling"]
    for network in config["networks"]:
        assert [subnet["az"] for subnet in network["subnets"]] == [zone["name"] for zone in config["azs"]]
        assert all(ip_network(subnet["range"]).is_loopback for subnet in network["subnets"])
