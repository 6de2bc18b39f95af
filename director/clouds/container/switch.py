"""The director's side of the switch process: starting it, entering its namespaces, and ending it."""

import asyncio
import os
import select
from contextlib import suppress
from pathlib import Path
from typing import Any

from director.clouds.base import CpiError
from director.clouds.container import switch_process, user_namespace
from director.system.files import locked
from director.system.installation import python_command
from director.vm_agent import unix_transport
from director.vm_agent.linux import syscalls

_ANSWER_SECONDS = _EXIT_SECONDS = 30


class SwitchClient:
    """Starts and stops the switch process, and sends it requests."""

    def __init__(self, folder: Path, vms: Path) -> None:
        self.lifeline = folder / switch_process.LIFELINE
        self._folder = folder
        self._vms = vms

    def start(self) -> None:
        """Starts the switch unless it runs. A VM's folder must exist, or it would not stay."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        with locked(self._folder):
            if not self._ask({}):
                command = python_command(f"{switch_process.__name__}:main", self._folder, self._vms)
                user_namespace.run_as_root(command, self._folder)

    def stop(self) -> None:
        if switch := self._ask({}):
            end_process(switch["pid"])

    def entrance(self) -> list[str]:
        """What to put before a command so that it runs as root of the switch's user and network namespaces."""
        if not (switch := self._ask({})):
            raise CpiError("CloudError", "the VMs' network is gone", fix="run 'director cloud-check'")
        return [
            "nsenter",
            f"--target={switch['pid']}",
            "--user",
            f"--net={switch['network']}",
            "--preserve-credentials",
        ]

    def relay(self, pid: int, host: str, port: int) -> None:
        """Makes a port of the host's loopback appear on that of the VM whose first process is `pid`."""
        self._ask({"relay": [pid, host, port]})

    def _ask(self, request: dict[str, Any]) -> Any:
        """Sends the switch a request and returns its reply, or None if it is not running."""
        with suppress(ConnectionError, FileNotFoundError):
            return asyncio.run(asyncio.wait_for(unix_transport.request(self._folder, request), _ANSWER_SECONDS))
        return None


def end_process(pid: int) -> None:
    """Kills a process and waits for its end. For a VM's first process, that is the end of all the VM's processes."""
    with suppress(ProcessLookupError):
        process = syscalls.open_process(pid)
        try:
            syscalls.kill(process)
            ending = select.poll()
            ending.register(process, select.POLLIN)
            if not ending.poll(_EXIT_SECONDS * 1000):
                raise CpiError("CloudError", f"the process {pid} does not end")
        finally:
            os.close(process)
