"""The signed URL of a wait condition. It has no expiry and no nonce, so it is the same in every plan."""

import hmac
import shlex
from urllib.parse import quote

from director.workspace import Workspace

KEY_REPLACED_AT = "key_replaced_at "
"""The start of the settings that say when each of the state's keys was replaced, by its number."""


def is_signed(workspace: Workspace, deployment: str, condition: str, given: str) -> bool:
    """Whether a URL's signature is right. A replaced key counts until the deployment's jobs have got new URLs."""
    store = workspace.store
    replaced_at = store.settings(KEY_REPLACED_AT)
    store.cipher.catch_up()
    for number, key in enumerate(store.cipher.keys):
        if hmac.compare_digest(given.encode(), _signature(key, deployment, condition).encode()):
            ended = float(replaced_at.get(f"{KEY_REPLACED_AT}{number}", "inf"))
            revision = store.revisions.in_force(deployment) if replaced_at else None
            return revision is None or revision.created_at < ended
    return False


def _signature(key: bytes, deployment: str, condition: str) -> str:
    subject = "\0".join(["wait condition", deployment, condition])
    return hmac.digest(key, subject.encode(), "sha256").hex()


def wait_handle(workspace: Workspace, deployment: str, condition: str) -> dict[str, str]:
    workspace.store.cipher.catch_up()
    signature = _signature(workspace.store.cipher.key, deployment, condition)
    return handle_of(workspace.signal_address, deployment, condition, signature)


def handle_of(address: str, deployment: str, condition: str, signature: str) -> dict[str, str]:
    url = f"http://{address}/signals/{quote(deployment, safe='')}/{quote(condition, safe='')}?signature={signature}"
    return {
        "url": url,
        "curl_cli": shlex.join(["curl", "-sS", "-X", "POST", "-H", "Content-Type: application/json", url]),
    }
