"""The resource types that have a counterpart."""

from planners.heat.resources import aws
from planners.heat.resources.base import Resource
from planners.heat.resources.floating_ips import FloatingIp, FloatingIpAssociation
from planners.heat.resources.groups import AutoScalingGroup, ResourceChain, ResourceGroup, ScalingPolicy
from planners.heat.resources.networks import Net, Routing, Subnet
from planners.heat.resources.ports import Port
from planners.heat.resources.security_groups import SecurityGroup, SecurityGroupRule
from planners.heat.resources.servers import Flavor, KeyPair, Server, ServerFloatingIp, VolumeAttachment
from planners.heat.resources.values import Nothing, RandomString, UserDataConfig, Value
from planners.heat.resources.volumes import Volume, VolumeType
from planners.heat.resources.waits import WaitCondition, WaitHandle

TYPES: dict[str, type[Resource]] = {
    "AWS::AutoScaling::AutoScalingGroup": aws.AutoScalingGroup,
    "AWS::AutoScaling::LaunchConfiguration": aws.LaunchConfiguration,
    "AWS::AutoScaling::ScalingPolicy": aws.ScalingPolicy,
    "AWS::CloudFormation::WaitCondition": WaitCondition,
    "AWS::CloudFormation::WaitConditionHandle": WaitHandle,
    "AWS::EC2::EIP": aws.ElasticIp,
    "AWS::EC2::EIPAssociation": aws.ElasticIpAssociation,
    "AWS::EC2::Instance": aws.Instance,
    "AWS::EC2::SecurityGroup": aws.SecurityGroup,
    "AWS::EC2::Volume": aws.Volume,
    "AWS::EC2::VolumeAttachment": aws.VolumeAttachment,
    "OS::Cinder::Volume": Volume,
    "OS::Cinder::VolumeAttachment": VolumeAttachment,
    "OS::Cinder::VolumeType": VolumeType,
    "OS::Heat::AutoScalingGroup": AutoScalingGroup,
    "OS::Heat::CloudConfig": UserDataConfig,
    "OS::Heat::InstanceGroup": aws.InstanceGroup,
    "OS::Heat::MultipartMime": UserDataConfig,
    "OS::Heat::None": Nothing,
    "OS::Heat::RandomString": RandomString,
    "OS::Heat::ResourceChain": ResourceChain,
    "OS::Heat::ResourceGroup": ResourceGroup,
    "OS::Heat::ScalingPolicy": ScalingPolicy,
    "OS::Heat::SoftwareConfig": UserDataConfig,
    "OS::Heat::TestResource": Value,
    "OS::Heat::UpdateWaitConditionHandle": WaitHandle,
    "OS::Heat::Value": Value,
    "OS::Heat::WaitCondition": WaitCondition,
    "OS::Heat::WaitConditionHandle": WaitHandle,
    "OS::Neutron::FloatingIP": FloatingIp,
    "OS::Neutron::FloatingIPAssociation": FloatingIpAssociation,
    "OS::Neutron::Net": Net,
    "OS::Neutron::Port": Port,
    "OS::Neutron::ProviderNet": Net,
    "OS::Neutron::Router": Routing,
    "OS::Neutron::RouterGateway": Routing,
    "OS::Neutron::RouterInterface": Routing,
    "OS::Neutron::SecurityGroup": SecurityGroup,
    "OS::Neutron::SecurityGroupRule": SecurityGroupRule,
    "OS::Neutron::Subnet": Subnet,
    "OS::Nova::Flavor": Flavor,
    "OS::Nova::FloatingIP": FloatingIp,
    "OS::Nova::FloatingIPAssociation": ServerFloatingIp,
    "OS::Nova::KeyPair": KeyPair,
    "OS::Nova::Server": Server,
}
