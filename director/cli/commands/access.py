"""Commands that reach into an instance, and the lines with which a deploy says how to."""

import json
import os
import re
import shlex
import shutil
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from director.cli.flags import FLAGS
from director.cli.tables import printable
from director.cli.terminal import Terminal, command
from planners.errors import DirectorError

if TYPE_CHECKING:
    from director.operations.vm_access.access import Endpoints
    from planners.domain.plan import Plan

_MOST_INSTANCES_SHOWN = 3
_FIRST_UNPRIVILEGED_PORT = 1024


@command()
@click.argument("target", metavar="GROUP/INDEX-OR-ID")
@click.option("-c", "--command", "script", metavar="COMMAND", help="Run this instead of a shell.")
def ssh(terminal: Terminal, target: str, script: str | None) -> int:
    """Open a shell on an instance, or run a command there.

    The output and the exit status are the command's own.

    \b
    Example:
      director -d quickstart ssh web/0
      director -d quickstart ssh store/0 -c 'ls store'
    """
    from director.cli.remote_shell import run_in_foreground

    return run_in_foreground(terminal.director.ssh_command(terminal.deployment, target, script))


@command()
@click.argument("target", metavar="GROUP/INDEX-OR-ID")
@click.argument("ports", metavar="LOCAL:REMOTE")
def port_forward(terminal: Terminal, target: str, ports: str) -> None:
    """Forward a port of 127.0.0.1 to an instance, until Ctrl-C.

    With 0 as LOCAL it takes a free port, and prints which.

    \b
    Example:
      director -d quickstart port-forward web/0 8000:8080
    """
    found = re.fullmatch(r"([0-9]{1,5}):([0-9]{1,5})", ports)
    if not found or int(found[1]) > 65535 or not 0 < int(found[2]) <= 65535:
        raise click.UsageError(f"{ports!r} is not LOCAL:REMOTE; write two ports up to 65535, like 8000:8080")
    with _until_interrupted():
        terminal.director.port_forward(terminal.deployment, target, int(found[1]), int(found[2]), report=terminal.note)


def follow_logs(terminal: Terminal, target: str | None, lines: int, agent: bool, only: Sequence[str]) -> None:
    """Prints log lines as they come, each with its instance and file; with --json, as one object a line."""
    followed = terminal.director.follow_logs(terminal.deployment, target, lines=lines, agent=agent, only=only)
    with _until_interrupted(), closing(followed):
        for line in followed:
            source = click.style(printable(f"{line.instance} {line.file} |"), bold=True)
            click.echo(json.dumps(vars(line)) if terminal.as_json else f"{source} {printable(line.text)}")


def show_how_to_reach(terminal: Terminal, plan: "Plan") -> None:
    """Prints the addresses and ports of a deployment and of those nested in it, and the commands that lead there."""
    if terminal.as_json:
        return
    for part in plan.root.walk():
        with suppress(DirectorError):  # The deploy has succeeded, even if the deployment is gone by now.
            if groups := terminal.director.endpoints(part.deployment):
                if terminal.environment:  # Neither `ssh` nor `port-forward` goes through a server.
                    groups = [replace(group, has_shell=False, needs_forwarding=False) for group in groups]
                click.echo("\n".join(reach_lines(part.deployment, groups, _state_flags())))


def reach_lines(deployment: str, groups: Sequence["Endpoints"], flags: Sequence[str] = ()) -> list[str]:
    """Returns the lines that say how to reach one deployment."""

    def typed(*words: str) -> str:
        return shlex.join([_program(), *flags, "-d", deployment, *words])

    rows = []
    for group in groups:
        shown = list(group.addresses.items())[:_MOST_INSTANCES_SHOWN]
        for name, address in shown:
            host = f"[{address}]" if ":" in address else address
            rows.append((name, ", ".join(f"{host}:{port}" for port in group.ports) or address))
        if more := len(group.addresses) - len(shown):
            rows.append((group.group, f"and {more} more"))
    serving = [group for group in groups if group.ports] or groups[:1]
    for group in (group for group in serving if group.needs_forwarding):
        for port in group.ports[:1] or (0,):
            local = port if port >= _FIRST_UNPRIVILEGED_PORT else 8000 + port
            ports = f"{local}:{port}" if port else "LOCAL:REMOTE"
            rows.append(("From this host", typed("port-forward", next(iter(group.addresses)), ports)))
    if serving[0].has_shell:
        rows.append(("A shell", typed("ssh", next(iter(serving[0].addresses)))))
    width = max(len(label) for label, _ in rows)
    return ["", f"To reach {deployment!r}:", *(printable(f"  {label:<{width}}  {text}") for label, text in rows)]


def _program() -> str:
    """Returns the command's name, or the path that it was run by if the name alone would not find it."""
    run_as = sys.argv[0]
    return run_as if run_as.endswith("/director") and not shutil.which("director") else "director"


def _state_flags() -> list[str]:
    """Returns `--state` if it was typed. A database's URL may hold a password, and is never printed."""
    state = click.get_current_context().meta.get(FLAGS, {}).get("state")
    return ["--state", state] if state and state != os.environ.get("DIRECTOR_STATE") else []


@contextmanager
def _until_interrupted() -> Iterator[None]:
    """Makes Ctrl-C and SIGTERM the ordinary end of a command."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGTERM, previous)


COMMANDS = [ssh, port_forward]
