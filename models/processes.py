"""Names a process so that another on the same machine can tell at once that it has died."""

import os
import platform
import sys
import time
from pathlib import Path


def this_process() -> str:
    return " ".join([platform.node() or "?", *_boot_and_namespace(), str(os.getpid()), _own_start_time()])


def describe(process: str) -> str:
    host, *_, pid, _ = process.rsplit(" ", 4)
    return f"process {pid} on {host}"


def is_alive(process: str, alive_until: float) -> bool:
    """Whether the process that holds a lease is still running.

    A process counts as alive while it renews its lease, unless this machine knows better.
    """
    host, boot, namespace, pid, started = process.rsplit(" ", 4)
    if time.time() > alive_until:
        return False
    if host != platform.node():
        return True
    this_boot, this_namespace = _boot_and_namespace()
    if boot != this_boot:
        return False
    if process == this_process():
        return True
    return namespace != this_namespace or _start_time(int(pid)) in (started, "?")


def _boot_and_namespace() -> tuple[str, str]:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip(), str(Path("/proc/self/ns/pid").readlink())
    except OSError:
        return "?", "?"


def _own_start_time() -> str:
    """Returns what `_start_time` would. Every task needs it, and Linux tells it in a hundredth of psutil's import."""
    if sys.platform != "linux":
        return _start_time(os.getpid()) or "?"
    ticks = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19]
    return str(round(int(ticks) * 100 / os.sysconf("SC_CLK_TCK")))


def _start_time(pid: int) -> str | None:
    """Returns when a process started, in hundredths of a second since boot, which setting the clock does not change.

    It is None for a process that is gone, and "?" for one that exists and cannot be looked at.
    """
    import psutil

    try:
        booted, process = psutil.boot_time(), psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else str(round((process.create_time() - booted) * 100))
    except psutil.Error:  # With `hidepid`, psutil takes the processes of other users for gone.
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            return None
        except PermissionError:
            pass
        return "?"
