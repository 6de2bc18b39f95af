"""What each kind of resource becomes."""

import random

import pytest
import yaml

from planners import DirectorError, plan_deploy
from tests.support.heat import Translated, attr, group_of, hot, param, ref, refusal, resource, server

NETWORK = {
    "net": resource("OS::Neutron::Net", name="backend"),
    "subnet": resource(
        "OS::Neutron::Subnet",
        network=ref("net"),
        cidr="10.1.0.0/24",
        allocation_pools=[{"start": "10.1.0.100", "end": "10.1.0.199"}],
    ),
}
HANDLE = {"handle": {"type": "OS::Heat::WaitConditionHandle"}}
NOTIFY = {"NOTIFY": attr("handle", "curl_cli")}
STRING = {"type": "string"}


def addresses(result):
    plan = plan_deploy(result.files["manifest.yml"], cloud_config=result.files["cloud-config.yml"])
    return {change.name: sorted(change.ips.values()) for change in plan.instances}


def test_servers_get_addresses_from_their_pool_their_fixed_ones_and_floating_ones():
    resources = NETWORK | {
        "port": resource("OS::Neutron::Port", network=ref("net"), fixed_ips=[{"ip_address": "10.1.0.5"}]),
        "public": resource("OS::Neutron::FloatingIP", floating_network="ext", port_id=ref("port")),
        "fixed": server(networks=[{"port": ref("port")}]),
        "twice": server(networks=[{"network": ref("net")}, {"subnet": ref("subnet")}]),
        "outside": server(networks=[{"network": "office", "fixed_ip": "172.20.0.9"}]),
    }

    assert addresses(Translated(hot(resources))) == {
        "fixed/0": ["10.1.0.5", "203.0.113.10"],
        "twice/0": ["10.1.0.100", "10.1.0.101"],
        "outside/0": ["172.20.0.9"],
    }


def test_a_server_in_several_security_groups_keeps_them_all():
    resources = {
        "web": resource("OS::Neutron::SecurityGroup", rules=[{"protocol": "icmp", "remote_mode": "remote_group_id"}]),
        "http": resource("OS::Neutron::SecurityGroupRule", security_group=ref("web"), port_range_min=80),
        "vm": server(security_groups=[ref("web"), "existing"]),
    }

    result = Translated(hot(resources))

    extensions = {each["name"]: each["cloud_properties"] for each in result.cloud["vm_extensions"]}
    [own] = result.groups["vm"]["vm_extensions"]
    assert extensions[own] == {"security_groups": ["demo-web", "existing"]}
    rules = [{"protocol": "icmp", "remote_group": "demo-web"}, {"port_range_min": 80}]
    assert extensions["web"]["security_group_rules"] == rules


def test_volumes_become_disks_and_a_boot_volume_becomes_the_root_disk():
    resources = {name: resource("OS::Cinder::Volume", size=2) for name in ("a", "b", "c")} | {
        "boot": resource("OS::Cinder::Volume", size=20, image="noble"),
        "one": server(image=None, block_device_mapping_v2=[{"volume_id": ref("boot")}, {"volume_id": ref("a")}]),
        "two": server(block_device_mapping=[{"volume_id": ref("b"), "device_name": "vdb"}]),
        "attach": resource("OS::Cinder::VolumeAttachment", instance_uuid=ref("two"), volume_id=ref("c")),
    }

    result = Translated(hot(resources))

    assert result.cloud["disk_types"] == [{"name": "disk-2gb", "disk_size": 2048}]
    assert (result.groups["one"]["persistent_disk_type"], result.groups["one"]["stemcell"]) == ("disk-2gb", "noble")
    assert [disk["name"] for disk in result.groups["two"]["persistent_disks"]] == ["b", "c"]


