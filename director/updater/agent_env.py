"""Adds the director's settings to the `env.bosh` of a new VM. They are no part of its spec, so they recreate none."""

import secrets
import string
from collections.abc import Mapping
from typing import Any

from planners.domain.settings import Settings

_CRYPT_ALPHABET = f"./{string.digits}{string.ascii_letters}"


def with_defaults(bosh: Mapping[str, Any], settings: Settings, *, is_compiler: bool) -> dict[str, Any]:
    """Returns a VM's `env.bosh` over what the settings give every VM. A compilation VM keeps its compilers."""
    merged = {**settings.agent_env, **bosh}
    if settings.remove_dev_tools and not is_compiler and "remove_dev_tools" not in bosh:
        merged["remove_dev_tools"] = True
    if settings.generate_vm_passwords and not merged.get("password"):
        merged["password"] = _unknown_password()
    return merged


def _unknown_password() -> str:
    """Returns a SHA-512 crypt hash of a password that nobody knows. Since none is kept, the hash itself is drawn."""

    def drawn(length: int) -> str:
        return "".join(secrets.choice(_CRYPT_ALPHABET) for _ in range(length))

    return f"$6${drawn(16)}${drawn(85)}{secrets.choice('./01')}"  # The last character holds two bits.
