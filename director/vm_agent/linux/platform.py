"""The system of a container VM, laid out as BOSH's agent lays out a stemcell's."""

import grp
import os
import pwd
import re
import shlex
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from director.artifacts.archives import list_folder
from director.system import files
from director.system.installation import calling
from director.vm_agent.errors import RequestError
from director.vm_agent.layout import Layout, Settings
from director.vm_agent.linux import kernel_settings, paths, ssh_accounts, syscalls, trusted_certs
from director.vm_agent.linux.system_tools import run_tool
from director.vm_agent.platform import Platform
from director.vm_agent.specs import Spec, job_names

_FILES = Path(__file__).with_name("root")
"""Files that every VM gets at boot, each at its path below this folder."""
_FOLDER_MODES = {
    ".": 0o755, "bosh": 0o755, "bosh/bin": 0o755, "bosh/etc": 0o755, "bosh/log": 0o750, "bosh/cloud": 0o700,
    "data": 0o755, "data/sys": 0o750, "data/sys/log": 0o750, "data/sys/run": 0o750, "data/jobs": 0o750,
    "data/packages": 0o755, "data/tmp": 0o755, "packages": 0o755, "instance": 0o755, "monit": 0o700,
    "monit/job": 0o700, "store": 0o755,
}  # fmt: skip
_PRIVATE_PARTS = ("staged", "blobs", "scratch")
"""The agent's folders that rendered jobs pass through, which only root may read."""
_HOSTS = Path("/etc/hosts")
_BPM_RUNC = "bpm/bin/runc"
_VERSION_LENGTH = 40
_SH_LINE = re.compile(rb"#! *(?:/usr)?/bin/(?:env +)?(?:da)?sh( +-[a-z]+)? *\n")


