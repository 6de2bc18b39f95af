"""The CPI's methods as the updater needs them: limited, timed, logged, and retried where that is safe."""

import asyncio
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from director.clouds.base import NO_ANSWER, TIMEOUT, Context, CpiError
from director.clouds.connection import CloudConnection
from director.clouds.waiting import limited
from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.errors import DirectorError

_QUERIES = {
    "find_disk", "find_last_disks", "find_last_use", "find_snapshot", "find_vm", "get_disks", "has_disk", "has_vm",
}  # fmt: skip
_REMOVALS = {"delete_disk", "delete_snapshot", "delete_stemcell", "delete_vm", "detach_disk"}
_SAFE_TO_REPEAT = {*_QUERIES, *_REMOVALS, "calculate_vm_cloud_properties", "set_disk_metadata", "set_vm_metadata"}
_ANSWERS = frozenset({"VMNotFound", "DiskNotFound", "DiskNotAttached", "NotImplemented", "NotSupported"})
"""Errors that would be the same next time."""
_TRIES = 3
_FIRST_PAUSE_SECONDS = 0.1
_IS_MISSING = re.compile(r"not ?found|(could not|cannot|can.t) find|does(n.t| not) exist|no such", re.IGNORECASE)


class CloudCallError(DirectorError):
    """A cloud call that failed for good, with the CPI's error type."""

    type = ""

    @property
    def is_answer(self) -> bool:
        """Whether the cloud said that the call failed, and so has had the chance to tidy up after it."""
        return self.type not in NO_ANSWER

    @property
    def is_declined(self) -> bool:
        """Whether the cloud lacks the method, or cannot use it in this case. It has then changed nothing."""
        return self.type in ("NotImplemented", "NotSupported")


