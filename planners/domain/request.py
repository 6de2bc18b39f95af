"""What the operator asks for, besides the files."""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from enum import StrEnum
from functools import cached_property

from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.domain.desired import CountOrPercent, Group, UpdatePolicy
from planners.domain.scaling import Resize
from planners.domain.state import Instance, InstanceState, JobState, PendingAction
from planners.errors import DirectorError, suggest
from planners.frozen import frozen
from planners.wording import command


class Verb(StrEnum):
    DEPLOY = "deploy"
    ROLLBACK = "rollback"
    ROTATE = "rotate"
    RECREATE = "recreate"
    RESTART = "restart"
    START = "start"
    STOP = "stop"
    DELETE = "delete"
    REPAIR = "repair"
    BEGIN_ERRAND = "begin-errand"
    END_ERRAND = "end-errand"
    EXPORT = "export"
    SCALE = "scale"


class Damage(StrEnum):
    """What a look at the cloud and the agents found, and the plan is to mend."""

    VM_LOST = "its VM is missing or silent"
    JOBS_DOWN = "its jobs are not running"
    JOBS_UP = "its jobs are running although it was stopped"
    DISK_UNMOUNTED = "its disk is not mounted"
    DISK_LOST = "its disk is gone from the cloud"


@frozen
class Request:
    """An operator's command and its flags."""

    verb: Verb = Verb.DEPLOY
    target: str | None = None
    """The `GROUP` or `GROUP/INDEX-OR-ID` to act on, or None for the whole deployment."""
    converge: bool = True
    """Whether the whole deployment converges. If not, only the target is acted on, from its last applied spec."""
    hard: bool = False
    recreate: bool = False
    recreate_disks: bool = False
    skip_drain: bool = False
    restore_variables: bool = False
    """Whether a rollback brings back the credentials that later deploys have replaced."""
    undrained: tuple[str, ...] = ()
    """The targets whose drain is skipped even without `skip_drain`. They never match in a nested deployment."""
    keep_alive: bool = False
    """Whether the VMs that are made for an errand are to outlast its run."""
    force: bool = False
    """Whether the run goes on even if agents fail or do not answer."""
    canaries: CountOrPercent | None = None
    max_in_flight: CountOrPercent | None = None
    damage: Mapping[str, frozenset[Damage]] = field(default_factory=dict)
    """The damage to repair, by instance id."""
    attach: Mapping[str, str] = field(default_factory=dict)
    """The cloud id of a disk to become an instance's persistent disk, by instance id."""
    copies_disk_properties: bool = False
    """Whether such a disk, if it is in no record, has the size and cloud properties of the one that it replaces."""
    unwatched: tuple[str, ...] = ()
    """The ids of instances whose jobs are started and not waited for. As in BOSH, their post-start does not run."""
    signalled: Mapping[str, Mapping[str, frozenset[str]]] = field(default_factory=dict)
    """The ids under which jobs have signalled success, by deployment and wait condition. A repair reads them."""
    allow_empty_disks: bool = False
    """Whether an instance may start on an empty disk if the one with its data cannot be had, or cannot be changed."""
    lost_disks: tuple[str, ...] = ()
    """The cloud ids of the disks that `DISK_LOST` is about."""
    disk_name: str | None = None
    """The name that the disk in `attach` is to have. With None, the records decide."""
    force_latest_variables: bool = False
    """Whether the variables that wait for a change of stemcell are brought up to date without one."""
    vms_created_before: float | None = None
    """If set, a recreation spares the running instances whose VMs were made at this time or later."""
    max_in_flight_overrides: Mapping[str, CountOrPercent] = field(default_factory=dict)
    """How many instances a repair may work on at once, by group. It replaces the group's canaries and AZ order."""
    silenced_warnings: tuple[str, ...] = ()
    """The codes of the warnings that the plan leaves out."""
    resize: Resize | None = None
    """The group that `Verb.SCALE` is about, and its new size."""
    most_down: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """For the rollback after a failure, what the failed plan said would be down at once, by deployment and group."""

    @property
    def spares_the_rest(self) -> bool:
        """Whether post-deploy runs, and signals are awaited, only where jobs are started: in a repair or a resize."""
        return self.repairs or self.resize is not None

    @property
    def repairs(self) -> bool:
        """Whether it mends damage and does nothing else."""
        return self.verb is Verb.REPAIR and bool(self.damage)

    @property
    def abandons_vms(self) -> bool:
        """Whether a VM that the cloud fails to delete is left behind, on record, instead of failing the run."""
        return self.force and self.verb is Verb.DELETE

    @property
    def deploys(self) -> bool:
        """Whether a manifest is being rolled out, rather than the last one being kept."""
        return self.verb in (Verb.DEPLOY, Verb.ROLLBACK, Verb.ROTATE)

    @property
    def verifies(self) -> bool:
        """Whether `update.verify` applies. A rollback restores what has passed, and must not stop halfway."""
        is_rolling = self.verb in (Verb.RECREATE, Verb.RESTART) and self.converge and not self.names_one_instance
        return is_rolling or self.verb in (Verb.DEPLOY, Verb.ROTATE)

    @property
    def signature(self) -> str:
        """A text that identifies the request, and is the same for its rerun."""
        scope = [] if self.converge else ["alone"]
        scope += [] if self.vms_created_before is None else [f"before {self.vms_created_before}"]
        return " ".join([self.verb, self.target or "*", *sorted(self.pending_actions), *scope])

    @property
    def names_one_instance(self) -> bool:
        return "/" in (self.target or "")

    @cached_property
    def pending_actions(self) -> frozenset[PendingAction]:
        wanted = {
            PendingAction.RECREATE: self.recreate or self.verb is Verb.RECREATE,
            PendingAction.RECREATE_DISK: self.recreate_disks,
            PendingAction.RESTART: self.verb is Verb.RESTART,
        }
        return frozenset(action for action, asked in wanted.items() if asked)

    def overriding(self, policy: UpdatePolicy) -> UpdatePolicy:
        """The update policy with `--canaries` and `--max-in-flight` applied."""
        return replace(
            policy, canaries=self.canaries or policy.canaries, max_in_flight=self.max_in_flight or policy.max_in_flight
        )

    def policy_for(self, deployment: str, group: Group) -> UpdatePolicy:
        """A group's update policy as `overriding` gives it, slowed down to what `most_down` allows."""
        policy, most = self.overriding(group.update), self.most_down.get(deployment, {}).get(group.name)
        if most and policy.max_in_flight.of(group.count) > most:
            return replace(policy, max_in_flight=CountOrPercent(most))
        return policy

    def goes_first(self, instance: Instance) -> bool:
        """Whether this is a rollback and the instance is down. It comes back before another of its group is stopped."""
        is_down = instance.jobs is not JobState.RUNNING or instance.id in self.damage
        return self.verb is Verb.ROLLBACK and instance.applied is not None and is_down

    def spares_vm_of(self, instance: Instance) -> bool:
        """Whether an instance's VM is too new to be recreated. As in BOSH, one whose update failed is not spared."""
        if self.vms_created_before is None or instance.vm is None or instance.jobs is JobState.UNSETTLED:
            return False
        return instance.vm.created_at >= self.vms_created_before

    def state_of(self, instance: Instance) -> InstanceState:
        """The state that a targeted instance is to have."""
        if self.verb in (Verb.START, Verb.RESTART, Verb.RECREATE, Verb.BEGIN_ERRAND):
            return InstanceState.STARTED
        if self.verb is Verb.STOP and self.hard:
            return InstanceState.DETACHED
        if self.verb is Verb.STOP and instance.state is InstanceState.STARTED:
            return InstanceState.STOPPED
        return instance.state


