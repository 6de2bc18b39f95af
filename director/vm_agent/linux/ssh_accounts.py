"""The temporary accounts of `bosh ssh` on a container VM.

No sshd listens on the VM. The server's gateway starts one for each connection, with `paths.SSHD_COMMAND`.
"""

import pwd
import re
import shutil
from pathlib import Path

from director.system import files
from director.vm_agent.linux import paths
from director.vm_agent.linux.system_tools import run_tool

_PREFIX = "bosh_"
_HOMES = Path("/var/vcap/bosh_ssh")
_GROUPS = "vcap,admin,bosh_sudoers,bosh_sshers"
_HOST_KEY = paths.SSHD_CONFIG.with_name("ssh_host_ed25519_key")
_CONFIG = f"""\
HostKey {_HOST_KEY}
AllowUsers {_PREFIX}*
AuthenticationMethods publickey
PrintMotd no
PrintLastLog no
Subsystem sftp internal-sftp
"""


def add_account(user: str, public_key: str) -> str:
    """Makes an account that may use sudo and that this key logs in to. It returns the VM's public host key."""
    if not _HOST_KEY.with_suffix(".pub").exists():
        _HOST_KEY.unlink(missing_ok=True)
        run_tool("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", _HOST_KEY)
    files.install(paths.SSHD_CONFIG, _CONFIG)
    for folder in (Path("/run/sshd"), _HOMES):
        folder.mkdir(0o755, exist_ok=True)
    if user not in _accounts():  # No password matches "*", and unlike "!" it does not lock the account.
        run_tool("useradd", "-m", "-b", _HOMES, "-s", "/bin/bash", "-G", _GROUPS, "-p", "*", "--", user)
    keys = _HOMES / user / ".ssh/authorized_keys"
    files.install(keys, f"{public_key.strip()}\n", 0o600)
    for path in (keys.parent, keys):
        shutil.chown(path, user, user)
    (_HOMES / user).chmod(0o700)
    return _HOST_KEY.with_suffix(".pub").read_text().strip()


def remove_accounts(pattern: str) -> None:
    """Removes the temporary accounts whose names match a regular expression, with their home folders."""
    for user in _accounts():
        if re.search(pattern, user):
            run_tool("userdel", "--force", "--remove", "--", user)


def _accounts() -> list[str]:
    return [account.pw_name for account in pwd.getpwall() if account.pw_name.startswith(_PREFIX)]
