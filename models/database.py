"""A connection to SQLite or PostgreSQL, whose failures are errors that an operator can act on."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import peewee

from planners.codes import Code
from planners.errors import DirectorError

Row = tuple[Any, ...]

_BUSY_SECONDS = 60
_WRITERS_LOCK = 0x646972656374
_PARAMETER = peewee.Value("", converter=False)
_POSTGRES_SCHEMES = ("postgres", "postgresql")


class ConflictError(DirectorError):
    """Another run wrote first."""

    @classmethod
    def about(cls, what: str) -> "ConflictError":
        return cls(Code.StateMoved, f"{what} changed after the plan was made", "make a new plan")


class Database:
    """A SQLite or PostgreSQL database. Each thread gets a connection of its own, at its first query."""

    def __init__(self, engine: Any, name: str, errors: tuple[type[Exception], ...]) -> None:
        self.engine = engine
        self.name = name
        """The database's name for messages, without any password."""
        self._errors: tuple[type[Exception], ...] = (peewee.PeeweeException, *errors)
        self._statements: dict[tuple[type[peewee.Model], str], str] = {}

    @classmethod
    def sqlite(cls, path: Path | None) -> "Database":
        """The SQLite database at `path`, or without a path an empty one in memory."""
        name = str(path or ":memory:")
        options: dict[str, Any] = {} if path else {"thread_safe": False, "check_same_thread": False}
        engine = peewee.SqliteDatabase(name, timeout=_BUSY_SECONDS, pragmas={"synchronous": "full"}, **options)
        return cls(engine, name, (sqlite3.Error,))

    @classmethod
    def postgres(cls, url: str) -> "Database":
        try:
            import psycopg
        except ImportError:
            fix = "install this package with its 'postgres' extra"
            raise DirectorError(Code.MissingProgram, "PostgreSQL needs the psycopg package", fix) from None
        from models.postgres import PostgresEngine

        try:
            engine = PostgresEngine(url)
        except psycopg.Error:
            raise _bad_url() from None
        return cls(engine, engine.public_url, (psycopg.Error,))

    @property
    def is_postgres(self) -> bool:
        return isinstance(self.engine, peewee.PostgresqlDatabase)

    def reading(self) -> AbstractContextManager[None]:
        """A transaction that reads one consistent view, and waits for no writer."""
        return self._transaction("REPEATABLE READ" if self.is_postgres else "DEFERRED")

    def writing(self) -> AbstractContextManager[None]:
        """A transaction whose writes all happen or none do. Inside another `writing` it is part of that one."""
        return self._transaction(None if self.is_postgres else "IMMEDIATE")

    @contextmanager
    def outlasting(self, seconds: float) -> Iterator[None]:
        """Within the block, this thread waits that long for a PostgreSQL server that it has lost."""
        if not self.is_postgres:
            yield
            return
        before, self.engine.outage.patience = self.engine.outage.patience, seconds
        try:
            yield
        finally:
            self.engine.outage.patience = before

    def lock_writers(self) -> None:
        """Inside `writing`: wait for the other transactions that call this, as on SQLite all writers do anyway."""
        if self.is_postgres:
            self.engine.execute_sql("SELECT pg_advisory_xact_lock(%s)", (_WRITERS_LOCK,))

    def rows(self, query: Any) -> list[Row]:
        """Run a query and return the driver's tuples, which for thousands of rows is many times faster than models."""
        with self.translating_errors():
            return list(self.engine.execute(query).fetchall())

    def many_rows(self, query: Any) -> list[Row]:
        """Does what `rows` does, in any order, for thousands of rows of texts and whole numbers.

        SQLite's driver gives up the interpreter for each row, and beside a busy thread waits that often to get it
        back. So these come as one row.
        """
        if self.is_postgres:
            return self.rows(query)
        sql, parameters = self.engine.get_sql_context().sql(query).query()
        names = ", ".join(f"c{position}" for position in range(len(query.selected_columns)))
        whole = f"WITH found({names}) AS ({sql}) SELECT json_group_array(json_array({names})) FROM found"
        with self.translating_errors():
            [(text,)] = self.engine.execute_sql(whole, parameters).fetchall()
        return list(map(tuple, json.loads(text)))

    def among(self, column: Any, values: Collection[str]) -> Any:
        """The condition that a column has one of some values, which `in_` builds slowly when they are many."""
        return column.in_(peewee.SQL(f"({', '.join([self.engine.param] * len(values))})", [*values]) if values else [])

    def change(self, query: Any) -> int:
        """Run an update or a delete, and count the rows that it matched.

        Outside `writing` it must do no harm if it happens twice, as it may when a connection is cut.
        """
        with self.translating_errors():
            return int(self.engine.execute(query).rowcount)

    def assign(self, column: Any, value: object, key: Any, equals: object) -> int:
        """Sets a column where `key` has a value, as `change` would, but builds the SQL only once."""
        kind = column.model, f"{column.name} by {key.name}"
        if kind not in self._statements:
            query = column.model.update({column: _PARAMETER}).where(key == _PARAMETER)
            self._statements[kind] = query.bind(self.engine).sql()[0]
        return self.change(peewee.SQL(self._statements[kind], (value, equals)))

    def insert(self, query: Any) -> int:
        """Add a row to a table that numbers them, and return its number."""
        with self.writing(), self.translating_errors():
            return int(query.clone().bind(self.engine).execute())

    def put(self, table: type[peewee.Model], rows: Sequence[Row]) -> None:
        """Add or replace whole rows, their values in the order of the table's columns."""
        self._many(table, "put", rows)

    def add_new(self, table: type[peewee.Model], rows: Sequence[Row]) -> int:
        """Add those rows whose key is free, and count them."""
        return self._many(table, "add", rows)

    def append(self, table: type[peewee.Model], rows: Sequence[Row]) -> None:
        """Add rows to a table that numbers them; their values leave out that first column."""
        self._many(table, "append", rows)

    def remove(self, table: type[peewee.Model], keys: Sequence[Row]) -> None:
        self._many(table, "remove", keys)

    def close(self) -> None:
        """Close this thread's connection."""
        with self.translating_errors():
            self.engine.close()

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        try:
            yield
        except self._errors as error:
            cause = str(error).strip().partition("\n")[0]
            raise DirectorError(
                Code.StateUnusable,
                f"the database {self.name} failed: {cause}",
                "make sure that it can be reached and has room, then run the same command again",
            ) from error

    @contextmanager
    def _transaction(self, mode: str | None) -> Iterator[None]:
        if self.engine.in_transaction():
            yield
            return
        with self.translating_errors(), self.engine.transaction(mode):
            yield

    def _many(self, table: type[peewee.Model], verb: str, rows: Sequence[Row]) -> int:
        if not rows:
            return 0
        if (table, verb) not in self._statements:
            self._statements[table, verb] = _statement(table, verb).bind(self.engine).sql()[0]
        with self.writing(), self.translating_errors():
            cursor = self.engine.cursor()
            cursor.executemany(self._statements[table, verb], rows)
            return int(cursor.rowcount)


