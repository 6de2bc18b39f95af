"""Stops, installs, starts and watches the jobs of one instance, in BOSH's order of messages."""

import asyncio
import base64
import hashlib
import re
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple
from uuid import uuid4

from director.clouds.agent_logs import hook_tails, process_tails
from director.clouds.base import pauses
from director.templates.archive import job_archive_bytes
from director.updater.context import InstanceInFlight
from director.updater.messages import apply_spec, settings_message
from models.blob import Blob
from planners.bosh_errors import BoshError, instance_label
from planners.codes import Code
from planners.domain.change import Action, Change, VmChange
from planners.domain.request import Verb
from planners.domain.state import InstanceSpec, JobState
from planners.domain.timings import Activity
from planners.errors import DirectorError
from planners.instances.instance_specs import with_assigned
from planners.wording import command

_SLOW_TO_STOP = "Timed out waiting for service"
"""What BOSH's agent says when monit has not stopped a process in five minutes."""
_FAILED_JOBS = re.compile(r"Failed Jobs: (.+?)\.(?:\s|$)")


class _Upload(NamedTuple):
    """A spec's rendered files, as the messages that send them and that name them."""

    spec: InstanceSpec
    archive: Blob
    upload_blob: dict[str, str]
    apply_spec: dict[str, Any]


class JobControl:
    """Sends one instance's agent the messages that drain, stop, install, start and watch its jobs."""

    def __init__(self, instance: InstanceInFlight, change: Change) -> None:
        self._instance = instance
        self._change = change
        self._upload: _Upload | None = None

    async def prepare(self) -> None:
        """Let the agent fetch what it will need while the jobs still run."""
        await self._instance.agent.ask("prepare", await self._upload_and_describe(self._spec()))

    async def drain(self) -> None:
        instance, change = self._instance, self._change
        keeps_vm = change.vm in (VmChange.NONE, VmChange.CREATE)
        goes = {
            "VM": not keeps_vm,
            "INSTANCE": change.action is Action.DELETE,
            "DEPLOYMENT": instance.working_copy.record.deleting,
        }
        env = {f"BOSH_{what}_NEXT_STATE": "delete" if deleted else "keep" for what, deleted in goes.items()}
        await run_hook(instance, "pre-stop", {"env": env})

        kind = "update" if keeps_vm and change.starts and not change.disks else "shutdown"
        seconds = await _ask_for_hook(instance, "drain", "drain", kind, self._next_spec())
        # A negative answer asks to be called again after that time; any other is the last time to wait.
        if seconds:
            async with instance.rollout.session.connection.until_cancelled("drain", at_once=True):
                while seconds < 0:
                    await asyncio.sleep(-seconds)
                    seconds = await _ask_for_hook(instance, "drain", "drain", "status")
                await asyncio.sleep(seconds)

    async def stop(self) -> None:
        try:
            await self._instance.agent.ask("stop")
        except DirectorError as error:
            if _SLOW_TO_STOP not in (cause := error.problems[0].cause):
                raise
            self._instance.rollout.task.note(f"Warning: {self._instance.record.name}: going on although {cause}")
        await run_hook(self._instance, "post-stop")

    async def apply(self) -> None:
        instance, spec = self._instance, self._spec()
        await instance.commit(applied=spec, jobs=JobState.UNSETTLED)
        change, has_certs = self._change, instance.vm.trusted_certs == instance.rollout.settings.trusted_certs_digest
        # A new VM was sent its settings when it booted, with the disks that it had then.
        has_disks = not any(d.name for d in change.disks) and not (change.vm is VmChange.SWAP and spec.named_disks)
        if change.vm is VmChange.NONE or not (has_certs and has_disks):
            await self.update_settings()
        await instance.agent.ask("apply", await self._upload_and_describe(spec))

    async def update_settings(self) -> None:
        instance, settings = self._instance, self._instance.rollout.settings
        await instance.agent.ask("update_settings", settings_message(settings, instance.record.named_disks))
        if instance.vm.trusted_certs != settings.trusted_certs_digest:
            instance.note(vm=replace(instance.vm, trusted_certs=settings.trusted_certs_digest))

    async def start(self) -> None:
        await run_hook(self._instance, "pre-start")
        await self._instance.agent.ask("start")

    async def watch(self, least_ms: int, most_ms: int) -> None:
        connection = self._instance.rollout.session.connection
        await connection.unless_cancelled(self._wait_until_running(least_ms, most_ms), "its jobs to run", at_once=False)
        with self._instance.timing(Activity.POST_START):
            await run_hook(self._instance, "post-start")

    async def _wait_until_running(self, least_ms: int, most_ms: int) -> None:
        instance, agent = self._instance, self._instance.agent
        began, seconds = time.monotonic(), 0.0
        deadline = began + most_ms / 1000
        if least_ms:
            await asyncio.sleep(least_ms / 1000)
        for pause in pauses():
            state = await agent.ask("get_state")
            if state.get("job_state") == "running":
                break
            if (left := deadline - time.monotonic()) <= 0:
                raise await self._not_running(state, most_ms)
            await asyncio.sleep(min(state.get("ready_in") or pause, left))
            seconds = time.monotonic() - began
        instance.rollout.stopwatch.add(instance.deployment, Activity.COME_UP, instance.record.group, seconds)

    def _next_spec(self) -> dict[str, Any]:
        """The spec that drain scripts are told of. One without a disk tells a job to leave its cluster for good."""
        change, record = self._change, self._instance.record
        if change.spec:
            return self._describe(change.spec)
        if change.action is Action.DELETE:
            return {}
        own = {}
        if spec := record.applied:  # A package that was dropped, to be compiled again, has no blob to name.
            packages = tuple(
                package for package in spec.software.packages if package in self._instance.rollout.compiled
            )
            own = self._describe(replace(spec, software=replace(spec.software, packages=packages)))
        return own | {"persistent_disk": record.disk.spec.size_mb} if record.disk else own

    def _spec(self) -> InstanceSpec:
        instance = self._instance
        assert self._change.spec is not None
        if self._upload and self._upload.spec.assigned == instance.vm.assigned:
            return self._upload.spec
        return with_assigned(instance.deployment, instance.record, self._change.spec, instance.rollout.renderer)

    async def _upload_and_describe(self, spec: InstanceSpec) -> dict[str, Any]:
        instance = self._instance
        if self._upload is None or self._upload.spec is not spec:
            jobs = zip(spec.software.jobs, spec.rendered, strict=True)
            archive = job_archive_bytes({job.name: instance.rollout.files(instance.deployment, d) for job, d in jobs})
            blob = Blob(str(uuid4()), hashlib.sha1(archive, usedforsecurity=False).hexdigest())
            message = {"blob_id": blob.id, "checksum": blob.digest, "payload": base64.b64encode(archive).decode()}
            self._upload = _Upload(spec, blob, message, self._describe_with(spec, blob))
        await instance.agent.ask("upload_blob", self._upload.upload_blob)
        return self._upload.apply_spec

    def _describe(self, spec: InstanceSpec) -> dict[str, Any]:
        if (upload := self._upload) and upload.spec is spec:
            return upload.apply_spec
        return self._describe_with(spec, upload.archive if upload else None)

    def _describe_with(self, spec: InstanceSpec, archive: Blob | None) -> dict[str, Any]:
        instance = self._instance
        return apply_spec(instance.deployment, instance.record.id, spec, instance.rollout.compiled, archive)

    async def _not_running(self, state: dict[str, Any], watched_ms: int) -> DirectorError:
        instance = self._instance
        failing = [process["name"] for process in state.get("processes") or () if process.get("state") != "running"]
        cause = f"its jobs are not running after {watched_ms / 1000:g} s"
        cause += f"; not running: {', '.join(failing)}" if failing else f"; they are {state.get('job_state')}"
        with suppress(DirectorError):
            cause += await process_tails(instance.agent, instance.rollout.workspace.blobs, failing)
        return DirectorError(
            Code.AgentJobNotRunning,
            cause,
            f"{_where_to_look(instance)}; raise the watch time if the jobs are only slow",
            in_bosh=BoshError.NOT_RUNNING.of(
                instance=instance_label(instance.record.group, instance.record.id, instance.record.index),
                jobs=", ".join(failing),
            ),
        )


