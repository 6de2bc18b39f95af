"""A server with a CPI, its own nats-server and real agents."""

from tests.support.command_line import Command
from tests.support.cpi_clouds import cpi_rig, group, manifest
from tests.support.serving import serving
from tests.support.waiting import eventually


def test_a_server_rebuilds_a_vm_that_has_died_unless_that_is_switched_off(tmp_path):
    with cpi_rig(tmp_path) as rig:
        with rig.director() as director:
            rig.prepare(director)
        command = Command(tmp_path, *rig.flags())
        with serving(command, "--silence", "1", "--agent-timeout", "8") as server:
            admin = server.admin
            admin.put("/resurrection", json={"resurrection_paused": True}).raise_for_status()
            admin.deploy(manifest(group("app", persistent_disk=8)))
            before = admin.instances()["app/0"]

            rig.cloud.power_off(before["vm_cid"])
            eventually(lambda: 'director_silent_instances{deployment="demo"} 1' in admin.get("/metrics").text)
            assert "director_repairs_queued_total 0" in admin.get("/metrics").text
            command("update-resurrection", "on")
            [repair] = eventually(lambda: [task for task in admin.json("/tasks") if task["user"] == "resurrector"][-1:])
            admin.follow(repair["id"])

            after = admin.instances()["app/0"]
            assert (after["job_state"], after["disk_cid"]) == ("running", before["disk_cid"])
            assert rig.cloud.vms() == [after["vm_cid"]] != [before["vm_cid"]]
