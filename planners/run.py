"""What all the deployments of one plan share while it is being made."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from uuid import UUID

from planners.addresses.provider import IpProvider
from planners.addresses.reservations import ReservationRepository
from planners.catalog import Release, Stemcell
from planners.codes import Code
from planners.compilation import Builds
from planners.desired import SharedLink
from planners.errors import DirectorError, Findings, suggest
from planners.library import Circumstances, Library
from planners.limits import MAX_INSTANCES, MAX_NESTED_DEPLOYMENTS
from planners.manifests import Configs, ReleaseRef, StemcellRef
from planners.recovery import settle_tree
from planners.request import Request
from planners.state import State


class Run:
    def __init__(
        self,
        root: str,
        configs: Configs,
        state: State,
        library: Library,
        circumstances: Circumstances,
        request: Request,
    ) -> None:
        self.configs = configs
        self.state = state
        self.request = request
        self.library = library
        self.circumstances = circumstances
        self.findings = Findings()
        self.settled = settle_tree(root, state, request, circumstances, self.findings)
        stored = self.settled.get(root)
        self.is_rerun = stored is not None and request.target is None and stored.record.unfinished == request.signature
        """Of a request for the whole tree, in which some nested deployments may have finished."""
        self.provider = IpProvider(ReservationRepository.taken(state, self.settled.values()))
        self.builds = Builds(state.compiled)
        self.planned_links: dict[str, Sequence[SharedLink]] = {}
        """What the deployments planned so far will share, for those nested in or beside them."""
        self.unfilled: set[str] = set()
        """The variables that have stayed as written so far, and may be passed on to nested deployments that way."""
        self._names: set[str] = set()
        self._instances = 0

    @property
    def offline(self) -> bool:
        return self.library.renderer is None

    def new_id(self, deployment: str, instance: str) -> str:
        unique = sha256(f"{self.circumstances.seed}/{deployment}/{instance}".encode()).digest()
        return str(UUID(bytes=unique[:16], version=4))

    def admit(self, deployment: str, instances: int) -> None:
        """Count a deployment against the limits of one plan."""
        if deployment in self._names:
            raise DirectorError(
                Code.NestedDeployment, f"two nested deployments would be named {deployment!r}", "rename one of them"
            )
        self._names.add(deployment)
        self._instances += instances
        if self._instances > MAX_INSTANCES or len(self._names) > MAX_NESTED_DEPLOYMENTS + 1:
            raise DirectorError(
                Code.LimitExceeded,
                f"one plan may hold {MAX_INSTANCES:,} instances and {MAX_NESTED_DEPLOYMENTS:,} nested deployments",
                "split it into several deployments",
            )


class DeploymentCatalog:
    """Answers the questions that binding one manifest raises, and notes which links and variables it read."""

    def __init__(self, run: Run, deployment: str) -> None:
        self._run = run
        self._deployment = deployment
        self.offline = run.offline
        self.links_read: dict[str, tuple[SharedLink, ...]] = {}
        self.variables_read: set[str] = set()

    def release(self, ref: ReleaseRef) -> Release | None:
        return self._run.library.release(self._deployment, ref)

    def stemcell(self, ref: StemcellRef) -> Stemcell:
        return self._run.library.stemcell(self._deployment, ref)

    def shared_links(self, deployment: str) -> Sequence[SharedLink] | None:
        run = self._run
        known: Mapping[str, Sequence[SharedLink]] = {
            **{name: stored.record.shared_links for name, stored in run.state.deployments.items()},
            **run.circumstances.frozen_links.get(self._deployment, {}),
            **run.planned_links,
        }
        if deployment in known:
            self.links_read[deployment] = tuple(known[deployment])
            return known[deployment]
        if self.offline:
            return None
        raise DirectorError(
            Code.DirectorError,
            f"there is no deployment {deployment!r} to take a link from",
            suggest(deployment, known, "deploy it first"),
        )
