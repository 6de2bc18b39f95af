"""Reads and writes tarballs, trusting none that it reads. Agents import this module, so it keeps to light imports."""

import gzip
import math
import os
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path
from typing import IO, cast

from planners.codes import Code
from planners.errors import DirectorError
from planners.frozen import frozen

MOST_BYTES_IN_MEMORY = 64 * 2**20
MOST_MEMBERS = 1_000_000
_LONGEST_PATH = 4096
_LARGEST_READ = 2**20
_GZIP_MAGIC = b"\x1f\x8b"


def extract(archive: Path, target: Path) -> None:
    """Unpack into `target`, which is created if need be. A refused archive may leave some files inside it."""
    Tarball(archive, archive.name).extract(target)


def pack(folder: Path, archive: Path) -> None:
    """Write the folder's contents as a gzipped tar, with their symlinks, modes and times."""
    write_tarball(list_folder(folder), archive)


def list_folder(folder: Path) -> dict[str, Path]:
    """Everything below the folder, by relative path. Symlinks are listed, not followed."""
    found = {}
    for path in folder.iterdir():
        found[path.name] = path
        if path.is_dir() and not path.is_symlink():
            found.update({f"{path.name}/{name}": inner for name, inner in list_folder(path).items()})
    return found


def write_tarball(
    contents: Mapping[str, Path], archive: Path, adjust: Callable[[tarfile.TarInfo], None] | None = None
) -> None:
    """Write each path under its name, in sorted order and without owners. Sockets, pipes and devices are left out."""

    def describe(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        tar.inodes.clear()  # type: ignore[attr-defined]  # Store each hard link as a file of its own.
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        if adjust:
            adjust(member)
        return None if member.isdev() else member

    with (
        archive.open("wb") as file,
        gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w", format=tarfile.GNU_FORMAT) as tar,
    ):
        for name in sorted(contents):
            tar.add(contents[name], f"./{name}", recursive=False, filter=describe)


@frozen
class Tarball:
    """A tar file, gzipped or (as `no_compression` releases are) plain. Its errors carry `name` and `code`.

    Every method goes through the whole file, and refuses one that is damaged or would write outside its folder.
    """

    path: Path
    name: str
    code: Code = Code.FileUnreadable

    def check(self) -> None:
        self.read(lambda _: False)

    def read(self, wanted: Callable[[str], bool]) -> dict[str, bytes]:
        """The content of each wanted file, by its path without a leading `./`."""
        files: dict[str, bytes] = {}
        total = 0
        with self._opened() as tar:
            for member in filter(lambda each: wanted(each.name), _safe_members(tar)):
                if member.islnk() and member.linkname in files:
                    files[member.name] = files[member.linkname]
                elif member.isfile():
                    total += member.size
                    if total > MOST_BYTES_IN_MEMORY:
                        raise _RefusedError(f"{member.name!r} takes it over {MOST_BYTES_IN_MEMORY >> 20} MiB")
                    files[member.name] = b"".join(_chunks(tar, member))
        return files

    def extract(self, target: Path) -> dict[str, Path]:
        """Unpack into `target`, and return the regular files by their paths in the archive.

        Reading those files leads nowhere else.
        """
        with self._opened() as tar:
            folder = _Folder(target)
            for member in _safe_members(tar):
                folder.add(member, _chunks(tar, member))
        return folder.files

    @contextmanager
    def _opened(self) -> Iterator[tarfile.TarFile]:
        try:
            with self.path.open("rb") as file:
                stream = _StrictStream(gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP_MAGIC else file)
                with _StrictTar(fileobj=cast("IO[bytes]", stream)) as tar:
                    yield tar
                stream.finish()
        except _RefusedError as error:
            raise DirectorError(self.code, f"{self.name} is refused: {error}", "build it again without that") from None
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, RecursionError):
            cause = f"{self.name} is not a gzipped tar file, or is damaged or cut short"
            raise DirectorError(self.code, cause, "download or build it again") from None
        except OSError as error:
            raise DirectorError(self.code, f"cannot unpack {self.name}: {error.strerror}") from None


class _RefusedError(Exception):
    pass


class _StrictStream:
    """A file wrapper that makes `tarfile` strict.

    On its own, `tarfile` takes a bad header for the end, and reads an extended header of any size.
    """

    def __init__(self, file: BufferedIOBase) -> None:
        self._file = file
        self._last_read = b""
        self.tell = file.tell
        self.allowance = math.inf
        """How many more bytes may be read. Newer Pythons read a header in pieces, so one read's size says little."""

    def read(self, size: int) -> bytes:
        self.allowance -= size
        if not 0 <= size <= _LARGEST_READ or self.allowance < 0:
            raise tarfile.ReadError("oversized header")
        self._last_read = self._file.read(size)
        return self._last_read

    def seek(self, position: int) -> int:
        if position < self.tell():
            raise tarfile.ReadError("negative size")
        return self._file.seek(position)

    def finish(self) -> None:
        if self._last_read != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("no end marker")
        while self._file.read(_LARGEST_READ):  # gzip compares its checksum at the very end.
            pass


