"""The methods of `Director` that act on instances, and reach them."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, Unpack

from director.api.base import MethodGroup, Pace, as_sequence, request_of
from planners.codes import Code
from planners.domain.request import Request, Verb
from planners.errors import DirectorError

if TYPE_CHECKING:
    from director.operations.errands import ErrandResult
    from director.operations.vm_access.access import Endpoints
    from director.operations.vm_access.followed_logs import LogLine
    from director.pipeline.runner import Result
    from planners.domain.plan import Plan


class StateChange(Pace, total=False):
    """The keywords of `start`, `stop`, `restart` and `recreate`. By default `converge` is True and `fix` is False."""

    converge: bool
    fix: bool


class InstanceMethods(MethodGroup):
    def start(self, deployment: str, target: str | None = None, **how: Unpack[StateChange]) -> Result:
        """Starts the jobs of a deployment, or of `target`, which is a group or `GROUP/INDEX-OR-ID`.

        Without `converge`, nothing but the target is touched.

        With `fix`, the target's missing or silent VMs are rebuilt, as in a deploy.
        """
        return self._change_state(Verb.START, deployment, target, how)

    def stop(
        self, deployment: str, target: str | None = None, *, hard: bool = False, **how: Unpack[StateChange]
    ) -> Result:
        return self._change_state(Verb.STOP, deployment, target, how, hard)

    def restart(self, deployment: str, target: str | None = None, **how: Unpack[StateChange]) -> Result:
        return self._change_state(Verb.RESTART, deployment, target, how)

    def recreate(self, deployment: str, target: str | None = None, **how: Unpack[StateChange]) -> Result:
        return self._change_state(Verb.RECREATE, deployment, target, how)

    def plan_state_change(
        self, verb: str, deployment: str, target: str | None = None, *, hard: bool = False, **how: Unpack[StateChange]
    ) -> Plan:
        """Returns what `verb`, which is `start`, `stop`, `restart` or `recreate`, would do, and changes nothing."""
        from director.operations import instances

        if verb not in (Verb.START, Verb.STOP, Verb.RESTART, Verb.RECREATE):
            raise DirectorError(Code.BadUsage, f"{verb!r} changes no state", "give start, stop, restart or recreate")
        if hard and verb != Verb.STOP:
            raise DirectorError(Code.BadUsage, f"'hard' does not go with {verb!r}", "give it only with 'stop'")
        request, fix = _state_request(Verb(verb), target, how, hard)
        return instances.plan_state_change(self._workspace, self._operator, deployment, request, fix)

    def ignore(self, deployment: str, target: str) -> None:
        from director.operations import instances

        instances.set_ignored(self._workspace, self._operator, deployment, target, True)

    def unignore(self, deployment: str, target: str) -> None:
        from director.operations import instances

        instances.set_ignored(self._workspace, self._operator, deployment, target, False)

    def logs(
        self,
        deployment: str,
        archive: str | Path,
        target: str | None = None,
        *,
        agent: bool = False,
        only: str | Sequence[str] = (),
        job: str | Sequence[str] = (),
    ) -> None:
        """Write the jobs' logs, or the agent's, as a gzipped tar. For several instances it holds one for each."""
        from director.operations import inspection

        inspection.logs(
            self._workspace, deployment, target, Path(archive), "agent" if agent else "job", _log_patterns(only, job)
        )

    def follow_logs(
        self,
        deployment: str,
        target: str | None = None,
        *,
        lines: int = 10,
        agent: bool = False,
        only: str | Sequence[str] = (),
        job: str | Sequence[str] = (),
    ) -> Generator[LogLine, None, None]:
        """Yields the last `lines` of each log, and then every new line, until the generator is closed."""
        from director.operations.vm_access import followed_logs

        return followed_logs.follow(
            self._workspace, self._operator, deployment, target, lines, agent, _log_patterns(only, job)
        )

    def ssh_command(self, deployment: str, target: str, command: str | None = None) -> list[str]:
        """Returns the command line, for `subprocess`, that runs `command` or a shell on an instance's VM."""
        from director.operations.vm_access import access

        return access.ssh_command(self._workspace, self._operator, deployment, target, command)

    def port_forward(
        self, deployment: str, target: str, local: int, remote: int, *, report: Callable[[str], object] = print
    ) -> NoReturn:
        """Forwards a port of 127.0.0.1 to an instance until it is interrupted. `report` gets a line for each event."""
        from director.operations.vm_access import port_forwarding

        port_forwarding.forward(self._workspace, deployment, target, local, remote, report)

    def endpoints(self, deployment: str) -> list[Endpoints]:
        """Returns the addresses of each group's started instances, and the ports on which the first one listens."""
        from director.operations.vm_access import access

        return access.endpoints(self._workspace, deployment)

    def errands(self, deployment: str) -> list[str]:
        from director.operations import errands

        return errands.errands(self._workspace, deployment)

    def run_errand(
        self,
        deployment: str,
        name: str,
        *,
        instances: str | Sequence[str] = (),
        keep_alive: bool = False,
        when_changed: bool = False,
    ) -> list[ErrandResult]:
        """Runs an errand and returns a result for each instance, or no results if it was skipped.

        An errand that exits with an error gives a result, not a `DirectorError`.
        """
        from director.operations import errands

        return errands.run_errand(
            self._workspace, self._operator, deployment, name, as_sequence(instances), keep_alive, when_changed
        )

    def _change_state(
        self, verb: Verb, deployment: str, target: str | None, how: StateChange, hard: bool = False
    ) -> Result:
        from director.operations import instances

        request, fix = _state_request(verb, target, how, hard)
        return instances.change_state(self._workspace, self._operator, deployment, request, fix)


def _state_request(verb: Verb, target: str | None, how: StateChange, hard: bool) -> tuple[Request, bool]:
    """The request for a change of state, and whether damage is to be fixed with it."""
    converge, fix = how.pop("converge", True), how.pop("fix", False)
    return request_of(verb, how, target=target, converge=converge, hard=hard), fix


def _log_patterns(only: str | Sequence[str], jobs: str | Sequence[str]) -> list[str]:
    return [*as_sequence(only), *(f"{job}/**/*" for job in as_sequence(jobs))]
