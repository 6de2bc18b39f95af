import pytest
import yaml

from director import DirectorError
from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from tests.support.invariants import assert_nothing_leaked, stored
from tests.support.sim_director import group, manifest, write_release

PACKAGES = {"a": [], "b": [], "c": [], "top": ["a", "b"]}
JOBS = {"node": {"packages": ["c", "top"], "template": ""}}
WANTED = manifest(group("web"), releases=[{"name": "app", "version": "create", "url": "file://big"}])


@pytest.fixture
def deploy(sim, monkeypatch):
    write_release(sim.folder / "big", JOBS, PACKAGES)
    monkeypatch.chdir(sim.folder)

    def run(**compilation):
        config = yaml.safe_load(DEFAULT_CLOUD_CONFIG)
        config["compilation"] |= compilation
        sim.director.deploy(WANTED, cloud_config=config)

    return run


def compilations(sim):
    """Each package with its VM, in order, and the most compilation VMs that existed at once."""
    calls = [call for call in sim.new_calls() if "instance" not in call]
    alive, most = 0, 0
    for call in calls:
        alive += {"create_vm": 1, "delete_vm": -1}.get(call["method"], 0)
        most = max(most, alive)
    return {call["package"]: call["vm"] for call in calls if "package" in call}, most


@pytest.mark.parametrize(("reuse", "workers", "vms"), [(True, 2, 2), (True, 1, 1), (False, 2, 4)])
def test_packages_compile_in_order_on_at_most_so_many_vms(sim, deploy, reuse, workers, vms):
    deploy(workers=workers, reuse_compilation_vms=reuse)
    compiled, most = compilations(sim)
    order = list(compiled)
    assert max(order.index("a"), order.index("b")) < order.index("top")
    assert (len(order), len(set(compiled.values())), most) == (4, vms, workers)
    assert_nothing_leaked(sim)


def test_a_changed_package_is_compiled_again_with_those_that_depend_on_it(sim, deploy):
    deploy()
    sim.new_calls()
    (sim.folder / "big/packages/a/packaging").write_text("echo changed")
    deploy()
    assert list(compilations(sim)[0]) == ["a", "top"]


def test_after_a_failure_no_vm_or_address_is_left_and_what_compiled_is_kept(sim, deploy):
    sim.configure(fail=[{"method": "compile_package", "package": "top"}])
    with pytest.raises(DirectorError, match="package top: compile_package failed"):
        deploy()
    assert (sim.cloud.vms(), stored(sim)) == ([], ({}, {}))
    done = set(compilations(sim)[0])
    sim.configure()
    deploy()
    assert set(compilations(sim)[0]) == set(PACKAGES) - done >= {"top"}


def test_a_compilation_vm_that_cannot_be_deleted_goes_in_the_next_run(sim, deploy):
    sim.configure(fail=[{"method": "delete_vm"}])
    with pytest.raises(DirectorError, match="delete_vm failed"):
        deploy(workers=1)
    assert set(stored(sim)[1]) == {ip for vm in sim.cloud.vms() for ip in vm.ips} != set()
    sim.configure()
    deploy(workers=1)
    assert [vm.instance for vm in sim.cloud.vms()] == ["web/0"]
    assert_nothing_leaked(sim)
