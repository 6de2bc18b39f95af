"""Commands that run the director as a server."""

import shlex
import signal
import threading
from contextlib import suppress

import click

from director.cli.terminal import Terminal, command
from director.options import Operator
from director.server import require_extra

_workers = click.option(
    "--workers", type=click.IntRange(0, 256), default=4, metavar="N", help="Tasks that it runs at once. [default: 4]"
)
_password_stdin = click.option("--password-stdin", is_flag=True, help="Read the password instead of generating it.")


@command()
@click.option("--listen", default="127.0.0.1:25555", show_default=True, metavar="HOST:PORT", help="Where to listen.")
@click.option("--name", "names", multiple=True, metavar="HOST", help="A name or address that clients reach it by.")
@_workers
@click.option(
    "--max-upload",
    type=click.IntRange(1),
    default=10240,
    metavar="MIB",
    help="The largest release or stemcell that may be uploaded. [default: 10240]",
)
@click.option(
    "--silence",
    type=click.FloatRange(0.1, 86400),
    metavar="SECONDS",
    help="After which an agent counts as dead. [default: 90 with a CPI, else 15]",
)
@click.option(
    "--ssh-port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="PORT",
    help="Where bosh ssh is passed on to container VMs. [default: a free port]",
)
def serve(
    terminal: Terminal,
    listen: str,
    names: tuple[str, ...],
    workers: int,
    max_upload: int,
    silence: float | None,
    ssh_port: int,
) -> None:
    """Serve the API that the bosh CLI speaks, run its tasks, and rebuild dead VMs.

    \b
    Example:
      director serve
      director serve --listen 0.0.0.0:25555 --name director.example.com
    """
    require_extra()
    from director.server import processes

    processes.serve(terminal.workspace, listen, names, workers, max_upload, silence, ssh_port)


@command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The port on loopback. [default: a free port]")
def ui(terminal: Terminal, port: int) -> None:
    """Serve the dashboard on loopback, and print a link that logs in.

    \b
    Example:
      director ui
    """
    from director.server.dashboard.loopback import serving_on_loopback

    serving = serving_on_loopback(terminal.workspace, port, lambda link: terminal.note(f"The next link: {link}"))
    with suppress(KeyboardInterrupt), serving as link:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        terminal.note("Open this link, which works once. Press Ctrl-C to stop.")
        terminal.result({"url": link}, link)
        threading.Event().wait()


@command()
@_workers
def worker(terminal: Terminal, workers: int) -> None:
    """Run the tasks that servers have queued. It needs their database and state folder.

    \b
    Example:
      director worker --state /mnt/director --database postgresql://director@db/director
    """
    if not workers:
        raise click.UsageError("a worker with --workers 0 would do nothing")
    require_extra()
    from director.server import processes

    processes.work(terminal.workspace, workers)


@command()
@click.option("--no-credentials", is_flag=True, help="Leave out the admin's name and password.")
def print_env(terminal: Terminal, no_credentials: bool) -> None:
    """Print the variables that point the bosh CLI at the server.

    \b
    Example:
      eval "$(director print-env)"
    """
    from director.server.identity import client_environment

    with_credentials = not (no_credentials or terminal.workspace.settings().uses_uaa)
    variables = client_environment(terminal.workspace.store, with_credentials)
    terminal.result(variables, "\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items()))


@command()
def users(terminal: Terminal) -> None:
    """List the server's users.

    \b
    Example:
      director users
    """
    store = terminal.workspace.store
    rows = [{"name": u.name, "role": u.role.value, "teams": store.teams.of("user", u.name)} for u in store.users.all()]
    terminal.table(rows, {"Name": "name", "Role": "role", "Teams": lambda row: ", ".join(row["teams"])})


@command()
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(["admin", "planner", "read-only"]),
    help="A planner can plan and propose. Only an admin changes anything, or reads a secret. [default: admin]",
)
@click.option("--read-only", is_flag=True, help="The same as --role read-only.")
@click.option("--team", "teams", multiple=True, metavar="NAME", help="Keep it to what this team owns.")
@_password_stdin
def create_user(
    terminal: Terminal, name: str, role: str | None, read_only: bool, teams: tuple[str, ...], password_stdin: bool
) -> None:
    """Add a user of the server, and print its password this once.

    \b
    Example:
      director create-user ci --role planner
    """
    from director.server import accounts
    from models.users import Role

    if read_only and role not in (None, Role.READ_ONLY):
        raise click.UsageError(f"--read-only contradicts --role {role}")
    given = terminal.secret("Password") if password_stdin else None
    chosen = Role.READ_ONLY if read_only else Role(role or Role.ADMIN)
    password = accounts.create_user(terminal.workspace, Operator(), name, chosen, given, teams)
    _show_password(terminal, name, password, given)


@command()
@click.argument("name")
@_password_stdin
def reset_password(terminal: Terminal, name: str, password_stdin: bool) -> None:
    """Give a user a new password. The old one stops working at once.

    \b
    Example:
      director reset-password admin
    """
    from director.server import accounts

    given = terminal.secret("Password") if password_stdin else None
    _show_password(terminal, name, accounts.reset_password(terminal.workspace, Operator(), name, given), given)


def _show_password(terminal: Terminal, name: str, password: str, given: str | None) -> None:
    terminal.note(f"The password of {name!r} is set." if given else f"The password of {name!r}:")
    terminal.result({"name": name, "password": None if given else password}, "" if given else password)


@command()
@click.argument("name")
def delete_user(terminal: Terminal, name: str) -> None:
    """Remove a user of the server.

    \b
    Example:
      director delete-user dashboard
    """
    from director.server import accounts

    accounts.delete_user(terminal.workspace, Operator(), name)
    terminal.result({"name": name}, f"Deleted user {name!r}")


@command()
@click.argument("teams", nargs=-1)
def set_teams(terminal: Terminal, teams: tuple[str, ...]) -> None:
    """Say which teams own a deployment. With none, only the director's admins manage it.

    \b
    Example:
      director -d shop set-teams payments
    """
    terminal.director.set_teams(terminal.deployment, teams)
    owners = ", ".join(teams) or "no team"
    terminal.result(
        {"teams": teams}, f"{terminal.deployment!r} belongs to {owners}; its next deploy takes their configs"
    )


@command()
@click.argument("setting", type=click.Choice(["on", "off"]))
def update_resurrection(terminal: Terminal, setting: str) -> None:
    """Say whether the server rebuilds dead VMs of its own accord.

    \b
    Example:
      director update-resurrection off
    """
    terminal.director.update_resurrection(setting == "on")
    terminal.result({"resurrection": setting}, f"Resurrection is {setting}")


COMMANDS = [
    serve,
    ui,
    worker,
    print_env,
    users,
    create_user,
    reset_password,
    delete_user,
    set_teams,
    update_resurrection,
]
