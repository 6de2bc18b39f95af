"""The patterns in a package's `files` and `excluded_files`, and in the filters of logs."""

import posixpath
import re
from functools import partial
from pathlib import Path

_SINGLE_CHOICE = re.compile(r"\{([^{},]*)\}")
"""BOSH reads `{a}` as `a`, where a shell would keep the braces."""


class Glob:
    """A file pattern with `*`, `?`, `[a-z]` and `{a,b}` as in a shell, and `**` for any number of folders.

    It matches hidden files too.
    """

    def __init__(self, pattern: str) -> None:
        import bracex  # Few commands and agents match files, and the others start faster without these.
        from wcmatch import glob

        choices = bracex.expand(_SINGLE_CHOICE.sub(r"\1", pattern), keep_escapes=True, limit=0)
        paths = [posixpath.normpath(choice.lstrip("/")) for choice in choices]
        patterns = [path for path in paths if path.partition("/")[0] != ".."]
        flags = glob.GLOBSTAR | glob.DOTGLOB
        self.matches = partial(glob.globmatch, patterns=patterns, flags=flags, limit=0)
        self._list = partial(glob.iglob, patterns, flags=flags, limit=0)

    def find(self, root: Path) -> dict[str, Path]:
        """Returns the matching files and symlinks below `root`, by relative path. None lies behind a symlink."""
        root = root.resolve()
        paths = [root / name for name in self._list(root_dir=root)]
        direct = {folder for folder in {path.parent for path in paths} if folder.resolve() == folder}
        found = {str(path.relative_to(root)): path for path in paths if path.parent in direct}
        return {
            name: path for name, path in found.items() if self.matches(name) and (path.is_symlink() or path.is_file())
        }
