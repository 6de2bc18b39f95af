"""A call through a server: its files, its questions, and its task."""

import json
import re
import tarfile
import threading

import httpx
import pytest
import yaml

from director import Director, DirectorError, Operator, Options
from director.remote.connection import Connection
from director.server.calls import conversations
from director.server.calls.routes import CALL_ENDPOINTS
from tests.support.command_line import Command
from tests.support.remote import PASSWORD
from tests.support.serving import Client, release_tarball, stemcell_tarball
from tests.support.sim_cli import SimCli
from tests.support.sim_director import JOBS, group, manifest, write_release

pytestmark = pytest.mark.slow

_VARYING = re.compile(
    r"[0-9a-f]{8}-[0-9a-f-]{27}|(?<=-)[0-9a-f]{8,}|\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d|[\d.]+ s\b|Duration:.*|\.1:\d+/\S+"
)


def a_days_work(cli):
    """Runs most commands once, and returns all that they print, without times and ids."""

    def stack(greeting):
        web = group("web", 2, "web", {"greeting": f"{greeting} ((word))"})
        words = [{"name": "word", "type": "password"}]
        document = manifest(web, group("check", job="check", lifecycle="errand"), variables=words)
        document["releases"] = [{"name": "app", "version": "create", "url": "file://specs/app"}]
        return document | {"deployments": [{"name": "db", "manifest": "db.yml"}], "outputs": {"said": greeting}}

    nested = manifest(group("db", 1, "db", persistent_disk=10))
    cli.write("db.yml", nested | {"releases": stack("")["releases"]})
    cli.write("one.yml", stack("one"))
    cli.write("two.yml", stack("two"))
    cli.write("bad.yml", manifest(group("web", vm_type="huge")))
    commands = """
        plan one.yml; deploy one.yml; plan two.yml --out saved; apply saved; apply saved; deploy bad.yml; history
        history --diff; rollback; outputs; variables; rotate word; stop web/0; start; run-errand check; deployments
        instances --ps; releases; take-snapshot; cloud-check --auto; clean-up; task 1; manifest; delete-deployment
        disks --orphaned; tasks; events; settings; configs; stop
    """
    printed = []
    for command in re.split(r"[;\n]", commands.strip()):
        outcome = cli("-d", "demo", *command.split(), status=None)
        text = _VARYING.sub("", (outcome.out + outcome.err).replace(str(cli.folder), ""))
        lines = (" ".join(line.split()) for line in text.splitlines())
        printed.append((command, outcome.status, sorted(lines)))  # Steps that run at once end in any order.
    return printed


def test_commands_print_the_same_through_a_server(tmp_path_factory, servers):
    local, remote = (SimCli(tmp_path_factory.mktemp(name), uploads=False) for name in ("local", "remote"))
    remote.servers, remote.state = servers, tmp_path_factory.mktemp("elsewhere") / "state"

    for through_server, on_state in zip(a_days_work(remote), a_days_work(local), strict=True):
        assert through_server == on_state
    assert not (remote.folder / ".director").exists()
    assert list((remote.state / "calls").iterdir()) == []


def test_a_plan_that_is_declined_leaves_no_task(served):
    with pytest.raises(DirectorError) as stopped:
        served.client(operator=Operator(confirm=lambda plan: False)).deploy(manifest(group("web")))

    assert stopped.value.name == "TaskCancelled"
    assert [task.description for task in served.director.tasks()] == ["create release"]


def test_the_operator_is_asked_again_if_the_plan_changes_meanwhile(served):
    served.director.deploy(manifest(group("web", 2)))
    shown = []

    def confirm(plan):
        shown.append([change.name for change in plan.changes])
        return len(shown) == 1 and bool(served.director.deploy(manifest(group("web", 1))))

    with pytest.raises(DirectorError, match="nothing was changed"):
        served.client(operator=Operator(confirm=confirm)).deploy(manifest(group("web", 3)))

    assert shown == [["web/2"], ["web/1", "web/2"]]
    assert list(served.instances()) == ["web/0"]


def test_what_the_callers_own_function_raises_reaches_the_caller(served):
    with pytest.raises(ZeroDivisionError):
        served.client().update_settings({"name": "new"}, confirm=lambda update: 1 / 0)

    assert served.director.settings()["name"] != "new"


def test_a_question_that_nobody_attends_ends_the_call(served, monkeypatch):
    monkeypatch.setattr(conversations, "UNATTENDED_SECONDS", 0)

    with pytest.raises(DirectorError, match="its operator has gone"):
        served.client(operator=Operator(confirm=lambda plan: threading.Event().wait(0.3))).deploy(manifest(group("a")))


