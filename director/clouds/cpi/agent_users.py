"""Lists the users that may connect to NATS and the blobstore.

The list is derived from the VM records and the agents that runs expect, so every process arrives at the same one.
"""

import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from models.store import Store
from planners.domain.vms import VmStatus

_OWN, _BOOTSTRAP = ".agent.bosh-internal", ".bootstrap.agent.bosh-internal"
_KEEPS_BOOTSTRAP = "keeps_bootstrap:"
_EXPECTED = "expected_agents:"
_EXPECTED_SECONDS = 24 * 3600
_STARTING = (VmStatus.CREATING, VmStatus.BOOTING)


@dataclass(frozen=True, slots=True, order=True)
class AgentUser:
    """One of an agent's two identities. It boots with one whose key the cloud sees, and is then given its own."""

    agent_id: str
    is_bootstrap: bool = False

    @classmethod
    def named(cls, name: str) -> Self:
        return cls(name.partition(".")[0], name.endswith(_BOOTSTRAP))

    @property
    def name(self) -> str:
        return self.agent_id + (_BOOTSTRAP if self.is_bootstrap else _OWN)

    @property
    def bosh_subject(self) -> str:
        """The subject of its certificate if BOSH has issued that, by which nats-server then knows it."""
        return f"C=USA, O=Cloud Foundry, CN={self.name}"


class AgentUsers:
    """Derives from the VM records which agents may connect, and which of them may still use the bootstrap identity."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def users(self, agent_id: str | None = None) -> list[AgentUser]:
        """Lists the users of every agent that has a VM on record, or of the given one."""
        with self._store.database.reading():
            statuses = self._store.deployments.vm_statuses(agent_id)
            marks = self._store.settings(_KEEPS_BOOTSTRAP + (agent_id or ""))
        keeping = {name.removeprefix(_KEEPS_BOOTSTRAP) for name in marks}
        booting = (agent for agent, status in statuses.items() if status in _STARTING or agent in keeping)
        return sorted([*map(AgentUser, statuses), *(AgentUser(agent, is_bootstrap=True) for agent in booting)])

    def with_expected(self) -> list[AgentUser]:
        """Lists the users of every agent, and both users of each that is expected."""
        with self._store.database.reading():
            users, lists = set(self.users()), self._store.settings(_EXPECTED)
        for text in lists.values():
            for agent_id in text.split()[1:]:
                users.update((AgentUser(agent_id), AgentUser(agent_id, is_bootstrap=True)))
        return sorted(users)

    def of_bosh(self) -> list[AgentUser]:
        """Lists the users whose certificates an imported BOSH director has issued, and that are still in use."""
        if not (agents := self._store.bosh_agents.all()):
            return []
        in_use = agents.keys() & self._store.deployments.vm_statuses(None).keys()
        return sorted([*map(AgentUser, in_use), *(AgentUser(agent, True) for agent in in_use if agents[agent])])

    def expect(self, run: str, agent_ids: Collection[str]) -> None:
        """Stores the agents that a run is about to create, in place of those that it stored before."""
        if agent_ids:
            self._store.put_setting(_EXPECTED + run, " ".join([str(int(time.time())), *agent_ids]))
        else:
            self._store.remove_setting(_EXPECTED + run)

    def drop_stale_expectations(self) -> None:
        """Forgets the agents that killed runs were about to create."""
        for name, text in self._store.settings(_EXPECTED).items():
            if int(text.partition(" ")[0]) < time.time() - _EXPECTED_SECONDS:
                self._store.remove_setting(name)

    def keep_bootstrap(self, agent_id: str) -> None:
        """Keeps the bootstrap user of an agent that is too old to take a new certificate, and would be locked out."""
        self._store.put_setting(_KEEPS_BOOTSTRAP + agent_id, "true")

    def forget(self, agent_id: str) -> None:
        self._store.remove_setting(_KEEPS_BOOTSTRAP + agent_id)
        if self._store.bosh_agents.disk_associations(agent_id) is not None:
            self._store.bosh_agents.remove(agent_id)
