"""What a CPI is sent, and what is made of its answers."""

import json
import re

import pytest

from director.clouds.base import Context
from director.clouds.client import CloudCallError
from director.clouds.cpi.protocol import read_response
from director.vm_agent.processes import Process
from planners.errors import DirectorError
from tests.support.cpi_clouds import script
from tests.support.environment import require_shared
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

CONTEXT = Context("demo", "app/0", stemcell_api_version=3)
INFO = json.dumps({"result": {"api_version": 2}, "error": None, "log": ""})


def answer(result=None):
    return json.dumps({"result": result, "error": None, "log": ""})


def new_vm(env=None, ip="127.60.0.2"):
    return ["agent-0001", "stemcell", {}, {"default": {"ip": ip}}, [], env or {"bosh": {}}]


def create_vm(session, *arguments, **keywords):
    return session.run(session.cloud.create_vm(new_vm(*arguments, **keywords), CONTEXT))


def shell_cpi(rig, body):
    """It answers `info` by itself, and runs `body` for anything else."""
    script(rig.cloud.path, f"""case "$(cat)" in *'"method": "info"'*) echo '{INFO}'; exit;; esac\n{body}""")


def cpi_log(session):
    return session.connection.task.file("cpi").read_text()


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("director.clouds.client._FIRST_PAUSE_SECONDS", 0)


@pytest.mark.parametrize(
    ("spoken", "used", "more"), [(2, 2, []), (3, 3, [{"tags": {"team": "a"}}]), (4, 3, [{"tags": {"team": "a"}}])]
)
def test_the_lower_api_version_is_used_and_from_3_a_stemcell_gets_the_runtime_tags(rig, spoken, used, more):
    rig.cloud.configure(api_version=spoken)
    with rig.director() as director:
        director.update_config("runtime", {"tags": {"team": "a", "owner": "((of_a_deployment))"}})
        director.upload_stemcell(rig.stemcell())

    info, creation = rig.cloud.requests()
    assert "api_version" not in info
    assert (creation["api_version"], creation["arguments"][1:]) == (used, [{}, *more])


@pytest.mark.parametrize("fault", [{"output": answer({"stemcell_formats": []})}, {"error": ["NotImplemented", "no"]}])
def test_a_cpi_of_version_1_is_refused(rig, fault):
    rig.cloud.stage_fault("info", **fault)
    with rig.director() as director, pytest.raises(DirectorError, match="only version 1"):
        director.upload_stemcell(rig.stemcell())


def test_a_stemcell_of_a_format_that_the_cpi_does_not_take_is_refused(rig):
    with rig.director() as director, pytest.raises(DirectorError, match=r"no CPI takes .*aws-raw"):
        director.upload_stemcell(rig.stemcell(formats=["aws-raw"]))


def test_info_is_asked_once_and_calls_about_a_vm_carry_its_stemcells_version(rig):
    with rig.session() as session:
        cloud = session.cloud
        for call in (cloud.has_disk("d", CONTEXT), cloud.detach_disk("v", "d", CONTEXT), cloud.delete_vm("v", CONTEXT)):
            session.run(call)
    with rig.workspace() as workspace:
        uuid = workspace.setting("uuid")

    requests, vm = rig.cloud.requests(), {"stemcell": {"api_version": 3}}
    assert [(request["method"], request["context"].get("vm")) for request in requests] == [
        ("info", None),
        ("has_disk", None),
        ("detach_disk", vm),
        ("delete_vm", vm),
    ]
    assert {request["context"]["director_uuid"] for request in requests} == {uuid}
    assert len({request["context"]["request_id"] for request in requests}) == len(requests)


