"""The runs of the errand that a group's `update.verify` names."""

from planners.frozen import frozen


@frozen
class Verification:
    """How one group's updates are verified in a plan."""

    errand: str
    """The errand's name in the manifest."""
    job: str
    hosts: tuple[str, ...] = ()
    """The ids of the instances of other groups that run the job. With none, the verified instances run it."""
    host_groups: tuple[str, ...] = ()
    left_over: tuple[str, ...] = ()
    """The ids of the instances that an earlier run updated and did not verify, and that this plan keeps."""
    resumed: frozenset[str] = frozenset()
    """The ids of the instances that this plan updates before it verifies those, since they may fail the errand."""
    is_deferred: bool = False
    """Whether it waits for its `host_groups`, which come later and do not have the job yet."""


@frozen
class ErrandCheck:
    """One run of a group's verifying errand."""

    verification: Verification
    instances: tuple[str, ...]
    """The ids of the instances that count as verified if it passes."""

    @property
    def hosts(self) -> tuple[str, ...]:
        return self.verification.hosts or self.instances
