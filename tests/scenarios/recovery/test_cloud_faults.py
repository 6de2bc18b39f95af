import json
import resource
import signal

import pytest
import yaml

from director import DirectorError, Operator
from tests.support.command_line import Command
from tests.support.invariants import assert_invariants, data_of, stored
from tests.support.postgres import fresh_database
from tests.support.postgres_relay import relayed
from tests.support.sim_director import SimDirector, group, manifest

WANTED = manifest(group("db", persistent_disk=10))


def fails(director, match):
    with pytest.raises(DirectorError, match=match), director:
        director.deploy(WANTED)


def test_r1_a_disk_whose_attachment_failed_is_the_one_that_the_retry_uses(sim):
    sim.configure(fail=[{"method": "attach_disk", "times": 1}])
    fails(sim.director, "attach_disk failed")
    [disk] = sim.cloud.disks()
    sim.director.deploy(WANTED)
    assert sim.instances()["db/0"].disk_cid == disk.cid
    assert_invariants(sim, {})


def test_a_disk_whose_creation_was_never_acknowledged_is_found(sim):
    sim.configure(fail=[{"method": "create_disk", "times": 1, "takes_effect": True}])
    fails(sim.director, "create_disk failed")
    sim.director.deploy(WANTED)
    assert [disk.cid for disk in sim.cloud.disks()] == [sim.instances()["db/0"].disk_cid]


def test_r3_a_vm_left_by_a_failed_creation_is_deleted(sim):
    sim.configure(fail=[{"method": "create_vm", "takes_effect": True}])
    fails(sim.director, "create_vm failed")
    assert (sim.cloud.vms(), stored(sim)[1]) == ([], {})


def test_r3_a_creation_that_never_answers_is_reported_and_its_address_held_back(sim):
    sim.configure(fail=[{"method": "create_vm", "times": 1, "takes_effect": True, "hang": True}])
    fails(sim.another(cloud_timeout=0.2), r"(?s)no answer within 0.2 s.*may exist, so 127.10.1.10 is held back")
    sim.director.deploy(manifest(group("web"), name="other"))
    assert sim.instances("other")["web/0"].ips == {"default": "127.10.1.11"}
    sim.director.deploy(WANTED)
    assert_invariants(sim, {})


def test_a_creation_is_retried_only_if_the_cloud_says_that_is_safe(sim):
    fault = {"method": "create_vm", "times": 2, "error": "VMCreationFailed"}
    sim.configure(fail=[fault])
    fails(sim.director, "VMCreationFailed")
    sim.configure(fail=[fault | {"ok_to_retry": True}])
    sim.director.deploy(WANTED)
    assert len(sim.new_calls("create_vm")) == 1


def test_calls_that_are_safe_to_repeat_are_retried(sim):
    sim.director.deploy(WANTED)
    data = data_of(sim)
    sim.configure(fail=[{"method": m, "times": 1} for m in ("detach_disk", "delete_vm", "set_vm_metadata")])
    sim.director.recreate("demo")
    assert_invariants(sim, data)


@pytest.mark.parametrize("tried_before", [False, True], ids=["its own VM", "a leftover"])
def test_a_forced_deletion_keeps_an_undeletable_vm_on_record_with_its_address_and_disk(sim, tried_before):
    sim.director.deploy(WANTED)
    data, before = data_of(sim), sim.instances()["db/0"]
    sim.configure(fail=[{"method": "delete_vm"}])
    said = []
    director = sim.another(Operator(progress=lambda progress: said.append(repr(progress))))
    if tried_before:
        with pytest.raises(DirectorError, match="delete_vm failed"):
            director.delete_deployment("demo")

    director.delete_deployment("demo", force=True)

    assert any(f"Warning: VM {before.vm_cid} of db/0 is left in the cloud" in text for text in said)
    assert director.deployments() == []
    assert [(found.fault, found.cid) for found in director.stray_vms()] == [("undeleted_vm", before.vm_cid)]
    assert list(stored(sim)[1]) == [before.ips["default"]]
    assert [orphan.disk.cid for orphan in director.orphaned_disks()] == [before.disk_cid]
    with pytest.raises(DirectorError, match=f"may still be attached to VM {before.vm_cid}"):
        director.rollback("demo")
    with pytest.raises(DirectorError, match=f"may still be attached to VM {before.vm_cid}"):
        director.delete_disk(before.disk_cid)
    assert not director.clean_up(all=True, dry_run=True).disks

    sim.configure()
    director.delete_vm(before.vm_cid)
    director.rollback("demo")

    assert (list(data_of(sim).values()), director.stray_vms()) == (list(data.values()), [])
    assert_invariants(sim, {})


