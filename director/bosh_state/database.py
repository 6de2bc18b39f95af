"""Reads the tables of a running PostgreSQL database, in one read-only transaction."""

import re
from collections import defaultdict

from director.bosh_state.schema import Table, wanted_columns
from models.database import Database
from planners.codes import Code
from planners.errors import DirectorError

_UNESCAPED = re.compile(r"\w+://[^@/]*[@/][^?]*@")
_COLUMNS = """
SELECT relname, attname FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
WHERE relkind = 'r' AND attnum > 0 AND NOT attisdropped AND relnamespace = current_schema()::regnamespace
ORDER BY relname, attnum
"""


def read_database(url: str) -> dict[str, Table]:
    """Returns the tables as they are at one moment. It takes no lock that BOSH would wait for."""
    if _UNESCAPED.match(url):  # A part of the password would be taken for the host or the name, and be shown.
        fix = "in the user and the password, write '@' as %40 and '/' as %2F"
        raise DirectorError(Code.BadUsage, "the URL of BOSH's database has an '@' or a '/' too many", fix)
    name = Database.postgres(url).name
    import psycopg
    from psycopg.sql import SQL, Identifier

    try:
        with psycopg.connect(url, client_encoding="UTF8", connect_timeout=30) as connection:
            connection.read_only, connection.isolation_level = True, psycopg.IsolationLevel.REPEATABLE_READ
            connection.execute("SET LOCAL DateStyle = ISO")
            present, tables = defaultdict(list), {}
            for table, column in connection.execute(_COLUMNS):
                present[table].append(column)
            for table in present:
                if columns := wanted_columns(table, present[table]):
                    query = SQL("COPY {} ({}) TO STDOUT").format(
                        Identifier(table), SQL(", ").join(map(Identifier, columns))
                    )
                    with connection.cursor().copy(query) as lines:
                        tables[table] = Table(columns, [str(line, "utf-8").removesuffix("\n") for line in lines])
            return tables
    except psycopg.Error as error:
        cause = f"BOSH's database {name} cannot be read: {str(error).strip().partition(chr(10))[0]}"
        raise DirectorError(
            Code.StateUnusable, cause, "check the URL, and that its user may read every table"
        ) from None
