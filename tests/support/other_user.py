"""`python -m tests.support.other_user USER COMMAND...` lets root run a command as a user without privileges.

The interpreter or the checkout may lie in a folder that only root can enter. The command then gets a view of the
files in which the way to those, and to nothing else in that folder, is open.
"""

import os
import pwd
import stat
import sys
from pathlib import Path

from director.vm_agent.linux import syscalls

NEEDED = {Path(path).resolve() for path in (sys.base_prefix, sys.prefix, Path(__file__).parents[2])}

account, command = pwd.getpwnam(sys.argv[1]), sys.argv[2:]
os.umask(0o022)
syscalls.unshare(syscalls.MOUNT_NAMESPACE)
syscalls.mount("", "/", flags=syscalls.PRIVATE | syscalls.RECURSIVE)
closed = {folder for path in NEEDED for folder in path.parents if not folder.stat().st_mode & stat.S_IXOTH}
hidden = {path: syscalls.clone_mount(path) for path in sorted(NEEDED) if closed.intersection(path.parents)}
for folder in closed:
    if not closed.intersection(folder.parents):
        syscalls.mount("tmpfs", folder, "tmpfs", options="mode=755")
for path, mount in hidden.items():
    path.mkdir(parents=True, exist_ok=True)
    syscalls.place_mount(mount, path)

os.setgroups([])
os.setgid(account.pw_gid)
os.setuid(account.pw_uid)
os.environ |= {"HOME": account.pw_dir, "USER": account.pw_name, "TMPDIR": "/tmp", "PATH": "/usr/bin:/bin"}
os.execv(command[0], command)
