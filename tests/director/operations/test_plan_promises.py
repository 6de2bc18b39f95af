"""What a plan promises, checked against the sim cloud over seeded random sequences of manifests."""

from collections import Counter

import pytest

from director import DirectorError
from planners import state_after
from planners.domain.change import DiskChange, VmChange
from tests.support.sequences import kept_out, sequence, static_ips
from tests.support.sim_director import SimDirector

pytestmark = pytest.mark.slow

REFUSALS = {"NetworkReservationAlreadyInUse", "NetworkReservationNotEnoughCapacity", "NetworkReservationError"}


def announced(plan):
    calls = Counter(("compile_package", package) for package in plan.compile)
    for change in plan.changes:
        methods = {
            "create_vm": change.vm in (VmChange.CREATE, VmChange.REPLACE, VmChange.SWAP),
            "delete_vm": change.vm in (VmChange.DELETE, VmChange.REPLACE),
            "create_disk": change.disk in (DiskChange.CREATE, DiskChange.MIGRATE),
            "stop": change.stops,
            "start": change.starts,
        }
        calls.update((method, change.name) for method, happens in methods.items() if happens)
    return calls


def made(calls, names):
    """`names` has the present name of each instance that has migrated. Compilation VMs belong to no instance."""
    methods = ("create_vm", "delete_vm", "create_disk", "delete_disk", "stop", "start", "compile_package")
    subjects = ((c["method"], c.get("package") or names.get(c.get("vm")) or c.get("instance")) for c in calls)
    return Counter((method, subject) for method, subject in subjects if method in methods and subject)


def walk(sim, seed, length):
    director, deployed = sim.director, 0
    for manifest, config in sequence(seed, length):
        director.update_cloud_config(config)
        try:
            plan = director.plan(manifest)
        except DirectorError as error:
            refusal = error.name
        else:
            refusal = None
        if refusal:
            assert refusal in REFUSALS
            continue
        director.deploy(manifest)
        deployed += 1
        calls, again = sim.new_calls(), director.plan(manifest)

        assert again.is_empty, again.changes
        names = {change.instance.vm.cid: change.name for change in plan.instances if change.instance.vm}
        assert made(calls, names) == announced(plan)
        given = {ip for call in calls if call["method"] == "create_vm" for ip in call["ips"]}
        assert given & kept_out(config) <= static_ips(manifest)

        in_cloud = [ip for vm in sim.cloud.vms() for ip in vm.ips]
        in_database = again.before.addresses
        held = [ip for instance in director.instances() for ip in instance.ips.values() if ip in in_database]
        assert (len(set(in_cloud)), len(set(held))) == (len(in_cloud), len(held))
        assert set(in_cloud) == set(in_database)
        own = {ip for ip, holder in in_database.items() if holder == plan.deployment}
        assert own == state_after(plan).deployments[plan.deployment].held()
        assert [(c.name, c.az, c.ips) for c in again.instances] == [
            (c.name, c.az, c.ips) for c in plan.instances if c.action != "delete"
        ]
    return deployed


@pytest.mark.parametrize("seed", range(10))
def test_a_deploy_does_what_its_plan_said_and_leaves_nothing_to_do(seed, tmp_path):
    sim = SimDirector(tmp_path)
    sim.director.update_settings({"local_dns": {"enabled": bool(seed % 2)}, "dns": {"allow_unresolved_names": True}})

    assert walk(sim, seed, length=10) >= 3
