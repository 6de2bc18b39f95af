"""The steps that need the switch's namespaces. Each runs in a process of its own, as root there."""

import json
import os
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from director.vm_agent.linux import paths, syscalls

PID_FILE, BOOT_FILE = "init.pid", "boot.json"
"""The files in a VM's folder that hold its first process's pid, and what `boot` is to do."""


def boot(*descriptors: str) -> None:
    """Boots the VM in whose folder this runs. Its first process inherits the descriptors, in order from number 3.

    The mounts are made in a namespace that ends with this process, so none is left behind however that happens.
    """
    plan = json.loads(Path(BOOT_FILE).read_bytes())
    stage = Path(plan["stage"])
    syscalls.unshare(syscalls.MOUNT_NAMESPACE | syscalls.CGROUP_NAMESPACE)
    _mount_parts(stage, plan["folders"], plan["owner"])
    (stage / "config.json").write_text(json.dumps(plan["configuration"]))
    runc = ["runc", f"--root={stage}/runc", "--rootless=true"]
    create = ["create", f"--bundle={stage}", f"--pid-file={stage}/vm/{PID_FILE}", f"--preserve-fds={len(descriptors)}"]
    redirections = [f"{number}<&{old}" for number, old in enumerate(descriptors, 3)]
    inherit = ["bash", "-c", f'exec "$@" {" ".join(redirections)}', "bash"]
    subprocess.run([*inherit, *runc, *create, "vm"], pass_fds=list(map(int, descriptors)), check=True)
    pid = Path(PID_FILE).read_text()
    try:
        subprocess.run(["ip", "-force", "-batch", "-"], input="\n".join(plan["unplug"]).encode(), capture_output=True)
        _ip([line.format(pid=pid) for line in plan["on_switch"]])
        _ip(plan["on_vm"], "nsenter", f"--target={pid}", "--net")
        for disk, device in plan["disks"].items():
            if not (child := os.fork()):
                attach(pid, disk, device, plan["owner"])
                os._exit(0)
            if os.waitpid(child, 0)[1]:
                raise OSError(f"cannot attach the disk {disk}")
        subprocess.run([*runc, "start", "vm"], check=True)
    except (OSError, subprocess.CalledProcessError):
        os.kill(int(pid), 9)
        raise


def attach(pid: str, disk: str, device: str, owner: str) -> None:
    """Makes a disk's folder appear among a VM's devices."""
    if Path(device).stat().st_uid == 0:  # It is new, so no VM has put a link there.
        for path in (*Path(device).iterdir(), Path(device)):
            path.chmod(0o755)
            os.chown(path, int(owner), int(owner))
    syscalls.unshare(syscalls.MOUNT_NAMESPACE)
    mount = syscalls.clone_mount(Path(device))
    with _on_vm(pid):
        (target := paths.DEVICES / disk).mkdir(exist_ok=True)
        if not os.path.ismount(target):
            syscalls.place_mount(mount, target)


def detach(pid: str, disk: str) -> None:
    """Takes a disk away from a VM, also if it is mounted at `/var/vcap/store`."""
    with _on_vm(pid):
        if os.path.ismount(device := paths.DEVICES / disk):
            if any(paths.STORE.samefile(part) for part in device.iterdir()):
                syscalls.unmount(paths.STORE)
            syscalls.unmount(device)
        if device.exists():
            device.rmdir()


def send_socket(pid: str, family: str) -> None:
    """Sends a new TCP socket of the VM's network to whoever is at the other end of stdin."""
    syscalls.enter(int(pid), syscalls.NETWORK_NAMESPACE)
    with socket.socket(fileno=0) as director, socket.socket(int(family)) as new:
        socket.send_fds(director, [b"."], [new.fileno()])


def _mount_parts(stage: Path, folders: dict[str, str], owner: int) -> None:
    syscalls.mount("", "/", flags=syscalls.PRIVATE | syscalls.RECURSIVE)
    for name in ("upper", "work"):
        Path(name).mkdir(exist_ok=True)
    Path("upper").chmod(0o755)
    os.chown("upper", owner, owner)
    parts = {name: syscalls.clone_mount(Path(folder)) for name, folder in folders.items()}
    syscalls.mount("tmpfs", stage, "tmpfs", options="mode=755")
    for name, part in parts.items():
        (stage / name).mkdir()
        syscalls.place_mount(part, stage / name)
    (stage / "root").mkdir()
    layers = f"lowerdir={stage}/stemcell,upperdir={stage}/vm/upper,workdir={stage}/vm/work,userxattr"
    syscalls.mount("overlay", stage / "root", "overlay", options=layers)
    for name in ("image", "agent"):
        syscalls.make_read_only(stage / name)
    # Where it cannot make a cgroup, runc does without one, and so leaves none behind. As root it otherwise could.
    syscalls.mount("cgroup2", "/sys/fs/cgroup", "cgroup2", syscalls.READ_ONLY)


def _ip(lines: Sequence[str], *entrance: str) -> None:
    subprocess.run([*entrance, "ip", "-batch", "-"], input="\n".join(lines), text=True, check=True)


@contextmanager
def _on_vm(pid: str) -> Iterator[None]:
    """Makes this process root of the VM, with no right left to the operator's files, and ends it after the block.

    It must import nothing from here on, since every path now leads to the VM's files.
    """
    syscalls.enter(int(pid), syscalls.USER_NAMESPACE | syscalls.MOUNT_NAMESPACE)
    os.setgroups([])
    os.setresgid(0, 0, 0)
    os.setresuid(0, 0, 0)
    try:
        yield
    except OSError as error:
        os.write(2, os.fsencode(str(error)))
        os._exit(1)
    os._exit(0)
