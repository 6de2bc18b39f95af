import pytest

from planners.domain.desired import CountOrPercent, DiskSpec, UpdatePolicy, VmStrategy
from planners.domain.ip import format_ip
from tests.support.binding import Offline, bound, cloud, codes, group, job, manifest, warnings

CLOUD = cloud(
    {"name": "public", "type": "vip"},
    {"name": "pooled", "type": "vip", "subnets": [{"az": "z1", "static": ["8.0.0.1"]}]},
    vm_extensions=[{"name": "x", "cloud_properties": {"a": 1, "b": 1}}, {"name": "y", "cloud_properties": {"b": 2}}],
)
MAIN = {"name": "net", "default": ["gateway", "dns"]}
RESOURCES = {"cpu": 2, "ram": 1024, "ephemeral_disk_size": 10}


def one(*jobs, **keys):
    return bound(manifest(group("a", *jobs, **keys)), CLOUD).groups[0]


def static(*addresses):
    return [{"name": "net", "static_ips": list(addresses)}]


def test_a_vm_size_has_its_resources_extensions_and_env():
    vm_size = one(vm_type=None, vm_resources=RESOURCES, vm_extensions=["x", "y"], env={"k": "((secret))"}).vm_size

    assert (vm_size.resources, vm_size.extension_properties) == (RESOURCES, {"a": 1, "b": 2})
    assert vm_size.env == {"k": "((secret))"}


def test_the_tmpfs_feature_fills_in_what_env_leaves_open():
    env = {"bosh": {"job_dir": {"tmpfs": False}}}

    vm_size = bound(manifest(group(env=env), features={"use_tmpfs_config": True})).groups[0].vm_size

    assert vm_size.env == {"bosh": {"job_dir": {"tmpfs": False}, "agent": {"settings": {"tmpfs": True}}}}
    assert env == {"bosh": {"job_dir": {"tmpfs": False}}}


def test_a_disk_comes_from_a_size_or_a_type():
    assert one(persistent_disk=64).disk == DiskSpec(64)
    assert one(persistent_disk_type="ssd").disk == DiskSpec(1024, {"kind": "ssd"})
    assert one(persistent_disk=0).disk is None


def test_a_groups_update_block_goes_over_the_deployments():
    update = manifest()["update"] | {"serial": False, "vm_strategy": "create-swap-delete", "on_failure": "rollback"}
    own = {"canaries": 0, "max_in_flight": "30%", "initial_deploy_az_update_strategy": "parallel"}

    deployment = bound(manifest(group(update=own), update=update))

    assert deployment.rollback_on_failure
    assert deployment.groups[0].update == UpdatePolicy(
        CountOrPercent(0), CountOrPercent(30, True), (1, 9), (5, 5), False, VmStrategy.CREATE_SWAP_DELETE, True
    )


def test_static_addresses_are_expanded_in_the_order_written():
    (network,) = one(
        instances=4, azs=["z1", "z2"], networks=static("10.0.2.200", "10.0.1.204/31", "10.0.1.200")
    ).networks

    assert [format_ip(ip) for ip in network.static_ips] == ["10.0.2.200", "10.0.1.204", "10.0.1.205", "10.0.1.200"]
    assert network.default == ("dns", "gateway")


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ({"networks": static("::/0")}, "InstanceGroupNetworkInstanceIpMismatch"),
        ({"networks": static("10.0.2.200")}, "JobStaticIpsFromInvalidAvailabilityZone"),
        ({"networks": static("10.0.1.200/31", "10.0.1.201"), "instances": 3}, "JobInvalidStaticIPs"),
        ({"networks": []}, "JobMissingNetwork"),
        ({"networks": [MAIN, {"name": "net"}]}, "ValidationInvalidValue"),
        ({"networks": [{"name": "net"}, {"name": "pooled"}]}, "JobNetworkMissingDefault"),
        ({"networks": [MAIN, {"name": "pooled", "static_ips": ["8.0.0.1"]}]}, "NetworkReservationVipMisconfigured"),
        ({"networks": [MAIN, {"name": "public"}]}, "InstanceGroupNetworkInstanceIpMismatch"),
        ({"networks": [{"name": "pooled"}]}, "NetworkReservationVipDefaultProvided"),
        ({"azs": []}, "JobMissingAvailabilityZones"),
        ({"vm_type": None}, "InstanceGroupBadVmConfiguration"),
        ({"vm_resources": RESOURCES}, "InstanceGroupBadVmConfiguration"),
        ({"persistent_disk": 1, "persistent_disk_type": "ssd"}, "InstanceGroupInvalidPersistentDisk"),
        ({"persistent_disk": -1}, "InstanceGroupInvalidPersistentDisk"),
        ({"persistent_disks": [{"name": "x", "type": "ssd"}] * 2}, "InstanceGroupInvalidPersistentDisk"),
        ({"persistent_disks": [{"name": "../x", "type": "ssd"}]}, "InstanceGroupInvalidPersistentDisk"),
        ({"persistent_disks": [{"type": "ssd"}]}, "InstanceGroupInvalidPersistentDisk"),
        ({"persistent_disks": [{"name": "x", "type": "tape"}]}, "InstanceGroupUnknownDiskType"),
        ({"state": "stopped"}, "NotSupported"),
        ({"lifecycle": "daemon"}, "JobInvalidLifecycle"),
        ({"instances": -1}, "ValidationViolatedMin"),
        ({"update": {"vm_strategy": "swap"}}, "ValidationInvalidValue"),
        ({"update": {"canary_watch_time": "30s"}}, "UpdateConfigInvalidWatchTime"),
        ({"update": {"max_in_flight": "half"}}, "ValidationInvalidType"),
        ({"migrated_from": [{"name": "old", "az": "z2"}]}, "DeploymentInvalidMigratedFromJob"),
        ({"resource_pool": "x", "vm_type": None, "stemcell": None}, "V1DeprecatedResourcePool"),
        ({"jobs": [job("node", "other")]}, "InstanceGroupUnknownRelease"),
        ({"jobs": [job("node"), job("shell", "tools")]}, "JobPackageCollision"),
    ],
)
def test_a_faulty_group_gets_one_error(keys, code):
    assert codes(manifest(group(**keys)), CLOUD) == [code]


