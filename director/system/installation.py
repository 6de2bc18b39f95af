"""Starts this program's own code in new interpreters, which get no import path from their surroundings."""

import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

PACKAGES_FOLDER = Path(__file__).parents[2]
"""The folder that holds `director`, `models` and `planners`."""
_LIBRARIES_OF_THE_AGENT = ("wcmatch", "bracex")


def agent_packages() -> list[Path]:
    """Returns the folders of all that the agent may import beside the standard library. They are pure Python."""
    own = [PACKAGES_FOLDER / name for name in ("director", "models", "planners")]
    return own + [Path(import_module(name).__path__[0]) for name in _LIBRARIES_OF_THE_AGENT]


def python_command(function: str, *arguments: object) -> list[str]:
    """Returns the command line that calls `MODULE:FUNCTION` in a new interpreter of this host, with text arguments."""
    folders = dict.fromkeys(package.parent for package in agent_packages())
    return [sys.executable, "-I", "-S", *calling(function, list(folders)), *map(str, arguments)]


def calling(function: str, import_path: Sequence[Path]) -> list[str]:
    """Returns the options that make a Python call `MODULE:FUNCTION` with the rest of its command line."""
    module, name = function.split(":")
    folders = [str(folder) for folder in import_path]
    return ["-c", f"import sys; sys.path += {folders!a}; from {module} import {name}; {name}(*sys.argv[1:])"]
