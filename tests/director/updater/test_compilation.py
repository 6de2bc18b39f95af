import pytest
import yaml

from director import DirectorError
from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from tests.support.promises import assert_nothing_leaked, stored
from tests.support.rehearsal import group, manifest, write_release

PACKAGES = {"a": [], "b": [], "c": [], "top": ["a", "b"]}
JOBS = {"node": {"packages": ["c", "top"], "template": ""}}
WANTED = manifest(group("web"), releases=[{"name": "app", "version": "create", "url": "file://big"}])


@pytest.fixture
def deploy(rehearsal, monkeypatch):
    write_release(rehearsal.folder / "big", JOBS, PACKAGES)
    monkeypatch.chdir(rehearsal.folder)

    def run(**compilation):
        config = yaml.safe_load(DEFAULT_CLOUD_CONFIG)
        config["compilation"] |= compilation
        rehearsal.director.deploy(WANTED, cloud_config=config)

    return run


def compilations(rehearsal):
    """Each package with its VM, in order, and the most compilation VMs that existed at once."""
    calls = [call for call in rehearsal.new_calls() if "instance" not in call]
    alive, most = 0, 0
    for call in calls:
        alive += {"create_vm": 1, "delete_vm": -1}.get(call["method"], 0)
        most = max(most, alive)
    return {call["package"]: call["vm"] for call in calls if "package" in call}, most


@pytest.mark.parametrize(("reuse", "workers", "vms"), [(True, 2, 2), (True, 1, 1), (False, 2, 4)])
def test_packages_compile_in_order_on_at_most_so_many_vms(rehearsal, deploy, reuse, workers, vms):
    deploy(workers=workers, reuse_compilation_vms=reuse)
    compiled, most = compilations(rehearsal)
    order = list(compiled)
    assert max(order.index("a"), order.index("b")) < order.index("top")
    assert (len(order), len(set(compiled.values())), most) == (4, vms, workers)
    assert_nothing_leaked(rehearsal)


def test_a_changed_package_is_compiled_again_with_those_that_depend_on_it(rehearsal, deploy):
    deploy()
    rehearsal.new_calls()
    (rehearsal.folder / "big/packages/a/packaging").write_text("echo changed")
    deploy()
    assert list(compilations(rehearsal)[0]) == ["a", "top"]


def test_after_a_failure_no_vm_or_address_is_left_and_what_compiled_is_kept(rehearsal, deploy):
    rehearsal.configure(fail=[{"method": "compile_package", "package": "top"}])
    with pytest.raises(DirectorError, match="package top: compile_package failed"):
        deploy()
    assert (rehearsal.cloud.vms(), stored(rehearsal)) == ([], ({}, {}))
    done = set(compilations(rehearsal)[0])
    rehearsal.configure()
    deploy()
    assert set(compilations(rehearsal)[0]) == set(PACKAGES) - done >= {"top"}


def test_a_compilation_vm_that_cannot_be_deleted_goes_in_the_next_run(rehearsal, deploy):
    rehearsal.configure(fail=[{"method": "delete_vm"}])
    with pytest.raises(DirectorError, match="delete_vm failed"):
        deploy(workers=1)
    assert set(stored(rehearsal)[1]) == {ip for vm in rehearsal.cloud.vms() for ip in vm.ips} != set()
    rehearsal.configure()
    deploy(workers=1)
    assert [vm.instance for vm in rehearsal.cloud.vms()] == ["web/0"]
    assert_nothing_leaked(rehearsal)
