"""Reads the tables of a dump that `pg_dump` wrote. No statement of it is run."""

import gzip
import re
import subprocess
import zlib
from collections.abc import Iterable
from pathlib import Path

from director.bosh_state.schema import Table, wanted_columns
from planners.codes import Code
from planners.errors import DirectorError, Location

_COPY = re.compile(r"COPY (?:\S+\.)?(\S+) \((.*)\) FROM stdin;")
_CUSTOM_FORMAT, _GZIP, _MYSQL = b"PGDMP", b"\x1f\x8b", ("-- MySQL dump", "-- MariaDB dump")
_END = "-- PostgreSQL database dump complete"


def read_dump(file: Path, name: str, scratch: Path) -> dict[str, Table]:
    """Reads a dump in the custom format, which BBR uses, or as SQL that may be gzipped."""
    try:
        with file.open("rb") as content:
            start = content.read(len(_CUSTOM_FORMAT))
        if start == _CUSTOM_FORMAT:
            file = _as_sql(file, name, scratch / "dump.sql")
        with (gzip.open if start.startswith(_GZIP) else open)(file, "rb") as lines:
            return _tables((line.decode().rstrip("\r\n") for line in lines), name)
    except (OSError, EOFError, zlib.error, UnicodeDecodeError) as error:
        raise _unreadable(name, getattr(error, "strerror", None) or "it is damaged, or is no dump") from None


def _as_sql(file: Path, name: str, target: Path) -> Path:
    arguments = ["pg_restore", "--data-only", f"--file={target}", str(file.absolute())]
    try:
        result = subprocess.run(arguments, capture_output=True, text=True, errors="replace", check=False)
    except FileNotFoundError:
        fix = "install PostgreSQL's client programs, in a version not older than BOSH's database"
        raise DirectorError(Code.MissingProgram, f"reading {name} needs pg_restore", fix) from None
    if result.returncode:
        raise _unreadable(name, result.stderr.strip().partition("\n")[0])
    return target


def _tables(lines: Iterable[str], name: str) -> dict[str, Table]:
    tables, lines, is_whole = {}, iter(lines), False
    for line in lines:
        if line.startswith(_MYSQL):
            cause = f"{name} is a dump of MySQL, and only PostgreSQL is supported"
            raise DirectorError(Code.NotSupported, cause, "copy BOSH's database to PostgreSQL first")
        if line.startswith("INSERT INTO "):
            raise _unreadable(name, "it was made with --inserts")
        is_whole |= line == _END
        if found := _COPY.fullmatch(line):
            table, columns = found[1].strip('"'), [column.strip('" ') for column in found[2].split(",")]
            rows, is_wanted = [], bool(wanted_columns(table, columns))
            while (row := next(lines, r"\.")) != r"\.":
                rows += [row] * is_wanted
            tables[table] = Table(columns, rows)
    if not is_whole:
        raise _unreadable(name, "it is cut short, or is no dump")
    return tables


def _unreadable(name: str, why: str) -> DirectorError:
    fix = "give a postgresql:// URL, the folder of a BBR backup, or a file that pg_dump wrote"
    return DirectorError(Code.FileUnreadable, f"BOSH's database cannot be read from this: {why}", fix, Location(name))
