"""The OCI configuration of a VM: a whole system, whose root has every capability in namespaces of its own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from director.clouds.container.host import IDS_PER_VM
from director.clouds.container.user_namespace import VM_ROOT
from director.vm_agent.linux import paths
from director.vm_agent.processes import VM_MARK

STAGE = Path("/run")
"""Where the parts of a VM are mounted before it boots, since its root could not reach them in the state folder."""
_CAPABILITIES = """
    CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE NET_BIND_SERVICE
    NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN
    SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE
    MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE
""".split()  # noqa: SIM905
_FILESYSTEMS = (
    ("/proc", "proc", "nosuid,nodev,noexec"),
    ("/sys", "sysfs", "nosuid,nodev,noexec"),
    ("/sys/fs/cgroup", "cgroup2", "nosuid,nodev,noexec"),
    ("/dev", "tmpfs", "nosuid,mode=755"),
    ("/dev/pts", "devpts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620,gid=5"),
    ("/dev/shm", "tmpfs", "nosuid,nodev,mode=1777"),
    ("/dev/mqueue", "mqueue", "nosuid,nodev,noexec"),
    ("/run", "tmpfs", "nosuid,nodev,mode=755"),
    (str(paths.DEVICES), "tmpfs", "nosuid,nodev,mode=700"),
)
_SHARED_FOLDERS = {"image": paths.RUNTIME, "agent": paths.AGENT_CODE, "blobs": paths.BLOBS}


def configuration(host_name: str, first_process: Sequence[str]) -> dict[str, Any]:
    """Builds the `config.json` with which runc starts a VM.

    Nothing in /proc or /sys is masked, or bpm could not mount its own. No VM's user may change the host there.
    """
    ids = [{"containerID": 0, "hostID": VM_ROOT, "size": IDS_PER_VM}]
    capabilities = [f"CAP_{name}" for name in _CAPABILITIES]
    filesystems = [
        {"destination": target, "type": kind, "source": kind, "options": options.split(",")}
        for target, kind, options in _FILESYSTEMS
    ]
    folders = [
        {"destination": str(target), "type": "bind", "source": str(STAGE / name), "options": ["bind"]}
        for name, target in _SHARED_FOLDERS.items()
    ]
    return {
        "ociVersion": "1.0.2",
        "hostname": host_name,
        "root": {"path": str(STAGE / "root")},
        "process": {
            "args": list(first_process),
            "cwd": "/",
            "env": [f"PATH={paths.SEARCH_PATH}", "HOME=/root", "USER=root", f"{VM_MARK}={host_name}"],
            "user": {"uid": 0, "gid": 0},
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
        },
        "mounts": [*filesystems, *folders],
        "linux": {
            "namespaces": [{"type": kind} for kind in ("user", "pid", "network", "ipc", "uts", "mount", "cgroup")],
            "uidMappings": ids,
            "gidMappings": ids,
        },
    }