def test_dependencies_pass_through_other_resources_and_nested_templates():
    inner = hot(
        HANDLE
        | {
            "server": server("NOTIFY", NOTIFY),
            "up": resource("OS::Heat::WaitCondition", handle=ref("handle"), timeout=9),
        }
    )
    resources = {
        "late": server(depends_on=["value", "first"]),
        "value": resource("OS::Heat::Value", value=ref("db")),
        "db": {"type": "db.yaml", "depends_on": "first"},
        "first": server(),
        "free": server(),
    }

    result = Translated(hot(resources), {"db.yaml": inner})

    needs = {name: group["depends_on"] for name, group in result.groups.items()}
    assert needs == {"first": [], "db": ["first"], "late": ["db-up"], "free": []}
    assert result.manifest["wait_conditions"] == [{"name": "db-up", "depends_on": ["db"], "count": 1, "timeout": 9}]


def test_a_condition_follows_only_its_senders_and_counts_every_member():
    resources = HANDLE | {
        "other": server(),
        "nodes": group_of(server("NOTIFY", NOTIFY), 3),
        "up": resource("OS::Heat::WaitCondition", "other", handle=ref("handle"), count=3, timeout=9),
        "last": server(depends_on="up"),
    }

    result = Translated(hot(resources))

    assert result.manifest["wait_conditions"] == [{"name": "up", "depends_on": ["nodes"], "count": "all", "timeout": 9}]
    assert result.groups["last"]["depends_on"] == ["other", "up"]


def test_a_group_becomes_a_count_and_its_lists_follow_that():
    outputs = {
        "all": attr("web", "first_address"),
        "ids": attr("web", "refs"),
        "one": attr("web", "resource.1.first_address"),
    }

    result = Translated(hot({"web": group_of(server("echo %index%"), 3)}, outputs=outputs))

    assert result.groups["web"]["instances"] == 3
    assert result.outputs == {
        "all": "((instance_groups.web.networks.default.ips))",
        "ids": "((instance_groups.web.ids))",
        "one": "((instance_groups.web.networks.default.ips.1))",
    }


def test_members_that_differ_become_a_group_each():
    parameters = {"index": {"type": "number"}, "flavors": {"type": "comma_delimited_list", "default": "big,small"}}
    node = hot({"server": server(flavor=param("flavors", param("index")))}, parameters=parameters)
    resources = {
        "sized": group_of(resource("node.yaml", index="%index%")),
        "gaps": group_of(server(), removal_policies=[{"resource_list": [1]}]),
        "keys": group_of({"type": "OS::Heat::RandomString"}),
    }

    result = Translated(hot(resources, outputs={"keys": attr("keys", "value")}), {"node.yaml": node})

    flavors = {name: group["vm_type"] for name, group in result.groups.items()}
    assert flavors == {"sized-0": "big", "sized-1": "small", "gaps-0": "small", "gaps-2": "small"}
    assert "because they differ by their index" in result.warnings
    assert result.outputs == {"keys": ["((keys-0))", "((keys-1))"]}


def test_an_autoscaling_group_and_its_policies_become_scaling():
    def policy(kind, amount, **more):
        properties = {"adjustment_type": kind, "scaling_adjustment": amount, **more}
        return resource("OS::Heat::ScalingPolicy", auto_scaling_group_id=ref("web"), **properties)

    resources = {
        "web": resource("OS::Heat::AutoScalingGroup", min_size=2, max_size=9, cooldown=30, resource=server()),
        "up": policy("percent_change_in_capacity", 50, min_adjustment_step=2),
        "down": policy("change_in_capacity", "-1", cooldown=60),
        "night": policy("exact_capacity", 0),
    }

    group = Translated(hot(resources)).groups["web"]

    policies = [
        {"name": "up", "change": "50%", "min_step": 2},
        {"name": "down", "change": -1, "cooldown": 60},
        {"name": "night", "exactly": 0},
    ]
    assert (group["instances"], group["scaling"]) == (2, {"min": 2, "max": 9, "cooldown": 30, "policies": policies})


def test_members_that_scale_cannot_each_have_a_secret_of_their_own():
    node = hot({"server": server(), "key": {"type": "OS::Heat::RandomString"}})
    group = resource("OS::Heat::AutoScalingGroup", min_size=1, max_size=2, resource={"type": "node.yaml"})

    [problem] = refusal(hot({"web": group}), {"node.yaml": node}).problems

    assert (problem.code.name, problem.at.file) == ("NotSupported", "node.yaml")


