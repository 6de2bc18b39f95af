"""What a team's admin gets of ssh and snapshots."""

import pytest

from tests.support.serving import on_sim, serving
from tests.support.sim_director import SimDirector, group, manifest


@pytest.mark.slow
def test_a_team_has_its_logs_after_an_ssh_and_no_snapshot_of_an_earlier_namesake(tmp_path):
    sim, document = SimDirector(tmp_path), manifest(group("db", persistent_disk=10))
    with sim.director as director, serving(on_sim(tmp_path), "--silence", "86400") as server:
        director.update_settings({"snapshots": {"enabled": True}})
        director.deploy(document)
        [earlier] = director.take_snapshot("demo")
        director.delete_deployment("demo")
        blue = server.new_user("ada", "--team", "blue")
        blue.deploy(document)
        [own] = director.take_snapshot("demo")

        assert blue.delete(f"/deployments/demo/snapshots/{earlier.cid}").json()["code"] == 70008
        blue.follow(blue.delete(f"/deployments/demo/snapshots/{own.cid}"))
        assert [snapshot.cid for snapshot in sim.cloud.snapshots()] == [earlier.cid]

        logs = blue.follow(blue.get("/deployments/demo/jobs/db/0/logs")).document["result"]
        later = blue.follow(blue.post("/deployments/demo/scans")).document["id"]
        (sim.state / f"tasks/{later}/result").write_text('[{"command": "cleanup"}]\n')  # No sim VM takes ssh.
        assert blue.get(f"/resources/{logs}").status_code == 200
