"""Lists the certificates of the deployments and of the director itself."""

import threading
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from director.credentials.x509_reader import X509Reader
from director.pipeline.certificates import config_documents, deployed_certificates
from director.pipeline.configs import CPI
from director.workspace import Workspace
from planners.frozen import frozen
from planners.variables.certificates import ListedCertificate, list_certificates
from planners.variables.pem import pem_texts

_AUTHORITIES = {"director.ssl.ca": "server_ca", "nats.tls.ca": "agent_authority"}
"""The settings that hold the director's own CAs, by the names that BOSH reports them under."""


@frozen
class CertificateInfo:
    """A certificate that is in use."""

    deployment: str | None
    """None for one of the director's own."""
    name: str
    """A variable, a part of one, or the path in a document at which the certificate is written."""
    not_after: datetime
    ca: str | None
    """The variable that has issued it, if there is one."""
    common_name: str
    is_ca: bool

    @property
    def days_left(self) -> int:
        return (self.not_after - datetime.now(UTC)).days


def certificates(workspace: Workspace, deployment: str | None, expiring_days: float | None) -> list[CertificateInfo]:
    """Lists the certificates of a deployment and those nested in it, or else of all and of the director."""
    if deployment is not None:
        workspace.store.deployments.record(deployment)
    names = None if deployment is None else workspace.store.deployments.tree(deployment)
    listed = sorted(deployed_certificates(workspace, names).items())
    deployed = [info for name, found in listed for info in _described(name, found)]
    found = [*own_certificates(workspace), *deployed] if deployment is None else deployed
    if expiring_days is None:
        return found
    return [each for each in found if (each.not_after - datetime.now(UTC)) / timedelta(days=1) <= expiring_days]


def own_certificates(workspace: Workspace) -> list[CertificateInfo]:
    """Lists the director's CAs, and the certificates in its settings and CPI configs.

    Those that its CAs issue are left out, since they are made anew at each start or with each VM.
    """
    store, own = workspace.store, {}
    stored = store.settings()
    in_use = _AUTHORITIES | ({"nats.tls.bosh_ca": "bosh_nats_ca"} if store.bosh_agents.all() else {})
    for name, setting in in_use.items():
        if setting in stored:
            own[name] = "".join(text for _, text in pem_texts(store.cipher.open_plain(bytes.fromhex(stored[setting]))))
    own |= {".".join(path): text for path, text in pem_texts(store.settings_document())}
    configs = config_documents([config for config in store.configs.current() if config.type == CPI])
    return _described(None, list_certificates(own, configs, {}, X509Reader()))


class CertificateCache:
    """Lists all certificates again and again, and reads only the deployments that have changed in between."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._known: dict[str, tuple[str, list[CertificateInfo]]] = {}
        self._lock = threading.Lock()

    def certificates(self) -> list[CertificateInfo]:
        with self._lock:
            stamps, known = self._workspace.store.deployments.stamps(), self._known
            changed = [name for name, stamp in stamps.items() if name not in known or known[name][0] != stamp]
            read = deployed_certificates(self._workspace, changed if known else None) if changed else {}
            known = known | {name: (stamps[name], _described(name, read.get(name, ()))) for name in changed}
            self._known = {name: known[name] for name in sorted(stamps)}
        return self.last_read()

    def last_read(self) -> list[CertificateInfo]:
        """Lists them without looking for changes to the deployments."""
        return [*own_certificates(self._workspace), *(info for _, infos in self._known.values() for info in infos)]


def _described(deployment: str | None, listed: Iterable[ListedCertificate]) -> list[CertificateInfo]:
    return [
        CertificateInfo(
            deployment,
            each.name,
            datetime.fromtimestamp(each.facts.not_after, UTC),
            each.ca if deployment else None,
            each.facts.common_name,
            each.facts.is_ca,
        )
        for each in listed
    ]
