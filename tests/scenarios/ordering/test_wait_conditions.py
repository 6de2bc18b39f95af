import pytest
import yaml

from director import DirectorError
from director.signals.receiving import store_signal
from models.signals import Signal
from tests.support.command_line import Command
from tests.support.sim_director import group, manifest, write_release
from tests.support.stacks import UPDATING, WAITING, Stack, gated, greeter, nested, post
from tests.support.waiting import eventually

FAILURE = {"status": "FAILURE", "reason": "zone file is empty"}


def approval(timeout=0.01, greeting="v1"):
    return manifest(
        greeter("dns", greeting),
        greeter("portal", greeting, depends_on=["dns", "ready"]),
        wait_conditions=[{"name": "ready", "timeout": timeout}],
    )


def in_background(stack, document):
    (stack.folder / "manifest.yml").write_text(yaml.safe_dump(document))
    process = Command(stack.folder, "-n").start("deploy", "manifest.yml")
    assert any("Waiting for: ready: " in line for line in process.stderr)
    return process


def test_a_dependent_starts_only_after_the_signal(stack):
    seen = []
    stack.when(WAITING, "ready", lambda: (seen.extend(stack.started()), post(stack.condition().url)))

    stack.deploy(gated())

    assert (seen, stack.started(), stack.condition().status) == (["dns/0"], ["portal/0"], "met")


def test_a_signal_sent_before_the_wait_begins_counts(stack):
    stack.deploy(gated(), {})
    stack.signal_at(UPDATING, "dns/0", {"data": "early"})

    stack.deploy(gated("v2"))

    assert [signal.data for signal in stack.condition().signals] == ["early"]


def test_a_failure_fails_the_deploy_with_its_reason_however_many_succeed(stack):
    error = stack.failure(gated(), {}, FAILURE | {"id": "dns/0"}, {})

    assert error.name == "WaitConditionFailed"
    assert "wait condition ready: FAILURE was signalled: zone file is empty (signal dns/0)" in str(error)
    assert (stack.started(), stack.condition().status) == (["dns/0"], "failed")


def test_a_canarys_failure_spares_the_rest_of_its_group(stack):
    stack.signal_at(UPDATING, "dns/0", FAILURE)

    error = stack.failure(gated(instances=3, count="all"))

    assert stack.started() == ["dns/0"]
    assert "zone file is empty" in str(error)
    assert "The run failed at wait condition ready.\nThe run did not get to dns (2 of 3), portal" in str(error)


def test_the_reason_is_reported_although_its_sender_also_fails(stack):
    stack.configure(fail=[{"method": "post-start"}])
    stack.signal_at(UPDATING, "dns/0", FAILURE)

    assert "zone file is empty" in stack.failure(gated()).problems[0].cause


def test_a_reason_shows_no_secret_and_no_control_character(stack):
    document = gated("((word))") | {"variables": [{"name": "word", "type": "password"}]}

    def send():
        url, word = stack.condition().url, stack.director.variables("demo")["word"]
        post(url, {"status": "FAILURE", "reason": f"{word}\x1b[2J {url} {'x' * 5000}"})

    stack.when(WAITING, "ready", send)
    cause = stack.failure(document).problems[0].cause

    assert "signalled: <redacted> http://" in cause
    assert "?signature=<redacted> xxx" in cause
    assert len(cause) < 1200


def test_a_failure_is_not_undone_by_its_id_until_it_has_been_reported(stack):
    assert stack.failure(gated(), FAILURE | {"id": "a"}, {"id": "a"}).name == "WaitConditionFailed"

    stack.director.signal("demo", "ready", id="a")
    stack.deploy(gated())

    assert stack.started() == ["dns/0", "portal/0"]


def test_a_stored_failure_does_not_fail_the_retry(stack):
    stack.failure(gated(), FAILURE)

    stack.deploy(gated(), {})

    assert [signal.success for signal in stack.condition().signals] == [True]


def test_a_timeout_says_how_many_came_and_who_is_missing(stack):
    def send():
        by_id = stack.instances()["dns/2"].id
        for name in ("dns/0", "dns/0", by_id):
            post(stack.condition().url, {"id": name})

    stack.when(WAITING, "ready", send)
    error = stack.failure(gated(instances=4, count="all"))

    assert error.name == "WaitConditionTimeout"
    assert error.problems[0].cause.endswith("timed out after 0.01 s with 2 of 4 signals; missing: dns/1, dns/3")
    assert "portal/0" not in stack.started()


