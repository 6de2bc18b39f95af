"""The routes, as the `bosh` CLI calls them. tests/e2e/test_recorded_requests.py compares their shapes with BOSH's."""

import json
import shutil
import threading
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from tempfile import TemporaryDirectory

import httpx
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from director import DirectorError, Operator, Options
from director.tasks.running import running_task
from director.workspace import Workspace
from planners.codes import Code
from tests.support.serving import release_tarball, stemcell_tarball, task_of
from tests.support.sim_director import group, manifest
from tests.support.tarballs import tarball
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def waiting(name, *groups):
    """Its deploy goes on until it is signalled."""
    return manifest(*groups, name=name, wait_conditions=[{"name": "approved", "timeout": 600}])


def approve(sim, admin, name):
    eventually(lambda: any(deployment["name"] == name for deployment in admin.json("/deployments")))
    [condition] = eventually(lambda: [c for c in sim.director.wait_conditions(name) if c.status == "armed"])
    httpx.post(condition.url, trust_env=False).raise_for_status()


def test_print_env_gives_exports_for_a_shell(server):
    lines = server.command("print-env").out

    assert [line.partition("=")[0] for line in lines.splitlines() if line.startswith("export")] == [
        f"export BOSH_{name}" for name in ("ENVIRONMENT", "CLIENT", "CLIENT_SECRET", "CA_CERT")
    ]
    assert server.command.json("print-env", "--no-credentials").keys() == {"BOSH_ENVIRONMENT", "BOSH_CA_CERT"}


def test_a_dry_run_prints_the_command_lines_plan_and_changes_nothing(server, admin, tmp_path):
    (tmp_path / "dry.yml").write_text(text := yaml.safe_dump(manifest(group("db", 2, job="db"), name="dry")))

    ended = admin.deploy(text, dry_run=True)

    *_, event = ended.events
    assert f"{event['stage']}: {event['task']}".strip() == server.command("plan", tmp_path / "dry.yml").out.strip()
    assert [(i["index"], i["action"]) for i in ended.results[0]["instances"]] == [(0, "create"), (1, "create")]
    assert admin.get("/deployments/dry").json()["code"] == Code.DeploymentNotFound


def test_a_deployment_is_listed_changed_and_deleted(admin):
    admin.deploy(document := manifest(group("web", 2, persistent_disk=8), name="life"))
    [listed] = [deployment for deployment in admin.json("/deployments") if deployment["name"] == "life"]
    assert (listed["releases"], listed["cloud_config"]) == ([{"name": "app", "version": "0+dev.1"}], "latest")
    assert yaml.safe_load(admin.json("/deployments/life")["manifest"]) == document
    before = admin.instances("life")

    admin.follow(admin.put("/deployments/life/jobs/web/0?state=recreate"))
    admin.follow(admin.post(f"/deployments/life/instance_groups/web/{before['web/1']['id']}/actions/stop?hard=true"))

    after = admin.instances("life")
    assert after["web/0"]["vm_cid"] not in (None, before["web/0"]["vm_cid"])
    assert [(i["state"], i["job_state"]) for i in after.values()] == [("started", "running"), ("detached", None)]
    assert [vm["index"] for vm in admin.json("/deployments/life/vms")] == [0]

    admin.follow(admin.delete("/deployments/life?"))
    orphans = [disk["disk_cid"] for disk in admin.json("/disks") if disk["deployment_name"] == "life"]
    assert sorted(orphans) == sorted(instance["disk_cid"] for instance in before.values())
    admin.follow(admin.delete(f"/disks/{orphans[0]}"))
    assert orphans[0] not in admin.get("/disks").text


def test_a_diff_is_redacted_unless_asked_and_pins_the_configs(admin):
    admin.deploy(manifest(group("web", properties={"greeting": "old"}), name="diffed"))
    new = manifest(group("web", properties={"greeting": "new"}), name="diffed")
    redacted, plain = (admin.send_yaml("/deployments/diffed/diff", new, redact=r).json() for r in (True, False))
    assert redacted["diff"][1:] == [["  greeting: <redacted>", "removed"], ["  greeting: <redacted>", "added"]]
    assert plain["diff"][1:] == [["  greeting: old", "removed"], ["  greeting: new", "added"]]

    admin.send_yaml("/runtime_configs", {"tags": {"a": "b"}}, name="late").raise_for_status()
    failed = admin.deploy(new, state="error", context=json.dumps(plain["context"]))
    admin.delete("/configs?type=runtime&name=late").raise_for_status()

    assert failed.error["code"] == Code.StateMoved


