"""Lets a package that was compiled under one VM's folder run under another's."""

import os
from pathlib import Path

from director.artifacts.archives import list_folder
from director.system import files
from director.vm_agent.layout import STANDARD_ROOT

_RECORD = ".relocations.json"
_MOST_TEXT_BYTES = 16 * 2**20


def make_portable(package: Path, root: Path) -> None:
    """Make symlinks into the VM relative, and note the text files that name a folder which only this VM has."""
    naming_root = []
    for name, path in list_folder(package).items():
        if path.is_symlink():
            if (target := path.readlink()).is_relative_to(root):
                files.relink(path, os.path.relpath(target, path.parent))
        elif root != Path(STANDARD_ROOT) and os.fsencode(root) in _text_of(path):
            naming_root.append(name)
    if naming_root:
        files.write_json(package / _RECORD, {"root": str(root), "files": naming_root})


def relocate(package: Path, root: Path) -> None:
    """Put this VM's folder into the files that `make_portable` noted."""
    record = files.read_json(package / _RECORD)
    if record is None:
        return
    contents = list_folder(package)
    for path in (contents[name] for name in record["files"] if not contents[name].is_symlink()):
        mode = path.stat().st_mode
        text = path.read_bytes()
        path.unlink()
        path.write_bytes(text.replace(os.fsencode(record["root"]), os.fsencode(root)))
        path.chmod(mode)
    (package / _RECORD).unlink()


def _text_of(path: Path) -> bytes:
    """Returns a text file's content. A binary file gives nothing, since a path of another length would corrupt it."""
    content = path.read_bytes() if path.is_file() and path.stat().st_size <= _MOST_TEXT_BYTES else b""
    return b"" if b"\0" in content else content
