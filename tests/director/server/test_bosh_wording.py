"""The lines and errors that pipelines match in the output of the `bosh` CLI."""

import re

import pytest

from planners.codes import Code
from tests.support.serving import release_tarball, stemcell_tarball, task_of
from tests.support.sim_director import group, manifest
from tests.support.waiting import eventually

JOBS = {
    "plain": {"templates": {}, "packages": ["lib"]},
    "db": {"templates": {}, "provides": [{"name": "sql", "type": "sql"}]},
    "client": {"templates": {}, "consumes": [{"name": "store", "type": "sql"}]},
    "needy": {"templates": {"a": "{{ p('size') }}", "b": "\n{{ link('cache') }}"}, "properties": {"size": {}}},
    "check": {"templates": {"bin/run": "true"}},
}


@pytest.fixture(scope="module")
def uploaded(admin):
    yield admin.follow(admin.send_tarball("/releases", release_tarball("worded", "1", JOBS, {"lib": []})))
    admin.follow(admin.delete("/releases/worded"))


@pytest.fixture
def deploy(admin, uploaded):
    def deploy(*groups, state="done", **query):
        return admin.deploy(
            manifest(*groups, name="words", releases=[{"name": "worded", "version": "1"}]), state, **query
        )

    yield deploy
    if admin.get("/deployments/words").is_success:
        admin.follow(admin.delete("/deployments/words?force=true"))


def running(name, job, instances=1, entry=None, **more):
    return group(name, instances, jobs=[{"name": job, "release": "worded", **(entry or {})}], **more)


def lines(ended):
    """The finished steps as the CLI prints them, without ids and fingerprints."""
    steps = (event for event in ended.events if event.get("state") == "finished")
    printed = (f"{' '.join([step['stage'], *step['tags']])}: {step['task']}" for step in steps)
    return [re.sub(r"[0-9a-f]{8}-[0-9a-f-]{27}|[0-9a-f]{64}", "ID", line) for line in printed]


def warnings(ended):
    return [event["message"] for event in ended.events if event.get("type") == "warning"]


def test_the_steps_of_a_deployment_s_life(admin, deploy):
    first = lines(deploy(running("web", "plain", 2)))
    smaller = lines(deploy(running("web", "plain", 1)))
    deleted = lines(admin.follow(admin.delete("/deployments/words")))

    assert first[0] == "Preparing deployment: Preparing deployment"
    assert {"Compiling packages: lib/ID", "Creating missing vms: web/ID (1)"} <= set(first)
    assert "Deleting unneeded instances web: web/ID (1)" in smaller
    assert "Deleting instances: web/ID (0)" in deleted


def test_each_group_counts_its_own_updates(deploy):
    ended = deploy(running("web", "db", 2), running("api", "db", 1))

    ends = [e for e in ended.events if e.get("stage") == "Updating instance" and e["state"] == "finished"]

    assert [(*e["tags"], e["index"], e["total"]) for e in ends] == [("web", 1, 2), ("web", 2, 2), ("api", 1, 1)]


def test_a_change_of_one_instance_alone_shows_its_phases(admin, deploy):
    deploy(running("web", "db"), running("once", "check", lifecycle="errand"))

    def phases(action):
        ended = admin.follow(admin.post(f"/deployments/words/instance_groups/web/0/actions/{action}"))
        return [line.partition(": ")[2] for line in lines(ended) if line.startswith("Updating instance web/ID (0)")]

    assert phases("stop?hard=true") == ["Stopping instance", "Deleting VM"]
    assert phases("start") == ["Creating VM", "Applying spec", "Starting instance"]
    refused = admin.follow(admin.post("/deployments/words/instance_groups/once/0/actions/stop"), "error")
    assert refused.error["message"].startswith("Isolated stop can not be run on instances of type errand.")


def test_an_upload_tells_new_parts_from_those_that_are_there(admin, uploaded):
    jobs = {"plain": JOBS["plain"], "other": {"templates": {}}}

    second = admin.follow(admin.send_tarball("/releases", release_tarball("worded", "2", jobs, {"lib": []})))
    deleted = admin.follow(admin.delete("/releases/worded?version=2"))

    assert "Creating new packages: lib/ID" in lines(uploaded)
    assert lines(second)[:4] == [
        "Processing 1 existing package: Processing 1 existing package",
        "Creating new jobs: other/ID",
        "Processing 1 existing job: Processing 1 existing job",
        "Release has been created: worded/2",
    ]
    assert lines(deleted) == ["Deleting releases: worded/2", "Deleting jobs: other/ID"]