def test_configs_keep_their_versions_and_refuse_a_stale_update(admin):
    def update(content, **more):
        return admin.post("/configs", json={"type": "notes", "name": "n", "content": content, **more})

    first, second = update("a: 1\n").json(), update("a: 2\n").json()

    assert update("a: 3\n", expected_latest_id=first["id"]).status_code == 412
    assert admin.json("/configs", type="notes", latest=True) == [second]
    assert admin.json("/configs", type="notes", limit=5) == [second, first | {"current": False}]

    assert [admin.delete(f"/configs/{second['id']}").status_code for _ in "12"] == [204, 404]
    assert admin.json("/configs", type="notes", limit=5) == [first]
    assert int(update("a: 3\n").json()["id"]) > int(second["id"])


def test_a_task_takes_signals_and_its_output_comes_by_range(admin, sim):
    task = task_of(admin.send_yaml("/deployments", waiting("signalled")))
    approve(sim, admin, "signalled")
    admin.follow(task)

    def output(**headers):
        return admin.get(f"/tasks/{task}/output?type=event", headers=headers)

    whole = output().content
    rest = output(Range="bytes=10-")
    assert (rest.status_code, rest.content) == (206, whole[10:])
    assert output(Range=f"bytes={len(whole)}-").status_code == 416


def test_changes_wait_their_turn_and_a_repeated_request_is_one_task(admin, sim):
    first = task_of(admin.send_yaml("/deployments", waiting("queue")))
    eventually(lambda: admin.get("/deployments/queue").is_success)
    second, repeated = (task_of(admin.send_yaml("/deployments", manifest(group("a"), name="queue"))) for _ in "12")
    third = task_of(admin.delete("/deployments/queue"))

    assert second == repeated
    assert admin.instances("queue") == {}
    assert [(t["id"], t["state"]) for t in admin.json("/tasks", state="queued,processing", deployment="queue")] == [
        (third, "queued"),
        (second, "queued"),
        (first, "processing"),
    ]
    assert [lock["task_id"] for lock in admin.json("/locks") if lock["resource"] == ["queue"]] == [str(first)]

    assert admin.post("/tasks/cancel", json={"types": ["delete"]}).status_code == 400
    assert admin.post("/tasks/cancel", json={"types": ["delete_deployment"], "deployment": "queue"}).status_code == 204
    assert admin.delete(f"/task/{first}").status_code == 204

    states = [admin.follow(task, state=None).document["state"] for task in (first, second, third)]
    assert states == ["cancelled", "done", "cancelled"]
    assert admin.instances("queue").keys() == {"a/0"}


def test_a_vm_that_could_not_be_deleted_stays_listed_even_without_its_deployment(admin, sim):
    """`bosh delete-vm` fails only if the VM is still under /vms."""
    admin.deploy(yaml.safe_dump(manifest(group("undying"), name="stuck")))
    cid = sim.instances("stuck")["undying/0"].vm_cid

    def listings():
        return {"vm_cid": cid} in admin.json("/vms"), cid in [vm["cid"] for vm in admin.json("/orphaned_vms")]

    sim.configure(fail=[{"method": "delete_vm", "instance": "undying/0"}])
    admin.follow(admin.delete(f"/vms/{cid}"), "error")
    assert listings() == (True, True)
    admin.follow(admin.delete("/deployments/stuck?force=true"))
    assert listings() == (True, True)
    sim.configure()
    admin.follow(admin.delete(f"/vms/{cid}"))
    assert listings() == (False, False)


def test_a_scan_finds_an_unattached_disk_and_a_resolution_mends_it(admin, sim):
    admin.deploy(manifest(group("db", persistent_disk=8), name="checked"))
    sim.cloud.detach_disk(admin.instances("checked")["db/0"]["disk_cid"])

    def scan():
        admin.follow(admin.post("/deployments/checked/scans"))
        return admin.json("/deployments/checked/problems")

    def resolve(how):
        return admin.put("/deployments/checked/problems", json={"resolutions": {problem["id"]: how}})

    [problem] = scan()
    assert problem["type"] == "mount_info_mismatch"
    assert resolve("delete_disk_reference").status_code == 400
    admin.follow(resolve("reattach_disk"))
    assert scan() == []
    assert resolve("reattach_disk").json()["code"] == Code.StateMoved


def test_env_details_learns_when_the_ca_runs_out(admin):
    [authority] = admin.json("/director/certificate_expiry")

    assert 3600 < authority["days_left"] <= 3650


