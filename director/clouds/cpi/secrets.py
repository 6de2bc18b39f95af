"""Takes a request's secrets out of what a CPI says, since CPIs often log their whole input."""

import re

from director.clouds.cpi.protocol import Request
from director.system.foreign_text import redacted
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
    return redacted(text, sorted(secrets, key=len, reverse=True), recurring=False)  # Each VM has keys of its own.
