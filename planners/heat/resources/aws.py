"""The types with CloudFormation's names. Each is one of OpenStack's own, with other names for its properties."""

from collections.abc import Mapping, Sequence
from typing import Any

from planners.frozen import replace
from planners.heat.hot.problems import no_counterpart
from planners.heat.hot.symbols import AbsentError, AbsentValue, known
from planners.heat.hot.text_functions import list_join
from planners.heat.resources import groups, security_groups, servers, volumes
from planners.heat.resources.base import Definition, Properties, Resource
from planners.heat.resources.floating_ips import FloatingIp, give_floating_ip
from planners.heat.resources.ports import Interface


def _as_native(
    definition: Definition, names: Mapping[str, str], without: Sequence[str] = (), **more: Any
) -> Definition:
    """A definition with some properties renamed, some removed and `more` added."""
    _properties(definition)  # It refuses what is no mapping.
    values = {names.get(key, key): value for key, value in definition.properties.items() if key not in without}
    return replace(definition, properties=values | more)


def _properties(definition: Definition) -> Properties:
    return Properties(definition.properties, definition.written, definition.at)


class Instance(servers.Server):
    """`AWS::EC2::Instance`."""

    def __init__(self, definition: Definition) -> None:
        given = _properties(definition)
        names = {"ImageId": "image", "InstanceType": "flavor", "KeyName": "key_name", "UserData": "user_data"}
        ports = [
            each.get("NetworkInterfaceId") if isinstance(each, dict) else each
            for each in given.items("NetworkInterfaces")
        ]
        subnets = [{"subnet": subnet}] if (subnet := given.value("SubnetId")) else []
        devices = [{"volume_id": each.value("VolumeId", required=True)} for each in given.sections("Volumes")]
        for each in (mapping.section("Ebs") for mapping in given.sections("BlockDeviceMappings")):
            devices.append({"snapshot_id": each.value("SnapshotId"), "volume_size": each.value("VolumeSize")})
        more = {
            "availability_zone": given.value("AvailabilityZone"),
            "networks": [{"port": port} for port in ports] or subnets,
            "security_groups": given.items("SecurityGroups") + given.items("SecurityGroupIds"),
            "block_device_mapping": devices,
        }
        read = [key for key in definition.properties if key not in given.unread]
        super().__init__(_as_native(definition, names, read, **more))

    def attributes(self) -> dict[str, Any]:
        address = self.interfaces[0].bindings[0].address
        of_address = dict.fromkeys(("PrivateIp", "PublicIp", "PrivateDnsName", "PublicDnsName"), address)
        return of_address | ({"AvailabilityZone": self.zone} if self.zone else {})


class SecurityGroup(security_groups.SecurityGroup):
    """`AWS::EC2::SecurityGroup`."""

    IGNORED = ("GroupDescription", "VpcId", "SecurityGroupIngress", "SecurityGroupEgress")

    def __init__(self, definition: Definition) -> None:
        rules = []
        for direction in ("Ingress", "Egress"):
            for rule in _properties(definition).sections(f"SecurityGroup{direction}"):
                names = {"protocol": "IpProtocol", "port_range_min": "FromPort", "port_range_max": "ToPort"}
                values = {key: rule.value(name) for key, name in names.items() if str(rule.value(name)) != "-1"}
                values["remote_group"] = rule.value("SourceSecurityGroupId", "SourceSecurityGroupName")
                rules.append({"direction": direction.lower(), "remote_ip_prefix": rule.value("CidrIp"), **values})
        super().__init__(_as_native(definition, {}, rules=rules))


class Volume(volumes.Volume):
    """`AWS::EC2::Volume`."""

    IGNORED = ("AvailabilityZone", "Tags")

    def __init__(self, definition: Definition) -> None:
        super().__init__(_as_native(definition, {"Size": "size", "SnapshotId": "backup_id"}))


class VolumeAttachment(servers.VolumeAttachment):
    """`AWS::EC2::VolumeAttachment`."""

    IGNORED = ("Device",)

    def __init__(self, definition: Definition) -> None:
        super().__init__(_as_native(definition, {"InstanceId": "instance_uuid", "VolumeId": "volume_id"}))


class ElasticIp(FloatingIp):
    """`AWS::EC2::EIP`, whose reference is its address."""

    IGNORED = ("Domain",)

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        if self.properties.value("InstanceId") is not None:
            self.associate(_port_of(self.properties))

    def reference(self) -> Any:
        return self.binding.address

    def attributes(self) -> dict[str, Any]:
        return {"AllocationId": super().reference()}


