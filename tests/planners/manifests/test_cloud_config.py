import pytest

from planners.domain.ip import format_ip
from planners.errors import ProblemCollector
from planners.manifests.configs import check_cloud_config
from tests.support.binding import bound, cloud, codes, group, manifest, subnet, warnings


def written(spans):
    return [(format_ip(first), format_ip(last)) for first, last in spans]


def network_of(spec, **entry):
    document = manifest(group(networks=[{"name": "net", "default": ["dns", "gateway"]}, {"name": "x", **entry}]))
    return bound(document, cloud({"name": "x", **spec})).groups[0].networks[1].network


def test_a_pool_leaves_out_the_ends_the_gateway_and_all_that_is_listed():
    spec = subnet(reserved=["10.0.1.2-10.0.1.9", "10.0.1.16/28"], static="10.0.1.100", dns=["8.8.8.8"])

    (found,) = network_of({"subnets": [spec]}).subnets

    assert written(found.pool) == [("10.0.1.10", "10.0.1.15"), ("10.0.1.32", "10.0.1.99"), ("10.0.1.101", "10.0.1.254")]
    assert (found.netmask, found.gateway, found.dns) == ("255.255.255.0", "10.0.1.1", ("8.8.8.8",))


def test_an_ipv6_subnet_is_kept_as_spans():
    spec = subnet(range="2001:DB8:0::/64", gateway="2001:db8::0001", static=["2001:db8::1:0:0/96"])

    (found,) = network_of({"subnets": [spec]}).subnets

    [(first, last)] = found.static.spans
    assert (found.cidr, found.gateway, last - first + 1) == ("2001:db8::/64", "2001:db8::1", 2**32)
    assert written(found.pool)[-1] == ("2001:db8::2:0:0", "2001:db8::ffff:ffff:ffff:fffe")


def test_a_vip_pool_keeps_the_order_written():
    spec = {"type": "vip", "subnets": [{"az": "z1", "static": ["8.0.0.9", "8.0.0.1 - 8.0.0.2"]}]}

    assert written(network_of(spec).subnets[0].pool) == [("8.0.0.9", "8.0.0.9"), ("8.0.0.1", "8.0.0.2")]


def test_a_dynamic_network_without_subnets_gets_one():
    config = cloud({"name": "x", "type": "dynamic", "dns": ["1.1.1.1"], "cloud_properties": {"id": 7}})

    (found,) = bound(manifest(group(azs=None, networks=[{"name": "x"}])), config).groups[0].networks[0].network.subnets

    assert (found.azs, found.dns, found.cloud_properties) == ((), ("1.1.1.1",), {"id": 7})


def test_a_static_block_that_only_touches_the_gateway_is_trimmed_with_a_warning():
    spec = {"subnets": [subnet(static=["10.0.1.0/28"])]}

    assert written(network_of(spec).subnets[0].static.spans) == [("10.0.1.2", "10.0.1.15")]
    assert "gateway" in warnings(manifest(), cloud({"name": "x", **spec}))[0]


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ({"range": "10.0.1.0/33"}, "NetworkInvalidRange"),
        ({"range": "10.0.1.1"}, "NetworkInvalidRange"),
        ({"gateway": None}, "ValidationMissingField"),
        ({"gateway": "10.0.1.255"}, "NetworkInvalidGateway"),
        ({"gateway": "10.0.2.1"}, "NetworkInvalidGateway"),
        ({"dns": ["10.0.0.0/8"]}, "NetworkInvalidDns"),
        ({"reserved": ["10.0.1.250 - 10.0.2.3"]}, "NetworkReservedIpOutOfRange"),
        ({"reserved": ["10.0.1.2 - 10.0.1.3 - 10.0.1.4"]}, "NetworkInvalidIpRangeFormat"),
        ({"reserved": ["10.0.1.2 - ::1"]}, "NetworkInvalidIpRangeFormat"),
        ({"static": ["10.0.1.2/31 - 10.0.1.9"]}, "NetworkInvalidIpRangeFormat"),
        ({"static": ["10.0.9.2"]}, "NetworkStaticIpOutOfRange"),
        ({"static": ["10.0.1.1 - 10.0.1.9"]}, "NetworkStaticIpOutOfRange"),
        ({"azs": ["z1"]}, "NetworkInvalidProperty"),
    ],
)
def test_a_faulty_subnet_gets_boshs_error(keys, code):
    assert codes(manifest(), cloud({"name": "x", "subnets": [subnet(**keys)]})) == [code]


