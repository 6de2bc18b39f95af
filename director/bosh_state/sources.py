"""Opens what `--from` and `--blobstore` name."""

import re
from pathlib import Path

from director.artifacts.archives import Tarball
from director.bosh_state.blobs import BoshBlobs
from director.bosh_state.database import read_database
from director.bosh_state.dumps import read_dump
from director.bosh_state.schema import read_rows
from planners.adoption.rows import BoshRows
from planners.codes import Code
from planners.errors import DirectorError, Location

_DUMP_IN_BACKUP = "bosh-director-artifact-file"
_MISTYPED_URL = re.compile(r":.*@|password\s*=", re.IGNORECASE)


def read_bosh(source: str, scratch: Path) -> BoshRows:
    """Reads BOSH's rows from a database's URL, the folder of a BBR backup, or a dump."""
    scheme, is_url, _ = source.partition("://")
    if is_url and scheme in ("postgres", "postgresql"):
        return read_rows(read_database(source))
    if _MISTYPED_URL.search(source) and not (is_url and scheme.isalnum()) and not Path(source).exists():
        cause = "--from is neither a file nor a URL"  # It may hold a password, so it is not quoted.
        raise DirectorError(Code.BadUsage, cause, "write postgresql://USER:PASSWORD@HOST:PORT/NAME")
    if is_url:
        cause = f"BOSH's database can be read from PostgreSQL, but not from {scheme}://"
        raise DirectorError(Code.NotSupported, cause, "write postgresql://USER:PASSWORD@HOST:PORT/NAME")
    file = Path(source)
    if file.is_dir():
        archive = _in_backup(file, "director")
        files = Tarball(archive, str(archive)).extract(scratch / "director")
        file, source = files.get(_DUMP_IN_BACKUP, scratch / _DUMP_IN_BACKUP), f"{archive}/{_DUMP_IN_BACKUP}"
    return read_rows(read_dump(file, source, scratch))


def open_blobstore(blobstore: Path | None, source: str, scratch: Path) -> BoshBlobs:
    """Opens a folder of blobs or a tar of one, by default that of the BBR backup."""
    if blobstore is None and not Path(source).is_dir():
        raise DirectorError(Code.BadUsage, "BOSH's blobs are needed too", "name their folder with --blobstore")
    blobstore = blobstore or _in_backup(Path(source), "blobstore")
    if blobstore.is_dir() and any(blobstore.glob("*-blobstore.tar")):
        blobstore = _in_backup(blobstore, "blobstore")
    if blobstore.is_dir():
        return BoshBlobs(blobstore)
    Tarball(blobstore, str(blobstore)).extract(scratch / "blobstore")
    return BoshBlobs(scratch / "blobstore")


def _in_backup(folder: Path, job: str) -> Path:
    found = list(folder.glob(f"*-{job}.tar"))
    if len(found) != 1:
        cause = f"a BBR backup has one file such as bosh-0-{job}.tar, but this folder has {len(found)}"
        fix = "name the folder that 'bbr director backup' made, and an external blobstore's copy with --blobstore"
        raise DirectorError(Code.FileUnreadable, cause, fix, Location(str(folder)))
    return found[0]
