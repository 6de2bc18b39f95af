"""Seeded sequences of operations, with crashes, faults and damage between them."""

import random
from contextlib import suppress

import pytest

from director import DirectorError
from tests.support.crashes import dies_at
from tests.support.invariants import assert_invariants, assert_no_data_lost, data_of, stored
from tests.support.sim_director import group, manifest

FALLIBLE = [
    *("create_vm", "delete_vm", "set_vm_metadata", "create_disk", "attach_disk", "detach_disk", "compile_package"),
    *("mount_disk", "unmount_disk", "migrate_disk", "prepare", "apply", "drain", "stop", "start", "update_settings"),
    *("pre-start", "post-start", "post-deploy"),
]
STEPS = 14


def any_manifest(dice):
    def any_group(name):
        return group(
            name,
            dice.randint(1, 3),
            job=dice.choice(["node", "node", "web"]),
            properties={"greeting": dice.choice("ab")},
            azs=dice.choice([["z1"], ["z1", "z2"], ["z2"]]),
            networks=[{"name": dice.choice(["default", "default", "signalling"])}],
            persistent_disk=dice.choice([0, 10, 10, 20]),
            env=dice.choice([{}, {}, {"mark": 1}]),
        )

    update = {"max_in_flight": dice.randint(1, 3), "vm_strategy": dice.choice(["delete-create", "create-swap-delete"])}
    return manifest(*map(any_group, dice.choice(["a", "a", "ab", "b"])), update=update)


class Life:
    def __init__(self, sim, seed):
        self.sim, self.dice = sim, random.Random(seed)
        self.manifest = None
        """None while nothing is deployed."""

    def step(self):
        sim, data = self.sim, data_of(self.sim)
        operation = self._any_operation()
        for _ in range(self.dice.choice([0, 1, 1, 2])):
            self._disturbed(operation)
            self._assert_everything_is_accounted_for()
            assert_no_data_lost(sim, data)
        if self.dice.random() < 0.25:  # The operator changes their mind instead of running it again.
            operation, data = self._deploy(), data_of(sim)
        operation(sim.director)
        assert_invariants(sim, data)
        assert self.manifest is None or sim.director.scan("demo") == []

    def _any_operation(self):
        dice, instances = self.dice, self.sim.director.instances()
        if self.manifest is None or dice.random() < 0.45:
            return self._deploy()
        instance = dice.choice(instances)
        target = dice.choice([None, instance.group, instance.name])
        converge = dice.random() < 0.5 or any(other.state == "detached" for other in instances)
        match dice.choice(["recreate", "restart", "start", "stop", "hard", "lose", "delete"]):
            case "delete":
                self.manifest = None
                return lambda director: director.delete_deployment("demo")
            case "lose":
                if instance.vm_cid:
                    self.sim.cloud.lose_vm(instance.vm_cid)
                return lambda director: director.cloud_check("demo")
            case "hard":
                return lambda director: director.stop("demo", target, hard=True, converge=converge)
            case verb:
                return lambda director: getattr(director, verb)("demo", target, converge=converge)

    def _deploy(self):
        wanted = self.manifest = any_manifest(self.dice)
        flags = {flag: self.dice.random() < 0.15 for flag in ("recreate", "recreate_persistent_disks")}
        return lambda director: director.deploy(wanted, fix=True, **flags)

    def _disturbed(self, operation):
        sim, dice = self.sim, self.dice
        if dice.random() < 0.5:
            sim.director.close()
            dies_at(dice.randint(4, 150), lambda: operation(sim.director))
            return
        faults = [
            {
                "method": method,
                "takes_effect": dice.random() < 0.5,
                "error": "NotSupported",
                "times": dice.randint(1, 2),
            }
            for method in dice.sample(FALLIBLE, 3)
        ]
        sim.configure(fail=faults)
        with suppress(DirectorError):
            operation(sim.director)
        sim.configure()

    def _assert_everything_is_accounted_for(self):
        """Even in the middle of a run, each VM has a record and holds its addresses."""
        deployments, addresses = stored(self.sim)
        holders = [holder for state in deployments.values() for holder in (*state.instances, *state.unassigned_vms)]
        recorded = {vm.agent_id for holder in holders for vm in (holder.vm, getattr(holder, "next_vm", None)) if vm}
        for vm in self.sim.cloud.vms():
            assert vm.agent_id in recorded
            assert set(vm.ips) <= set(addresses)


@pytest.mark.parametrize("seed", range(3))
def test_whatever_goes_wrong_running_it_again_keeps_every_promise(sim, seed):
    life = Life(sim, f"{seed}/{bool(sim.database)}")
    for _ in range(STEPS):
        life.step()
