"""The methods of `Director` that follow tasks and events."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from director.api.base import MethodGroup

if TYPE_CHECKING:
    from models.locks import Holder
    from models.tasks import Event, Task, Viewer


class TaskMethods(MethodGroup):
    def tasks(self, deployment: str | None = None, *, limit: int | None = 30) -> list[Task]:
        """Lists the tasks of one deployment or of all, the newest first."""
        return self._workspace.store.tasks.recent(limit, deployment, viewer=self._viewer)

    def task(self, number: int) -> Task:
        return self._workspace.store.tasks.get(number)

    def task_output(self, number: int, kind: str = "event") -> Iterator[str]:
        """Yields the lines of a task's event, debug, cpi or result log, until the task has ended."""
        from director.operations import tasks

        return tasks.follow_output(self._workspace, number, kind, self._operator.cancelled)

    def timeline(self, number: int, file: str | Path) -> None:
        """Draw a task's steps as an HTML page, with the critical path marked."""
        from director.operations import tasks

        tasks.write_timeline_page(self._workspace, number, Path(file))

    def cancel_task(self, number: int) -> None:
        from director.operations import tasks

        tasks.cancel_task(self._workspace, number)

    def events(self, *, limit: int = 200, before_id: int | None = None, **equal: Any) -> dict[int, Event]:
        """Returns events by id, the newest first.

        Each further keyword names a field and the value that it must have.
        """
        return self._workspace.store.events.recent(limit, before_id, viewer=self._viewer, **equal)

    def locks(self) -> list[Holder]:
        return self._workspace.store.locks.held()

    @property
    def _viewer(self) -> Viewer | None:
        return self._workspace.client.viewer if self._workspace.client else None
