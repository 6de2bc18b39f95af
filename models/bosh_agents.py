"""The agents that still have the credentials which an imported BOSH director gave them."""

import json
from collections.abc import Iterable, Mapping, Sequence

from models import tables
from models.repository import Repository

Associations = Sequence[Mapping[str, str]]


class BoshAgents(Repository):
    """The stored agents. Each is removed once it has taken this director's credentials, or its VM has gone."""

    def add(self, agents: Iterable[tuple[str, bool, Associations]]) -> None:
        """Adds agents, each by its id, whether it may still use its bootstrap certificate, and its named disks."""
        self._database.put(tables.BoshAgent, [(id, boots, json.dumps(disks)) for id, boots, disks in agents])

    def all(self) -> dict[str, bool]:
        """Whether each agent may still use its bootstrap certificate, by its id."""
        table = tables.BoshAgent
        return {id: bool(boots) for id, boots in self._database.rows(table.select(table.agent_id, table.has_bootstrap))}

    def disk_associations(self, agent_id: str) -> Associations | None:
        """The named disks that BOSH last told an agent of, or None if it is not one of these agents."""
        table = tables.BoshAgent
        found = self._database.rows(table.select(table.disk_associations).where(table.agent_id == agent_id))
        return json.loads(found[0][0]) if found else None

    def remove(self, agent_id: str) -> None:
        self._database.remove(tables.BoshAgent, [(agent_id,)])
