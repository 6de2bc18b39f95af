"""What releases that were written for a stemcell rely on."""

import json
import resource
from pathlib import Path

import pytest

from tests.support.container_vms import needs_containers
from tests.support.local_vms import SLEEPER, check, script
from tests.support.waiting import eventually

pytestmark = needs_containers


def run_hook(vm, text):
    vm.apply({"app/monit": "", "app/bin/pre-start": text})
    vm.send("run_script", "pre-start", {})
    return vm.sh("cat /var/vcap/sys/log/app/pre-start.stdout.log").split()


def test_jobs_and_packages_are_links_into_the_ephemeral_disk(containers):
    vm = containers.vm()
    base = vm.compile("base", {"packaging": 'echo one >"$(readlink "$BOSH_INSTALL_TARGET")/text"'})
    packaging = 'ln -s /var/vcap/packages/base/text "$BOSH_INSTALL_TARGET/link"'
    top = vm.compile("top", {"packaging": packaging}, {"base": base})
    vm.apply({"app/monit": "", "app/config/a": "1", "old/monit": ""}, packages={"base": base, "top": top})

    package, job = vm.sh("readlink /var/vcap/packages/top /var/vcap/jobs/app").split()
    assert (Path(package).parent, Path(job).parent) == (
        Path("/var/vcap/data/packages/top"),
        Path("/var/vcap/data/jobs/app"),
    )
    assert vm.sh("chpst -u vcap cat /var/vcap/jobs/app/{packages/top/link,config/a}") == "one\n1"
    vm.sh("chpst -u nobody cat /var/vcap/jobs/app/config/a", status=1)

    vm.apply({"app/monit": "", "app/config/a": "2"}, packages={"base": base})
    kept = vm.sh("cd /var/vcap/data; cat jobs/*/*/config/a; echo '' jobs/* packages/* ../jobs/* ../packages/*").split()
    assert kept == ["2", "jobs/app", "packages/base", "../jobs/app", "../packages/base"]


def test_a_hook_that_tunes_the_hosts_kernel_goes_on_and_changes_nothing_there(containers):
    on_host = Path("/proc/sys/vm/swappiness")
    before = on_host.read_text()
    hook = f"""#!/bin/bash -e
        echo {int(before) + 1} >/proc/sys/vm/swappiness
        /sbin/sysctl -q -w kernel.panic=$(sysctl -n kernel.panic) net.core.somaxconn=1234
        cat /proc/sys/net/core/somaxconn
        /sbin/sysctl -q -w net.core.somaxconn=many || echo refused
    """
    assert run_hook(containers.vm(), hook) == ["1234", "refused"]
    assert on_host.read_text() == before


def test_stored_kernel_settings_are_back_after_a_reboot(containers):
    vm = containers.vm()
    vm.sh("echo net.core.somaxconn=1234 >/etc/sysctl.d/70-app.conf")
    containers.call("reboot_vm", vm.cid)
    assert vm.sh("sysctl -n net.core.somaxconn") == "1234\n"


@pytest.mark.parametrize("shell", ["/bin/sh -e", "/bin/bash -e"])
def test_a_script_that_asks_for_too_many_open_files_gets_the_most_there_are(containers, shell):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    hook = f'#!{shell}\nulimit -S -n 64; ulimit -n {most + 1}; ulimit -n; echo "$0"; false; echo too far\n'
    vm = containers.vm()
    vm.apply({"app/monit": "", "app/bin/run": hook})
    result = vm.send("run_errand", "app")
    assert (result["stdout"].split(), result["exit_code"]) == ([str(most), "/var/vcap/jobs/app/bin/run"], 1)


def test_a_daemon_that_drops_to_vcap_has_a_temporary_folder_and_not_roots_home(containers):
    vm = containers.vm()
    ctl = script(f'set -e; chpst -u vcap mktemp; test -z "$HOME$USER"; {SLEEPER}')
    assert vm.start({"app/monit": check("app"), "app/bin/ctl": ctl}) == "running"


def test_an_entry_without_a_process_is_started_once_and_again_when_its_file_goes(containers):
    vm = containers.vm()
    monit = """check file rules with path /run/rules
        start program "/var/vcap/jobs/app/bin/ctl start"
        stop program "/var/vcap/jobs/app/bin/ctl stop"
    """
    ctl = script('echo "$1" >>/run/calls; case $1 in start) touch /run/rules ;; stop) rm /run/rules ;; esac')
    job = {"app/monit": monit + check("app", "depends on rules", "daemon"), "app/bin/ctl": ctl}
    assert vm.start({**job, "app/bin/daemon": script(f"test -e /run/rules || exit; {SLEEPER}")}) == "running"
    assert "File 'rules' accessible" in " ".join(vm.sh("monit summary").split())

    vm.kill_agent()
    assert (vm.job_state(), vm.sh("cat /run/calls")) == ("running", "start\n")

    vm.sh("rm /run/rules")
    eventually(lambda: vm.job_state() == "running" and vm.sh("ls /run/rules", status=None))
    vm.send("stop")
    assert vm.sh("cat /run/calls").split() == ["start", "start", "stop"]


def test_a_package_compiles_against_the_libraries_of_a_stemcell(containers):
    source = "#include <curl/curl.h>\n#include <sys/capability.h>\nint main() { puts(curl_version()); cap_init(); }\n"
    packaging = 'set -e; cc main.c -lcurl -lcap -lxslt -lgcrypt -laio; ./a.out >"$BOSH_INSTALL_TARGET/version"'
    vm = containers.vm()
    package = vm.compile("client", {"main.c": source, "packaging": packaging})
    assert vm.files_of(package)["version"].startswith(b"libcurl/")


def test_a_vm_has_what_bosh_dns_needs(containers):
    vm = containers.vm()
    records = vm.host.blob(json.dumps({"version": 1, "records": [["10.9.9.9", "a.b.bosh"]]}).encode())
    vm.send("sync_dns", records["blobstore_id"], records["sha1"], 1)
    hook = """#!/bin/bash -e
        ip link add bosh-dns type dummy; ip link set bosh-dns up
        resolvectl dns bosh-dns 127.0.0.2; resolvectl default-route bosh-dns no
        echo nameserver 127.0.0.3 >/etc/resolvconf/resolv.conf.d/head; resolvconf -u
        cut -d' ' -f2 /etc/resolv.conf; chpst -u vcap getent hosts a.b.bosh
        chpst -u vcap test -r /var/vcap/instance/dns/records.json
    """

    assert run_hook(vm, hook) == ["127.0.0.3", "127.0.0.2", "10.9.9.9", "a.b.bosh"]

    for message, state in (("start",), "running"), (("drain", "shutdown"), "failing"), (("stop",), "stopped"):
        vm.send(*message)
        eventually(lambda state=state: state in vm.sh("chpst -u vcap cat /var/vcap/instance/health.json"))
