"""The client's side of a call's files: it reads the documents, packs releases, and writes what the server sends."""

import errno
import os
import re
from base64 import b64decode
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from director.credentials.sources import Sources
from director.pipeline.inputs import read_config, read_manifest
from director.remote.methods import Method
from director.remote.parameters import Kind, first_document
from director.system.folders import refuse_unwritable_folder
from models.files import atomic_write
from planners.codes import Code
from planners.errors import DirectorError, Location
from planners.manifests.loading import Loaded

_TARBALL = re.compile(r"[^./][^/]*\.tgz")


def read_documents(
    kinds: dict[str, Kind], arguments: Mapping[str, Any]
) -> tuple[dict[str, Any], Callable[[], None] | None]:
    """Returns a call's documents as they are sent, by parameter, and the function that saves their vars store."""
    first = first_document(kinds)
    sources = next((arguments.get(each) for each in kinds if kinds[each] is Kind.SOURCES), None) or Sources()
    given = {
        each: arguments[each] for each in kinds if kinds[each] is Kind.DOCUMENT and arguments.get(each) is not None
    }
    documents: dict[str, Any] = {}
    saves = []
    if "manifest" in given:
        read = read_manifest(given.pop("manifest"), sources, given.pop("cloud_config", None), reads_files=True)
        documents["manifest"] = _sent(Loaded(read.document, read.text), read.given, read.credentials)
        documents["manifest"]["folder"] = read.folder
        saves.append(read.save_variables)
        if read.cloud_config:
            documents["cloud_config"] = _sent(read.cloud_config, {}, frozenset())

    def read_one(parameter: str, document: Any) -> dict[str, Any]:
        what = f"{arguments.get('type', 'cloud')} config" if parameter == "config" else parameter.replace("_", " ")
        applies = parameter == first or first != "manifest"
        loaded, evaluated = read_config(document, what, sources if applies else Sources(), reads_files=True)
        saves.append(evaluated.save)
        return _sent(loaded, evaluated.given, evaluated.credentials)

    for parameter, document in given.items():
        is_many = isinstance(document, list | tuple)
        documents[parameter] = (
            [read_one(parameter, each) for each in document] if is_many else read_one(parameter, document)
        )

    def save() -> None:
        for each in saves:
            each()

    return documents, save if sources.vars_store else None


def _sent(loaded: Loaded, given: Mapping[str, Any], credentials: frozenset[str]) -> dict[str, Any]:
    return vars(loaded) | {"given": given, "credentials": credentials}


class Downloads:
    """Writes the files of one call where its arguments say. Any other file goes into the `spare` folder."""

    def __init__(self, method: Method, arguments: Mapping[str, Any], spare: Callable[[], Path]) -> None:
        self._file = arguments.get(method.writes or "")
        self._folder = arguments.get(method.fills or "")
        if self._folder is not None:
            refuse_unwritable_folder(Path(self._folder))
        self._spare = spare
        self._open = ExitStack()
        self._writing: IO[bytes] | None = None

    def path(self, name: str) -> Path:
        """Where a file goes. The server chooses no more than the name of a new tarball in the caller's folder."""
        place, _, leaf = name.partition("/")
        if name == "file" and self._file is not None:
            return Path(self._file)
        if place == "folder" and self._folder is not None and _TARBALL.fullmatch(leaf):
            return Path(self._folder, leaf)
        if place == "spare" and "/" not in leaf and leaf.strip("."):
            return self._spare() / leaf
        raise DirectorError(Code.OperationFailed, f"the server has sent a file that was not asked for: {name!r}")

    def take(self, name: str, data: str, is_last: bool) -> None:
        """Takes the next piece of a file, which appears once it is whole."""
        path = self.path(name)
        try:
            if self._writing is None:
                if name.startswith("folder/") and os.path.lexists(path):
                    raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
                in_place = name == "file" and path.exists()  # The caller may have it open, or it may be a device.
                self._writing = self._open.enter_context(path.open("wb") if in_place else atomic_write(path))
            self._writing.write(b64decode(data))
            if is_last:
                self._writing = None
                self._open.close()
        except OSError as error:
            cause, fix = f"cannot be written: {error.strerror}", "name a place that you can write"
            raise DirectorError(Code.FileUnreadable, cause, fix, Location(str(path))) from None

    def __enter__(self) -> "Downloads":
        return self

    def __exit__(self, *failure: Any) -> None:
        self._open.__exit__(*failure)


def is_there(path: str, base: str | None) -> bool:
    return Path(base or "", path).exists()


def send_file(file: Path, upload: Callable[[Path], None]) -> None:
    try:
        upload(file)
    except OSError as error:
        cause = f"cannot be read: {error.strerror}"
        raise DirectorError(Code.FileUnreadable, cause, "check the path", Location(str(file))) from None


def send_stemcell(source: str, digest: str | None, upload: Callable[[Path], None]) -> dict[str, Any]:
    from director.artifacts.sources import obtained

    with (
        TemporaryDirectory(prefix="director-") as scratch,
        obtained(source, Path(scratch), digest, None, Code.StemcellSha1DoesNotMatch, None) as found,
    ):
        if found.path.is_dir():
            raise DirectorError(Code.StemcellInvalidArchive, f"{found.name} is a folder", "give a stemcell's tarball")
        upload(found.path)
        return {"name": found.name}


def send_release(question: Mapping[str, Any], upload: Callable[[Path], None]) -> dict[str, Any]:
    """Sends the release that the server asks for. Nothing is sent that does not open as a release."""
    from director.artifacts.packing import pack_release
    from director.artifacts.releases import open_release

    source, base = question["source"], question["base"] and Path(question["base"])
    with TemporaryDirectory(prefix="director-") as scratch:
        opened = open_release(source, Path(scratch), digest=question["digest"], base=base, wanted=question["wanted"])
        tarball = Path(scratch, "release.tgz")
        pack_release(opened, tarball, without=question["stored"])
        upload(tarball)
    return {"version": opened.release.version, "is_built": not opened.listed_digests}
