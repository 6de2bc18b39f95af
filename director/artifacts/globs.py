"""The patterns in a package's `files` and `excluded_files`, and in the filters of logs."""

import posixpath
import re
from pathlib import Path

import bracex
from wcmatch import glob

_FLAGS = glob.GLOBSTAR | glob.DOTGLOB
_SINGLE_CHOICE = re.compile(r"\{([^{},]*)\}")
"""BOSH reads `{a}` as `a`, where a shell would keep the braces."""


class Glob:
    """A file pattern with `*`, `?`, `[a-z]` and `{a,b}` as in a shell, and `**` for any number of folders.

    It matches hidden files too.
    """

    def __init__(self, pattern: str) -> None:
        choices = bracex.expand(_SINGLE_CHOICE.sub(r"\1", pattern), keep_escapes=True, limit=0)
        paths = [posixpath.normpath(choice.lstrip("/")) for choice in choices]
        self._patterns = [path for path in paths if path.partition("/")[0] != ".."]

    def matches(self, name: str) -> bool:
        return glob.globmatch(name, self._patterns, flags=_FLAGS, limit=0)

    def find(self, root: Path) -> dict[str, Path]:
        """Returns the matching files and symlinks below `root`, by relative path. None lies behind a symlink."""
        root = root.resolve()
        paths = [root / name for name in glob.iglob(self._patterns, flags=_FLAGS, root_dir=root, limit=0)]
        direct = {folder for folder in {path.parent for path in paths} if folder.resolve() == folder}
        found = {str(path.relative_to(root)): path for path in paths if path.parent in direct}
        return {
            name: path for name, path in found.items() if self.matches(name) and (path.is_symlink() or path.is_file())
        }
