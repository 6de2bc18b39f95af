"""What `update-settings` does about the config server: it reads its CAs, and keeps pinned values within reach."""

import ssl
from dataclasses import replace
from pathlib import Path

from director.operations.credentials.variable_versions import pinned_versions
from models.rotations import Rotations
from models.store import Store
from planners.codes import Code
from planners.documents.text import read_text
from planners.documents.tree import location_of
from planners.domain.settings import Settings
from planners.errors import DirectorError
from planners.manifests.loading import Loaded
from planners.wording import listed

_MOST_NAMES = 10


def with_config_server_cas(settings: Settings, loaded: Loaded, reads_files: bool) -> Settings:
    """Replaces each `ca_cert_path` with the text of its file. As in BOSH, an empty file means the system's CAs."""

    def read(key: str, text: str | None, path: str | None) -> str | None:
        at = location_of(loaded.document, "config_server")
        if not settings.config_server:
            return text
        if path and not reads_files:
            cause, fix = f"'{key}_path' names a file, which the server does not read", f"give its text as '{key}'"
            raise DirectorError(Code.ValidationInvalidValue, cause, fix, at)
        text = read_text((loaded.folder or Path()) / Path(path).expanduser()) if path else text
        if not (text and text.strip()):
            return None
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
        except (ssl.SSLError, TypeError, ValueError):
            cause, fix = f"'{key}{'_path' if path else ''}' has no certificate", "give the CA's certificate as PEM"
            raise DirectorError(Code.ValidationInvalidValue, cause, fix, at) from None
        return text

    return replace(
        settings,
        config_server_ca_cert=read(
            "config_server.ca_cert", settings.config_server_ca_cert, settings.config_server_ca_cert_path
        ),
        config_server_uaa_ca_cert=read(
            "config_server.uaa.ca_cert", settings.config_server_uaa_ca_cert, settings.config_server_uaa_ca_cert_path
        ),
        config_server_ca_cert_path=None,
        config_server_uaa_ca_cert_path=None,
    )


def refuse_to_strand_pins(store: Store, old: Settings, new: Settings) -> None:
    """Refuses settings under which a deployment's values could no longer be found, and so would be generated anew."""
    if new.config_server and not old.config_server and (rotations := Rotations(store.variables).unfinished()):
        cause = f"the rotation of {rotations[0].name!r} is unfinished, and cannot go on in a config server"
        raise DirectorError(Code.RotationBlocked, cause, "finish it with 'director rotate' first")
    if not old.config_server or (new.config_server and new.name == old.name):
        return
    if users := [name for name in store.deployments.records() if pinned_versions(store, name)]:
        what = "the director's name is part of" if new.config_server else "the config server keeps"
        raise DirectorError(
            Code.ConfigServerInconsistentVariableState,
            f"{what} the variables of: {listed(users, _MOST_NAMES)}",
            "keep these settings, or first deploy each with --recreate and with its values given by -l FILE",
        )
