"""What a real drain script is told of its persistent disk. A size of 0 tells a job to leave its cluster for good."""

import json

import pytest

from director import Director
from tests.support.loopback import deleting_everything
from tests.support.sim_director import group, manifest, write_release

pytestmark = pytest.mark.slow

DRAIN = '#!/bin/sh\necho "$BOSH_JOB_NEXT_STATE" > "$VCAP_ROOT/store/next-state"\necho 0\n'


def test_only_an_instance_that_is_deleted_is_told_that_its_disk_goes(tmp_path):
    def told():
        [file] = {path.resolve() for path in (tmp_path / "state").rglob("next-state")}
        size = json.loads(file.read_text())["persistent_disk"]
        file.unlink()
        return size

    release = write_release(tmp_path / "release", {"node": {"template": DRAIN, "destination": "bin/drain"}}, {})
    with deleting_everything(tmp_path / "state"), Director(tmp_path / "state", cloud="local") as director:
        director.upload_release(release)
        director.deploy(manifest(group("db", persistent_disk=10)))
        for converge, hard in [(True, False), (True, True), (False, False), (False, True)]:
            director.stop("demo", "db/0", hard=hard, converge=converge)
            assert told() == 10
            director.start("demo")
        director.recreate("demo")
        assert told() == 10
        director.delete_deployment("demo")
        assert told() == 0
