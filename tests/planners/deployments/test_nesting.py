"""Plans with nested deployments."""

from planners import plan_deploy, state_after
from tests.support.binding import cloud, group, manifest
from tests.support.planning import deployed, instances_of, planned, refusal


def entry(name, outputs=None, **keys):
    return {"name": name, "manifest": manifest(outputs=outputs), **keys}


def test_each_member_of_a_counted_entry_gets_its_name_index_and_own_address():
    shards = entry("shard", {"number": "((index))"}, count=2)

    state = deployed(group(), deployments=[shards], outputs={"numbers": "((deployments.shard.number))"})

    parents = {name: stored.record.parent for name, stored in state.deployments.items()}
    assert parents == {"d": None, "d-shard-0": "d", "d-shard-1": "d"}
    assert state.deployments["d"].record.outputs == {"numbers": [0, 1]}
    assert sorted(state.addresses.values()) == sorted(parents)


def test_an_entry_reads_the_output_of_one_that_is_listed_after_it():
    reader = entry("web", {"seen": "((peers))"}, vars={"peers": "((deployments.db.ips))"})

    state = deployed(group(), deployments=[reader, entry("db", {"ips": "((instance_groups.a.ips))"})])

    assert state.deployments["d-web"].record.outputs == {"seen": [instances_of(state, "d-db")[0].ips["net"]]}


def test_entries_that_read_each_other_are_refused():
    pair = [entry(own, {"x": 1}, vars={"y": f"((deployments.{other}.x))"}) for own, other in ("pq", "qp")]

    assert refusal(group(), deployments=pair).name == "DependencyCycle"


def test_a_smaller_count_deletes_only_the_last_member():
    before = deployed(group(), deployments=[entry("shard", count=2)])

    plan = planned(group(), deployments=[entry("shard", count=1)], on=before)

    assert [change.action for change in plan.changes] == ["delete"]
    assert state_after(plan).deployments.keys() == {"d", "d-shard-0"}


def test_an_entry_does_not_take_over_a_deployment_of_the_same_name():
    state = state_after(plan_deploy(manifest(name="d-db"), cloud_config=cloud()))

    assert refusal(group(), deployments=[entry("db")], on=state).name == "NestedDeployment"


def test_a_nested_deployment_is_not_deployed_alone():
    state = deployed(group(), deployments=[entry("db")])

    assert refusal(group(), name="d-db", on=state).name == "NestedDeployment"
