import os

import pytest

from director.clouds.base import AgentError
from tests.support.local_vms import in_both_modes, script
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_mounting_and_unmounting_can_be_repeated(host):
    vm, disk = host.vm(), host.disk(value="42")
    for _ in range(2):
        vm.attach(disk)
        assert (vm.send("list_disk"), (vm.vcap / "store/value").read_text()) == ([disk], "42")
    for _ in range(2):
        vm.send("unmount_disk", disk)
        vm.send("remove_persistent_disk", disk)
        assert (vm.send("list_disk"), list((vm.vcap / "store").iterdir())) == ([], [])
    with pytest.raises(AgentError, match="could not be found"):
        vm.send("mount_disk", disk)


@in_both_modes
def test_a_finished_migration_is_not_done_again(host):
    vm, old, new = host.vm(), host.disk(value="42"), host.disk()
    vm.attach(old)
    vm.attach(new)
    assert vm.send("list_disk") == [old, new]
    vm.send("migrate_disk", old, new)
    (vm.vcap / "store/later").write_text("43")

    vm.attach(old)
    vm.send("migrate_disk", old, new)
    host.call("detach_disk", vm.cid, old)
    vm.send("migrate_disk", old, new)

    assert vm.send("list_disk") == [new]
    assert (host.on_disk(old), host.on_disk(new)) == ({"value": "42"}, {"value": "42", "later": "43"})


def test_an_interrupted_migration_starts_over(host, tmp_path, monkeypatch):
    stalling = tmp_path / "stalling" / "cp"
    stalling.parent.mkdir()
    stalling.write_text(script('echo half > "$3/partial"; exec sleep 600'))
    stalling.chmod(0o755)
    monkeypatch.setenv("PATH", f"{stalling.parent}:{os.environ['PATH']}")
    vm, old, new = host.vm(), host.disk(value="42"), host.disk()
    vm.attach(old)
    vm.attach(new)
    vm.post("migrate_disk", old, new)
    eventually(lambda: host.on_disk(new))
    vm.kill_agent()
    stalling.unlink()

    vm.send("migrate_disk", old, new)

    assert host.on_disk(old) == host.on_disk(new) == {"value": "42"}
    assert vm.send("list_disk") == [new]


def test_the_data_is_copied_even_if_the_new_disk_was_mounted_first(host):
    vm, old, new = host.vm(), host.disk(value="42"), host.disk()
    vm.attach(new)
    vm.attach(old)
    vm.send("migrate_disk", old, new)
    assert (vm.vcap / "store/value").read_text() == "42"


def test_what_jobs_wrote_to_the_old_disk_after_a_copy_is_copied_too(host):
    vm, old, new = host.vm(), host.disk(value="42"), host.disk()
    vm.attach(old)
    vm.attach(new)
    vm.send("migrate_disk", old, new)
    vm.send("unmount_disk", new)
    vm.attach(old)
    (vm.vcap / "store/value").write_text("43")
    vm.send("migrate_disk", old, new)
    assert host.on_disk(new) == {"value": "43"}


@pytest.mark.parametrize("contents", [{}, {"other": "data"}])
def test_a_disk_with_data_of_its_own_is_never_overwritten(host, contents):
    vm, old, new = host.vm(), host.disk(**contents), host.disk(value="42")
    vm.attach(old)
    vm.attach(new)
    with pytest.raises(AgentError, match="has data of its own"):
        vm.send("migrate_disk", old, new)
    assert host.on_disk(new) == {"value": "42"}
