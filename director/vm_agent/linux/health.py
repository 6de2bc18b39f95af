"""Keeps the state of a VM's jobs in the file from which bosh-dns answers its peers' health checks."""

import asyncio
import json
from contextlib import suppress

from director.system import files
from director.vm_agent.layout import Layout
from director.vm_agent.supervisor import Supervisor

_LOOK_SECONDS = 1


async def record_health(layout: Layout, supervisor: Supervisor) -> None:
    """Writes `instance/health.json` whenever the state changes. As in BOSH, jobs that are draining count as failing."""
    recorded = None
    while True:
        state = "failing" if supervisor.is_draining else supervisor.job_state()
        if state != recorded:
            with suppress(OSError):  # A full disk must not end the agent.
                files.install(layout.root / "instance/health.json", json.dumps({"state": state}))
                recorded = state
        await asyncio.sleep(_LOOK_SECONDS)
