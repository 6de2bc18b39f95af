"""What must hold after any run that succeeded, judged by the sim cloud's own records."""

from director.workspace import Workspace
from models.ip_repository import DatabaseIpRepository
from planners.domain.vms import UnassignedReason


def stored(sim):
    """Every deployment's records, and the holder of every address."""
    workspace = Workspace(sim.state, sim.database, None, None)
    try:
        return workspace.store.deployments.all(), DatabaseIpRepository(workspace.store.database).holders()
    finally:
        workspace.close()


def data_of(sim):
    """The token that stands for the data on each disk, by its instance's id with its own name, if it has one."""
    contents = {disk.cid: disk.contents for disk in sim.cloud.disks()}
    return {i.id + disk["name"]: contents[disk["cid"]] for i in sim.director.instances() for disk in i.disks}


def assert_nothing_leaked(sim):
    deployments, addresses = stored(sim)
    instances = [instance for state in deployments.values() for instance in state.instances]
    unassigned_vms = [unassigned for state in deployments.values() for unassigned in state.unassigned_vms]
    assert {unassigned.why for unassigned in unassigned_vms} <= {UnassignedReason.ORPHANED}

    vms = sim.cloud.vms()
    assert {vm.cid for vm in vms} == {holder.vm.cid for holder in (*instances, *unassigned_vms) if holder.vm}
    without_vm = {ip for instance in instances if instance.state != "started" for ip in instance.reserved.values()}
    assert set(addresses) == {ip for vm in vms for ip in vm.ips} | without_vm

    disks = [disk.cid for instance in instances for disk in instance.disks]
    disks += [orphan.disk.cid for orphan in sim.director.orphaned_disks()]
    assert sorted(disk.cid for disk in sim.cloud.disks()) == sorted(disks)
    assert {each.cid for each in sim.cloud.snapshots()} == {each.cid for each in sim.director.snapshots()}
    assert sim.director.locks() == []


def assert_as_wanted(sim):
    """Each instance is in the state that the operator asked for, with its own disks in use and no other attached."""
    vms = {vm.cid: vm for vm in sim.cloud.vms()}
    for instance in sim.director.instances():
        if instance.state == "detached":
            assert instance.vm_cid is None
        else:
            vm, mounted = vms[instance.vm_cid], (instance.disk_cid,) if instance.disk_cid else ()
            assert vm.job_state == {"started": "running", "stopped": "stopped"}[instance.state], instance.name
            assert (set(vm.disks), vm.mounted) == ({disk["cid"] for disk in instance.disks}, mounted)


def assert_no_data_lost(sim, before):
    """`before` is an earlier `data_of`. An instance that still has a disk has its data; other data is in an orphan."""
    now, contents = data_of(sim), {disk.cid: disk.contents for disk in sim.cloud.disks()}
    orphaned = {contents[orphan.disk.cid] for orphan in sim.director.orphaned_disks()}
    for instance_id, data in before.items():
        assert now[instance_id] == data if instance_id in now else data in orphaned


def assert_invariants(sim, data_before):
    assert_nothing_leaked(sim)
    assert_as_wanted(sim)
    assert_no_data_lost(sim, data_before)
