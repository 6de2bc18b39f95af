"""Finds out why deployments are behind.

Comparing a revision with what is stored today is quick, and shows what may matter. Only if something may is the
deployment planned, which shows what does.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from director.clouds.stemcells import available_stemcells
from director.operations.estate.behind_cache import PlannedReasons, ReasonCache
from director.pipeline.configs import config_digests, configs_in_force
from director.workspace import Workspace
from models.revisions import Inputs
from models.tasks import TaskState
from models.variables import ROTATIONS_SCOPE, SHARED_SCOPE, scope_of
from planners.deployments.behind import (
    Cause,
    Reason,
    Suspects,
    failed_attempt,
    failed_resizes,
    release_successors,
    stemcell_successors,
)
from planners.deployments.history import Revision, RevisionStatus, in_force
from planners.digests import digest
from planners.domain.catalog import Stemcell
from planners.domain.desired import SharedLink
from planners.domain.request import Verb
from planners.variables.generation import StoredVariable

_ERROR_SECONDS = 300
"""How long a plan's error is believed. Its cause may lie outside the state, such as a config server that is down."""
_WITHOUT_MANIFEST = Reason(Cause.FAILED, "it has no manifest, since BOSH never finished deploying it")
_DAMAGED = Reason(Cause.DAMAGED, "its records are damaged")


class _Record(NamedTuple):
    """What matters here of a deployment's record."""

    stamp: str
    links: str
    is_deleting: bool
    resizes: tuple[Reason, ...]


class _Basis(NamedTuple):
    """What a revision was planned with, the deployments nested in it included."""

    version: object
    configs: Mapping[tuple[str, str], str]
    stemcells: frozenset[Stemcell]
    releases: frozenset[tuple[str, str]]
    links: frozenset[tuple[str, str]]
    """Each provider outside its tree, with a digest of the links that were read from it."""
    has_floating_versions: bool
    has_other_variables: bool


