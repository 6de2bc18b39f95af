"""What it takes to give an agent of an imported BOSH this director's credentials, which restarts it."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from uuid import uuid4

from director.clouds.base import pauses
from models.bosh_agents import Associations
from models.processes import is_alive, this_process
from models.store import Store
from planners.domain.disks import Attachment

REVERSIBLE = "cut_over_reversible"
"""The setting that an imported state has for as long as BOSH could take all its agents back."""
_CLAIM = "handover:"
_CLAIM_SECONDS = 900
"""How long a claim stands if its process, on another machine, is killed."""


@asynccontextmanager
async def sole_handover(store: Store, agent_id: str) -> AsyncIterator[None]:
    """Waits until no other run is handing the agent over, and keeps the others waiting."""
    name, token, waits = _CLAIM + agent_id, uuid4().hex, pauses()
    while True:
        with suppress(KeyError):  # The other run has just finished.
            claim = store.settle_setting(name, f"{token} {time.time() + _CLAIM_SECONDS} {this_process()}")
            holder, until, process = claim.split(" ", 2)
            if holder == token:
                break
            if not is_alive(process, float(until)):
                store.remove_setting(name)
        await asyncio.sleep(next(waits))
    try:
        yield
    finally:
        store.remove_setting(name)


def still_attached(store: Store, deployment: str | None, disks: Associations) -> Associations:
    """Returns those of BOSH's disk associations that still hold. An agent refuses one whose disk it lacks."""
    if not (disks and deployment):
        return disks
    named = (disk for instance in store.deployments.get(deployment).instances for disk in instance.named_disks)
    attached = {disk.cid for disk in named if disk.attachment is Attachment.ATTACHED}
    return [disk for disk in disks if disk["cid"] in attached]
