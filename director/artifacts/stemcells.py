"""Unpacks and checks stemcell tarballs."""

from pathlib import Path

from director.artifacts.archives import Tarball
from director.artifacts.metadata import Metadata
from director.artifacts.opened import OpenedStemcell
from director.artifacts.sources import obtained
from planners.codes import Code
from planners.documents.tree import plain
from planners.domain.catalog import Stemcell
from planners.errors import DirectorError


def open_stemcell(
    source: str, scratch: Path, *, digest: str | None = None, base: Path | None = None, name: str | None = None
) -> OpenedStemcell:
    """Unpack under `scratch` the stemcell at a path or a file, http or https URL. Relative ones start at `base`."""
    with obtained(source, scratch, digest, base, Code.StemcellSha1DoesNotMatch, name) as found:
        tarball = Tarball(found.path, found.name, Code.StemcellInvalidArchive)
        files = tarball.extract(found.workspace / "stemcell")
        for file, code in (("stemcell.MF", Code.StemcellInvalidArchive), ("image", Code.StemcellImageNotFound)):
            if file not in files:
                raise DirectorError(code, f"{found.name} has no file {file!r}", "give the tarball of a stemcell")
        return _describe(Metadata.read(files["stemcell.MF"], f"{found.name}/stemcell.MF"), files["image"])


def _describe(manifest: Metadata, image: Path) -> OpenedStemcell:
    name = manifest.identifier("name")
    api_version = manifest.values.get("api_version")
    if api_version is not None and type(api_version) is not int:
        raise manifest.invalid("api_version", "a whole number")
    return OpenedStemcell(
        stemcell=Stemcell(name, manifest.identifier("operating_system", name), manifest.identifier("version")),
        image=image,
        cloud_properties=plain(manifest.section("cloud_properties").values),
        api_version=api_version,
        formats=manifest.texts("stemcell_formats"),
    )
