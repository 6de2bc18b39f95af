"""Takes a request's secrets out of what a CPI says, since CPIs often log their whole input."""

import json
import re

from director.clouds.cpi.protocol import Request
from planners.secrecy import REDACTED, secrets_in

_PUBLIC = frozenset({"group", "groups", "tags", "urls", "endpoint", "user", "provider"})
"""Keys of `env.bosh` whose values name things."""
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*PRIVATE KEY-----|\Z)", re.DOTALL)
_ENCODED = re.compile(r"(?:[A-Za-z0-9+/]{60,}+={0,2}(?:\r?\n|\\n)?){4,}|[A-Za-z0-9+/]{240,}={0,2}")
"""A long run of base64, which is how a VM's settings appear as its user data."""


def without_secrets(text: str, request: Request) -> str:
    secrets = set(secrets_in(request.properties))
    if request.method == "create_vm":
        env = dict(request.arguments[-1])
        secrets.update(secrets_in(env.pop("bosh", None), public=_PUBLIC), secrets_in(env))
    text = _ENCODED.sub(REDACTED, _PRIVATE_KEY.sub(REDACTED, text))
    spellings = {form for secret in secrets for form in _spellings(secret)}
    for secret in sorted(spellings, key=len, reverse=True):
        text = text.replace(secret, REDACTED)
    return text


def _spellings(secret: str) -> set[str]:
    """Returns a secret as it is, and as Python, Ruby and Go write it in JSON."""
    escaped = json.dumps(secret, ensure_ascii=False)[1:-1]
    by_go = re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", escaped)
    return {secret, json.dumps(secret)[1:-1], escaped, by_go}
