"""Every attempt to deploy a manifest, with all that is needed to plan it again."""

import json
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import field
from typing import Any

from peewee import JOIN, fn

from models import tables
from models.codec import decode, from_text, to_text
from models.configs import Config
from models.encryption import UndecryptableError
from models.repository import SealedRepository
from planners.deployments.history import Revision, RevisionStatus, beyond_limit, in_force
from planners.digests import digest
from planners.domain.catalog import Stemcell
from planners.domain.desired import SharedLink
from planners.domain.proposals import Provenance
from planners.domain.request import Verb
from planners.frozen import frozen
from planners.variables.generation import StoredVariable

_COLUMNS = [column for column in tables.Revision._meta.sorted_fields if column.name not in ("sealed", "provenance")]


@frozen
class Pins:
    """What the names in one deployment's manifest stood for."""

    releases: Mapping[str, str]
    stemcells: Mapping[str, Stemcell]
    variables: Mapping[str, StoredVariable] = field(repr=False)
    links: Mapping[str, tuple[SharedLink, ...]] = field(repr=False)


@frozen
class Inputs:
    """Everything that a revision was planned from."""

    manifest: str = field(repr=False)
    """The manifest's text, with its ops files applied and its nested manifests inline."""
    given: Mapping[str, Any] = field(repr=False)
    configs: tuple[Config, ...]
    pins: Mapping[str, Pins]
    """The pins of the deployment and of each that is nested in it, by name."""
    parent: str | None = None
    """The deployment that it was nested in."""
    seed: str = ""
    """The plan's seed, by which a saved plan recognises its own attempt."""
    given_read: tuple[str, ...] = ()
    """The names in `given` that the manifest or a config mentions. The others make no difference."""
    credentials: frozenset[str] = frozenset()
    """The names in `given` that it used as credentials."""

    @property
    def given_used(self) -> dict[str, Any]:
        return {name: self.given[name] for name in self.given_read}


