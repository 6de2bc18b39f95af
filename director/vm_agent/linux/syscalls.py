"""The system calls for mounts, namespaces and privileges, which Python 3.11, or some builds of it, do not offer."""

import ctypes
import os
import signal
import struct
from pathlib import Path

MOUNT_NAMESPACE, CGROUP_NAMESPACE, USER_NAMESPACE, NETWORK_NAMESPACE = 0x20000, 0x2000000, 0x10000000, 0x40000000
READ_ONLY, BIND, RECURSIVE, PRIVATE = 0x1, 0x1000, 0x4000, 0x40000
NO_FOLLOW, WHOLE_TREE = 8, 0x8000
_DETACH = 2
_SET_DUMPABLE, _DROP_CAPABILITY, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVILEGES = 4, 24, 36, 38
_CAPABILITY_VERSION = 0x20080522
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434
_CURRENT_FOLDER, _CLONE, _FROM_DESCRIPTOR = -100, 1, 4
_LIBC = ctypes.CDLL(None, use_errno=True)


def mount(source: str | Path, target: str | Path, kind: str = "", flags: int = 0, options: str = "") -> None:
    arguments = os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), options.encode()
    _checked(_LIBC.mount(*arguments), f"mount {kind or source} at {target}")


def unmount(target: Path, flags: int = 0) -> None:
    """Takes a mount away at once. Processes that have files open there keep those."""
    _checked(_LIBC.umount2(os.fsencode(target), _DETACH | flags), f"unmount {target}")


def clone_mount(folder: Path, flags: int = 0) -> int:
    """A descriptor of a bind mount of the folder, which `place_mount` can put into any mount namespace."""
    return _checked(_LIBC.syscall(_OPEN_TREE, _CURRENT_FOLDER, os.fsencode(folder), _CLONE | flags), f"bind {folder}")


def place_mount(descriptor: int, target: Path) -> None:
    moved = _LIBC.syscall(_MOVE_MOUNT, descriptor, b"", _CURRENT_FOLDER, os.fsencode(target), _FROM_DESCRIPTOR)
    _checked(moved, f"mount at {target}")


def make_read_only(target: Path) -> None:
    attributes = struct.pack("4Q", READ_ONLY, 0, 0, 0)
    changed = _LIBC.syscall(_MOUNT_SETATTR, _CURRENT_FOLDER, os.fsencode(target), 0, attributes, len(attributes))
    _checked(changed, f"make {target} read-only")


def unshare(kinds: int) -> None:
    _checked(_LIBC.unshare(kinds), "make a namespace")


def open_process(pid: int) -> int:
    """A descriptor that stands for a process, and becomes readable when that ends."""
    return _checked(_LIBC.syscall(_PIDFD_OPEN, pid, 0), f"open process {pid}")


def kill(process: int) -> None:
    """Kills the process that a descriptor stands for."""
    _checked(_LIBC.syscall(_PIDFD_SEND_SIGNAL, process, int(signal.SIGKILL), None, 0), "kill a process")


def enter(pid: int, kinds: int) -> None:
    """Moves the calling thread into those namespaces of a process."""
    process = open_process(pid)
    try:
        _checked(_LIBC.setns(process, kinds), f"enter the namespaces of process {pid}")
    finally:
        os.close(process)


def join(namespace: int) -> None:
    """Moves the calling thread into the namespace that a descriptor stands for."""
    _checked(_LIBC.setns(namespace, 0), "join a namespace")


def adopt_orphans() -> None:
    """Makes this process the parent of each descendant that loses its own."""
    _prctl(_SET_CHILD_SUBREAPER, 1)


def drop_privileges() -> None:
    """Gives up every capability for good, and hides this process's memory and environment from others."""
    capability = 0
    while _prctl(_DROP_CAPABILITY, capability) == 0:  # It fails after the last one that this kernel has.
        capability += 1
    _checked(_LIBC.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()), "drop capabilities")
    _checked(_prctl(_SET_NO_NEW_PRIVILEGES, 1), "forbid new privileges")
    _checked(_prctl(_SET_DUMPABLE, 0), "hide this process")


def _prctl(option: int, value: int) -> int:
    return int(_LIBC.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def _checked(result: int, action: str) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"cannot {action}: {os.strerror(number)}")
    return result
