"""The attempts to deploy a deployment, and how two of them differ."""

from dataclasses import replace
from typing import Any

from director.workspace import Workspace
from models.revisions import Inputs
from models.tasks import RUNNING
from planners.deployments.history import Revision, RevisionStatus, no_such_revision
from planners.digests import as_json
from planners.documents import load
from planners.domain.proposals import Provenance
from planners.frozen import frozen
from planners.views.comparison import Difference, compare

_SECRET_FACETS = ("variables:", "variables given:")


@frozen
class HistoryEntry(Revision):
    """A revision, with who was behind it and why."""

    user: str | None
    """Who deployed or applied it."""
    message: str
    proposal: int | None
    proposed_by: str | None
    approved_by: tuple[str, ...]


def history(workspace: Workspace, deployment: str) -> list[HistoryEntry]:
    """Lists every attempt to deploy a deployment, the oldest first. A deleted deployment keeps its history."""
    store = workspace.store
    revisions = store.revisions.of(deployment)
    if not revisions:
        store.deployments.record(deployment)
    origins, entries = store.revisions.origins(deployment), []
    for revision in revisions:
        user, provenance = origins.get(revision.number, (None, Provenance()))
        entry = HistoryEntry(**vars(revision), user=user, **vars(provenance))
        is_dead = entry.status is RevisionStatus.RUNNING and store.tasks.get(entry.task).state not in RUNNING
        entries.append(replace(entry, status=RevisionStatus.INTERRUPTED) if is_dead else entry)
    return entries


def diff_revisions(workspace: Workspace, deployment: str, old: int, new: int, redact: bool) -> list[Difference]:
    """Compares two revisions: their manifests, configs, releases, stemcells and variables."""
    revisions = {revision.number: revision for revision in history(workspace, deployment)}
    for number in (old, new):
        if number not in revisions:
            raise no_such_revision(deployment, f"revision {number}")
    before, after = (_facets(workspace.store.revisions.inputs(revisions[number])) for number in (old, new))
    differences: list[Difference] = []
    for facet in {**before, **after}:
        hides = redact and not facet.endswith("used:")  # A version is no secret, whatever its release is called.
        differences += compare(before.get(facet, {}), after.get(facet, {}), hides, facet, facet in _SECRET_FACETS)
    return differences


def _facets(inputs: Inputs) -> dict[str, Any]:
    """Returns the parts of a revision to compare, each under the label that precedes its differences."""
    pins = inputs.pins
    facets = {
        "": load(inputs.manifest, "manifest") or {},
        **{f"{config.type} config {config.name!r}:": load(config.text, config.name) for config in inputs.configs},
        "releases used:": {name: pinned.releases for name, pinned in pins.items()},
        "stemcells used:": {name: {a: str(s) for a, s in pinned.stemcells.items()} for name, pinned in pins.items()},
        "variables:": {name: {n: v.value for n, v in pinned.variables.items()} for name, pinned in pins.items()},
        "variables given:": inputs.given_used,
    }
    return dict(as_json(facets))
