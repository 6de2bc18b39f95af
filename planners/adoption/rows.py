"""The rows of a BOSH director's database, with lookups by column."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

Row = Mapping[str, Any]
"""A row by BOSH's column names. JSON is parsed, a time is in seconds, and NULL is None."""


class BoshRows:
    """BOSH's tables at one moment. Rows that have ids are in the order of those."""

    def __init__(self, tables: Mapping[str, Sequence[Row]]) -> None:
        self._tables = {name: sorted(rows, key=lambda row: row.get("id", 0)) for name, rows in tables.items()}
        self._indexes: dict[tuple[str, str], dict[Any, list[Row]]] = {}

    def __getitem__(self, table: str) -> Sequence[Row]:
        return self._tables.get(table, ())

    def where(self, table: str, column: str, value: object) -> Sequence[Row]:
        if (table, column) not in self._indexes:
            index = self._indexes[table, column] = defaultdict(list)
            for row in self[table]:
                index[row[column]].append(row)
        return self._indexes[table, column].get(value, ())

    def find(self, table: str, row_id: int | None) -> Row | None:
        return next(iter(self.where(table, "id", row_id)), None)

    def get(self, table: str, row_id: int) -> Row:
        """Returns the row that a foreign key names."""
        return self.where(table, "id", row_id)[0]

    def joined(self, join_table: str, column: str, value: int, table: str) -> list[Row]:
        """Returns the rows of `table` that a join table has for one owner."""
        key = f"{table.removesuffix('s')}_id"
        return [self.get(table, row[key]) for row in self.where(join_table, column, value)]

    def last_id(self, table: str) -> int:
        return int(self[table][-1]["id"]) if self[table] else 0

    def attribute(self, name: str) -> str | None:
        """Returns one of the director's own attributes, such as its `uuid`."""
        return next((row["value"] for row in self.where("director_attributes", "name", name)), None)
