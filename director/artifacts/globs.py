"""The patterns in a package's `files` and `excluded_files`, and in the filters of logs."""

import posixpath
import re
from pathlib import Path

from wcmatch import glob

_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE
_SINGLE_CHOICE = re.compile(r"\{([^{},]*)\}")
"""BOSH reads `{a}` as `a`, where a shell would keep the braces."""


class Glob:
    """`*`, `?`, `[a-z]` and `{a,b}` as in a shell, but matching hidden files too; `**` is any number of folders."""

    def __init__(self, pattern: str) -> None:
        self._pattern = posixpath.normpath(_SINGLE_CHOICE.sub(r"\1", pattern).lstrip("/"))

    def matches(self, name: str) -> bool:
        return glob.globmatch(name, self._pattern, flags=_FLAGS, limit=0)

    def find(self, root: Path) -> dict[str, Path]:
        """Returns the matching files and symlinks below `root`, by relative path. None lies behind a symlink."""
        root = root.resolve()
        paths = [root / name for name in glob.iglob(self._pattern, flags=_FLAGS, root_dir=root, limit=0)]
        paths = [path for path in paths if path.is_relative_to(root)]
        direct = {folder for folder in {path.parent for path in paths} if folder.resolve() == folder}
        found = {str(path.relative_to(root)): path for path in paths if path.parent in direct}
        return {
            name: path for name, path in found.items() if self.matches(name) and (path.is_symlink() or path.is_file())
        }
