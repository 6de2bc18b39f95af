"""One supervised process: starting it, keeping it alive, and stopping it."""

import asyncio
import re
import time
from collections.abc import Sequence
from contextlib import suppress

from director.vm_agent.errors import RequestError
from director.vm_agent.monit import Check, Program
from director.vm_agent.processes import Process
from director.vm_agent.programs import Command, Programs
from director.vm_agent.waiting import until

_SETTLING_SECONDS = 0.3
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.25, 10.0
_HEALTHY_AFTER_SECONDS = 30


class Service:
    """Supervises the process of one monit check, and restarts it with a growing delay when it dies."""

    def __init__(self, check: Check, programs: Programs) -> None:
        self.check = check
        self._programs = programs
        self._run = f"process/{check.name}"
        self._process: Process | None = None
        """The supervised process, which is set once it has survived its first moments."""
        self._has_failed = False
        self._probation: float | None = None
        """During an update's watch, how long the process must live to count as running: longer than it last did."""
        self._settled_at = 0.0
        self._watcher: asyncio.Task[None] | None = None

    @property
    def process(self) -> Process | None:
        return self._process if self._process and self._process.is_alive() else None

    @property
    def is_up(self) -> bool:
        return self.process is not None

    @property
    def state(self) -> str:
        if self.is_up:
            return "running" if time.monotonic() - self._settled_at >= (self._probation or 0) else "failing"
        return "starting" if self._watcher and not (self._has_failed or self._process) else "failing"

    @property
    def is_watched(self) -> bool:
        return self._watcher is not None

    def adopt(self) -> None:
        """Take over a process that an earlier agent started."""
        self._process = self._locate()

    def set_update_watch(self, is_watching: bool) -> None:
        """Sets whether the director is watching the process after a start.

        During the watch, a process that keeps dying is not reported as running between its deaths.
        """
        self._probation = 0.0 if is_watching else None

    def forget_pidfile(self) -> None:
        if self.check.pidfile:
            with suppress(OSError):
                self.check.pidfile.unlink()

    def watch(self, dependencies: Sequence["Service"]) -> None:
        """Starts the process once its dependencies are up, and again whenever it dies."""
        if self._watcher is None:
            self._has_failed = False
            self._process = self.process
            self._watcher = asyncio.create_task(self._keep_alive(dependencies))

    async def unwatch(self) -> None:
        if watcher := self._watcher:
            self._watcher = None
            watcher.cancel()
            await asyncio.wait([watcher])

    async def stop(self) -> None:
        """Runs the stop program and waits up to its timeout, then ends any process that is left."""
        await self.unwatch()
        process = self.process or self._locate()
        if process and self.check.stop:
            try:
                await self._ask_to_stop(self.check.stop, process)
            except (RequestError, OSError) as error:
                self._note("stop", f"{error}; sending signals instead")
        await self._clear_away(process)

    async def _ask_to_stop(self, program: Program, process: Process) -> None:
        stopper = self._programs.start(self._run, self._command(program, "stop"))

        def is_over() -> bool:
            status = stopper.poll()
            return status is not None and (status != 0 or not process.is_alive())

        await until(is_over, program.timeout)
        if process.is_alive():
            raise RequestError(f"the stop program did not stop {self.check.name}")

    async def _keep_alive(self, dependencies: Sequence["Service"]) -> None:
        backoff = _FIRST_BACKOFF
        while True:
            began = time.monotonic()
            try:
                if not self.is_up:
                    await until(lambda: all(dependency.is_up for dependency in dependencies))
                    await self._bring_up()
                await until(self._has_died)
                if self._probation is not None:
                    lived = time.monotonic() - self._settled_at
                    self._probation = 1.5 * lived + 0.5 if lived < _HEALTHY_AFTER_SECONDS else 0.0
                raise RequestError(f"{self.check.name} has died")
            except (RequestError, OSError) as error:
                self._has_failed = True
                self._note("start", str(error))
            if time.monotonic() - began > _HEALTHY_AFTER_SECONDS:
                backoff = _FIRST_BACKOFF
            await asyncio.sleep(backoff)
            backoff = min(backoff * 2, _LONGEST_BACKOFF)

    async def _bring_up(self) -> None:
        if not self._locate():
            await self._clear_away(None)
            await self._launch()
        while process := self._locate():  # A daemon may hand over to a child, and write the pidfile again.
            await asyncio.sleep(_SETTLING_SECONDS)
            if process.is_alive():
                self._process, self._settled_at = process, time.monotonic()
                return
        raise RequestError(f"{self.check.name} died right after it started")

    async def _launch(self) -> None:
        """Runs the start program and waits for the process to appear.

        The start program may put the process in the background, or become that process itself.
        """
        if not (program := self.check.start):
            raise RequestError(f"{self.check.name} has no start program")
        command = self._command(program, "start")
        starter = self._programs.start(self._run, command)

        def is_over() -> bool:
            status = starter.poll()
            return bool(self._locate() or status or (status == 0 and self._pid_in_file()))

        if not await until(is_over, program.timeout):
            await self._clear_away(None)
            raise RequestError(f"{self.check.name} did not start within {program.timeout} s")
        if starter.returncode and not self._locate():
            failure = f"the start program of {self.check.name} failed with exit status {starter.returncode}"
            raise RequestError(failure + self._programs.advice_on(command.stderr.tail()))

    def _has_died(self) -> bool:
        if not self.process:
            self._process = self._locate() or self._process
        return not self.process

    async def _clear_away(self, process: Process | None) -> None:
        """Ends the service's remaining processes and removes its pidfile.

        Children that outlive their parent would otherwise hold its port against the next start.
        """
        await self._programs.terminate(self._run, process)
        self.forget_pidfile()

    def _locate(self) -> Process | None:
        if pattern := self.check.matching:
            candidates = self._programs.all_on_this_vm()
            return next((process for process in candidates if re.search(pattern, process.command_line())), None)
        pid = self._pid_in_file()
        return self._programs.on_this_vm(pid) if pid else None

    def _pid_in_file(self) -> int | None:
        with suppress(OSError, ValueError, IndexError):
            if self.check.pidfile:
                return int(self.check.pidfile.read_bytes().split()[0])
        return None

    def _command(self, program: Program, action: str) -> Command:
        logs = self._programs.logs(self.check.job, f"{self.check.name}.{action}")
        return Command(program.arguments, *logs, user=program.user, group=program.group, by_monit=True)

    def _note(self, action: str, line: str) -> None:
        with suppress(OSError):  # A full disk must not end the supervision.
            self._programs.logs(self.check.job, f"{self.check.name}.{action}")[1].note(line)
