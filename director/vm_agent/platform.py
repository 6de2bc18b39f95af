"""The parts of an agent's work that depend on what kind of system its VM is."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from director.system import files
from director.vm_agent import tools
from director.vm_agent.errors import RequestError
from director.vm_agent.layout import Layout
from director.vm_agent.specs import Spec

_STORE_WITHOUT_DISK = "data/root_store"


class Platform:
    """A VM that shares the host's system. It has one user, mounts nothing, and changes nothing outside its folder."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.variables: dict[str, str] = {}
        """What every program of a release gets in its environment."""
        self.withheld_by_monit: tuple[str, ...] = ()
        """The variables of the agent that start and stop programs do not inherit."""

    def set_up(self) -> None:
        """Makes the folders and commands that jobs expect. It is repeated whenever the agent starts."""
        self.layout.create()
        (self.layout.root / _STORE_WITHOUT_DISK).mkdir(exist_ok=True)
        tools.install(self.layout.bosh / "bin")

    def identity(self, user: str | None, group: str | None) -> dict[str, Any]:
        """The arguments with which `Popen` starts a program as that user and group."""
        return {}

    def command_line(self, arguments: Sequence[str | Path]) -> Sequence[str | Path]:
        """The command line that runs a release's program."""
        return arguments

    def lay_out(self, folder: Path, version: str) -> None:
        """Moves a new package, or the new folder of all jobs, to where the system keeps it, and leaves links."""

    def remove(self, folder: Path) -> None:
        """Removes a package, or the folder of all jobs, wherever `lay_out` has put it."""
        files.remove(folder)

    def mount_store(self, file_system: Path | None) -> None:
        """Makes `/var/vcap/store` show a disk's file system, or no disk."""
        files.relink(self.layout.store, file_system or _STORE_WITHOUT_DISK)

    def set_hosts(self, agent_id: str, records: Sequence[Sequence[str]]) -> None:
        """Has the system resolve each record's name to its address, if it has a hosts file of its own."""

    def trust(self, certificates: str) -> None:
        """Has the system trust the CAs in a PEM text, in place of those given before, if it has a store of its own."""

    def forget_neighbours(self, addresses: Sequence[str]) -> None:
        """Drops the hardware addresses that the system remembers for these addresses, if it has its own network."""

    def add_ssh_account(self, user: str, public_key: str) -> str:
        """Makes a temporary account that this key logs in to, and returns the system's public host key."""
        raise RequestError("this VM shares the accounts of its host, so it cannot be given one")

    def remove_ssh_accounts(self, pattern: str) -> None:
        """Removes the temporary accounts whose names match a regular expression."""

    def finish_install(self, spec: Spec) -> None:
        """Adapts the VM to a spec whose jobs and packages are in place."""
