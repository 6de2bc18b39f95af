"""The commands that a VM adds to the host's, at the front of its programs' PATH."""

import os
import shlex
import sys
from pathlib import Path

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
    folder.mkdir(exist_ok=True)
    for name, script in {"python3": f'exec {shlex.quote(sys.executable)} "$@"\n', "chpst": _CHPST}.items():
        partial = folder / f".{name}"
        partial.write_bytes(os.fsencode(f"#!/bin/sh\n{script}"))
        partial.chmod(0o755)
        partial.replace(folder / name)
