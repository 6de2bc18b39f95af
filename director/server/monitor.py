"""Listens to the agents, and queues a repair for those that have fallen silent."""

import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from director.clouds.drivers import traits_of
from director.clouds.session import cloud_session, for_each
from director.operations.repair.resurrection import permitted
from director.server.accounts import RESURRECTOR
from director.server.log import log, log_fault
from director.server.queue import TaskQueue
from director.server.status_watch import StatusWatch
from director.server.task_types.repairs import Resurrect
from director.workspace import Workspace
from models.database import ConflictError
from planners.errors import DirectorError
from planners.repair.resurrection import Verdict, Watched, judge, silent_among, watched_in

_LOOKS_PER_SILENCE = 6
_LONGEST_PAUSE_SECONDS = 1800


class Monitor:
    """The health monitor, which tracks when each agent was last heard and queues repairs for the silent ones.

    Those times are kept only in memory, so after a start every agent has the whole silence limit in which to answer.
    """

    def __init__(self, workspace: Workspace, queue: TaskQueue, silence: float | None) -> None:
        self.verdict = Verdict({}, frozenset())
        self.silent: Sequence[Watched] = ()
        self.repairs = 0
        self.status = StatusWatch(workspace)
        self._workspace = workspace
        self._queue = queue
        self._limit = silence or traits_of(workspace).silence_seconds
        self._heard: dict[str, float] = {}
        self._known: dict[str, tuple[str, str, list[Watched]]] = {}
        """Each deployment's stamp, the name of its lock, and what is watched in it."""
        self._pauses: dict[str, tuple[float, float]] = {}
        """When each deployment's last repair was queued, and how long the next must wait."""

    def run(self, stopping: threading.Event) -> None:
        with ExitStack() as stack:
            needs_following = traits_of(self._workspace).uses_nats
            while not stopping.is_set():
                try:
                    if needs_following:
                        from director.clouds.cpi import following_heartbeats

                        stack.enter_context(following_heartbeats(self._workspace, self._take_heartbeat))
                        needs_following = False
                    self.look()
                except Exception as error:
                    log_fault("the VMs could not be checked", error)
                stopping.wait(self._limit / _LOOKS_PER_SILENCE)
        self._workspace.close()

    def hear(self, key: str) -> None:
        if key in self._heard:
            self._heard[key] = time.monotonic()

    def _take_heartbeat(self, agent_id: str, job_state: str) -> None:
        self.hear(agent_id)
        self.status.board.health.hear(agent_id, job_state)

    def look(self) -> None:
        """Checks every watched VM once, and queues a repair for the dead ones.

        Silence in a deployment that is being changed is reported but not repaired: the running task watches those VMs.
        """
        self._refresh()
        locked = {holder.name for holder in self._workspace.store.locks.held()}
        changing = {name for name, (_, lock, _) in self._known.items() if lock in locked}
        watched = [one for *_, some in self._known.values() for one in some]
        now = time.monotonic()
        if overdue := [one for one in watched if now - self._heard[one.key] > self._limit / 3]:
            self._poll(overdue)
        silences = [(one, now - self._heard[one.key]) for one in watched]
        self.silent = silent_among(silences, self._limit, changing, self.silent)
        verdict = judge([(one, seconds) for one, seconds in silences if one.deployment not in changing], self._limit)
        for name in verdict.held_off - self.verdict.held_off:
            log.warning("too many agents are silent at once; nothing is rebuilt", deployment=name)
        self.verdict = verdict
        for name in {one.deployment for one in watched} - changing - verdict.dead.keys():
            self._pauses.pop(name, None)
        for name in verdict.dead.keys() - verdict.held_off:
            self._queue_repair(name, verdict.dead[name], now)

    def _refresh(self) -> None:
        deployments = self._workspace.store.deployments
        with self._workspace.store.database.reading():
            stamps = deployments.stamps()
            self._known = {name: known for name, known in self._known.items() if known[0] == stamps.get(name)}
            if changed := stamps.keys() - self._known.keys():
                roots, states = deployments.roots(), deployments.readable(changed)
                for name in changed:
                    if name not in states:
                        log.warning("a damaged deployment is not watched", deployment=name)
                    self._known[name] = stamps[name], roots[name], [*watched_in(states[name])] if name in states else []
        keys = {one.key for *_, some in self._known.values() for one in some}
        for key in self._heard.keys() - keys:
            del self._heard[key]
        self._heard.update(dict.fromkeys(keys - self._heard.keys(), time.monotonic()))

    def _poll(self, watched: Sequence[Watched]) -> None:
        """Pings the agents that have not been heard lately.

        A heartbeat may be lost or late, and the built-in clouds have no message bus to carry any.
        """
        with cloud_session(self._workspace) as session:

            async def ping(one: Watched) -> None:
                if (vm := one.instance.vm) and vm.agent_id == one.key:
                    with suppress(DirectorError):
                        await session.agent(one.deployment, one.instance.name, vm).ask("ping", timeout=self._limit / 3)
                        self.hear(one.key)

            session.run(for_each(watched, ping))

    def _queue_repair(self, deployment: str, dead: Sequence[Watched], now: float) -> None:
        """Queues a task that resurrects the dead instances, unless one is queued already or the last was too recent.

        Each repair that does not help doubles the wait for the next.
        """
        store, slot = self._workspace.store, f"repair {deployment}"
        last, pause = self._pauses.get(deployment, (None, self._limit / 2))
        if (last is not None and now < last + pause) or store.work.holds(slot) or not (dead := permitted(store, dead)):
            return
        with suppress(ConflictError):  # Another server was quicker.
            queued_task = Resurrect(deployment=deployment, keys=tuple(one.key for one in dead))
            task = self._queue.submit(queued_task, RESURRECTOR, slot=slot)
            self.repairs += 1
            log.warning("repair queued", deployment=deployment, task=task, silent=len(dead))
        self._pauses[deployment] = now, min(pause * 2, _LONGEST_PAUSE_SECONDS)
