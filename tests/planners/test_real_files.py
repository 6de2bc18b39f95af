"""Files as they are found in public repositories, and arguments as callers write them."""

import pytest
import yaml

from director import Sources
from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from planners import DirectorError, plan_deploy, state_after
from planners.documents import load
from tests.support import sim_director
from tests.support.binding import cloud, errors, group, job, manifest, subnet, warnings
from tests.support.planning import actions, deployed, planned, refusal, slots


def properties(plan):
    return plan.changes[0].spec.software.jobs[0].context["properties"]


def with_value(value, **keys):
    return manifest(group("a", job("node", properties={"port": value})), **keys)


def test_two_merge_keys_are_both_merged_in_order_as_by_the_bosh_cli():
    text = "a: &a {x: 1, y1: 1}\nb: &b {x: 2, z: 2}\nc:\n  <<: *a\n  <<: *b\n  z: 3\n"

    assert load(text, "m.yml", on_duplicates=pytest.fail)["c"] == {"x": 2, "y1": 1, "z": 3}


def test_the_lists_of_a_cloud_config_are_flattened_by_one_level():
    config = cloud([{"name": "more", "subnets": [subnet(3, az="z1")]}], [], vm_types=[[{"name": "small"}]])

    assert slots(planned(group(networks=[{"name": "more"}]), config=config)) == {"a/0": ("z1", "10.0.3.2")}
    assert len(config["networks"]) == 3
    assert "must be a mapping, but is a list" in str(refusal(config=cloud([[{"name": "deep"}]])))


@pytest.mark.parametrize(
    ("entry", "advice"),
    [
        (group(disk_type="ssd"), "did you mean 'persistent_disk_type'?"),
        (group(disk_size=5), "did you mean 'persistent_disk'?"),
        (group(max_in_flight=5), "it belongs under 'update'"),
        (group(static_ips=[]), "it belongs in an entry of a group's 'networks'"),
        (group(consumes={}), "it belongs in an entry of 'jobs'"),
        (group("a", job("node", persistent_disk=5)), "it belongs in an instance group"),
    ],
)
def test_a_key_that_belongs_elsewhere_is_told_where(entry, advice):
    [warning] = warnings(manifest(entry))
    assert advice in warning


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("vm_types:\n- name:\xa0small\n", "a no-break space (U+00A0)"),
        ("vm_types:\n  -\xa0name: small\n", "a no-break space (U+00A0)"),
        ("vm_types:\n- name:\u3000small\n", "ideographic space (U+3000)"),
    ],
)
def test_a_false_space_that_changes_the_shape_of_a_value_is_named(text, named):
    [problem] = errors(manifest(), cloud() | load(text, "cloud.yml"))
    assert named in problem.cause


@pytest.mark.parametrize("type", ["value", "json", "user"])
def test_a_variable_of_a_type_that_is_not_generated_must_be_supplied(type):
    document = with_value("((x))", variables=[{"name": "x", "type": type}])

    with pytest.raises(DirectorError, match="supply its value with -v x=VALUE"):
        plan_deploy(document, cloud_config=cloud())
    assert properties(plan_deploy(document, cloud_config=cloud(), variables={"x": 1})) == {"port": 1}


@pytest.mark.parametrize(
    ("name", "os"),
    [
        ("bosh-aws-xen-hvm-ubuntu-jammy-go_agent", "ubuntu-jammy"),
        ("bosh-warden-boshlite-ubuntu-noble", "ubuntu-noble"),
        ("bosh-google-kvm-windows2019-go_agent", "windows2019"),
        ("golden-image", None),
    ],
)
def test_offline_the_os_of_a_stemcell_is_told_from_its_name_or_the_plan_warns(name, os):
    stemcells = [{"alias": "default", "name": name, "version": "1"}]
    addon = {"name": "x", "jobs": [job("extra", "tools")], "include": {"stemcell": [{"os": os or "ubuntu-jammy"}]}}

    plan = planned(on=deployed(stemcells=stemcells), stemcells=stemcells, addons=[addon])

    assert actions(plan) == ({"a/0": "update"} if os else {})
    assert any("does not tell its OS" in warning for warning in plan.warnings) == (os is None)


def test_a_given_value_may_mention_other_given_values(tmp_path):
    values = {"url": "db://((login))@((db.host)) $((i))", "login": "me:((pw))", "pw": "x", "i": 1, "db": {"host": "h"}}
    document = sim_director.manifest(sim_director.group("a", properties={"greeting": "((url))"}))

    online = sim_director.SimDirector(tmp_path).director.plan(document, sources=Sources(values=values))
    offline = plan_deploy(document, cloud_config=DEFAULT_CLOUD_CONFIG, variables=values)

    assert properties(online) == properties(offline) == {"greeting": "db://me:x@h $((i))"}
    assert online.warnings == ()


def test_given_values_that_mention_each_other_in_a_cycle_are_refused_unshown():
    with pytest.raises(DirectorError, match="cycle") as raised:
        plan_deploy(with_value("((a))"), cloud_config=cloud(), variables={"a": "hunter2((b))", "b": "((a))"})
    assert "hunter2" not in str(raised.value)


def test_a_single_ops_file_or_variable_needs_no_list(tmp_path):
    path = tmp_path / "scale.yml"
    path.write_text(yaml.safe_dump([{"type": "replace", "path": "/instance_groups/0/instances", "value": 2}]))

    for ops in (path, str(path), path.read_text()):
        assert len(plan_deploy(manifest(), cloud_config=cloud(), ops=ops).changes) == 2
    assert Sources(ops_files=str(path), vars="a=b") == Sources(ops_files=(str(path),), vars=("a=b",))


def test_the_checkout_of_a_release_serves_as_its_specs(tmp_path):
    def plan(name):
        folder = sim_director.write_release(tmp_path / f"{name}-release", name=name)
        return plan_deploy(manifest(), cloud_config=cloud(), release_specs=folder)

    assert properties(plan("app")) == {"greeting": "hello"}
    with pytest.raises(DirectorError, match="holds the release 'other', which the manifest does not use"):
        plan("other")


def test_the_state_after_a_directors_plan_keeps_the_addresses_of_its_other_deployments(tmp_path):
    director = sim_director.SimDirector(tmp_path).director
    first, second, third = (sim_director.manifest(sim_director.group("a"), name=name) for name in ("b", "c", "d"))
    plans = [director.deploy(first).plan, director.plan(second)]

    plans.append(plan_deploy(third, cloud_config=DEFAULT_CLOUD_CONFIG, state=state_after(plans[1])))

    assert len({plan["a/0"].ips["default"] for plan in plans}) == 3
