"""What the planner cannot work out by itself. Asking must change nothing that is stored."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol

from planners.domain.catalog import Release, Stemcell
from planners.domain.desired import SharedLink
from planners.domain.rendering import Renderer
from planners.manifests.sources import ReleaseRef, StemcellRef
from planners.variables.definitions import VariableDefinition


class Lookups(Protocol):
    """The planner's source of releases, stemcells, variables, wait handles and rendered templates."""

    @property
    def renderer(self) -> Renderer | None:
        """The template renderer. It is None offline, where the plan warns of what it cannot know instead of failing."""

    def release(self, deployment: str, ref: ReleaseRef) -> Release | None: ...

    def stemcell(self, deployment: str, ref: StemcellRef) -> Stemcell: ...

    def look_up(self, deployment: str, names: Callable[[], Collection[str]]) -> Mapping[str, str]:
        """Reads the variables that a deployment may need from a config server, if there is one.

        Returns why each of those that it lacks has no value.
        """

    def revealed_links(self, links: Sequence[SharedLink]) -> Sequence[SharedLink]:
        """Another deployment's stored links, with the values that they pin in a config server."""

    def variables(
        self, deployment: str, definitions: Sequence[VariableDefinition], given: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        """The value of each variable that the deployment can read, stored or newly generated."""

    def policy_url(self, deployment: str, group: str, policy: str) -> str:
        """The signed URL of a scaling policy, which must be the same in every plan."""

    def wait_handles(self, deployment: str, conditions: Sequence[str]) -> Mapping[str, Mapping[str, str]]:
        """The `url` and `curl_cli` of each wait condition, which must be the same in every plan."""
