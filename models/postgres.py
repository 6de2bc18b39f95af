"""The engine for PostgreSQL, whose connections have deadlines and carry on after they were cut.

A transaction that loses its connection is replayed on a new one. It goes on only if every statement gives the result
that it gave before, so its caller has decided nothing on data that has changed since.
"""

import getpass
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count, product
from typing import Any, cast

import peewee
import psycopg

LONGEST_SILENCE_SECONDS = 75.0
"""How long a reply may take. It is longer than a paused writer can hold a lock."""

_PAUSE_SECONDS = 0.1
_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}
# A writer that is paused inside a transaction must not hold up the one that takes over its lease. The limit is set in
# each transaction, since PgBouncer refuses it as an option of the connection.
_IDLE_LIMIT = "SET LOCAL idle_in_transaction_session_timeout = '60s'"
_IDENTIFY = "SELECT txid_current(), pg_postmaster_start_time(), now()"
# A server that has crashed, which resets its statistics, or one that has taken over may give out an id again.
_OUTCOME = """SELECT txid_status(%s), pg_postmaster_start_time() = %s
    AND coalesce(pg_stat_get_bgwriter_stat_reset_time() < %s, true)"""


class Outage(threading.local):
    """How long a thread waits for a server that is away, and since when it has been away."""

    patience = 0.0
    began: float | None = None


class PostgresEngine(peewee.PostgresqlDatabase):
    """A peewee database on `_Session`s. What its URL leaves out is for libpq to settle, from `PG*` variables."""

    def __init__(self, url: str) -> None:
        given = psycopg.conninfo.conninfo_to_dict(url)
        if "@" in str(given.get("host", ""))[1:] or str(given.get("port", "")).strip("0123456789,"):
            raise psycopg.ProgrammingError("a part of the password has been taken for the host or the port")
        ambient = {each.keyword.decode(): each.val.decode() for each in psycopg.pq.Conninfo.get_defaults() if each.val}
        deadlines = {name: value for name, value in _DEFAULTS.items() if name not in ambient}
        self._parameters: dict[str, Any] = {**deadlines, **given, "client_encoding": "utf8"}
        self.outage = Outage()
        settings = ambient | given
        name = settings.get("dbname") or settings.get("user") or getpass.getuser()
        self.public_url = f"postgresql://{settings.get('host', '')}:{settings.get('port', 5432)}/{name}"
        super().__init__(str(name), prefer_psycopg3=True)

    def _connect(self) -> "_Session":
        return _Session(self._parameters, self.outage)

    def _set_server_version(self, conn: object) -> None:
        """Does nothing: a session connects at its first statement, and no query depends on the version."""

    @property
    def _session(self) -> "_Session":
        return cast("_Session", self.connection())  # type: ignore[no-untyped-call]

    def begin(self, isolation_level: str | None = None) -> None:
        self._session.begin(isolation_level)

    def commit(self) -> None:
        self._session.commit()

    def rollback(self) -> None:
        self._session.rollback()