class _Today:
    """What is stored now, read once for all deployments."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        store = workspace.store
        self.stamps, self.roots = store.deployments.stamps(), store.deployments.roots()
        self.trees: dict[str, list[str]] = defaultdict(list)
        for name, root in sorted(self.roots.items()):
            self.trees[root].append(name)
        self.revisions = store.revisions.recent_of_each()
        self.locked = {holder.name for holder in store.locks.held()}
        self.variables = store.variables.stamps()
        self.settings = store.settings_stamp()
        updates = store.events.recent(1, object_type="settings").values() if self.settings else ()
        self.settings_changed_at = max((event.time for event in updates), default=0)
        self.stemcells = [each.stemcell for each in available_stemcells(workspace)]
        self.releases: dict[str, list[str]] = defaultdict(list)
        for release in store.artifacts.release_versions():
            self.releases[release.name].append(release.version)
        self.uploads = digest([[str(each) for each in self.stemcells], self.releases])
        self._teams = store.teams.of_deployments()
        self._configs: dict[tuple[str, ...], Mapping[tuple[str, str], str]] = {}

    def configs_of(self, root: str) -> Mapping[tuple[str, str], str]:
        teams = self._teams.get(root, ())
        if teams not in self._configs:
            self._configs[teams] = config_digests(configs_in_force(self._workspace, teams=teams))
        return self._configs[teams]

    def variables_of(self, root: str) -> list[str | None]:
        return [self.variables.get(scope) for scope in (SHARED_SCOPE, ROTATIONS_SCOPE, *self.trees[root])]


class Backlog:
    """Says again and again why deployments are behind, and works out anew only what has changed in between."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._records: dict[str, _Record] = {}
        self._bases: dict[str, _Basis] = {}
        self._cache = ReasonCache(workspace.path)

    def reasons(self, names: Collection[str]) -> dict[str, tuple[Reason, ...]]:
        with self._workspace.store.database.reading():
            today = _Today(self._workspace)
            roots = {today.roots[name] for name in names if name in today.roots}
            current = {root: last for root in roots if (last := in_force(today.revisions.get(root, ())))}
            self._read_bases(current, today)
            self._read_records(roots, today)
        found: dict[str, list[Reason]] = defaultdict(list)
        for root in roots:
            for name in today.trees[root]:
                found[name] += self._troubles(name, today, is_readable=root not in current or root in self._bases)
            if root in current and root in self._bases and self._is_whole(root, today):
                for name, reasons in self._planned(current[root], today).items():
                    is_explained = any(reason.cause is Cause.FAILED for reason in found[name])
                    found[name] += (each for each in reasons if not (is_explained and each.cause is Cause.PENDING))
        self._cache.save(today.stamps)
        return {name: tuple(found[name]) for name in names}

    def _read_bases(self, current: Mapping[str, Revision], today: _Today) -> None:
        store = self._workspace.store
        versions = {root: (revision, today.variables_of(root)) for root, revision in current.items()}
        known = self._bases.items()
        self._bases = {r: b for r, b in known if r in today.stamps and versions.get(r, b.version) == b.version}
        if unknown := [revision for root, revision in current.items() if root not in self._bases]:
            scopes = [name for name, root in today.roots.items() if root in current and root not in self._bases]
            variables = store.variables.readable([SHARED_SCOPE, *scopes])
            for revision, inputs in store.revisions.readable_inputs(unknown).items():
                self._bases[revision.deployment] = _basis_of(inputs, versions[revision.deployment], variables)

    def _read_records(self, roots: Collection[str], today: _Today) -> None:
        wanted = {name for name, root in today.roots.items() if root in roots}
        for basis in self._bases.values():
            wanted.update(provider for provider, _ in basis.links if provider in today.stamps)
        self._records = {name: each for name, each in self._records.items() if each.stamp == today.stamps.get(name)}
        if unknown := wanted - self._records.keys():
            for name, record in self._workspace.store.deployments.readable_records(unknown).items():
                links, resizes = _digest_of(record.shared_links), failed_resizes(record.sizes)
                self._records[name] = _Record(today.stamps[name], links, record.deleting, resizes)

    def _is_whole(self, root: str, today: _Today) -> bool:
        return all(name in self._records for name in today.trees[root]) and not self._records[root].is_deleting

    def _troubles(self, name: str, today: _Today, is_readable: bool) -> list[Reason]:
        """What has gone wrong with a deployment, unless a task is at work on it."""
        if not (is_readable and name in self._records):
            return [_DAMAGED]
        if today.roots[name] in today.locked:
            return []
        if not (revisions := today.revisions.get(name)):
            return [_WITHOUT_MANIFEST]
        reason = failure_of(self._workspace, revisions[-1], self._records[name].is_deleting)
        return [*([reason] if reason else []), *self._records[name].resizes]

    def _planned(self, revision: Revision, today: _Today) -> Mapping[str, Sequence[Reason]]:
        """The reasons of a deployment and of those nested in it that only a plan can tell."""
        root = revision.deployment
        basis, configs = self._bases[root], today.configs_of(root)
        links = {name: self._records[name].links if name in self._records else "" for name, _ in basis.links}
        changed = (key for key in sorted({*configs, *basis.configs}) if configs.get(key) != basis.configs.get(key))
        suspects = Suspects(
            configs={key: key in configs for key in changed},
            providers={name: name in today.stamps for name, had in sorted(basis.links) if links[name] != had},
            settings=today.settings_changed_at > revision.created_at,
        )
        successors = sorted(stemcell_successors(basis.stemcells, today.stemcells, basis.has_floating_versions))
        if basis.has_floating_versions:
            successors = sorted([*successors, *release_successors(basis.releases, today.releases)])
        if suspects == Suspects() and not (successors or basis.has_other_variables):
            return {}
        known, now = self._cache.get(root), time.time()
        if root in today.locked:  # A plan that is made in the middle of a task says nothing.
            return known.reasons if known and known.revision == revision.number else {}
        stamps = [today.stamps[name] for name in today.trees[root]]
        versions = [revision.number, stamps, today.variables_of(root), today.settings]
        key = digest([versions, sorted(configs.items()), links, successors])
        error_key = key + today.uploads  # What a failed plan lacked may be any upload.
        if not (known and (known.key == key or (known.key == error_key and now < known.made_at + _ERROR_SECONDS))):
            from director.operations.estate.behind_plans import explain

            reasons = explain(self._workspace, revision, suspects)
            has_failed = any(reason.cause is Cause.UNPLANNABLE for reason in reasons.get(root, ()))
            known = PlannedReasons(error_key if has_failed else key, revision.number, now, reasons)
            self._cache.put(root, known, today.stamps)
        return known.reasons


def failure_of(workspace: Workspace, last: Revision, is_deleting: bool = False) -> Reason | None:
    """Says how a deployment's last attempt went wrong, if it did. An automatic rollback does not make up for it."""
    has_returned = last.verb == Verb.ROLLBACK and last.status is RevisionStatus.SUCCEEDED
    return failed_attempt(
        last, is_deleting, has_returned and workspace.store.tasks.get(last.task).state is TaskState.ERROR
    )


def _basis_of(inputs: Inputs, version: object, stored: Mapping[str, Mapping[str, StoredVariable]]) -> _Basis:
    stemcells, releases, links = set[Stemcell](), set[tuple[str, str]](), set[tuple[str, str]]()
    has_other_variables = False
    for deployment, pins in inputs.pins.items():
        stemcells.update(pins.stemcells.values())
        releases.update(pins.releases.items())
        links.update((name, _digest_of(shared)) for name, shared in pins.links.items() if name not in inputs.pins)
        for name, had in pins.variables.items():
            now = stored.get(scope_of(name, deployment), {}).get(name)
            has_other_variables |= now is None or now.value != had.value
    texts = inputs.manifest, repr(inputs.given_used), *(config.text for config in inputs.configs)
    floats = any("latest" in text for text in texts)
    configs = config_digests(inputs.configs)
    return _Basis(
        version, configs, frozenset(stemcells), frozenset(releases), frozenset(links), floats, has_other_variables
    )


def _digest_of(links: Sequence[SharedLink]) -> str:
    return digest([vars(link) for link in links])
