"""The stored records of VMs: those of instances, and those that belong to none."""

from collections.abc import Mapping
from dataclasses import field
from enum import StrEnum

from planners.domain.specs import VmSpec
from planners.frozen import frozen

Ips = Mapping[str, str]
"""An address for each manual or vip network, by the network's name."""


class VmStatus(StrEnum):
    CREATING = "creating"
    """The cloud was asked for the VM, and may or may not have made it."""
    BOOTING = "booting"
    READY = "ready"
    DELETING = "deleting"


@frozen
class Vm:
    """A VM that the director has created, or has asked the cloud for."""

    agent_id: str
    spec: VmSpec
    ips: Ips
    status: VmStatus = VmStatus.READY
    cid: str | None = None
    assigned: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The `ip`, `netmask` and `gateway` that the cloud chose on each dynamic network."""
    created_at: float = 0
    trusted_certs: str = ""
    """The `Settings.trusted_certs_digest` of the certificates that its agent was last given."""
    is_from_format_1: bool = False
    """Whether it was made before the state was migrated. What a manifest has come to mean since is left to the next."""

    @property
    def label(self) -> str:
        """The id that an operator knows it by: its cloud id, or its agent id if the cloud never named it."""
        return self.cid or self.agent_id


class UnassignedReason(StrEnum):
    """Why a VM belongs to no instance."""

    COMPILATION = "compilation"
    LEFTOVER = "leftover"
    """The VM is broken or half-made, and the next run deletes it first."""
    ORPHANED = "orphaned"
    """The VM was swapped out by `create-swap-delete`."""
    SUSPECT = "suspect"
    """A CPI never acknowledged the VM, and cannot be asked about it. Only an operator can clear it."""


@frozen
class UnassignedVm:
    """A VM of a deployment that belongs to none of its instances."""

    vm: Vm
    why: UnassignedReason
    instance: str | None = None
    """The `GROUP/INDEX` that it was made for."""
    since: float = 0

    @property
    def blocks_work(self) -> bool:
        """Whether it must go before anything else happens, since its address or disk may be needed again."""
        return self.why in (UnassignedReason.COMPILATION, UnassignedReason.LEFTOVER)


@frozen
class StrayVm:
    """A suspect or undeletable VM that has outlived its deployment. It keeps its addresses until it is cleared."""

    vm: Vm
    """The VM, whose spec keeps only the stemcell and the CPI."""
    deployment: str
    instance: str | None