def test_a_timeout_blames_no_instance_if_a_signal_is_anonymous(stack):
    assert stack.failure(gated(instances=2, count="all"), {}).problems[0].cause.endswith("with 1 of 2 signals")


def test_all_counts_only_the_instances_that_the_run_updates(stack):
    stack.deploy(gated(instances=2, count="all"), {}, {})

    assert "0 of 1 signal; missing: dns/2" in str(stack.failure(gated(instances=3, count="all")))


def test_a_number_that_the_updated_instances_cannot_reach_is_warned_of(stack):
    stack.deploy(gated(instances=2, count=2), {}, {})

    [warning] = stack.director.plan(gated(instances=3, count=2)).warnings

    assert "needs 2 new signals, but this run starts only 1 of its 3 instances" in warning


def test_a_met_condition_stays_met_while_its_groups_are_not_started(stack):
    stack.deploy(gated(instances=2), {})
    smaller = gated(timeout=5, count=3)
    smaller["instance_groups"][1] = greeter("portal", "v2", depends_on=["ready"])
    stack.started()

    stack.deploy(smaller)

    assert (stack.started(), stack.condition().status) == (["portal/0"], "met")


def test_templates_read_a_handle_that_never_makes_a_deploy_look_changed(stack):
    template = "{{ spec.wait_handles['ready'].url }} {{ spec.wait_handles['ready'].curl_cli }}"
    jobs = {"node": {"properties": {"greeting": {}}, "template": template}}
    stack.director.upload_release(write_release(stack.folder / "signalling", jobs))
    stack.deploy(gated(), {})

    with stack.another() as director:
        assert director.plan(gated(timeout=86400)).is_empty
    with stack.another(signal_address="127.0.0.3:1234") as director:
        assert [change.name for change in director.plan(gated()).changes] == ["dns/0", "portal/0"]


@pytest.mark.parametrize("first_count", [1, 2], ids=["met", "timed out"])
def test_signals_of_an_earlier_rollout_do_not_count(stack, first_count):
    if first_count == 1:
        stack.deploy(gated(), {})
    else:
        stack.failure(gated(count=2), {})

    assert "0 of 1 signal" in str(stack.failure(gated("v2")))


def test_a_restart_arms_the_condition_again(stack):
    stack.deploy(gated(), {})

    with pytest.raises(DirectorError, match="0 of 1 signal"):
        stack.director.restart("demo", "dns")


def test_a_change_in_a_nested_deployment_arms_the_condition_again(stack):
    def parent(greeting):
        ready = {"name": "ready", "depends_on": ["db"], "count": "all", "timeout": 0.01}
        return manifest(deployments=[nested("db", greeter("store", greeting, 2))], wait_conditions=[ready])

    assert "missing: demo-db/store/1" in str(stack.failure(parent("v1"), {"id": "demo-db/store/0"}))
    stack.deploy(parent("v1"), {})
    stack.failure(parent("v2"), {})

    assert "0 of 2 signals" in str(stack.failure(parent("v3")))


def test_a_nested_deployment_has_conditions_of_its_own(stack):
    parent = manifest(deployments=[{"name": "db", "manifest": gated()}])

    assert "demo > demo-db > wait condition ready: timed out" in str(stack.failure(parent))
    stack.director.signal("demo-db", "ready")
    stack.deploy(parent)

    assert [(c.deployment, c.status) for c in stack.director.wait_conditions("demo")] == [("demo-db", "met")]


def test_a_condition_behind_another_is_armed_with_it(stack):
    def chained(greeting):
        document = gated(greeting)
        document["wait_conditions"].append({"name": "approved", "depends_on": ["ready"], "timeout": 0.01})
        return document

    stack.signal_at(UPDATING, "dns/0", {}, condition="approved")
    stack.deploy(chained("v1"), {})

    assert "wait condition approved: timed out" in str(stack.failure(chained("v2"), {}))