class Revisions(SealedRepository):
    """The stored revisions of every deployment."""

    def of(self, deployment: str) -> list[Revision]:
        """A deployment's revisions, the oldest first."""
        return self._selected(tables.Revision.deployment == deployment)

    def of_each(self) -> dict[str, list[Revision]]:
        """The revisions of every deployment that exists, by its name."""
        existing = tables.Deployment.select(tables.Deployment.name)
        return _by_deployment(self._selected(tables.Revision.deployment.in_(existing)))

    def recent_of_each(self) -> dict[str, list[Revision]]:
        """The revisions of every deployment that exists, from its last success on.

        They tell which is in force and what may be on its instances, at a cost that does not grow with its history.
        """
        table, earlier, deployment = tables.Revision, tables.Revision.alias(), tables.Deployment
        successes = earlier.select(earlier.number).where(
            earlier.deployment == deployment.name, earlier.status == RevisionStatus.SUCCEEDED.value
        )
        first = fn.COALESCE(successes.order_by(earlier.number.desc()).limit(1), 0)
        query = deployment.select(*_COLUMNS).join(table, JOIN.CROSS)  # This makes SQLite begin with the deployments.
        return _by_deployment(self._read(query.where(table.deployment == deployment.name, table.number >= first)))

    def _selected(self, condition: Any) -> list[Revision]:
        return self._read(tables.Revision.select(*_COLUMNS).where(condition))

    def _read(self, query: Any) -> list[Revision]:
        rows = self._database.rows(query.order_by(tables.Revision.number))
        return [
            Revision(name, number, verb, RevisionStatus(status), *more) for name, number, verb, status, *more in rows
        ]

    def in_force(self, deployment: str) -> Revision | None:
        return in_force(self.of(deployment))

    def inputs(self, revision: Revision) -> Inputs:
        table = tables.Revision
        query = table.select(table.sealed).where(
            table.deployment == revision.deployment, table.number == revision.number
        )
        [(sealed,)] = self._database.rows(query)
        return self._cipher.open(sealed, Inputs)

    def readable_inputs(self, revisions: Iterable[Revision]) -> dict[Revision, Inputs]:
        """The inputs of many revisions, less the damaged ones, in a query for each revision number."""
        table, found = tables.Revision, {}
        by_number: dict[int, dict[str, Revision]] = defaultdict(dict)
        for revision in revisions:
            by_number[revision.number][revision.deployment] = revision
        for number, named in by_number.items():
            wanted = table.number == number, self._database.among(table.deployment, named)
            for name, sealed in self._database.rows(table.select(table.deployment, table.sealed).where(*wanted)):
                with suppress(UndecryptableError):
                    found[named[name]] = self._cipher.open(sealed, Inputs)
        return found

    def digest_of(self, inputs: Inputs) -> str:
        """A digest of a revision's inputs. It depends on the state's key, so that it tells nothing of a secret."""
        plain = json.loads(to_text([inputs.manifest, inputs.pins, [c.text for c in inputs.configs], inputs.given_used]))
        return digest([self._cipher.digest_key.hex(), *plain])

    def begin(self, deployment: str, verb: str, task: int, inputs: Inputs) -> None:
        """Record a new attempt, and mark one that still reads as running as interrupted.

        Call it under the deployment's lock, which is why no other attempt can really be running.
        """
        self.end(deployment, RevisionStatus.INTERRUPTED)
        table = tables.Revision
        [(last,)] = self._database.rows(table.select(fn.MAX(table.number)).where(table.deployment == deployment))
        same, sealed = self.digest_of(inputs), self._cipher.seal(inputs)
        row = deployment, (last or 0) + 1, verb, RevisionStatus.RUNNING.value, time.time(), None, task, same, sealed
        self._database.put(table, [(*row, None)])

    def attribute(self, deployments: Collection[str], task: int, provenance: Provenance) -> None:
        """Says who is behind the attempts that a task has just begun."""
        table = tables.Revision
        begun = self._database.among(table.deployment, deployments), table.task == task, table.ended_at.is_null()
        self._database.change(table.update(provenance=to_text(provenance)).where(*begun))

    def origins(self, deployment: str) -> dict[int, tuple[str | None, Provenance]]:
        """The user whose task made each of a deployment's revisions, and its provenance, by its number."""
        table, task = tables.Revision, tables.Task
        query = table.select(table.number, task.user, table.provenance).join(
            task, JOIN.LEFT_OUTER, on=table.task == task.id
        )
        return {
            number: (user, decode(from_text(text), Provenance) if text else Provenance())
            for number, user, text in self._database.rows(query.where(table.deployment == deployment))
        }

    def end(self, deployment: str, status: RevisionStatus, task: int | None = None) -> None:
        """End the attempt that is running, if there is one and it is that `task`'s."""
        table = tables.Revision
        query = table.update(status=status.value, ended_at=time.time()).where(
            table.deployment == deployment, table.status == RevisionStatus.RUNNING.value
        )
        self._database.change(query.where(table.task == task) if task else query)

    def record_deletion(self, deployment: str, task: int) -> None:
        self.begin(deployment, Verb.DELETE.value, task, Inputs("", {}, (), {}))
        self.end(deployment, RevisionStatus.SUCCEEDED)

    def prune(self, deployment: str) -> None:
        self._database.remove(tables.Revision, [(deployment, old.number) for old in beyond_limit(self.of(deployment))])

    def of_deleted(self) -> list[str]:
        """The names of the deleted deployments that still have a history."""
        table, existing = tables.Revision, tables.Deployment.select(tables.Deployment.name)
        query = table.select(table.deployment).where(table.deployment.not_in(existing)).distinct()
        return sorted(name for (name,) in self._database.rows(query))

    def forget(self, deployments: Iterable[str]) -> None:
        """Drops the whole history of those of some deployments that are deleted."""
        names = set(deployments).intersection(self.of_deleted())
        self._database.change(tables.Revision.delete().where(tables.Revision.deployment.in_(names)))


def _by_deployment(revisions: Iterable[Revision]) -> dict[str, list[Revision]]:
    found = defaultdict(list)
    for revision in revisions:
        found[revision.deployment].append(revision)
    return found
