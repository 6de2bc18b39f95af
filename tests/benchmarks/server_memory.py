"""The resident memory of an idle server with its nats-server, on a test CPI and SQLite."""

import os
import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from director.vm_agent.processes import status_of
from tests.support.command_line import Command
from tests.support.cpi_clouds import cpi_rig, group, manifest
from tests.support.serving import serving

IDLE_SECONDS = 10


def main():
    if not shutil.which("nats-server"):
        print("The idle server's memory needs nats-server on PATH")
        return
    with TemporaryDirectory() as folder, cpi_rig(Path(folder)) as rig:
        with rig.director() as director:
            rig.prepare(director)
        with serving(Command(Path(folder), *rig.flags())) as server:
            server.admin.deploy(manifest(group("app", instances=3)))
            time.sleep(IDLE_SECONDS)
            own, nats = (
                status_of(process.pid).resident_pages * os.sysconf("SC_PAGE_SIZE") / 2**20
                for process in (server.daemon.process, rig.nats_server())
            )
    print(f"The server, {IDLE_SECONDS} s after it deployed 3 VMs: {own:.0f} MB, and its nats-server {nats:.0f} MB")