def test_a_stemcell_that_is_there_is_said_to_be_skipped(admin):
    first, again = (admin.follow(admin.send_tarball("/stemcells", stemcell_tarball("twice", "two"))) for _ in range(2))
    admin.follow(admin.delete("/stemcells/twice/1"))

    assert lines(first)[0] == "Update stemcell: Uploading stemcell twice/1 to the cloud"
    assert lines(first)[1].startswith("Update stemcell: Save stemcell twice/1 (")
    assert lines(again) == [f"{line} (already exists, skipped)" for line in lines(first)]


def test_a_scan_is_summed_up_and_its_problems_are_described(admin, sim, deploy):
    deploy(running("web", "db", 3, persistent_disk=100))
    _, silent, ignored = sim.instances("words").values()
    sim.cloud.silence_agent(silent.vm_cid)
    admin.put(f"/deployments/words/instance_groups/web/{ignored.id}/ignore", json={"ignore": True}).raise_for_status()

    scanned = admin.follow(admin.post("/deployments/words/scans"))
    [problem] = admin.json("/deployments/words/problems")
    resolved = admin.follow(admin.put("/deployments/words/problems", json={"resolutions": {problem["id"]: None}}))

    assert "Scanning 3 VMs: 1 OK, 1 unresponsive, 0 missing, 0 unbound, 1 ignored" in lines(scanned)
    assert "Scanning 2 persistent disks: 2 OK, 0 missing, 0 inactive, 0 mount-info mismatch" in lines(scanned)
    assert problem["description"] == f"VM for 'web/{silent.id} (1)' with cloud ID '{silent.vm_cid}' is not responding."
    assert lines(resolved)[-1].startswith("Applying problem resolutions: VM for 'web/ID (1)'")
    assert "You have ignored instances. They will not be changed." in warnings(
        deploy(running("web", "db", 3, persistent_disk=100))
    )
    assert (
        admin.follow(admin.delete("/deployments/words"), "error")
        .error["message"]
        .startswith("You are trying to delete deployment 'words', which contains ignored instance(s).")
    )


def test_an_errand_has_its_lines_and_events(admin, deploy):
    deploy(running("web", "check", 2))

    ended = admin.follow(admin.post("/deployments/words/errands/check/runs", json={}))
    events = admin.json("/events", task=ended.document["id"], object_type="errand")

    assert {"Running errand: web/ID (1)", "Fetching logs for web/ID (1): Finding and packing log files"} <= set(
        lines(ended)
    )
    assert warnings(ended)[0].startswith("Executing errand on multiple instances in parallel.")
    ends = [event for event in events if "parent_id" in event]
    assert [event["context"] for event in ends] == [{"exit_code": 0}] * 2
    instance_of = {event["id"]: event["instance"] for event in events}
    assert [instance_of[event["parent_id"]] for event in ends] == [event["instance"] for event in ends]


def test_an_errand_runs_nowhere_if_a_vm_for_it_cannot_be_made(admin, sim, deploy):
    deploy(running("web", "check"), running("once", "check", lifecycle="errand"))
    sim.configure(fail=[{"method": "create_vm"}])

    ended = admin.follow(admin.post("/deployments/words/errands/check/runs", json={}), "error")
    sim.configure()

    assert not [line for line in lines(ended) if line.startswith("Running errand")]
    assert re.match(
        r"CPI error 'Bosh::Clouds::\w+' with message '.*' in 'create_vm' CPI method\n", ended.error["message"]
    )


@pytest.mark.slow
def test_a_task_that_is_cancelled_while_an_agent_works_says_so_first(admin, sim, deploy):
    deploy(running("web", "check"))
    sim.configure(latency={"run_errand": 60})
    task = task_of(admin.post("/deployments/words/errands/check/runs", json={}))
    eventually(lambda: admin.json("/events", task=task, object_type="errand"))

    admin.delete(f"/task/{task}").raise_for_status()
    ended = admin.follow(task, "cancelled")
    sim.configure()

    assert ended.error["message"].startswith(f"Task {task} cancelled\n")


def test_a_release_that_an_errand_once_ran_from_can_be_deleted(admin, deploy):
    once = running("once", "check", lifecycle="errand")
    admin.follow(
        admin.send_tarball("/releases", release_tarball("worded", "0", {"check": {"templates": {"bin/run": ":"}}}))
    )
    admin.deploy(manifest(once, name="words", releases=[{"name": "worded", "version": "0"}]))
    admin.follow(admin.post("/deployments/words/errands/check/runs", json={}))
    deploy(once)

    deleted = admin.follow(admin.delete("/releases/worded?version=0"))
    again = admin.follow(admin.post("/deployments/words/errands/once/runs", json={}))

    assert "Deleting jobs: check/ID" in lines(deleted)
    assert admin.json("/events", task=again.document["id"], object_type="errand")[0]["object_name"] == "once"
    assert [result["exit_code"] for result in again.results] == [0]


