"""Why a deployment is behind: what today's stemcells, releases, configs and links would change in it."""

from collections.abc import Sequence
from enum import StrEnum

from planners.deployments.history import Revision, RevisionStatus
from planners.frozen import frozen
from planners.variables.certificates import WARNING_DAYS
from planners.wording import counted


class Cause(StrEnum):
    STEMCELL = "stemcell"
    RELEASE = "release"
    CONFIG = "config"
    LINK = "link"
    VARIABLE = "variable"
    FAILED = "failed"
    """Its last deploy, or its deletion, failed or was interrupted."""
    PENDING = "pending"
    """A deploy would change it for another reason, such as a setting or a missing VM."""
    UNPLANNABLE = "unplannable"
    CERTIFICATE = "certificate"
    DAMAGED = "damaged"


@frozen
class Reason:
    """One reason why a deployment is behind. Its text holds no secret."""

    cause: Cause
    text: str

    @property
    def is_urgent(self) -> bool:
        """Whether something has gone wrong, as opposed to something newer being there."""
        return self.cause in (Cause.FAILED, Cause.UNPLANNABLE, Cause.CERTIFICATE, Cause.DAMAGED)


def expiring(name: str, not_after: float, now: float) -> Reason | None:
    """The reason that a certificate gives, if it is near its end."""
    days = (not_after - now) / (24 * 3600)
    if days > WARNING_DAYS:
        return None
    when = "has expired" if days <= 0 else f"expires in {counted(int(days), 'day')}" if days >= 1 else "expires today"
    return Reason(Cause.CERTIFICATE, f"certificate {name!r} {when}")


def failed_attempt(revisions: Sequence[Revision]) -> Reason | None:
    """The reason that the last attempt gives, if it did not succeed. No task may be at work on the deployment."""
    last = revisions[-1]
    if last.status is RevisionStatus.SUCCEEDED:
        return None
    how = "failed" if last.status is RevisionStatus.FAILED else "was interrupted"
    return Reason(Cause.FAILED, f"its last {last.verb} {how} (revision {last.number}, task {last.task})")