def names(target: str, instance: Instance) -> bool:
    """Whether `target`, a `GROUP` or `GROUP/INDEX-OR-ID`, matches the instance."""
    return target in (instance.group, instance.name, f"{instance.group}/{instance.id}")


def select(instances: Sequence[Instance], target: str | None, groups: Sequence[str] = ()) -> list[Instance]:
    """The instances that `target` names. `groups` are known to exist even if they have no instance."""
    if target is None:
        return list(instances)
    group = target.partition("/")[0]
    known = {*groups, *(instance.group for instance in instances)}
    see_them = "run 'director instances' to see them"
    if group not in known:
        fix = suggest(group, known, see_them)
        raise DirectorError(Code.InstanceNotFound, f"there is no instance group {group!r}", fix)
    found = [instance for instance in instances if names(target, instance)]
    if "/" in target and not found:
        raise DirectorError(Code.InstanceNotFound, f"there is no instance {target!r}", see_them)
    return found


def targeted_ids(
    deployment: str, instances: Sequence[Instance], request: Request, groups: Sequence[str]
) -> frozenset[str]:
    chosen = select(instances, request.target, groups)
    if request.names_one_instance and chosen[0].ignored:
        cause = f"instance {chosen[0].name} is ignored, so nothing may change it"
        error = BoshError.IGNORED_GETS_NO_DISK if request.attach else BoshError.IGNORED_INSTANCE
        in_bosh = error.of(instance=f"{chosen[0].group}/{chosen[0].id}", deployment=deployment)
        raise DirectorError(Code.JobInstanceIgnored, cause, how_to_unignore(deployment, chosen[0]), in_bosh=in_bosh)
    return frozenset(instance.id for instance in chosen)


def how_to_unignore(deployment: str, instance: Instance) -> str:
    return f"run '{command('-d', deployment, 'unignore', instance.name)}' first"
