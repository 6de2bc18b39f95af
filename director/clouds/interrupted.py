"""What has come of the CPI calls that outlived their director. A built-in cloud has none."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from director.clouds.drivers import traits_of
from director.workspace import Workspace

if TYPE_CHECKING:
    from director.clouds.session import Session


def late_answers(workspace: Workspace) -> Mapping[str, str | None]:
    """Returns the VM that each abandoned `create_vm` made, by agent id. It waits for nothing and writes nothing."""
    if not traits_of(workspace).calls_outlive_director:
        return {}
    from director.clouds.cpi.calls import Calls

    return Calls.of(workspace).late_answers()


def awaiting_calls(workspace: Workspace) -> set[str]:
    """Returns the deployments for which an abandoned call still runs."""
    if not traits_of(workspace).calls_outlive_director:
        return set()
    from director.clouds.cpi.calls import Calls

    return Calls.of(workspace).awaited()


def replaced_disks(workspace: Workspace) -> Mapping[str, tuple[str, str]]:
    """Returns the old and the new cloud id of each disk that a CPI's `update_disk` has replaced, by its stored id."""
    if not traits_of(workspace).calls_outlive_director:
        return {}
    from director.clouds.cpi.calls import Calls

    return Calls.of(workspace).replaced_disks()


def forget_replacement(workspace: Workspace, disk_id: str) -> None:
    """Forgets what a disk was replaced by, once that is in its record."""
    if traits_of(workspace).calls_outlive_director:
        from director.clouds.cpi.calls import Calls

        Calls.of(workspace).forget_replacement(disk_id)


def wait_for_calls(workspace: Workspace, root: str, locked_session: Callable[[], "Session"]) -> None:
    """Waits for the abandoned calls that still run for `root` or a deployment nested in it.

    `locked_session` is called only if there is such a call.
    """
    for deployment in sorted(awaiting_calls(workspace)):
        if deployment in (root, *workspace.store.deployments.tree(root)):
            from director.clouds.cpi.calls import Calls

            session = locked_session()
            assert session.connection.task is not None
            session.run(Calls.of(workspace).settle(deployment, session.connection.task.note))
