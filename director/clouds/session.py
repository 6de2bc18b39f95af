"""A cloud that is open for the length of one operation, for code that is not itself asynchronous."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from director.clouds.agent_client import AgentClient
from director.clouds.base import Context
from director.clouds.call_limit import most_cloud_calls
from director.clouds.client import CloudClient
from director.clouds.connection import CloudConnection
from director.clouds.drivers import open_cloud, traits_of
from director.clouds.stemcells import stemcell_copies
from director.redaction import Redactors
from director.workspace import Workspace
from planners.domain.vms import Vm

if TYPE_CHECKING:
    from director.tasks.running import RunningTask

T = TypeVar("T")
R = TypeVar("R")

_MOST_AT_ONCE = 128


class Session:
    """An open cloud with its event loop and its client. It also makes the clients for agents."""

    def __init__(self, workspace: Workspace, connection: CloudConnection, runner: asyncio.Runner) -> None:
        self.workspace = workspace
        self.connection = connection
        self.cloud = CloudClient(connection)
        self._runner = runner
        self.boot_seconds = connection.boot_seconds
        self.can_find_disks = traits_of(workspace).finds_unacknowledged
        """Whether the cloud answers `find_disk`, `find_last_disks` and `find_snapshot`."""
        self._stemcells = stemcell_copies(workspace.store)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return self._runner.run(work)

    def context(self, deployment: str, instance: str | None, vm: Vm) -> Context:
        copy = self._stemcells.get((vm.spec.stemcell, vm.spec.cpi))
        return Context(deployment, instance, cpi=vm.spec.cpi, stemcell_api_version=copy.api_version if copy else None)

    def agent(self, deployment: str, instance: str | None, vm: Vm) -> AgentClient:
        return AgentClient(self.connection, vm.agent_id, self.context(deployment, instance, vm))

    async def destroy(self, deployment: str, instance: str | None, vm: Vm) -> str | None:
        """Return once the cloud has confirmed that the VM does not exist, with its cloud id if it ever had one."""
        context = self.context(deployment, instance, vm)
        cid = vm.cid or await self.cloud.find_vm(vm.agent_id, context)
        if cid:
            await self.cloud.delete_vm(cid, context)
        await self.connection.cloud.dismiss(vm.agent_id)
        return cid


@contextmanager
def cloud_session(
    workspace: Workspace, task: "RunningTask | None" = None, check: Callable[[], None] = lambda: None
) -> Iterator[Session]:
    redact = Redactors(workspace.store).redact
    options, settings = workspace.options, workspace.settings()
    options = replace(options, max_cloud_calls=most_cloud_calls(options, settings))
    boot_seconds = options.boot_timeout or settings.agent_wait_timeout
    boot_seconds = boot_seconds or traits_of(workspace).boot_seconds or options.agent_timeout
    connection = CloudConnection(
        open_cloud(workspace, task, check), options, task, check, redact, boot_seconds, settings.max_vm_create_tries
    )
    with asyncio.Runner() as runner:
        try:
            yield Session(workspace, connection, runner)
        finally:
            runner.run(connection.cloud.close())


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[R]], at_once: int = _MOST_AT_ONCE) -> list[R]:
    """Do the work for many items at once. After an error no more is begun, and the first is raised at the end."""
    listed = list(items)
    pending = enumerate(listed)
    results: dict[int, R] = {}
    errors: list[Exception] = []

    async def worker() -> None:
        for position, item in pending:
            if errors:
                return
            try:
                results[position] = await work(item)
            except Exception as error:
                errors.append(error)

    await asyncio.gather(*(worker() for _ in range(min(len(listed), at_once))))
    if errors:
        raise errors[0]
    return [results[position] for position in range(len(results))]
