"""Each fault gives a clear error, and leaves nothing half-made."""

import socket

import pytest
import yaml

from tests.support.quickstart import WEB, quickstart_in
from tests.support.tarballs import symlink, tarball
from tests.support.waiting import eventually


@pytest.fixture
def quickstart(tmp_path):
    with quickstart_in(tmp_path) as quickstart:
        yield quickstart


def test_an_invalid_manifest_names_its_line_and_begins_no_state(quickstart):
    manifest = quickstart.folder / "quickstart/manifest.yml"
    manifest.write_text(manifest.read_text().replace("azs: [z1, z2]", "azs: [z1, z22]"))
    error = quickstart.deploy(status=1).err
    assert "quickstart/manifest.yml:30: " in error
    assert "did you mean 'z2'" in error
    assert not quickstart.command.state.exists()


def test_an_exhausted_subnet_is_refused_at_plan_time(quickstart):
    error = quickstart.command.json(*quickstart.arguments({f"{WEB}/instances": 500}), status=1)["error"]
    assert error["name"] == "NetworkReservationNotEnoughCapacity"
    assert all(part in error["message"] for part in ("'default'", "'z1'", "fix: "))
    assert not quickstart.command.state.exists()


def test_a_busy_port_fails_the_canary_with_its_log_and_the_same_deploy_then_finishes(quickstart):
    plan = quickstart.command.json("plan", *quickstart.arguments()[1:])
    address = next(row["ips"]["default"] for row in plan["instances"] if row["group"] == "web")

    def failure_with_log():
        """On a busy machine the watch may end before the job has said anything."""
        error = quickstart.deploy({f"{WEB}/update?/canary_watch_time": "100-3000"}, status=1).err
        return "Address already in use" in error and error

    with socket.create_server((address, 8080)):
        error = eventually(failure_with_log)
    assert "canary web/0: its jobs are not running" in error
    assert "The run did not get to web (2 of 3)" in error
    quickstart.deploy({f"{WEB}/update?/canary_watch_time": "100-30000"})
    assert len(quickstart.everywhere("/")) == 3


def test_a_failing_packaging_script_shows_its_output_and_leaves_no_vm(quickstart):
    (quickstart.folder / "quickstart/release/packages/services/packaging").write_text("echo no compiler >&2; exit 3")
    error = quickstart.deploy(status=1).err
    assert "package services: " in error
    assert "no compiler" in error
    quickstart.assert_nothing_is_left()


@pytest.mark.parametrize("members", [{"../escaped": "x"}, {"out": symlink(".."), "out/escaped": "x"}])
@pytest.mark.parametrize("verb", ["upload-release", "upload-stemcell"])
def test_an_archive_with_a_path_that_escapes_is_refused(quickstart, members, verb):
    label = yaml.safe_dump({"name": "bad", "version": "1"})
    (quickstart.folder / "bad.tgz").write_bytes(tarball({"release.MF": label, "stemcell.MF": label, **members}))
    assert "escapes its folder" in quickstart.command(verb, "bad.tgz", status=1).err
    assert list(quickstart.folder.parent.rglob("escaped")) == []
