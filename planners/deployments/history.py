"""Which of a deployment's attempts is in force, which one a rollback goes to, and which are still needed.

`revisions` is always all of a deployment's revisions, the oldest first.
"""

from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum
from typing import TypeVar

from planners.codes import Code
from planners.domain.request import Verb
from planners.errors import DirectorError
from planners.frozen import frozen
from planners.wording import command

KEPT_REVISIONS = 100
_SPARE_VERSIONS = 2


@frozen
class Artifact:
    """A stored version of a release or a stemcell."""

    name: str
    version: str
    deployments: tuple[str, ...]
    """The deployments that need it."""


_Stored = TypeVar("_Stored", bound=Artifact)


class RevisionStatus(StrEnum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    INTERRUPTED = "interrupted"


@frozen
class Revision:
    """One attempt to deploy or delete a deployment."""

    deployment: str
    number: int
    verb: str
    status: RevisionStatus
    created_at: float
    ended_at: float | None
    task: int
    digest: str
    """A digest that is equal for attempts with the same inputs."""

    @property
    def is_deletion(self) -> bool:
        return self.verb == Verb.DELETE


def in_force(revisions: Sequence[Revision]) -> Revision | None:
    """The revision in force: the last success since the deployment was last deleted, or else the last attempt."""
    attempts = _since_deletion(revisions)
    return (_succeeded(attempts) or attempts)[-1] if attempts else None


def to_restore(revisions: Sequence[Revision], number: int | None, half_deleted: bool) -> Revision:
    """The revision that a rollback goes to.

    Without a number it is the last success if a deletion or a failed attempt followed, and otherwise the last success
    with other inputs. A rollback that was cut short aims again at the same revision.
    """
    attempts = [revision for revision in revisions if not revision.is_deletion]
    last = attempts[-1]
    if number is not None:
        candidates = [revision for revision in attempts if revision.number == number]
    elif half_deleted or revisions[-1].is_deletion:
        candidates = _succeeded(attempts)
    elif last.status is not RevisionStatus.SUCCEEDED and last.verb == Verb.ROLLBACK:
        alike = [revision for revision in attempts if revision.digest == last.digest]
        candidates = _succeeded(alike) or alike[:1]
    else:
        succeeded = _succeeded(_since_deletion(revisions))
        candidates = [r for r in succeeded if last.status is not RevisionStatus.SUCCEEDED or r.digest != last.digest]
    if not candidates:
        wanted = "earlier success" if number is None else f"revision {number}"
        raise no_such_revision(last.deployment, f"{wanted} to go back to")
    return candidates[-1]


def outdates(revisions: Sequence[Revision], digest: str) -> bool:
    """Whether a nested deployment needs a new revision when a command other than a deploy gives it these inputs.

    Its parent's revision in force may be older than its own, or may bring it back after it was deleted.
    """
    current = in_force(revisions)
    if current is None or current.digest != digest:
        return True
    last = revisions[-1]
    return last.status is not RevisionStatus.SUCCEEDED and last.verb not in (Verb.DEPLOY, Verb.ROLLBACK, Verb.ROTATE)


def still_needed(revisions: Sequence[Revision], for_rollback: bool) -> list[Revision]:
    """The revisions whose software may be on an instance, and with `for_rollback` the success before them."""
    attempts = _since_deletion(revisions)
    succeeded = _succeeded(attempts)
    needed = [revision for revision in attempts if not succeeded or revision.number >= succeeded[-1].number]
    if for_rollback:
        needed += [revision for revision in succeeded if revision.digest != succeeded[-1].digest][-1:]
    return list({revision.digest: revision for revision in needed}.values())


def beyond_limit(revisions: Sequence[Revision]) -> list[Revision]:
    """The revisions that are pruned: all but the newest `KEPT_REVISIONS`, and those that a rollback still needs."""
    needed = set(still_needed(revisions, for_rollback=True))
    needed.update([revision for revision in _succeeded(revisions) if not revision.is_deletion][-1:])
    needed.update([revision for revision in revisions if revision.is_deletion][-1:])
    return [revision for revision in revisions[:-KEPT_REVISIONS] if revision not in needed]


def surplus(newest_first: Sequence[_Stored], everything: bool) -> list[_Stored]:
    """Returns the releases or stemcells that `clean-up` deletes.

    It keeps those that a deployment needs (see `still_needed`) and, unless `everything` is to go, the two newest unused
    versions of each name.
    """
    unused = [artifact for artifact in newest_first if not artifact.deployments]
    spared: dict[str, set[str]] = defaultdict(set)
    for artifact in () if everything else unused:
        if len(spared[artifact.name]) < _SPARE_VERSIONS:
            spared[artifact.name].add(artifact.version)
    return [artifact for artifact in unused if artifact.version not in spared[artifact.name]]


def no_such_revision(deployment: str, wanted: str) -> DirectorError:
    fix = f"run '{command('-d', deployment, 'history')}' to see its revisions"
    return DirectorError(Code.RevisionNotFound, f"deployment {deployment!r} has no {wanted}", fix)


def _since_deletion(revisions: Sequence[Revision]) -> list[Revision]:
    deleted = max((revision.number for revision in revisions if revision.is_deletion), default=0)
    return [revision for revision in revisions if revision.number > deleted]


def _succeeded(revisions: Sequence[Revision]) -> list[Revision]:
    return [revision for revision in revisions if revision.status is RevisionStatus.SUCCEEDED]


def base_for_diff(revision: Revision, revisions: Sequence[Revision]) -> Revision | None:
    """The revision to compare one with: the last success before it, or else the last attempt."""
    earlier = [one for one in revisions if one.number < revision.number]
    successes = [one for one in earlier if one.status is RevisionStatus.SUCCEEDED]
    base = (successes or earlier or [revision])[-1]
    return None if base is revision or base.is_deletion or revision.is_deletion else base