def test_cancelling_ends_the_task_as_it_does_locally(served):
    served.configure(latency={"start": 0.3})
    cancelled = threading.Event()
    operator = Operator(
        cancelled=cancelled, progress=lambda step: step.stage == "Updating instance" and cancelled.set()
    )

    with pytest.raises(DirectorError) as stopped:
        served.client(operator=operator).deploy(manifest(group("web", 20)))

    assert (stopped.value.name, served.director.tasks()[0].state) == ("TaskCancelled", "cancelled")


def test_after_a_broken_connection_the_call_goes_on_and_misses_nothing(served):
    served.configure(latency={"create_vm": 0.3})
    steps = []

    def progress(step):
        steps.append((step.stage, step.subject, step.state))
        if len(steps) == 2:
            served.servers.drop_connections()

    result = served.client(operator=Operator(progress=progress)).deploy(manifest(group("web", 2)))

    logged = [json.loads(line) for line in served.director.task_output(result.task)]
    finished = [step for step in steps if step[2] == "finished"]
    assert len(finished) == len(set(finished)) > 2
    assert ("Updating instance", "web/1", "finished") in finished
    assert logged[-1]["state"] == "finished"


def test_files_travel_both_ways(served, tmp_path):
    client = served.client()
    (tmp_path / "extra.tgz").write_bytes(release_tarball("extra", "2", {"job": {"templates": {}}}, {"package": []}))
    (tmp_path / "stemcell.tgz").write_bytes(stemcell_tarball("image", "linux"))
    task = client.deploy(manifest(group("db", job="db"))).task

    assert str(client.upload_release(tmp_path / "extra.tgz")) == "extra/2"
    assert str(client.upload_release(tmp_path / "release")) == "app/0+dev.1"
    assert client.upload_stemcell(tmp_path / "stemcell.tgz").os == "linux"
    exported = client.export_release("demo", "app/0+dev.1", "host/1", dir=tmp_path)
    client.timeline(task, tmp_path / "timeline.html")
    client.logs("demo", tmp_path / "logs.tgz")

    assert exported.parent == tmp_path
    assert tarfile.is_tarfile(exported)
    assert "Updating instance" in (tmp_path / "timeline.html").read_text()
    assert tarfile.is_tarfile(tmp_path / "logs.tgz")


def test_the_server_asks_for_a_release_instead_of_reading_its_path(served, monkeypatch):
    own = manifest(group("a"))
    own["releases"] = [{"name": "app", "version": "create", "url": str(served.folder / "release")}]

    def absent(question, upload):
        raise FileNotFoundError(question["source"])

    monkeypatch.setattr("director.remote.local_files.send_release", absent)

    for call in (lambda client: client.plan(own), lambda client: client.upload_release(served.folder / "release")):
        with pytest.raises(FileNotFoundError):
            call(served.client())


def test_a_rollout_of_the_fleet_brings_the_local_release_of_a_runtime_config(served):
    client = served.client()
    served.director.deploy(manifest(group("web", job="web")))
    folder = write_release(served.folder / "agent", {"node": JOBS["node"]}, {}, name="agent")
    config = {
        "releases": [{"name": "agent", "version": "create", "url": f"file://{folder}"}],
        "addons": [{"name": "extra", "jobs": [{"name": "node", "release": "agent"}]}],
    }
    served.director.update_config("runtime", config)

    client.deploy_all()

    assert "agent/0+dev.1" in served.director.deployments()[0].releases


def test_a_saved_plan_brings_its_local_release_and_fills_the_vars_store(tmp_path, servers):
    cli = SimCli(tmp_path, uploads=False)
    cli.servers = servers
    words = [{"name": "word", "type": "password"}]
    document = manifest(group("db", job="db"), group("a", properties={"greeting": "((word))"}), variables=words)
    document["releases"] = [{"name": "app", "version": "create", "url": "specs/app"}]
    cli.plan(document, "--vars-store", "store.yml", "--out", "saved")
    cli("apply", "saved")
    write_release(tmp_path / "specs/app", JOBS | {"node": JOBS["node"] | {"template": "{{ p('greeting') }}!"}})

    cli.deploy(document, "--vars-store", "store.yml")

    assert list(yaml.safe_load((tmp_path / "store.yml").read_text())) == ["word"]
    assert [release["version"] for release in cli.json("releases")] == ["0+dev.2", "0+dev.1"]