def test_a_random_string_has_only_characters_that_heats_could_have():
    resources = {"pin": resource("OS::Heat::RandomString", length=8, sequence="hexdigits")}

    [variable] = Translated(hot(resources)).manifest["variables"]

    assert variable["options"] == {"length": 8, "exclude_lower": True, "exclude_upper": True}


def test_no_hidden_value_is_written_out_wherever_it_is_given_or_hidden():
    hidden = STRING | {"hidden": True}
    inner = hot(
        {"server": server("A B C", {"A": param("open"), "B": param("shut"), "C": param("own")})},
        parameters={"open": STRING, "shut": hidden, "own": hidden | {"default": "hush-default"}},
    )
    template = hot(
        {"db": resource("inner.yaml", open=param("token"), shut="hush-literal") | {"condition": "has_token"}},
        parameters={"token": hidden, "settings": {"type": "json", "hidden": True, "default": {"key": "hush-json"}}},
        conditions={"has_token": {"not": {"equals": [param("token"), ""]}}},
        outputs={"key": param("settings", "key"), "url": {"list_join": ["/", ["db", param("token")]]}},
    )

    result = Translated(template, {"inner.yaml": inner}, parameters={"token": "hush-flag"})

    assert "hush" not in repr([result.files, result.warnings])
    assert set(result.variables) == {"token", "shut", "own", "settings"}
    assert result.outputs == {"key": "((settings.key))", "url": "db/((token))"}


def test_a_hidden_value_is_never_digested_or_made_a_name():
    parameters = {"token": STRING | {"hidden": True, "default": "hush"}}

    for use in (server(flavor=param("token")), server("X", {"X": {"digest": ["md5", param("token")]}})):
        error = refusal(hot({"vm": use}, parameters=parameters))

        assert error.name == "NotSupported"
        assert "hush" not in str(error)


BALANCED = hot(
    {
        "lb": resource("OS::Octavia::LoadBalancer", "db"),
        "public": resource("OS::Neutron::FloatingIP", floating_network="ext", port_id=attr("lb", "vip_port_id")),
        "db": server(),
        "web": server("echo LB", {"LB": attr("lb", "vip_address")}),
        "members": group_of({"type": "OS::Octavia::PoolMember"}),
    },
    outputs={"url": attr("public", "floating_ip_address"), "db": ref("db")},
)


def test_just_the_resources_without_a_counterpart_are_named_with_their_lines():
    lines = BALANCED.splitlines()

    problems = refusal(BALANCED).problems

    assert {problem.code.name for problem in problems} == {"NotSupported"}
    assert [lines[problem.at.line - 1].strip() for problem in problems] == ["lb:", "type: OS::Octavia::PoolMember"]


def test_what_is_left_out_takes_its_outputs_along_and_keeps_the_order():
    result = Translated(BALANCED, leave_out=["OS::Octavia::*"])

    assert (list(result.outputs), result.variables) == (["db"], ("lb_vip_address",))
    assert result.groups["web"]["depends_on"] == ["db"]
    assert "output 'url' is left out" in result.warnings


def test_leaving_out_something_that_is_not_there_is_an_error():
    assert refusal(hot({"vm": server()}), leave_out=["mv"]).name == "BadUsage"


def test_a_volume_without_a_server_and_an_unknown_attribute_have_no_counterpart():
    template = hot(
        {"vm": server(), "lone": resource("OS::Cinder::Volume", size=1)}, outputs={"vnc": attr("vm", "console_urls")}
    )

    assert [problem.code.name for problem in refusal(template).problems] == ["NotSupported"] * 2
    assert list(Translated(template, leave_out=["lone", "outputs.vnc"]).groups) == ["vm"]


def test_a_property_that_is_not_carried_over_is_warned_of():
    assert "'scheduler_hints' is not carried over" in Translated(hot({"vm": server(scheduler_hints={"a": 1})})).warnings