@pytest.mark.parametrize("named", [True, False], ids=["with ids", "without ids"])
def test_a_rerun_keeps_the_signals_of_instances_that_it_leaves_running(stack, named):
    stack.configure(fail=[{"method": "pre-start", "instance": "dns/1", "times": 1}])
    stack.signal_at(UPDATING, "dns/0", {"id": "dns/0"} if named else {})
    stack.failure(gated(instances=2, count="all"))
    stack.started()

    assert "1 of 2 signals" in str(stack.failure(gated(instances=2, count="all")))
    stack.deploy(gated(instances=2, count="all"), {})

    assert stack.started() == ["dns/1", "portal/0"]


def test_a_rerun_forgets_the_signal_of_an_instance_that_it_starts_again(stack):
    stack.configure(fail=[{"method": "post-start", "instance": "dns/1", "times": 1}])
    stack.signal_at(UPDATING, "dns/1", {"id": "dns/0"}, {"id": "dns/1"})
    stack.failure(gated(instances=2, count="all"))

    assert "1 of 2 signals; missing: dns/1" in str(stack.failure(gated(instances=2, count="all")))


def test_a_rerun_that_starts_every_sender_again_forgets_anonymous_signals_too(stack):
    stack.configure(fail=[{"method": "post-start", "times": 1}])
    stack.signal_at(UPDATING, "dns/0", {})
    stack.failure(gated())

    assert "0 of 1 signal" in str(stack.failure(gated()))


def test_a_rerun_after_a_later_failure_does_not_wait_again(stack):
    stack.configure(fail=[{"method": "pre-start", "instance": "portal/0", "times": 1}])
    stack.failure(gated(), {})
    stack.started()

    stack.deploy(gated())

    assert stack.started() == ["portal/0"]


def test_an_instance_that_is_removed_is_no_longer_waited_for(stack):
    stack.failure(gated(instances=2, count="all"), {"id": "dns/0"})

    stack.deploy(gated(instances=1, count="all"))

    assert stack.condition().status == "met"


def test_a_rollback_waits_for_the_old_version_to_signal(stack):
    stack.deploy(gated(), {})
    stack.signal_at(WAITING, "ready", FAILURE)
    stack.signal_at(WAITING, "ready", {"data": "v1 again"})

    error = stack.failure(gated("v2", update={"on_failure": "rollback"}))

    assert str(error).endswith("\nThe deployment was rolled back to revision 1.")
    assert [signal.data for signal in stack.condition().signals] == ["v1 again"]


def test_a_rollback_does_not_wait_for_instances_that_the_failed_deploy_left_running(stack):
    stack.deploy(gated(), {})
    stack.started()
    grown = gated(instances=2, update={"on_failure": "rollback"})
    grown["instance_groups"].append(group("cache", depends_on=[]))
    grown["wait_conditions"][0]["depends_on"].append("cache")

    error = stack.failure(grown)

    assert str(error).endswith("\nThe deployment was rolled back to revision 1.")
    assert (sorted(stack.started()), stack.condition().status) == (["cache/0", "dns/1"], "met")


def test_a_rollback_that_only_removes_the_silent_instance_does_not_wait(stack):
    stack.deploy(gated(), {})

    assert str(stack.failure(gated(instances=2, update={"on_failure": "rollback"}))).endswith("back to revision 1.")


def test_an_approval_given_between_two_deploys_counts_and_is_asked_for_once(stack):
    stack.failure(approval())
    Command(stack.folder)("-d", "demo", "signal", "ready", "--reason", "change 1042", "--data", "ok")

    stack.deploy(approval())
    stack.deploy(approval(greeting="v2"))

    [shown] = Command(stack.folder).json("-d", "demo", "wait-conditions")
    assert [(signal["reason"], signal["data"]) for signal in shown["signals"]] == [("change 1042", "ok")]
    assert shown["url"] in Command(stack.folder)("wait-conditions").out
    assert [event.object_name for event in stack.director.events(action="signal").values()] == ["ready"]


@pytest.mark.parametrize(("status", "exit_status"), [("SUCCESS", 0), ("FAILURE", 1)])
def test_a_gate_is_answered_from_another_process_during_the_wait(stack, status, exit_status):
    with in_background(stack, approval(timeout=120)) as process:
        eventually(lambda: "dns/0" in stack.started())
        Command(stack.folder)("-d", "demo", "signal", "ready", "--status", status, "--reason", "not today")
        _, errors = process.communicate()

    assert process.returncode == exit_status
    assert ("not today" in errors, stack.started()) == ((True, []) if exit_status else (False, ["portal/0"]))


