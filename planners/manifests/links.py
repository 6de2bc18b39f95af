"""Finds the provider of each link that a job consumes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from planners.bosh_errors import BoshError, BoshText, provider_label
from planners.codes import Code
from planners.domain.desired import ExternalLink, Job, Link, LocalLink, ManualLink, Provided, SharedLink
from planners.errors import DirectorError, ProblemCollector, suggest
from planners.frozen import frozen
from planners.manifests.groups import DraftGroup
from planners.manifests.jobs import DraftJob
from planners.manifests.link_entries import ANY_TYPE, LinkRequest
from planners.manifests.sources import Catalog
from planners.warning_codes import WarningCode

_MOST_PROVIDERS_SHOWN = 6
_DISK = "disk"
"""The type of the link that each named disk provides."""


@frozen
class _Consumer:
    """A job's request for a link, as errors name it."""

    label: str
    deployment: str
    group: str
    job: str
    request: LinkRequest

    def __str__(self) -> str:
        return self.label

    def in_bosh(self, error: BoshError, **more: object) -> BoshText:
        link, source = self.request.link, self.request.source
        alias = "" if source in (None, link.name) else f"alias '{source}' and "
        names = {"deployment": self.deployment, "group": self.group, "job": self.job}
        return error.of(link=link.name, alias=alias, type=link.type, **names, **more)