def test_a_cpi_gets_none_of_the_directors_environment_and_its_exit_status_is_ignored(rig, monkeypatch):
    monkeypatch.setenv("DIRECTOR_DATABASE_PASSWORD", "hunter2")
    shell_cpi(rig, f"env >{rig.folder}/env; echo '{answer('disk-1')}'; exit 7")
    with rig.session() as session:
        assert session.run(session.cloud.create_disk(1, {}, "vm", CONTEXT)) == "disk-1"

    names = {line.partition("=")[0] for line in (rig.folder / "env").read_text().splitlines()}
    assert {"PATH"} <= names <= {"PATH", "HOME", "TMPDIR", "PWD", "SHLVL", "_"}


def test_a_vm_that_may_be_tried_again_is_tried_with_the_same_agent_id(rig):
    rig.cloud.stage_fault("create_vm", error=["VMCreationFailed", "no capacity", True])
    rig.cloud.stage_fault("create_vm", output=answer(["vm-1", {}]))
    with rig.session() as session:
        assert create_vm(session) == ("vm-1", {})

    assert [request["arguments"][0] for request in rig.cloud.requests("create_vm")] == ["agent-0001"] * 2


@pytest.mark.parametrize(
    ("kind", "ok_to_retry", "tries"),
    [("VMCreationFailed", True, 5), ("VMCreationFailed", False, 1), ("CloudError", True, 1)],
)
@pytest.mark.usefixtures("quick_retries")
def test_ok_to_retry_counts_only_with_vm_creation_failed(rig, kind, ok_to_retry, tries):
    error = {"type": f"Bosh::Clouds::{kind}", "message": "no capacity", "ok_to_retry": ok_to_retry}
    shell_cpi(rig, f"echo '{json.dumps({'result': None, 'error': error, 'log': ''})}'")
    with rig.session() as session, pytest.raises(CloudCallError, match=rf"\({kind}\): no capacity") as raised:
        create_vm(session)

    assert cpi_log(session).count("] create_vm") == tries
    assert raised.value.is_answer


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("Bosh::Clouds::NotImplemented", ""),
        ("InvalidCall", "Method is not known, got 'has_vm'"),
        ("Bosh::Clouds::CloudError", "Invalid Method: has_vm"),
    ],
)
def test_optional_methods_may_be_missing(rig, kind, message):
    shell_cpi(rig, f"cat {rig.folder}/answer")
    (rig.folder / "answer").write_text(json.dumps({"result": None, "error": {"type": kind, "message": message}}))
    with rig.session() as session:
        cloud = session.cloud
        session.run(cloud.set_vm_metadata("vm", {}, CONTEXT))
        session.run(cloud.set_disk_metadata("disk", {}, CONTEXT))
        assert session.run(cloud.has_vm("vm", CONTEXT))
        assert session.run(cloud.has_disk("disk", CONTEXT))
        with pytest.raises(CloudCallError, match="NotImplemented"):
            session.run(cloud.attach_disk("vm", "disk", CONTEXT))


def test_deleting_what_is_gone_succeeds(rig):
    with rig.session() as session:
        session.run(session.cloud.delete_vm("vm-gone", CONTEXT))
        session.run(session.cloud.delete_disk("disk-gone", CONTEXT))

    assert re.findall(r"s: (\w+NotFound)", cpi_log(session)) == ["VMNotFound", "DiskNotFound"]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("echo 'cannot load such file' >&2; exit 1", "status 1 and no valid response; its last words: cannot load"),
        ("echo '[]'", "no valid response"),
        ("""echo '{"result": null, "error": "text"}'""", "no valid response"),
        (f"echo '{answer('vm-1')}'", "its result is not a VM's id and its networks"),
        ("""echo '{"result": null, "error": {"type": "Aws::Throttled", "message": "slow"}}'""", "Aws::Throttled.*slow"),
    ],
)
def test_output_outside_the_protocol_is_no_answer_but_an_unknown_type_of_error_is_one(rig, body, said):
    shell_cpi(rig, body)
    with rig.session() as session, pytest.raises(CloudCallError, match=said) as raised:
        create_vm(session)

    assert raised.value.is_answer is ("Aws::" in body)


