"""TLS contexts from PEM text."""

import ssl
from dataclasses import dataclass, field

from director.system.memory_files import memory_file


@dataclass(frozen=True, slots=True)
class Credentials:
    """A CA, a certificate and its key, with the field names of `mbus.cert` in an agent's settings."""

    ca: str
    certificate: str
    private_key: str = field(repr=False)

    def client_context(self) -> ssl.SSLContext:
        return self._presented_by(trusting(self.ca))

    def server_context(self) -> ssl.SSLContext:
        return self._presented_by(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))

    def _presented_by(self, context: ssl.SSLContext) -> ssl.SSLContext:
        """Loads the certificate and key into a context. `ssl` reads only files, so they go through one in memory."""
        with memory_file((self.certificate + self.private_key).encode()) as file:
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        return context


def trusting(ca: str) -> ssl.SSLContext:
    """Returns a client context that accepts this CA and no other."""
    return ssl.create_default_context(cadata=ca)
