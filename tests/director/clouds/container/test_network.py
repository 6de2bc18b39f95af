import os
import signal
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from director.clouds.base import AgentUnreachableError, CpiError
from director.system.host_port import Address
from tests.support.container_vms import ContainerHost, needs_containers, require_containers, switch_of
from tests.support.waiting import eventually

pytestmark = needs_containers

SERVER = """\
import socket
server = socket.create_server(("", 80), family=socket.AF_INET6, dualstack_ipv6=True)
open("/run/listening", "w")
while True:
    peer, address = server.accept()
    peer.sendall(address[0].removeprefix("::ffff:").encode())
    peer.close()
"""


def serve(vm):
    """Port 80 of every address tells each peer the address that it has come from."""
    vm.sh(f"python3 -c '{SERVER}' >/dev/null 2>&1 & until test -e /run/listening; do sleep 0.02; done")
    return vm


def seen_as(vm, address):
    return vm.sh(f"nc -w 5 {address} 80")


def subnet(ip, netmask, gateway, **more):
    return {"type": "manual", "ip": ip, "netmask": netmask, "gateway": gateway, **more}


def test_vms_on_several_private_ranges_bind_the_same_port_and_see_each_other(containers):
    first = serve(containers.vm({"default": subnet("192.168.7.2", "255.255.255.252", "192.168.7.1")}))
    second = containers.vm(
        {
            "back": subnet("172.20.0.9", "255.255.0.0", "172.20.0.1"),
            "default": subnet("10.0.0.9", "255.0.0.0", "10.0.0.1", default=["dns", "gateway"]),
            "public": {"type": "vip", "ip": "203.0.113.5"},
            "six": subnet("fd00::9", "ffff:ffff:ffff:ffff::", "fd00::1"),
        }
    )
    serve(second)
    third = containers.vm({"default": {"type": "dynamic"}, "six": subnet("fd01::9", "ffff:ffff::", "fd01::1")})

    assert seen_as(second, first.ip) == "10.0.0.9"
    assert {seen_as(first, address) for address in ("10.0.0.9", "172.20.0.9", "203.0.113.5")} == {first.ip}
    assert (seen_as(third, first.ip), seen_as(third, "fd00::9")) == (third.ip, "fd01::9")
    assert "10.0.0.9/8" in second.sh("ip address show eth0")
    with containers.cloud.connect(second.cid, "172.20.0.9", 80) as connection:
        assert connection.recv(100) == b"172.20.0.9"
    with pytest.raises(ConnectionRefusedError):
        containers.cloud.connect(second.cid, "172.20.0.9", 81)


def test_peers_reach_a_recreated_vm_at_once(containers):
    peer, old = containers.vm(), serve(containers.vm())
    assert seen_as(peer, old.ip) == peer.ip
    containers.call("delete_vm", old.cid)
    new = serve(containers.vm(containers.network(old.ip)))
    assert peer.sh(f"nc -w 1 {new.ip} 80") == peer.ip


@pytest.mark.parametrize("address", ["127.10.1.10", "0.0.0.0", "224.0.0.5", "example.com"])
def test_an_address_that_no_container_can_have_is_refused(containers, address):
    with pytest.raises(CpiError, match=address):
        containers.vm({"default": {"ip": address}})
    assert not containers.root.exists()


def test_when_the_switch_dies_every_vm_powers_off_and_can_be_booted_again(containers):
    first, second = containers.vm(), containers.vm()
    os.kill(switch_of(containers.state), signal.SIGKILL)
    eventually(lambda: not first.processes() and not second.processes())
    with pytest.raises(AgentUnreachableError):
        first.send("ping")
    for vm in (first, second):
        containers.call("reboot_vm", vm.cid)
    assert seen_as(first, serve(second).ip) == first.ip


def test_the_switch_ends_with_the_last_vm(containers):
    first, second = containers.vm(), containers.vm()
    containers.call("delete_vm", first.cid)
    assert switch_of(containers.state)
    containers.call("delete_vm", second.cid)
    assert switch_of(containers.state) is None


def test_of_the_hosts_loopback_a_vm_reaches_only_the_port_for_signals(tmp_path):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nheard " + body)

    require_containers()
    with HTTPServer(("127.0.0.1", 0), Handler) as signals, HTTPServer(("127.0.0.1", 0), Handler) as other:
        threading.Thread(target=signals.handle_request, daemon=True).start()
        host = ContainerHost(tmp_path, Address(*signals.server_address))
        try:
            vm = host.vm()
            assert vm.sh(f"curl -s -d ready 127.0.0.1:{signals.server_port}") == "heard ready"
            vm.sh(f"nc -z -w 2 127.0.0.1 {other.server_port} || nc -z -w 2 10.9.0.1 {other.server_port}", status=1)
        finally:
            host.close()