def test_a_cpi_that_cannot_be_run_is_known_to_have_left_nothing(rig):
    with rig.session() as session:
        rig.cloud.path.chmod(0o644)
        with pytest.raises(CloudCallError, match="cannot be run: Permission denied") as raised:
            create_vm(session)

    assert raised.value.is_answer


def test_a_call_that_outlasts_its_time_is_ended_with_its_children(rig):
    shell_cpi(rig, f"echo thinking >&2; sleep 600 & echo $! >{rig.folder}/child; wait")

    def timed_out_in_mid_call():
        with rig.session(cloud_timeout=0.5) as session, pytest.raises(CloudCallError, match="--cloud-timeout"):
            create_vm(session)
        return (rig.folder / "child").exists() and (rig.folder / "child").read_text() and session

    session = eventually(timed_out_in_mid_call)
    eventually(lambda: Process.at(int((rig.folder / "child").read_text())) is None)
    assert re.search(r"create_vm, .* no answer\n  thinking", cpi_log(session))


def test_all_that_a_cpi_says_is_in_the_tasks_log_but_for_secrets(rig):
    key = "-----BEGIN RSA PRIVATE KEY-----\nc2VjcmV0\n-----END RSA PRIVATE KEY-----"
    env = {"token": 'sé"cret<1>', "bosh": {"password": "secret-2", "mbus": {"cert": {"private_key": key}}}}
    rig.cloud.stage_fault("create_vm", error=["CloudError", "secret-2 is refused"])
    with rig.session() as session, pytest.raises(CloudCallError, match="<redacted> is refused"):
        create_vm(session, env)

    log = cpi_log(session)
    assert all(text in log for text in ('"agent-0001"', "answering create_vm", "create_vm is over", "CloudError"))
    assert not any(text in log for text in ("cret", "c2VjcmV0", "PRIVATE KEY"))


def test_a_vm_gets_a_password_that_nobody_knows_unless_its_manifest_has_one(rig):
    with rig.session() as session:
        for env in (None, None, {"bosh": {"password": "$6$given"}}):
            rig.cloud.stage_fault("create_vm", output=answer(["vm-1", {}]))
            create_vm(session, env)

    first, second, given = (request["arguments"][5]["bosh"]["password"] for request in rig.cloud.requests("create_vm"))
    assert re.fullmatch(r"\$6\$[./\w]{16}\$[./\w]{86}", first)
    assert (first != second, given) == (True, "$6$given")


def test_a_vm_elsewhere_brings_one_warning_that_it_cannot_reach_a_director_on_loopback(rig):
    shell_cpi(rig, f"echo '{answer(['vm-1', {}])}'")
    with rig.session() as session:
        events = session.connection.task.file("event")
        create_vm(session)
        assert "cannot reach" not in events.read_text()
        for _ in range(2):
            create_vm(session, ip="192.0.2.7")

    assert re.findall(r"cannot reach .* give (--[\w-]+)", events.read_text()) == ["--nats-address", "--blob-address"]
    assert "Warning" not in events.read_text()  # The `bosh` CLI adds that word itself.


def test_every_recorded_answer_of_boshs_own_cpi_is_understood():
    for line in require_shared("protocols/cpi.jsonl").read_text().splitlines():
        call = json.loads(line)
        response = read_response(call["request"]["method"], json.dumps(call["response"]).encode())
        if error := call["response"]["error"]:
            assert f"Bosh::Clouds::{response.error.type}" == error["type"]
        else:
            assert (response.error, response.result) == (None, call["response"]["result"])


def test_half_of_a_surrogate_pair_in_a_cpis_error_is_replaced(rig):
    rig.cloud.stage_fault(
        "create_stemcell", output=json.dumps({"error": {"type": "CloudError", "message": "a \ud800"}})
    )

    with rig.director() as director, pytest.raises(DirectorError, match=": a \ufffd"):
        director.upload_stemcell(rig.stemcell())
