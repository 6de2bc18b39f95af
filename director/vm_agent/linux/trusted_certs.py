"""Puts the director's trusted certificates into a container VM's store of CAs, where BOSH's agent puts them."""

import re
from pathlib import Path

from director.system import files
from director.vm_agent.linux.system_tools import run_tool

_FOLDER = Path("/usr/local/share/ca-certificates")
_NAME = "bosh-trusted-cert-{}.crt"
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)


def trust(certificates: str) -> None:
    """Replaces the certificates that were given before with those in a PEM text."""
    for old in _FOLDER.glob(_NAME.format("*")):
        old.unlink()
    for number, certificate in enumerate(_CERTIFICATE.findall(certificates), 1):
        files.install(_FOLDER / _NAME.format(number), f"{certificate}\n")
    run_tool("update-ca-certificates", "--fresh")
