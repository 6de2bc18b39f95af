import pytest

from director.clouds.base import AgentUnreachableError, CpiError


def refusal(call, *arguments, **options):
    with pytest.raises(CpiError) as caught:
        call(*arguments, **options)
    return caught.value.type


def test_nothing_is_written_before_the_first_call(sim_cloud, records, root):
    assert (records.vms(), records.disks(), records.calls()) == ([], [], [])
    assert not root.exists()


def test_a_vm_outlives_its_run_and_is_found_by_its_agent_id(sim_cloud, open_sim, records):
    cid = sim_cloud.create_vm()
    later = open_sim()
    assert (later.call("find_vm", "a0"), later.call("find_vm", "a1"), later.call("has_vm", cid)) == (cid, None, True)
    [vm] = records.vms()
    assert (vm.cid, vm.deployment, vm.instance, vm.ips) == (cid, "shop", "web/0", ("10.0.0.10",))


@pytest.mark.parametrize(("first", "second"), [("10.0.0.5", "10.0.0.5"), ("fd00::5", "fd00:0:0:0:0:0:0:0005")])
def test_an_address_is_refused_until_its_vm_is_deleted(sim_cloud, records, first, second):
    holder = sim_cloud.create_vm(0, first)
    assert refusal(sim_cloud.create_vm, 1, second) == "VMCreationFailed"
    sim_cloud.call("delete_vm", holder)
    sim_cloud.create_vm(1, second)
    assert [vm.instance for vm in records.vms()] == ["web/1"]
    assert [call["method"] for call in records.calls()] == ["create_vm", "delete_vm", "create_vm"]


def test_a_dynamic_network_gives_no_address(sim_cloud):
    _, networks = sim_cloud.call("create_vm", "a0", "built-in", {}, {"dhcp": {"type": "dynamic"}}, [], {})
    assert networks == {"dhcp": {"type": "dynamic", "ip": None}}


def test_a_vm_needs_a_stemcell_that_exists(sim_cloud):
    stemcell = sim_cloud.call("create_stemcell", "image", {})
    sim_cloud.create_vm(0, stemcell=stemcell)
    sim_cloud.call("delete_stemcell", stemcell)
    assert refusal(sim_cloud.create_vm, 1, stemcell=stemcell) == "VMCreationFailed"


def test_an_attached_disk_cannot_be_taken_or_deleted_until_its_vm_goes(sim_cloud, records):
    first, second = sim_cloud.create_vm(0), sim_cloud.create_vm(1)
    disk = sim_cloud.mounted_disk(first)
    assert refusal(sim_cloud.call, "attach_disk", second, disk) == "CloudError"
    assert refusal(sim_cloud.call, "delete_disk", disk) == "CloudError"
    assert refusal(sim_cloud.call, "detach_disk", second, disk) == "DiskNotAttached"
    sim_cloud.call("delete_vm", first)
    sim_cloud.call("attach_disk", second, disk)
    assert (sim_cloud.call("get_disks", second), sim_cloud.send("list_disk", agent="a1")) == ([disk], [])
    sim_cloud.call("detach_disk", second, disk)
    sim_cloud.call("delete_disk", disk)
    assert records.disks() == []


def test_a_disk_is_found_by_its_request_id(sim_cloud):
    disk = sim_cloud.call("create_disk", 1024, {}, None, request_id="r1")
    assert (sim_cloud.call("find_disk", "r1"), sim_cloud.call("find_disk", "r2")) == (disk, None)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (("delete_vm", "gone"), "VMNotFound"),
        (("reboot_vm", "gone"), "VMNotFound"),
        (("set_vm_metadata", "gone", {}), "VMNotFound"),
        (("create_disk", 1, {}, "gone"), "VMNotFound"),
        (("create_disk", 0, {}, None), "CloudError"),
        (("delete_disk", "gone"), "DiskNotFound"),
        (("set_disk_metadata", "gone", {}), "DiskNotFound"),
        (("resize_disk", "gone", 2), "DiskNotFound"),
        (("create_network", {}), "NotImplemented"),
    ],
)
def test_refusals_have_the_types_of_bosh(sim_cloud, call, expected):
    assert refusal(sim_cloud.call, *call) == expected


def test_a_silenced_agent_answers_again_after_a_reboot(sim_cloud, records):
    vm = sim_cloud.create_vm()
    sim_cloud.send("ping")
    records.silence_agent(vm)
    with pytest.raises(AgentUnreachableError):
        sim_cloud.send("ping")
    sim_cloud.call("reboot_vm", vm)
    assert sim_cloud.send("ping") == "pong"


def test_staged_losses_show_through_the_cpi(sim_cloud, records):
    vm = sim_cloud.create_vm()
    lost, detached = sim_cloud.mounted_disk(vm), sim_cloud.mounted_disk(vm)
    records.lose_disk(lost)
    records.detach_disk(detached)
    assert (
        sim_cloud.call("has_disk", lost),
        sim_cloud.call("has_disk", detached),
        sim_cloud.call("get_disks", vm),
    ) == (False, True, [])
    records.lose_vm(vm)
    assert sim_cloud.call("has_vm", vm) is False
    with pytest.raises(KeyError):
        records.lose_vm(vm)
