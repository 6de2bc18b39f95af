"""Remembers what planning has shown of each deployment: in memory, and if that took long in a file too."""

import json
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from models.files import write_private
from planners.deployments.behind import Cause, Reason

FILE = "cache/behind.json"
_WORTH_KEEPING_SECONDS = 1


class PlannedReasons(NamedTuple):
    """The reasons that planning a revision has given, for its deployment and those nested in it."""

    key: str
    """A digest of all that the plan depended on."""
    revision: int
    made_at: float
    reasons: Mapping[str, Sequence[Reason]]


class ReasonCache:
    """The last reasons of each outermost deployment. A file that cannot be read or written only costs time."""

    def __init__(self, state: Path) -> None:
        self._path = state / FILE
        self._unsaved_seconds = 0.0
        self._has_file = False

    def get(self, root: str) -> PlannedReasons | None:
        return self._by_root.get(root)

    def put(self, root: str, planned: PlannedReasons, existing: Collection[str]) -> None:
        """Takes reasons that have just been made. It saves as it goes, so a run that is cut short is not in vain."""
        self._by_root[root] = planned
        self._unsaved_seconds += time.time() - planned.made_at
        if self._unsaved_seconds > _WORTH_KEEPING_SECONDS:
            self._has_file = True
            self.save(existing)

    def save(self, existing: Collection[str]) -> None:
        """Brings the file up to date, if there is one."""
        if self._has_file and self._unsaved_seconds:
            kept = {root: planned for root, planned in self._by_root.items() if root in existing}
            with suppress(OSError, ImportError):
                self._path.parent.mkdir(mode=0o700, exist_ok=True)
                write_private(self._path, json.dumps([_version(), kept], default=lambda each: [each.cause, each.text]))
            self._unsaved_seconds = 0

    @cached_property
    def _by_root(self) -> dict[str, PlannedReasons]:
        with suppress(OSError, ImportError, ValueError, TypeError, AttributeError):
            writer, rows = json.loads(self._path.read_bytes())
            stored = {root: _read(*row) for root, row in rows.items()} if writer == _version() else {}
            self._has_file = True
            return stored
        return {}


def _version() -> str:
    """The director's version. Another may plan otherwise, so its reasons do not count."""
    from importlib.metadata import version

    return version("deploy-director")


def _read(key: str, revision: int, made_at: float, reasons: Mapping[str, Any]) -> PlannedReasons:
    def reasons_of(pairs: Any) -> list[Reason]:
        return [Reason(Cause(cause), str(text)) for cause, text in pairs]

    return PlannedReasons(key, revision, float(made_at), {name: reasons_of(pairs) for name, pairs in reasons.items()})
