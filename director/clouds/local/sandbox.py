"""Gives a VM its own /var/vcap and a `vcap` user with bubblewrap, where that works. The rest is the host's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from director.vm_agent.layout import STANDARD_ROOT, Layout

_PROBE_SECONDS = 10


def sandbox_command(root: Path, blobs: Path) -> list[str]:
    """What to put before a command so that it sees `root` as /var/vcap; nothing if that cannot be done here."""
    bwrap = shutil.which("bwrap")
    needed = (root, blobs, Path(sys.executable), Path(__file__))
    if bwrap is None or any(path.resolve().is_relative_to(STANDARD_ROOT) for path in needed):
        return []
    try:
        mounts = [*_own_var(), "--bind", str(root), STANDARD_ROOT, *_vcap_user(Layout(root).bosh / "etc")]
        command = [bwrap, "--dev-bind", "/", "/", *mounts, "--"]
        subprocess.run(
            [*command, "/bin/sh", "-c", f"test -w {STANDARD_ROOT}"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
            cwd="/",
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return []
    return command


def _vcap_user(folder: Path) -> list[str]:
    """`vcap` is a second name for the director's own user and group, so that `chown vcap:vcap` succeeds."""
    entries = {
        "passwd": f"vcap:x:{os.getuid()}:{os.getgid()}::{STANDARD_ROOT}:/bin/sh",
        "group": f"vcap:x:{os.getgid()}:",
    }
    folder.mkdir(parents=True, exist_ok=True)
    options = []
    for name, entry in entries.items():
        if (original := Path("/etc", name).resolve()).is_file():
            others = [line for line in original.read_bytes().splitlines() if not line.startswith(b"vcap:")]
            (folder / name).write_bytes(b"\n".join([*others, entry.encode(), b""]))
            options += ["--ro-bind", str(folder / name), str(original)]
    return options


def _own_var() -> list[str]:
    """A mount point cannot be made in the host's /var, so the VM gets another /var with the same things in it."""
    options = ["--tmpfs", "/var"]
    for path in sorted(set(Path("/var").iterdir()) - {Path(STANDARD_ROOT)}):
        if path.is_symlink():
            options += ["--symlink", str(path.readlink()), str(path)]
        else:
            options += ["--dev-bind-try", str(path), str(path)]
    return options