def test_limits_travel_with_a_call_and_addresses_do_not(served):
    served.configure(latency={"create_vm": 5})

    with pytest.raises(DirectorError, match=r"0\.05"):
        served.client(options=Options(cloud_timeout=0.05)).deploy(manifest(group("web")))
    with pytest.raises(DirectorError, match="--signal-address is the server's"):
        served.client(options=Options(signal_address="127.0.0.1:1")).deployments()
    with pytest.raises(DirectorError, match="--max-cloud-calls cannot be 0"):
        served.client(options=Options(max_cloud_calls=0)).scan()


@pytest.mark.parametrize(
    ("arguments", "variables", "said"),
    [
        ("backup file", {}, "works only on the director's own machine"),
        ("serve", {}, "works only on the director's own machine"),
        ("-d demo ssh web/0", {}, "'bosh ssh' goes through the server"),
        ("deployments -e http://127.0.0.1", {}, "not the https URL"),
        ("deployments -e 127.0.0.1 --state here", {}, "does not go with --state"),
        ("deployments", {"BOSH_CLIENT": ""}, "there are no credentials"),
        ("deployments", {"BOSH_CLIENT_SECRET": "wrong"}, "does not accept the credentials"),
        ("deployments", {"BOSH_CA_CERT": ""}, "is not trusted"),
        ("deployments", {"BOSH_CA_CERT": "missing.pem"}, "missing.pem"),
        ("deployments", {"DIRECTOR_ENVIRONMENT": "", "BOSH_ENVIRONMENT": "example"}, "add -e example"),
    ],
)
def test_a_command_that_cannot_go_through_says_why(tmp_path, servers, arguments, variables, said):
    command = Command(tmp_path)
    command.environment |= servers.variables(tmp_path / "served", "sim") | variables

    outcome = command(*arguments.split(), status=None)

    assert (bool(outcome.status), said in outcome.err) == (True, True), outcome.err
    assert not command.state.exists()


@pytest.mark.parametrize("said", ["<html>", '{"a": 1}', '["result"]', '["error", {}]'])
def test_another_kind_of_server_is_said_to_be_one(monkeypatch, said):
    answering = httpx.MockTransport(lambda request: httpx.Response(200, text=said))
    monkeypatch.setattr(Connection, "_http", httpx.Client(base_url="https://127.0.0.1", transport=answering))
    monkeypatch.setattr(Connection, "_find_uaa", lambda _: "")

    with pytest.raises(DirectorError, match="does not answer as"):
        Director(environment="127.0.0.1").locks()


def test_the_ca_may_be_a_file_and_a_state_flag_wins_over_the_variable(servers, tmp_path):
    (tmp_path / "ca.pem").write_text(servers.ca)
    command = Command(tmp_path)
    command.environment |= servers.variables(tmp_path / "served") | {"BOSH_CA_CERT": "ca.pem", "BOSH_ENVIRONMENT": "x"}
    command("upload-release", write_release(tmp_path / "release"))

    assert (len(command.json("releases")), command.json("releases", "--state", "other")) == (1, [])


def test_the_routes_need_credentials_and_refuse_what_is_malformed(served):
    variables = served.servers.variables(served.state)
    variables["BOSH_ENVIRONMENT"] = variables["DIRECTOR_ENVIRONMENT"]
    bodies = ["", "[]", '{"protocol": 1}', '{"protocol": 0}', "[" * 100_000]
    arguments = [["dict"], ["dict", "number", "two"], ["dict", "number", 1, "other", 2], ["path", "/"], 5]
    bodies += [json.dumps({"protocol": 1, "arguments": each}) for each in arguments]

    with Client(variables, None) as nobody, Client(variables, (variables["BOSH_CLIENT"], PASSWORD)) as admin:
        paths = [(e.method, re.sub(r"\{\w+\}", "0" * 32, e.path)) for e in CALL_ENDPOINTS]
        assert {nobody.request(*path).status_code for path in paths} == {401}
        assert {admin.request(*path, content="{}").status_code for path in paths[1:]} == {404}
        answers = [admin.post("/calls/task", content=body).json() for body in bodies]
        answers += [admin.post(f"/calls/{name}", content=bodies[-5]).json() for name in ("backup", "__init__")]

    assert {(kind, error["problems"][0][0]) for kind, error in answers} <= {("error", 900000), ("error", 900005)}


def test_a_director_for_a_server_opens_nothing_until_it_is_used(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    with Director(environment="127.0.0.1") as director, pytest.raises(DirectorError, match="own machine"):
        director.replace_key()

    assert list(tmp_path.iterdir()) == []


def test_a_url_is_not_taken_for_a_new_state_folder():
    with pytest.raises(DirectorError, match="'environment'") as refusal:
        Director("https://127.0.0.1:25555")

    assert refusal.value.name == "BadUsage"
