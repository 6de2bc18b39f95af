"""The CA and the signing key with which the agents and the director authenticate each other."""

import hmac
import os
from typing import Self

from director.credentials.certificates import Identity, Subject, issue, make_ca
from director.system.tls import Credentials
from models.store import Store

_SETTING, BOSH_CA = "agent_authority", "bosh_nats_ca"
_DAYS = 20 * 365
"""Certificates last long, since an expiry would cut off healthy VMs. `AgentUsers` is what ends an agent's access."""
_SERVER_NAME = "default.nats.bosh-internal"
"""The common name of server certificates. BOSH's agent insists on this form."""


class CertificateAuthority:
    """Issues the TLS certificates for agents, NATS and the blobstore, and signs blob URLs and passwords."""

    def __init__(self, ca: Identity, signing_key: bytes, bosh_ca: Identity | None = None) -> None:
        self.ca_pem = ca.certificate_pem
        self.bosh_ca = bosh_ca
        """The NATS CA of the BOSH director that was imported, which is all that its agents trust."""
        self._ca = ca
        self._signing_key = signing_key

    @classmethod
    def of(cls, store: Store) -> Self:
        """Loads the director's authority, which is generated on first use.

        It is stored in the database, so every machine and every backup has the same one.
        """
        if _SETTING not in store.settings():
            ca = make_ca(Subject(f"agents of director {store.settings()['uuid']}"), days=_DAYS)
            made = {"certificate": ca.certificate_pem, "private_key": ca.private_key_pem, "key": os.urandom(32).hex()}
            store.settle_setting(_SETTING, store.cipher.seal(made).hex())
        settings = store.settings()
        own, bosh = (
            name in settings and store.cipher.open_plain(bytes.fromhex(settings[name])) for name in (_SETTING, BOSH_CA)
        )
        assert own
        ca = Identity.from_pem(own["certificate"], own["private_key"])
        return cls(ca, bytes.fromhex(own["key"]), Identity.from_pem(**bosh) if bosh else None)

    def for_client(self, user: str) -> Credentials:
        """Issues a client certificate. nats-server takes its alternative name as the user's name."""
        return self._issue(user, user, "client_auth", self._ca, trusts_bosh=True)

    def for_server(self, host: str, for_bosh_agents: bool = False) -> Credentials:
        """Issues a server certificate. For BOSH's agents it comes from BOSH's CA, and takes their certificates too."""
        issuer = self.bosh_ca if for_bosh_agents and self.bosh_ca else self._ca
        return self._issue(_SERVER_NAME, host, "server_auth", issuer, trusts_bosh=for_bosh_agents)

    def sign(self, *parts: str) -> str:
        return hmac.new(self._signing_key, ascii(parts).encode(), "sha256").hexdigest()

    def has_signed(self, signature: str, *parts: str) -> bool:
        return signature.isascii() and hmac.compare_digest(signature, self.sign(*parts))

    def _issue(self, common_name: str, name: str, usage: str, issuer: Identity, trusts_bosh: bool) -> Credentials:
        made = issue(Subject(common_name), issuer, alternative_names=[name], extended_key_usage=[usage], days=_DAYS)
        trusted = self.ca_pem + (self.bosh_ca.certificate_pem if trusts_bosh and self.bosh_ca else "")
        return Credentials(trusted, made.certificate_pem, made.private_key_pem)


def keep_bosh_ca(store: Store, ca: Identity) -> None:
    store.put_setting(
        BOSH_CA, store.cipher.seal({"certificate": ca.certificate_pem, "private_key": ca.private_key_pem}).hex()
    )
