"""Runs a package's packaging script, on a VM that has its dependencies and nothing else."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from director.artifacts.archives import extract, pack
from director.system import files
from director.vm_agent import relocation
from director.vm_agent.blob_access import BlobAccess
from director.vm_agent.errors import RequestError
from director.vm_agent.installer import Installer
from director.vm_agent.layout import file_name
from director.vm_agent.platform import Platform
from director.vm_agent.programs import Command, Log, Programs
from director.vm_agent.waiting import in_thread
from models.blob import Blob


class Compiler:
    """Compiles a package from its source blob, and delivers the result as a new blob."""

    def __init__(self, platform: Platform, blobs: BlobAccess, installer: Installer, programs: Programs) -> None:
        self._platform = platform
        self._layout = layout = platform.layout
        self._blobs = blobs
        self._installer = installer
        self._programs = programs
        self._sources = layout.data / "compile"

    async def compile(self, source: Blob, name: str, version: str, dependencies: Mapping[str, Blob]) -> dict[str, str]:
        folder, target = self._sources / file_name(name, "package"), self._layout.packages / name
        try:
            await in_thread(self._set_up, source, dependencies, folder, target)
            if (folder / "packaging").exists():
                await self._run_packaging(name, version, folder, target)
            return await in_thread(self._deliver, target)
        finally:
            await in_thread(self._clear)

    def _set_up(self, source: Blob, dependencies: Mapping[str, Blob], folder: Path, target: Path) -> None:
        self._clear()
        self._installer.install_packages(dependencies)
        extract(self._blobs.fetch(source), folder)
        self._platform.lay_out(files.fresh_folder(target), "compiling")

    async def _run_packaging(self, name: str, version: str, folder: Path, target: Path) -> None:
        variables = {
            "BOSH_COMPILE_TARGET": str(folder),
            "BOSH_INSTALL_TARGET": str(target),
            "BOSH_PACKAGE_NAME": name,
            "BOSH_PACKAGE_VERSION": version,
        }
        log = Log.at(self._layout.agent_logs / f"packaging-{name}.log")
        command = Command([shutil.which("bash") or "/bin/sh", "-x", "packaging"], log, log, variables, folder)
        if status := await self._programs.run(command, keep_daemons=False):
            output = log.tail() + self._programs.advice_on(log.tail())
            raise RequestError(f"the packaging script of {name!r} failed with exit status {status}\n{output}")

    def _deliver(self, target: Path) -> dict[str, str]:
        if not target.is_symlink():  # Where packages are links, a relative path from one to another leads nowhere.
            relocation.make_portable(target, self._layout.root)
        archive = self._sources / ".compiled.tgz"
        pack(target.resolve(), archive)
        return self._blobs.deliver(archive)

    def _clear(self) -> None:
        """Removes all that a compilation used, including its dependencies, which the script may have changed."""
        self._installer.install_packages({})
        files.remove(self._sources)
        files.fresh_folder(self._layout.tmp)
