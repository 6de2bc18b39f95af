"""Answers the `monit` command, in the forms of monit 5.2 that operators and scripts read."""

import time
from collections.abc import Sequence

from director.vm_agent.errors import RequestError
from director.vm_agent.service import Service
from director.vm_agent.supervisor import Supervisor

_USAGE = "use summary, status, reload, or start, stop, restart, monitor or unmonitor with a process's name or 'all'"
_STATUS = {"running": "running", "starting": "initializing", "failing": "Does not exist"}


class MonitCommands:
    """Carries out a `monit` command line through the supervisor."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._began = time.monotonic()

    async def answer(self, arguments: Sequence[str]) -> dict[str, str]:
        try:
            return {"output": await self._run(arguments)}
        except RequestError as error:
            return {"error": str(error)}

    async def _run(self, arguments: Sequence[str]) -> str:
        supervisor = self._supervisor
        match arguments:
            case ["summary"]:
                return self._report([f"{_title(each):<35} {_status(each)}" for each in supervisor.services.values()])
            case ["status"]:
                return self._report([_details(each) for each in supervisor.services.values()])
            case ["reload" | "validate"]:
                pass  # The agent reads the monit files whenever it applies a spec.
            case [action, name] | [action, "-g", "vcap" as name] | ["-g", "vcap" as name, action]:
                await self._act(action, self._named("all" if "-g" in arguments else name))
            case _:
                raise RequestError(_USAGE)
        return ""

    async def _act(self, action: str, services: Sequence[Service]) -> None:
        match action:
            case "start" | "monitor":
                await self._supervisor.start_services(services)
            case "stop":
                await self._supervisor.stop_services(services)
            case "restart":
                watched = [each for each in self._supervisor.with_dependents(services) if each.is_watched]
                await self._supervisor.stop_services(services)
                await self._supervisor.start_services([*services, *watched])
            case "unmonitor":
                for service in services:
                    await service.unwatch()
            case _:
                raise RequestError(_USAGE)

    def _named(self, name: str) -> list[Service]:
        services = self._supervisor.services
        if name != "all" and name not in services:
            raise RequestError(f"there is no process called {name!r}; there are: {', '.join(services) or 'none'}")
        return list(services.values()) if name == "all" else [services[name]]

    def _report(self, entries: Sequence[str]) -> str:
        minutes = int(time.monotonic() - self._began) // 60
        return "".join(f"{line}\n" for line in (f"The monit daemon 5.2.5 uptime: {minutes}m", "", *entries))


def _title(service: Service) -> str:
    return f"{service.check.kind.capitalize()} '{service.check.name}'"


def _status(service: Service) -> str:
    if service.is_watched and service.is_up and service.check.path:
        return "accessible"
    return _STATUS[service.state] if service.is_watched else "not monitored"


def _details(service: Service) -> str:
    facts = {"status": _status(service), "monitoring status": "monitored" if service.is_watched else "not monitored"}
    if process := service.process:
        facts["pid"] = str(process.pid)
    return "".join([f"{_title(service)}\n", *(f"  {name:<33} {value}\n" for name, value in facts.items())])
