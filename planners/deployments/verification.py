"""Decides which groups a run verifies with their `update.verify` errand, and where that errand runs.

What an update applies is marked `unverified` until the errand has passed. So a run that fails or is killed in between
leaves the mark, and the next one verifies those instances before it goes on to others.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from planners.codes import Code
from planners.domain.change import Action, Change
from planners.domain.desired import Group, Verify
from planners.domain.request import Request
from planners.domain.state import DeploymentState, Instance, InstanceState, JobState
from planners.domain.verification import Verification
from planners.errors import DirectorError, ProblemCollector
from planners.frozen import replace
from planners.manifests.verify import errand_jobs
from planners.ordering.dependencies import Needs, waiting_for
from planners.warning_codes import WarningCode


@dataclass(eq=False, repr=False)
class VerificationPlanner:
    """Adds verification to the changes of one deployment. `changes` is by group, and `plan` alters it."""

    stored: DeploymentState
    groups: Sequence[Group]
    changes: dict[str, list[Change]]
    order: Needs
    request: Request
    problems: ProblemCollector
    give_vms: Callable[[str], Sequence[Change]]
    """Returns the changes that give an errand group its VMs for this run, if it has none."""

    def __post_init__(self) -> None:
        self._unverified = {each.id for each in self.stored.instances if each.applied and each.applied.unverified}
        self._errand_groups = {group.name for group in self.groups if group.is_errand}
        self._with_vms: set[str] = set()

    def plan(self) -> dict[str, Verification]:
        """Returns the verification of each group that needs one, by its name."""
        verifications = {}
        for group in self.groups:
            verify = group.verify if self.request.verifies else None
            if verify or self._unverified:
                self.changes[group.name] = [self._marked(change, bool(verify)) for change in self.changes[group.name]]
            changes = self.changes[group.name]
            if verify and any(change.starts or self._is_left_over(change) for change in changes):
                verifications[group.name] = self._verification(group, verify)
        return verifications

    def _marked(self, change: Change, is_verified: bool) -> Change:
        """The change with its mark. A deploy that has no verification takes what it leaves running for good."""
        instance = change.instance
        is_forgiven = self.request.deploys and not is_verified and _runs_after(change)
        is_marked = instance.id in self._unverified and not is_forgiven
        if change.spec:
            return replace(change, spec=replace(change.spec, unverified=is_marked or (is_verified and change.starts)))
        if instance.applied and instance.applied.unverified != is_marked:
            return replace(change, instance=instance.marked(unverified=is_marked))
        return change

    def _is_left_over(self, change: Change) -> bool:
        return change.action is Action.KEEP and change.instance.id in self._unverified and _runs_after(change)

    def _verification(self, group: Group, verify: Verify) -> Verification:
        changes, jobs = self.changes[group.name], errand_jobs(verify.errand, self.groups)
        left_over = tuple(change.instance.id for change in changes if self._is_left_over(change))
        resumed = frozenset(c.instance.id for c in changes if left_over and c.starts and self._is_begun(c.instance))
        verification = Verification(verify.errand, next(iter(jobs.values())), left_over=left_over, resumed=resumed)
        return verification if group.name in jobs else self._elsewhere(group.name, verify, verification, list(jobs))

    def _is_begun(self, instance: Instance) -> bool:
        return instance.id in self._unverified or bool(instance.applied and instance.jobs is not JobState.RUNNING)

    def _elsewhere(self, group: str, verify: Verify, verification: Verification, hosts: Sequence[str]) -> Verification:
        """Chooses the instances of other groups that run the errand. A group that comes later runs the job it has."""
        later = waiting_for(group, self.order) - self._errand_groups
        eventually = {host: self._hosts_in(host) for host in hosts}
        now = dict(eventually)
        for host in later.intersection(hosts):
            now[host] = [instance for instance in eventually[host] if _is_running_with(instance, verification.job)]
        if not any(eventually.values()):
            cause = f"errand {verify.errand!r} has no instance to run on, so {group!r} cannot be verified"
            raise DirectorError(Code.RunErrandError, cause, f"start or unignore an instance of {hosts[0]!r}", verify.at)
        is_deferred = not any(now.values())
        if is_deferred:
            text = (
                f"{group!r} is verified only after {hosts[0]!r} is updated, and not after its canaries, since no "
                f"instance has errand {verify.errand!r} until then"
            )
            self.problems.warn(WarningCode.VERIFICATION_DEFERRED, text, verify.at)
        chosen = {host: its for host, its in (eventually if is_deferred else now).items() if its}
        if earlier := [host for host in chosen if host not in later and host not in self._errand_groups]:
            self.order[group] = tuple(dict.fromkeys([*self.order[group], *earlier]))
        return replace(verification, hosts=_ids(chosen), host_groups=tuple(chosen), is_deferred=is_deferred)

    def _hosts_in(self, group: str) -> list[Instance]:
        """The instances of a group that can run an errand once it is updated. An errand group's runs on its first."""
        is_errand = group in self._errand_groups
        if is_errand and group not in self._with_vms:
            self._with_vms.add(group)
            with_vms = {change.instance.id: change for change in self.give_vms(group)}
            self.changes[group] = [with_vms.get(change.instance.id, change) for change in self.changes[group]]
        running = sorted((c.instance for c in self.changes[group] if _runs_after(c)), key=lambda each: each.index)
        return running[:1] if is_errand else running


def _runs_after(change: Change) -> bool:
    """Whether the instance runs what the manifest says once the change is made."""
    instance = change.instance
    is_up = instance.state is InstanceState.STARTED and instance.jobs is JobState.RUNNING and not instance.ignored
    return change.starts or (change.action is Action.KEEP and is_up)


def _is_running_with(instance: Instance, job: str) -> bool:
    """Whether the instance can run the errand now. A job without templates is one whose spec an offline plan lacks."""
    jobs = instance.applied.software.jobs if instance.applied and instance.jobs is JobState.RUNNING else ()
    return any(each.name == job and (each.spec.is_errand or not each.spec.templates) for each in jobs)


def _ids(by_group: Mapping[str, Sequence[Instance]]) -> tuple[str, ...]:
    return tuple(instance.id for instance in chain.from_iterable(by_group.values()))
