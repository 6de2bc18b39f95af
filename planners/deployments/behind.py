"""Why a deployment is behind: what today's stemcells, releases, configs and links would change in it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from enum import StrEnum
from itertools import chain

from planners.deployments.history import Revision, RevisionStatus
from planners.digests import digest
from planners.domain.catalog import Stemcell
from planners.domain.plan import Plan, Source
from planners.domain.scaling import GroupSize
from planners.frozen import frozen
from planners.manifests.versions import version_key
from planners.variables.certificates import WARNING_DAYS
from planners.warning_codes import WarningCode
from planners.wording import counted


class Cause(StrEnum):
    """The kind of a reason why a deployment is behind."""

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
    task: int | None = None
    """The task that failed, if that is the reason."""

    @property
    def is_urgent(self) -> bool:
        """Whether something has gone wrong, as opposed to something newer being there."""
        return self.cause in (Cause.FAILED, Cause.UNPLANNABLE, Cause.CERTIFICATE, Cause.DAMAGED)


@frozen
class Suspects:
    """What has changed since a revision, and may or may not make a difference to it."""

    configs: Mapping[tuple[str, str], bool] = field(default_factory=dict)
    """Whether each config, by its type and name, still exists."""
    providers: Mapping[str, bool] = field(default_factory=dict)
    """Whether each deployment whose links have changed still exists."""
    settings: bool = False


def expiring(name: str, not_after: float, now: float) -> Reason | None:
    """The reason that a certificate gives, if it is near its end."""
    days = (not_after - now) / (24 * 3600)
    if days > WARNING_DAYS:
        return None
    when = "has expired" if days <= 0 else f"expires in {counted(int(days), 'day')}" if days >= 1 else "expires today"
    return Reason(Cause.CERTIFICATE, f"certificate {name!r} {when}")


def failed_attempt(last: Revision, is_deleting: bool, was_rolled_back: bool) -> Reason | None:
    """The reason that the last attempt gives, if it did not succeed. No task may be at work on the deployment."""
    if is_deleting:
        return Reason(Cause.FAILED, "its deletion failed or was interrupted")
    if was_rolled_back:
        return Reason(Cause.FAILED, f"its last deploy failed and was rolled back (task {last.task})", last.task)
    if last.status is RevisionStatus.SUCCEEDED:
        return None
    how = "failed" if last.status is RevisionStatus.FAILED else "was interrupted"
    return Reason(Cause.FAILED, f"its last {last.verb} {how} (task {last.task})", last.task)


def failed_resizes(sizes: Mapping[str, GroupSize]) -> tuple[Reason, ...]:
    """A reason for each resize that has not succeeded. No task may be at work on the deployment."""
    unfinished = ((name, group.size) for name, group in sizes.items() if group.unfinished)
    return tuple(Reason(Cause.FAILED, f"its resize of {name!r} to {size} did not finish") for name, size in unfinished)


def stemcell_successors(used: Iterable[Stemcell], stored: Sequence[Stemcell], floats: bool) -> Iterator[str]:
    """Yields the stemcells that a manifest's names may now stand for. `floats` says that it may have `latest`."""
    for had in used:
        family = [other for other in stored if other.name == had.name or other.os == had.os]
        if had not in family:  # A stand-in, or one that was deleted by force.
            yield from (f"{other.name}/{other.version}" for other in (had, *stored))
        elif floats:
            newer = (other for other in family if version_key(other.version) >= version_key(had.version))
            yield from (f"{other.name}/{other.version}" for other in newer if other != had)


def release_successors(used: Iterable[tuple[str, str]], stored: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Yields the stored releases that are newer than those in use, which are given by name and version."""
    for name, version in used:
        yield from (f"{name}/{other}" for other in stored.get(name, ()) if version_key(other) > version_key(version))


def newer_versions(source: Source, releases: Mapping[str, str], stemcells: Mapping[str, Stemcell]) -> list[Reason]:
    """The stemcells and releases in use of which a plan takes another version than the one that is deployed."""
    reasons = []
    in_use = {group.stemcell for group in source.groups}
    for alias, new in source.stemcells.items():
        if new in in_use and (old := stemcells.get(alias, new)) != new:
            had = old.version if old.name == new.name else f"{old.name}/{old.version}"
            text = f"stemcell {new.name}/{new.version} {_relation(new.version, old.version)} {had}"
            reasons.append(Reason(Cause.STEMCELL, text))
    jobs = chain.from_iterable(group.jobs for group in source.groups)
    used = {job.release.name for job in jobs}
    for release in source.releases:
        if release.name in used and (had := releases.get(release.name, release.version)) != release.version:
            reasons.append(Reason(Cause.RELEASE, f"release {release} {_relation(release.version, had)} {had}"))
    return list(dict.fromkeys(reasons))


def _relation(new: str, old: str) -> str:
    return "is newer than" if version_key(new) > version_key(old) else "takes the place of"


def changed_config(type: str, name: str, was_there: bool, is_there: bool) -> Reason:
    what = "has been deleted" if not is_there else "has changed" if was_there else "is new"
    return Reason(Cause.CONFIG, f"{type} config {name!r} {what}")


def changed_provider(name: str, is_there: bool) -> Reason:
    text = f"a link that {name!r} provides has changed" if is_there else f"its link provider {name!r} has been deleted"
    return Reason(Cause.LINK, text)


def effects_of(plan: Plan) -> dict[str, str]:
    """A digest of what a plan changes in each of its deployments. One in which it changes nothing is left out.

    A stopped or ignored instance counts with what it is behind with, although the plan leaves it alone.
    """
    left = [warning.text for warning in plan.all_warnings if warning.code is WarningCode.INSTANCE_BEHIND]
    effects = {}
    for part in plan.root.walk():
        behind = [text for text in left if f" of {part.deployment!r} " in text]
        if part.outcome and (part.changes or part.retags or part.stores or behind):
            specs = [(c.name, c.action, c.reasons, c.spec and (c.spec.vm.key, c.spec.rendered)) for c in part.changes]
            groups = [(name, group.tags, group.errand_inputs) for name, group in part.outcome.groups.items()]
            offered = [vars(link) for link in part.outcome.shared_links]
            effects[part.deployment] = digest([specs, groups, offered, part.outcome.outputs, behind])
    return effects
