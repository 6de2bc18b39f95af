import os
from pathlib import Path

from tests.support.container_vms import needs_containers
from tests.support.local_vms import script

pytestmark = needs_containers


def test_a_hook_sees_nothing_of_the_host(containers, tmp_path, monkeypatch):
    monkeypatch.setenv("OPERATORS_TOKEN", "hunter2")
    (tmp_path / "operators-file").write_text("hunter2")
    vm = containers.vm()
    hook = """
    find / -xdev -name operators-file; find /var/vcap/bosh/cloud/blobs /var/vcap/bosh/cloud/devices -name vm.json
    cat /proc/[0-9]*/environ | grep -ac hunter2
    grep -la 'p[y]test' /proc/[0-9]*/cmdline
    command -v shutdown reboot systemctl
    umount /proc/sys/kernel/core_pattern  # A plain file stands in for it.
    test -w /proc/sysrq-trigger -o -w /proc/sys/kernel/core_pattern -o -w /sys/fs/cgroup/cgroup.procs; echo $?
    awk '{ print $2 }' /proc/self/uid_map"""
    vm.apply({"app/monit": "", "app/bin/run": script(hook)})

    secrets, may_write, root_on_host = vm.send("run_errand", "app")["stdout"].split()

    assert (secrets, may_write) == ("0", "1")
    assert root_on_host != "0"
    assert Path(f"/proc/{vm.processes()[0].pid}").stat().st_uid not in (0, os.geteuid())


def test_what_one_vm_changes_no_other_sees(containers):
    first = containers.vm()
    first.sh("useradd guest; echo changed >/etc/issue; hostname renamed; sysctl -w kernel.shmmax=12345")
    first.sh("mount -o remount,rw,bind /var/vcap/bosh/cloud/image; touch /var/vcap/bosh/cloud/image/x", status=1)
    second = containers.vm()
    assert second.sh("hostname").strip() == second.agent_id
    second.sh("id guest || grep changed /etc/issue || sysctl kernel.shmmax | grep -w 12345", status=1)


def test_a_reboot_keeps_a_vms_files_and_a_disk_keeps_its_owners(containers):
    first, disk = containers.vm(), containers.disk()
    first.attach(disk)
    first.sh("echo kept >/etc/note; install -d -o vcap -g vcap -m 700 /var/vcap/store/mine")
    containers.call("reboot_vm", first.cid)
    assert first.sh("cat /etc/note; mountpoint /var/vcap/store") == "kept\n/var/vcap/store is a mountpoint\n"
    containers.call("detach_disk", first.cid, disk)
    assert (first.sh("ls /var/vcap/store"), first.send("list_disk")) == ("", [])

    second, larger = containers.vm(), containers.disk()
    second.attach(disk)
    second.attach(larger)
    second.send("migrate_disk", disk, larger)
    assert second.send("list_disk") == [larger]
    assert second.sh("stat -c '%U %G %a' /var/vcap/store/mine") == "vcap vcap 700\n"
