"""Properties of plans over seeded random sequences of manifests, with no database or cloud."""

from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from planners import DirectorError, State, plan_deploy, state_after
from tests.support.sequences import kept_out, sequence, static_ips
from tests.support.sim_director import write_release


@pytest.fixture(scope="module")
def specs(tmp_path_factory):
    return write_release(tmp_path_factory.mktemp("specs") / "app").parent


def holders(state):
    for deployment in state.deployments.values():
        yield from (ip for instance in deployment.instances for ip in {ip for _, ip in instance.held()})
        yield from (ip for unassigned in deployment.unassigned_vms for ip in unassigned.vm.ips.values())


def shuffled(state, random):
    deployments = {
        name: replace(stored, instances=tuple(random.sample(stored.instances, len(stored.instances))))
        for name, stored in state.deployments.items()
    }
    return replace(state, deployments=deployments)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 120))
def test_addresses_stay_sound_and_every_plan_converges(seed, specs):
    state, deployed = State(), 0
    for manifest, config in sequence(seed, length=12):
        try:
            plan = plan_deploy(manifest, cloud_config=config, state=state, release_specs=specs)
        except DirectorError as error:
            if not error.name.startswith("NetworkReservation"):
                raise
            continue
        state, deployed = state_after(plan), deployed + 1
        own = state.deployments[plan.deployment]

        assert [ip for ip, count in Counter(holders(state)).items() if count > 1] == []
        in_use = {ip for instance in own.instances for _, ip in instance.held()}
        compiling = {ip for slot in plan.compilation_slots for ip in slot.ips.values()}
        assert in_use & kept_out(config) <= static_ips(manifest)
        assert not compiling & {*kept_out(config), *plan.before.addresses, *in_use}
        for group in manifest["instance_groups"]:
            members = [instance for instance in own.instances if instance.group == group["name"]]
            assert len({member.index for member in members}) == len(members) == group["instances"]
            assert sum(member.bootstrap for member in members) == min(len(members), 1)
            assert {member.az for member in members} <= set(group["azs"])
        again = plan_deploy(manifest, cloud_config=config, state=shuffled(state, Random(seed)), release_specs=specs)
        assert again.is_empty, again.changes
    assert deployed >= 2
