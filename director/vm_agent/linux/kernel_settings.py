"""Lets jobs tune the kernel as they do on a VM, although most of its settings are the host's and cannot change."""

import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from director.vm_agent.linux import paths, syscalls

_SYSCTL = Path("/sbin/sysctl")
_STAND_INS = Path("/run/kernel-settings")
_OFTEN_WRITTEN = {
    "/proc/sys/fs": "aio-max-nr file-max nr_open suid_dumpable inotify/max_queued_events",
    "/proc/sys/kernel": "core_pattern core_uses_pid pid_max threads-max keys/root_maxbytes keys/root_maxkeys",
    "/proc/sys/vm": "dirty_background_ratio dirty_ratio max_map_count overcommit_memory swappiness zone_reclaim_mode",
    "/sys/kernel/mm/transparent_hugepage": "defrag enabled khugepaged/defrag",
}


def set_up(lenient_sysctl: Path) -> None:
    """Puts the lenient `sysctl` where scripts call the real one, and covers the settings that they write directly."""
    if _SYSCTL.exists() and not (real := _SYSCTL.with_name("sysctl.real")).exists():
        _SYSCTL.rename(real)
    shutil.copy(lenient_sysctl, _SYSCTL)
    _STAND_INS.mkdir()
    for folder, names in _OFTEN_WRITTEN.items():
        for name in names.split():
            with suppress(OSError):  # This kernel lacks it.
                _cover(Path(folder, name))


def restore() -> None:
    """Applies the settings that jobs have stored, since a reboot does not run their pre-start scripts again."""
    if any(Path("/etc/sysctl.d").glob("*.conf")):
        subprocess.run([_SYSCTL, "--quiet", "--system"], env={"PATH": paths.SEARCH_PATH}, check=False)


def _cover(setting: Path) -> None:
    """Puts a plain file over a setting, so that a script which writes to it goes on."""
    stand_in = _STAND_INS / ".".join(setting.parts[1:])
    stand_in.write_bytes(setting.read_bytes())
    syscalls.mount(stand_in, setting, flags=syscalls.BIND)
