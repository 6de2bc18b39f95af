"""A program that runs a command, or mounts or unmounts a disk, in the namespaces of a local VM.

It is a program because a process cannot leave a user namespace that it has joined. It imports all that it needs
before it joins, since the VM's view of the files is not the host's.
"""

import fcntl
import os
import signal
import sys
import warnings  # noqa: F401 (`os.execvpe` would import it after joining)
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NoReturn

from director.vm_agent.linux import syscalls

_NS_GET_USERNS = 0xB701
_CANNOT_ENTER = 255


def main(action: str, *arguments: str) -> None:
    """Calls the function that `action` names."""
    actions: dict[str, Callable[..., None]] = {"run": run, "mount": mount, "unmount": unmount}
    try:
        actions[action](*arguments)
    except OSError as error:
        print(f"cannot enter the VM: {error}", file=sys.stderr)
        sys.exit(_CANNOT_ENTER)


def run(pid: str, sandboxed: str, root: str, *command: str) -> NoReturn:
    """Runs a command with the environment, view and privileges of the VM's first process, and exits with its status."""
    entries = (os.fsdecode(entry).partition("=") for entry in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"))
    environment = {name: value for name, _, value in entries if name}
    environment |= {
        "PATH": f"{root}/bosh/bin:{environment.get('PATH', os.defpath)}",
        "TMPDIR": f"{root}/data/tmp",
        "VCAP_ROOT": root,
        "TERM": os.environ.get("TERM", "dumb"),
    }
    if sandboxed == "True":
        _join(pid)
    os.chdir(root)
    os.umask(0o022)
    ignored = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGTTOU)
    for number in ignored:  # They are sent to the whole process group, and are the command's to answer.
        signal.signal(number, signal.SIG_IGN)
    has_terminal = _leads_terminal()
    if child := os.fork():  # Only a child is in the VM's pid namespace.
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        sys.exit(status if status >= 0 else 128 - status)
    if has_terminal:  # A shell's job control needs a process group that it can see.
        os.setpgid(0, 0)
        os.tcsetpgrp(0, os.getpid())
    for number in (*ignored, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvpe(command[0], command, environment)


def mount(pid: str, folder: str) -> None:
    """Makes a folder of the host appear in the VM at the same path, unless it is there already."""
    with ExitStack() as stack:
        mounts = _open_namespace(pid, "mnt", stack)
        _join_owner(mounts, stack)
        syscalls.unshare(syscalls.MOUNT_NAMESPACE)  # A copy of the host's mounts, from which this process may take one.
        tree = syscalls.clone_mount(Path(folder), syscalls.WHOLE_TREE)
        syscalls.join(mounts)
    if not os.path.ismount(folder):
        Path(folder).mkdir(exist_ok=True)
        syscalls.place_mount(tree, Path(folder))


def unmount(pid: str, folder: str) -> None:
    """Takes a folder of the host out of the VM, if it is there."""
    with ExitStack() as stack:
        mounts = _open_namespace(pid, "mnt", stack)
        _join_owner(mounts, stack)
        syscalls.join(mounts)
    if os.path.ismount(folder):
        syscalls.unmount(Path(folder), syscalls.NO_FOLLOW)
        Path(folder).rmdir()


def _leads_terminal() -> bool:
    """Returns whether stdin is a terminal that was made for this program."""
    try:
        return os.tcgetpgrp(0) == os.getsid(0) == os.getpid()
    except OSError:
        return False


def _join(pid: str) -> None:
    """Joins a process's namespaces, and gives up the capabilities that come with that."""
    with ExitStack() as stack:
        theirs = {kind: _open_namespace(pid, kind, stack) for kind in ("ipc", "pid", "mnt", "user")}
        differing = [kind for kind, descriptor in theirs.items() if not _is_ours(descriptor, kind)]
        owner = _join_owner(theirs["mnt"], stack)
        for kind in differing:
            if not os.path.sameopenfile(theirs[kind], owner):
                syscalls.join(theirs[kind])
    if "user" in differing:
        syscalls.drop_privileges()  # Until it runs the command, the child has the operator's environment.


def _open_namespace(pid: str, kind: str, stack: ExitStack) -> int:
    return stack.enter_context(Path(f"/proc/{pid}/ns/{kind}").open("rb", buffering=0)).fileno()


def _join_owner(mounts: int, stack: ExitStack) -> int:
    """Joins the user namespace that owns a mount namespace. bubblewrap may run the VM in a second one inside it."""
    owner = fcntl.ioctl(mounts, _NS_GET_USERNS)
    stack.callback(os.close, owner)
    if not _is_ours(owner, "user"):
        syscalls.join(owner)
    return owner


def _is_ours(namespace: int, kind: str) -> bool:
    return os.path.samestat(os.fstat(namespace), Path(f"/proc/self/ns/{kind}").stat())
