"""The methods of `Director` that keep releases and stemcells."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from director.api.base import MethodGroup, as_sequence

if TYPE_CHECKING:
    from director.operations.artifacts import ReleaseInfo, StemcellInfo
    from planners.domain.catalog import Release, Stemcell


class ArtifactMethods(MethodGroup):
    def upload_release(
        self, source: str | Path, *, sha1: str | None = None, fix: bool = False, rebase: bool = False
    ) -> Release:
        """Stores a release from a tarball, a release folder or a URL.

        With `fix` it replaces the stored jobs and packages, and drops what was compiled from them. With `rebase` a dev
        release is numbered as the next after those that are stored.
        """
        from director.operations import uploads

        return uploads.upload_release(self._workspace, self._operator, str(source), sha1, fix, rebase=rebase)

    def export_release(
        self, deployment: str, release: str, stemcell: str, *, job: str | Sequence[str] = (), dir: str | Path = "."
    ) -> Path:
        """Compiles a deployment's release `NAME/VERSION` for the stemcell `OS/VERSION`, and returns its tarball."""
        from director.operations import exports

        request = exports.ExportRequest.parse(release, stemcell, as_sequence(job))
        return exports.export_to_folder(self._workspace, self._operator, deployment, request, Path(dir))

    def upload_stemcell(self, source: str | Path, *, sha1: str | None = None) -> Stemcell:
        from director.operations import uploads

        return uploads.upload_stemcell(self._workspace, self._operator, str(source), sha1)

    def releases(self) -> list[ReleaseInfo]:
        from director.operations import artifacts

        return artifacts.releases(self._workspace)

    def stemcells(self) -> list[StemcellInfo]:
        from director.operations import artifacts

        return artifacts.stemcells(self._workspace)

    def delete_release(self, name: str, version: str | None = None) -> None:
        from director.operations import clean_up

        clean_up.delete_release(self._workspace, self._operator, name, version)

    def delete_stemcell(self, name: str, version: str | None = None, *, force: bool = False) -> None:
        """Deletes a stemcell that no deployment uses. With `force` its record goes even if the cloud fails."""
        from director.operations import clean_up

        clean_up.delete_stemcell(self._workspace, self._operator, name, version, force)
