from planners.domain.ip import IpSet
from planners.domain.networks import Network, NetworkType, Subnet
from planners.networks.subnet_use import PoolUse, subnet_uses


def test_each_pool_of_the_networks_in_use_is_counted_without_being_enumerated():
    small = Subnet(cidr="small", span=(0, 15), static=IpSet.of([(10, 13)]), pool=((2, 9), (14, 14)))
    huge = Subnet(cidr="huge", span=(2**64, 2**65), pool=((2**64 + 1, 2**65),))
    floating = Subnet(static=IpSet.of([(30, 31)]), pool=((31, 31), (30, 30)))
    networks = [
        Network("used", NetworkType.MANUAL, (small, huge)),
        Network("unused", NetworkType.MANUAL, (Subnet(span=(16, 23), pool=((17, 22),)),)),
        Network("public", NetworkType.VIP, (floating,)),
    ]

    uses = subnet_uses(networks, own=[14, 2, 10, 30], others=[9, 17, 2**64 + 5])

    assert [(use.network, use.automatic, use.static) for use in uses] == [
        ("used", PoolUse(9, own=2, others=1), PoolUse(4, own=1, others=0)),
        ("used", PoolUse(2**64, own=0, others=1), PoolUse(0, 0, 0)),
        ("public", PoolUse(2, own=1, others=0), PoolUse(0, 0, 0)),
    ]
    assert uses[0].automatic.free == 6
