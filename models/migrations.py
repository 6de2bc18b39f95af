"""The version of the database's format, and the steps from each version to the next."""

import json
from collections.abc import Callable, Mapping, Sequence

from peewee import SchemaManager, Table
from playhouse.migrate import PostgresqlMigrator, SchemaMigrator, SqliteMigrator

from models.database import Database
from models.encryption import Cipher
from models.tables import TABLES, Setting
from planners.codes import Code
from planners.errors import DirectorError

Migration = Callable[[Database, SchemaMigrator, Cipher], None]
"""One step. It reads encrypted columns with `Cipher.open_plain`, since the dataclasses are those of the newest format.

It leaves the stamps of deployments as they are, so that saved plans still apply.
"""


def _to_format_2(database: Database, migrator: SchemaMigrator, cipher: Cipher) -> None:
    """Gives each instance `has_unconfirmed_disk`. The new fields of stored dataclasses have defaults."""
    table = Table("instance")
    for instance_id, details in database.rows(table.select(table.c.id, table.c.details)):
        extended = json.dumps(json.loads(details) | {"has_unconfirmed_disk": False})
        database.change(table.update({table.c.details: extended}).where(table.c.id == instance_id))


MIGRATIONS: Sequence[Migration] = (_to_format_2,)
"""The first takes format 1 to format 2, and so on. A released one never changes."""


def current_format() -> int:
    return len(MIGRATIONS) + 1


def read_settings(database: Database) -> dict[str, str]:
    """Empty for a database that has no tables yet."""
    with database.translating_errors():
        exists = database.engine.table_exists("setting")
    return dict(database.rows(Setting.select())) if exists else {}


def create(database: Database, settings: Mapping[str, str]) -> None:
    """Make the tables, unless another process just has."""
    with database.writing():
        database.lock_writers()
        if not read_settings(database):
            for table in TABLES:
                SchemaManager(table, database.engine).create_all(safe=False)
            database.put(Setting, [*settings.items(), ("format", str(current_format()))])


def refuse_newer(found: int, what: str) -> None:
    if found > current_format():
        raise DirectorError(
            Code.StateTooNew,
            f"{what} has format {found}, and this version of director reads formats up to {current_format()}",
            "upgrade director; nothing was changed",
        )


def upgrade(database: Database, cipher: Cipher) -> None:
    """Run the steps that the database lacks, all in one transaction."""
    with database.writing():
        database.lock_writers()
        found = int(read_settings(database)["format"])
        migrator = PostgresqlMigrator if database.is_postgres else SqliteMigrator
        for migration in MIGRATIONS[found - 1 :]:
            migration(database, migrator(database.engine), cipher)
        database.put(Setting, [("format", str(current_format()))])