async def download_packages(instance: InstanceInFlight, change: Change) -> None:
    """Has the VM that was made ahead of a swap fetch its packages, while the old one still runs the jobs."""
    record, spec = instance.record, change.spec
    assert spec is not None
    assert record.next_vm is not None
    jobless = replace(spec, software=replace(spec.software, jobs=()), rendered=())
    agent = instance.rollout.session.agent(instance.deployment, record.name, record.next_vm)
    await agent.ask("prepare", apply_spec(instance.deployment, record.id, jobless, instance.rollout.compiled, None))


async def run_hook(instance: InstanceInFlight, hook: str, options: dict[str, Any] | None = None) -> None:
    await _ask_for_hook(instance, hook, "run_script", hook, options or {})


async def _ask_for_hook(instance: InstanceInFlight, hook: str, method: str, *arguments: Any) -> Any:
    """Sends a message that runs a lifecycle script, and adds the script's logs to the error if it fails.

    BOSH's agent says only which jobs' scripts failed, so the reason is fetched from their logs.
    """
    try:
        return await instance.agent.ask(method, *arguments)
    except DirectorError as error:
        if error.problems[0].code is not Code.RpcRemoteException:
            raise
        cause, in_bosh = error.problems[0].cause, error.problems[0].in_bosh
    jobs = failed[1].split(", ") if (failed := _FAILED_JOBS.search(cause)) else []
    if "\n" not in cause:  # The built-in agent goes on to quote the logs itself, from where this run began.
        with suppress(DirectorError):
            cause += await hook_tails(instance.agent, instance.rollout.workspace.blobs, [f"{hook}[._]*log"], jobs)
    way_round = "; --skip-drain passes over this script" if hook in ("pre-stop", "drain") else ""
    raise DirectorError(Code.RpcRemoteException, cause, _where_to_look(instance) + way_round, in_bosh=in_bosh)


def _where_to_look(instance: InstanceInFlight) -> str:
    logs = command("-d", instance.deployment, "logs", instance.record.name)
    again = "deploy again" if instance.rollout.plan.request.verb is Verb.DEPLOY else "run the same command again"
    return f"see all its logs with '{logs}', correct the fault and {again}"
