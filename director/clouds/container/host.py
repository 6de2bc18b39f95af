"""What the container cloud needs of its host, and the commands that supply whatever is missing."""

import os
import pwd
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from director.clouds.base import CpiError

IDS_PER_VM = 65536
_IDS_FOR_ROOT = 0x7000_0000
"""The start of a range that neither `useradd` nor systemd gives out."""
_PACKAGES = {"runc": "runc", "ip": "iproute2", "nsenter": "util-linux", "unshare": "util-linux", "tar": "tar"}
_ID_MAP_PACKAGES = {"newuidmap": "uidmap", "newgidmap": "uidmap"}
_BUILDER = {"mmdebstrap": "mmdebstrap"}
_ID_FILES = (Path("/etc/subuid"), Path("/etc/subgid"))
_USER_NAMESPACE_SETTINGS = {
    "user.max_user_namespaces": ("0", "15000"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
}
"""The value of each kernel setting that forbids user namespaces, and one that allows them."""


@dataclass(frozen=True)
class SubordinateIds:
    """The host's user and group id that a VM's root has. The VM's other ids follow."""

    uid: int
    gid: int


def environment() -> dict[str, str]:
    """The environment of the host's programs. Ordinary users lack the folders of runc and ip in their PATH."""
    return {"PATH": f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin", "LC_ALL": "C.UTF-8"}


def subordinate_ids() -> SubordinateIds:
    """Returns the host's ids for a VM's root. Even for a director that is root, they own nothing on the host."""
    if os.geteuid() == 0:
        return SubordinateIds(_IDS_FOR_ROOT, _IDS_FOR_ROOT)
    uid, gid = map(_first_subordinate_id, _ID_FILES)
    if uid is None or gid is None:
        raise _unfit([_no_subordinate_ids()])
    return SubordinateIds(uid, gid)


def check_host(*, needs_image: Callable[[], bool]) -> None:
    """Raises one `CpiError` that names everything which the host lacks."""
    if sys.platform != "linux":
        raise CpiError("CloudError", "the container cloud needs Linux", fix="use `--cloud sim` or a CPI")
    is_root = os.geteuid() == 0
    has_ids = is_root or None not in map(_first_subordinate_id, _ID_FILES)
    wanted = _PACKAGES | ({} if is_root else _ID_MAP_PACKAGES) | ({} if has_ids and not needs_image() else _BUILDER)
    missing = {name: package for name, package in wanted.items() if not shutil.which(name, path=environment()["PATH"])}
    lacks = []
    if missing:
        lacks.append((", ".join(missing), f"run `sudo apt-get install {' '.join(sorted(set(missing.values())))}`"))
    if not has_ids:
        lacks.append(_no_subordinate_ids())
    if "unshare" not in missing and not _has_user_namespaces():
        lacks.append(("user namespaces", _user_namespace_cure()))
    if lacks:
        raise _unfit(lacks)


def _unfit(lacks: list[tuple[str, str]]) -> CpiError:
    cause = f"this host lacks what the container cloud needs: {'; '.join(what for what, _ in lacks)}"
    return CpiError("CloudError", cause, fix="; ".join(cure for _, cure in lacks))


def _ranges(file: Path) -> list[tuple[str, int, int]]:
    """The owner, first id and size of each range in /etc/subuid or /etc/subgid."""
    rows = (line.strip().split(":") for line in file.read_text().splitlines()) if file.exists() else ()
    return [(row[0], int(row[1]), int(row[2])) for row in rows if len(row) == 3 and f"{row[1]}{row[2]}".isdigit()]


def _first_subordinate_id(file: Path) -> int | None:
    names = (_user_name(), str(os.geteuid()))
    return next((first for owner, first, count in _ranges(file) if owner in names and count >= IDS_PER_VM), None)


def _user_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())


def _no_subordinate_ids() -> tuple[str, str]:
    ends = [first + count for _, first, count in (*_ranges(_ID_FILES[0]), *_ranges(_ID_FILES[1]))]
    first = max([100_000, *ends])
    ids, user = f"{first}-{first + IDS_PER_VM - 1}", _user_name()
    return (
        f"{IDS_PER_VM} subordinate ids for {user}",
        f"run `sudo usermod --add-subuids {ids} --add-subgids {ids} {user}`",
    )


def _has_user_namespaces() -> bool:
    probe = ["unshare", "--user", "--map-root-user", "--net", "--mount", "true"]
    return subprocess.run(probe, capture_output=True, env=environment(), check=False).returncode == 0


def _user_namespace_cure() -> str:
    """Says how to enable user namespaces, by naming the kernel settings that forbid them here.

    If none does, the likely cause is a container around the director.
    """
    changes = []
    for name, (forbids, allows) in _USER_NAMESPACE_SETTINGS.items():
        setting = Path("/proc/sys", *name.split("."))
        if setting.exists() and setting.read_text().strip() == forbids:
            changes.append(f"{name}={allows}")
    if changes:
        return f"run `sudo sysctl -w {' '.join(changes)}`"
    return (
        "run `sudo sysctl -w kernel.unprivileged_userns_clone=1 user.max_user_namespaces=15000`, "
        "or, if the director itself runs in a container, make that container privileged"
    )
