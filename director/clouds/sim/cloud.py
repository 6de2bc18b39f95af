"""The sim cloud's driver, which applies the configured latency and faults to each call and then runs it."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

from director.clouds.base import AgentError, AgentUnreachableError, Context, CpiError
from director.clouds.sim.agent import AGENT_MESSAGES, Agent
from director.clouds.sim.config import Fault, read_config
from director.clouds.sim.cpi import CPI_METHODS, Cpi
from director.clouds.sim.journal import Journal
from director.clouds.sim.store import Store


class SimCloud:
    """A `Cloud` kept in `root`. It reads `config.yml` once, and writes nothing before its first call.

    `check` is called after each delay, and raises an error if the caller may no longer act.
    """

    def __init__(self, root: Path, check: Callable[[], None] = lambda: None) -> None:
        self._check = check
        self._config = read_config(root / "config.yml")
        self._start_latency = self._config.latency.get("start", 0.0)
        self._journal = Journal(root)

    async def call(self, method: str, arguments: Sequence[Any], context: Context) -> Any:
        handler = CPI_METHODS.get(method)
        if handler is None:
            raise CpiError("NotImplemented", f"the sim cloud does not implement {method}")
        line = _new_line(method, context)
        return await self._perform(
            lambda store: handler(Cpi(store, context, line), *arguments), line, arguments, _cpi_error
        )

    def send(self, agent_id: str, method: str, arguments: Sequence[Any], context: Context) -> Coroutine[Any, Any, Any]:
        line = _new_line(method, context)

        def answer(store: Store) -> Any:
            vm = store.vm_of_agent(agent_id)
            if vm is None or vm.silent:
                raise AgentUnreachableError(f"agent {agent_id} does not answer")
            if method not in AGENT_MESSAGES:
                raise AgentError(f"unknown message {method}")
            line["vm"] = vm.cid
            return AGENT_MESSAGES[method](Agent(store, vm, line, self._start_latency), *arguments)

        return self._perform(answer, line, arguments, _agent_error)

    async def cpis_for(self, stemcell_formats: Sequence[str]) -> Sequence[str | None]:
        return [None]

    async def prepare_for_vms(self) -> None:
        """Does nothing, since simulated VMs need no preparation."""

    def new_agent_id(self) -> str:
        return str(uuid4())

    async def admit(self, agent_id: str) -> Mapping[str, Any]:
        return {}

    async def dismiss(self, agent_id: str) -> None:
        """Does nothing, since a simulated agent is deleted with its VM's record."""

    async def close(self) -> None:
        self._journal.close()

    async def _perform(
        self,
        work: Callable[[Store], Any],
        line: dict[str, Any],
        arguments: Sequence[Any],
        error_of: Callable[[Fault, str], Exception],
    ) -> Any:
        method = line["method"]
        name = arguments[0] if method == "run_script" else method
        latency = self._config.latency
        if method != "start" and (seconds := latency.get(name, latency.get(method))):
            await asyncio.sleep(seconds)
            self._check()  # This cloud is paused with its caller, and must not act long after a real one would have.
            line["end"] = time.time()
        fault = self._due_fault(name, line, arguments) if self._config.faults else None
        if fault is None:
            return self._journal.run(work, line)
        if fault.takes_effect:
            self._journal.run(work, line)
        if fault.hang:
            await asyncio.Event().wait()
        raise error_of(fault, _fault_message(fault))

    def _due_fault(self, name: str, line: Mapping[str, Any], arguments: Sequence[Any]) -> Fault | None:
        method = line["method"]
        package = arguments[2] if method == "compile_package" else None
        for key in dict.fromkeys((name, method)):
            for fault in self._config.faults.get(key, ()):
                matches = fault.instance in (None, line.get("instance")) and fault.package in (None, package)
                if matches and self._spend(fault):
                    return fault
        return None

    def _spend(self, fault: Fault) -> bool:
        times = fault.times
        return times is None or self._journal.run(lambda store: store.spend_fault(fault.counter, times))


def _new_line(method: str, context: Context) -> dict[str, Any]:
    now = time.time()
    line = {"method": method, "start": now, "end": now}
    if context.deployment is not None:
        line["deployment"] = context.deployment
    if context.instance is not None:
        line["instance"] = context.instance
    return line


def _cpi_error(fault: Fault, message: str) -> Exception:
    return CpiError(fault.error.removeprefix("Bosh::Clouds::"), message, fault.ok_to_retry)


def _agent_error(fault: Fault, message: str) -> Exception:
    kind = AgentUnreachableError if fault.method in ("ping", "get_state") else AgentError
    return kind(message)


def _fault_message(fault: Fault) -> str:
    return f"{fault.method} failed, as the sim cloud's config.yml asks"
