"""Makes and checks what an agent presents to the blobstore: a signed URL, or its own dav password."""

import time
from typing import Any

from director.clouds.cpi.agent_users import AgentUser
from director.clouds.cpi.certificate_authority import CertificateAuthority
from director.system.host_port import Address


class BlobSigner:
    """Derives signed URLs and dav passwords from the director's signing key, and verifies them."""

    def __init__(self, authority: CertificateAuthority, address: Address) -> None:
        self._authority = authority
        self._endpoint = f"https://{address}"

    def signed_url(self, method: str, agent_id: str, blob_id: str, seconds: float) -> str:
        expires = str(int(time.time() + seconds))
        signature = self._authority.sign("url", method, agent_id, blob_id, expires)
        return f"{self._endpoint}/signed/{agent_id}/{blob_id}?e={expires}&st={signature}"

    def is_signed(self, method: str, agent_id: str, blob_id: str, expires: str, signature: str) -> bool:
        is_ours = self._authority.has_signed(signature, "url", method, agent_id, blob_id, expires)
        return is_ours and time.time() <= int(expires)

    def blobstore(self, user: AgentUser) -> dict[str, Any]:
        """An entry for `blobstores` in an agent's settings. Its CA is trusted for signed URLs too."""
        options = {
            "endpoint": self._endpoint,
            "user": user.name,
            "password": self._authority.sign("dav", user.name),
            "tls": {"cert": {"ca": self._authority.ca_pem}},
        }
        return {"provider": "dav", "options": options}

    def is_password(self, name: str, password: str) -> bool:
        return self._authority.has_signed(password, "dav", name)