class ElasticIpAssociation(Resource):
    """`AWS::EC2::EIPAssociation`."""

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        address, port = self.properties.value("EIP"), _port_of(self.properties)
        if own := next((each for each in self.inventory.all(ElasticIp) if each.binding.address == address), None):
            own.associate(port)
        else:
            give_floating_ip(self.properties, "AllocationId" if address is None else "EIP", port)


def _port_of(properties: Properties) -> Interface | None:
    if properties.value("NetworkInterfaceId") is not None:
        return properties.target(Interface, "NetworkInterfaceId")
    server = properties.target(servers.Server, "InstanceId")
    return server.interfaces[0] if server else None


class LaunchConfiguration(Resource):
    """`AWS::AutoScaling::LaunchConfiguration`, which has the properties of a group's instances."""

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self.properties.unread.clear()
        if self.properties.value("InstanceId"):
            raise no_counterpart("copying an instance", "give its properties", self.properties.at("InstanceId"))


def _as_group(definition: Definition, names: Mapping[str, str], member_key: str, **more: Any) -> Definition:
    """The definition of a group whose members are instances of its launch configuration."""
    given = _properties(definition)
    if given.items("LoadBalancerNames"):
        raise no_counterpart("a group's load balancer", "remove it", given.at("LoadBalancerNames"))
    if (configuration := given.target(LaunchConfiguration, "LaunchConfigurationName")) is None:
        raise AbsentError(given.value("LaunchConfigurationName"))
    values = configuration.definition.properties | {"SubnetId": next(iter(given.items("VPCZoneIdentifier")), None)}
    member = {
        "type": "AWS::EC2::Instance",
        "properties": values,
        "metadata": configuration.definition.facade.get("metadata"),
    }
    read = ("LaunchConfigurationName", "VPCZoneIdentifier", "AvailabilityZones")  # Heat passes over the last too.
    return _as_native(definition, names, read, **{member_key: member}, **more)


def _rolling_update(definition: Definition, key: str) -> dict[str, Any]:
    policy = Properties(definition.facade.get("updatepolicy"), None, definition.at).section(key)
    return {"max_batch_size": policy.value("MaxBatchSize"), "min_in_service": policy.value("MinInstancesInService")}


class _OfInstances(groups.MemberGroup):
    """A group whose one attribute is its instances' addresses, with commas between them."""

    def attribute(self, path: Sequence[Any]) -> Any:
        if known(list(path)) != ["InstanceList"]:
            return Resource.attribute(self, path)
        addresses = self._listed(lambda member: member.attribute(["PublicIp"]))
        return addresses if isinstance(addresses, AbsentValue) else list_join([",", addresses])


class InstanceGroup(_OfInstances, groups.ResourceGroup):
    """`OS::Heat::InstanceGroup`."""

    def __init__(self, definition: Definition) -> None:
        facade = {"updatepolicy": {"rolling_update": _rolling_update(definition, "RollingUpdate")}}
        super().__init__(replace(_as_group(definition, {"Size": "count"}, "resource_def"), facade=facade))


class AutoScalingGroup(_OfInstances, groups.AutoScalingGroup):
    """`AWS::AutoScaling::AutoScalingGroup`."""

    def __init__(self, definition: Definition) -> None:
        names = {
            "MinSize": "min_size",
            "MaxSize": "max_size",
            "DesiredCapacity": "desired_capacity",
            "Cooldown": "cooldown",
        }
        updates = _rolling_update(definition, "AutoScalingRollingUpdate")
        super().__init__(_as_group(definition, names, "resource", rolling_updates=updates))


class ScalingPolicy(groups.ScalingPolicy):
    """`AWS::AutoScaling::ScalingPolicy`, whose reference is its URL."""

    def __init__(self, definition: Definition) -> None:
        names = {
            "AutoScalingGroupName": "auto_scaling_group_id",
            "AdjustmentType": "adjustment_type",
            "ScalingAdjustment": "scaling_adjustment",
            "MinAdjustmentStep": "min_adjustment_step",
            "Cooldown": "cooldown",
        }
        super().__init__(_as_native(definition, names))

    def reference(self) -> Any:
        return self._url

    def attributes(self) -> dict[str, Any]:
        return {"AlarmUrl": self._url}
