"""Mounts and migrates persistent disks.

A device is a folder whose `data` is the file system. The mounted one appears at `/var/vcap/store`, and a
named one is linked from `/var/vcap/instance/disks`.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from director.artifacts.archives import list_folder
from director.system import files
from director.vm_agent.errors import RequestError
from director.vm_agent.layout import file_name
from director.vm_agent.platform import Platform
from director.vm_agent.programs import Command, Log, Programs
from director.vm_agent.waiting import in_thread

FILE_SYSTEM = "data"
_MIGRATION = "migration.json"
"""The file that says how far a migration got. It is on the target disk, so that any VM can read it."""


class Disks:
    """The VM's persistent disks: which are known, which is mounted at `store`, and which is a migration's target."""

    def __init__(self, platform: Platform, devices: Path, programs: Programs) -> None:
        self._platform = platform
        self._layout = layout = platform.layout
        self._devices = devices
        self._programs = programs
        self._record = layout.bosh / "disks.json"
        saved = files.read_json(self._record, {})
        self._hints: dict[str, str] = saved.get("hints", {})
        self._store: str | None = saved.get("store")
        self._spare: str | None = saved.get("spare")
        """A second mounted disk, which waits to be migrated to."""

    def recover(self) -> None:
        """Mount again what was mounted, unless it has been detached since."""
        self._save(self._store, self._spare)

    def has_lost_store(self) -> bool:
        """Whether the disk that was the store has been detached or has gone, without being unmounted first."""
        return self._store is not None and not self._is_attached(self._store)

    def mounted(self) -> list[str]:
        return [cid for cid in (self._store, self._spare) if cid and self._is_attached(cid)]

    def add(self, cid: str, hint: str) -> None:
        self._hints[cid] = file_name(hint, "device")
        self._save(self._store, self._spare)

    def remove(self, cid: str) -> None:
        self._hints.pop(cid, None)
        self._save(self._store, self._spare)

    def associate(self, cids: Mapping[str, str]) -> None:
        """Links each named disk under its name, given their cloud ids by name, and removes the links of others."""
        targets = {file_name(name, "disk"): self._device(cid) / FILE_SYSTEM for name, cid in cids.items()}
        folder = self._layout.named_disks
        for link in folder.glob("*"):
            if link.name not in targets and link.is_symlink():
                link.unlink()
        for name, target in targets.items():
            folder.mkdir(parents=True, exist_ok=True)
            files.relink(folder / name, target)

    def mount(self, cid: str) -> None:
        self._device(cid)
        if self._store not in self.mounted():
            self._save(cid, self._spare)
        elif cid != self._store:
            self._save(self._store, cid)

    def unmount(self, cid: str) -> bool:
        was_mounted = cid in self.mounted()
        self._save(None if cid == self._store else self._store, None if cid == self._spare else self._spare)
        return was_mounted

    async def migrate(self, old: str, new: str) -> None:
        """Copies the data of `old` to `new`, and mounts `new` in its place. `old` is left unmounted and unchanged."""
        if old == new:
            raise RequestError(f"cannot migrate the disk {old} to itself")
        progress = files.read_json(self._device(new) / _MIGRATION)
        finished = progress == {"from": old, "finished": True}
        # While `old` is mounted at `store`, jobs may have written to it since an earlier copy.
        if not finished or (self._store == old and self._has_data(old)):
            interrupted = progress == {"from": old, "finished": False}
            if self._has_data(new) and not (self._has_data(old) and (finished or interrupted)):
                raise RequestError(f"the disk {new} has data of its own, which a copy of {old} would destroy")
            await self._copy(old, new)
        self._save(new, None)

    async def _copy(self, old: str, new: str) -> None:
        source, target = self._device(old) / FILE_SYSTEM, self._device(new) / FILE_SYSTEM
        files.write_json(target.with_name(_MIGRATION), {"from": old, "finished": False})
        await in_thread(_empty, target)
        log = Log.at(self._layout.agent_logs / "migrate_disk.log")
        if await self._programs.run(Command(["cp", "-a", f"{source}/.", target], log, log)):
            raise RequestError(f"cannot copy the disk {old} to {new}\n{log.tail()}")
        await in_thread(_flush, target)
        files.write_json(target.with_name(_MIGRATION), {"from": old, "finished": True})

    def _has_data(self, cid: str) -> bool:
        return any((self._device(cid) / FILE_SYSTEM).iterdir())

    def _is_attached(self, cid: str | None) -> bool:
        return cid is not None and cid in self._hints and (self._devices / self._hints[cid]).is_dir()

    def _device(self, cid: str) -> Path:
        if not self._is_attached(cid):
            raise RequestError(f"Persistent disk with volume id '{cid}' could not be found")
        return self._devices / self._hints[cid]

    def _save(self, store: str | None, spare: str | None) -> None:
        store = store if self._is_attached(store) else None
        spare = spare if self._is_attached(spare) and spare != store else None
        files.write_json(self._record, {"hints": self._hints, "store": store, "spare": spare})
        self._platform.mount_store(self._device(store) / FILE_SYSTEM if store else None)
        self._store, self._spare = store, spare


def _empty(folder: Path) -> None:
    for path in folder.iterdir():
        files.remove(path)


def _flush(folder: Path) -> None:
    for path in [folder, *list_folder(folder).values()]:
        if not path.is_symlink() and (path.is_file() or path.is_dir()):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