@pytest.fixture
def web_folder(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as web:
        threading.Thread(target=web.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{web.server_port}"
        web.shutdown()


def test_a_release_is_uploaded_by_url_and_its_packages_are_then_known(admin, sim, tmp_path, web_folder):
    (tmp_path / "r.tgz").write_bytes(release_tarball("fetched", "1", {"j": {"templates": {}}}, {"p": []}))
    location = {"location": f"{web_folder}/r.tgz"}

    admin.follow(admin.post("/releases", json=location | {"sha1": "0" * 40}), "error")
    admin.follow(admin.post("/releases", json=location))

    [package] = admin.json("/releases/fetched", version="1")["packages"]
    offered = {"packages": [{"name": "p", "fingerprint": package["fingerprint"]}, {"name": "q", "fingerprint": "new"}]}
    assert admin.send_yaml("/packages/matches", offered).json() == [package["fingerprint"]]
    (sim.state / "blobs" / package["blobstore_id"]).write_bytes(b"cut")
    assert admin.send_yaml("/packages/matches", offered).json() == []
    admin.follow(admin.delete("/releases/fetched?version=1"))
    assert admin.get("/releases/fetched?version=1").status_code == 404


def test_a_stemcell_is_needed_until_it_is_uploaded_and_its_upload_is_not_kept(server, admin):
    def is_needed():
        return admin.post("/stemcell_uploads", json={"stemcell": {"name": "spare", "version": "1"}}).json()["needed"]

    assert is_needed()
    task = admin.follow(admin.send_tarball("/stemcells", stemcell_tarball("spare", "spare-os"))).document["id"]
    assert not is_needed()
    eventually(lambda: not (server.command.state / f"tasks/{task}/upload").exists())
    admin.follow(admin.delete("/stemcells/spare/1"))
    assert is_needed()


def test_metrics_count_tasks_instances_and_requests(admin, reader):
    def scrape():
        families = text_string_to_metric_families(reader.get("/metrics").text)
        return {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}

    before = scrape()
    admin.deploy(manifest(group("web", 2), name="counted"))
    after = scrape()

    posts = "director_http_requests_total", "/deployments", "302", "POST"
    assert after["director_instances", "counted", "started"] == 2
    assert after["director_tasks", "done"] > before["director_tasks", "done"]
    assert after[posts] == before.get(posts, 0) + 1
    assert after["director_resurrection_enabled",] == 1


def test_a_deploy_skips_the_drain_of_the_groups_and_instances_that_it_names(admin, sim):
    inner = [{"name": "inner", "manifest": manifest(group("a"))}]
    admin.deploy(document := manifest(group("a"), group("b", 2), name="undrained", deployments=inner))
    second = admin.json("/deployments/undrained/instances")[2]["id"]
    sim.new_calls()

    ended = admin.deploy(document, recreate=True, skip_drain=f"a,b/{second},c")

    drained = [(call["deployment"], call["instance"]) for call in sim.new_calls("drain")]
    assert sorted(drained) == [("undrained", "b/0"), ("undrained-inner", "a/0")]
    assert "Warning: --skip-drain=c names no instance" in next(
        e["task"] for e in ended.events if e["stage"].startswith("Plan")
    )


@pytest.mark.parametrize("what", ["release", "stemcell"])
def test_an_error_about_an_upload_does_not_name_the_servers_copy(admin, what):
    for data in (b"no tarball", tarball({"other": ""}), tarball({f"{what}.MF": "name: [", "image": ""})):
        ended = admin.follow(admin.send_tarball(f"/{what}s", data), "error")

        assert ended.error["message"].startswith(f"the uploaded {what}")


def test_errors_do_not_give_away_the_servers_folders(admin, sim):
    workspace = Workspace(sim.state, None, "sim", Options())
    with (
        suppress(DirectorError),
        running_task(workspace, Operator(), "copy") as task,
        TemporaryDirectory(prefix="director-") as scratch,
    ):
        task.note(f"{scratch}/image is large")
        with task.step("Copying", "image"):
            (sim.state / "absent").read_text()

    ended = admin.follow(task.id, "error")

    assert ended.events[0]["message"] == "TMPDIR/image is large"
    texts = ended.events[2]["data"]["error"], ended.error["message"], ended.document["result"]
    assert [text.partition(" ")[0] for text in texts] == ["STATE/absent"] * 3


def test_a_disk_is_orphaned_only_after_a_hard_stop_and_does_not_come_back(admin):
    admin.deploy(manifest(group("db", persistent_disk=8), name="parted"))
    cid = admin.instances("parted")["db/0"]["disk_cid"]
    assert "--hard" in admin.follow(admin.delete(f"/disks/{cid}?orphan=true"), "error").error["message"]

    admin.follow(admin.put("/deployments/parted/jobs/db/0?state=detached"))
    admin.follow(admin.delete(f"/disks/{cid}?orphan=true"))
    admin.follow(admin.put("/deployments/parted/jobs/db/0?state=started"))

    assert admin.instances("parted")["db/0"]["disk_cid"] not in (None, cid)
    assert [disk["disk_cid"] for disk in admin.json("/disks") if disk["deployment_name"] == "parted"] == [cid]


def test_a_log_that_was_pruned_says_so(admin, sim):
    task = admin.deploy(manifest(name="pruned")).document["id"]
    shutil.rmtree(sim.state / f"tasks/{task}")

    [event] = admin.follow(task).events
    assert event["message"].startswith(f"the logs of task {task} are gone")
    assert admin.get(f"/tasks/{task}/output?type=debug").text == event["message"] + "\n"


def test_a_fix_with_a_target_leaves_its_namesake_in_a_nested_deployment_alone(admin, sim):
    inner = [{"name": "inner", "manifest": manifest(group("web"))}]
    admin.deploy(manifest(group("web"), name="outer", deployments=inner))
    for deployment in ("outer", "outer-inner"):
        sim.cloud.lose_vm(sim.instances(deployment)["web/0"].vm_cid)

    def rebuilt_by(target):
        sim.new_calls()
        admin.follow(admin.put(f"/deployments/outer/jobs/{target}?state=recreate&fix=true"))
        return sorted(call["deployment"] for call in sim.new_calls("create_vm"))

    assert rebuilt_by("web/0") == ["outer"]
    assert rebuilt_by("*") == ["outer", "outer-inner"]


def test_an_errands_instance_is_not_expected_to_have_a_vm(admin):
    admin.deploy(manifest(group("web"), group("smoke", job="check", lifecycle="errand"), name="expecting"))

    listed = admin.json("/deployments/expecting/instances")

    assert {instance["job"]: instance["expects_vm"] for instance in listed} == {"web": True, "smoke": False}


def test_tasks_are_found_by_the_context_id_that_they_were_asked_for_with(admin):
    def deploy(context_id):
        text = yaml.safe_dump(manifest(name="brokered"))
        headers = {"Content-Type": "text/yaml", "X-Bosh-Context-Id": context_id.encode()}
        return admin.post("/deployments", content=text, headers=headers)

    tasks = {context_id: task_of(deploy(context_id)) for context_id in ("one", "zwölf")}

    for context_id, task in tasks.items():
        assert admin.follow(task).document["context_id"] == context_id
        assert [found["id"] for found in admin.json("/tasks", context_id=context_id, limit=1)] == [task]
    assert deploy("x" * 65).json()["code"] == Code.ContextIdViolatedMax


def test_a_fix_refuses_an_instance_whose_disk_is_gone_and_so_does_its_dry_run(admin, sim):
    admin.deploy(manifest(group("db", persistent_disk=8), name="diskless"))
    before = sim.instances("diskless")["db/0"]
    sim.cloud.lose_disk(before.disk_cid)

    for task in (
        admin.post("/deployments/diskless/instance_groups/db/0/actions/recreate?ignore_unresponsive_agent=true"),
        admin.put("/deployments/diskless/jobs/db/0?state=recreate&fix=true"),
        admin.put("/deployments/diskless/jobs/db/0?state=recreate&fix=true&dry_run=true"),
    ):
        assert "the disk of db/0 is gone" in admin.follow(task, "error").error["message"]

    assert before.vm_cid in {vm.cid for vm in sim.cloud.vms() if vm.job_state == "running"}


def test_a_fix_that_cannot_build_its_instance_ends_in_an_error(admin, sim):
    sim.configure(fail=[{"method": "prepare"}])
    admin.deploy(manifest(group("web"), name="unapplied"), "error")
    sim.configure()
    sim.cloud.lose_vm(sim.instances("unapplied")["web/0"].vm_cid)

    task = admin.post("/deployments/unapplied/instance_groups/web/0/actions/recreate?ignore_unresponsive_agent=true")

    assert "it has never been deployed" in admin.follow(task, "error").error["message"]
