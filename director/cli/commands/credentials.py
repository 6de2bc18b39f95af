"""Commands that list certificates, and that rotate, set and delete variables."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from director.cli.flags import FILE, with_rollout
from director.cli.terminal import Terminal, command
from planners.wording import counted

if TYPE_CHECKING:
    from director.operations.credentials.certificates import CertificateInfo

_DAYS_IN = {"h": 1 / 24, "d": 1, "": 1, "w": 7, "y": 365}


def _days(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"([0-9]{1,6})([hdwy]?)", text)):
        raise click.BadParameter(f"{text!r} is not a period; write it like 30d, 12h, 8w or 1y")
    return int(found[1]) * _DAYS_IN[found[2]]


@command()
@click.option(
    "--expiring", callback=_days, metavar="30d", help="List only those that end by then, and exit with 1 if any does."
)
def certificates(terminal: Terminal, expiring: float | None) -> int:
    """List certificates, with their expiry and CA.

    Without -d it lists those of every deployment, and the director's own.

    \b
    Example:
      director certificates --expiring 30d
    """
    found = terminal.director.certificates(terminal.chosen_deployment, expiring_days=expiring)
    columns: dict[str, Any] = {
        "Deployment": lambda row: row["deployment"] or "(director)",
        "Name": "name",
        "Expires": lambda row: row["not_after"][:10],
        "Days left": lambda row: "EXPIRED" if row["days_left"] < 0 else row["days_left"],
        "CA": "ca",
    }
    if found or expiring is None:
        terminal.table(list(map(_row, found)), columns)
    else:
        terminal.result([], "No certificate expires by then")
    return int(expiring is not None and bool(found))


def _row(certificate: "CertificateInfo") -> dict[str, Any]:
    return {
        **vars(certificate),
        "not_after": f"{certificate.not_after:%Y-%m-%dT%H:%M:%SZ}",
        "days_left": certificate.days_left,
    }


@command()
@click.argument("name")
@click.option("--dry-run", is_flag=True, help="Only show the next plan.")
@click.option("--one-phase", is_flag=True, help="Stop after a CA's next phase, to update clients elsewhere.")
@click.option("--abort", is_flag=True, help="Take back a CA's rotation that is still in its first phase.")
@with_rollout
def rotate(terminal: Terminal, name: str, dry_run: bool, **flags: Any) -> None:
    """Replace a password, key or CA wherever it is used.

    A CA goes through three phases, each with its own plans: trust both CAs, issue the certificates again, drop the old
    CA. If it is interrupted, run it again: it goes on from where it was.

    \b
    Example:
      director -d quickstart rotate admin_password
    """
    deployment = terminal.deployment
    if dry_run:
        if (plan := terminal.director.plan_rotation(deployment, name, **flags)) and not terminal.as_json:
            return terminal.show_plan(plan)
        document = terminal.plan_document(plan) if plan else _no_plan(deployment)
        return terminal.result(document, f"Nothing of the rotation of {name!r} is left to roll out")

    done = terminal.director.rotate(deployment, name, **flags)
    plans = [terminal.plan_document(each.plan) | {"task": each.task} for each in done.results if terminal.as_json]
    text = f"Aborted the rotation of {name!r}" if flags["abort"] else f"Rotated {name!r}"
    if not (done.results or flags["abort"]):
        text = f"Closed the rotation of {name!r}, which was rolled out already. The same command begins another."
    if done.next_phase:
        text = f"Stopped before the phase {done.next_phase!r} of {name!r}, which the same command goes on with"
    if tasks := [str(each.task) for each in done.results]:
        text += f" (task{'s' * (len(tasks) > 1)} {', '.join(tasks)})"
    first = plans[0] if plans else _no_plan(deployment)
    return terminal.result({**first, "plans": plans, "next_phase": done.next_phase}, text)


def _no_plan(deployment: str) -> dict[str, Any]:
    return {"deployment": deployment, "compile": [], "warnings": [], "instances": [], "variables": []}


@command()
@click.argument("name")
@click.option("--file", type=FILE, help="Read the value from this file, instead of the terminal or standard input.")
@click.option("--yaml", "is_yaml", is_flag=True, help="The value is YAML or JSON, such as a certificate with its key.")
def set_variable(terminal: Terminal, name: str, file: Path | None, is_yaml: bool) -> None:
    """Store a variable's value for the next deploy.

    The value is never an argument, so it stays out of the shell's history. A name that starts with / needs no -d.

    \b
    Example:
      director -d app set-variable db_password --file password.txt
    """
    from planners.documents import load
    from planners.documents.text import decode, read_text

    if file:
        text = read_text(file)
    elif sys.stdin and sys.stdin.isatty() and not is_yaml:
        text = click.prompt("Value", hide_input=True, confirmation_prompt=True, err=True)
    else:
        text = decode(sys.stdin.buffer.read() if sys.stdin else b"", "standard input")
    text = text.replace("\r\n", "\n")
    line = text.removesuffix("\n")
    value = load(text, str(file or "standard input")) if is_yaml else text if "\n" in line else line
    _set(terminal, {name: value})


@command()
@click.argument("file", type=FILE)
def import_variables(terminal: Terminal, file: Path) -> None:
    """Store the values of a vars file or vars store.

    Deploys then no longer need the file, and 'director rotate' can replace its values.

    \b
    Example:
      director -d app import-variables creds.yml
    """
    from director.credentials.flags import from_vars_file, nest

    _set(terminal, nest(from_vars_file(file).items()))


def _set(terminal: Terminal, values: dict[str, Any]) -> None:
    changed = terminal.director.set_variables(terminal.chosen_deployment, values)
    what = repr(changed[0]) if len(changed) == 1 else counted(len(changed), "variable")
    terminal.result({"changed": changed}, f"Stored {what}, for the next deploy" if changed else "No changes")


@command()
@click.argument("name")
def delete_variable(terminal: Terminal, name: str) -> None:
    """Delete a variable's stored value.

    If a manifest declares it, the next deploy generates another.

    \b
    Example:
      director -d app delete-variable old_password
    """
    terminal.confirm(f"Delete the value of {name!r}?")
    terminal.director.delete_variable(terminal.chosen_deployment, name)
    terminal.result({"deleted": name}, f"Deleted {name!r}")


COMMANDS = [certificates, rotate, set_variable, import_variables, delete_variable]
