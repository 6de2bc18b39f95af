"""Publishes the DNS records of the stored state, and sends them to agents. Runs and the server both do that."""

import asyncio
import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress

from director.blobs import BlobFolder
from director.clouds.session import Session, for_each
from director.workspace import Workspace
from models.blob import Blob
from models.dns import Recipient
from models.store import Store
from planners.codes import Code
from planners.dns.records import deployment_records, records_document
from planners.errors import DirectorError

CATCH_UP_SECONDS = 10
"""The least time between two rounds of sending to all agents, so that a stream of changes is sent in batches."""
_ANSWER_SECONDS = 10
_BLOB_PREFIX = "dns-"
_BLOB_SECONDS = 600
"""How long the blob of an earlier version is kept for the agents that may still be fetching it."""


def publish(workspace: Workspace, own: Collection[str] = ()) -> None:
    """Works out the records of each deployment that has changed, and gives them a new version if they differ.

    A deployment that a run is changing is left to that run, which names it as its `own`.
    """
    store, includes_index = workspace.store, workspace.settings().dns_includes_index
    if not _outdated(store, own) and includes_index == store.dns.includes_index():
        return
    with store.database.writing():
        store.database.lock_writers()
        stamps = _outdated(store, own)
        records = store.deployments.readable_records(stamps)
        states = store.deployments.readable([name for name, record in records.items() if record.dns])
        ids, differs = store.dns.ids(), includes_index != store.dns.includes_index()
        for name, stamp in stamps.items():
            if name in states:
                differs |= store.dns.put_records(name, stamp, deployment_records(states[name], ids))
            elif stamp is None or (name in records and not records[name].dns):  # A damaged one keeps what it has.
                differs |= store.dns.put_records(name, stamp, None)
        if differs:
            store.dns.put_version(store.dns.version() + 1, includes_index)


def _outdated(store: Store, own: Collection[str]) -> dict[str, str | None]:
    """Returns the stamp of each deployment that has changed since its records were worked out; None if it is gone."""
    now, then = store.deployments.stamps(), store.dns.stamps()
    changed = [name for name in {**now, **then} if now.get(name) != then.get(name)]
    if others := set(changed).difference(own):
        locked, roots = {holder.name for holder in store.locks.held()}, store.deployments.roots()
        changed = [name for name in changed if name not in others or roots.get(name) not in locked]
    return {name: now.get(name) for name in changed}


class RecordSender:
    """Sends the published records to agents, and to each agent each version only once."""

    def __init__(self, workspace: Workspace, session: Session, known: Collection[str] = ()) -> None:
        """`known` are the deployments whose agents are sent to one by one."""
        self._workspace = workspace
        self._store = workspace.store
        self._session = session
        self._versions = self._store.dns.agent_versions(known)
        self._unsaved: dict[str, int] = {}
        self._failed: set[tuple[str, int]] = set()
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._newest: tuple[int, Blob] | None = None

    async def send_to(self, recipient: Recipient) -> None:
        """Returns once the agent has the newest version, and raises an error if it does not take it."""
        version = self._store.dns.version()
        if self._versions.get(recipient.vm.agent_id, 0) < version:
            await self._send(recipient, *self._blob(version), timeout=None)

    async def send_to_lagging(self, but_for: Collection[str] = ()) -> dict[str, str]:
        """Sends the newest version to all that lack it, except in the deployments `but_for`.

        It returns the error for each `DEPLOYMENT/GROUP/INDEX` that did not take it, and does not ask that one again.
        """
        self.save()
        version, errors = self._store.dns.version(), {}
        lagging = [one for one in lagging_agents(self._workspace) if one.deployment not in but_for]
        if not (lagging := [one for one in lagging if (one.vm.agent_id, version) not in self._failed]):
            return {}
        version, blob = self._blob(version)
        timeout = min(_ANSWER_SECONDS, self._workspace.options.agent_timeout)

        async def send(recipient: Recipient) -> None:
            try:
                await self._send(recipient, version, blob, timeout)
            except DirectorError as error:
                self._failed.add((recipient.vm.agent_id, version))
                errors[f"{recipient.deployment}/{recipient.instance}"] = error.problems[0].cause

        await for_each(lagging, send)
        self.save()
        return errors

    def save(self) -> None:
        """Stores the versions that agents have taken. One that is lost before this is only sent again."""
        unsaved, self._unsaved = self._unsaved, {}
        self._store.dns.put_agent_versions(unsaved)

    async def _send(self, recipient: Recipient, version: int, blob: Blob, timeout: float | None) -> None:
        agent_id = recipient.vm.agent_id
        async with self._turns[agent_id]:
            if self._versions.get(agent_id, 0) < version:
                await self._session.agent(*recipient).ask("sync_dns", blob.id, blob.digest, version, timeout=timeout)
                self._versions[agent_id] = self._unsaved[agent_id] = version

    def _blob(self, least_version: int) -> tuple[int, Blob]:
        """Returns the newest version with its blob, which is written from the database whenever it is missing."""
        blobs, newest = self._workspace.blobs, self._newest
        if newest is None or newest[0] < least_version or not blobs.path(newest[1].id).exists():
            version, includes_index, deployments = self._store.dns.published()
            content = json.dumps(records_document(deployments, version, includes_index), separators=(",", ":"))
            self._newest = newest = version, _write(blobs, content.encode())
        return newest


def lagging_agents(workspace: Workspace) -> list[Recipient]:
    """Returns the agents that lack the newest records. While DNS is off, only deployments that still have any count."""
    dns = workspace.store.dns
    return dns.lagging(dns.version(), of_listed_only=not workspace.settings().local_dns)


def _write(blobs: BlobFolder, content: bytes) -> Blob:
    sha256 = hashlib.sha256(content).hexdigest()
    blob = Blob(_BLOB_PREFIX + sha256, f"sha256:{sha256}")
    try:
        for earlier in blobs.root.glob(f"{_BLOB_PREFIX}*"):
            with suppress(FileNotFoundError):
                if earlier.name != blob.id and time.time() - earlier.stat().st_mtime > _BLOB_SECONDS:
                    earlier.unlink()
        if blobs.fault_of(blob):
            with blobs.writing(blob.id) as file:
                file.write(content)
    except OSError as error:
        cause = f"the DNS records cannot be written to {blobs.root}: {error.strerror}"
        raise DirectorError(Code.StateUnusable, cause, "make room there, and run the same command again") from None
    return blob
