"""Goes through all of a director's rows, to copy them into another database, check them or encrypt them again."""

import time
from contextlib import suppress
from typing import Any

from peewee import AutoField, BlobField, BooleanField

from models import migrations, tables
from models.database import Database, Row
from models.encryption import Cipher, UndecryptableError
from models.tasks import INTERRUPTED, TaskState

_OF_LIVE_PROCESSES = (tables.Lock, tables.Work, tables.WebSession)
"""The tables that are not copied, since a copy must not wait for the original's runs, repeat them or revive logins."""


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


def lock_tables(database: Database) -> None:
    """Keeps every other writer out until the transaction ends, as SQLite does anyway."""
    if database.is_postgres:
        database.engine.execute_sql(
            f"LOCK {', '.join(table._meta.table_name for table in tables.TABLES)} IN EXCLUSIVE MODE"
        )


def encrypt_again(database: Database, cipher: Cipher) -> None:
    """Encrypts every stored secret with the cipher's newest key. Call it in a transaction."""
    for table in (table for table in tables.TABLES if hasattr(table, "sealed")):
        place = table._meta.sorted_field_names.index("sealed")
        rows = _portable(table, database.rows(table.select().where(table.sealed.is_null(False))))
        database.put(
            table, [(*row[:place], cipher.seal(cipher.open_plain(row[place])), *row[place + 1 :]) for row in rows]
        )
    for name, value in database.rows(tables.Setting.select()):
        with suppress(ValueError, UndecryptableError):  # A setting that is a secret is a sealed value in hex.
            database.put(tables.Setting, [(name, cipher.seal(cipher.open_plain(bytes.fromhex(value))).hex())])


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


def shrink(database: Database, always: bool = False) -> None:
    """Rewrites a SQLite file that is more than half empty, to give the room back. PostgreSQL reuses it by itself."""
    if not database.is_postgres:
        with database.translating_errors():
            if always or database.engine.pragma("freelist_count") * 2 > database.engine.pragma("page_count"):
                database.engine.execute_sql("VACUUM")
                database.engine.execute_sql("PRAGMA wal_checkpoint(TRUNCATE)")
