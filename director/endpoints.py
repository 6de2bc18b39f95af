"""Where the agents on a CPI's VMs reach the director. What an operator gives once is remembered."""

from collections.abc import Mapping
from typing import Self

from director.options import Options
from director.system.host_port import Address
from models.store import Store
from planners.frozen import frozen


@frozen
class Addresses:
    """The addresses of NATS and the blobstore, and whether something else runs nats-server."""

    nats: Address
    external_nats: bool
    blobs: Address

    @classmethod
    def of(cls, settings: Mapping[str, str]) -> Self:
        return cls(
            Address.parse(settings.get("nats_address", "127.0.0.1:4222"), "--nats-address"),
            settings.get("external_nats") == "true",
            Address.parse(settings.get("blob_address", "127.0.0.1:25250"), "--blob-address"),
        )


def remember_addresses(store: Store, options: Options) -> None:
    """Stores the addresses that the options give. If one is invalid, none is stored."""
    external = None if options.external_nats is None else str(options.external_nats).lower()
    flags = {"nats_address": options.nats_address, "external_nats": external, "blob_address": options.blob_address}
    given = {name: value for name, value in flags.items() if value is not None}
    if not given:
        return
    Addresses.of(given)
    for name, value in given.items() - store.settings().items():
        store.put_setting(name, value)
