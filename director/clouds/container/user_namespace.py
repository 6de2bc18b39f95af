"""Runs the host's programs in a user namespace that has the VMs' ids, which an ordinary user has no other way to use.

In that namespace the operator is root, and the ids from 1 on are a VM's ids from 0 on. Each VM has a further user
namespace inside it, so a VM's root has no more right to the operator's files than a stranger has.
"""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from director.clouds.base import CpiError
from director.clouds.container.host import IDS_PER_VM, environment, subordinate_ids

VM_ROOT = 1
"""The user and group id of a VM's root in the operator's namespace."""
_WAIT_FOR_IDS = 'echo; read _ && exec "$@"'
_BECOME_ROOT = ("setpriv", "--reuid=0", "--regid=0", "--clear-groups")


def run(command: Sequence[str | Path], **options: Any) -> None:
    """Runs a program to its end, even if the director is killed, and raises `CpiError` with its output if it fails."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, **options}
    ended = subprocess.run(command, env=environment(), start_new_session=True, check=False, **options)
    _check(ended.returncode, ended.stderr)


def run_as_root(
    command: Sequence[str | Path], folder: Path, source: IO[bytes] | None = None, *, of_vm: bool = False
) -> None:
    """Runs a program in `folder` as root of a new namespace: the operator's, or one like a VM's.

    The program inherits the descriptor of `source`.
    """
    program = [*_BECOME_ROOT, *command] if of_vm else command
    with subprocess.Popen(
        ["unshare", "--user", "--keep-caps", "sh", "-c", _WAIT_FOR_IDS, "sh", *program],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=[source.fileno()] if source else [],
        cwd=folder,
        env=environment(),
        start_new_session=True,
    ) as child:
        assert child.stdout is not None
        if (greeting := child.stdout.readline()) != b"\n":
            _check(child.wait(), greeting)
        _map_ids(child.pid, of_vm)
        output, _ = child.communicate(b"\n")
    _check(child.returncode, output)


def remove(path: Path) -> None:
    """Removes a folder in which a VM's users may own files."""
    if path.exists():
        run_as_root(["rm", "-rf", "--", path.name], path.parent)


def make_for_vm(folder: Path) -> None:
    """Makes a folder that a VM's root owns."""
    folder.mkdir()
    folder.chmod(0o755)
    run_as_root(["chown", f"{VM_ROOT}:{VM_ROOT}", "."], folder)


def unpack(archive: Path, target: Path, compression: str = "") -> None:
    """Unpacks a root filesystem with its owners and capabilities. As a VM's root, `tar` can harm nothing else."""
    make_for_vm(target)
    tar = (
        f"tar --extract {compression} --file=- --numeric-owner --same-owner --same-permissions --xattrs "
        "--xattrs-include=security.capability --anchored --exclude='./dev/*' --exclude='dev/*'"
    )
    with archive.open("rb") as source:
        run_as_root(["bash", "-c", f"exec {tar} <&{source.fileno()}"], target, source, of_vm=True)


def _map_ids(pid: int, of_vm: bool) -> None:
    ids = subordinate_ids()
    for kind, own, first in (("uid", os.geteuid(), ids.uid), ("gid", os.getegid(), ids.gid)):
        ranges = f"0 {first} {IDS_PER_VM}" if of_vm else f"0 {own} 1\n{VM_ROOT} {first} {IDS_PER_VM}"
        if os.geteuid() == 0:
            Path(f"/proc/{pid}/{kind}_map").write_text(ranges)
        else:
            run([f"new{kind}map", str(pid), *ranges.split()])


def _check(status: int, output: bytes | None) -> None:
    if status:
        lines = (output or b"").decode(errors="replace").strip().splitlines()
        raise CpiError("CloudError", "\n".join(lines[-10:]) or f"a program ended with status {status}")
