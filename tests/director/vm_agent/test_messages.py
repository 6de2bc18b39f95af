import pytest

from director.clouds.base import AgentError
from tests.support.local_vms import SLEEPER, in_both_modes, is_alive, script
from tests.support.tarballs import tarball

pytestmark = pytest.mark.slow


def test_a_bad_message_is_answered_with_the_reason_and_changes_nothing(host):
    vm = host.vm()
    applied = vm.apply({"app/monit": ""})
    package = host.blob(tarball({"file": ""}))
    for message, reason in [
        (["reboot"], "unknown message reboot"),
        (["mount_disk"], "missing a required argument"),
        (["run_script", "../../x", {}], "not a valid script name"),
        (["run_errand", "other"], "Could not find errand other"),
        (["fetch_logs", "kernel", None], "Invalid log type"),
        (["upload_blob", {"blob_id": "12345678", "checksum": "0" * 40, "payload": ""}], "does not match"),
        (["apply", {**applied, "packages": {"p": {**package, "sha1": "0" * 40}}}], "does not match"),
        (["apply", {**applied, "packages": {"p": {**package, "blobstore_id": "12345678"}}}], "does not exist"),
        (["apply", {**applied, "packages": {"..": package}}], "not a valid package name"),
        (["apply", {**applied, "packages": {"p": host.blob(tarball({"../x": ""}))}}], "escapes its folder"),
        (["apply", vm.spec({"new/monit": "check process a"})], "needs a pidfile"),
    ]:
        with pytest.raises(AgentError, match=reason):
            vm.send(*message)
    assert vm.send("get_state")["configuration_hash"] == applied["configuration_hash"]
    assert [job.name for job in (vm.vcap / "jobs").iterdir()] == ["app"]


def test_only_apply_changes_the_installed_packages(host):
    vm = host.vm()
    one, two = (host.blob(tarball({"version": text})) for text in "12")
    vm.apply({"app/monit": ""}, packages={"kept": one, "dropped": one})
    spec = vm.spec({"app/monit": ""}, packages={"kept": two})

    def installed():
        return {path.parent.name: path.read_text() for path in vm.vcap.glob("jobs/app/packages/*/version")}

    assert vm.send("prepare", spec) == "prepared"
    assert installed() == {"kept": "1", "dropped": "1"}
    assert vm.send("apply", spec) == "applied"
    assert installed() == {"kept": "2"}


def test_hooks_run_in_parallel_with_their_variables_and_are_logged(host):
    def meet(me, other):
        return script(f"touch {me}; until [ -e {other} ]; do sleep 0.01; done; echo $BOSH_VM_NEXT_STATE")

    vm = host.vm()
    vm.apply({"a/bin/pre-stop": meet("a", "b"), "b/bin/pre-stop": meet("b", "a"), "c/monit": ""})
    assert vm.send("run_script", "pre-stop", {"env": {"BOSH_VM_NEXT_STATE": "keep"}}) == {}
    assert vm.logs("*/*.stdout.log") == {"a/pre-stop.stdout.log": "keep\n", "b/pre-stop.stdout.log": "keep\n"}
    assert set(vm.logs("a")) == {"a/pre-stop.stdout.log", "a/pre-stop.stderr.log"}
    assert vm.logs("../../bosh/*") == {}


def test_a_failed_hook_names_its_job_its_status_and_the_errors_of_this_run(host):
    vm = host.vm()
    vm.apply({"good/bin/pre-start": script(""), "bad/bin/pre-start": script("echo no licence >&2; exit 7")})
    for _ in range(2):
        with pytest.raises(AgentError) as caught:
            vm.send("run_script", "pre-start", {})
        assert str(caught.value) == "1 of 2 pre-start scripts failed. Failed Jobs: bad.\nbad: exit status 7\nno licence"


