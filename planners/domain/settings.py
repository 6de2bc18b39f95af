"""The settings of a whole director, each under the key that BOSH's director config has for it."""

from collections.abc import Collection
from dataclasses import field
from typing import Any, TypeVar

from planners.frozen import frozen

T = TypeVar("T")


def setting(key: str, default: T, *, secret: bool = False, choices: Collection[str] = ()) -> T:
    """Declares a field of `Settings` and its dotted key.

    The field's type says how it is read: `bool`, `int`, `str`, `tuple[str, ...]` or `Mapping[str, Any]`, or one of
    these or None. A `secret` is shown only on request.
    """
    metadata: dict[str, Any] = {"key": key, "secret": secret, "choices": choices}
    return field(default_factory=lambda: default, repr=not secret, metadata=metadata)


@frozen(kw_only=True)
class Settings:
    """What `update-settings` has stored. It is kept as a document, so these fields are no part of the stored format."""

    name: str = setting("name", "director")
    """The director's name, which appears in the tags of VMs and disks."""
    dns_domain_name: str = setting("dns.domain_name", "bosh")
    local_dns: bool = setting("local_dns.enabled", False)
    """Whether deployments get DNS records, and agents are sent them."""
    dns_includes_index: bool = setting("local_dns.include_index", False)
    use_dns_addresses: bool = setting("local_dns.use_dns_addresses", False)
    """The default of the manifest's feature of that name."""
