"""Works out the DNS records of a state, in the form that BOSH's agent and bosh-dns read."""

from collections.abc import Iterable, Mapping
from typing import Any

from planners.domain.dns import DnsIds
from planners.domain.networks import canonical_name
from planners.domain.state import DeploymentRecord, DeploymentState, Instance

RECORD_KEYS = (
    "id", "num_id", "instance_group", "group_ids", "az", "az_id", "network", "network_id", "deployment", "ip", "domain",
    "agent_id", "instance_index",
)  # fmt: skip


def deployment_records(state: DeploymentState, ids: DnsIds) -> dict[str, Any] | None:
    """Returns one deployment's `record_infos` and `aliases`, or None if it has no DNS or is all but deleted."""
    if (dns := state.record.dns) is None or (state.record.deleting and not state.instances):
        return None
    deployment = canonical_name(state.name)
    groups = {
        name: (canonical_name(name), [str(dns.group_ids[name]), *(str(dns.link_ids[link]) for link in links)])
        for name, links in dns.links.items()
    }
    numbered = (instance for instance in state.instances if instance.dns_id and instance.group in groups)
    infos = [
        [
            *(instance.id, str(instance.dns_id), *groups[instance.group]),
            *(instance.az, _text(ids.azs.get(instance.az or ""))),
            *(canonical_name(network), _text(ids.networks.get(network))),
            *(deployment, ip, dns.domain, instance.vm.agent_id if instance.vm else None, instance.index),
        ]
        for instance in sorted(numbered, key=lambda instance: instance.dns_id or 0)
        for network, ip in sorted(listed_addresses(instance, state.record).items())
    ]
    aliases: dict[str, list[dict[str, Any]]] = {}
    for link, of_link in dns.aliases.items():
        for alias in of_link:
            options = {key: value for key, value in vars(alias).items() if key != "domain"}
            target = {"root_domain": dns.domain, "group_id": str(dns.link_ids[link]), **options}
            aliases.setdefault(alias.domain, []).append(target)
    return {"record_infos": infos, "aliases": aliases}


def listed_addresses(instance: Instance, record: DeploymentRecord) -> dict[str, str]:
    """Returns the addresses that an instance's names stand for, by network.

    They are its VM's, or between two VMs those that it holds. A new instance is listed once it has a VM. Where
    `depends_on` lets its peers start before that, it is listed as soon as it holds addresses.
    """
    if not (instance.vm or instance.applied or record.needs):
        return {}
    return {network: ip for network, ip in instance.ips.items() if ip}


def records_document(deployments: Iterable[Mapping[str, Any]], version: int, include_index: bool) -> dict[str, Any]:
    """Joins the records of deployments into the document that agents get. Its `records` are for the hosts file."""
    infos: list[list[Any]] = []
    aliases: dict[str, list[Any]] = {}
    for deployment in deployments:
        infos += deployment["record_infos"]
        for domain, targets in deployment["aliases"].items():
            aliases.setdefault(domain, []).extend(targets)
    records = [
        [ip, f"{host}.{group}.{network}.{deployment}.{domain}"]
        for instance_id, _, group, _, _, _, network, _, deployment, ip, domain, _, index in infos
        for host in ((instance_id, index) if include_index else (instance_id,))
    ]
    return {
        "records": records,
        "version": version,
        "record_keys": list(RECORD_KEYS),
        "record_infos": infos,
        "aliases": aliases,
    }


def _text(number: int | None) -> str | None:
    return None if number is None else str(number)
