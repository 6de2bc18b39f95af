"""What an agent is told at boot, and where things are on its VM."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from director.vm_agent.errors import RequestError

STANDARD_ROOT = "/var/vcap"
ROOT_VARIABLE = "VCAP_ROOT"


@dataclass(frozen=True)
class Settings:
    """What the cloud tells an agent at boot."""

    agent_id: str
    networks: dict[str, dict[str, Any]]
    root: str
    """The VM's `/var/vcap`, by the path at which its own processes see it."""
    devices: str
    """The folder in which attached disks appear, each under its hint."""
    blobs: str | None = None
    """The director's blob folder. Without it the director is remote, and `env` says how to reach it."""
    env: dict[str, Any] = field(default_factory=dict, repr=False)
    """The `env` that was given to `create_vm`."""


class Layout:
    """The standard folders below a VM's `/var/vcap`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.bosh = root / "bosh"
        """The agent's own files."""
        self.data = root / "data"
        self.jobs = root / "jobs"
        self.packages = root / "packages"
        self.store = root / "store"
        self.named_disks = root / "instance" / "disks"
        self.logs = root / "sys" / "log"
        self.run = root / "sys" / "run"
        self.agent_logs = self.bosh / "log"
        self.scratch = self.bosh / "scratch"
        self.tmp = self.data / "tmp"

    def create(self) -> None:
        for folder in (self.packages, self.logs, self.run, self.agent_logs, self.scratch, self.tmp):
            folder.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):  # On a stemcell logs and pidfiles are at both paths.
            (self.data / "sys").symlink_to("../sys")


def file_name(name: object, kind: str) -> str:
    """Returns a name from a message, after checking that it is safe as one step of a path."""
    if not isinstance(name, str) or name in ("", ".", "..") or "/" in name or "\0" in name:
        raise RequestError(f"{name!r} is not a valid {kind} name")
    return name
