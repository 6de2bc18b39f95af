"""The numbers, links and aliases that BOSH's DNS records are made from."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from planners.adoption.rows import BoshRows, Row
from planners.domain.dns import DeploymentDns, DnsAlias, DnsIds, link_group
from planners.domain.settings import Settings


def dns_ids(bosh: BoshRows) -> DnsIds:
    """Returns the director's numbers. An instance's is the id of its row."""
    azs, networks = (
        {row["name"]: row["id"] for row in bosh[f"local_dns_encoded_{kind}"]} for kind in ("azs", "networks")
    )
    return DnsIds(azs, networks, bosh.last_id("local_dns_encoded_groups"), bosh.last_id("instances"))


def dns_version(bosh: BoshRows) -> int:
    """Returns the highest version of the records that BOSH has published, or that an agent has."""
    published = (row["version"] or row["id"] for row in bosh["local_dns_blobs"])
    return int(max((*published, *(row["dns_version"] for row in bosh["agent_dns_versions"])), default=0))


def group_numbers(bosh: BoshRows, deployment_id: int, kind: str) -> dict[str, int]:
    """Returns the numbers of a deployment's groups of one kind: `instance-group` or `link`."""
    rows = bosh.where("local_dns_encoded_groups", "deployment_id", deployment_id)
    return {row["name"]: row["id"] for row in rows if row["type"] == kind}


def provided_links(bosh: BoshRows, deployment_id: int, group: str, job: str | None = None) -> list[dict[str, Any]]:
    """Lists the links that a group or one of its jobs provides, as a job's `.bosh/links.json` does."""
    numbers, entries = group_numbers(bosh, deployment_id, "link"), []
    for provider in bosh.where("link_providers", "deployment_id", deployment_id):
        if provider["instance_group"] == group and job in (None, provider["name"]):
            for intent in bosh.where("link_provider_intents", "link_provider_id", provider["id"]):
                name, kind = intent["name"] or intent["original_name"], intent["type"]
                if number := numbers.get(link_group(name, kind)):
                    entries.append({"name": name, "type": kind, "group": str(number)})
    return sorted(entries, key=lambda entry: entry["group"])


def deployment_dns(bosh: BoshRows, deployment: Row, groups: Iterable[str], settings: Settings) -> DeploymentDns | None:
    """Returns what a deployment's records are made from, or None if the settings ask for none."""
    if not settings.local_dns:
        return None
    group_ids, link_ids = (group_numbers(bosh, deployment["id"], kind) for kind in ("instance-group", "link"))
    links = {
        group: tuple(sorted(link_group(e["name"], e["type"]) for e in provided_links(bosh, deployment["id"], group)))
        for group in groups
        if group in group_ids
    }
    by_number = {str(number): link for link, number in link_ids.items()}
    aliases: dict[str, tuple[DnsAlias, ...]] = defaultdict(tuple)
    for row in bosh.where("local_dns_aliases", "deployment_id", deployment["id"]):
        if link := by_number.get(row["group_id"]):
            options = row["health_filter"], row["initial_health_check"], row["placeholder_type"]
            aliases[link] += (DnsAlias(row["domain"], *options),)
    return DeploymentDns(
        settings.dns_domain_name, settings.use_dns_addresses, group_ids, link_ids, links, dict(aliases)
    )
