"""One VM's folder and processes."""

import fcntl
import os
import socket
import subprocess
from dataclasses import asdict
from pathlib import Path

from director.clouds.base import CpiError
from director.clouds.hosted.addresses import Networks
from director.clouds.hosted.machine import BOOT_SECONDS, CONNECT_SECONDS, HostedMachine
from director.clouds.local import sandbox
from director.system import files
from director.system.installation import python_command
from director.vm_agent import processes, unix_transport
from director.vm_agent.layout import STANDARD_ROOT, Layout, Settings

_SHELL = 'exec "$(command -v bash || echo /bin/sh)" "$@"'
_ENTER = "director.clouds.local.namespaces:main"
_SETTINGS = "settings.json"
_SANDBOX_MARK = "VCAP_SANDBOX_MARK"
"""Marks bubblewrap's own processes, which the agent must not take for a job's."""
_INHERITED = ("LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "LD_LIBRARY_PATH")
_INHERITED_WITHOUT_SANDBOX = ("PATH", "HOME", "USER", "LOGNAME")


class Machine(HostedMachine):
    """A local VM: an agent process and its `/var/vcap` folder, in a sandbox where bubblewrap works.

    A sandboxed VM can write to `vcap`, `blobs` and its disks, so the host trusts no symlink in those.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._layout = Layout(folder / "vcap")
        self._agent = folder / "agent"
        """Holds a copy of the settings for the agent. It exists only if the VM last booted in the sandbox."""
        self._boot_log = folder / "boot.log"
        self._disks = folder.parent.parent / "disks"
        self._state = self._disks.parent.parent

    def assemble(self, agent_id: str, networks: Networks, stemcell: Path | None) -> None:
        self._layout.create()
        super().assemble(agent_id, networks, stemcell)

    def has_var_vcap(self) -> bool:
        """Returns whether the VM saw its folder as /var/vcap when it last booted."""
        return bool(files.read_json(self.folder / _SETTINGS, {}).get("root") == STANDARD_ROOT)

    def attach(self, disk: Path) -> None:
        """Records a disk as attached, and then mounts it.

        The record is made first and removed last, so that a VM never sees a disk that another could be given.
        """
        super().attach(disk)
        self._change_mounts("mount", disk)

    def detach(self, disk: str) -> None:
        self._change_mounts("unmount", self._disks / disk)
        super().detach(disk)

    def power_off(self) -> None:
        (self.folder / unix_transport.SOCKET_NAME).unlink(missing_ok=True)
        super().power_off()

    def shell(self, command: str | None) -> list[str]:
        """Returns the command line that runs `command`, or a shell, with what the VM's jobs see."""
        if (first := self._first_process()) is None:
            raise CpiError("CloudError", f"the VM {self.folder.name} is off")
        joins = self.has_var_vcap()
        root = STANDARD_ROOT if joins else self._layout.root
        arguments = [] if command is None else ["-c", "--", command]
        return python_command(_ENTER, "run", first, joins, root, "/bin/sh", "-c", _SHELL, "sh", *arguments)

    def connect(self, address: str, port: int) -> socket.socket:
        """Connects to a port of the VM, whose network is the host's."""
        connection = socket.create_connection((address, port), CONNECT_SECONDS)
        connection.settimeout(None)
        return connection

    def _first_process(self) -> int | None:
        """Returns the pid of the VM's oldest process, or None if it is off."""
        found = processes.find(processes.VM_MARK, self._mark()) if self.is_on() else []
        return found[0].pid if found else None

    def _kill_processes(self) -> None:
        processes.kill_all(processes.VM_MARK, self._mark(), processes.find(_SANDBOX_MARK, self._mark()))

    def _change_mounts(self, action: str, disk: Path) -> None:
        """Mounts or unmounts a disk in a running sandbox. One that is off gets its disks when it boots."""
        if self._agent.exists() and (first := self._first_process()):
            done = subprocess.run(
                python_command(_ENTER, action, first, disk),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=BOOT_SECONDS,
                check=False,
            )
            if done.returncode and self.is_on():
                raise CpiError("CloudError", f"cannot {action} {disk.name} on {self.folder.name}: {done.stderr}")

    def _launch(self) -> None:
        agent_id, networks = self._identity()
        obstacle = sandbox.why_unavailable(self._state)
        if obstacle and self.has_var_vcap():
            cause = f"{self.folder.name} has run in a sandbox, and does not boot without one: {obstacle}"
            raise CpiError("CloudError", cause, fix="mend bubblewrap, or recreate the VM")
        self.blobs.mkdir(exist_ok=True)
        files.remove(self._agent)
        root = str(self._layout.root) if obstacle else STANDARD_ROOT
        settings = asdict(Settings(agent_id, networks, root, str(self.devices), str(self.blobs)))
        files.write_json(self.folder / _SETTINGS, settings)
        if obstacle:
            mark = {processes.VM_MARK: self._mark()}
            self._boot([], self.folder / _SETTINGS, _inherited(*_INHERITED_WITHOUT_SANDBOX) | mark)
        else:
            self._agent.mkdir()
            files.write_json(self._agent / _SETTINGS, settings)
            confinement = sandbox.command(self._state, self.folder, self._mounts(), {processes.VM_MARK: self._mark()})
            self._boot(confinement, self._agent / _SETTINGS, {_SANDBOX_MARK: self._mark()})

    def _mounts(self) -> list[str | Path]:
        """Returns the sandbox's options for the VM's folders, which keep their paths so that `store` works outside."""
        options: list[str | Path] = ["--bind", self._layout.root, STANDARD_ROOT, "--tmpfs", self._disks]
        options += ["--ro-bind", self.devices, self.devices, "--ro-bind", self._agent, self._agent]
        for folder in (self.blobs, *(self._disks / disk for disk in self.disks())):
            options += ["--bind-try", folder, folder]
        return options

    def _boot(self, confinement: list[str | Path], settings: Path, variables: dict[str, str]) -> None:
        with (
            unix_transport.listen(self.folder) as listener,  # Made out here, the socket is out of a job's reach.
            self._power.open("wb") as power,
            self._boot_log.open("wb") as output,
        ):
            fcntl.flock(power, fcntl.LOCK_EX)
            subprocess.run(
                [*confinement, *python_command("director.vm_agent.boot:main", settings, listener.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[power.fileno(), listener.fileno()],
                cwd="/",
                env=_inherited(*_INHERITED) | variables,
                start_new_session=True,
                timeout=BOOT_SECONDS,
                check=False,
            )

    def _last_output(self) -> str:
        logs = (self._boot_log, self._layout.agent_logs / "agent.log")
        return "\n".join(files.tail(log) for log in logs if log.is_file() and log.resolve() == log).strip()

    def _mark(self) -> str:
        """Returns the mark of this VM's processes.

        It has the folder's inode, so that a copy of the state folder cannot claim the original's processes.
        """
        return f"{self.folder.name}-{self.folder.stat().st_ino}"


def _inherited(*names: str) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}
