"""The commands that a VM adds to the host's, at the front of its programs' PATH."""

import shlex
import sys
from pathlib import Path

from director.system import files

_CHPST = """\
while getopts u:U:n:m:d:o:p:f:c:vP option; do
  [ "$option" != "?" ] || exit 100
done
shift $((OPTIND - 1))
exec "$@"
"""
"""A stand-in for `chpst`, with which releases become `vcap`. This VM has one user, so it ignores its options."""


def install(folder: Path) -> None:
    """Writes the commands into a folder.

    `python3` is a script, because a symlink would take the interpreter out of its virtual environment.
    """
    files.install(folder / "python3", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n', 0o755)
    files.install(folder / "chpst", f"#!/bin/sh\n{_CHPST}", 0o755)
