"""Where a container VM has the things that its cloud gives it."""

from pathlib import Path

from director.vm_agent.layout import STANDARD_ROOT, Layout

_LAYOUT = Layout(Path(STANDARD_ROOT))
_CLOUD = _LAYOUT.bosh / "cloud"

RUNTIME = _CLOUD / "image"
"""The built-in image, for its Python."""
AGENT_CODE = _CLOUD / "agent"
BLOBS = _CLOUD / "blobs"
DEVICES = _CLOUD / "devices"
STORE = _LAYOUT.store
MONIT = _LAYOUT.root / "monit"
"""The folder of the socket through which the `monit` command reaches the agent."""
SEARCH_PATH = f"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:{_LAYOUT.bosh}/bin"
SSHD_CONFIG = Path("/var/vcap/bosh/etc/sshd_config")
SSHD_COMMAND = f"exec /usr/sbin/sshd -i -f {SSHD_CONFIG}"
"""The command that serves one SSH connection on its standard input and output."""
