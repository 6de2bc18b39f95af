"""Commands that mend what the cloud has lost, delete what is no longer needed, and back up."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from director.cli.flags import FILE
from director.cli.terminal import Terminal, command, row_of, when
from planners.codes import Code
from planners.errors import DirectorError

if TYPE_CHECKING:
    from director.operations.clean_up import Unused
    from planners.repair.problems import Finding
    from planners.repair.resolutions import Resolution

    _Found = dict[Finding, Resolution | None]


@command()
@click.option("-r", "--report", is_flag=True, help="Only list the problems; the exit status is 1 if there are any.")
@click.option("-a", "--auto", is_flag=True, help="Mend them unasked. No disk is ever given up.")
@click.option("--resolution", "resolutions", multiple=True, metavar="NAME", help="Use this one wherever it applies.")
def cloud_check(terminal: Terminal, report: bool, auto: bool, resolutions: list[str]) -> int:
    """Find missing VMs, silent agents, and missing or unattached disks, and mend them.

    Without -d it checks every deployment, and lists the VMs that deleted ones may have left. The resolutions are
    recreate_vm, recreate_vm_without_wait, reboot_vm, delete_vm, delete_vm_reference, reattach_disk, restart_jobs,
    delete_disk_reference, adopt_disk, confirm_disk, end_errand and ignore.

    \b
    Example:
      director cloud-check --auto
    """
    from planners.repair.resolutions import RESOLUTIONS, Resolution, automatic, preferring

    def ask(finding: "Finding") -> Resolution:
        return _asked(terminal, finding, RESOLUTIONS[finding.fault])

    try:
        choose = preferring(resolutions, automatic if auto else None if resolutions else ask)
    except DirectorError as error:
        raise click.UsageError(f"{error.problems[0].cause}; {error.problems[0].fix}") from None
    if not (report or auto or resolutions or terminal.is_interactive):
        raise click.UsageError("with -n, say what to do: --report, --auto or --resolution NAME")

    director, chosen = terminal.director, terminal.chosen_deployment
    found: _Found
    if report:
        found = dict.fromkeys(director.scan(chosen))
    else:
        names = [chosen] if chosen else director.worth_repairing()
        found = _check_each(names, lambda name: director.cloud_check(name, choose=choose), named=not chosen)
    if not chosen:
        reported = {finding.cid for finding in found}
        unused = [finding for finding in director.damaged_blobs() if finding.cid not in reported]
        found |= dict.fromkeys([*director.stray_vms(), *unused], None if report else Resolution.IGNORE)
    rows = [{**vars(finding), "problem": str(finding), "resolution": how} for finding, how in found.items()]
    if rows:
        columns = {"Deployment": "deployment", "Type": "fault", "Problem": "problem"}
        terminal.table(rows, columns if report else columns | {"Resolution": "resolution"})
    else:
        terminal.result([], "No problems found")
    is_left = [None, Resolution.IGNORE] if auto else [None]
    return int(any(row["resolution"] in is_left for row in rows))


def _check_each(
    names: list[str], check: "Callable[[str], Mapping[Finding, Resolution | None]]", named: bool
) -> "_Found":
    """Checks every deployment and raises the failures at the end, so that one cannot block the others' repair.

    With `named`, each failure says which deployment it is about.
    """
    found: _Found = {}
    failures: list[DirectorError] = []
    for name in names:
        try:
            found |= check(name)
        except DirectorError as error:
            if not named:
                raise
            failures.append(error.about(name))
            if error.code == Code.TaskCancelled:
                break
    if failures:
        raise DirectorError.of(problem for failure in failures for problem in failure.problems)
    return found


def _asked(terminal: Terminal, finding: "Finding", choices: "tuple[Resolution, ...]") -> "Resolution":
    by_answer = {answer: choice for number, choice in enumerate(choices, 1) for answer in (str(number), choice.value)}
    menu = "".join(f"\n  {number}: {choice}" for number, choice in enumerate(choices, 1))
    while (answer := terminal.ask(f"{finding.deployment}: {finding}{menu}\nWhich?")) not in by_answer:
        terminal.note("Answer with one of the numbers.")
    return by_answer[answer]


@command()
@click.option("-o", "--orphaned", is_flag=True, help="Those that no instance has any more.")
def disks(terminal: Terminal, orphaned: bool) -> None:
    """List the disks that instances have, or the orphaned ones.

    \b
    Example:
      director disks --orphaned
    """
    chosen = terminal.chosen_deployment
    columns: dict[str, Any] = {"Disk": "disk_cid", "MB": "disk_mb", "Deployment": "deployment"}
    columns |= {"Instance": lambda row: f"{row['group']}/{row['index']}", "AZ": "az"}
    keys = ("deployment", "group", "index", "az")
    if orphaned:
        rows = [
            {"disk_cid": o.disk.cid, "disk_mb": o.disk.spec.size_mb, "disk_name": o.disk.name}
            | row_of(o, "orphaned_at", *keys)
            for o in terminal.director.orphaned_disks()
            if chosen in (None, o.deployment)
        ]
        columns["Orphaned"] = lambda row: when(row["orphaned_at"])
    else:
        rows = [
            {"disk_cid": disk["cid"], "disk_mb": disk["mb"], "disk_name": disk["name"]} | row_of(found, *keys)
            for found in terminal.instances()
            for disk in found.disks
        ]
    if any(row["disk_name"] for row in rows):
        columns["Name"] = "disk_name"
    terminal.table(rows, columns)


@command()
@click.argument("instance", metavar="GROUP/INDEX-OR-ID")
@click.argument("disk", metavar="DISK-CID")
@click.option("--disk-properties", type=click.Choice(["copy"]), help="Take it to be like the disk that it replaces.")
@click.option("--disk-name", metavar="NAME", help="Which of the instance's named disks it replaces.")
def attach_disk(
    terminal: Terminal, instance: str, disk: str, disk_properties: str | None, disk_name: str | None
) -> None:
    """Make a disk an instance's persistent disk. The disk that it had is orphaned.

    It takes an orphan, or a disk that only the cloud knows, such as one made from a snapshot. The next deploy copies
    the latter to a disk of the manifest's size, unless you give --disk-properties. After a restore it also names the
    disk of an instance whose disk is unconfirmed.

    \b
    Example:
      director -d quickstart attach-disk store/0 disk-5f3c
    """
    result = terminal.director.attach_disk(
        terminal.deployment, instance, disk, disk_properties=disk_properties, disk_name=disk_name
    )
    terminal.finished(result, f"Attached {disk}")


@command()
@click.argument("disk", metavar="DISK-CID")
@click.option("--force", is_flag=True, help="Even if it may have been used again since a restored backup was made.")
def delete_disk(terminal: Terminal, disk: str, force: bool) -> None:
    """Delete an orphaned disk, with its data and its snapshots, for good.

    \b
    Example:
      director delete-disk disk-5f3c
    """
    terminal.confirm(f"Delete disk {disk}, its data and any snapshots of it for good?")
    terminal.director.delete_disk(disk, force=force)
    terminal.result({"disk_cid": disk}, f"Deleted disk {disk}")


@command()
@click.argument("vm", metavar="VM-CID|AGENT-ID")
@click.option("--force", is_flag=True, help="Forget a deleted deployment's VM even if the cloud fails to delete it.")
def delete_vm(terminal: Terminal, vm: str, force: bool) -> None:
    """Delete a VM without asking its agent. Its instance and disk stay.

    \b
    Example:
      director -d quickstart delete-vm vm-81d2
    """
    terminal.confirm(f"Delete VM {vm} without draining it?")
    terminal.director.delete_vm(vm, deployment=terminal.chosen_deployment, force=force)
    terminal.result({"vm": vm}, f"Deleted VM {vm}")


@command()
@click.option(
    "--all", is_flag=True, help="Also orphaned disks with their snapshots, and unused versions otherwise kept."
)
@click.option("--keep-orphaned-disks", is_flag=True, help="Spare them from --all.")
@click.option("--dry-run", is_flag=True, help="Only list what would go.")
def clean_up(terminal: Terminal, dry_run: bool, **flags: bool) -> None:
    """Delete unused releases, stemcells, swapped-out VMs and blobs.

    It keeps the two newest unused versions of each, and those that a rollback needs.

    \b
    Example:
      director clean-up --all --dry-run
    """

    def confirm(unused: "Unused") -> None:
        if terminal.is_interactive and (listing := _listed(unused)[1]):
            terminal.note(listing)
            terminal.confirm("Delete these for good?")

    document, text = _listed(terminal.director.clean_up(dry_run=dry_run, confirm=confirm, **flags))
    terminal.result(document, f"{'Would delete' if dry_run else 'Deleted'}:\n{text}" if text else "Nothing is unused")


def _listed(unused: "Unused") -> tuple[dict[str, list[str]], str]:
    document = {
        "releases": [f"{release.name}/{release.version}" for release in unused.releases],
        "stemcells": [f"{stemcell.name}/{stemcell.version}" for stemcell in unused.stemcells],
        "disks": [str(orphan.disk.cid) for orphan in unused.disks],
        "snapshots": list(unused.snapshots),
        "vms": [cid for _, cid in unused.vms],
        "exports": [name for name, _ in unused.exports],
    }
    lines = [f"  {kind[:-1]} {name}" for kind, names in document.items() for name in names]
    lines += (f"  history of the deleted {name}" for name in unused.histories)
    return document | {"histories": list(unused.histories)}, "\n".join(lines)


@command()
@click.argument("file", type=FILE)
@click.option("--passphrase-stdin", is_flag=True, help="Read a passphrase, and encrypt the backup with it.")
def backup(terminal: Terminal, file: Path, passphrase_stdin: bool) -> None:
    """Write the database, the blobs and the keys to one file. Guard or encrypt it: it holds every secret.

    \b
    Example:
      director backup director.tgz
    """
    terminal.director.backup(file, passphrase=terminal.secret("Passphrase") if passphrase_stdin else None)
    terminal.result({"backup": str(file)}, f"Wrote {file}")


@command()
@click.argument("file", type=FILE)
@click.option("--passphrase-stdin", is_flag=True, help="Read the passphrase of an encrypted backup.")
def restore(terminal: Terminal, file: Path, passphrase_stdin: bool) -> None:
    """Fill an empty state from a backup. With --database it moves a director to PostgreSQL.

    \b
    Example:
      director restore director.tgz --database postgresql://director@localhost/director
    """
    terminal.director.restore(file, passphrase=terminal.secret("Passphrase", twice=False) if passphrase_stdin else None)
    terminal.result({"backup": str(file)}, f"Restored {file}")
    terminal.note("Now run 'director cloud-check', which confirms each instance's disk while its VM can still tell.")


@command()
def replace_key(terminal: Terminal) -> None:
    """Encrypt the state with a new key, so that copies of the old one no longer open it.

    \b
    Example:
      director replace-key
    """
    terminal.confirm("Replace the state's key, and a generated password of 'admin'?")
    waiting = terminal.director.replace_key()
    terminal.result(
        {"deploy_again": waiting}, "Replaced the key. Make a new backup, and run 'director print-env' again."
    )
    if waiting:
        terminal.note(f"These take signals at their old URLs until you deploy them again: {', '.join(waiting)}")


COMMANDS = [cloud_check, disks, attach_disk, delete_disk, delete_vm, clean_up, backup, restore, replace_key]
