"""Reads a file as text, in whichever Unicode encoding an editor saved it."""

import json
from pathlib import Path

from planners.codes import Code
from planners.errors import DirectorError, Location
from planners.limits import MAX_FILE_BYTES

_FIXES: dict[type[OSError], str] = {
    FileNotFoundError: "check the path",
    IsADirectoryError: "name a file, not a folder",
    PermissionError: "let this user read the file",
}


def read_text(path: str | Path) -> str:
    return decode(read_bytes(path), str(path))


def read_bytes(path: str | Path) -> bytes:
    """The bytes of a file, within the size limit. It is read once and without seeking, so `path` may be a pipe."""
    at = Location(str(path))
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        cause = f"cannot read the file: {error.strerror}"
        raise DirectorError(Code.FileUnreadable, cause, _FIXES.get(type(error), "check the path"), at) from None
    except ValueError:
        raise DirectorError(Code.FileUnreadable, "this is not a valid path", "check the path", at) from None
    _check_length(data, at)
    return data


def decode(source: str | bytes, name: str) -> str:
    """The text without its byte order mark; line ends stay as they are."""
    _check_length(source, Location(name))
    if isinstance(source, bytes):
        encoding = json.detect_encoding(source).upper().removesuffix("-SIG")  # YAML's rule is JSON's.
        try:
            source = source.decode(encoding)
        except UnicodeDecodeError as error:
            line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
            guess = "; it may be Latin-1 or Windows-1252" if encoding == "UTF-8" else ""
            cause = f"the encoding of this line is not valid {encoding}{guess}"
            raise DirectorError(Code.InvalidYamlError, cause, "save the file as UTF-8", Location(name, line)) from None
    return source.lstrip("\ufeff")


def _check_length(source: str | bytes, at: Location) -> None:
    if len(source) > MAX_FILE_BYTES:
        cause = f"the file is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB"
        raise DirectorError(Code.LimitExceeded, cause, "check that it is the right file, or split it", at)
