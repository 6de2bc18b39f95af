"""Finds the DNS names that a deployment would get although nothing resolves them."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence

from planners.codes import Code
from planners.dns.naming import Naming
from planners.domain.desired import Group, LocalLink
from planners.domain.networks import NetworkType
from planners.domain.rendering import DNS
from planners.domain.specs import InstalledJob
from planners.errors import ProblemCollector
from planners.warning_codes import WarningCode

Texts = Callable[[], Collection[str]]
"""Returns the texts of a job's rendered files."""

_TURN_ON = "turn on 'local_dns.enabled' with 'director update-settings'"
_SERVER_JOB = "bosh-dns"


def check_wishes(naming: Naming, groups: Sequence[Group], is_strict: bool, problems: ProblemCollector) -> None:
    """Warns of the names that a manifest asks for and does not get. If `is_strict`, aliases without records are errors.

    Instances can have IP addresses in place of their names, but nothing can stand in for an alias.
    """
    if naming.resolves:
        return
    why = _why_not(naming)
    if naming.features.use_dns_addresses or naming.features.use_short_dns_addresses:
        problems.warn(
            WarningCode.DNS_UNRESOLVED,
            f"instances of {naming.deployment!r} get IP addresses in place of DNS names, since {why}",
        )
    by_name = {group.name: group for group in groups}
    for job in (job for group in groups for job in group.jobs):
        if job.name == _SERVER_JOB and not naming.dns:
            problems.warn(WarningCode.DNS_UNRESOLVED, f"job {job.name!r} gets no records to serve, since {why}")
        for provided in (provided for provided in job.provides if provided.aliases):
            cause = f"nothing resolves the aliases of link {provided.name!r} of job {job.name!r}, since {why}"
            if is_strict and not naming.dns:
                problems.error(Code.DirectorError, cause, f"{_TURN_ON}, or remove them", job.at)
            else:
                problems.warn(WarningCode.DNS_UNRESOLVED, cause, job.at)
        for name, link in job.consumes.items():
            if isinstance(link, LocalLink) and (network := _dynamic_network(by_name[link.group], link)):
                problems.warn(
                    WarningCode.DNS_UNRESOLVED,
                    f"link {name!r} of job {job.name!r} gets *.{naming.domain} names as addresses, since network "
                    f"{network!r} is dynamic; nothing resolves them, since {why}",
                    job.at,
                )


def _dynamic_network(provider: Group, link: LocalLink) -> str | None:
    name = link.network or provider.default_network
    is_dynamic = any(w.name == name and w.network.type is NetworkType.DYNAMIC for w in provider.networks)
    return name if is_dynamic else None


class RenderedNames:
    """Checks the rendered files of a deployment's jobs. A link's names do harm only once they are in those files."""

    def __init__(self, naming: Naming, is_strict: bool, problems: ProblemCollector) -> None:
        self._naming = naming
        self._is_strict = is_strict
        self._problems = problems

    def check(self, group: Group, job: InstalledJob, texts: Texts, had: Callable[[], Collection[str]]) -> None:
        """Refuses a name that nothing resolves, unless the job runs with it already: `had` returns those links."""
        at = next(desired.at for desired in group.jobs if desired.name == job.name)
        for name in unresolved_links(job, texts):
            why, fix = self._explain(job.context["links"][name]["deployment_name"])
            cause = f"job {job.name!r} writes a DNS name of link {name!r} into its files, which nothing resolves: {why}"
            if self._is_strict and name not in had():
                self._problems.error(Code.DirectorError, cause, fix, at)
            else:
                self._problems.warn(WarningCode.DNS_UNRESOLVED, cause, at)
        if not any(other.name.startswith(_SERVER_JOB) for other in group.jobs) and (query := _query_in(job, texts)):
            self._problems.warn(
                WarningCode.DNS_UNRESOLVED,
                f"job {job.name!r} writes names such as {query} into its files, which only a DNS server resolves, "
                f"but group {group.name!r} has no job {_SERVER_JOB!r}; add it with a runtime config",
                at,
            )

    def _explain(self, provider: str) -> tuple[str, str]:
        """Returns why nothing resolves the names of a deployment's links, and the fix."""
        naming, instead = self._naming, "have the job use the addresses of the link's instances, on a manual network"
        if naming.resolves:
            return f"deployment {provider!r} has no DNS records yet", f"deploy {provider!r} again first"
        return _why_not(naming), f"use --cloud container, or {instead}" if naming.dns else f"{_TURN_ON}, or {instead}"


def unresolved_links(job: InstalledJob, texts: Texts) -> Iterator[str]:
    """Yields the links without records whose address, or the name of one of whose instances, is in a job's files."""
    for name, link in job.context["links"].items():
        if "domain" not in link or DNS in link:  # A link that the manifest spells out has no domain.
            continue
        suffix = link["address"].partition(".")[2]
        if suspects := [text for text in texts() if suffix in text]:
            addresses = [link["address"], *(instance["address"] for instance in link["instances"])]
            if any(address in text for address in addresses if address.endswith(suffix) for text in suspects):
                yield name


def _query_in(job: InstalledJob, texts: Texts) -> str | None:
    """Returns a name in a job's files that is a query, which unlike an instance's long name is in no hosts file."""
    entries = (owner.get(DNS, {}) for owner in (job.context, *job.context["links"].values()))
    for suffix in (entry["query"]["suffix"] for entry in entries if "query" in entry):
        pattern = re.compile(rf"\bq-[a-z0-9]+\.{re.escape(suffix)}")
        if found := next(filter(None, map(pattern.search, texts())), None):
            return found[0]
    return None


def _why_not(naming: Naming) -> str:
    return "this cloud's VMs use the host's resolver" if naming.dns else "the setting 'local_dns.enabled' is off"
