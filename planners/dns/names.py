"""Forms BOSH's DNS names for instances, and the queries for the instances of a group or a link."""

from collections.abc import Iterable, Mapping
from typing import Any

from planners.codes import Code
from planners.domain.networks import canonical_name
from planners.errors import DirectorError, suggest

Query = Mapping[str, Any]
"""What the names of one group on one network have in common, as plain data, since templates form names from it too.

`suffix` is all but the first label. `network` is the network's number in short names, and None in long ones.
"""

HEALTH_FILTERS = {"default": "s0", "unhealthy": "s1", "healthy": "s3", "all": "s4"}
_FIRST_CHECKS = {"asynchronous": "y0", "synchronous": "y1"}


def long_query(group: str, network: str, deployment: str, domain: str) -> Query:
    return {"suffix": ".".join([*map(canonical_name, (group, network, deployment)), domain]), "network": None}


def short_query(group_id: int, network_id: int, domain: str) -> Query:
    return {"suffix": f"q-g{group_id}.{domain}", "network": network_id}


def instance_name(query: Query, instance_id: str, dns_id: int | None) -> str:
    """Returns the name of one instance. A long name has its id, and a short one its number."""
    if query["network"] is None:
        return f"{instance_id}.{query['suffix']}"
    return f"q-m{dns_id}n{query['network']}s0.{query['suffix']}"


def group_name(
    query: Query,
    az_ids: Iterable[int] = (),
    status: str | None = None,
    initial_health_check: str | None = None,
    dns_id: int | None = None,
) -> str:
    """Returns the name for the instances that pass the filters. As in BOSH, an unknown `status` is the default."""
    filters = [
        *(f"a{az_id}" for az_id in az_ids),
        "" if dns_id is None else f"m{dns_id}",
        "" if query["network"] is None else f"n{query['network']}",
        HEALTH_FILTERS.get(status or "", "s0"),
        _FIRST_CHECKS.get(initial_health_check or "", ""),
    ]
    return f"q-{''.join(sorted(filters))}.{query['suffix']}"


def link_query(content: Mapping[str, Any], network: str | None = None) -> Query:
    """Returns the query for the instances of a provided link, on its default network or on another."""
    network = network or content["default_network"]
    if short := (content.get("dns") or {}).get("short"):
        return short_query(short["group"], short["networks"][network], content["domain"])
    return long_query(content["instance_group"], network, content["deployment_name"], content["domain"])


def link_address(
    content: Mapping[str, Any],
    az_ids: Mapping[str, int],
    network: str | None = None,
    azs: Iterable[str] = (),
    status: str | None = None,
) -> str:
    """Returns the address of a stored link: the name for those of its instances that are in `azs` and have `status`.

    `content` is that of a `SharedLink`, and `az_ids` are the director's `DnsIds.azs`.
    """
    return group_name(link_query(content, network), numbers_of_azs(azs, az_ids), status)


def numbers_of_azs(azs: Iterable[str | None], az_ids: Mapping[str, int]) -> list[int]:
    """Returns the number of each AZ. None, which is the AZ of an instance that has none, narrows nothing."""
    named = [az for az in azs if az is not None]
    for az in named:
        if az not in az_ids:
            fix = suggest(str(az), az_ids, "name an AZ of a deployment that has DNS records")
            raise DirectorError(Code.DirectorError, f"Unknown AZ: {az!r}", fix)
    return [az_ids[az] for az in named]
