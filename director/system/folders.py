"""Checks a folder that an operator names, before the work whose result is to go there."""

import os
from pathlib import Path

from planners.codes import Code
from planners.errors import DirectorError


def refuse_unwritable_folder(folder: Path) -> None:
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise DirectorError(Code.BadUsage, f"{folder} is not a folder that can be written to", "create it first")
