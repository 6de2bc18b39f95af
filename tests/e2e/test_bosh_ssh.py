"""Container VMs behind `director serve`: SSH through its gateway, trusted certificates, ARP entries and exports."""

import shlex
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from director import Director, Operator, Options
from director.clouds.container import user_namespace
from director.credentials.certificates import Subject, issue
from director.operations.vm_access.ssh_accounts import IDLE_SECONDS, remove_expired
from director.workspace import Workspace
from tests.support.bosh_cli import Bosh
from tests.support.command_line import Command
from tests.support.container_vms import needs_containers, require_containers
from tests.support.environment import require_program
from tests.support.serving import Server, release_tarball, serving
from tests.support.sim_director import group, manifest
from tests.support.tarballs import files_in
from tests.support.waiting import eventually

pytestmark = needs_containers
MANIFEST = manifest(group("web", 2))


@dataclass
class Site:
    folder: Path
    director: Director
    server: Server

    def sh(self, instance, command):
        return subprocess.check_output(self.director.ssh_command("demo", instance, command), text=True, input="")

    def accounts(self, instance="web/0"):
        return [name for name in self.sh(instance, "cut -d: -f1 /etc/passwd").split() if name.startswith("bosh_")]

    def post_ssh(self, command, ids, **params):
        body = {"command": command, "target": {"job": "web", "ids": ids}, "params": params}
        return self.server.admin.follow(self.server.admin.post("/deployments/demo/ssh", json=body)).results[0]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    require_containers()
    require_program("ssh")
    command = Command(folder := tmp_path_factory.mktemp("ssh"), "--cloud", "container")
    job = {"templates": {"file": "text"}, "packages": ["tool"]}
    (folder / "app.tgz").write_bytes(release_tarball("app", "1", {"node": job}, {"tool": []}))
    with Director(command.state, cloud="container") as director:
        try:
            director.upload_release(folder / "app.tgz")
            director.deploy(MANIFEST)
            with serving(command, "--silence", "86400") as server:
                yield Site(folder, director, server)
                server.daemon.process.terminate()
                assert server.daemon.process.wait(60) == 0
        finally:
            director.delete_deployment("demo", force=True, skip_drain=True)
    user_namespace.remove(command.state / "container")


def openssh(folder, reply, user, command, **changes):
    """Logs in as the bosh CLI does, with the key in `folder`."""
    reply = reply | changes
    (folder / "known").write_text(f"{reply['ip']} {reply['host_public_key']}\n")
    gateway = ["-F", "none", "-W", "%h:%p", "-l", reply["gateway_user"], reply["gateway_host"]]
    gateway += ["-oBatchMode=yes", "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null"]
    options = [f"-oProxyCommand=ssh {shlex.join(gateway)}", f"-oUserKnownHostsFile={folder / 'known'}"]
    options += ["-oBatchMode=yes", "-oStrictHostKeyChecking=yes", "-oIdentitiesOnly=yes", "-i", folder / "key"]
    arguments = ["ssh", "-F", "none", *options, "-l", user, reply["ip"], command]
    return subprocess.run(arguments, input="", capture_output=True, text=True, timeout=60)


