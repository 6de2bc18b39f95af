"""Which tasks keep their logs. Their records stay, and nothing but a reader of the logs needs the files."""

import shutil

from director.workspace import Workspace
from models.tasks import UNFINISHED, Task
from planners.codes import Code
from planners.errors import DirectorError

VM_STATS, FETCH_LOGS = QUERIES = "retrieve vm-stats", "fetch logs"
"""The descriptions of tasks that are counted apart, so that polling pushes out no deploy's log."""

PRUNED_EVERY = 100


def prune_logs(workspace: Workspace, task_id: int) -> None:
    """Deletes the logs of old tasks, once in every `PRUNED_EVERY` tasks.

    Call it as a task starts. What cannot be deleted is tried again the next time.
    """
    if task_id % PRUNED_EVERY:
        return
    tasks, most = workspace.store.tasks, workspace.settings().max_tasks
    with workspace.store.database.reading():
        kinds = tasks.recent(most, but=QUERIES), tasks.recent(most, only=QUERIES)
        kept = {task.id for some in (*kinds, tasks.unfinished()) for task in some}
    # A newer folder that is not listed belongs to a task that is being stored at this moment.
    horizon = max((newest[-1].id for newest in kinds if len(newest) == most), default=0)
    for folder in workspace.path.glob("tasks/*"):
        if folder.name.isdecimal() and int(folder.name) < horizon and int(folder.name) not in kept:
            shutil.rmtree(folder, ignore_errors=True)


def refuse_if_pruned(workspace: Workspace, task: Task) -> None:
    if task.started_at and task.state not in UNFINISHED and not (workspace.path / "tasks" / str(task.id)).exists():
        most = workspace.settings().max_tasks
        raise DirectorError(
            Code.ResourceNotFound,
            f"the logs of task {task.id} are gone: only the newest {most:,} tasks keep theirs",
            f"see what it changed with 'events --task {task.id}'",
        )
