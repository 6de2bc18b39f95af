"""Commands that run the director as a server."""

import click

COMMANDS: list[click.Command] = []
