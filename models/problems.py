"""What a deployment's last scan found, under numbers by which a later request can say what to do about each."""

import json
from collections.abc import Sequence
from typing import TypeVar

from models.codec import decode, to_text
from models.repository import Repository
from models.tables import Problem

T = TypeVar("T")


class Problems(Repository):
    """The problems that the last scan of each deployment found, by number.

    A number is never given to another problem, so an answer to an old scan cannot act on the wrong instance.
    """

    def open(self, deployment: str, kind: type[T]) -> dict[int, T]:
        return {number: decode(json.loads(details), kind) for number, details in self._open(deployment)}

    def replace(self, deployment: str, problems: Sequence[object]) -> None:
        """Store a new scan's problems in place of the open ones. One that was open already keeps its number."""
        found = [to_text(problem) for problem in problems]
        with self._database.writing():
            known = {details: number for number, details in self._open(deployment)}
            self._database.put(
                Problem, [(n, deployment, text, False) for text, n in known.items() if text not in found]
            )
            self._database.append(Problem, [(deployment, text, True) for text in found if text not in known])

    def _open(self, deployment: str) -> list[tuple[int, str]]:
        query = Problem.select(Problem.id, Problem.details).where(Problem.deployment == deployment, Problem.is_open)
        return sorted(self._database.rows(query))
