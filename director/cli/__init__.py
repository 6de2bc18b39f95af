"""The `director` command. Its modules import what is slow to load only inside a command, so that help is quick."""

from director.cli.root import main

__all__ = ["main"]
