"""Drops the compiled packages whose blobs are not whole, so that no VM is given up for one that cannot be installed."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from uuid import uuid4

from director.pipeline.drafted_plan import REMOVALS
from director.tasks.running import RunningTask
from director.workspace import Workspace
from models.database import ConflictError
from planners.codes import Code
from planners.deployments.prerequisites import needed_packages
from planners.domain.plan import Plan
from planners.domain.specs import PackageRef
from planners.errors import DirectorError


def forget_damaged_packages(workspace: Workspace, keys: Container[str] | None = None) -> list[str]:
    """Forgets the compiled packages, among `keys` or all, whose blobs are not whole. It returns a note for each."""
    damaged = _damaged(workspace, keys)
    if damaged:
        with removing(workspace):
            workspace.store.artifacts.remove_compiled(damaged)
    return [f"compiled package {p.name!r} was damaged; deploy what uses it, to compile it again" for p in damaged]


def check_packages(workspace: Workspace, plan: Plan, task: RunningTask) -> None:
    """Forgets the damaged packages that a plan would install, and raises a conflict, so that it is made again."""
    keys = {package.key for package in needed_packages(plan)}
    if not (keys and (damaged := _damaged(workspace, keys))):
        return
    if not workspace.blobs.ids():  # More likely it is not mounted than that all of it is lost.
        cause = f"the blob folder {workspace.blobs.root} is missing or empty; nothing was changed"
        raise DirectorError(Code.StateUnusable, cause, "put it back, or upload the releases again")
    with removing(workspace):
        workspace.store.artifacts.remove_compiled(damaged)
    for package in damaged:
        task.note(f"Warning: compiled package {package.name!r} was damaged, and is dropped")
    raise ConflictError.about("a compiled package")


@contextmanager
def removing(workspace: Workspace) -> Iterator[None]:
    """A transaction after which every plan that was made before it is made again."""
    store = workspace.store
    with store.database.writing():
        store.database.lock_writers()
        store.put_setting(REMOVALS, uuid4().hex)
        yield


def _damaged(workspace: Workspace, keys: Container[str] | None) -> list[PackageRef]:
    compiled = workspace.store.artifacts.compiled()
    faulty = [p for p, blob in compiled.items() if (keys is None or p.key in keys) and workspace.blobs.fault_of(blob)]
    if not faulty:
        return []
    from director.clouds.sim.agent import is_simulated

    return [package for package in faulty if not is_simulated(compiled[package])]
