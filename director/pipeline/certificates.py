"""Reads the certificates of deployments from their revisions, and words what a plan has to say of them."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from director.credentials.store import VariableStore
from director.credentials.x509_reader import X509Reader
from director.pipeline.configs import CLOUD, RUNTIME
from director.pipeline.variables import values_of
from director.workspace import Workspace
from models.configs import Config
from models.revisions import Inputs
from models.variables import SHARED_SCOPE
from planners.deployments.history import in_force
from planners.deployments.interpolation import NESTED
from planners.documents import load
from planners.domain.plan import Plan, Source
from planners.domain.variable_changes import Values
from planners.variables.certificates import (
    ListedCertificate,
    declared_otherwise,
    expiry_warnings,
    left_behind,
    list_certificates,
    replaced_cas,
    stranding_warnings,
    used_values,
)
from planners.variables.pem import MARK
from planners.warning_codes import CodedWarning

Listings = dict[str, list[ListedCertificate]]


def deployed_certificates(workspace: Workspace, deployments: Collection[str] | None = None) -> Listings:
    """The certificates in the revision in force of some deployments, or of all. Damaged revisions are left out."""
    revisions = workspace.store.revisions
    histories = revisions.recent_of_each().values() if deployments is None else map(revisions.of, deployments)
    wanted = map(in_force, histories)
    store = workspace.variables
    shared = _shared_values(store)
    return {
        revision.deployment: _of_revision(store, revision.deployment, inputs, shared)
        for revision, inputs in revisions.readable_inputs(filter(None, wanted)).items()
    }


def certificate_warnings(
    workspace: Workspace, deployment: str, values: Values, source: Source, configs: Sequence[Config]
) -> list[CodedWarning]:
    """Warns of the certificates of a planned deployment that expire soon, and of those that it would strand."""
    x509, documents = X509Reader(), _documents(source.manifest, configs)
    variables = used_values(values, documents, source.variables)
    if not list_certificates(variables, documents, {}, x509):
        return []
    store = workspace.variables
    shared = _shared_values(store)
    planned = list_certificates(variables, documents, shared, x509)
    stranded = list(declared_otherwise(deployment, source.manifest, shared | variables, x509))
    if last := workspace.store.revisions.in_force(deployment):
        before = _of_revision(store, deployment, workspace.store.revisions.inputs(last), shared)
        replaced = replaced_cas(before, planned)
        is_shared = any(str(ca.variable).startswith("/") for ca in replaced)
        others = deployed_certificates(workspace) if is_shared else {}
        stranded += left_behind(deployment, replaced, others | {deployment: planned}, x509)
    expiring = expiry_warnings(deployment, planned, values.generated, time.time())
    return [*expiring, *stranding_warnings(deployment, stranded)]


def offline_warnings(plan: Plan) -> Iterator[CodedWarning]:
    """Warns of the certificates that are given to an offline plan, or written in its manifests, and expire soon."""
    for part in plan.root.walk():
        if source := part.source:
            documents = _documents(source.manifest, ())
            variables = used_values(Values({}, source.given), documents, source.variables)
            listed = list_certificates(variables, documents, {}, X509Reader())
            yield from expiry_warnings(part.deployment, listed, (), time.time())


def documents_of(inputs: Inputs) -> dict[str, Any]:
    """Those of a revision's documents that have a certificate, each under the prefix of its paths."""
    manifest = load(inputs.manifest, "manifest", is_stored=True) if MARK in inputs.manifest else {}
    return _documents(manifest, inputs.configs)


def config_documents(configs: Sequence[Config]) -> dict[str, Any]:
    return {f"{each.type}-config:{each.name}:": _parsed(each.text) for each in configs if MARK in each.text}


def _documents(manifest: Mapping[str, Any], configs: Sequence[Config]) -> dict[str, Any]:
    own = dict(manifest)
    if isinstance(nested := own.get(NESTED), list):  # Each nested manifest is listed with its own deployment.
        own[NESTED] = [{key: entry.get(key) for key in ("name", "vars")} for entry in nested if isinstance(entry, dict)]
    return {"": own, **config_documents([config for config in configs if config.type in (CLOUD, RUNTIME)])}


def _of_revision(
    store: VariableStore, deployment: str, inputs: Inputs, shared: Mapping[str, Any]
) -> list[ListedCertificate]:
    documents = documents_of(inputs)
    variables = used_values(_revealed_values(store, inputs, deployment), documents, inputs.given_read)
    return list_certificates(variables, documents, shared, X509Reader())


def _revealed_values(store: VariableStore, inputs: Inputs, deployment: str) -> Values:
    values = values_of(inputs, deployment)
    generated, given = store.reveal([values.generated, values.given], all_of_them=False)
    return Values(generated, given, values.credentials)


def _shared_values(store: VariableStore) -> dict[str, Any]:
    return {name: variable.value for name, variable in store.of(SHARED_SCOPE).items()}


@lru_cache(32)
def _parsed(config: str) -> Any:
    return load(config, "config", is_stored=True)
