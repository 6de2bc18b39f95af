"""The `container` cloud's CPI."""

from ipaddress import IPv4Network
from pathlib import Path
from typing import IO, Any

from director.clouds.container import user_namespace
from director.clouds.container.host import check_host
from director.clouds.container.image import image_folder
from director.clouds.container.machine import DEVICE, ROOT_FILESYSTEM, ContainerMachine
from director.clouds.container.network import check_addresses
from director.clouds.container.switch import SwitchClient
from director.clouds.hosted.addresses import Networks
from director.clouds.hosted.cpi import HostedCpi
from director.clouds.hosted.machine import HostedMachine
from director.system.host_port import Address
from director.vm_agent.disks import FILE_SYSTEM

STEMCELL_FORMAT = "warden-tar"


class ContainerCpi(HostedCpi):
    """A CPI whose VMs are containers on one switch. The switch runs for as long as there is a VM."""

    name = "container"
    dynamic_range = IPv4Network("100.127.0.0/16")
    file_system = f"{DEVICE}/{FILE_SYSTEM}"

    def __init__(self, root: Path, signals: Address | None) -> None:
        super().__init__(root)
        self._signals = signals
        self._switch = SwitchClient(root / "switch", self._vms.folder)
        self._is_host_checked = False

    def info(self) -> dict[str, Any]:
        return {"api_version": 2, "stemcell_formats": [STEMCELL_FORMAT]}

    def check_host(self) -> None:
        if not self._is_host_checked:
            check_host(needs_image=lambda: not image_folder().exists())
            self._is_host_checked = True

    def delete_vm(self, cid: str) -> None:
        if not self.has_vm(cid):  # A director that was killed may have removed the last VM, and left the switch.
            self._stop_idle_switch()
        super().delete_vm(cid)

    def relay_signals(self, agent_id: str) -> None:
        self._machine_in(self.machine_of(agent_id).folder).relay_signals()

    def _machine_in(self, folder: Path) -> ContainerMachine:
        return ContainerMachine(folder, self._switch, self._signals)

    def _check(self, networks: Networks) -> None:
        self.check_host()
        check_addresses(networks)

    def _destroy(self, machine: HostedMachine) -> None:
        super()._destroy(machine)
        self._stop_idle_switch()

    def _stop_idle_switch(self) -> None:
        with self._vms.locked():
            if not self._vms.all():
                self._switch.stop()

    def _unpack_stemcell(self, image: Path, folder: Path) -> None:
        self.check_host()
        user_namespace.unpack(image, folder / ROOT_FILESYSTEM, "--gzip")

    def _prepare_device(self, device: Path) -> None:
        user_namespace.make_for_vm(device)

    def _run_on_device(self, script: str, device: Path, archive: IO[bytes]) -> None:
        user_namespace.run_as_root(["bash", "-c", script], device, archive, of_vm=True)

    def _remove(self, folder: Path) -> None:
        user_namespace.remove(folder)
