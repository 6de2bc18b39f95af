"""How clients find the server and know it: its address, its CA and its certificate."""

import ipaddress
import platform
import re
from collections.abc import Sequence

from director.credentials.certificates import Identity, Subject, issue, make_ca
from director.credentials.passwords import ADMIN
from director.server.accounts import admin_password
from director.system.host_port import Address
from models.store import Store
from planners.codes import Code
from planners.errors import DirectorError

_DAYS = 3650
_CA, _URL = "server_ca", "server_url"
_ADDRESS = re.compile(r"(?:\[(?P<six>[^\]]+)\]|(?P<host>[^:]+)):(?P<port>[0-9]{1,5})")
_HOST_NAME = re.compile(r"(?!-)[A-Za-z0-9_-]{1,63}(\.[A-Za-z0-9_-]{1,63})*")
_LOOPBACK_NAMES = ("127.0.0.1", "::1", "localhost")
_EVERY_INTERFACE = ("0.0.0.0", "::")


def listening_address(text: str) -> Address:
    """Parses the HOST:PORT to listen on. Unlike an address that VMs dial, it may name every interface, or port 0."""
    found = _ADDRESS.fullmatch(text)
    if not found or int(found["port"]) > 65535:
        raise DirectorError(Code.BadUsage, f"cannot listen on {text!r}", "write HOST:PORT, as 127.0.0.1:25555")
    return Address(checked_name(found["six"] or found["host"]), int(found["port"]))


def checked_name(name: str) -> str:
    try:
        return str(ipaddress.ip_address(name))
    except ValueError:
        if _HOST_NAME.fullmatch(name):
            return name
    raise DirectorError(Code.BadUsage, f"{name!r} is neither a host name nor an address", "give it without a port")


def publish(store: Store, listening: Address, names: Sequence[str]) -> tuple[str, Identity]:
    """Stores the server's URL, and returns it with a new certificate for all the server's names.

    The URL has the first of those names.
    """
    if listening.host in _EVERY_INTERFACE:
        loopback = _LOOPBACK_NAMES[_EVERY_INTERFACE.index(listening.host)]
        own = [loopback, *filter(_HOST_NAME.fullmatch, [platform.node()])]
    else:
        own = [listening.host]
    names = list(dict.fromkeys([*names, *own, *_LOOPBACK_NAMES]))
    identity = issue(
        Subject("director", organization="director"),
        _authority(store),
        alternative_names=names,
        extended_key_usage=["server_auth"],
        days=_DAYS,
    )
    url = f"https://{Address(names[0], listening.port)}"
    store.put_setting(_URL, url)
    return url, identity


def client_environment(store: Store, with_credentials: bool) -> dict[str, str]:
    """Returns the environment variables with which the `bosh` CLI reaches the server that was started last."""
    url = store.settings().get(_URL)
    if url is None:
        raise DirectorError(Code.BadUsage, "this state has never been served", "start 'director serve' first")
    credentials = {"BOSH_CLIENT": ADMIN, "BOSH_CLIENT_SECRET": admin_password(store)} if with_credentials else {}
    return {"BOSH_ENVIRONMENT": url, **credentials, "BOSH_CA_CERT": _authority(store).certificate_pem}


def _authority(store: Store) -> Identity:
    """Returns the API's CA, which is generated on first use.

    It is stored encrypted in the database, so that all servers of a director share it and a backup includes it.
    """
    sealed = store.settings().get(_CA)
    if sealed is None:
        new = make_ca(Subject("director API CA", organization="director"), days=_DAYS)
        sealed = store.settle_setting(_CA, store.cipher.seal([new.certificate_pem, new.private_key_pem]).hex())
    return Identity.from_pem(*store.cipher.open_plain(bytes.fromhex(sealed)))
