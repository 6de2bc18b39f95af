"""An operator's way into a VM, which the built-in clouds with real processes offer."""

import socket
from typing import Protocol, runtime_checkable


@runtime_checkable
class VmAccess(Protocol):
    """A cloud that can run a command on one of its VMs and connect to a VM's ports."""

    def shell(self, vm_cid: str, command: str | None) -> list[str]:
        """Returns the host's command line that runs `command`, or a login shell, on the VM as its root.

        That command line passes on the caller's stdin, stdout and stderr, and exits with the command's status.
        Raises `CpiError` if the VM is missing or off.
        """

    def connect(self, vm_cid: str, address: str, port: int) -> socket.socket:
        """Returns a TCP socket that is connected to the port, as seen from the VM's network.

        Raises `OSError` if the connection is refused.
        """
