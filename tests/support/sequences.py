"""Seeded random sequences of manifests and cloud configs, for the release of `sim`."""

from copy import deepcopy
from ipaddress import ip_address
from random import Random

from tests.support.sim_director import group, manifest

AZS = ["z1", "z2", "z3"]
PREFIXES = {"default": "10.0.{}.", "second": "2001:db8:{}::"}
STATIC = range(20, 26)


def address(network, az, number):
    return PREFIXES[network].format(AZS.index(az) + 1) + str(number)


def cloud_config(reserved):
    """Small subnets, so that they fill up. `reserved` has the last part of the addresses to keep out of each."""

    def subnet(network, az, bits):
        return {
            "az": az,
            "range": f"{address(network, az, 0)}/{bits}",
            "gateway": address(network, az, 1),
            "reserved": [address(network, az, number) for number in reserved],
            "static": [address(network, az, number) for number in STATIC],
        }

    return {
        "azs": [{"name": az} for az in AZS],
        "vm_types": [{"name": "default"}, {"name": "large", "cloud_properties": {"cpus": 8}}],
        "networks": [
            {"name": "default", "subnets": [subnet("default", az, 27) for az in AZS]},
            {"name": "second", "subnets": [subnet("second", az, 64) for az in AZS]},
            {"name": "dynamic", "type": "dynamic", "subnets": [{"azs": AZS}]},
            {"name": "public", "type": "vip", "subnets": [{"azs": AZS, "static": ["203.0.113.1 - 203.0.113.6"]}]},
        ],
        "compilation": {"workers": 2, "az": "z1", "vm_type": "default", "network": "default"},
    }


def kept_out(config):
    """The addresses that may never be allocated: gateways, reserved and static ones, and the ends of each range."""
    subnets = [subnet for network in config["networks"] for subnet in network["subnets"] if "range" in subnet]
    ends = [subnet["range"].partition("/")[0] for subnet in subnets] + [address("default", az, 31) for az in AZS]
    listed = [ip for subnet in subnets for ip in (subnet["gateway"], *subnet["reserved"], *subnet["static"])]
    return {str(ip_address(ip)) for ip in (*ends, *listed)}


def static_ips(document):
    return {ip for each in document["instance_groups"] for net in each["networks"] for ip in net.get("static_ips", ())}


def sequence(seed, length):
    """Pairs of a manifest and a cloud config. Two deployments share the addresses; some steps cannot be deployed."""
    random = Random(seed)
    groups, reserved = {"one": [], "two": []}, []
    for step in range(length):
        name = random.choice(["one", "one", "two"])
        own = groups[name]
        for each in own:
            each.pop("migrated_from", None)
        if not own or (len(own) < 3 and random.random() < 0.3):
            own.append(group(f"g{step}", random.randint(1, 3), "db" if not own else random.choice(["node", "web"])))
        for _ in range(random.randint(1, 3)):
            _change(random, random.choice(own), f"r{step}")
        if len(own) > 1 and random.random() < 0.15:
            own.pop(random.randrange(len(own)))
        if random.random() < 0.25:
            reserved = random.sample(range(2, 10), 3)
        yield manifest(*deepcopy(own), name=name, update={"max_in_flight": 3}), cloud_config(reserved)


def _change(random, each, new_name):
    main = each["networks"][0]
    match random.randrange(11):
        case 0 | 1:
            each["instances"] = random.randint(0, 5)
        case 2:
            each["azs"] = random.sample(AZS, random.randint(1, 3))
        case 3:
            each["persistent_disk"] = random.choice([0, 100, 200])
        case 4:
            each["vm_type"] = random.choice(["default", "large"])
        case 5:
            each["jobs"][0]["properties"] = {"port" if each["jobs"][0]["name"] == "db" else "greeting": new_name}
        case 6:
            others = random.sample(["second", "dynamic", "public"], random.randint(0, 2))
            each["networks"] = [main | {"default": ["dns", "gateway"]}, *({"name": other} for other in others)]
        case 7 if main.pop("static_ips", None) is None:
            main["static_ips"] = []
        case 8:
            each["update"] = {"vm_strategy": random.choice(["create-swap-delete", "delete-create"])}
        case 9 if "migrated_from" not in each:
            each["migrated_from"], each["name"] = [{"name": each["name"]}], f"{each['name']}{new_name}"
        case 10:
            each["lifecycle"] = random.choice(["service", "service", "errand"])
    main = each["networks"][0]
    if "static_ips" in main:
        usable = [address("default", az, number) for az in each["azs"] for number in STATIC]
        kept = [ip for ip in main["static_ips"] if ip in usable]
        more = random.sample([ip for ip in usable if ip not in kept], max(each["instances"] - len(kept), 0))
        main["static_ips"] = [*kept, *more][: each["instances"]]