def test_an_agent_that_cannot_list_the_disks_it_should_not_have_holds_up_no_repair(sim):
    sim.director.deploy(manifest(group("db", persistent_disk=10), group("web")))
    sim.director.delete_vm(sim.instances()["db/0"].vm_cid)
    sim.configure(fail=[{"method": "list_disk", "instance": "web/0"}])

    assert list(sim.director.cloud_check("demo").values()) == ["recreate_vm"]


def test_an_instance_without_a_vm_is_reported_even_if_it_holds_no_address(sim):
    config = yaml.safe_load(sim.director.config("cloud").text)
    config["networks"].append({"name": "dhcp", "type": "dynamic", "subnets": [{"az": "z1"}]})
    sim.director.update_cloud_config(config)
    sim.director.deploy(manifest(group("db", networks=[{"name": "dhcp"}])))
    sim.director.delete_vm(sim.instances()["db/0"].vm_cid)

    assert [finding.fault for finding in sim.director.scan("demo")] == ["missing_vm"]


def test_an_agent_that_hangs_is_given_up_after_its_time_limit(sim):
    sim.configure(fail=[{"method": "start", "times": 1, "hang": True}])
    fails(sim.another(agent_timeout=0.2), "did not answer start: no answer within 0.2 s")
    sim.director.deploy(WANTED)
    assert_invariants(sim, {})


def test_a_vm_whose_agent_never_answers_is_deleted(sim):
    sim.configure(fail=[{"method": "ping"}])
    fails(sim.another(boot_timeout=0.05), "did not answer within 0.05 s")
    assert (sim.cloud.vms(), stored(sim)[1]) == ([], {})


def test_a_postgres_that_stays_away_is_a_clear_failure_that_the_next_run_recovers_from(tmp_path):
    def cut_off(progress):
        if progress.detail == "attaching_disk":
            relay.refusals = 1000
            relay.cut_all()

    with relayed(fresh_database()) as relay:
        sim = SimDirector(tmp_path, relay.url)
        director = sim.another(Operator(progress=cut_off), lease=0.5)
        fails(director, r"(?s)the database postgresql://.* failed.*same command again")
        relay.refusals = 0
        sim.director.deploy(WANTED)
        assert_invariants(sim, {})


@pytest.mark.parametrize("room_kb", [0, 4, 40, 120, 250, 400])
def test_a_full_disk_is_a_clear_failure_that_the_next_run_recovers_from(tmp_path, room_kb):
    """No file may grow beyond a size, which fails a write as a full disk does."""

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room_kb * 1024, room_kb * 1024))

    sim = SimDirector(tmp_path)
    sim.director.deploy(WANTED)
    data, bigger = data_of(sim), manifest(group("db", 4, persistent_disk=20))
    sim.director.close()
    (tmp_path / "bigger.yml").write_text(json.dumps(bigger))
    command = Command(tmp_path)
    command.environment["PYTHONDONTWRITEBYTECODE"] = "1"  # The limit would cut it short, for every later import.
    run = command.start("-n", "deploy", "bigger.yml", preexec_fn=limit)
    err = run.communicate()[1]
    assert run.returncode == 1
    assert "Traceback" not in err
    assert "fix: " in err.partition("Error")[2] or "errors:" in err, err
    sim.director.deploy(bigger)
    assert_invariants(sim, data)