class _StrictTar(tarfile.TarFile):
    """A tar file on a `_StrictStream`, which limits what the headers of one member may add up to."""

    def next(self) -> tarfile.TarInfo | None:
        stream = cast("_StrictStream", self.fileobj)
        stream.allowance = _LARGEST_READ
        member = super().next()
        stream.allowance = math.inf
        return member


def _chunks(tar: tarfile.TarFile, member: tarfile.TarInfo) -> Iterator[bytes]:
    content = tar.extractfile(member)
    while content and (chunk := content.read(_LARGEST_READ // 4)):
        yield chunk


def _safe_members(tar: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """The members with their names normalized, each checked against those before it."""
    files: set[str] = set()
    symlinks: set[str] = set()
    for count, member in enumerate(iter(tar.next, None)):
        if count >= MOST_MEMBERS:
            raise _RefusedError(f"it has over {MOST_MEMBERS:,} members")
        member.name = _inside(member.name, symlinks)
        if member.islnk():
            member.linkname = _inside(member.linkname, symlinks)
        _check_kind(member, files, symlinks)
        if member.issym():
            symlinks.add(member.name)
            files.discard(member.name)
        elif not member.isdir():
            files.add(member.name)
        if member.name:
            yield member


def _inside(name: str, symlinks: set[str]) -> str:
    if len(name) > _LONGEST_PATH:
        raise _RefusedError(f"it has a path of over {_LONGEST_PATH} characters")
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts:
        raise _RefusedError(f"the path {name!r} escapes its folder")
    if symlinks and any("/".join(parts[:depth]) in symlinks for depth in range(1, len(parts))):
        raise _RefusedError(f"the path {name!r} escapes its folder through a symlink")
    return "/".join(parts)


def _check_kind(member: tarfile.TarInfo, files: set[str], symlinks: set[str]) -> None:
    if not (member.isfile() or member.isdir() or member.issym() or member.islnk()):
        raise _RefusedError(f"{member.name!r} is a device or another special file")
    if not member.name and not member.isdir():
        raise _RefusedError("a member escapes its folder by taking its place")
    if member.name in symlinks and not member.issym():
        raise _RefusedError(f"the path {member.name!r} escapes its folder through a symlink")
    if member.islnk() and member.linkname not in files:
        raise _RefusedError(f"the hard link {member.name!r} does not lead to a file of the archive")


class _Folder:
    """Writes members without following a symlink, not even one that was there before or is spelled in another case."""

    def __init__(self, root: Path) -> None:
        root.mkdir(parents=True, exist_ok=True)
        self._folders = {"": root}
        self._written: dict[str, Path] = {}

    @property
    def files(self) -> dict[str, Path]:
        return {name: path for name, path in self._written.items() if not path.is_symlink()}

    def add(self, member: tarfile.TarInfo, content: Iterable[bytes]) -> None:
        if member.isdir():
            self._folder(member.name).chmod(member.mode & 0o777 | 0o700)  # The owner must be able to delete it.
        elif member.issym():
            self._vacate(member.name).symlink_to(member.linkname)
        elif not member.islnk():
            self._write(member, content)
        elif member.linkname != member.name:
            os.link(self._path(member.linkname), self._vacate(member.name), follow_symlinks=False)

    def _write(self, member: tarfile.TarInfo, content: Iterable[bytes]) -> None:
        path = self._vacate(member.name)
        with path.open("xb") as file:
            file.writelines(content)
        path.chmod(member.mode & 0o777)
        with suppress(OverflowError, ValueError):
            os.utime(path, (member.mtime, member.mtime))

    def _vacate(self, name: str) -> Path:
        path = self._written[name] = self._path(name)
        path.unlink(missing_ok=True)
        return path

    def _path(self, name: str) -> Path:
        parent, _, base = name.rpartition("/")
        return self._folder(parent) / base

    def _folder(self, name: str) -> Path:
        if name not in self._folders:
            path = self._path(name)
            if path.is_symlink():
                raise _RefusedError(f"the path {name!r} escapes its folder through a symlink")
            path.mkdir(exist_ok=True)
            self._folders[name] = path
        return self._folders[name]
