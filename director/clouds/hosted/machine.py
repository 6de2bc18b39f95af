"""What is common to a VM of either cloud on this host: its folder, its records and its power state."""

import asyncio
import fcntl
import socket
import time
from abc import ABC, abstractmethod
from pathlib import Path

from director.clouds.base import CpiError
from director.clouds.hosted.addresses import Networks
from director.system import files
from director.vm_agent import unix_transport

BOOT_SECONDS = 60
CONNECT_SECONDS = 10
_POWER_OFF_SECONDS = 30


class HostedMachine(ABC):
    """One VM. Its folder exists exactly as long as the VM does, and the caller holds that folder's lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.devices = folder / "devices"
        """A symlink for each attached disk; there is no other record of an attachment."""
        self.blobs = folder / "blobs"
        """Where the director and the agent leave blobs for each other."""
        self._record = folder / "vm.json"
        self._power = folder / "power.lock"
        """The file whose lock shows that the VM is on: from before its boot, while its first process or agent lives."""

    def assemble(self, agent_id: str, networks: Networks, stemcell: Path | None) -> None:
        """Fills the new folder. `stemcell` is the folder of an uploaded stemcell, and None for the built-in one."""
        self.devices.mkdir()
        self.blobs.mkdir()
        files.write_json(self._record, {"agent_id": agent_id, "networks": networks})

    def networks(self) -> Networks:
        """The VM's network settings, which are empty once its deletion has got past its processes."""
        networks: Networks = files.read_json(self._record, {}).get("networks", {})
        return networks

    def disks(self) -> list[str]:
        return sorted(path.name for path in self.devices.glob("disk-*"))

    def attach(self, disk: Path) -> None:
        """Attaches the disk with that folder, unless it is attached already."""
        files.relink(self.devices / disk.name, Path("../../..", disk.parent.name, disk.name))

    def detach(self, disk: str) -> None:
        (self.devices / disk).unlink()

    def is_on(self) -> bool:
        try:
            with self._power.open("rb") as power:
                fcntl.flock(power, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def destroy(self) -> None:
        """Deletes the VM. The folder goes last, so that an interrupted deletion can be found and repeated."""
        self.power_off()
        self._record.unlink(missing_ok=True)
        self._remove_folder()

    def power_on(self) -> None:
        """Boots the VM unless it is on, and returns when its agent listens."""
        if not self.is_on():
            self._launch()
        try:
            ping = unix_transport.request(self.folder, {"method": "ping", "arguments": []})
            asyncio.run(asyncio.wait_for(ping, BOOT_SECONDS))
        except OSError:
            cause = f"the agent of {self.folder.name} did not start\n{self._last_output()}"
            raise CpiError("CloudError", cause) from None

    def power_off(self) -> None:
        """Ends every process of the VM."""
        deadline = time.monotonic() + _POWER_OFF_SECONDS
        self._kill_processes()
        while self.is_on():  # A director that was killed may have left a boot just beginning.
            if time.monotonic() > deadline:
                raise CpiError("CloudError", f"{self.folder.name} has processes that this director cannot see")
            time.sleep(0.01)
            self._kill_processes()

    @abstractmethod
    def shell(self, command: str | None) -> list[str]:
        """See `VmAccess.shell`."""

    @abstractmethod
    def connect(self, address: str, port: int) -> socket.socket:
        """See `VmAccess.connect`."""

    @abstractmethod
    def _launch(self) -> None:
        """Starts the VM's first process, which inherits the power lock."""

    @abstractmethod
    def _kill_processes(self) -> None:
        """Kills those of the VM's processes that exist by now."""

    @abstractmethod
    def _last_output(self) -> str:
        """Returns the end of what the VM printed while it booted."""

    def _identity(self) -> tuple[str, Networks]:
        """The agent id and the networks with which the VM was created."""
        record = files.read_json(self._record)
        if record is None:
            raise CpiError("CloudError", f"{self.folder.name} is partly deleted: delete it again")
        return record["agent_id"], record["networks"]

    def _remove_folder(self) -> None:
        files.remove(self.folder)
