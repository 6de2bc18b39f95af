"""The signed URL of a wait condition. It has no expiry and no nonce, so it is the same in every plan."""

import hmac
import shlex
from urllib.parse import quote

from director.workspace import Workspace


def signature(workspace: Workspace, deployment: str, condition: str) -> str:
    subject = "\0".join(["wait condition", deployment, condition])
    return hmac.digest(workspace.store.cipher.key, subject.encode(), "sha256").hex()


def wait_handle(workspace: Workspace, deployment: str, condition: str) -> dict[str, str]:
    path = f"/signals/{quote(deployment, safe='')}/{quote(condition, safe='')}"
    url = f"http://{workspace.signal_address}{path}?signature={signature(workspace, deployment, condition)}"
    return {
        "url": url,
        "curl_cli": shlex.join(["curl", "-sS", "-X", "POST", "-H", "Content-Type: application/json", url]),
    }
