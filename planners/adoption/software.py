"""What BOSH last applied to an instance: its jobs, with all that their templates saw, and its packages."""

import json
import re
from typing import Any

from planners.adoption.artifacts import Artifacts
from planners.adoption.dns import provided_links
from planners.adoption.last_deploy import LastDeploy
from planners.adoption.links import LinkContents, is_address
from planners.adoption.rows import BoshRows, Row
from planners.adoption.variables import PinnedValues
from planners.dns.names import Query
from planners.domain.catalog import Stemcell
from planners.domain.rendering import DNS
from planners.domain.settings import Settings
from planners.domain.specs import InstalledJob, Software

_SHORT_NAME = re.compile(r"q-m\d+n(\d+)s0")
_SHARED_PARTS = ("job", "packages", "properties", "persistent_disk", "dns_domain_name")


class AppliedSoftware:
    """Rebuilds the software of one deployment's instances from their specs. Those that run the same share it."""

    def __init__(
        self,
        bosh: BoshRows,
        settings: Settings,
        artifacts: Artifacts,
        values: PinnedValues,
        links: LinkContents,
        last: LastDeploy,
    ) -> None:
        self._bosh, self._settings, self._artifacts = bosh, settings, artifacts
        self._values, self._links, self._last = values, links, last
        self._known: dict[str, Software | None] = {}

    def of(self, instance: Row, stemcell: Stemcell) -> Software | None:
        """Returns an instance's software, or None if its spec is partial or has a job that BOSH has deleted."""
        spec = instance["spec_json"] or {}
        if "bootstrap" not in spec or "configuration_hash" not in spec:
            return None
        links, query = self._links.of_instance(instance), _query_of(spec.get("address"))
        inputs = [*map(spec.get, _SHARED_PARTS), [link["id"] for link in links], instance["variable_set_id"], query]
        if (key := json.dumps([*inputs, stemcell.platform])) not in self._known:
            self._known[key] = self._rebuild(instance, stemcell, links, query)
        return self._known[key]

    def _rebuild(self, instance: Row, stemcell: Stemcell, links: list[Row], query: Query | None) -> Software | None:
        spec, set_id = instance["spec_json"], instance["variable_set_id"]
        is_of_success = set_id <= (self._last.variable_set or 0)
        releases = self._last.releases if is_of_success else self._last.releases[::-1]
        listed = [self._artifacts.job(entry, releases) for entry in spec["job"].get("templates") or ()]
        if len(found := [pair for pair in listed if pair]) < len(listed):
            return None
        deployment, group = spec["deployment"], spec["job"]["name"]
        by_name = sorted((job for job, _ in found), key=lambda job: job.name)
        common = {
            "deployment": deployment,
            "name": group,
            "job": {"name": group, "templates": [{"name": job.name, "version": job.fingerprint} for job in by_name]},
            "persistent_disk": spec.get("persistent_disk") or 0,
            "dns_domain_name": spec.get("dns_domain_name") or self._settings.dns_domain_name,
            "wait_handles": {},
        }
        jobs = []
        for job, release in found:
            properties = (
                spec["properties"].get(job.name) if spec.get("properties_need_filtering") else spec["properties"]
            )
            context = common | {
                "release": {"name": release.name, "version": release.version},
                "properties": self._values.fill(properties or {}, deployment, set_id),
                "links": self._consumed(job.name, links, deployment, set_id),
            }
            dns: dict[str, Any] = {"query": query} if query else {}
            provided = provided_links(self._bosh, instance["deployment_id"], group, job.name)
            if provided and self._settings.local_dns:
                dns["links"] = provided
            jobs.append(InstalledJob(job, context | ({DNS: dns} if dns else {})))
        return Software(group, tuple(jobs), self._artifacts.packages(spec, releases, stemcell))

    def _consumed(self, job: str, links: list[Row], deployment: str, set_id: int) -> dict[str, Any]:
        consumed = {}
        for link in links:
            consumer, intent = self._links.consumer_of(link)
            if consumer["name"] == job:
                consumed[intent["original_name"]] = self._links.consumed(link, deployment, set_id)
        return consumed


def _query_of(address: str | None) -> Query | None:
    """Returns the query that an instance's `spec.address` was formed from, or None if that is no name."""
    if not address or is_address(address):
        return None
    label, _, suffix = address.partition(".")
    short = _SHORT_NAME.fullmatch(label)
    return {"suffix": suffix, "network": int(short[1]) if short else None}
