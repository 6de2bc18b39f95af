"""Lists the users that may connect to NATS and the blobstore.

The list is derived from the VM records, so every process arrives at the same one.
"""

import json
from dataclasses import dataclass
from typing import Self

from models.rows import STRAY
from models.store import Store
from models.tables import Setting, Vm
from planners.domain.state import UnassignedReason, VmStatus

_OWN, _BOOTSTRAP = ".agent.bosh-internal", ".bootstrap.agent.bosh-internal"
_KEEPS_BOOTSTRAP = "keeps_bootstrap:"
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


class AgentUsers:
    """Derives from the VM records which agents may connect, and which of them may still use the bootstrap identity."""

    def __init__(self, store: Store) -> None:
        self._database = store.database

    def users(self, agent_id: str | None = None) -> list[AgentUser]:
        """Lists the users of every agent, or of the given one."""
        vms = Vm.select(Vm.agent_id, Vm.details).where(Vm.role.not_in([UnassignedReason.SUSPECT.value, STRAY]))
        marks = Setting.select(Setting.name).where(Setting.name.startswith(_KEEPS_BOOTSTRAP))
        if agent_id is not None:
            vms, marks = vms.where(Vm.agent_id == agent_id), marks.where(Setting.name == _KEEPS_BOOTSTRAP + agent_id)
        with self._database.reading():
            statuses = {agent: json.loads(details)["status"] for agent, details in self._database.rows(vms)}
            keeping = {name.removeprefix(_KEEPS_BOOTSTRAP) for (name,) in self._database.rows(marks)}
        booting = (agent for agent, status in statuses.items() if status in _STARTING or agent in keeping)
        return sorted([*map(AgentUser, statuses), *(AgentUser(agent, is_bootstrap=True) for agent in booting)])

    def keep_bootstrap(self, agent_id: str) -> None:
        """Keeps the bootstrap user of an agent that is too old to take a new certificate, and would be locked out."""
        self._database.put(Setting, [(_KEEPS_BOOTSTRAP + agent_id, "true")])

    def forget(self, agent_id: str) -> None:
        if self._database.rows(Setting.select().where(Setting.name == _KEEPS_BOOTSTRAP + agent_id)):
            self._database.remove(Setting, [(_KEEPS_BOOTSTRAP + agent_id,)])
