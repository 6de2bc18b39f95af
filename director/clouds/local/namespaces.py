"""A program that runs a command in the namespaces of a local VM.

It is a program because a process cannot leave a user namespace that it has joined. It imports only the standard
library, and all of that before it joins, since the VM's view of the files is not the host's.
"""

import ctypes
import fcntl
import os
import signal
import sys
import warnings  # noqa: F401 (`os.execvpe` would import it after joining)
from pathlib import Path
from typing import NoReturn

_NS_GET_USERNS = 0xB701
_PR_SET_DUMPABLE, _PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 4, 24, 38
_CAPABILITY_VERSION = 0x20080522
_CANNOT_ENTER = 255

_libc = ctypes.CDLL(None, use_errno=True)


def command_line(*arguments: object) -> list[str]:
    """Returns the command line that runs this program."""
    return [sys.executable, "-I", "-S", __file__, *map(str, arguments)]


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


def _leads_terminal() -> bool:
    """Returns whether stdin is a terminal that was made for this program."""
    try:
        return os.tcgetpgrp(0) == os.getsid(0) == os.getpid()
    except OSError:
        return False


def _join(pid: str) -> None:
    """Joins a process's namespaces, and gives up the capabilities that come with that."""
    theirs = {kind: os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in ("ipc", "pid", "mnt", "user")}
    differing = [kind for kind, descriptor in theirs.items() if not _is_ours(descriptor, kind)]
    owner = fcntl.ioctl(theirs["mnt"], _NS_GET_USERNS)  # bubblewrap may put a second user namespace inside it.
    if not _is_ours(owner, "user"):
        _check(_libc.setns(owner, 0))
    for kind in differing:
        if not os.path.sameopenfile(theirs[kind], owner):
            _check(_libc.setns(theirs[kind], 0))
    for descriptor in (*theirs.values(), owner):
        os.close(descriptor)
    if "user" in differing:
        _drop_privileges()


def _is_ours(namespace: int, kind: str) -> bool:
    return os.path.samestat(os.fstat(namespace), Path(f"/proc/self/ns/{kind}").stat())


def _drop_privileges() -> None:
    capability = 0
    while _prctl(_PR_CAPBSET_DROP, capability) == 0:  # It fails after the last one that this kernel has.
        capability += 1
    _check(_libc.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()))
    _check(_prctl(_PR_SET_NO_NEW_PRIVS, 1))
    _check(_prctl(_PR_SET_DUMPABLE, 0))  # Until it runs the command, the child has the operator's environment.


def _prctl(option: int, value: int) -> int:
    return int(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def _check(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


if __name__ == "__main__":
    try:
        run(*sys.argv[1:])
    except OSError as error:
        print(f"cannot enter the VM: {error}", file=sys.stderr)
        sys.exit(_CANNOT_ENTER)
