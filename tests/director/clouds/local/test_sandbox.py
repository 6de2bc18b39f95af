"""What a sandboxed VM can see and do. Everything that it tries to reach is the test's own."""

import os
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from director.clouds.base import CpiError
from director.clouds.local import sandbox
from tests.support.environment import ROOT
from tests.support.local_vms import SLEEPER, is_alive, refuse_bubblewrap, script, sleeper_job
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def mode():
    return "sandboxed"


def seen_by_each_kind_of_script(vm, body):
    """The output of `body` as a packaging script, a hook, a job, an errand and under `ssh`, which must agree."""
    body = f"({body}) > /var/vcap/seen-$kind 2> /dev/null"
    vm.compile("app", {"packaging": f"kind=packaging; {body}; true"})
    templates = {f"app/bin/{kind}": script(f"kind={kind}; {body}; true") for kind in ("pre-start", "run")}
    assert vm.start(sleeper_job(**templates, **{"app/bin/ctl": script(f"kind=job; {body}; {SLEEPER}")})) == "running"
    vm.send("run_script", "pre-start", {})
    vm.send("run_errand", "app")
    vm.shell(f"kind=ssh; {body}")
    outputs = {(vm.vcap / f"seen-{kind}").read_text() for kind in ("packaging", "pre-start", "job", "run", "ssh")}
    assert len(outputs) == 1, outputs
    return outputs.pop()


def existing(paths):
    return f'for path in {shlex.join(map(str, paths))}; do [ ! -e "$path" ] || echo "$path"; done'


def test_scripts_see_nothing_of_the_state_the_home_or_other_vms(host, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    home.mkdir()
    other, others_disk, vm = host.vm(), host.disk(value="42"), host.vm()
    other.attach(others_disk)
    (key := host.root.parent / "key").write_text("secret")
    hidden = [key, home, host.blobs.root, other.folder, host.root / "disks" / others_disk, vm.folder / "vm.json"]
    hidden += [vm.folder / "agent.sock", ROOT / "README.md", ROOT / ".git", "/etc/shadow", "/var/lib", "/var/log"]
    with socket.socket(socket.AF_UNIX) as service:
        service.bind(str(tmp_path / "s"))
        body = existing([*hidden, tmp_path / "s", "/usr/bin/env"]) + "; ls -A /run"
        assert seen_by_each_kind_of_script(vm, body) == "/usr/bin/env\n"


def test_scripts_have_no_capabilities_and_see_no_process_or_variable_of_the_operator(host, tmp_path, monkeypatch):
    for name in ("HOME", "USER", "LOGNAME", "TOKEN"):
        monkeypatch.setenv(name, "/the-operators")
    monkeypatch.setenv("PATH", f"/the-operators/bin:{os.environ['PATH']}")
    with subprocess.Popen(["cat", "-", "the-operators"], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        body = "grep -E '^(Cap(Eff|Prm|Bnd)|NoNewPrivs)' /proc/self/status | cut -f 2; id -un;"
        body += f"kill -0 {process.pid} && echo reached;"
        body += "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | grep -ac 'the-[o]perators'"
        assert seen_by_each_kind_of_script(host.vm(), body).split() == [*["0" * 16] * 3, "1", "vcap", "0"]


def test_only_the_vms_own_folders_are_writable(host):
    vm = host.vm()
    shared = [
        "/",
        "/etc",
        "/etc/passwd",
        "/usr/bin",
        ROOT / "director",
        vm.folder / "devices",
        "/proc/sys/vm/swappiness",
    ]
    body = f'for path in {shlex.join(map(str, shared))} /tmp "$HOME" /var/vcap; do [ ! -w "$path" ] || echo $path; done'
    assert vm.shell(body).stdout.split() == ["/tmp", "/home/vcap", "/var/vcap"]


def test_the_hosts_power_commands_cannot_be_run(host, tmp_path, monkeypatch):
    """Only stand-ins are run, by their full paths. Of the real ones it is only asked whether they are programs."""
    (system := tmp_path / "system").mkdir()
    for name in ("systemctl", "reboot", "harmless"):
        (system / name).write_text(script(f"echo {name} ran"))
        (system / name).chmod(0o755)
    (system / "shutdown").symlink_to("systemctl")
    monkeypatch.setattr(sandbox, "_SYSTEM_FOLDERS", (*sandbox._SYSTEM_FOLDERS, str(system)))
    monkeypatch.setenv("PATH", f"{system}:{os.environ['PATH']}")
    vm = host.vm()
    assert seen_by_each_kind_of_script(vm, f'for program in "{system}"/*; do "$program"; done') == "harmless ran\n"
    assert vm.shell("find -L /sbin/{shutdown,reboot,halt,poweroff} /bin/systemctl -type f").stdout == ""


def test_a_state_and_a_home_inside_a_system_folder_are_hidden_too(host, tmp_path, monkeypatch):
    monkeypatch.setattr(sandbox, "_SYSTEM_FOLDERS", (*sandbox._SYSTEM_FOLDERS, str(tmp_path)))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    paths = [tmp_path / "home/key", host.root.parent / "key", tmp_path / "public"]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert host.vm().shell(existing(paths)).stdout == f"{tmp_path}/public\n"


def test_a_disk_is_visible_exactly_while_it_is_attached(host):
    vm, disk = host.vm(), host.disk(value="42")
    read = f"cat {shlex.quote(str(host.root / 'disks' / disk / 'data/value'))}"
    for reboots in (False, True):
        assert vm.shell(read).stdout == ""
        vm.attach(disk)
        vm.attach(disk)
        if reboots:
            host.call("reboot_vm", vm.cid)
        assert vm.shell(f"{read} store/value").stdout == "4242"
        host.call("detach_disk", vm.cid, disk)
    assert (vm.shell(read).stdout, host.on_disk(disk)) == ("", {"value": "42"})


def test_the_host_follows_no_symlink_that_a_vm_has_made(host, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    vm, disk = host.vm(), host.disk()
    vm.attach(disk)
    for link in ("bosh/log/agent.log", "store/../.metadata.json.partial"):
        assert vm.shell(f"ln -sf {outside}/file {link}").returncode == 0
    host.call("set_disk_metadata", disk, {"deployment": "demo"})
    with pytest.raises(CpiError, match="did not start"):
        host.call("reboot_vm", vm.cid)
    assert list(outside.iterdir()) == []


def test_a_daemon_that_outlives_the_agent_goes_with_the_vm(host):
    vm = host.vm()
    vm.shell("env -i setsid sleep 600 > /dev/null 2>&1 &")
    namespace = Path(f"/proc/{vm.processes()[0].pid}/ns/pid").readlink()
    vm.lose_power()
    left = [int(link.parts[2]) for link in Path("/proc").glob("[0-9]*/ns/pid") if target_of(link) == namespace]
    assert sum(map(is_alive, left)) == 2
    host.call("delete_vm", vm.cid)
    assert not any(map(is_alive, left))


def target_of(link):
    try:
        return link.readlink()
    except OSError:
        return None


def test_a_vm_whose_folder_is_removed_by_hand_ends_itself(host):
    vm = host.vm()
    vm.start(sleeper_job())
    shutil.rmtree(vm.folder)
    assert eventually(lambda: not vm.processes())


def test_a_sandboxed_vm_never_boots_without_its_sandbox(host, tmp_path, monkeypatch):
    vm = host.vm()
    vm.start(sleeper_job())
    refuse_bubblewrap(tmp_path / "bin", monkeypatch)
    with pytest.raises(CpiError, match=r"does not boot without one: .*No permissions"):
        host.call("reboot_vm", vm.cid)
    assert vm.processes() == []
