"""Finds the failing and silent instances of many deployments, by asking their agents."""

import time
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from director.clouds.agent_client import AgentTimeoutError
from director.clouds.drivers import traits_of
from director.clouds.session import cloud_session, for_each
from director.workspace import Workspace
from planners.codes import Code
from planners.domain.vms import Vm
from planners.errors import DirectorError
from planners.repair.health import Expected, Health, expected_in, judge_health

_PATIENCE_SECONDS = 5
_AT_ONCE_ON_A_BUS = 2000
"""A question on NATS needs no connection of its own, so an outage need not be waited out in small groups."""


class _Expectations(NamedTuple):
    """What one deployment's records say of its instances, and when they were read."""

    stamp: str
    read_at: float
    expected: Sequence[Expected]
    vms: Sequence[tuple[str, Vm]]


class HealthCheck:
    """Checks deployments again and again, and decrypts only those that have changed in between."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._known: dict[str, _Expectations] = {}
        self._heartbeats: dict[str, tuple[float, str]] = {}

    def hear(self, agent_id: str, job_state: str) -> None:
        """Takes a heartbeat. An agent whose jobs run need not be asked until its next one is due."""
        if self._known:
            self._heartbeats[agent_id] = time.monotonic(), job_state

    def check(self, names: Collection[str]) -> dict[str, Health]:
        """Returns the health of these deployments, less those that are gone or damaged."""
        changing = self._changing()
        self._read(names)
        job_states = self._ask([name for name in names if name in self._known])
        found = self._judge(names, job_states, changing)
        # A task may have stopped or replaced an instance between the reading of its record and its answer.
        changing |= self._changing()
        if moved := self._read([name for name, health in found.items() if health != Health()]):
            job_states |= self._ask(moved)
            before = {name: set(self._known[name].expected) for name in moved}
            self._read(moved)
            for name in moved:
                steady = [e for e in self._known[name].expected if e in before[name]] if name in self._known else []
                found[name] = judge_health(steady, job_states, name in changing)
        return found

    def _judge(
        self, names: Collection[str], job_states: Mapping[str, str | None], changing: Collection[str]
    ) -> dict[str, Health]:
        readable = (name for name in names if name in self._known)
        return {name: judge_health(self._known[name].expected, job_states, name in changing) for name in readable}

    def _changing(self) -> set[str]:
        store = self._workspace.store
        locked = {holder.name for holder in store.locks.held()}
        return {name for name, root in store.deployments.roots().items() if root in locked} if locked else set()

    def _read(self, names: Collection[str]) -> list[str]:
        """Reads the records of those deployments that have changed, and returns their names."""
        deployments, now = self._workspace.store.deployments, time.monotonic()
        with self._workspace.store.database.reading():
            stamps = deployments.stamps()
            known = {name: one for name, one in self._known.items() if one.stamp == stamps.get(name)}
            unknown = [name for name in names if name not in known]
            states = deployments.readable(unknown) if unknown else {}
        for name, state in states.items():
            pairs = list(expected_in(state))
            vms = [(each.name, instance.vm) for each, instance in pairs if each.agent_id and instance.vm]
            known[name] = _Expectations(stamps[name], now, [each for each, _ in pairs], vms)
        self._known = known
        if states and self._heartbeats:
            agents = {vm.agent_id for _, vm in chain.from_iterable(one.vms for one in known.values())}
            self._heartbeats = {agent: beat for agent, beat in self._heartbeats.copy().items() if agent in agents}
        return list(states)

    def _ask(self, names: Sequence[str]) -> dict[str, str | None]:
        """Returns what each agent of these deployments says of its jobs, by its id, or None if it is silent."""
        traits, job_states, unheard = traits_of(self._workspace), dict[str, str | None](), []
        oldest = time.monotonic() - traits.silence_seconds / 2
        for name in names:
            known = self._known[name]
            for instance, vm in known.vms:
                heard_at, job_state = self._heartbeats.get(vm.agent_id, (0, ""))
                if job_state == "running" and heard_at > max(oldest, known.read_at):
                    job_states[vm.agent_id] = job_state
                else:
                    unheard.append((name, instance, vm))
        if not unheard:
            return job_states
        patience = min(_PATIENCE_SECONDS, self._workspace.options.agent_timeout)
        with cloud_session(self._workspace) as session:

            async def ask(whom: tuple[str, str, Vm]) -> str | None:
                try:
                    state = await session.agent(*whom).ask("get_state", timeout=patience)
                except AgentTimeoutError:
                    return None
                except DirectorError as error:
                    if error.code != Code.RpcRemoteException:
                        raise
                    return None  # BOSH's agent fails while monit is down, and `instances` calls that unresponsive.
                return str(state.get("job_state")) if isinstance(state, dict) else None

            asking = for_each(unheard, ask, _AT_ONCE_ON_A_BUS) if traits.uses_nats else for_each(unheard, ask)
            return job_states | dict(zip((vm.agent_id for *_, vm in unheard), session.run(asking), strict=True))
