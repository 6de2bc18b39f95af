"""Runs the `director` command as `python -m director`."""

from director.cli import main

main()
