"""The copy of the agent's code that VMs run.

A copy is readable by a VM's users whatever the modes of the installation are, and an upgrade of the director leaves it
as it is under a running VM. It runs on the built-in image's Python, even on a VM with an uploaded stemcell.
"""

import hashlib
from functools import cache
from pathlib import Path

from director.clouds.container import user_namespace
from director.clouds.container.image import cache_folder
from director.system import files
from director.system.files import locked
from director.system.installation import agent_packages

_COMPILE = "import sys; sys.path.insert(0, '.'); import director.vm_agent.linux.init, director.vm_agent.linux.monit_cli"
_FILES_OF_A_VM = "vm_agent/linux/root/**/*"


def image_python(image: Path, seen_at: Path) -> list[str]:
    """The command line of the image's Python, for a process that sees the image at `seen_at` and not as its root."""
    loader = seen_at / min(image.glob("usr/lib/*-linux-*/ld-linux*.so.*")).relative_to(image)
    return [str(loader), "--library-path", str(loader.parent), str(seen_at / "usr/bin/python3"), "-I", "-S", "-Xutf8"]


def ensure_agent_code(image: Path) -> Path:
    copy = cache_folder() / "agents" / f"{image.name}-{_digest()}"
    if not copy.exists():
        copy.parent.mkdir(exist_ok=True)
        with locked(copy.parent):
            if not copy.exists():
                _fill(partial := files.fresh_folder(copy.with_name(".partial")), image)
                partial.rename(copy)
    return copy


def _fill(folder: Path, image: Path) -> None:
    for name, source in _sources().items():
        target = folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(source.read_bytes())
    user_namespace.run([*image_python(image, image), "-c", _COMPILE], cwd=folder)
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755)


@cache
def _sources() -> dict[Path, Path]:
    """Returns the files to copy, by their paths in the copy."""
    sources: dict[Path, Path] = {}
    for package in agent_packages():
        paths = sorted([*package.rglob("*.py"), *package.glob(_FILES_OF_A_VM)])
        sources |= {path.relative_to(package.parent): path for path in paths if path.is_file()}
    return sources


@cache
def _digest() -> str:
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in _sources().values())).hexdigest()[:12]
