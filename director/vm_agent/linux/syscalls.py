"""The system calls for mounts and namespaces, which Python 3.11 does not offer."""

import ctypes
import os
import struct
from pathlib import Path

MOUNT_NAMESPACE, CGROUP_NAMESPACE, USER_NAMESPACE, NETWORK_NAMESPACE = 0x20000, 0x2000000, 0x10000000, 0x40000000
READ_ONLY, BIND, RECURSIVE, PRIVATE = 0x1, 0x1000, 0x4000, 0x40000
_DETACH = 2
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_CURRENT_FOLDER, _CLONE, _FROM_DESCRIPTOR = -100, 1, 4
_LIBC = ctypes.CDLL(None, use_errno=True)


def mount(source: str | Path, target: str | Path, kind: str = "", flags: int = 0, options: str = "") -> None:
    arguments = os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), options.encode()
    _checked(_LIBC.mount(*arguments), f"mount {kind or source} at {target}")


def unmount(target: Path) -> None:
    """Takes a mount away at once. Processes that have files open there keep those."""
    _checked(_LIBC.umount2(os.fsencode(target), _DETACH), f"unmount {target}")


def clone_mount(folder: Path) -> int:
    """A descriptor of a bind mount of the folder, which `place_mount` can put into any mount namespace."""
    return _checked(_LIBC.syscall(_OPEN_TREE, _CURRENT_FOLDER, os.fsencode(folder), _CLONE), f"bind {folder}")


def place_mount(descriptor: int, target: Path) -> None:
    moved = _LIBC.syscall(_MOVE_MOUNT, descriptor, b"", _CURRENT_FOLDER, os.fsencode(target), _FROM_DESCRIPTOR)
    _checked(moved, f"mount at {target}")


def make_read_only(target: Path) -> None:
    attributes = struct.pack("4Q", READ_ONLY, 0, 0, 0)
    changed = _LIBC.syscall(_MOUNT_SETATTR, _CURRENT_FOLDER, os.fsencode(target), 0, attributes, len(attributes))
    _checked(changed, f"make {target} read-only")


def unshare(kinds: int) -> None:
    _checked(_LIBC.unshare(kinds), "make a namespace")


def enter(pid: int, kinds: int) -> None:
    """Moves the calling thread into those namespaces of a process."""
    process = os.pidfd_open(pid)
    try:
        _checked(_LIBC.setns(process, kinds), f"enter the namespaces of process {pid}")
    finally:
        os.close(process)


def _checked(result: int, action: str) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"cannot {action}: {os.strerror(number)}")
    return result
