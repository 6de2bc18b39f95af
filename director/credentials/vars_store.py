"""A --vars-store: a YAML file of variables, to which generated values are added."""

import fcntl
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from director.credentials.flags import from_vars_file
from planners.codes import Code
from planners.documents import dump
from planners.documents.expansion import map_like
from planners.errors import DirectorError, Location
from planners.variables.definitions import VariableDefinition


def read_store(path: Path) -> dict[str, Any]:
    return from_vars_file(path) if os.access(path, os.F_OK) else {}


def with_cli_defaults(definition: VariableDefinition) -> VariableDefinition:
    """The definition with the `bosh` CLI's defaults for a vars store, where they differ from CredHub's."""
    options = map_like(definition.options)
    defaults: dict[str, Any] = {}
    if definition.type == "password":
        defaults = {"length": 20} | ({"exclude_upper": True} if options.keys() <= {"length"} else {})
    elif definition.type == "certificate":
        defaults = {"key_length": 3072} | ({} if options.get("is_ca") else {"extended_key_usage": ["server_auth"]})
    options.update({key: value for key, value in defaults.items() if not options.get(key)})
    return replace(definition, options=options)


def add_to_store(path: Path, generated: Mapping[str, Any]) -> None:
    """Add generated values to a vars store, all of them or none.

    A value that is there is never overwritten, since it may be the only copy of a credential.
    """
    if not generated:
        return
    at = Location(str(path))
    try:
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with _locked(target.parent):
            if target.exists() and not target.is_file():
                cause = "cannot write the vars store: it is not a regular file"
                raise DirectorError(Code.FileUnreadable, cause, "name a file, or a path where one can be made", at)
            present = read_store(target)
            if clash := next((name for name, value in generated.items() if present.get(name, value) != value), None):
                cause = f"another run has added {clash!r} to the vars store meanwhile"
                raise DirectorError(Code.StateMoved, cause, "run the command again to use that value", at)
            _replace(target, dump(present | dict(generated)))
    except OSError as error:
        cause, fix = f"cannot write the vars store: {error.strerror}", "check its folder's permissions and free space"
        raise DirectorError(Code.FileUnreadable, cause, fix, at) from None


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Lock a vars store against other writers. The lock is on its folder, since the file itself is replaced."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _replace(target: Path, text: str) -> None:
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")  # Its mode is 0600.
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(descriptor)
        Path(name).replace(target)
    finally:
        Path(name).unlink(missing_ok=True)
