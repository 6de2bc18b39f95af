"""What all the steps of one run share."""

import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from director.clouds.agent_client import AgentClient
from director.clouds.base import Context
from director.clouds.drivers import traits_of
from director.clouds.session import Session
from director.clouds.stemcells import stemcell_copies
from director.tasks.running import RunningTask
from director.templates.renderer import TemplateRenderer
from director.updater.group_commit import GroupCommit
from director.updater.stopwatch import Stopwatch
from director.workspace import Workspace
from models.blob import Blob
from models.tasks import Beginning, Event
from models.unit_of_work import WorkingCopy
from planners.codes import Code
from planners.domain.catalog import Stemcell
from planners.domain.disks import Disk
from planners.domain.plan import Plan
from planners.domain.specs import PackageRef
from planners.domain.state import Instance
from planners.domain.timings import Activity
from planners.domain.vms import Vm
from planners.errors import DirectorError
from planners.frozen import replace

if TYPE_CHECKING:
    from director.updater.arp import ArpFlusher


@dataclass(eq=False)
class Rollout:
    """What the steps of one run share: the plan, the cloud, the task, the renderer and the unit of work."""

    plan: Plan
    workspace: Workspace
    session: Session
    task: RunningTask
    group_commit: GroupCommit
    renderer: TemplateRenderer

    def __post_init__(self) -> None:
        self.store = self.workspace.store
        self.cloud = self.session.cloud
        self.settings = self.workspace.settings()
        self.stopwatch = Stopwatch()
        self._events: list[Event] = []

    def working_copy(self, deployment: str) -> WorkingCopy:
        return self.group_commit.unit_of_work.deployments[deployment]

    @cached_property
    def compiled(self) -> dict[PackageRef, Blob]:
        return self.store.artifacts.compiled()

    @cached_property
    def arp_flusher(self) -> "ArpFlusher":
        from director.updater.arp import ArpFlusher

        return ArpFlusher(self.plan, self.session, self.store, lambda name: self.working_copy(name).state)

    def stemcell_cid(self, stemcell: Stemcell, cpi: str | None) -> str:
        if traits_of(self.workspace).has_default_stemcell:
            cpi = None  # A built-in cloud stands in for every CPI that an AZ names.
        cid = self._stemcell_cids.get((stemcell, cpi))
        if cid is None and not stemcell.is_built_in:
            raise DirectorError(
                Code.StemcellNotFound,
                f"stemcell {stemcell} has not been uploaded{f' to CPI {cpi!r}' if cpi else ''}",
                "upload it with 'director upload-stemcell'",
            )
        return cid or stemcell.name

    def files(self, deployment: str, digest: str) -> Mapping[str, str]:
        if digest not in self.renderer.files:
            self.renderer.files[digest] = self.store.deployments.rendered_files(deployment, digest)
        return self.renderer.files[digest]

    def record_event(self, action: str, object_type: str, name: str, **about: Any) -> None:
        """Adds an event, which is stored with the next commit."""
        self._add_event(self.task.event(action, object_type, name, **about))

    def record_beginning(
        self, action: str, object_type: str, name: str, deployment: str, instance: str | None = None
    ) -> None:
        """Adds the beginning of a change whose end `record_event` is to record."""
        task = self.task
        self._add_event(Beginning(time.time(), task.user, action, object_type, name, task.id, deployment, instance))

    def _add_event(self, event: Event) -> None:
        if not self._events:
            self.group_commit.unit_of_work.in_transaction(self._store_events)
        self._events.append(event)

    def _store_events(self) -> None:
        events, self._events = self._events, []
        self.store.events.add(events)

    @cached_property
    def _stemcell_cids(self) -> dict[tuple[Stemcell, str | None], str]:
        return {key: copy.cid for key, copy in stemcell_copies(self.store).items()}


class InstanceInFlight:
    """An instance that a step is working on. `record` is always what the working copy has."""

    def __init__(self, rollout: Rollout, deployment: str, instance_id: str) -> None:
        self.rollout = rollout
        self.deployment = deployment
        self.working_copy = rollout.working_copy(deployment)
        self.record = self.working_copy.instances[instance_id]
        self._agent: tuple[Vm, AgentClient] | None = None

    @property
    def vm(self) -> Vm:
        assert self.record.vm is not None, "the plan gives an instance a VM before anything needs one"
        return self.record.vm

    @property
    def agent(self) -> AgentClient:
        vm = self.vm
        if self._agent is None or self._agent[0] is not vm:
            self._agent = vm, self.rollout.session.agent(self.deployment, self.record.name, vm)
        return self._agent[1]

    @property
    def context(self) -> Context:
        return self.rollout.session.context(self.deployment, self.record.name, self.vm)

    def disk_context(self, disk: Disk) -> Context:
        """Returns the context for a cloud call about a disk, which needs no VM."""
        return Context(self.deployment, self.record.name, cpi=disk.cpi)

    @property
    def tags(self) -> Mapping[str, str]:
        group = self.working_copy.record.groups.get(self.record.group)
        return group.tags if group else {}

    def timing(self, activity: Activity | None) -> AbstractContextManager[None]:
        return self.rollout.stopwatch.timing(self.deployment, activity, self.record.group)

    def put(self, record: Instance) -> None:
        """Replaces the instance's record without waiting for the commit.

        This is for a result, which a rerun could find out again. It is stored soon, and before any later intent.
        """
        self.record = record
        self.working_copy.put_instance(record.id, record)
        self.rollout.group_commit.soon()

    def note(self, **changes: Any) -> None:
        self.put(replace(self.record, **changes))

    async def commit(self, **changes: Any) -> None:
        """Changes the instance's record and waits until that is on disk.

        This is for an intent, which must be stored before the call that it announces.
        """
        self.note(**changes)
        await self.rollout.group_commit.commit()

    def record_event(self, action: str, object_type: str, name: str, error: str | None = None) -> None:
        instance = f"{self.record.group}/{self.record.id}"
        self.rollout.record_event(action, object_type, name, deployment=self.deployment, instance=instance, error=error)


def timestamp(seconds: float | None = None) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
