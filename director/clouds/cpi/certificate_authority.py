"""The CA and the signing key with which the agents and the director authenticate each other."""

import hmac
import os
from typing import Self

from director.credentials.certificates import Identity, Subject, issue, make_ca
from director.system.tls import Credentials
from models.store import Store

_SETTING = "agent_authority"
_DAYS = 20 * 365
"""Certificates last long, since an expiry would cut off healthy VMs. `AgentUsers` is what ends an agent's access."""
_SERVER_NAME = "default.nats.bosh-internal"
"""The common name of server certificates. BOSH's agent insists on this form."""


class Authority:
    """Issues the TLS certificates for agents, NATS and the blobstore, and signs blob URLs and passwords."""

    def __init__(self, ca: Identity, signing_key: bytes) -> None:
        self.ca_pem = ca.certificate_pem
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
        kept = store.cipher.open_plain(bytes.fromhex(store.settings()[_SETTING]))
        return cls(Identity.from_pem(kept["certificate"], kept["private_key"]), bytes.fromhex(kept["key"]))

    def for_client(self, user: str) -> Credentials:
        """Issues a client certificate. nats-server takes its alternative name as the user's name."""
        return self._issue(user, user, "client_auth")

    def for_server(self, host: str) -> Credentials:
        return self._issue(_SERVER_NAME, host, "server_auth")

    def sign(self, *parts: str) -> str:
        return hmac.new(self._signing_key, ascii(parts).encode(), "sha256").hexdigest()

    def has_signed(self, signature: str, *parts: str) -> bool:
        return signature.isascii() and hmac.compare_digest(signature, self.sign(*parts))

    def _issue(self, common_name: str, name: str, usage: str) -> Credentials:
        made = issue(Subject(common_name), self._ca, alternative_names=[name], extended_key_usage=[usage], days=_DAYS)
        return Credentials(self.ca_pem, made.certificate_pem, made.private_key_pem)
