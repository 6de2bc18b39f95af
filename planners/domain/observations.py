"""What the director has observed, and tells the planner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from planners.domain.desired import Rosters, SharedLink


@dataclass(frozen=True)
class Observations:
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
    """What agents report, by instance id, where `NetworkReservationRepository.needs_report`."""
    frozen_links: Mapping[str, Mapping[str, Sequence[SharedLink]]] = field(default_factory=dict)
    """By consumer and provider: the links to use instead of the provider's present ones."""
    frozen_rosters: Mapping[str, Rosters] = field(default_factory=dict)
    """By deployment: what its own links list instead of its present instances."""
    restores_disks_since: float | None = None
    """To undo a deploy or a deletion: instances that come back get the disks orphaned from them after this time."""
