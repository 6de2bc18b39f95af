"""The patterns in a package's `files` and `excluded_files`."""

import posixpath
import re
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path

from director.artifacts.archives import list_folder

_CHOICE = re.compile(r"\{([^{}]*)\}")


class Glob:
    """`*`, `?`, `[a-z]` and `{a,b}` as in a shell, but matching hidden files too; `**` is any number of folders."""

    def __init__(self, pattern: str) -> None:
        self._alternatives = [
            tuple(posixpath.normpath(each.lstrip("/")).replace("[^", "[!").split("/")) for each in _expand(pattern)
        ]

    def matches(self, name: str) -> bool:
        return any(_match(segments, tuple(name.split("/"))) for segments in self._alternatives)

    def find(self, root: Path) -> dict[str, Path]:
        """The matching files and symlinks below `root`, by relative path. No symlink is followed."""
        found: dict[str, Path] = {}
        for segments in self._alternatives:
            found |= _candidates(
                root.resolve(), tuple(takewhile(lambda each: not re.search(r"[*?\[]", each), segments))
            )
        return {
            name: path for name, path in found.items() if self.matches(name) and (path.is_symlink() or path.is_file())
        }


def _expand(pattern: str) -> list[str]:
    choice = _CHOICE.search(pattern)
    if not choice:
        return [pattern]
    before, after = pattern[: choice.start()], pattern[choice.end() :]
    return [each for option in choice[1].split(",") for each in _expand(before + option + after)]


def _match(segments: tuple[str, ...], parts: tuple[str, ...]) -> bool:
    if not segments or not parts:
        return segments == parts
    if segments[0] == "**":
        return len(segments) == 1 or any(_match(segments[1:], parts[skipped:]) for skipped in range(len(parts)))
    return fnmatchcase(parts[0], segments[0]) and _match(segments[1:], parts[1:])


def _candidates(root: Path, literal: tuple[str, ...]) -> dict[str, Path]:
    """All that lies at or below the part of a pattern that has no wildcard."""
    start = root.joinpath(*literal)
    if ".." in literal or start.parent.resolve() != start.parent:
        return {}
    if start.is_symlink() or not start.is_dir():
        return {"/".join(literal): start}
    return {"/".join((*literal, name)): path for name, path in list_folder(start).items()}
