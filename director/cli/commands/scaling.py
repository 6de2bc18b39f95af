"""Commands for groups that have `scaling`."""

from typing import Any

import click

from director.cli.flags import with_rollout
from director.cli.terminal import Terminal, command


@command()
@click.argument("group")
@click.argument("count", type=click.IntRange(min=0))
@with_rollout
def scale(terminal: Terminal, group: str, count: int, **flags: Any) -> None:
    """Set the size of a group that has `scaling`.

    Only the instances that come or go are touched, and the consumers of their links.

    \b
    Example:
      director -d shop scale web 4
    """
    result = terminal.director.scale(terminal.deployment, group, count, **flags)
    terminal.finished(result, f"Scaled {group!r} to {count}")


@command()
def scaling_policies(terminal: Terminal) -> None:
    """List the scaling policies, with their signed URLs.

    Whoever has a URL can resize its group, while `director serve` runs.

    \b
    Example:
      director -d shop scaling-policies
    """
    rows = [vars(policy) for policy in terminal.director.scaling_policies(terminal.chosen_deployment)]
    terminal.table(rows, {"Deployment": "deployment", "Group": "group", "Policy": "name", "URL": "url"})


COMMANDS = [scale, scaling_policies]
