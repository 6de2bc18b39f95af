"""Keeps a VM's processes in the state that the director last asked for, also across restarts of the agent."""

import asyncio
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Any

from director.system import files
from director.vm_agent import vitals
from director.vm_agent.layout import Layout
from director.vm_agent.monit import Check
from director.vm_agent.programs import Programs
from director.vm_agent.scripted_service import ScriptedService
from director.vm_agent.service import Service


class Goal(StrEnum):
    STOPPED = "stopped"
    RUNNING = "running"
    DRAINING = "draining"
    """Processes are left alone, since a drain script may end them."""


class Supervisor:
    """The VM's stand-in for monit, which starts and stops all its services in the order of their dependencies."""

    def __init__(self, layout: Layout, programs: Programs) -> None:
        self._programs = programs
        self._record = layout.bosh / "goal.json"
        self._started = layout.bosh / "started"
        self._goal = Goal(files.read_json(self._record, Goal.STOPPED))
        self.services: dict[str, Service] = {}
        self._changing = asyncio.Lock()

    async def recover(self, checks: Sequence[Check], *, after_boot: bool) -> None:
        await self.configure(checks)
        for service in self.services.values():
            if after_boot:
                service.forget_pidfile()
            else:
                service.adopt()
        if self._goal is Goal.RUNNING or (after_boot and self._goal is Goal.DRAINING):
            await self.start()

    async def configure(self, checks: Sequence[Check]) -> None:
        """Stop the processes that are not among `checks`. New ones wait for `start`."""
        async with self._changing:
            kept = {name: service for name, service in self.services.items() if service.check in checks}
            await _stop_in_order(service for name, service in self.services.items() if name not in kept)
            self.services = {check.name: kept.get(check.name) or self._service(check) for check in checks}

    async def start(self) -> None:
        async with self._changing:
            self._aim_for(Goal.RUNNING)
            await self.start_services(self.services.values())

    async def start_services(self, services: Iterable[Service]) -> None:
        """Starts some processes and those that they depend on, without changing the director's goal."""
        wanted = {service.check.name for service in services}
        for name, service in reversed(self.services.items()):  # Each comes after those that it depends on.
            if name in wanted:
                wanted.update(service.check.depends_on)
        for service in [service for name, service in self.services.items() if name in wanted]:
            if service.state == "failing":  # Try again now, not after its backoff.
                await service.unwatch()
            service.watch([self.services[name] for name in service.check.depends_on])

    async def stop_services(self, services: Iterable[Service]) -> None:
        """Stops some processes and those that depend on them, without changing the director's goal."""
        await _stop_in_order(self.with_dependents(services))

    def with_dependents(self, services: Iterable[Service]) -> list[Service]:
        names = {service.check.name for service in services}
        for name, service in self.services.items():
            if names.intersection(service.check.depends_on):
                names.add(name)
        return [service for name, service in self.services.items() if name in names]

    def set_update_watch(self, is_watching: bool) -> None:
        for service in self.services.values():
            service.set_update_watch(is_watching)

    async def release(self) -> None:
        """Stop restarting the processes, ahead of a drain."""
        async with self._changing:
            if self._goal is Goal.RUNNING:
                self._aim_for(Goal.DRAINING)
            await self._unwatch_all()

    async def stop(self) -> None:
        async with self._changing:
            self._aim_for(Goal.STOPPED)
            await self._unwatch_all()
            await _stop_in_order(self.services.values())

    @property
    def is_draining(self) -> bool:
        return self._goal is Goal.DRAINING

    def job_state(self) -> str:
        if self._goal is Goal.STOPPED:
            return "stopped"
        states = {service.state for service in self.services.values()}
        return next((state for state in ("failing", "starting") if state in states), "running")

    def processes(self) -> list[dict[str, Any]]:
        return [
            {"name": name, "state": self._state_of(service), **vitals.of_process(service.process)}
            for name, service in self.services.items()
        ]

    def _service(self, check: Check) -> Service:
        if check.kind == "process":
            return Service(check, self._programs)
        return ScriptedService(check, self._programs, self._started)

    def _state_of(self, service: Service) -> str:
        return "stopped" if self._goal is Goal.STOPPED and not service.is_up else service.state

    async def _unwatch_all(self) -> None:
        await asyncio.gather(*(service.unwatch() for service in self.services.values()))

    def _aim_for(self, goal: Goal) -> None:
        if goal is not self._goal:
            files.write_json(self._record, goal)
            self._goal = goal


async def _stop_in_order(services: Iterable[Service]) -> None:
    """Stops services in parallel, except that each waits for those that depend on it."""
    remaining = list(services)
    while remaining:
        needed = {name for service in remaining for name in service.check.depends_on}
        await asyncio.gather(*(service.stop() for service in remaining if service.check.name not in needed))
        remaining = [service for service in remaining if service.check.name in needed]
