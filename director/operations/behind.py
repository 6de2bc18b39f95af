"""Finds out why deployments are behind."""

from collections.abc import Collection

from director.workspace import Workspace
from planners.deployments.behind import Reason, failed_attempt


class Backlog:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def reasons(self, names: Collection[str]) -> dict[str, tuple[Reason, ...]]:
        store = self._workspace.store
        revisions, roots = store.revisions.recent_of_each(), store.deployments.roots()
        locked = {holder.name for holder in store.locks.held()}
        idle = [name for name in names if revisions.get(name) and roots.get(name) not in locked]
        return dict.fromkeys(names, ()) | {n: (reason,) for n in idle if (reason := failed_attempt(revisions[n]))}