class LinuxPlatform(Platform):
    """A VM with users, mounts and an `/etc` of its own. `python` is the command line of the agent's interpreter."""

    def __init__(self, layout: Layout, python: Sequence[str]) -> None:
        super().__init__(layout)
        self._python = python
        self._shell_setup = layout.bosh / "etc/bash_env"
        self.variables = {"BASH_ENV": str(self._shell_setup), "TMPDIR": "/tmp"}
        self.withheld_by_monit = ("HOME", "USER")  # They would be root's for a daemon that runs as vcap.

    def boot(self, settings: Settings) -> None:
        """Gives the system its identity and its folders, once for each boot."""
        if not self.layout.agent_logs.joinpath("agent.log").exists():  # Later, jobs may have changed the modes.
            for name, mode in _FOLDER_MODES.items():
                _own_folder(self.layout.root / name, mode)
            files.remove(self.layout.root / "sys")
            files.relink(self.layout.root / "sys", "data/sys")
        for name in _PRIVATE_PARTS:
            (self.layout.bosh / name).mkdir(0o700, exist_ok=True)
        for name, source in list_folder(_FILES).items():
            if source.is_file():
                files.install(Path("/", name), source.read_text(), 0o755)
        kernel_settings.set_up(self.layout.bosh / "bin/sysctl")
        files.install(self.layout.bosh / "bin/monit", self._script("monit_cli"), 0o755)
        servers = [server for network in settings.networks.values() for server in network.get("dns") or ()]
        for path in ("/etc/resolv.conf", "/etc/resolvconf/resolv.conf.d/base"):
            files.install(Path(path), "".join(f"nameserver {server}\n" for server in dict.fromkeys(servers)))
        if not _HOSTS.exists() or settings.agent_id not in _HOSTS.read_text():
            files.install(Path("/etc/hostname"), f"{settings.agent_id}\n")
            self.set_hosts(settings.agent_id, ())
        Path("/run/lock").mkdir(exist_ok=True)
        Path("/run/lock").chmod(0o1777)

    def set_up(self) -> None:
        self.layout.create()

    def identity(self, user: str | None, group: str | None) -> dict[str, Any]:
        try:
            gid = group and (int(group) if group.isdigit() else grp.getgrnam(group).gr_gid)
            if user is None:
                return {"group": gid}
            account = pwd.getpwuid(int(user)) if user.isdigit() else pwd.getpwnam(user)
        except KeyError:
            raise RequestError(f"this VM has no user {user!r} or no group {group!r}") from None
        groups = os.getgrouplist(account.pw_name, account.pw_gid)
        return {"user": account.pw_uid, "group": account.pw_gid if gid is None else gid, "extra_groups": groups}

    def command_line(self, arguments: Sequence[str | Path]) -> Sequence[str | Path]:
        """Returns the command line for a release's program.

        `sh` ignores BASH_ENV, so an `sh` script that calls `ulimit` is sourced by a shell that has read that file
        first.
        """
        with suppress(OSError), Path(arguments[0]).open("rb") as script:
            if (line := _SH_LINE.fullmatch(script.readline(80))) and b"ulimit" in script.read():
                options = (line[1] or b"").decode().split()
                return ["/bin/sh", *options, "-c", f'. {self._shell_setup}; . "$0"', *arguments]
        return arguments

    def lay_out(self, folder: Path, version: str) -> None:
        """Moves a package to `data/packages/NAME/VERSION` and links `packages/NAME` to it, or each job likewise."""
        are_jobs = folder == self.layout.jobs
        for path in sorted(folder.iterdir()) if are_jobs else [folder]:
            if are_jobs and (path / "packages").is_symlink():
                files.relink(path / "packages", self.layout.packages)
            home = files.fresh_folder(self._home_of(path)) / version[:_VERSION_LENGTH]
            path.rename(home)
            path.symlink_to(home)

    def remove(self, folder: Path) -> None:
        home = self._home_of(folder)
        for path in list(home.iterdir()) if folder == self.layout.jobs else [home]:
            files.remove(path)
        files.remove(folder)

    def mount_store(self, file_system: Path | None) -> None:
        store = self.layout.store
        if not (file_system and store.samefile(file_system)):
            with suppress(OSError):  # Nothing is mounted there.
                syscalls.unmount(store)
            if file_system:
                syscalls.mount(file_system, store, flags=syscalls.BIND)

    def set_hosts(self, agent_id: str, records: Sequence[Sequence[str]]) -> None:
        own = [("127.0.0.1", f"localhost {agent_id}"), ("::1", "localhost ip6-localhost ip6-loopback")]
        files.install(_HOSTS, "".join(f"{address} {names}\n" for address, names in (*own, *records)))

    def trust(self, certificates: str) -> None:
        trusted_certs.trust(certificates)

    def forget_neighbours(self, addresses: Sequence[str]) -> None:
        for address in addresses:
            run_tool("ip", "neighbour", "flush", "to", address)

    def add_ssh_account(self, user: str, public_key: str) -> str:
        return ssh_accounts.add_account(user, public_key)

    def remove_ssh_accounts(self, pattern: str) -> None:
        ssh_accounts.remove_accounts(pattern)

    def finish_install(self, spec: Spec) -> None:
        for name in ("id", "name", "az", "deployment"):
            files.install(self.layout.root / "instance" / name, str(spec.get(name) or ""))
        if self.layout.jobs.exists():
            self.layout.jobs.chmod(0o755)
        for job in job_names(spec):
            _give_to_vcap((self.layout.jobs / job).resolve())
            for folder in (parent / job for parent in (self.layout.logs, self.layout.run, self.layout.data)):
                if folder.stat().st_gid == 0:  # A job may have taken it over since.
                    _own_folder(folder, 0o770)
        self._wrap_runc(self.layout.packages / _BPM_RUNC)

    def _home_of(self, path: Path) -> Path:
        return self.layout.data / path.relative_to(self.layout.root)

    def _wrap_runc(self, runc: Path) -> None:
        """Puts a wrapper around the runc in bpm's package, so that it asks for no more than this container has."""
        if runc.exists() and not (real := runc.with_name("runc.real")).exists():
            os.link(runc, real, follow_symlinks=False)
            passing = f'case " $* " in *" --bundle "*) ;; *) exec {real} "$@" ;; esac\n'
            files.install(runc, self._script("runc_wrapper", str(real), prologue=passing), 0o755)

    def _script(self, module: str, *arguments: str, prologue: str = "") -> str:
        """A shell script that calls `main` of a module of this package."""
        call = calling(f"{__package__}.{module}:main", [paths.AGENT_CODE])
        return f'#!/bin/sh\n{prologue}exec {shlex.join([*self._python, *call, *arguments])} "$@"\n'


def _own_folder(folder: Path, mode: int) -> None:
    folder.mkdir(exist_ok=True)
    shutil.chown(folder, 0, "vcap")
    folder.chmod(mode)


def _give_to_vcap(job: Path) -> None:
    """Lets the group `vcap`, and no other user, read a newly installed job, whose files hold its secrets."""
    if job.stat().st_gid == 0:
        for name, path in (*list_folder(job).items(), ("", job)):
            if not path.is_symlink():
                path.chmod(0o750 if path.is_dir() or name.startswith("bin/") else 0o640)
                shutil.chown(path, "root", "vcap")