class _Connection(psycopg.Connection[Any]):
    """A connection that closes when the server stays silent. TCP's own limits miss a server or proxy that hangs."""

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        return super().wait(self._within_deadline(gen), *arguments, **options)

    def _within_deadline(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        heard = time.monotonic()
        try:
            wanted = next(exchange)
            while True:
                if ready := (yield wanted):
                    heard = time.monotonic()
                elif time.monotonic() - heard > LONGEST_SILENCE_SECONDS:
                    self.close()
                    raise psycopg.OperationalError(f"it was silent for {LONGEST_SILENCE_SECONDS:g} seconds")
                wanted = exchange.send(ready)
        except StopIteration as end:
            return end.value


_Statement = Callable[[psycopg.Cursor[Any]], object]


@dataclass
class _Transaction:
    """What is needed to replay an open transaction, or to learn whether it was committed."""

    isolation_level: str | None
    """The level of a transaction that only reads, or None for one that writes."""
    history: list[tuple[_Statement, psycopg.Cursor[Any]]] = field(default_factory=list)
    identity: Sequence[Any] | None = None
    is_open: bool = False
    """Whether it has been begun on the present connection."""
    commit_was_sent: bool = False
    has_failed: bool = False


class _Session:
    """One thread's connection, which is made again when it is lost."""

    def __init__(self, parameters: dict[str, Any], outage: Outage) -> None:
        self._parameters = parameters
        self._outage = outage
        self._connection: _Connection | None = None
        self._transaction: _Transaction | None = None

    def cursor(self) -> "_Cursor":
        return _Cursor(self)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
        if self._transaction:
            self._transaction.is_open = False

    def begin(self, isolation_level: str | None) -> None:
        self._transaction = _Transaction(isolation_level)

    def commit(self) -> None:
        transaction = self._transaction
        assert transaction is not None

        def send(connection: _Connection) -> None:
            if not (transaction.commit_was_sent and _was_committed(connection, transaction)):
                _open(connection, transaction)
                transaction.commit_was_sent = True
                connection.execute("COMMIT")

        if transaction.history or transaction.has_failed:
            self._persist(send)
        self._transaction = None

    def rollback(self) -> None:
        transaction, self._transaction = self._transaction, None
        if self._connection and transaction and transaction.is_open:
            try:
                self._connection.execute("ROLLBACK")
            except psycopg.Error:
                self.close()

    def run(self, statement: _Statement, only_reads: bool) -> psycopg.Cursor[Any]:
        """Runs a statement, and returns the cursor with its result.

        Outside a transaction, a write must be an update or delete that does no harm if it happens twice.
        """
        transaction, sendings = self._transaction, count()

        def send(connection: _Connection) -> psycopg.Cursor[Any]:
            cursor = connection.cursor()
            if transaction:
                _open(connection, transaction)
                statement(cursor)
                transaction.history.append((statement, cursor))
                return cursor
            if not only_reads:  # A connection that was cut while it was idle then leaves no doubt.
                connection.execute("")
            is_repeat = next(sendings)
            statement(cursor)
            if is_repeat and not only_reads and not cursor.rowcount:
                raise _in_doubt()
            return cursor

        cursor: psycopg.Cursor[Any] = self._persist(send)
        return cursor

    def _persist(self, send: Callable[[_Connection], Any]) -> Any:
        """Calls `send`, and again on a new connection if that one is lost: at once, then while patience lasts."""
        outage, transaction = self._outage, self._transaction
        if transaction and transaction.has_failed:
            raise psycopg.OperationalError("an earlier statement of the transaction has failed")
        is_repeat = False
        while True:
            try:
                # Prepared statements would not survive a pooler that gives each transaction another connection.
                self._connection = self._connection or _Connection.connect(
                    autocommit=True, prepare_threshold=None, **self._parameters
                )
                result = send(self._connection)
            except psycopg.Error as error:
                was_connected = self._connection is not None
                if is_lost := self._connection is None or self._connection.closed or _ends_connection(error):
                    self.close()
                    outage.began = outage.began or time.monotonic()
                is_patient = time.monotonic() < (outage.began or 0) + outage.patience
                if not (is_lost and (is_patient or (was_connected and not is_repeat))):
                    if transaction:
                        transaction.has_failed = True
                    raise
                time.sleep(_PAUSE_SECONDS if is_repeat else 0)
                is_repeat = True
            else:
                outage.began = None
                return result


class _Cursor:
    """The cursor that peewee gets. It stands for that of whichever connection has run its statement."""

    def __init__(self, session: _Session) -> None:
        self._session = session

    def execute(self, sql: str, values: Sequence[Any] | None = None) -> None:
        self._cursor = self._session.run(lambda cursor: cursor.execute(sql, values), sql.startswith("SELECT"))

    def executemany(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        rows = list(rows)
        self._cursor = self._session.run(lambda cursor: cursor.executemany(sql, rows), only_reads=False)

    def close(self) -> None:
        """Does nothing, since a replay needs the result."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__["_cursor"], name)


def _open(connection: _Connection, transaction: _Transaction) -> None:
    """Begins the transaction on this connection, unless that is done, and replays what it has run on an earlier one."""
    if transaction.is_open:
        return
    transaction.is_open, transaction.commit_was_sent = True, False
    if transaction.isolation_level:
        connection.execute(f"BEGIN ISOLATION LEVEL {transaction.isolation_level}; {_IDLE_LIMIT}")
    else:
        cursor = connection.execute(f"BEGIN; {_IDLE_LIMIT}; {_IDENTIFY}")
        while cursor.nextset():
            pass
        transaction.identity = cursor.fetchone()
    for statement, earlier in transaction.history:
        statement(cursor := connection.cursor())
        if _result_of(cursor) != _result_of(earlier):
            raise psycopg.OperationalError("the connection was cut in a transaction, and its data has changed since")


def _result_of(cursor: psycopg.Cursor[Any]) -> tuple[int, list[bytes | None]]:
    if (result := cursor.pgresult) is None:
        return cursor.rowcount, []
    cells = product(range(result.ntuples), range(result.nfields))
    return cursor.rowcount, [result.get_value(*cell) for cell in cells]


def _was_committed(connection: _Connection, transaction: _Transaction) -> bool:
    """Whether a commit whose answer was lost has happened. It waits until the server has ended the transaction."""
    if transaction.identity is None:
        return True
    deadline = time.monotonic() + LONGEST_SILENCE_SECONDS
    with suppress(psycopg.errors.InvalidParameterValue):  # The server has never heard of it.
        while time.monotonic() < deadline:
            [(status, is_same_server)] = connection.execute(_OUTCOME, transaction.identity).fetchall()
            if status == "aborted" or (status == "committed" and is_same_server):
                return bool(status == "committed")
            if not is_same_server:
                break
            time.sleep(_PAUSE_SECONDS)
    raise _in_doubt()


def _ends_connection(error: psycopg.Error) -> bool:
    return error.diag.severity_nonlocalized in ("FATAL", "PANIC")


def _in_doubt() -> psycopg.Error:
    return psycopg.OperationalError("the connection was cut during a write, which may or may not have happened")
