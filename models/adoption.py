"""Writes the rows that only the import of a BOSH director makes, since they keep BOSH's own numbers."""

from collections.abc import Sequence

from models import tables
from models.configs import Config
from models.store import Store


def put_configs(store: Store, configs: Sequence[Config], last_id: int) -> None:
    """Stores versions of configs under their ids. An empty row keeps `last_id` from being given out again."""
    rows = [(c.id, c.type, c.name, c.created_at, c.team, store.cipher.seal(c.text)) for c in configs]
    is_unused = last_id > max((config.id or 0 for config in configs), default=0)
    store.database.put(tables.Config, [*rows, *[(last_id, "", "", 0, None, None)] * is_unused])
