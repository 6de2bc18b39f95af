"""The commands, a module for each section of `director --help`."""