class LinkResolver:
    """Matches the links that jobs consume with providers in the same deployment or in another."""

    def __init__(
        self, deployment: str, drafts: list[DraftGroup], is_complete: bool, catalog: Catalog, problems: ProblemCollector
    ) -> None:
        """Index the links that the groups provide.

        Unless `is_complete`, a provider may have been lost to an error, so a missing one is not reported.
        """
        self._deployment = deployment
        self._groups = {draft.group.name: draft for draft in drafts}
        self._jobs = [job for draft in drafts for job in draft.jobs.drafts]
        has_distinct_names = len(self._groups) == len(drafts)
        self._is_complete = is_complete and has_distinct_names and all(draft.jobs.is_complete for draft in drafts)
        self._has_all_specs = all(job.has_spec for job in self._jobs)
        self._catalog = catalog
        self._problems = problems
        self._shared: dict[str, Sequence[SharedLink] | None] = {}
        self._offers: defaultdict[tuple[str, str | None], list[LocalLink]] = defaultdict(list)
        """The providers by type and name, by name alone (under ANY_TYPE), and by type alone (under the name None)."""
        for draft in self._groups.values():
            for job in (entry.job for entry in draft.jobs.drafts):
                for offer in job.provides:
                    for key in {(offer.type, offer.name), (ANY_TYPE, offer.name), (offer.type, None)}:
                        self._offers[key].append(LocalLink(draft.group.name, job.name, offer))
        # A disk's link holds only its name, so groups whose disks have the same name provide one link.
        for name, group in {name: draft.group.name for draft in drafts for name in draft.group.named_disks}.items():
            for key in ((_DISK, name), (ANY_TYPE, name), (_DISK, None)):
                self._offers[key].append(LocalLink(group, "", Provided(name, _DISK)))

    def resolve(self, group: DraftGroup, draft: DraftJob) -> Job:
        links = {}
        for request in draft.requests:
            label = f"{group.section.label}, job {draft.job.name!r}: link {request.link.name!r}"
            subject = _Consumer(label, self._deployment, group.group.name, draft.job.name, request)
            with self._problems.collecting():
                if link := self._find(request, subject):
                    links[request.link.name] = link
        return replace(draft.job, consumes=links)

    def _find(self, request: LinkRequest, subject: _Consumer) -> Link | None:
        if request.is_off:
            cause, fix = (
                f"{subject} is required, so it cannot be nil",
                "name a provider with 'from', or remove this entry",
            )
            raise DirectorError(Code.DirectorError, cause, fix, request.at, subject.in_bosh(BoshError.NO_PROVIDER))
        if request.manual:
            return request.manual
        if request.deployment and request.deployment != self._deployment:
            return self._external(request, request.deployment, subject)
        offers = self._offers.get((request.link.type, request.source), [])
        if not offers:
            self._report_missing(request, subject)
            return None
        if len(offers) > 1:
            if request.link.type == ANY_TYPE:
                return None
            shown = ", ".join(
                f"{o.provided.name!r} of {o.group}/{o.job or _DISK}" for o in offers[:_MOST_PROVIDERS_SHOWN]
            )
            fix = "name one with 'as' under its 'provides', and choose it with 'from' under 'consumes' here"
            providers = "\n".join(map(self._provider_in_bosh, offers[:_MOST_PROVIDERS_SHOWN]))
            in_bosh = subject.in_bosh(BoshError.SEVERAL_PROVIDERS, providers=providers)
            raise DirectorError(
                Code.DirectorError, f"{subject} has {len(offers)} providers ({shown})", fix, request.at, in_bosh
            )
        if not offers[0].job:
            _check_network(request, (), subject, offers[0].provided.name)
            properties = {"name": offers[0].provided.name}
            return ManualLink(
                {"deployment_name": self._deployment, "properties": properties, "networks": [], "instances": []}
            )
        provider = self._groups[offers[0].group]
        if provider.has_all_networks:
            networks = [network.name for network in provider.group.networks]
            _check_network(request, networks, subject, self._provider_in_bosh(offers[0]))
        return replace(offers[0], network=request.network, ip_addresses=request.ip_addresses)

    def _provider_in_bosh(self, offer: LocalLink) -> str:
        provided = offer.provided
        return provider_label(
            provided.renamed_from or provided.name, provided.name, offer.job, offer.group, self._deployment
        )

    def _report_missing(self, request: LinkRequest, subject: _Consumer) -> None:
        link = request.link
        if not self._is_complete or (link.optional and request.source is None):
            return
        cause = f"{subject} has no provider{_wanted(request)}"
        if not self._has_all_specs:
            self._problems.warn(
                WarningCode.LINK_UNCHECKED, f"{cause} among the jobs with specs; one without may provide it", request.at
            )
        elif self._catalog.offline and link.type not in self._types_in_specs:
            self._problems.warn(
                WarningCode.LINK_UNCHECKED, f"{cause} in any spec at hand; these may be of other versions", request.at
            )
        else:
            names = {offer.provided.name for offer in self._offers.get((link.type, None), [])}
            fix = suggest(request.source or link.name, names, "add a job that provides it")
            raise DirectorError(Code.DirectorError, cause, fix, request.at, subject.in_bosh(BoshError.NO_PROVIDER))

    @cached_property
    def _types_in_specs(self) -> set[str]:
        """The link types that any job of the releases in use provides, whether or not that job is deployed."""
        releases = {entry.job.release.name: entry.job.release for entry in self._jobs}
        in_specs = {link.type for each in releases.values() for spec in each.jobs.values() for link in spec.provides}
        return in_specs | {link_type for link_type, _ in self._offers}

    def _external(self, request: LinkRequest, deployment: str, subject: _Consumer) -> ExternalLink | None:
        subject = replace(subject, label=f"{subject} from deployment {deployment!r}")
        try:
            if deployment not in self._shared:
                self._shared[deployment] = self._catalog.shared_links(deployment)
        except DirectorError as error:
            cause, fix = f"{subject}: {error.problems[0].cause}", error.problems[0].fix or "deploy that one first"
            raise DirectorError(
                Code.DirectorError, cause, fix, request.at, subject.in_bosh(BoshError.NO_PROVIDER)
            ) from None
        shared = self._shared[deployment]
        if shared is None:
            self._problems.warn(
                WarningCode.LINK_UNCHECKED, f"{subject} cannot be checked without the director's state", request.at
            )
            return None
        fitting = [link for link in shared if request.link.type in (ANY_TYPE, link.type)]
        offers = [link for link in fitting if link.name == request.source]
        if len(offers) != 1:
            cause = f"{subject} has {len(offers) or 'no'} shared providers{_wanted(request)}"
            fix = "give each its own name there with 'as'"
            if not offers:
                fix = suggest(request.source or "", {link.name for link in fitting}, "set 'shared: true' there")
            providers = "\n".join(_shared_in_bosh(link, deployment) for link in offers)
            kind = BoshError.SEVERAL_PROVIDERS if offers else BoshError.NO_PROVIDER
            raise DirectorError(Code.DirectorError, cause, fix, request.at, subject.in_bosh(kind, providers=providers))
        if request.network is not None:
            _check_network(request, offers[0].networks, subject, _shared_in_bosh(offers[0], deployment))
        return ExternalLink(deployment, offers[0], request.network, request.ip_addresses)


def _wanted(request: LinkRequest) -> str:
    name = "" if request.source is None else f" named {request.source!r}"
    return name if request.link.type == ANY_TYPE else f"{name} of type {request.link.type!r}"


def _shared_in_bosh(link: SharedLink, deployment: str) -> str:
    return provider_label(link.name, link.name, None, link.content.get("instance_group", ""), deployment)


def _check_network(request: LinkRequest, networks: Sequence[str], subject: _Consumer, provider: str) -> None:
    if request.network is not None and request.network not in networks:
        cause = f"{subject} asks for network {request.network!r}, which its provider is not on"
        fix = suggest(request.network, networks, "remove 'network'")
        in_bosh = subject.in_bosh(BoshError.PROVIDER_OFF_NETWORK, provider=provider, network=request.network)
        raise DirectorError(Code.DirectorError, cause, fix, request.at, in_bosh)
