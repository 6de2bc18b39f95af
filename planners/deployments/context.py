"""What all the deployments of one plan share while it is being made."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from uuid import UUID

from planners.codes import Code
from planners.deployments.compilation import Builds
from planners.deployments.lookups import Lookups
from planners.deployments.sizes import with_members, without_members
from planners.dns.ids import DnsIdProvider
from planners.dns.naming import Naming
from planners.domain.catalog import Release, Stemcell
from planners.domain.desired import Deployment, SharedLink
from planners.domain.dns import DeploymentDns
from planners.domain.networks import canonical_name
from planners.domain.observations import Observations
from planners.domain.request import Request
from planners.domain.state import State
from planners.errors import DirectorError, ProblemCollector, suggest
from planners.limits import MAX_INSTANCES, MAX_NESTED_DEPLOYMENTS
from planners.manifests.sources import Configs, ReleaseRef, StemcellRef
from planners.networks.ip_provider import IpProvider
from planners.networks.reservation_repository import NetworkReservationRepository
from planners.repair.recovery import settle_tree


class PlanningContext:
    """The inputs of one plan, with the addresses, builds and problems that all its deployments share."""

    def __init__(
        self,
        root: str,
        configs: Configs,
        state: State,
        lookups: Lookups,
        observations: Observations,
        request: Request,
    ) -> None:
        self.configs = configs
        self.state = state
        self.request = request
        self.lookups = lookups
        self.observations = observations
        self.problems = ProblemCollector()
        self.settled = settle_tree(root, state, request, observations, self.problems)
        stored = self.settled.get(root)
        self.is_rerun = stored is not None and request.target is None and stored.record.unfinished == request.signature
        """Whether this repeats an unfinished request for the whole tree, in which some deployments may be done."""
        self.provider = IpProvider(
            NetworkReservationRepository.taken(state, self.settled.values()), self.settled.values()
        )
        self.dns_ids = DnsIdProvider(state.dns_ids)
        self.builds = Builds(state.compiled, self.offline)
        self.planned_links: dict[str, Sequence[SharedLink]] = {}
        """What the deployments planned so far will share, for those nested in or beside them."""
        self.present_links: dict[str, Sequence[SharedLink]] = {}
        """What a resized deployment will share, for those of its tree that are planned before it."""
        self.yet_to_join: set[str] = set()
        """The ids of the instances that an unfinished resize has added, and that links do not list yet."""
        self.unfilled: set[str] = set()
        """The variables that have stayed as written so far, and may be passed on to nested deployments that way."""
        self._names: set[str] = set()
        self._instances = 0

    @property
    def offline(self) -> bool:
        return self.lookups.renderer is None

    def new_id(self, deployment: str, instance: str) -> str:
        unique = sha256(f"{self.observations.seed}/{deployment}/{instance}".encode()).digest()
        return str(UUID(bytes=unique[:16], version=4))

    def naming(self, desired: Deployment) -> Naming:
        """Numbers a deployment's groups and links, and returns its DNS names. Only a deploy takes up new settings."""
        settings, stored = self.observations.settings, self.settled.get(desired.name)
        had = stored.record.dns if stored else None
        wanted = DeploymentDns(settings.dns_domain_name, settings.use_dns_addresses) if settings.local_dns else None
        wanted = wanted if self.request.deploys or stored is None else had
        if wanted and not had:
            self._refuse_shared_dns_name(desired.name)
        dns = wanted and self.dns_ids.number_deployment(desired, had, wanted)
        features = desired.dns_features
        if dns and features.use_dns_addresses is None:
            features = replace(features, use_dns_addresses=dns.use_dns_addresses)
        domain, resolves = dns.domain if dns else settings.dns_domain_name, self.observations.can_resolve_names
        return Naming(desired.name, domain, features, self.dns_ids.ids, dns, resolves and dns is not None)

    def _refuse_shared_dns_name(self, name: str) -> None:
        """Refuses DNS records to a deployment whose names would also answer with the instances of another."""
        label, stored = canonical_name(name), self.state.deployments
        for other in (*stored, *self._names):
            if other != name and canonical_name(other) == label and (other in self._names or stored[other].record.dns):
                raise DirectorError(
                    Code.DeploymentCanonicalNameTaken,
                    f"Invalid deployment name '{name}', canonical name already taken ('{label}')",
                    "give it a name that differs from the other deployment's in more than case and punctuation",
                )

    def admit(self, deployment: str, instances: int, nested_instances: int, nested_deployments: int) -> None:
        """Counts a deployment against the limits of one plan, which must also have room for what it will nest."""
        if deployment in self._names:
            raise DirectorError(
                Code.NestedDeployment, f"two nested deployments would be named {deployment!r}", "rename one of them"
            )
        self._names.add(deployment)
        self._instances += instances
        if (
            self._instances + nested_instances > MAX_INSTANCES
            or len(self._names) + nested_deployments > MAX_NESTED_DEPLOYMENTS + 1
        ):
            raise DirectorError(
                Code.LimitExceeded,
                f"one plan may hold {MAX_INSTANCES:,} instances and {MAX_NESTED_DEPLOYMENTS:,} nested deployments",
                "split it into several deployments",
            )


class DeploymentCatalog:
    """Answers the questions that binding one manifest raises, and notes which links and variables it read."""

    def __init__(self, context: PlanningContext, deployment: str) -> None:
        self._context = context
        self._deployment = deployment
        self.offline = context.offline
        self.links_read: dict[str, tuple[SharedLink, ...]] = {}
        self.variables_read: set[str] = set()

    def release(self, ref: ReleaseRef) -> Release | None:
        return self._context.lookups.release(self._deployment, ref)

    def stemcell(self, ref: StemcellRef) -> Stemcell:
        return self._context.lookups.stemcell(self._deployment, ref)

    def shared_links(self, deployment: str) -> Sequence[SharedLink] | None:
        context = self._context
        stored = context.state.deployments
        given = {**context.observations.frozen_links.get(self._deployment, {}), **context.planned_links}
        if deployment in given or deployment in stored:
            links = given[deployment] if deployment in given else stored[deployment].record.shared_links
            if deployment in stored and deployment not in context.planned_links and stored[deployment].record.sizes:
                provider, resize = stored[deployment].record, context.request.resize
                present = context.present_links.get(deployment, provider.shared_links)
                links = without_members(with_members(links, present, provider.sizes), resize.leaving if resize else ())
            self.links_read[deployment] = tuple(context.lookups.revealed_links(links))
            return self.links_read[deployment]
        if self.offline:
            return None
        raise DirectorError(
            Code.DirectorError,
            f"there is no deployment {deployment!r} to take a link from",
            suggest(deployment, {*stored, *given}, "deploy it first"),
        )
