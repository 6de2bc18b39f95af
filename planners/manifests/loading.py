"""Loads documents that callers give as text, dicts or paths, and puts nested manifests inline."""

from collections.abc import Iterator, Mapping
from dataclasses import field
from itertools import count
from pathlib import Path
from typing import Any

from planners.codes import Code
from planners.documents import apply_ops, load, parse_ops, read
from planners.documents.expansion import adopt, expand
from planners.documents.loader import refuse_duplicates
from planners.documents.ops_files import PatchOperation
from planners.documents.text import read_text
from planners.documents.tree import location_of
from planners.errors import DirectorError, Location
from planners.frozen import frozen
from planners.limits import MAX_NESTED_DEPLOYMENTS, MAX_NESTED_DEPTH

Document = str | Path | Mapping[str, Any]
"""A path, YAML text or a dict. A string is taken for a path if it is one line, with no `: ` and no leading `{`."""

_FILE_URL = "file://"


@frozen
class Loaded:
    """A parsed document, with its text and its path if it has them."""

    document: Any = field(repr=False)
    text: str | None = field(default=None, repr=False)
    path: Path | None = None

    @property
    def folder(self) -> Path | None:
        return self.path.absolute().parent if self.path and self.path.is_file() else None


def load_document(source: Document | list[Any], what: str, reads_files: bool = True) -> Loaded:
    if not isinstance(source, str | Path):
        return Loaded(adopt(source, what))
    is_text = isinstance(source, str) and ("\n" in source or ": " in source or source.startswith("{"))
    if is_text or not reads_files:
        return Loaded(load(str(source), what, on_duplicates=refuse_duplicates), str(source))
    text = read_text(source)
    return Loaded(load(text, str(source), on_duplicates=refuse_duplicates), text, Path(source))


def with_nested_inline(document: Any, folder: Path | None, path: Path | None = None) -> Any:
    """A copy in which each entry of `deployments` holds its manifest, with its ops applied.

    File names are relative to the manifest that has them. Without a `folder` no file is read.
    """
    if not _entries(document):
        return document
    document = expand(document)
    _inline(document, folder, [path.resolve()] if path else [], depth=0, numbers=count(1))
    return document


def _entries(document: Any) -> list[dict[str, Any]]:
    entries = document.get("deployments") if isinstance(document, dict) else None
    return [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []


def _inline(document: Any, folder: Path | None, including: list[Path], depth: int, numbers: Iterator[int]) -> None:
    """Replace the file names of nested manifests with their content, within the limits on depth and number."""
    for entry in _entries(document):
        child, at = entry.get("manifest"), location_of(entry, "manifest")
        its_folder, its_including = folder, including
        if isinstance(child, str):
            path = _file(child, folder, at)
            child, its_folder, its_including = _read(path, at), path.parent, [*including, path.resolve()]
            _refuse_inclusion_of_itself(path.resolve(), including, at)
        if not isinstance(child, dict):
            continue  # Binding says what is wrong with it.
        if depth >= MAX_NESTED_DEPTH:
            raise too_deep(str(entry.get("name")), at)
        if next(numbers) > MAX_NESTED_DEPLOYMENTS:
            cause = f"there are more than {MAX_NESTED_DEPLOYMENTS:,} nested deployments"
            raise DirectorError(Code.LimitExceeded, cause, "split them over several manifests", at)
        child = expand(apply_ops(child, _operations(entry, folder)))
        if its_folder and its_folder != folder:
            anchor_releases(child, its_folder)
        _inline(child, its_folder, its_including, depth + 1, numbers)
        entry["manifest"] = child
        entry.pop("ops", None)


def _file(name: str, folder: Path | None, at: Location | None) -> Path:
    if folder is None:
        cause = "a manifest that does not come from a file of the director's own cannot name one"
        raise DirectorError(Code.NestedDeployment, cause, "put the nested manifest, and each of its ops, inline", at)
    if "\0" in name:
        raise DirectorError(Code.FileUnreadable, "a file's name cannot hold a NUL character", "correct it", at)
    path = folder / name
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _read(path: Path, at: Location | None) -> Any:
    try:
        return read(path)
    except DirectorError as error:
        first = error.problems[0]
        if first.code is Code.FileUnreadable and at:
            raise DirectorError(first.code, f"{path}: {first.cause}", first.fix, at) from None
        raise


def _refuse_inclusion_of_itself(path: Path, including: list[Path], at: Location | None) -> None:
    if path in including:
        chain = " -> ".join(file.name for file in [*including[including.index(path) :], path])
        raise DirectorError(Code.NestedDeployment, f"a manifest includes itself: {chain}", "remove this entry", at)


def _operations(entry: Mapping[str, Any], folder: Path | None) -> list[PatchOperation]:
    """The operations of a nested deployment's entry. Each item of `ops` is a file's name, or one operation."""
    items, at = entry.get("ops") or [], location_of(entry, "ops")
    if not isinstance(items, list):
        raise DirectorError(Code.ValidationInvalidType, "'ops' must be a list", "write it as ops: [FILE]", at)
    operations: list[PatchOperation] = []
    for item in items:
        if isinstance(item, str):
            operations += parse_ops(_read(_file(item, folder, at), at), item)
        else:
            operations += parse_ops([item], at.file if at else "manifest")
    return operations


def anchor_releases(document: Any, folder: Path) -> None:
    """Make relative release URLs absolute, so that they mean the same once the document has left its file."""
    releases = document.get("releases") if isinstance(document, dict) else None
    for release in releases if isinstance(releases, list) else ():
        url = release.get("url") if isinstance(release, dict) else None
        scheme = f"git+{_FILE_URL}" if str(url).startswith("git+") else _FILE_URL
        if isinstance(url, str) and (url.startswith(scheme) or "://" not in url) and "((" not in url:
            path = url.removeprefix(scheme)
            if path and not path.startswith(("/", "~", "git@")):
                release["url"] = f"{scheme}{folder.absolute() / path}"


def too_deep(name: str, at: Location | None) -> DirectorError:
    cause = f"nested deployment {name!r} is more than {MAX_NESTED_DEPTH} levels deep"
    return DirectorError(Code.LimitExceeded, cause, "move it up a level", at)