def test_no_other_command_starts_what_stands_behind_an_unmet_gate(stack):
    stack.failure(gated())
    stack.started()

    with pytest.raises(DirectorError, match="timed out"):
        stack.director.start("demo")
    stack.director.stop("demo")

    assert stack.started() == []


@pytest.mark.parametrize("count", [1, "all"])
@pytest.mark.parametrize("instances", [1, 0], ids=["stopped", "removed"])
@pytest.mark.parametrize("met_before", [True, False], ids=["met before", "never met"])
def test_a_rejected_gate_does_not_open_when_its_senders_go(stack, count, instances, met_before):
    if met_before:
        stack.deploy(gated(count=count), {})
    stack.failure(gated("v2", count=count), FAILURE)
    if instances:
        stack.director.stop("demo", "dns", converge=False)
    again = gated("v2", instances, count=count)
    stack.started()

    for _ in range(2):
        assert "0 of 1 signal" in str(stack.failure(again))
    assert stack.started() == []
    stack.deploy(again, {})

    assert stack.started() == ["portal/0"]


def test_a_deploy_that_changes_nothing_behind_a_rejected_gate_passes_and_leaves_it_shut(stack):
    stack.deploy(gated(), {})
    stack.failure(gated("v2"), FAILURE)

    stack.deploy(gated(instances=0))

    assert "0 of 1 signal" in str(stack.failure(gated("v2", 0)))


def test_an_approval_that_a_rejection_overruled_does_not_open_the_gate_for_a_rerun(stack):
    stack.failure(approval(), {}, FAILURE)

    assert "0 of 1 signal" in str(stack.failure(approval()))


def kill_as_the_sender_is_updated(stack):
    def die():
        raise SystemExit

    stack.deploy(gated(), {})
    stack.when(UPDATING, "dns/0", die)
    with pytest.raises(SystemExit):
        stack.deploy(gated("v2"))


def test_a_rerun_after_a_kill_takes_no_signal_from_the_version_that_it_replaces(stack):
    kill_as_the_sender_is_updated(stack)
    store_signal(stack.director._workspace, "demo", "ready", Signal("1", reason="from v1"))

    assert "0 of 1 signal" in str(stack.failure(gated("v2")))


@pytest.mark.parametrize("version", ["v2", "v3"])
def test_an_early_approval_survives_a_kill_and_holds_for_that_change_alone(stack, version):
    kill_as_the_sender_is_updated(stack)
    stack.director.signal("demo", "ready")

    if version == "v2":
        stack.director.deploy(gated(version))
        assert stack.started()[-2:] == ["dns/0", "portal/0"]
    else:
        assert "0 of 1 signal" in str(stack.failure(gated(version)))


def test_a_signal_for_an_unknown_condition_is_refused(stack):
    stack.failure(approval())

    assert "did you mean 'ready'" in Command(stack.folder)("-d", "demo", "signal", "redy", status=1).err


def test_signals_survive_kill_9_and_the_url_still_works(tmp_path, database):
    stack = Stack(tmp_path, database)
    (tmp_path / "manifest.yml").write_text(yaml.safe_dump(gated(count=2, timeout=120)))
    flags = ["--database", database] if database else []
    with stack.director:
        with Command(tmp_path, "-n", *flags).start("deploy", "manifest.yml") as process:
            try:
                assert any("Waiting for: ready: " in line for line in process.stderr)
                url = stack.condition().url
                assert post(url) == 200
            finally:
                process.kill()
        stack.when(WAITING, "ready", lambda: post(url))

        stack.deploy(gated(count=2))

        assert stack.started() == ["dns/0", "portal/0"]
        assert [revision.status for revision in stack.director.history("demo")] == ["interrupted", "succeeded"]


def test_a_failure_elsewhere_ends_a_long_wait(stack):
    stack.configure(fail=[{"method": "pre-start"}])

    error = stack.failure(approval(timeout=3600))

    assert "The run failed at dns.\nThe run did not get to wait condition ready" in str(error)


def test_a_dropped_or_deleted_condition_takes_its_signals_along(stack):
    stack.deploy(approval(), {})
    stack.deploy(manifest(greeter("dns")))
    assert stack.director.wait_conditions() == []
    assert "0 of 1 signal" in str(stack.failure(approval()))

    stack.director.signal("demo", "ready")
    stack.director.delete_deployment("demo")

    assert "0 of 1 signal" in str(stack.failure(approval()))