def test_a_group_can_be_migrated_to_one_group_only():
    heirs = [group(name, migrated_from=[{"name": "old"}]) for name in "ab"]

    assert codes(manifest(*heirs)) == ["DeploymentInvalidMigratedFromJob"]


@pytest.mark.parametrize(
    ("alias", "code"),
    [({}, "DirectorError"), ({"domain": "db.internal", "health_filter": "well"}, "ValidationInvalidValue")],
)
def test_a_faulty_dns_alias_is_refused(alias, code):
    assert codes(manifest(group("a", job("db", provides={"db": {"aliases": [alias]}})))) == [code]


def test_properties_are_the_declared_ones_over_their_defaults():
    given = {"port": None, "tls": {"ca": "x"}, "labels": {"b": 1, "a": 2}, "other": 1}

    properties = one(job("node", properties=given)).jobs[0].properties

    assert properties == {"port": 80, "tls": {"ca": "x", "on": False}, "labels": {"a": 2, "b": 1}}
    assert list(properties["labels"]) == ["a", "b"]


def test_only_a_job_without_properties_inherits_the_groups_and_the_manifests():
    member = group("a", job("node"), job("db", properties={}), properties={"tls": {"on": True}})

    node, db = bound(manifest(member, properties={"port": 1, "tls": {"ca": "x"}})).groups[0].jobs

    assert node.properties == {"port": 1, "tls": {"ca": "x", "on": True}, "labels": None}
    assert db.properties == {"port": 5432}


def test_an_undeclared_property_is_a_warning_without_its_value():
    given = {"prot": "s3cret", "tls": {"cert": "s3cret"}, "tls.ca": "s3cret", "labels": {"free": 1}}

    found = warnings(manifest(group("a", job("node", properties=given))))

    assert [warning.split("property ")[1].split()[0] for warning in found] == ["'prot'", "'tls.cert'", "'tls.ca'"]
    assert "did you mean 'port'" in found[0]
    assert "s3cret" not in "".join(found)


def test_a_variable_in_place_of_a_mapping_stands_for_each_property_in_it():
    properties = one(job("node", properties={"tls": "((cert))", "port": "((port))"})).jobs[0].properties

    assert properties == {"port": "((port))", "tls": {"ca": "((cert.ca))", "on": "((cert.on))"}, "labels": None}


def test_offline_a_job_without_a_spec_takes_its_properties_as_they_are():
    def job_at(version):
        document = manifest(group("a", job("x", properties={"k": 1})), releases=[{"name": "app", "version": version}])
        assert "has no specs" in warnings(document, catalog=Offline())[0]
        return bound(document, catalog=Offline()).groups[0].jobs[0]

    assert job_at("1").properties == {"k": 1}
    assert job_at("1").spec.fingerprint == job_at(1).spec.fingerprint != job_at("2").spec.fingerprint
