"""Without a sandbox, the local cloud refuses a release that was written for a VM before it runs any of its scripts."""

import os

import pytest
import yaml

from director.clouds.local.sandbox import why_unavailable
from tests.support.command_line import Command
from tests.support.environment import require_program
from tests.support.local_vms import refuse_bubblewrap
from tests.support.loopback import deleting_everything, own_cloud_config

pytestmark = pytest.mark.slow

FOR_A_VM = "ls /var/vcap/jobs"
PORTABLE = 'ls "${VCAP_ROOT:-/var/vcap}/jobs"'


@pytest.fixture
def command(tmp_path):
    command = Command(tmp_path, "-n", "-d", "demo")
    command.with_bubblewrap = os.environ["PATH"]
    with pytest.MonkeyPatch.context() as monkeypatch:
        refuse_bubblewrap(tmp_path / "bin", monkeypatch)
        command.environment["PATH"] = command.without_bubblewrap = os.environ["PATH"]
    command.cloud_config = own_cloud_config(tmp_path)
    with deleting_everything(command.state):
        yield command


def write(command, hook="", packaging="", unused="", default="", version="create"):
    """Writes a release whose scripts each leave a trace, and gives the arguments that deploy its job `app`."""
    trace = f"touch {command.folder}/ran 2> /dev/null || true"
    files = {"config/final.yml": "name: demo", "packages/tool/spec": "name: tool\nfiles: []"}
    files["packages/tool/packaging"] = f"{trace}\n{packaging}"
    for job, body in (("app", hook), ("other", unused)):
        spec = {"name": job, "templates": {"hook": "bin/pre-start"}, "packages": ["tool"]}
        files[f"jobs/{job}/spec"] = yaml.safe_dump(spec | {"properties": {"folder": {"default": default}}})
        files[f"jobs/{job}/monit"] = "check file log with path /var/vcap/sys/log"
        files[f"jobs/{job}/templates/hook"] = f"#!/bin/sh\n{trace}\n{body}\n"
    for name, text in files.items():
        (command.folder / "release" / name).parent.mkdir(parents=True, exist_ok=True)
        (command.folder / "release" / name).write_text(text)
    group = {"name": "app", "instances": 1, "azs": ["z1"], "vm_type": "default", "stemcell": "default"}
    group |= {"networks": [{"name": "default"}], "jobs": [{"name": "app", "release": "demo"}]}
    manifest = {
        "name": "demo",
        "releases": [{"name": "demo", "version": version} | ({"url": "file://release"} if version == "create" else {})],
        "stemcells": [{"alias": "default", "os": "host", "version": "latest"}],
        "update": {"canaries": 1, "max_in_flight": 1, "canary_watch_time": "1-9000", "update_watch_time": "1-9000"},
        "instance_groups": [group],
    }
    (command.folder / "manifest.yml").write_text(yaml.safe_dump(manifest))
    return ["deploy", "manifest.yml", "--cloud-config", command.cloud_config]


@pytest.mark.parametrize(
    ("release", "finding"),
    [
        ({"hook": FOR_A_VM}, "job 'app' of release 'demo' names /var/vcap in templates/hook"),
        ({"hook": f"# Not for $VCAP_ROOT.\n{FOR_A_VM}"}, "job 'app' of release 'demo' names /var/vcap"),
        ({"default": "/var/vcap/store"}, "job 'app' of release 'demo' names /var/vcap in spec"),
        ({"hook": PORTABLE, "packaging": FOR_A_VM}, "package 'tool' names /var/vcap in packaging"),
        ({"unused": FOR_A_VM}, "release 'demo' names /var/vcap in its job 'other'"),
    ],
)
def test_it_is_refused_before_anything_runs_or_is_stored(command, release, finding):
    arguments = write(command, **release)
    error = command(*arguments, status=1).err
    assert all(part in error for part in (finding, "No permissions to create a namespace", "`--cloud container`"))
    assert not (command.folder / "ran").exists()
    assert not command.state.exists()
    command("plan", *arguments[1:])
    command("--cloud", "sim", *arguments)


def test_an_uploaded_one_is_refused_too(command):
    arguments = write(command, packaging=FOR_A_VM, version="latest")
    command("upload-release", "release")
    assert "written for a VM" in command(*arguments, status=1).err
    assert not (command.folder / "ran").exists()


def test_the_variable_monit_files_comments_and_unused_jobs_are_no_reason_to_refuse(command):
    command(*write(command, hook=PORTABLE, packaging="# As in /var/vcap/packages.", unused=FOR_A_VM))
    assert (command.folder / "ran").exists()


def test_what_counts_is_the_vm_that_the_jobs_would_run_on(command):
    if require_program("bwrap") and why_unavailable(command.folder):
        pytest.skip("bubblewrap is refused here")
    command(*write(command, hook=PORTABLE))
    (command.folder / "ran").unlink()
    command.environment["PATH"] = command.with_bubblewrap
    arguments = write(command, hook=FOR_A_VM)
    assert "the VM of app/0 was started without bubblewrap" in command(*arguments, status=1).err
    command(*arguments, "--recreate")

    command.environment["PATH"] = command.without_bubblewrap
    command("restart")
    assert "written for a VM" in command("recreate", status=1).err
    command("delete-deployment")
    assert not (command.folder / "ran").exists()