def test_a_drain_script_is_told_what_changes_and_is_asked_again_after_a_negative_answer(host):
    drain = """echo "$* $BOSH_JOB_STATE $BOSH_JOB_NEXT_STATE" >> calls
    if [ "$1" = job_changed ]; then echo -1; else echo 0; fi"""
    vm = host.vm()
    same, changed = (host.blob(tarball({name: ""})) for name in "ab")
    vm.apply({"app/bin/drain": script(drain)}, packages={"a": same, "b": same}, persistent_disk=1)
    new = {"configuration_hash": "new", "packages": {"a": same, "b": changed}, "persistent_disk": 2}

    assert vm.send("drain", "update", new) == vm.send("drain", "shutdown", {}) == 0

    assert (vm.vcap / "calls").read_text().splitlines() == [
        'job_changed hash_changed b {"persistent_disk":1} {"persistent_disk":2}',
        'job_check_status hash_unchanged {"persistent_disk":1} ',
        'job_shutdown hash_unchanged {"persistent_disk":1} {"persistent_disk":0}',
    ]


def test_a_drain_script_must_print_a_number(host):
    vm = host.vm()
    vm.apply({"app/bin/drain": script("echo done")})
    with pytest.raises(AgentError, match="app: it must print the seconds to wait"):
        vm.send("drain", "shutdown", {})


def test_an_errand_gives_its_output_and_status_even_if_it_leaves_a_daemon(host):
    vm = host.vm()
    vm.apply({"app/bin/run": script("sleep 600 & echo out; echo err >&2; exit 2")})
    assert vm.send("run_errand", "app") == {"stdout": "out\n", "stderr": "err\n", "exit_code": 2}


def test_tasks_wait_their_turn_and_a_cancelled_one_ends_its_script(host):
    vm = host.vm()
    vm.apply({"app/bin/run": script(f"set errand; {SLEEPER}")})
    errand, queued = vm.post("run_errand", "app"), vm.post("list_disk")
    assert (queued["state"], vm.send("ping")) == ("running", "pong")
    pid = vm.pid("errand")

    vm.send("cancel_task", errand["agent_task_id"])

    assert vm.result_of(queued) == []
    assert not is_alive(pid)
    with pytest.raises(AgentError, match="cancelled"):
        vm.result_of(errand)


@in_both_modes
def test_a_package_compiles_with_its_dependencies_and_nothing_from_earlier_ones(host):
    packaging = """set -e
    cat "$VCAP_ROOT"/packages/*/name > seen || true
    ls -A "$BOSH_COMPILE_TARGET/.." "$TMPDIR" | grep -v '[:]' | xargs >> seen
    echo "$BOSH_PACKAGE_NAME $BOSH_PACKAGE_VERSION" > "$BOSH_INSTALL_TARGET/name"
    cp seen "$BOSH_INSTALL_TARGET"
    for name in "$VCAP_ROOT"/packages/base/name; do [ $BOSH_PACKAGE_NAME != other ] || echo spoilt > "$name"; done
    touch "$TMPDIR/litter"; sleep 600 &"""
    vm = host.vm()
    base = vm.compile("base", {"packaging": packaging})
    vm.compile("other", {"packaging": packaging}, {"base": base})
    app = vm.compile("app", {"packaging": packaging}, {"base": base})
    assert vm.files_of(app) == {"name": b"app v.1\n", "seen": b"base v.1\napp\n"}
    assert len(vm.processes()) == 2


@in_both_modes
def test_a_package_that_names_its_own_folder_works_on_another_vm(host):
    packaging = """set -e; cd "$BOSH_INSTALL_TARGET"
    echo hello > text; ln -s "$BOSH_INSTALL_TARGET/text" link
    printf '#!/bin/sh\\ncat "%s/link"\\n' "$BOSH_INSTALL_TARGET" > tool; chmod 555 tool"""
    compiler, vm = host.vm(), host.vm()
    package = compiler.compile("tool", {"packaging": packaging})
    host.call("delete_vm", compiler.cid)
    vm.apply({"app/bin/run": script("packages/tool/tool")}, packages={"tool": package})
    assert vm.send("run_errand", "app")["stdout"] == "hello\n"


def test_a_failed_packaging_script_shows_the_end_of_its_output(host):
    with pytest.raises(AgentError, match=r"(?s)'app' failed with exit status 4\n.*\n1000\n.*no compiler") as caught:
        host.vm().compile("app", {"packaging": "seq 1000; echo no compiler >&2; exit 4"})
    assert "\n900\n" not in str(caught.value)
    assert len(host.blobs.ids()) == 1