def test_a_ticket_and_a_key_open_one_vm_until_the_account_expires(site, tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    key = (tmp_path / "key.pub").read_text()
    [first] = site.post_ssh("setup", ["0"], user="bosh_first", public_key=key)
    [second] = site.post_ssh("setup", ["1"], user="bosh_second", public_key=key)

    done = openssh(tmp_path, first, "bosh_first", "id -un; sudo id -un; exit 7")

    assert (done.returncode, done.stdout) == (7, "bosh_first\nroot\n"), done.stderr
    assert first["host_public_key"] != second["host_public_key"]
    assert openssh(tmp_path, first, "bosh_first", "true", gateway_user="other").returncode == 255
    assert openssh(tmp_path, second, "bosh_second", "true", gateway_user=first["gateway_user"]).returncode == 255
    assert openssh(tmp_path, second, "bosh_second", "true").returncode == 0

    site.post_ssh("cleanup", ["1"], user_regex="^bosh_second")
    workspace = Workspace(site.folder / ".director", None, None, Options())
    remove_expired(workspace, Operator(name="director"), time.time())
    assert (site.accounts("web/0"), site.accounts("web/1")) == (["bosh_first"], [])
    remove_expired(workspace, Operator(name="director"), time.time() + IDLE_SECONDS)
    assert (site.accounts(), workspace.store.ssh_accounts.all()) == ([], [])
    assert "Permission denied" in openssh(tmp_path, first, "bosh_first", "true").stderr
    events = [e for e in site.director.events().values() if e.context and e.context.get("user") == "bosh_first"]
    assert [(event.action, event.user) for event in events] == [("cleanup ssh", "director"), ("setup ssh", "admin")]
    workspace.close()


def test_the_bosh_cli_runs_commands_copies_files_and_follows_logs(site, tmp_path):
    bosh = Bosh(site.server, tmp_path)
    bosh.environment["BOSH_DEPLOYMENT"] = "demo"
    (tmp_path / "sent").write_bytes(data := bytes(range(256)) * 20_000)
    site.sh("web/1", "seq 5 | sed s/^/line-/ > /var/vcap/sys/log/node/node.log")

    output = bosh("ssh", "-c", "echo I am $(sudo cat /var/vcap/instance/id)")
    bosh("scp", "sent", "web/0:/tmp/copy")
    bosh("scp", "web/0:/tmp/copy", "received")
    last = bosh("logs", "web/1", "--num", "2")

    assert all(f"I am {instance.id}" in output for instance in site.director.instances("demo"))
    assert (tmp_path / "received").read_bytes() == data
    assert ("line-3" in last, "line-4" in last, "line-5" in last) == (False, True, True)
    with (tmp_path / "followed").open("w") as followed:
        command = [bosh.program, "--tty", "logs", "web/1", "--follow"]
        follower = subprocess.Popen(command, env=bosh.environment, stdin=subprocess.DEVNULL, stdout=followed)
    try:
        eventually(lambda: "line-5" in (tmp_path / "followed").read_text())
        site.sh("web/1", "echo later >> /var/vcap/sys/log/node/node.log")
        eventually(lambda: "later" in (tmp_path / "followed").read_text())
    finally:
        follower.send_signal(signal.SIGINT)
        follower.wait(60)
    eventually(lambda: site.accounts("web/0") == site.accounts("web/1") == [])
    assert "setup ssh" in bosh("events")


def test_the_bosh_cli_reads_an_export_and_a_clean_up_removes_it(site, tmp_path):
    bosh, [stemcell] = Bosh(site.server, tmp_path), site.director.stemcells()
    platform = f"{stemcell.os}/{stemcell.version}"

    bosh("-d", "demo", "export-release", "app/1", platform)

    [export] = tmp_path.glob("app-1-*.tgz")
    listed = bosh("inspect-local-release", export)
    assert all(text in listed for text in ("node/", "tool/", stemcell.version))
    assert "built" in files_in(files_in(export.read_bytes())["compiled_packages/tool.tgz"])
    [(_, blob)] = site.director.clean_up(dry_run=True).exports
    assert "Deleting exported releases" in bosh("-n", "clean-up")
    assert site.server.admin.get(f"/resources/{blob}").status_code == 404


def test_vms_trust_the_certificates_of_the_settings_and_forget_their_neighbours(site):
    authority = issue(Subject("our own CA"), None, is_ca=True, days=1).certificate_pem
    verify = f"openssl verify <<< '{authority}' >/dev/null 2>&1 && echo trusted || echo unknown"
    assert site.sh("web/0", verify) == "unknown\n"
    assert next(iter(site.director.events(limit=1).values())).action == "setup ssh"
    neighbour = site.director.instances("demo")[1].ips["default"]
    site.sh("web/0", f"ip neighbour replace {neighbour} lladdr 02:00:00:00:00:01 dev eth0 nud stale")

    site.director.update_settings({"trusted_certs": authority, "flush_arp": True})
    site.director.recreate("demo", "web/1")

    assert site.sh("web/0", verify) == site.sh("web/1", verify) == "trusted\n"
    assert "02:00:00:00:00:01" not in site.sh("web/0", "ip neighbour")
    site.director.update_settings({})
    site.director.deploy(MANIFEST)
    assert site.sh("web/0", verify) == "unknown\n"