def test_a_damaged_template_gives_an_error_and_never_a_traceback():
    resources = NETWORK | HANDLE
    resources |= {
        "port": resource(
            "OS::Neutron::Port", network=ref("net"), fixed_ips=[{"subnet": ref("subnet")}], security_groups=["a"]
        ),
        "vm": server(
            "NOTIFY", NOTIFY, networks=[{"port": ref("port")}], personality={"/a": "b"}, admin_pass=param("p")
        ),
        "up": resource("OS::Heat::WaitCondition", handle=ref("handle"), timeout=9),
        "init": resource("OS::Heat::CloudConfig", cloud_config={"runcmd": [["a"]], "write_files": [{"path": "/a"}]}),
        "web": group_of(server(user_data=ref("init"), block_device_mapping_v2=[{"volume_size": 1}])),
    }
    whole = hot(
        resources, parameters={"p": STRING | {"default": "x"}}, outputs={"a": attr("web", "networks", "default")}
    )
    junk = [None, 0, -1.5, True, "", "x", [], [None], [[1]], {}, {1: [2]}, ref("net"), ref("vm"), attr("web", "refs")]
    chance, outcomes = random.Random(17), set()

    for _ in range(120):
        node = document = yaml.load(whole, yaml.CSafeLoader)
        key = chance.choice(["resources"] * 8 + ["parameters", "outputs"])
        while isinstance(node[key], dict | list) and node[key] and chance.random() < 0.9:
            node = node[key]
            key = chance.choice(list(node) if isinstance(node, dict) else range(len(node)))
        node[key] = chance.choice(junk)
        try:
            outcomes.add(bool(Translated(yaml.dump(document, Dumper=yaml.CSafeDumper)).files))
        except DirectorError as error:
            outcomes.add(error.name)

    assert {True, "ValidationInvalidValue"} <= outcomes


def test_a_value_that_one_template_hides_is_not_written_by_another():
    def node(**more):
        return hot({"server": server("PW", {"PW": param("pw")})}, parameters={"pw": STRING | more})

    files = {"open.yaml": node(), "shut.yaml": node(hidden=True), "env.yaml": "parameter_defaults: {pw: hush}"}
    mixed = {"list_join": ["@", ["hush", attr("a", "resource.server.first_address")]]}

    result = Translated(hot({"a": resource("open.yaml"), "b": resource("shut.yaml")}), files, environments=["env.yaml"])
    error = refusal(hot({"a": resource("open.yaml", pw="x"), "b": resource("shut.yaml", pw=mixed)}), files)

    assert result.variables == ("pw",)
    assert "hush" not in repr(result.files) + str(error)
    assert error.name == "NotSupported"


def test_environments_merge_parameters_by_their_strategies():
    kinds = {"list": "comma_delimited_list", "deep": "json", "flat": "json", "last": "string"}
    template = hot(
        parameters={name: {"type": kind} for name, kind in kinds.items()}, outputs={name: param(name) for name in kinds}
    )
    files = {
        "1.yaml": "parameter_merge_strategies: {default: merge, deep: deep_merge, last: overwrite}\n"
        "parameters: {list: 'a,b', deep: {k: {l: [1]}}, flat: {k: {a: 1}, 2: x}, last: one}",
        "2.yaml": "parameters: {list: [c], deep: {k: {l: [2], m: 3}}, flat: {k: {b: 2}}, last: two}",
    }

    assert Translated(template, files, environments=list(files)).outputs == {
        "list": ["a", "b", "c"],
        "deep": {"k": {"l": [1, 2], "m": 3}},
        "flat": {"k": {"b": 2}, "2": "x"},
        "last": "two",
    }


def test_a_network_that_is_given_by_its_id_can_be_read_by_its_name():
    def template(*ids):
        vm = server(networks=[{"network": id} for id in ids])
        return hot({"vm": vm}, outputs={"ip": attr("vm", "networks", "private", 0)})

    assert Translated(template("f00d")).outputs == {"ip": "((instance_groups.vm.networks.f00d.ips.0))"}
    assert refusal(template("f00d", "beef")).name == "ValidationInvalidValue"


