"""The commands for the snapshots of persistent disks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from director.cli.terminal import Terminal, command, when
from planners.wording import counted

if TYPE_CHECKING:
    from director.operations.snapshots import SnapshotInfo

_target = click.argument("target", metavar="[GROUP[/INDEX-OR-ID]]", required=False)


def _show(terminal: Terminal, found: "Sequence[SnapshotInfo]") -> None:
    def disk(row: Any) -> str:
        return " ".join(filter(None, [row["disk_name"], row["disk_cid"], "(orphaned)" * row["orphaned"]]))

    columns: dict[str, Any] = {"Snapshot": "cid"} | ({} if terminal.chosen_deployment else {"Deployment": "deployment"})
    columns |= {"Instance": lambda row: f"{row['group']}/{row['index']}", "Disk": disk}
    columns |= {"Taken": lambda row: when(row["created_at"]), "By": "cause", "Clean": "clean"}
    terminal.table([vars(info) for info in found], columns)


@command()
@_target
def snapshots(terminal: Terminal, target: str | None) -> None:
    """List the snapshots of persistent disks. A clean one was taken while the jobs were stopped.

    \b
    Example:
      director -d quickstart snapshots
    """
    _show(terminal, terminal.director.snapshots(terminal.deployment if target else terminal.chosen_deployment, target))


@command()
@_target
def take_snapshot(terminal: Terminal, target: str | None) -> None:
    """Take a snapshot of each persistent disk. The jobs run on.

    \b
    Example:
      director -d quickstart take-snapshot store/0
    """
    _show(terminal, terminal.director.take_snapshot(terminal.deployment, target))


@command()
@click.argument("snapshot", metavar="SNAPSHOT-CID")
@click.argument("instance", metavar="[GROUP/INDEX-OR-ID]", required=False)
@click.option("--disk-name", metavar="NAME", help="Which of the instance's named disks it replaces.")
def restore_snapshot(terminal: Terminal, snapshot: str, instance: str | None, disk_name: str | None) -> None:
    """Give an instance a new disk with a snapshot's data. The disk that it had is orphaned.

    By default the instance is the one that the snapshot is listed under.

    \b
    Example:
      director -d quickstart restore-snapshot snapshot-7d1e
    """
    result = terminal.director.restore_snapshot(terminal.deployment, snapshot, instance, disk_name=disk_name)
    terminal.finished(result, f"Restored {snapshot}")


@command()
@click.argument("snapshot", metavar="SNAPSHOT-CID")
def delete_snapshot(terminal: Terminal, snapshot: str) -> None:
    """Delete a snapshot for good.

    \b
    Example:
      director delete-snapshot snapshot-7d1e
    """
    terminal.confirm(f"Delete snapshot {snapshot} for good?")
    terminal.director.delete_snapshot(snapshot, terminal.chosen_deployment)
    terminal.result({"deleted": [snapshot]}, f"Deleted snapshot {snapshot}")


@command()
def delete_snapshots(terminal: Terminal) -> None:
    """Delete all the snapshots of a deployment's instances. Those of orphaned disks stay.

    \b
    Example:
      director -d quickstart delete-snapshots
    """
    found = [info for info in terminal.director.snapshots(terminal.deployment) if not info.orphaned]
    terminal.confirm(f"Delete {counted(len(found), 'snapshot')} of {terminal.deployment!r} for good?")
    deleted = terminal.director.delete_snapshots(terminal.deployment)
    terminal.result({"deleted": deleted}, f"Deleted {counted(len(deleted), 'snapshot')}")
    if left := len(terminal.director.snapshots(terminal.deployment)):
        terminal.note(f"Kept {counted(left, 'snapshot')} of orphaned disks; 'director delete-snapshot' deletes one.")


COMMANDS = [snapshots, take_snapshot, restore_snapshot, delete_snapshot, delete_snapshots]
