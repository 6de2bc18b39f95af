"""The content of BOSH's links: what consumers saw, and what providers share."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from planners.adoption.dns import dns_ids, group_numbers
from planners.adoption.rows import BoshRows, Row
from planners.adoption.variables import PinnedValues, variable_sets
from planners.dns.names import group_name, link_query
from planners.domain.desired import SharedLink
from planners.domain.dns import link_group
from planners.domain.rendering import DNS
from planners.domain.settings import Settings

_KEYS = ("deployment_name", "instance_group", "domain", "default_network", "networks")
_INSTANCE_KEYS = ("name", "id", "index", "az", "bootstrap", "address")
_NUMBER_IN_SHORT_NAME = re.compile(r"q-m(\d+)")


def is_address(text: str) -> bool:
    """Whether a text is an IP address, and not a name."""
    return ":" in text or text.replace(".", "").isdecimal()


class LinkContents:
    """Converts the content of links to the form that the planner gives it."""

    def __init__(self, bosh: BoshRows, settings: Settings, values: PinnedValues) -> None:
        self._bosh, self._settings, self._values = bosh, settings, values
        self._ids = dns_ids(bosh)

    def of_instance(self, instance: Row) -> list[Row]:
        """Returns the links that an instance's files were last rendered with."""
        rows = self._bosh.where("instances_links", "instance_id", instance["id"])
        newest = max((row["serial_id"] or 0 for row in rows), default=0)
        return [self._bosh.get("links", row["link_id"]) for row in rows if (row["serial_id"] or 0) == newest]

    def consumer_of(self, link: Row) -> tuple[Row, Row]:
        """Returns the rows of a link's consumer, and of its intent to consume the link."""
        intent = self._bosh.get("link_consumer_intents", link["link_consumer_intent_id"])
        return self._bosh.get("link_consumers", intent["link_consumer_id"]), intent

    def consumed(self, link: Row, deployment: str, set_id: int | None) -> dict[str, Any]:
        """Returns a link as the templates of a consumer in `deployment` see it."""
        stored = link["link_content"]
        if "instance_group" not in stored:  # It is a disk's, or the manifest spells it out.
            return dict(self._values.fill(stored, deployment, set_id))
        content = self._provided(stored, self._group_of(link), set_id)
        query, dns = link_query(content), content.pop(DNS, None)
        content |= {"address": group_name(query), "instances": [_listed(each) for each in stored["instances"]]}
        numbers = dns["short"]["instances"] if dns and dns["short"] else {}
        return content | ({DNS: {"query": query, "azs": self._ids.azs, "instances": numbers}} if dns else {})

    def shared_by(self, deployment: Row) -> Iterator[SharedLink]:
        """Yields what a deployment shares, with the values of its last success, as BOSH gives them to consumers."""
        bosh = self._bosh
        for provider in bosh.where("link_providers", "deployment_id", deployment["id"]):
            for intent in bosh.where("link_provider_intents", "link_provider_id", provider["id"]):
                stored, name = intent["content"] or {}, intent["name"] or intent["original_name"]
                if intent["shared"] and intent["consumable"] and "instance_group" in stored:
                    sets = variable_sets(bosh, deployment["id"])
                    content = self._provided(stored, link_group(name, intent["type"]), *sets)
                    default = stored["default_network"]
                    content["instances"] = [
                        _listed(each) | {"address": each["addresses"][default], "addresses": each["addresses"]}
                        for each in stored["instances"]
                    ]
                    yield SharedLink(name, intent["type"], content)

    def read_by(self, deployment: Row, set_id: int | None) -> dict[str, tuple[SharedLink, ...]]:
        """Returns the links of other deployments as this one last consumed them, by provider.

        A stored link has each instance's address on one network, so those of several consumers are put together.
        """
        found: dict[tuple[str, str, str], dict[str, Any]] = {}
        for link, intent in self._links_of(deployment):
            stored = link["link_content"]
            if "instance_group" not in stored or stored["deployment_name"] == deployment["name"]:
                continue
            key = stored["deployment_name"], intent["name"] or intent["original_name"], intent["type"]
            if key not in found:
                found[key] = self._provided(stored, self._group_of(link), set_id)
                found[key]["instances"] = [_listed(each) | {"addresses": {}} for each in stored["instances"]]
            seen = {each["id"]: each["address"] for each in stored["instances"]}
            for instance in found[key]["instances"]:
                address, network = seen.get(instance["id"], instance["address"]), stored["default_network"]
                if network not in instance["addresses"] or is_address(address):
                    instance["addresses"][network] = address
        links: dict[str, tuple[SharedLink, ...]] = {}
        for (provider, name, kind), content in found.items():
            links[provider] = (*links.get(provider, ()), SharedLink(name, kind, content))
        return links

    def _links_of(self, deployment: Row) -> Iterator[tuple[Row, Row]]:
        """Yields the newest link of each of a deployment's jobs' intents, with the intent."""
        for consumer in self._bosh.where("link_consumers", "deployment_id", deployment["id"]):
            for intent in self._bosh.where("link_consumer_intents", "link_consumer_id", consumer["id"]):
                if consumer["type"] == "job" and (link := current_link(self._bosh, intent)):
                    yield link, intent

    def _group_of(self, link: Row) -> str:
        intent = self._bosh.find("link_provider_intents", link["link_provider_intent_id"]) or self.consumer_of(link)[1]
        return link_group(intent["name"] or intent["original_name"], intent["type"])

    def _provided(self, stored: Row, group: str, *set_ids: int | None) -> dict[str, Any]:
        """Returns a link's content without its instances. `group` is the link's name in DNS."""
        content = {key: stored.get(key) for key in _KEYS}
        content["domain"] = stored.get("domain") or self._settings.dns_domain_name
        content["properties"] = self._values.fill(stored.get("properties") or {}, stored["deployment_name"], *set_ids)
        if self._settings.local_dns:
            content[DNS] = {
                "use_dns_addresses": bool(stored.get("use_dns_addresses")),
                "short": self._short(stored, group),
            }
        return content

    def _short(self, stored: Row, group: str) -> dict[str, Any] | None:
        """Returns the numbers in a link's short names. There are none if it has long ones, or its provider is gone."""
        providers = self._bosh.where("deployments", "name", stored["deployment_name"])
        by_link = stored.get("use_link_dns_names")
        if not (providers and (by_link or stored.get("use_short_dns_addresses"))):
            return None
        numbers = group_numbers(self._bosh, providers[0]["id"], "link" if by_link else "instance-group")
        if (number := numbers.get(group if by_link else stored["instance_group"])) is None:
            return None
        return {
            "group": number,
            "networks": {name: self._ids.networks[name] for name in stored["networks"]},
            "instances": {each["id"]: self._number_of(each) for each in stored["instances"]},
        }

    def _number_of(self, listed: Mapping[str, Any]) -> int | None:
        if rows := self._bosh.where("instances", "uuid", listed["id"]):
            return int(rows[0]["id"])
        in_name = _NUMBER_IN_SHORT_NAME.match(listed["address"])
        return int(in_name[1]) if in_name else None


def current_link(bosh: BoshRows, intent: Row) -> Row | None:
    """Returns the link that a consumer's intent was last resolved to."""
    links = bosh.where("links", "link_consumer_intent_id", intent["id"])
    return bosh.find("links", (intent["metadata"] or {}).get("target_link_id")) or (links[-1] if links else None)


def _listed(instance: Mapping[str, Any]) -> dict[str, Any]:
    return {key: instance.get(key) for key in _INSTANCE_KEYS}
