"""What the classes that read and write the tables have in common."""

from models.database import Database
from models.encryption import Cipher


class Repository:
    """A repository reads and writes one kind of record in the database."""

    def __init__(self, database: Database) -> None:
        self._database = database


class SealedRepository(Repository):
    """A sealed repository encrypts its records, because they may hold secrets."""

    def __init__(self, database: Database, cipher: Cipher) -> None:
        super().__init__(database)
        self._cipher = cipher
