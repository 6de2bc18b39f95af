"""Cloud, runtime and CPI configs. Every version is kept, unless it is deleted by its id."""

import time
from dataclasses import field
from typing import Any

from peewee import fn

from models import tables
from models.repository import SealedRepository
from planners.frozen import frozen


@frozen
class Config:
    """One version of a named config."""

    type: str
    name: str
    text: str = field(repr=False)
    id: int | None = None
    """The version's id, or None if it is not stored."""
    created_at: float = 0
    team: str | None = None
    """The team that owns it, and to whose deployments alone it applies."""


class ConfigStore(SealedRepository):
    """The stored configs, with their earlier versions."""

    def current(self, type: str | None = None) -> list[Config]:
        """The latest version of each config, sorted by type and name."""
        table = tables.Config
        latest = table.select(fn.MAX(table.id)).group_by(table.type, table.name)
        configs = self._versions(table.id.in_(latest))
        return sorted((c for c in configs if type in (None, c.type)), key=lambda config: (config.type, config.name))

    def get(self, type: str, name: str) -> Config | None:
        return next((config for config in self.current(type) if config.name == name), None)

    def version(self, id: int) -> Config | None:
        return next(iter(self._versions(tables.Config.id == id, limit=1)), None) if 0 < id < 2**31 else None

    def history(self, type: str, name: str, limit: int) -> list[Config]:
        """The versions of one config, the newest first."""
        return self._versions(tables.Config.type == type, tables.Config.name == name, limit=limit)

    def put(self, type: str, name: str, text: str | None, team: str | None = None) -> Config | None:
        """Store a new version, unless it equals the latest. None deletes the config.

        Without a `team` it keeps that of the latest version.
        """
        with self._database.writing():
            latest = self.get(type, name)
            team = team or (latest.team if latest else None)
            if (text, team) != ((latest.text, latest.team) if latest else (None, team)):
                sealed = None if text is None else self._cipher.seal(text)
                self._database.append(tables.Config, [(type, name, time.time(), team, sealed)])
            return self.get(type, name)

    def remove_version(self, id: int) -> None:
        """Delete one version, so that the one before it may be the latest again.

        An empty row stays, or SQLite would give its id out again.
        """
        self._database.change(tables.Config.update(type="", name="", sealed=None).where(tables.Config.id == id))

    def _versions(self, *conditions: Any, limit: int | None = None) -> list[Config]:
        table = tables.Config
        query = table.select().where(table.sealed.is_null(False), *conditions).order_by(table.id.desc()).limit(limit)
        rows = self._database.rows(query)
        read = self._cipher.open_plain
        return [Config(kind, name, read(sealed), id, at, team) for id, kind, name, at, team, sealed in rows]
