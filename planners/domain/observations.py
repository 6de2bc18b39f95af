"""What the director has observed, and tells the planner."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Any

from planners.domain.desired import SharedLink
from planners.domain.settings import Settings
from planners.frozen import frozen


@frozen
class Observations:
    """The facts from outside the stored state that a plan needs. The planner has no clock, randomness or cloud."""

    seed: str = ""
    """The text that the ids of new instances derive from."""
    now: float = 0
    settings: Settings = field(default_factory=Settings)
    can_find_vms: bool = True
    """Whether the cloud can be asked about a VM or disk whose creation it never acknowledged."""
    can_resolve_names: bool = True
    """Whether VMs have a resolver of their own, which DNS records can reach."""
    can_resize_disks: bool = False
    """Whether the cloud is known to change a disk in place, whatever the settings say."""
    late_answers: Mapping[str, str | None] = field(default_factory=dict)
    """What a CPI answered after its director had gone, by agent id: the VM's cloud id, or None if it made none."""
    cpi_names: Mapping[str | None, str] = field(default_factory=dict)
    """The present name of each CPI, by the names that it is `migrated_from`. None is the director's own."""
    reported_networks: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The networks that agents report, by instance id, where `NetworkReservationRepository.needs_report` holds."""
    frozen_links: Mapping[str, Mapping[str, Sequence[SharedLink]]] = field(default_factory=dict)
    """The links to use instead of a provider's present ones, by consuming and then by providing deployment."""
    has_failed_deploy: bool = False
    """For a resize, whether an attempt has followed the revision in force, so that instances may run either."""
    most_cloud_calls: int | None = None
    """How many calls to the cloud may be under way at once, if that is limited."""
    restores_disks_since: float | None = None
    """The start of the deploy or deletion that is being undone.

    Instances that come back get the disks that were orphaned from them after this time.
    """
