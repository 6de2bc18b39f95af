"""Copies a director's rows into an empty database, which may be of the other kind."""

import time
from typing import Any

from peewee import AutoField, BlobField, BooleanField

from models import migrations, tables
from models.database import Database, Row
from models.encryption import Cipher, UndecryptableError
from models.tasks import INTERRUPTED, TaskState

_OF_LIVE_PROCESSES = (tables.Lock, tables.Work)
"""The tables that are not copied, since a copy must neither wait for the original's runs nor repeat them."""


def copy_rows(source: Database, target: Database) -> None:
    """Copy the database as it is at one moment, all of it or nothing.

    Tasks that had not ended read as interrupted in the copy.
    """
    with source.reading(), target.writing():
        migrations.create(target, {})
        for table in tables.TABLES:
            if table not in _OF_LIVE_PROCESSES:
                target.put(table, _portable(table, source.rows(table.select())))
                _continue_numbering(target, table)
        unfinished = tables.Task.update(state=TaskState.ERROR.value, result=INTERRUPTED, ended_at=time.time())
        target.change(unfinished.where(tables.Task.ended_at.is_null()))


def undecryptable_tables(database: Database, cipher: Cipher) -> list[str]:
    """The names of the tables that have a value which is damaged."""
    damaged = []
    for table in (table for table in tables.TABLES if hasattr(table, "sealed")):
        try:
            for (sealed,) in database.rows(table.select(table.sealed).where(table.sealed.is_null(False))):
                cipher.open_plain(sealed)
        except UndecryptableError:
            damaged.append(table._meta.table_name)
    return damaged


def _portable(table: Any, rows: list[Row]) -> list[Row]:
    """The rows with values that both databases accept. SQLite gives booleans as numbers, which PostgreSQL refuses."""
    kinds: dict[type, type] = {BooleanField: bool, BlobField: bytes}
    columns = [kinds.get(type(field)) for field in table._meta.sorted_fields]
    return [
        tuple(kind(value) if kind and value is not None else value for kind, value in zip(columns, row, strict=True))
        for row in rows
    ]


def _continue_numbering(database: Database, table: Any) -> None:
    if database.is_postgres and isinstance(table._meta.primary_key, AutoField):
        name = table._meta.table_name
        database.engine.execute_sql(f"SELECT setval(pg_get_serial_sequence('{name}', 'id'), MAX(id)) FROM {name}")


def shrink(database: Database) -> None:
    """Rewrites a SQLite file that is more than half empty, to give the room back. PostgreSQL reuses it by itself."""
    if not database.is_postgres:
        with database.translating_errors():
            if database.engine.pragma("freelist_count") * 2 > database.engine.pragma("page_count"):
                database.engine.execute_sql("VACUUM")
                database.engine.pragma("wal_checkpoint")
