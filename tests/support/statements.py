"""Counts the SQL that reaches the director's SQLite database. As a program it is `director`, with that count last."""

import sys
import threading
from contextlib import contextmanager
from unittest.mock import patch

from peewee import SqliteDatabase


@contextmanager
def recording_statements():
    """SQLite itself reports them: each row of a bulk write is one. A lease's renewals go by the clock, and are not."""
    statements = []
    connect = SqliteDatabase._connect

    def traced(database):
        connection = connect(database)
        if threading.current_thread().name != "heartbeat":
            connection.set_trace_callback(lambda text: statements.append(text[:80]))
        return connection

    with patch.object(SqliteDatabase, "_connect", traced):
        yield statements


if __name__ == "__main__":
    from director.cli import main

    with recording_statements() as recorded:
        try:
            main()
        finally:
            print(len(recorded), file=sys.stderr)
