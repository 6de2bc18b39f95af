"""A --vars-store: a YAML file of variables, to which generated values are added."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from director.credentials.flags import from_vars_file
from director.system.files import locked
from models.files import exists, write_private
from planners.codes import Code
from planners.documents import dump
from planners.documents.expansion import map_like
from planners.errors import DirectorError, Location
from planners.variables.definitions import VariableDefinition


def read_store(path: Path) -> dict[str, Any]:
    """Reads a vars store. One that does not exist yet is empty, but one that may not be looked at is an error."""
    with suppress(OSError):  # Reading it names the cause.
        if not exists(path):
            return {}
    return from_vars_file(path)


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
        with locked(target.parent):  # The file itself is replaced, and a lock file would be left behind.
            if target.exists() and not target.is_file():
                cause = "cannot write the vars store: it is not a regular file"
                raise DirectorError(Code.FileUnreadable, cause, "name a file, or a path where one can be made", at)
            present = read_store(target)
            if clash := next((name for name, value in generated.items() if present.get(name, value) != value), None):
                cause = f"another run has added {clash!r} to the vars store meanwhile"
                raise DirectorError(Code.StateMoved, cause, "run the command again to use that value", at)
            write_private(target, dump(present | dict(generated)))
    except OSError as error:
        cause, fix = f"cannot write the vars store: {error.strerror}", "check its folder's permissions and free space"
        raise DirectorError(Code.FileUnreadable, cause, fix, at) from None
