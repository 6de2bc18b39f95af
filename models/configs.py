"""Cloud, runtime and CPI configs. Every version is kept."""

import time
from dataclasses import dataclass, field

from peewee import fn

from models import tables
from models.database import Database
from models.sealing import Sealer


@dataclass(frozen=True)
class Config:
    type: str
    name: str
    text: str = field(repr=False)
    id: int | None = None
    """None for one that is not stored."""
    created_at: float = 0


class ConfigStore:
    def __init__(self, database: Database, sealer: Sealer) -> None:
        self._database = database
        self._sealer = sealer

    def current(self, type: str | None = None) -> list[Config]:
        """The latest version of each, by type and name."""
        table = tables.Config
        latest = table.select(fn.MAX(table.id)).group_by(table.type, table.name)
        rows = self._database.rows(table.select().where(table.id.in_(latest), table.sealed.is_null(False)))
        configs = (Config(kind, name, self._sealer.open_plain(sealed), id, at) for id, kind, name, at, sealed in rows)
        return sorted((c for c in configs if type in (None, c.type)), key=lambda config: (config.type, config.name))

    def get(self, type: str, name: str) -> Config | None:
        return next((config for config in self.current(type) if config.name == name), None)

    def put(self, type: str, name: str, text: str | None) -> Config | None:
        """Store a new version, unless it equals the latest. None deletes the config."""
        with self._database.writing():
            latest = self.get(type, name)
            if text != (latest and latest.text):
                sealed = None if text is None else self._sealer.seal(text)
                self._database.append(tables.Config, [(type, name, time.time(), sealed)])
            return self.get(type, name)
