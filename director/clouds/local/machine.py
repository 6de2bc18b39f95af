"""One VM's folder and processes."""

import fcntl
import os
import socket
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

import director
from director.clouds.base import CpiError
from director.clouds.hosted.addresses import Networks
from director.clouds.hosted.machine import HostedMachine
from director.clouds.local import namespaces
from director.clouds.local.sandbox import sandbox_command
from director.vm_agent import files, processes, unix_transport
from director.vm_agent.layout import STANDARD_ROOT, Layout, Settings

_BOOT_SECONDS = 60
_POWER_OFF_SECONDS = 30
_CONNECT_SECONDS = 10
_SHELL = 'exec "$(command -v bash || echo /bin/sh)" "$@"'
_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "LD_LIBRARY_PATH")
_BOOT = """\
import sys
if sys.argv[1] not in sys.path: sys.path.insert(0, sys.argv[1])
from director.vm_agent.boot import main; main(sys.argv[2])"""
"""Run with `-I`, which keeps the current folder and PYTHONPATH out; it is told where this very package is."""


class Machine(HostedMachine):
    """A local VM: an agent process and its `/var/vcap` folder."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._layout = Layout(folder / "vcap")

    def assemble(self, agent_id: str, networks: Networks, stemcell: Path | None) -> None:
        self._layout.create()
        super().assemble(agent_id, networks, stemcell)

    def power_on(self) -> None:
        log = self._layout.agent_logs / "agent.log"
        if not self.is_on():
            self._launch(log)
        deadline = time.monotonic() + _BOOT_SECONDS
        while not unix_transport.is_listening(self.folder):
            if not self.is_on() or time.monotonic() > deadline:
                raise CpiError("CloudError", f"the agent of {self.folder.name} did not start\n{files.tail(log)}")
            time.sleep(0.005)

    def power_off(self) -> None:
        (self.folder / unix_transport.SOCKET_NAME).unlink(missing_ok=True)
        deadline = time.monotonic() + _POWER_OFF_SECONDS
        processes.kill_all(processes.VM_MARK, self._mark())
        while self.is_on():  # A director that was killed may have left a boot just beginning.
            if time.monotonic() > deadline:
                raise CpiError("CloudError", f"{self.folder.name} has processes that this director cannot see")
            time.sleep(0.01)
            processes.kill_all(processes.VM_MARK, self._mark())

    def shell(self, command: str | None) -> list[str]:
        """Returns the command line that runs `command`, or a shell, with what the VM's jobs see."""
        first = self._first_process()
        root = files.read_json(self.folder / "settings.json")["root"]
        arguments = [] if command is None else ["-c", "--", command]
        return namespaces.command_line(first, root == STANDARD_ROOT, root, "/bin/sh", "-c", _SHELL, "sh", *arguments)

    def connect(self, address: str, port: int) -> socket.socket:
        """Connects to a port of the VM, whose network is the host's."""
        connection = socket.create_connection((address, port), _CONNECT_SECONDS)
        connection.settimeout(None)
        return connection

    def _first_process(self) -> int:
        """Returns the pid of the VM's oldest process."""
        found = processes.find(processes.VM_MARK, self._mark()) if self.is_on() else []
        if not found:
            raise CpiError("CloudError", f"the VM {self.folder.name} is off")
        return found[0].pid

    def _launch(self, log: Path) -> None:
        agent_id, networks = self._identity()
        self.blobs.mkdir(exist_ok=True)
        self._layout.create()
        sandbox = sandbox_command(self._layout.root, self.blobs)
        root = STANDARD_ROOT if sandbox else str(self._layout.root)
        settings = self.folder / "settings.json"
        files.write_json(settings, asdict(Settings(agent_id, networks, root, str(self.devices), str(self.blobs))))
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        with self._power.open("wb") as power, log.open("ab") as output:
            fcntl.flock(power, fcntl.LOCK_EX)
            subprocess.run(
                [*sandbox, sys.executable, "-I", "-c", _BOOT, Path(director.__file__).parents[1], settings],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[power.fileno()],
                cwd="/",
                env={**inherited, processes.VM_MARK: self._mark()},
                start_new_session=True,
                timeout=_BOOT_SECONDS,
                check=False,
            )

    def _mark(self) -> str:
        """With the inode, a copy of the state folder cannot claim the original's processes."""
        return f"{self.folder.name}-{self.folder.stat().st_ino}"
