"""One container VM: its folder, and the processes of the host that boot it, enter it and end it."""

import fcntl
import json
import os
import socket
import subprocess
from contextlib import ExitStack, suppress
from dataclasses import asdict
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from director.clouds.base import CpiError
from director.clouds.container import bundle, inside, user_namespace
from director.clouds.container.agent_code import ensure_agent_code, image_python
from director.clouds.container.image import ensure_image
from director.clouds.container.network import wiring_of
from director.clouds.container.switch import SwitchClient, end_process
from director.clouds.container.user_namespace import VM_ROOT
from director.clouds.hosted.addresses import Networks
from director.clouds.hosted.machine import CONNECT_SECONDS, HostedMachine
from director.system import files
from director.system.host_port import Address
from director.system.installation import calling, python_command
from director.vm_agent import unix_transport
from director.vm_agent.layout import STANDARD_ROOT, Settings
from director.vm_agent.linux import paths

ROOT_FILESYSTEM = "rootfs"
"""The name of the root filesystem in an uploaded stemcell's folder."""
DEVICE = "device"
"""The part of a disk's folder that a VM sees. The cloud's records of the disk stay out of its reach."""
_FIRST_SPARE_DESCRIPTOR = 10
_INIT = calling("director.vm_agent.linux.init:main", [paths.AGENT_CODE])


class ContainerMachine(HostedMachine):
    """A VM whose root filesystem is an overlay on its stemcell, with what it has changed in `upper/`."""

    def __init__(self, folder: Path, switch: SwitchClient, signals: Address | None) -> None:
        super().__init__(folder)
        self._switch = switch
        self._signals = signals
        self._stemcell = folder / "stemcell"
        self._console = folder / "console.log"
        self._pid_file = folder / inside.PID_FILE

    def assemble(self, agent_id: str, networks: Networks, stemcell: Path | None) -> None:
        if stemcell:
            self._stemcell.symlink_to(Path("../..", stemcell.parent.name, stemcell.name, ROOT_FILESYSTEM))
        super().assemble(agent_id, networks, stemcell)
        self.blobs.chmod(0o777)  # The VM's root is another user. The VM's folder keeps everyone else out.

    def power_on(self) -> None:
        super().power_on()
        self.relay_signals()

    def attach(self, disk: Path) -> None:
        super().attach(disk)
        if pid := self._pid():
            self._run_inside("attach", pid, disk.name, disk / DEVICE, VM_ROOT)

    def detach(self, disk: str) -> None:
        if pid := self._pid():
            self._run_inside("detach", pid, disk)
        super().detach(disk)

    def relay_signals(self) -> None:
        """Lets jobs reach the URLs of wait conditions, which name a port of the host's loopback."""
        if self._signals and (pid := self._pid()):
            self._switch.relay(pid, self._signals.host, self._signals.port)

    def shell(self, command: str | None) -> list[str]:
        """Returns the command line that runs `command`, or a login shell, in the VM's namespaces.

        A login shell gets a terminal of the VM's own, which `sudo` and the like need.
        """
        namespaces = ("--user", "--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup")
        variables = (f"PATH={paths.SEARCH_PATH}", "HOME=/root", "USER=root", f"TERM={os.environ.get('TERM', 'dumb')}")
        login = ["runuser", "--pty", "--login"] if command is None else ["bash", "--login", "-c", command]
        entrance = ["nsenter", f"--target={self._pid()}", *namespaces, "--wdns=/root"]
        return ["env", "--ignore-environment", *variables, *entrance, *login]

    def connect(self, address: str, port: int) -> socket.socket:
        family = socket.AF_INET6 if ip_address(address).version == 6 else socket.AF_INET
        ours, theirs = socket.socketpair()
        with ours, theirs, ExitStack() as on_failure:
            self._run_inside("send_socket", self._pid(), family.value, stdin=theirs)
            connection = on_failure.enter_context(socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0]))
            connection.settimeout(CONNECT_SECONDS)
            connection.connect((address, port))
            connection.settimeout(None)
            on_failure.pop_all()
        return connection

    def _kill_processes(self) -> None:
        if pid := self._pid():
            end_process(pid)
            self._pid_file.unlink()

    def _last_output(self) -> str:
        return files.tail(self._console)

    def _remove_folder(self) -> None:
        user_namespace.remove(self.folder)

    def _pid(self) -> int | None:
        """The VM's first process. Only the power lock shows that the number is not one from before a restart."""
        with suppress(FileNotFoundError):
            return int(self._pid_file.read_text()) if self.is_on() else None
        return None

    def _launch(self) -> None:
        (self.folder / inside.BOOT_FILE).write_text(json.dumps(self._boot_plan()))
        self._switch.start()
        self._pid_file.unlink(missing_ok=True)
        self._power.touch()
        with (
            self._power.open("rb") as power,
            unix_transport.listen(self.folder) as listener,
            os.fdopen(os.open(self._switch.lifeline, os.O_RDONLY | os.O_NONBLOCK), "rb") as lifeline,
            self._console.open("wb") as console,
            ExitStack() as copies,
        ):
            fcntl.flock(power, fcntl.LOCK_EX)
            inherited = [
                fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, _FIRST_SPARE_DESCRIPTOR)
                for file in (listener, lifeline, power)
            ]
            for descriptor in inherited:
                copies.callback(os.close, descriptor)
            try:
                self._run_inside("boot", *inherited, pass_fds=inherited, stdout=console, stderr=subprocess.STDOUT)
            except CpiError:
                raise CpiError("CloudError", f"{self.folder.name} did not boot\n{files.tail(self._console)}") from None

    def _boot_plan(self) -> dict[str, Any]:
        agent_id, networks = self._identity()
        image = ensure_image()
        python = image_python(image, paths.RUNTIME)
        settings = Settings(agent_id, networks, STANDARD_ROOT, str(paths.DEVICES), str(paths.BLOBS))
        first_process = [*python, *_INIT, json.dumps(asdict(settings)), *python]
        folders = {
            "vm": self.folder,
            "stemcell": self._stemcell if self._stemcell.is_symlink() else image,
            "image": image,
            "agent": ensure_agent_code(image),
            "blobs": self.blobs,
        }
        return {
            "stage": str(bundle.STAGE),
            "owner": VM_ROOT,
            "folders": {name: str(folder) for name, folder in folders.items()},
            "disks": {
                disk: str(self.devices / disk / DEVICE) for disk in self.disks() if (self.devices / disk).exists()
            },
            "configuration": bundle.configuration(agent_id, first_process),
            **asdict(wiring_of(networks)),
        }

    def _run_inside(self, step: str, *arguments: object, **options: Any) -> None:
        command = python_command(f"{inside.__name__}:{step}", *arguments)
        user_namespace.run([*self._switch.entrance(), *command], cwd=self.folder, **options)