@pytest.mark.parametrize(
    ("config", "code"),
    [
        (cloud({"name": "x", "type": "magic"}), "DeploymentInvalidNetworkType"),
        (cloud({"name": "x", "type": "dynamic", "az": "z1"}), "NetworkInvalidProperty"),
        (cloud({"name": "NET", "type": "vip"}), "DeploymentCanonicalNetworkNameTaken"),
        (cloud({"name": "x", "subnets": [subnet(1), subnet(2, az=None)]}), "JobInvalidAvailabilityZone"),
        (cloud(disk_types=[{"name": "x", "disk_size": -1}]), "DiskTypeInvalidDiskSize"),
        (cloud(compilation=None), "ValidationMissingField"),
        (cloud(compilation={"workers": 0, "network": "net", "az": "z1"}), "ValidationViolatedMin"),
        (cloud(compilation={"workers": 1, "network": "no", "az": "z1"}), "CompilationConfigUnknownNetwork"),
        (cloud(compilation={"workers": 1, "network": "net", "az": "z7"}), "CompilationConfigInvalidAvailabilityZone"),
        (cloud(compilation={"workers": 1, "network": "net"}), "JobNetworkMissingRequiredAvailabilityZone"),
    ],
)
def test_a_faulty_cloud_config_gets_boshs_error(config, code):
    assert codes(manifest(), config) == [code]


@pytest.mark.parametrize(
    "spec", [{"subnets": [subnet(prefix=28)]}, {"managed": True, "subnets": [{"name": "s", "az": "z1"}]}]
)
def test_an_unsupported_network_stops_only_those_who_use_it(spec):
    config = cloud({"name": "x", **spec})

    assert bound(manifest(), config).groups
    assert codes(manifest(group(networks=[{"name": "x"}])), config) == ["NotSupported"]


def test_several_cloud_configs_are_joined():
    extra = {"vm_types": [{"name": "large", "cloud_properties": {"cpus": 8}}]}

    deployment = bound(manifest(group(vm_type="large")), extra, None, cloud())

    assert deployment.groups[0].vm_size.type_properties == {"cpus": 8}
    assert (deployment.compilation.workers, deployment.compilation.zone.name) == (2, "z1")


def test_several_cloud_configs_may_not_define_one_thing_twice():
    assert codes(manifest(), cloud(), {"vm_types": [{"name": "small"}]}) == ["DeploymentDuplicateVmTypeName"]
    assert codes(manifest(), cloud(), {"compilation": cloud()["compilation"]}) == ["CloudConfigMergeError"]


def test_a_zone_must_name_a_cpi_of_the_cpi_configs():
    config = cloud(azs=[{"name": "z1", "cpi": "east"}, {"name": "z2"}])

    assert bound(manifest(), config, cpi=[{"cpis": [{"name": "east"}]}]).groups[0].zones[0].cpi == "east"
    assert codes(manifest(), config, cpi=[{"cpis": [{"name": "west"}]}]) == ["CpiNotFound"]


def test_checking_a_cloud_config_only_warns():
    problems = ProblemCollector()

    check_cloud_config(cloud({"name": "x", "subnets": [subnet(3)]}), problems)

    assert not problems.errors
    assert ["'z3' is not defined" in warning for warning in problems.warnings] == [True]


def test_a_stored_cloud_config_may_be_one_part_and_may_hold_variables():
    problems = ProblemCollector()

    check_cloud_config({"networks": [{"name": "x", "subnets": [subnet(3), subnet(4, range="((cidr))")]}]}, problems)

    assert (problems.errors, problems.warnings) == ((), ())


def test_the_cpi_of_a_zone_that_nothing_uses_need_not_exist():
    config = cloud(azs=[{"name": "z1", "cpi": "east"}, {"name": "z2", "cpi": "gone"}])

    assert bound(manifest(), config, cpi=[{"cpis": [{"name": "east"}]}]).groups[0].zones[0].cpi == "east"
    config["compilation"] = config["compilation"] | {"az": "z2"}
    assert "CpiNotFound" in codes(manifest(), config, cpi=[{"cpis": [{"name": "east"}]}])
