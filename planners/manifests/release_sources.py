"""Digests of the files beside a release's specs, by which an offline plan sees an edited template or source."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from planners.codes import Code
from planners.documents import read
from planners.documents.loader import allow_duplicates
from planners.domain.catalog import SCHEMA_FILE
from planners.errors import DirectorError, Location
from planners.globs import Glob


def job_sources(folder: Path, templates: Iterable[str]) -> dict[str, str]:
    """The digest of each of a job's files that its folder has."""
    return _digests(folder, ["monit", SCHEMA_FILE, *(f"templates/{source}" for source in templates)])


def package_sources(folder: Path, patterns: Sequence[str], excluded: Sequence[str]) -> dict[str, Any]:
    """The digest of a package's scripts, and of each file in `src/` and in `config/blobs.yml` that it takes."""
    root, sources = folder.parents[1], dict[str, Any]()
    listing = root / "config/blobs.yml"
    if listing.is_file() or (root / "src").is_dir():
        listed = read(listing, on_duplicates=allow_duplicates) if listing.is_file() else None
        blobs = listed if isinstance(listed, dict) else {}
        for glob in map(Glob, patterns):
            sources |= {name: _sha_of(blob) for name, blob in blobs.items() if glob.matches(str(name))}
            sources |= _digests(root / "src", glob.find(root / "src"))
        for glob in map(Glob, excluded):
            sources = {name: sha for name, sha in sources.items() if not glob.matches(str(name))}
    return sources | _digests(folder, ["packaging", "pre_packaging"])


def _sha_of(blob: Any) -> Any:
    return blob.get("sha") if isinstance(blob, dict) else None


def _digests(folder: Path, names: Iterable[str]) -> dict[str, str]:
    try:
        return {name: _digest(folder / name) for name in names if (folder / name).is_file()}
    except OSError as error:
        cause, at = f"the file cannot be read: {error.strerror}", Location(str(error.filename or folder))
        raise DirectorError(Code.FileUnreadable, cause, "check its permissions", at) from None


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
