"""The signed URLs of wait conditions and scaling policies. They have no expiry and no nonce, so plans can hold them."""

import hmac
import shlex
from collections.abc import Sequence
from urllib.parse import quote

from director.workspace import Workspace

SIGNALS, SCALING = "signals", "scaling"
"""The first part of a URL's path. The second is a deployment."""
_SUBJECTS = {SIGNALS: "wait condition", SCALING: "scaling policy"}
KEY_REPLACED_AT = "key_replaced_at "
"""The start of the settings that say when each of the state's keys was replaced, by its number."""


def is_signed(workspace: Workspace, path: Sequence[str], given: str) -> bool:
    """Whether a URL's signature is right. A replaced key counts until the deployment's jobs have got new URLs."""
    store = workspace.store
    replaced_at = store.settings(KEY_REPLACED_AT)
    store.cipher.catch_up()
    for number, key in enumerate(store.cipher.keys):
        if hmac.compare_digest(given.encode(), _signature(key, path).encode()):
            ended = float(replaced_at.get(f"{KEY_REPLACED_AT}{number}", "inf"))
            revision = store.revisions.in_force(path[1]) if replaced_at else None
            return revision is None or revision.created_at < ended
    return False


def _signature(key: bytes, path: Sequence[str]) -> str:
    subject = "\0".join([_SUBJECTS[path[0]], *path[1:]])
    return hmac.digest(key, subject.encode(), "sha256").hex()


def _sign(workspace: Workspace, *path: str) -> str:
    workspace.store.cipher.catch_up()
    return _signature(workspace.store.cipher.key, path)


def _url(address: str, path: Sequence[str], signature: str) -> str:
    return f"http://{address}/{'/'.join(quote(part, safe='') for part in path)}?signature={signature}"


def policy_url(workspace: Workspace, deployment: str, group: str, policy: str) -> str:
    path = SCALING, deployment, group, policy
    return _url(workspace.signal_address, path, _sign(workspace, *path))


def wait_handle(workspace: Workspace, deployment: str, condition: str) -> dict[str, str]:
    return handle_of(workspace.signal_address, deployment, condition, _sign(workspace, SIGNALS, deployment, condition))


def handle_of(address: str, deployment: str, condition: str, signature: str) -> dict[str, str]:
    url = _url(address, (SIGNALS, deployment, condition), signature)
    return {
        "url": url,
        "curl_cli": shlex.join(["curl", "-sS", "-X", "POST", "-H", "Content-Type: application/json", url]),
    }