class CloudClient:
    """Calls the cloud's methods, with a limit on concurrent calls, a timeout, logging and safe retries."""

    def __init__(self, connection: CloudConnection) -> None:
        self._connection = connection
        self._slots = asyncio.Semaphore(connection.options.max_cloud_calls)
        self._vm_properties: dict[object, Mapping[str, Any]] = {}
        self._calculating = asyncio.Lock()

    async def prepare_for_vms(self) -> None:
        try:
            await self._connection.cloud.prepare_for_vms()
        except CpiError as error:
            raise DirectorError(Code.CloudFailed, str(error), error.fix) from None

    async def create_stemcell(self, image: Path, properties: Mapping[str, Any], context: Context) -> str:
        return str(await self._call("create_stemcell", [str(image), properties], context))

    async def delete_stemcell(self, cid: str, context: Context) -> None:
        await self._delete_unless_gone("delete_stemcell", cid, context)

    async def _delete_unless_gone(self, method: str, cid: str, context: Context) -> None:
        """Deletes a stemcell or a snapshot, unless the CPI's message says that it is gone. No error type says so."""
        try:
            await self._call(method, [cid], context)
        except CloudCallError as error:
            said = error.problems[0].cause
            if not (error.is_answer and cid.removesuffix(" light") in said and _IS_MISSING.search(said)):
                raise

    async def vm_properties(self, resources: Mapping[str, int], context: Context) -> Mapping[str, Any]:
        """Returns the cloud properties of a VM with these resources. Each CPI is asked once for each size."""
        size = context.cpi, *sorted(resources.items())
        async with self._calculating:
            if size not in self._vm_properties:
                self._vm_properties[size] = (
                    await self._call("calculate_vm_cloud_properties", [resources], context) or {}
                )
        return self._vm_properties[size]

    async def create_vm(self, arguments: Sequence[Any], context: Context) -> tuple[str, Mapping[str, Any]]:
        """Creates a VM, and returns its cloud id and its networks as the cloud made them."""
        cid, networks = await self._call("create_vm", arguments, context)
        return str(cid), networks or {}

    async def delete_vm(self, cid: str, context: Context) -> None:
        """Deletes a VM. CPIs differ in how they say that it is gone already, so after an error the cloud is asked."""
        try:
            await self._call("delete_vm", [cid], context, tolerating=("VMNotFound",))
        except CloudCallError as error:
            with suppress(CloudCallError):
                if error.is_answer and not await self.has_vm(cid, context):
                    return
            raise

    async def reboot_vm(self, cid: str, context: Context) -> None:
        await self._call("reboot_vm", [cid], context)

    async def has_vm(self, cid: str, context: Context) -> bool:
        """Whether the VM exists. It is assumed to if the cloud cannot say."""
        return await self._call("has_vm", [cid], context, tolerating=("NotImplemented",)) is not False

    async def find_vm(self, agent_id: str, context: Context) -> str | None:
        cid: str | None = await self._call("find_vm", [agent_id], context)
        return cid

    async def set_vm_metadata(self, cid: str, metadata: Mapping[str, str], context: Context) -> None:
        await self._call("set_vm_metadata", [cid, metadata], context, tolerating=("NotImplemented",))

    async def create_disk(self, size_mb: int, properties: Mapping[str, Any], vm: str, context: Context) -> str:
        return str(await self._call("create_disk", [size_mb, properties, vm], context))

    async def delete_disk(self, cid: str, context: Context) -> None:
        await self._call("delete_disk", [cid], context, tolerating=("DiskNotFound",))

    async def has_disk(self, cid: str, context: Context) -> bool:
        """Whether the disk exists. It is assumed to if the cloud cannot say."""
        return await self._call("has_disk", [cid], context, tolerating=("NotImplemented",)) is not False

    async def find_disk(self, request_id: str, context: Context) -> str | None:
        cid: str | None = await self._call("find_disk", [request_id], context)
        return cid

    async def find_last_disks(self, instance_id: str, context: Context) -> dict[str, str]:
        return dict(await self._call("find_last_disks", [instance_id], context))

    async def resize_disk(self, cid: str, size_mb: int, context: Context) -> None:
        await self._call("resize_disk", [cid, size_mb], context)

    async def update_disk(self, cid: str, size_mb: int, properties: Mapping[str, Any], context: Context) -> str:
        """Changes a disk, and returns the cloud id of the disk that has its data now, which may be another."""
        return str(await self._call("update_disk", [cid, size_mb, properties], context) or cid)

    async def snapshot_disk(self, cid: str, metadata: Mapping[str, Any], context: Context) -> str:
        return str(await self._call("snapshot_disk", [cid, metadata], context))

    async def find_snapshot(self, request_id: str, context: Context) -> str | None:
        cid: str | None = await self._call("find_snapshot", [request_id], context)
        return cid

    async def delete_snapshot(self, cid: str, context: Context) -> None:
        await self._delete_unless_gone("delete_snapshot", cid, context)

    async def restore_snapshot(self, cid: str, size_mb: int, context: Context) -> str:
        return str(await self._call("restore_snapshot", [cid, size_mb], context))

    async def find_last_use(self, cid: str, context: Context) -> Mapping[str, Any] | None:
        use: Mapping[str, Any] | None = await self._call("find_last_use", [cid], context)
        return use

    async def get_disks(self, vm: str, context: Context) -> list[str] | None:
        """The disks that are attached to a VM, perhaps with its own. None if it is gone, or the cloud cannot say."""
        try:
            cids = await self._call("get_disks", [vm], context)
        except CloudCallError:  # CPIs differ in how they say that a VM is gone, or that they lack this method.
            return None
        return list(map(str, cids)) if isinstance(cids, list) else None

    async def attach_disk(self, vm: str, disk: str, context: Context) -> Any:
        """Attaches a disk, and returns the hint by which the agent finds it."""
        return await self._call("attach_disk", [vm, disk], context)

    async def detach_disk(self, vm: str, disk: str, context: Context) -> None:
        await self._call("detach_disk", [vm, disk], context, ("DiskNotAttached", "VMNotFound", "DiskNotFound"))

    async def set_disk_metadata(self, cid: str, metadata: Mapping[str, str], context: Context) -> None:
        await self._call("set_disk_metadata", [cid, metadata], context, tolerating=("NotImplemented",))

    async def _call(
        self, method: str, arguments: Sequence[Any], context: Context, tolerating: Sequence[str] = ()
    ) -> Any:
        attempt = 1
        while True:
            try:
                return await self._attempt(method, arguments, context)
            except CpiError as error:
                if error.type in tolerating:
                    return None
                if attempt >= _tries(method, error, self._connection.create_tries):
                    raise self._explained(method, error, context) from None
            await asyncio.sleep(_FIRST_PAUSE_SECONDS * 3 ** min(attempt - 1, 5))
            attempt += 1

    async def _attempt(self, method: str, arguments: Sequence[Any], context: Context) -> Any:
        connection = self._connection
        limit = connection.options.cloud_limit(method)
        async with self._slots:
            connection.check()
            began = time.monotonic()
            try:
                with suppress(TimeoutError):
                    calling = connection.cloud.call(method, arguments, context)
                    result = await limited(calling, lambda: asyncio.timeout(limit))
                    connection.log_call("cloud", method, context, began)
                    return result
                raise CpiError(TIMEOUT, f"no answer within {limit:g} s")
            except CpiError as error:
                connection.log_call("cloud", method, context, began, error)
                raise

    def _explained(self, method: str, error: CpiError, context: Context) -> CloudCallError:
        said = self._connection.redact(context.deployment, str(error))
        fix = "raise --cloud-timeout if the cloud is slow" if error.type == TIMEOUT else "correct that in the cloud"
        explained = CloudCallError(
            Code.CloudFailed,
            f"the cloud's {method} failed ({error.type}): {said}",
            f"{error.fix or fix}, then run the same command again",
            in_bosh=BoshError.CPI_FAILED.of(type=error.type, message=said.partition("\n")[0], method=method),
        )
        explained.type = error.type
        return explained


def _tries(method: str, error: CpiError, create_tries: int) -> int:
    """Returns how many times a call that failed with this error may be tried.

    A call that makes something is repeated only when the cloud says that it left nothing behind.
    """
    if method == "create_vm":
        return create_tries if error.type == "VMCreationFailed" and error.ok_to_retry else 1
    return _TRIES if method in _SAFE_TO_REPEAT and error.type not in _ANSWERS else 1
