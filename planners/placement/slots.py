"""The slots that placement divides an instance group into."""

from dataclasses import field

from planners.domain.state import Instance
from planners.frozen import frozen


@frozen
class PlacementSlot:
    """A place in a group, for an existing instance or a new one."""

    az: str | None
    existing: Instance | None = None
    static: dict[str, int] = field(default_factory=dict)
    """The address that the manifest lists for it, by network."""
