"""Commands about tasks, events and locks."""

import json
from pathlib import Path
from typing import Any

import click

from director.cli.flags import FILE
from director.cli.terminal import Terminal, command, when


@command()
@click.option(
    "-r",
    "--recent",
    type=click.IntRange(1, 2**31),
    is_flag=False,
    flag_value=30,
    default=30,
    metavar="[N]",
    help="How many.",
)
def tasks(terminal: Terminal, recent: int) -> None:
    """List the latest tasks.

    \b
    Example:
      director tasks --recent 5
    """
    terminal.table(
        [vars(found) for found in terminal.director.tasks(terminal.chosen_deployment, limit=recent)],
        {
            "ID": "id",
            "State": "state",
            "Started": lambda row: when(row["started_at"]),
            "User": "user",
            "Deployment": "deployment",
            "Description": "description",
            "Result": lambda row: (row["result"] or "")[:80] or None,
        },
    )


@command()
@click.argument("number", type=int)
@click.option("--debug", "kind", flag_value="debug", help="Print its debug log.")
@click.option("--cpi", "kind", flag_value="cpi", help="Print what the CPI logged.")
@click.option("--event", "kind", flag_value="event", help="Print its events as lines of JSON.")
@click.option("--result", "kind", flag_value="result", help="Print its result.")
@click.option("--timeline", type=FILE, metavar="FILE.html", help="Draw its steps, with the critical path marked.")
def task(terminal: Terminal, number: int, kind: str | None, timeline: Path | None) -> int:
    """Show what a task did, following it if it still runs. The exit status is 1 if it failed.

    \b
    Example:
      director task 1
      director task 1 --timeline deploy.html
    """
    from director.cli.progress import PlainProgress
    from director.progress import Progress

    director = terminal.director
    if timeline:
        director.timeline(number, timeline)
        terminal.result({"timeline": str(timeline)}, str(timeline))
        return 0
    lines: list[str] = []
    write = lines.append if terminal.as_json else click.echo
    progress = PlainProgress(write)
    for line in director.task_output(number, kind or "event"):
        if kind:
            write(line)
        elif "error" in (event := json.loads(line)):
            write(f"Error: {event['error']['message']}")
        else:
            progress.show(Progress.of_event(number, event))
    ended = director.task(number)
    summary = f"Task {number} ({ended.description}): {ended.state}{f': {ended.result}' if ended.result else ''}"
    terminal.result({**vars(ended), "output": lines}, "" if kind else summary)
    return int(ended.state != "done")


@command()
@click.argument("number", type=int)
def cancel_task(terminal: Terminal, number: int) -> None:
    """Have a task start nothing new, and wind up what is in flight.

    \b
    Example:
      director cancel-task 7
    """
    terminal.director.cancel_task(number)
    text = f"Task {number} is being cancelled. To go on from where it stops, run its command again."
    terminal.result(vars(terminal.director.task(number)), text)


@command()
@click.option("--before-id", type=click.IntRange(1, 2**31 - 1), metavar="ID", help="Only earlier events.")
@click.option("--task", type=click.IntRange(1, 2**31 - 1), metavar="N")
@click.option("--instance", metavar="GROUP/ID")
@click.option("--event-user", "user", metavar="NAME")
@click.option("--action", metavar="VERB")
@click.option("--object-type", metavar="TYPE")
@click.option("--object-name", metavar="NAME")
def events(terminal: Terminal, **filters: Any) -> None:
    """List the latest 200 changes, and who made them.

    \b
    Example:
      director -d quickstart events --object-type disk
    """
    found = terminal.director.events(deployment=terminal.chosen_deployment, **filters)
    terminal.table(
        [{"id": number, **vars(event)} for number, event in found.items()],
        {
            "ID": "id",
            "Time": lambda row: when(row["time"]),
            "User": "user",
            "Action": "action",
            "Object": lambda row: f"{row['object_type']} {row['object_name']}",
            "Task": "task",
            "Deployment": "deployment",
            "Error": "error",
        },
    )


@command()
def locks(terminal: Terminal) -> None:
    """List the locks that live runs hold.

    \b
    Example:
      director locks
    """
    rows = [
        {"name": holder.name, "task": holder.task, "holder": str(holder), "expires_at": holder.alive_until}
        for holder in terminal.director.locks()
    ]
    terminal.table(
        rows, {"Name": "name", "Held by": "holder", "Unless renewed, until": lambda r: when(r["expires_at"])}
    )


COMMANDS = [tasks, task, cancel_task, events, locks]