def _statement(table: Any, verb: str) -> Any:
    """A query with a parameter for each value. Building its SQL once, not once a row, is what makes writes cheap."""
    fields, keys = table._meta.sorted_fields, table._meta.get_primary_keys()
    if verb == "remove":
        return table.delete().where(*(key == _PARAMETER for key in keys))
    fields = fields[1:] if verb == "append" else fields
    query = table.insert_many([[_PARAMETER] * len(fields)], fields).returning()
    names = {key.name for key in keys}
    others = [field for field in fields if field.name not in names]
    if verb != "put" or not others:
        return query.on_conflict_ignore()
    return query.on_conflict(conflict_target=keys, preserve=others)


def is_postgres_url(url: str) -> bool:
    try:
        scheme = urlsplit(url).scheme
    except ValueError:
        raise _bad_url() from None
    if scheme not in _POSTGRES_SCHEMES and not url.startswith("sqlite:///"):
        raise _bad_url()
    return scheme in _POSTGRES_SCHEMES


def _bad_url() -> DirectorError:
    return DirectorError(
        Code.BadUsage,
        "the database's URL cannot be read",
        "write postgresql://USER:PASSWORD@HOST:PORT/NAME, with %40 for '@' and %2F for '/' in it; or sqlite:///PATH",
    )
