"""What a real cloud is given beyond the arguments that the built-in ones need."""

import secrets
import string
from collections.abc import Mapping, Sequence
from typing import Any

from director.credentials.store import variable_store
from models.store import Store
from planners.documents import interpolate, load
from planners.documents.tree import plain
from planners.domain.settings import Settings

_TAGGED_STEMCELLS_FROM = 3
_CRYPT_ALPHABET = f"./{string.digits}{string.ascii_letters}"


def completed(
    method: str, arguments: Sequence[Any], api_version: int, store: Store, settings: Settings
) -> Sequence[Any]:
    if method == "create_vm" and settings.generate_vm_passwords:
        *first, env = arguments
        return [*first, {**env, "bosh": {**env["bosh"], "password": env["bosh"].get("password") or _unknown_hash()}}]
    if method == "create_stemcell" and api_version >= _TAGGED_STEMCELLS_FROM:
        return [*arguments, {"tags": _runtime_tags(store)}]
    return arguments


def _unknown_hash() -> str:
    """Returns a SHA-512 crypt hash of no known password. Without one, a VM keeps its stemcell's public password."""
    salt, digest = ("".join(secrets.choice(_CRYPT_ALPHABET) for _ in range(length)) for length in (16, 86))
    return f"$6${salt}${digest}"


def _runtime_tags(store: Store) -> Mapping[str, str]:
    """Returns the runtime configs' tags, to put on a stemcell.

    A stemcell belongs to no deployment, so a tag whose variable only a deployment can fill is left out.
    """
    tags = {}
    for config in (config for config in store.configs.current("runtime") if not config.team):
        given = load(config.text, f"runtime config {config.name!r}").get("tags")
        shared = variable_store(store).shared_values(given)
        for name, value in given.items() if isinstance(given, Mapping) else ():
            filled = interpolate({"value": value}, shared, follow=shared)
            if not filled.missing:
                tags[str(name)] = str(plain(filled.document)["value"])
    return tags
