"""What the planner cannot work out by itself. Asking must change nothing that is stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from planners.catalog import Release, Stemcell
from planners.desired import Rosters, SharedLink
from planners.documents import VariableDefinition
from planners.manifests import ReleaseRef, StemcellRef
from planners.rendering import Renderer


class Library(Protocol):
    @property
    def renderer(self) -> Renderer | None:
        """None offline, where the plan warns of what it cannot know instead of failing on it."""

    def release(self, deployment: str, ref: ReleaseRef) -> Release | None: ...

    def stemcell(self, deployment: str, ref: StemcellRef) -> Stemcell: ...

    def variables(
        self, deployment: str, definitions: Sequence[VariableDefinition], given: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        """The value of each variable that the deployment can read, stored or newly generated."""

    def wait_handles(self, deployment: str, conditions: Sequence[str]) -> Mapping[str, Mapping[str, str]]:
        """The `url` and `curl_cli` of each, which must be the same in every plan."""


@dataclass(frozen=True)
class Circumstances:
    """The planner has no clock, randomness or cloud, so it is told."""

    seed: str = ""
    """The ids of new instances derive from it."""
    now: float = 0
    can_find_vms: bool = True
    """Whether the cloud can be asked about a VM or disk whose creation it never acknowledged."""
    late_answers: Mapping[str, str | None] = field(default_factory=dict)
    """By agent id, what a CPI answered once its director had gone: the VM's cloud id, or None if it made none."""
    cpi_names: Mapping[str | None, str] = field(default_factory=dict)
    """The present name of each CPI, by the names that it is `migrated_from`. None is the director's own."""
    reported_networks: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """What agents report, by instance id, where `ReservationRepository.needs_report`."""
    frozen_links: Mapping[str, Mapping[str, Sequence[SharedLink]]] = field(default_factory=dict)
    """By consumer and provider: the links to use instead of the provider's present ones."""
    frozen_rosters: Mapping[str, Rosters] = field(default_factory=dict)
    """By deployment: what its own links list instead of its present instances."""
    restores_disks_since: float | None = None
    """To undo a deploy or a deletion: instances that come back get the disks orphaned from them after this time."""
