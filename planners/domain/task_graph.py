"""The task graph of a plan: its steps, what they work on, their order, and how many may run at once."""

from collections import defaultdict
from dataclasses import field
from enum import StrEnum

from planners.domain.catalog import Stemcell
from planners.domain.change import Change
from planners.domain.group_plan import Batch
from planners.domain.specs import PackageRef, VmSpec
from planners.domain.state import Condition
from planners.domain.timings import Activity, creation_of
from planners.domain.verification import ErrandCheck
from planners.domain.vms import Ips, UnassignedVm
from planners.frozen import frozen


@frozen
class Build:
    """A package to compile."""

    package: PackageRef
    stemcell: Stemcell
    dependencies: tuple[PackageRef, ...]
    """The packages that it depends on, directly or indirectly."""


@frozen
class CompilationSlot:
    """A place for one compilation VM at a time. The VM's stemcell is that of the package it is made for."""

    vm: VmSpec
    ips: Ips
    orphans: bool = False
    """Whether a VM that has done its work is orphaned, if the slot can be spared, instead of being deleted."""


@frozen
class Wait:
    """A run's wait for the signals of one wait condition."""

    condition: Condition
    timeout: float
    forgets_signals: bool
    """Whether the signals stored so far belong to an earlier rollout."""
    stale_ids: tuple[str, ...] = ()
    """The ids whose signals are forgotten in any case, since their senders start again."""
    armed_by: tuple[str, ...] = ()
    """The units that the condition watches and the run starts. Signals count from when the first of them starts."""
    only_listens: bool = False
    """Whether this is a repair's wait: each sender is to signal anew, and the stored condition stays as it is."""
    keeps_approvals: bool = False
    """Whether signals sent by hand are spared from `forgets_signals`: no new start sends those again."""


class StepKind(StrEnum):
    GATE = "gate"
    """A gate does nothing. It only joins edges."""
    CLEAN_UP = "clean-up"
    COMPILE = "compile"
    END_COMPILATION = "end-compilation"
    CREATE_VM = "create-vm"
    UPDATE = "update"
    VERIFY = "verify"
    END_ERRAND = "end-errand"
    """Deletes a VM that was made to run a verifying errand."""
    ARM = "arm"
    WAIT = "wait"
    TAG = "tag"
    POST_DEPLOY = "post-deploy"
    FINISH = "finish"


_CALL_THE_CLOUD = (StepKind.CLEAN_UP, StepKind.CREATE_VM, StepKind.UPDATE)


_TIMED_AS = {
    StepKind.VERIFY: Activity.VERIFY,
    StepKind.WAIT: Activity.WAIT,
    StepKind.TAG: Activity.TAG,
    StepKind.POST_DEPLOY: Activity.POST_DEPLOY,
}


@frozen
class Step:
    """A node of the task graph."""

    kind: StepKind
    deployment: str
    label: str
    subject: Change | Build | UnassignedVm | Wait | ErrandCheck | None = field(default=None, repr=False)
    needs: tuple[int, ...] = ()
    """The positions in the graph of the steps that come before this one."""
    limit: int | None = None
    canary: bool = False
    watch_ms: tuple[int, int] = (0, 0)
    requires: tuple[int, ...] = ()
    """The earlier steps without whose success this one is skipped, in a graph that `continues_on_failure`."""

    @property
    def activity(self) -> tuple[Activity | None, str]:
        """What the step as a whole is timed as, and for which subject. An update or a compilation is timed in parts."""
        if self.kind is StepKind.CREATE_VM and isinstance(self.subject, Change):
            return creation_of(self.subject), self.subject.group
        return (Activity.DELETE_VM, "") if self.kind is StepKind.CLEAN_UP else (_TIMED_AS.get(self.kind), self.label)


@frozen
class Graph:
    """The task graph: the steps of a plan, their order, and the limits on how many run at once."""

    steps: tuple[Step, ...] = ()
    limits: tuple[int, ...] = ()
    """How many of the steps that name each limit may run at once."""
    continues_on_failure: bool = False
    """Whether a failure spares the steps that do not require it, so that `needs` is only an order."""

    def step_limits(self) -> list[int | None]:
        """Each step's limit, where one past `limits` stands for that on calls to the cloud.

        Steps that would only queue for the cloud wait unstarted instead, so that a failure can still spare them.
        """
        cloud = len(self.limits)
        return [cloud if step.limit is None and step.kind in _CALL_THE_CLOUD else step.limit for step in self.steps]

    def batches(self) -> dict[str, list[Batch]]:
        """The batches of updates by deployment, those of one group in the order in which they run."""
        together: dict[tuple[str, int | str], list[Step]] = defaultdict(list)
        for step in self.steps:
            if step.kind is StepKind.UPDATE and isinstance(step.subject, Change):
                together[step.deployment, step.subject.group if step.limit is None else step.limit].append(step)
        batches = defaultdict(list)
        for (deployment, limit), steps in together.items():
            changes = tuple(step.subject for step in steps if isinstance(step.subject, Change))
            at_once = min(self.limits[limit], len(steps)) if isinstance(limit, int) else len(steps)
            batches[deployment].append(Batch(changes, at_once, steps[0].canary))
        return batches