def test_a_parameter_of_several_jobs_is_written_once_and_described():
    servers = {name: server("$z", {"$z": param("zone")}) for name in ("a", "b")}
    zone = STRING | {"default": "a: b\n", "description": "The DNS zone"}

    result = Translated(hot(servers, parameters={"zone": zone}))

    assert result.files["manifest.yml"].count("a: b") == 1
    assert [group["jobs"][0]["properties"] for group in result.groups.values()] == [{"z": "a: b\n"}] * 2
    assert "description: The DNS zone" in result.files["release/jobs/b/spec"]


def test_the_types_with_cloudformations_names_become_what_their_twins_do():
    machine = {"ImageId": "jammy", "InstanceType": "small", "SecurityGroups": [ref("ssh")]}
    rule = {"IpProtocol": "tcp", "FromPort": "22", "ToPort": "22", "CidrIp": "10.0.0.0/8"}
    policy = {"AutoScalingGroupName": ref("web"), "AdjustmentType": "ChangeInCapacity", "ScalingAdjustment": "1"}
    resources = {
        "ssh": resource("AWS::EC2::SecurityGroup", SecurityGroupIngress=[rule]),
        "db": resource("AWS::EC2::Instance", **machine, UserData="#!/bin/sh"),
        "data": resource("AWS::EC2::Volume", Size=2),
        "link": resource("AWS::EC2::VolumeAttachment", InstanceId=ref("db"), VolumeId=ref("data"), Device="/dev/vdb"),
        "ip": resource("AWS::EC2::EIP"),
        "given": resource("AWS::EC2::EIPAssociation", InstanceId=ref("db"), EIP=ref("ip")),
        "config": resource("AWS::AutoScaling::LaunchConfiguration", "db", **machine),
        "pair": resource("OS::Heat::InstanceGroup", LaunchConfigurationName=ref("config"), Size=2),
        "web": resource(
            "AWS::AutoScaling::AutoScalingGroup", LaunchConfigurationName=ref("config"), MinSize="1", MaxSize="3"
        ),
        "up": resource("AWS::AutoScaling::ScalingPolicy", **policy),
    }

    result = Translated(hot(resources, outputs={"ip": ref("ip"), "web": attr("web", "InstanceList"), "v": ref("data")}))

    assert {name: len(ips) for name, ips in addresses(result).items()} == {
        "db/0": 2, "pair/0": 1, "pair/1": 1, "web/0": 1
    }  # fmt: skip
    assert (result.groups["db"]["persistent_disk_type"], result.groups["pair"]["depends_on"]) == ("disk-2gb", ["db"])
    assert result.groups["web"]["scaling"] == {"min": 1, "max": 3, "policies": [{"name": "up", "change": 1}]}
    assert result.cloud["vm_extensions"][0]["cloud_properties"]["security_group_rules"][0]["port_range_max"] == 22
    assert result.outputs == {
        "ip": "((instance_groups.db.networks.default-floating.ips.0))",
        "web": "((instance_groups.web.networks.default.ips))",
        "v": "data",
    }
    assert "not carried over" not in result.warnings


@pytest.mark.parametrize(
    ("given", "cause"),
    [({}, "parameter 'cidr' has no value"), ({"cidr": "ten"}, "resource 'subnet': 'cidr' must be like 10.0.0.0/24")],
)
def test_a_faulty_value_is_not_blamed_on_the_resources_that_need_it(given, cause):
    resources = {
        "net": resource("OS::Neutron::Net"),
        "subnet": resource("OS::Neutron::Subnet", network=ref("net"), cidr=param("cidr")),
        "port": resource("OS::Neutron::Port", network=ref("net")),
        "ip": resource("OS::Neutron::FloatingIP", floating_network="public", port_id=ref("port")),
        "web": server(networks=[{"port": ref("port")}]),
    }

    error = refusal(hot(resources, parameters={"cidr": {"type": "string"}}), parameters=given)

    assert [problem.cause for problem in error.problems] == [cause]
