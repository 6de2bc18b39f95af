"""Commands about configs and the director's settings."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from director.cli.flags import FILE, with_sources
from director.cli.terminal import Terminal, command, row_of, when

if TYPE_CHECKING:
    from director.credentials.sources import Sources
    from director.operations.settings import SettingsUpdate
    from planners.views.fleet import ConfigDiff

_TYPES = ("cloud", "runtime", "cpi")
_AT_ONCE = ("resurrection", "rules")
_type = click.option("--type", type=click.Choice([*_TYPES, *_AT_ONCE]), required=True)
_name = click.option("--name", default="default", metavar="NAME", help="Configs of one type with other names add up.")
_no_redact = click.option("--no-redact", is_flag=True, help="Show secrets in the diff.")


def _update(terminal: Terminal, file: Path, type: str, name: str, sources: "Sources", no_redact: bool) -> None:
    differences: list[dict[str, Any]] = []

    def confirm(diff: "ConfigDiff") -> None:
        from planners.views.fleet import config_diff_lines

        differences[:] = map(vars, diff.differences)
        terminal.show_lines(config_diff_lines(diff), on_stderr=True)
        if diff.differences:
            terminal.confirm_if_attended()

    director = terminal.director
    update = director.update_config(type, file, name=name, sources=sources, confirm=confirm, redact=not no_redact)
    document = {"id": update.config.id, "type": type, "name": name, "warnings": update.warnings}
    effect = "it holds from now on" if type in _AT_ONCE else "each deployment takes it up at its next deploy"
    terminal.result(document | {"differences": differences}, f"Stored {type} config {name!r}; {effect}")


def _commands_for(type: str) -> list[click.Command]:
    example = "\n\n\b\nExample:\n  director"

    @command(
        f"update-{type}-config",
        f"Show how a {type} config differs, ask, and store it.{example} update-{type}-config {type}.yml",
    )
    @click.argument("file", type=FILE)
    @_name
    @_no_redact
    @with_sources
    def update(terminal: Terminal, file: Path, **flags: Any) -> None:
        _update(terminal, file, type, **flags)

    @command(f"{type}-config", f"Print a {type} config.{example} {type}-config")
    @_name
    def show(terminal: Terminal, name: str) -> None:
        terminal.yaml(terminal.director.config(type, name).text, name)

    return [update, show]


@command()
@click.argument("file", type=FILE)
@_type
@_name
@_no_redact
@with_sources
def update_config(terminal: Terminal, file: Path, **flags: Any) -> None:
    """Show how a config of any type differs, ask, and store it.

    \b
    Example:
      director update-config --type cloud --name disks disks.yml
    """
    _update(terminal, file, **flags)


@command()
def configs(terminal: Terminal) -> None:
    """List the configs in force.

    \b
    Example:
      director configs
    """
    rows = [row_of(config, "id", "type", "name", "team", "created_at") for config in terminal.director.configs()]
    columns = {"Type": "type", "Name": "name"} | ({"Team": "team"} if any(row["team"] for row in rows) else {})
    terminal.table(rows, {**columns, "Stored": lambda row: when(row["created_at"]) or "built in"})


@command()
@_type
@_name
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


@command()
@click.argument("file", type=FILE)
@with_sources
def update_settings(terminal: Terminal, file: Path, sources: "Sources") -> None:
    """Replace the director's settings, which have the keys of BOSH's director config.

    \b
    Example:
      director update-settings settings.yml
    """

    def confirm(update: "SettingsUpdate") -> None:
        for warning in update.warnings:
            terminal.note(click.style(f"Warning: {warning}", "bright_yellow"))
        if update.reset:
            terminal.note(f"These go back to their defaults: {', '.join(update.reset)}")
            terminal.confirm()

    update = terminal.director.update_settings(file, sources=sources, confirm=confirm)
    is_for_logins = all(key.startswith("user_management.") for key in update.changed)
    when = "that counts from the next request" if is_for_logins else "each deployment takes that up at its next deploy"
    done = f"Changed {', '.join(update.changed)}; {when}"
    terminal.result(vars(update), done if update.changed else "The settings are unchanged")


@command()
@click.option("--no-redact", is_flag=True, help="Show secrets.")
def settings(terminal: Terminal, no_redact: bool) -> None:
    """Print the director's settings.

    \b
    Example:
      director settings > settings.yml
    """
    from planners.documents import dump

    document = terminal.director.settings(redact=not no_redact)
    terminal.result(document, dump(document).removesuffix("\n"))


COMMANDS = [
    *(command for type in _TYPES for command in _commands_for(type)),
    *(update_config, configs, delete_config, update_settings, settings),
]
