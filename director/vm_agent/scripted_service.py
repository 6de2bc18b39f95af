"""A monit entry that has start and stop programs but no process, such as `check file` for firewall rules."""

from pathlib import Path

from director.vm_agent.errors import RequestError
from director.vm_agent.monit import Check
from director.vm_agent.programs import Programs
from director.vm_agent.service import Service
from director.vm_agent.waiting import until


class ScriptedService(Service):
    """A service without a process. It is up once its start program has run, while its path, if it has one, exists.

    A file in `records` says that it was started, so that an agent that takes over does not start it a second time.
    """

    def __init__(self, check: Check, programs: Programs, records: Path) -> None:
        super().__init__(check, programs)
        self._record = records / check.name

    @property
    def is_up(self) -> bool:
        return self._record.exists() and (self.check.path is None or self.check.path.exists())

    def forget_pidfile(self) -> None:
        self._record.unlink(missing_ok=True)

    async def stop(self) -> None:
        await self.unwatch()
        if self._record.exists() and (program := self.check.stop):
            try:
                stopper = self._programs.start(self._run, self._command(program, "stop"))
                await until(lambda: stopper.poll() is not None, program.timeout)
            except (RequestError, OSError) as error:
                self._note("stop", str(error))
        await self._clear_away(None)

    async def _bring_up(self) -> None:
        assert self.check.start is not None
        await self._clear_away(None)
        starter = self._programs.start(self._run, self._command(self.check.start, "start"))
        self._record.parent.mkdir(exist_ok=True)
        self._record.touch()
        await until(lambda: self.is_up or starter.poll(), self.check.start.timeout)
        if not self.is_up:
            raise RequestError(f"the start program of {self.check.name} did not make {self.check.path}")

    def _has_died(self) -> bool:
        return not self.is_up
