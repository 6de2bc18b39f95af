"""Figures for `get_state`. A local VM shares the host's memory and processors, so those figures are the host's."""

import os
import time
from pathlib import Path
from typing import Any

from director.vm_agent.processes import Process, status_of


def of_machine(disks: dict[str, Path]) -> dict[str, Any]:
    memory = _memory_kb()
    return {
        "cpu": _cpu_since_boot(),
        "disk": {name: _disk_use(path) for name, path in disks.items()},
        "load": [f"{load:.2f}" for load in os.getloadavg()],
        "mem": _use(memory["MemTotal"], memory["MemAvailable"]),
        "swap": _use(memory["SwapTotal"], memory["SwapFree"]),
        "uptime": {"secs": int(_uptime())},
    }


def of_process(process: Process | None) -> dict[str, Any]:
    status = status_of(process.pid) if process else None
    if status is None:
        return {"uptime": {"secs": 0}, "mem": {"kb": 0, "percent": 0.0}, "cpu": {"total": 0.0}}
    ticks = os.sysconf("SC_CLK_TCK")
    age = max(_uptime() * ticks - status.started, 1)
    return {
        "uptime": {"secs": int(age / ticks)},
        "mem": {
            "kb": status.resident_pages * os.sysconf("SC_PAGE_SIZE") // 1024,
            "percent": round(_percent(status.resident_pages, os.sysconf("SC_PHYS_PAGES")), 1),
        },
        "cpu": {"total": round(_percent(status.cpu_ticks, age), 1)},
    }


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def _memory_kb() -> dict[str, int]:
    rows = (line.split() for line in Path("/proc/meminfo").read_text().splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows}


def _cpu_since_boot() -> dict[str, str]:
    ticks = [int(field) for field in Path("/proc/stat").read_text().split(maxsplit=9)[1:9]]
    shares = {"user": ticks[0] + ticks[1], "sys": ticks[2], "wait": ticks[4]}
    return {name: f"{_percent(share, sum(ticks)):.1f}" for name, share in shares.items()}


def _disk_use(path: Path) -> dict[str, str]:
    disk = os.statvfs(path)
    return {
        "percent": f"{_percent(disk.f_blocks - disk.f_bfree, disk.f_blocks):.0f}",
        "inode_percent": f"{_percent(disk.f_files - disk.f_ffree, disk.f_files):.0f}",
    }


def _use(total: int, free: int) -> dict[str, str]:
    return {"kb": str(total - free), "percent": f"{_percent(total - free, total):.0f}"}


def _percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole else 0.0
