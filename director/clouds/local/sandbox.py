"""Confines a local VM with bubblewrap to its own folders and an allow list of the host."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from director.system.installation import agent_packages
from director.vm_agent.layout import STANDARD_ROOT

_PROBE_SECONDS = 30
_ISOLATION = ("--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL", "--new-session")
_HOME = "/home/vcap"
_SCRATCH_FOLDERS = ("/tmp", "/var/tmp", "/run", _HOME)
_SYSTEM_FOLDERS = (
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store",
    "/sys/devices/system/cpu",
)  # fmt: skip
_PRIVATE_FOLDERS = ("/usr/etc", "/usr/src", "/usr/local/etc", "/usr/local/src", "/usr/local/var")
"""Places among the system folders where people keep their own configuration and projects."""
_ETC = (
    "alternatives", "ld.so.*", "ld-musl-*", "localtime", "timezone", "locale.alias", "os-release", "lsb-release",
    "debian_version", "nsswitch.conf", "hosts", "host.conf", "resolv.conf", "gai.conf", "networks", "protocols",
    "services", "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies", "pki/ca-trust",
    "pki/tls/certs", "pki/tls/cert.pem", "mime.types", "magic", "terminfo", "inputrc", "fonts", "java", "java-*",
    "python3", "python3.*",
)  # fmt: skip
"""The patterns of what programs need from /etc. The rest may hold secrets, which a VM of root's could read."""
_INTERPRETER_PARTS = ("bin", "include", "lib", "lib64", "pyvenv.cfg")
_POWER_COMMANDS = (
    "shutdown", "reboot", "halt", "poweroff", "init", "telinit", "kexec", "systemd", "systemctl", "loginctl",
    "systemd-run", "service",
)  # fmt: skip
_STANDARD_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")


def why_unavailable(state: Path) -> str | None:
    """Returns the reason why the VMs of a state folder cannot be confined on this host, or None if they can."""
    bwrap = shutil.which("bwrap")
    if bwrap is None:
        return "bubblewrap (bwrap) is not installed"
    if any(path.resolve().is_relative_to(STANDARD_ROOT) for path in (state, *_interpreter())):
        return f"the director itself is below {STANDARD_ROOT}"
    probe = [bwrap, *_ISOLATION, *_host_view(state), "--", "/bin/sh", "-c", ":"]
    done = subprocess.run(
        probe, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_SECONDS, cwd="/", env={}, check=False
    )
    if done.returncode:
        return f"bubblewrap does not work here ({done.stderr.decode(errors='replace').strip()})"
    return None


def command(state: Path, vm: Path, mounts: Sequence[str | Path], variables: Mapping[str, str]) -> list[str | Path]:
    """Returns what to put before a command to confine it. `mounts` are bubblewrap's options for the VM's folders."""
    variables = {"PATH": _search_path(), "HOME": _HOME, "USER": "vcap", "LOGNAME": "vcap", **variables}
    settings = [word for name, value in variables.items() for word in ("--setenv", name, value)]
    view = [*_host_view(state), *_accounts(vm / "etc"), *mounts, "--remount-ro", "/"]
    return [shutil.which("bwrap") or "bwrap", *_ISOLATION, *view, *settings, "--"]


def _host_view(state: Path) -> list[str | Path]:
    """Returns the options for all that a VM sees of the host. A later one covers an earlier one."""
    system = [path for path in map(Path, _SYSTEM_FOLDERS) if path.exists()]
    options = _system_view(system)
    private = [Path(folder).resolve() for folder in (*_PRIVATE_FOLDERS, os.path.expanduser("~"))]  # noqa: PTH111
    private = [path for path in private if path.is_dir() and _is_below(path.parent, system)]
    private = [path for path in private if path.name not in ("bin", "sbin")]  # Some system accounts live there.
    for path in private:
        options += ["--tmpfs", path]

    def is_visible(path: Path) -> bool:
        return _is_below(path, system) and not _is_below(path, private)

    interpreter = [path for path in _interpreter() if not is_visible(path)]
    for path in interpreter:
        options += ["--ro-bind", path, path]
    for link in _links_from(Path(sys.executable)):
        if not (is_visible(link) or _is_below(link, interpreter)):
            options += ["--symlink", link.resolve(), link]
    if state.is_dir() and (is_visible(state) or _is_below(state, interpreter)):
        options += ["--tmpfs", state]
    for program in _power_commands():
        if is_visible(program):
            options += ["--ro-bind", os.devnull, program]
    return options


def _system_view(system: Sequence[Path]) -> list[str | Path]:
    """Returns the options for the system's folders. /proc is read-only, since root needs no capability for a sysctl."""
    options: list[str | Path] = ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]
    for folder in _SCRATCH_FOLDERS:
        options += ["--tmpfs", folder]
    for path in system:
        options += ["--symlink", path.readlink(), path] if path.is_symlink() else ["--ro-bind", path, path]
    for pattern in _ETC:
        for path in sorted(Path("/etc").glob(pattern)):
            options += ["--ro-bind-try", path, path]
    return options


def _interpreter() -> list[Path]:
    """Returns the files and folders of this Python and of the packages that the agent imports."""
    prefixes = {sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix}
    paths = {Path(prefix, part) for prefix in prefixes for part in _INTERPRETER_PARTS}
    paths |= set(agent_packages())
    paths |= {path.resolve() for path in paths}
    return sorted(path for path in paths if path.exists() and paths.isdisjoint(path.parents))


def _links_from(path: Path) -> Iterator[Path]:
    """Yields each symlink on the way from a path to its file."""
    while path.is_symlink():
        yield path
        path = Path(os.path.normpath(path.parent / path.readlink()))


def _power_commands() -> list[Path]:
    """Returns the programs that control the host's power and services, except one that is also `ls`, like BusyBox.

    With no capabilities and no /run they could do nothing anyway.
    """
    programs = {Path(folder, name).resolve() for folder in _search_path().split(":") for name in _POWER_COMMANDS}
    return sorted(program for program in programs if program.is_file() and program.name in _POWER_COMMANDS)


def _search_path() -> str:
    """Returns the folders of the operator's PATH that are among the system folders, and then the standard ones."""
    folders = (Path(folder).resolve() for folder in os.get_exec_path())
    visible = [str(folder) for folder in folders if _is_below(folder, [*map(Path, _SYSTEM_FOLDERS)])]
    return ":".join(dict.fromkeys([*visible, *_STANDARD_PATH]))


def _accounts(folder: Path) -> list[str | Path]:
    """Writes a passwd and a group file in which the director's own user is `vcap`, and returns their options."""
    user, group = os.getuid(), os.getgid()
    texts = {
        "passwd": f"vcap:x:{user}:{group}::{_HOME}:/bin/sh\nroot:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n",
        "group": f"vcap:x:{group}:\nroot:x:0:\nnogroup:x:65534:\n",
    }
    folder.mkdir(exist_ok=True)
    options: list[str | Path] = []
    for name, text in texts.items():
        (folder / name).write_text(text)
        options += ["--ro-bind", folder / name, f"/etc/{name}"]
    return options


def _is_below(path: Path, folders: Sequence[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)
