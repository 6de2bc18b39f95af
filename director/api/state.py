"""The methods of `Director` that act on the state as a whole."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from director.api.base import MethodGroup

if TYPE_CHECKING:
    from director.operations.importing.import_bosh import BoshImport
    from planners.manifests.loading import Document


class StateMethods(MethodGroup):
    def backup(self, file: str | Path, *, passphrase: str | None = None) -> None:
        from director.operations.backups import back_up

        back_up(self._workspace, Path(file), passphrase)

    def restore(self, file: str | Path, *, passphrase: str | None = None) -> None:
        """Restores a backup into an empty database, which may be of another kind than the one that was backed up."""
        from director.operations.backups import restore

        restore(self._workspace, Path(file), passphrase)

    def import_bosh(
        self,
        source: str | Path,
        *,
        settings: Document,
        blobstore: str | Path | None = None,
        credentials: str | Path | None = None,
        nats_ca: str | Path | None = None,
        check: bool = False,
    ) -> BoshImport:
        """Takes over a BOSH director from its database's URL, a BBR backup or a dump. `check` changes nothing."""
        from director.operations.importing.import_bosh import import_bosh

        blobs, values, ca = (Path(path) if path else None for path in (blobstore, credentials, nats_ca))
        return import_bosh(self._workspace, self._operator, str(source), blobs, settings, values, ca, check)

    def replace_key(self) -> list[str]:
        """Encrypts the state with a new key. Returns the deployments whose signal URLs change at their next deploy."""
        from director.operations.credentials.state_key import replace_key

        return replace_key(self._workspace, self._operator)
