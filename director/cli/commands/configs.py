"""Commands about cloud, runtime and CPI configs."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from director.cli.flags import FILE, with_sources
from director.cli.terminal import Terminal, pass_terminal, when

if TYPE_CHECKING:
    from director.credentials.sources import Sources

_TYPES = ("cloud", "runtime", "cpi")
_type = click.option("--type", type=click.Choice([*_TYPES, "resurrection"]), required=True)
_name = click.option("--name", default="default", metavar="NAME", help="Configs of one type with other names add up.")


def _update(terminal: Terminal, type: str, name: str, file: Path, sources: "Sources") -> None:
    update = terminal.director.update_config(type, file, name=name, sources=sources)
    for warning in update.warnings:
        terminal.note(click.style(f"Warning: {warning}", "bright_yellow"))
    document = {"id": update.config.id, "type": type, "name": name, "warnings": update.warnings}
    terminal.result(document, f"Stored {type} config {name!r}; each deployment takes it up at its next deploy")


def _commands_for(type: str) -> list[click.Command]:
    @click.argument("file", type=FILE)
    @_name
    @with_sources
    @pass_terminal
    def update(terminal: Terminal, file: Path, name: str, sources: "Sources") -> None:
        _update(terminal, type, name, file, sources)

    @_name
    @pass_terminal
    def show(terminal: Terminal, name: str) -> None:
        from planners.documents import load, to_json

        text = terminal.director.config(type, name).text
        click.echo(to_json(load(text, name)) if terminal.as_json else text.removesuffix("\n"))

    example = "\n\n\b\nExample:\n  director"
    return [
        click.command(f"update-{type}-config", help=f"Store a {type} config.{example} update-{type}-config {type}.yml")(
            update
        ),
        click.command(f"{type}-config", help=f"Print a {type} config.{example} {type}-config")(show),
    ]


@click.command("update-config")
@click.argument("file", type=FILE)
@_type
@_name
@with_sources
@pass_terminal
def update_config(terminal: Terminal, file: Path, type: str, name: str, sources: "Sources") -> None:
    """Store a config of any type.

    \b
    Example:
      director update-config --type cloud --name disks disks.yml
    """
    _update(terminal, type, name, file, sources)


@click.command()
@pass_terminal
def configs(terminal: Terminal) -> None:
    """List the configs in force.

    \b
    Example:
      director configs
    """
    rows = [
        {"id": c.id, "type": c.type, "name": c.name, "created_at": c.created_at} for c in terminal.director.configs()
    ]
    terminal.table(rows, {"Type": "type", "Name": "name", "Stored": lambda row: when(row["created_at"]) or "built in"})


@click.command("delete-config")
@_type
@_name
@pass_terminal
def delete_config(terminal: Terminal, type: str, name: str) -> None:
    """Delete a config. Earlier revisions keep the one they had.

    \b
    Example:
      director delete-config --type cloud --name disks
    """
    terminal.director.config(type, name)
    terminal.confirm(f"Delete {type} config {name!r}?")
    terminal.director.delete_config(type, name)
    terminal.result({"type": type, "name": name}, f"Deleted {type} config {name!r}")


COMMANDS = [*(command for type in _TYPES for command in _commands_for(type)), update_config, configs, delete_config]