def test_events_say_what_was_done_to_an_instance_and_what_the_deployment_ran(admin, deploy):
    deploy(running("web", "db"))

    for state in ("restart", "stopped", "started"):
        admin.follow(admin.put(f"/deployments/words/jobs/web/0?state={state}"))

    events = [event for event in admin.json("/events", deployment="words") if "parent_id" in event][:8]
    assert [e["action"] for e in events if e["object_type"] == "instance"] == ["start", "stop", "restart", "create"]
    assert events[0]["context"]["after"]["releases"] == ["worded/1"]
    assert events[0]["context"]["before"] == events[0]["context"]["after"] == events[-2]["context"]["after"]
    assert events[-2]["context"]["before"] == {}


def test_a_swap_downloads_first_and_its_orphan_is_listed_under_the_instance(admin, sim, deploy):
    web = running("web", "plain", update={"vm_strategy": "create-swap-delete"})
    deploy(web)

    ended = deploy(web, recreate="true")

    stages = [line.partition(":")[0] for line in lines(ended) if "web/ID" in line]
    assert stages == ["Creating missing vms", "Downloading packages", "Updating instance web"]
    [orphan] = (vm for vm in admin.json("/orphaned_vms") if vm["deployment_name"] == "words")
    assert (orphan["instance_name"], orphan["az"]) == (f"web/{sim.instances('words')['web/0'].id}", "z1")


LINKS = "Failed to resolve links from deployment 'words'. See errors below:\n  - Failed to resolve link 'store' with "
CLIENT = "type 'sql' from job 'client' in instance group 'web'."


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        (
            [running("web", "client", entry={"consumes": {"store": {"from": "main"}}})],
            f"{LINKS}alias 'main' and {CLIENT} Details below:\n    - No link providers found\n",
        ),
        (
            [
                running("a", "db"),
                running("b", "db", entry={"provides": {"sql": {"as": "spare"}}}),
                running("web", "client"),
            ],
            f"{LINKS}{CLIENT} Multiple link providers found:\n"
            "    - Link provider 'sql' from job 'db' in instance group 'a' in deployment 'words'\n"
            "    - Link provider 'sql' with alias 'spare' from job 'db' in instance group 'b' in deployment 'words'\n",
        ),
        (
            [running("web", "needy")],
            "Unable to render instance groups for deployment. Errors are:\n"
            "  - Unable to render jobs for instance group 'web'. Errors are:\n"
            "    - Unable to render templates for job 'needy'. Errors are:\n"
            "      - Error filling in template 'a.j2' (line 1: Can't find property '[\"size\"]')\n"
            "      - Error filling in template 'b.j2' (line 2: Can't find link 'cache')\n",
        ),
        (
            [running("a", "db"), running("web", "client", entry={"consumes": {"store": "nil"}})],
            f"{LINKS}{CLIENT} Details below:\n    - No link providers found\n",
        ),
        ([running("web", "db", vm_type="huge")], "Instance group 'web' references an unknown vm type 'huge'\n"),
        (
            [group("web", jobs=[{"name": "db", "release": "worded"}] * 2)],
            "Colocated job 'db' is already added to the instance group 'web'.\n",
        ),
    ],
)
def test_an_error_is_worded_as_in_bosh_and_then_says_where_and_what_to_do(deploy, groups, expected):
    message = deploy(*groups, state="error").error["message"]

    assert message.startswith(expected)
    assert re.match(r"manifest:\d+: .*\n(  \|.*\n)?  fix: ", message.removeprefix(expected))


def test_an_address_that_is_taken_names_both_instances_by_id(sim, deploy):
    def holding(name):
        return running(name, "db", networks=[{"name": "default", "static_ips": ["127.10.1.200"]}])

    deploy(holding("old"))
    error = deploy(holding("new"), state="error").error

    holder = f"old/{sim.instances('words')['old/0'].id}"
    assert error["code"] == Code.NetworkReservationAlreadyInUse
    assert re.match(
        rf"Failed to reserve IP '127.10.1.200/32' for instance 'new/[0-9a-f-]{{36}} \(0\)': "
        rf"already reserved by instance '{holder}' from deployment 'words'\n",
        error["message"],
    )
