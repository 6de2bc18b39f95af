"""The routes that the `bosh` CLI's snapshot commands use."""

import re

import pytest

from tests.support.serving import on_sim, serving
from tests.support.sim_director import SimDirector, group, manifest
from tests.support.waiting import eventually

PATH = "/deployments/demo/snapshots"


@pytest.mark.slow
def test_snapshots_are_taken_listed_deleted_and_scheduled(tmp_path):
    sim = SimDirector(tmp_path)
    with sim.director as director, serving(on_sim(tmp_path)) as server:
        admin = server.admin
        director.deploy(manifest(group("db", 2, persistent_disk=10)))
        assert "no snapshot was taken" in admin.follow(admin.post(PATH)).document["result"]
        assert admin.json("/info")["features"]["snapshots"] == {"status": False}

        director.update_settings({"snapshots": {"enabled": True}, "scheduled_jobs": []})
        assert admin.json("/info")["features"]["snapshots"] == {"status": True}
        second = sim.instances()["db/1"]
        admin.follow(admin.post(own := f"/deployments/demo/jobs/db/{second.id}/snapshots"))
        [listed] = admin.json(own)
        assert re.fullmatch(r"[-\d]{10} [:\d]{8} UTC", listed.pop("created_at"))
        cid = sim.cloud.snapshots()[0].cid
        assert listed == {"job": "db", "index": 1, "uuid": second.id, "snapshot_cid": cid, "clean": False}

        admin.follow(admin.post(PATH))
        admin.follow(admin.delete(f"{PATH}/{cid}"))
        assert (len(admin.json(PATH)), admin.delete(f"{PATH}/{cid}").json()["code"]) == (2, 70008)
        admin.follow(admin.delete(PATH))
        assert admin.json(PATH) == sim.cloud.snapshots() == []

        job = {"command": "SnapshotDeployments", "schedule": "* * * * * *"}
        director.update_settings({"snapshots": {"enabled": True}, "scheduled_jobs": [job]})
        assert eventually(director.snapshots, seconds=60)[0].cause == "schedule"
