"""Tells which version of each variable a deployment uses, by the names and ids that BOSH gives them."""

from collections.abc import Iterator
from typing import Any

from director.credentials.x509_reader import X509Reader
from director.workspace import Workspace
from models.revisions import Inputs
from models.store import Store
from planners.deployments.history import in_force
from planners.digests import digest
from planners.variables.pem import own_certificate
from planners.variables.pinned_records import pinned_parts
from planners.variables.pins import Version, version_of, versions_in


def deployed_versions(workspace: Workspace, deployment: str) -> dict[Version, Any]:
    """The variables of the revision in force, each with its stored value or its pin."""
    store = workspace.store
    revision = store.revisions.in_force(deployment)
    return _versions(store, workspace.settings().name, deployment, store.revisions.inputs(revision)) if revision else {}


def users_of(workspace: Workspace, variable: str) -> list[tuple[str, Version]]:
    """The deployments whose revision in force has a variable, each with its version. Damaged ones are left out."""
    store, director = workspace.store, workspace.settings().name
    with store.database.reading():
        read = store.revisions.readable_inputs(filter(None, map(in_force, store.revisions.recent_of_each().values())))
    return sorted(
        (revision.deployment, version)
        for revision, inputs in read.items()
        for version in _versions(store, director, revision.deployment, inputs)
        if version.name == variable
    )


def _versions(store: Store, director: str, deployment: str, inputs: Inputs) -> dict[Version, Any]:
    """Names the versions of a revision's variables.

    A value that the director keeps itself gets an id that changes when the value does, and tells nothing of it.
    """
    pins, prefix, key = inputs.pins.get(deployment), f"/{director}/{deployment}/", store.cipher.key.hex()
    found = {}
    for name, variable in sorted(pins.variables.items()) if pins else ():
        own = Version(name if name.startswith("/") else prefix + name, digest([key, name, variable.value])[:16])
        found[version_of(variable.value) or own] = variable.value
    return found


def versions_in_use(workspace: Workspace, deployment: str) -> list[Version]:
    """The deployed versions, and every other one of a config server that the deployment may still need."""
    workspace.store.deployments.record(deployment)
    others = pinned_versions(workspace.store, deployment) if workspace.variables.is_outside else ()
    return sorted({*deployed_versions(workspace, deployment), *others})


def pinned_versions(store: Store, deployment: str) -> set[Version]:
    """The versions that a deployment's instances run, with those of its last success and of each attempt since."""
    revisions, current = store.revisions.of(deployment), store.revisions.in_force(deployment)
    pinned = pinned_parts(store.deployments.get(deployment))
    for revision in revisions[revisions.index(current) :] if current else ():
        inputs = store.revisions.inputs(revision)
        if pins := inputs.pins.get(deployment):
            pinned += [inputs.given, *(variable.value for variable in pins.variables.values())]
    return versions_in(pinned)


def certificate_ends(workspace: Workspace, deployment: str) -> Iterator[tuple[Version, float]]:
    """Yields each deployed variable that is a certificate, with the time at which it expires. The soonest is first."""
    workspace.store.deployments.record(deployment)
    stored = deployed_versions(workspace, deployment)
    values = workspace.variables.reveal(list(stored.values()))
    ends = {}
    for version, certificate in zip(stored, map(own_certificate, values), strict=True):
        if certificate and (facts := X509Reader().read(certificate)):
            ends[version] = facts.not_after, not facts.is_ca
    yield from ((version, ends[version][0]) for version in sorted(ends, key=ends.__getitem__))
