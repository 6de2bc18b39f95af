"""The `director` command. Its modules import the rest of the project only inside a command, so that help is quick."""

from director.cli.root import main

__all__ = ["main"]
