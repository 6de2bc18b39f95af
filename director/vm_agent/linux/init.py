"""A container VM's first process. It starts the system's services and the agent, and collects every orphan."""

import asyncio
import json
import os
import resource
import select
import socket
from contextlib import suppress
from pathlib import Path

from director.vm_agent import boot, unix_transport
from director.vm_agent.agent import Agent
from director.vm_agent.blob_access import SharedBlobFolder
from director.vm_agent.layout import Layout, Settings
from director.vm_agent.linux import kernel_settings, paths
from director.vm_agent.linux.health import record_health
from director.vm_agent.linux.monit_commands import MonitCommands
from director.vm_agent.linux.platform import LinuxPlatform

_LISTENER, _LIFELINE, _POWER_LOCK = 3, 4, 5
_SERVICES = ("rsyslog", "cron")


def main(settings_json: str, *python: str) -> None:
    """Boots the VM and keeps its agent running. `python` is the command line of the agent's Python."""
    settings = Settings(**json.loads(settings_json))
    platform = LinuxPlatform(Layout(Path(settings.root)), python)
    for descriptor in (_LISTENER, _LIFELINE, _POWER_LOCK):
        os.set_inheritable(descriptor, False)
    boot.reset_process()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 2**20), most_files))
    platform.boot(settings)
    boot.log_to(platform.layout)
    kernel_settings.restore()
    _start_services()

    async def serve(after_boot: bool) -> None:
        agent = Agent(settings, SharedBlobFolder(paths.BLOBS), platform)
        await agent.recover(after_boot=after_boot)
        await asyncio.gather(
            unix_transport.serve_on(socket.socket(fileno=_LISTENER), agent.dispatcher().answer, any_user=True),
            unix_transport.serve(paths.MONIT, MonitCommands(agent.supervisor).answer),
            record_health(platform.layout, agent.supervisor),
        )

    boot.keep_agent_running(serve, _has_network)


def _start_services() -> None:
    """Starts rsyslog and cron without waiting: rsyslogd has its socket at once, but takes a second to say so."""
    for script in (f"/etc/init.d/{name}" for name in _SERVICES):
        with suppress(OSError):  # An uploaded stemcell may lack it.
            os.posix_spawn(script, [script, "start"], {"PATH": paths.SEARCH_PATH}, setsigmask=())


def _has_network() -> bool:
    """Whether the VM's switch is still alive. The lifeline becomes readable only when the switch has died."""
    return not select.select([_LIFELINE], [], [], 0)[0]
