"""Imported user data on container VMs, which reach nothing but the director's signal endpoint."""

import pytest

from director.clouds.container import user_namespace
from tests.support.command_line import Command
from tests.support.container_vms import needs_containers, require_containers
from tests.support.environment import require_shared
from tests.support.heat import attr, hot, ref, resource, server

pytestmark = needs_containers


@pytest.fixture
def director(tmp_path):
    require_containers()
    command = Command(tmp_path, "-n", "-d", "stack", "--cloud", "container")
    yield command
    command("delete-deployment", "--force", "--skip-drain", status=None)
    user_namespace.remove(command.state)


def deploy(director, template, *flags):
    director("import-heat", template, "--name", "stack", "--out", "stack", *flags)
    director("deploy", "stack/manifest.yml", "--cloud-config", "stack/cloud-config.yml")


def test_the_script_of_heats_own_example_completes_its_wait_condition_also_after_a_restart(director):
    deploy(director, require_shared("heat/examples/native_waitcondition.yaml"), "--parameter", "timeout=60")
    first = director.json("outputs")
    director("restart")

    for outputs in (first, director.json("outputs")):
        assert outputs["wc_data"] == {"1": None, "2": None, "3": "data3", "4": "data4", "5": None}
    assert first["curl_cli"].startswith("curl ")


def test_user_data_runs_once_on_each_new_vm(director):
    path = "/etc/a b/it's $HOME"
    script = 'echo run >>/runs\nprintf \'{"data": "%s"}\' "$(cat /etc/a*b/it*)" | NOTIFY -d @-\nexec sleep 600'
    parts = [
        {"config": ref("files")},
        {"config": server(script, {"NOTIFY": attr("handle", "curl_cli")})["properties"]["user_data"]},
    ]
    resources = {
        "handle": {"type": "OS::Heat::WaitConditionHandle"},
        "up": resource("OS::Heat::WaitCondition", handle=ref("handle"), timeout=60),
        "files": resource(
            "OS::Heat::CloudConfig", cloud_config={"write_files": [{"path": path, "content": "{{ $a }}"}]}
        ),
        "all": resource("OS::Heat::MultipartMime", parts=parts),
        "web": server(user_data=ref("all")),
    }
    (director.folder / "top.yaml").write_text(hot(resources, outputs={"data": attr("up", "data", "1")}))
    deploy(director, "top.yaml")

    for verb in ("restart", "recreate"):
        director(verb)

        assert director.json("outputs") == {"data": "{{ $a }}"}
        assert (
            Command(director.folder, "-d", "stack", own_process=True)("ssh", "web/0", "-c", "cat /runs").out == "run\n"
        )
