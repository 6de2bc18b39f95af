"""Prepares an imported state for BOSH's agents, and confirms that they have all come over."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from director.clouds.cpi.certificate_authority import keep_bosh_ca
from director.clouds.cpi.handover import REVERSIBLE
from director.clouds.drivers import traits_of
from director.clouds.session import cloud_session, for_each
from director.credentials.certificates import Identity
from director.endpoints import Addresses
from director.system.host_port import Address, is_loopback
from director.workspace import Workspace
from models.store import Store
from planners.codes import Code
from planners.documents import load
from planners.documents.text import read_text
from planners.errors import DirectorError, Location
from planners.repair.resurrection import Watched, watched_in

_UNCONFIRMED = "cut_over_unconfirmed"
_NATS_PORT, _BLOBSTORE_PORT = 4222, 25250
_MOST_NAMED = 10


def prepare_for_agents(workspace: Workspace, bosh_config: Any, nats_ca: Path | None, on_bootstrap: set[str]) -> None:
    """Has an imported state take BOSH's agents in, and hold back its own repairs until they have answered.

    `on_bootstrap` are the ids of the agents that BOSH has not seen take their lasting certificate.
    """
    store = workspace.store
    store.put_setting(_UNCONFIRMED, "true")
    store.put_setting(REVERSIBLE, "true")
    if nats_ca:
        keep_bosh_ca(store, _read_ca(nats_ca))
    if not traits_of(workspace).uses_nats:
        return
    agents = []
    for instance in (instance for state in store.deployments.readable().values() for instance in state.instances):
        disks = [{"name": disk.name, "cid": str(disk.cid)} for disk in instance.named_disks]
        for vm in filter(None, (instance.vm, instance.next_vm)):
            agents.append((vm.agent_id, vm.agent_id in on_bootstrap, disks if vm is instance.vm else []))
    if agents and not nats_ca:
        cause = "BOSH's agents accept only a server whose certificate comes from BOSH's NATS CA"
        raise DirectorError(Code.BadUsage, cause, "give BOSH's vars store, which has 'nats_ca', as --nats-ca")
    store.bosh_agents.add(agents)
    _take_addresses(store, bosh_config)


def is_unconfirmed(store: Store) -> bool:
    """Whether this is an imported director whose operator has yet to see every agent answer."""
    return _UNCONFIRMED in store.settings(_UNCONFIRMED)


def may_go_back(store: Store) -> bool:
    """Whether this is an imported director that BOSH could still replace, so that a server changes nothing unasked."""
    return REVERSIBLE in store.settings(REVERSIBLE)


def confirm_agents(workspace: Workspace) -> None:
    """Pings the agent of every instance that resurrection would watch, and raises an error unless all answer."""
    states = workspace.store.deployments.readable().values()
    with cloud_session(workspace) as session:

        async def silent_name(one: Watched) -> str | None:
            with suppress(DirectorError):
                if vm := one.instance.vm:
                    await session.agent(one.deployment, one.instance.name, vm).ask("ping")
                    return None
            return f"{one.deployment}/{one.instance.name}"

        watched = [one for state in states for one in watched_in(state)]
        silent = sorted(filter(None, session.run(for_each(watched, silent_name))))
    if silent:
        more = f" and {len(silent) - _MOST_NAMED} more" * (len(silent) > _MOST_NAMED)
        raise DirectorError(
            Code.RpcTimeout,
            f"resurrection stays off after the import, since it would rebuild {', '.join(silent[:_MOST_NAMED])}{more}",
            "see why they do not answer; mend each with 'director cloud-check', or 'director ignore' it",
        )
    workspace.store.remove_setting(REVERSIBLE)
    workspace.store.remove_setting(_UNCONFIRMED)


def _take_addresses(store: Store, bosh_config: Any) -> None:
    """Stores the addresses that BOSH's agents dial, where the operator has named none.

    BOSH's config has the one at which agents reach its blobstore, and in `mbus` its own way to NATS. That is the
    agents' way too, unless it is a loopback address; NATS is then on the blobstore's machine.
    """
    given = store.settings()
    match bosh_config:
        case {"agent": {"env": {"bosh": {"blobstores": [{"provider": "dav", "options": {"endpoint": str(url)}}, *_]}}}}:
            blobstore = _address_in(url)
        case _:
            blobstore = None
    if "nats_address" not in given:
        nats = _address_in(str(bosh_config.get("mbus")))
        if nats is None or is_loopback(nats.host):
            nats = blobstore and Address(blobstore.host, nats.port if nats else _NATS_PORT)
        if nats is None:
            cause = "BOSH's settings do not tell at which address its agents reach NATS"
            raise DirectorError(Code.BadUsage, cause, f"give BOSH's own address, as --nats-address HOST:{_NATS_PORT}")
        store.put_setting("nats_address", str(nats))
    if "blob_address" not in given:
        host = Addresses.of(store.settings()).nats.host
        is_there = blobstore and blobstore.host == host
        store.put_setting("blob_address", str(blobstore if is_there else Address(host, _BLOBSTORE_PORT)))


def _address_in(url: str) -> Address | None:
    return Address.read(url.partition("://")[2].rpartition("@")[2].partition("/")[0])


def _read_ca(file: Path) -> Identity:
    """Reads a CA from a vars store's `nats_ca`, from that variable's value alone, or from its two parts in PEM."""
    certificate = key = text = read_text(file)
    if not text.lstrip().startswith("-----"):
        document = load(text, str(file))
        value = document.get("nats_ca", document) if isinstance(document, dict) else None
        if isinstance(value, dict):
            certificate, key = (str(value.get(part)) for part in ("certificate", "private_key"))
    at, fix = Location(str(file)), "give BOSH's vars store, or a file with the certificate and key of its 'nats_ca'"
    try:
        ca = Identity.from_pem(certificate, key)
    except ValueError:
        raise DirectorError(Code.ValidationInvalidValue, "this has no certificate with its key", fix, at) from None
    if not any(getattr(extension.value, "ca", False) for extension in ca.certificate.extensions):
        raise DirectorError(Code.ValidationInvalidValue, "this certificate is not that of a CA", fix, at)
    if ca.certificate.not_valid_after_utc < datetime.now(UTC):
        raise DirectorError(Code.ValidationInvalidValue, "this CA has expired, so no agent accepts it", fix, at)
    return ca
