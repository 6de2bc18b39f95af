"""Clones the git repository that a release's URL names, and opens the release in it."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from director.artifacts.final_releases import read_final_release
from director.artifacts.opened import OpenedRelease
from director.artifacts.release_folders import build_release
from director.artifacts.sources import LONGEST_DOWNLOAD_SECONDS, Source, file_errors
from planners.codes import Code
from planners.errors import DirectorError
from planners.manifests.sources import ReleaseRef

_GIT_URL = re.compile(r"git\+(https?|ssh|file)://|git://|git@")


def is_git(url: str) -> bool:
    return bool(_GIT_URL.match(url))


def open_from_git(url: str, scratch: Path, base: Path | None, wanted: ReleaseRef | None) -> OpenedRelease:
    """Opens the `wanted` final release of a repository, or its newest.

    With the version `create`, or if no release is wanted and it has no final one, its default branch is built.
    """
    scheme, _, address = url.partition("://")
    name = re.sub(r"(?<=://).*@|\?.*", "", url)
    repository = url.removeprefix("git+")
    if scheme == "git+file":
        repository = ((base or Path()) / os.path.expanduser(address)).absolute().as_uri()  # noqa: PTH111 (it may raise)
    with file_errors():
        scratch.mkdir(parents=True, exist_ok=True)
        workspace = Path(tempfile.mkdtemp(dir=scratch)).absolute()
        source = Source(workspace / "clone", name, workspace)
        _clone(repository, source)
        builds = wanted.version == "create" if wanted else not any(source.path.glob("releases/**/*.yml"))
        return build_release(source) if builds else read_final_release(source, wanted)


def _clone(repository: str, source: Source) -> None:
    def failed(reason: str) -> DirectorError:
        fix = "check the URL, and that git can clone it without asking for a password"
        return DirectorError(Code.ResourceNotFound, f"cannot clone {source.name}: {reason}", fix)

    try:
        result = subprocess.run(
            ["git", "clone", "--quiet", "--depth=1", "--", repository, source.path],
            env={**os.environ, "GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=LONGEST_DOWNLOAD_SECONDS,
        )
    except FileNotFoundError:
        cause = f"{source.name} is a git repository, and there is no `git` on PATH"
        raise DirectorError(Code.MissingProgram, cause, "install git") from None
    except subprocess.TimeoutExpired:
        raise failed(f"it took over {LONGEST_DOWNLOAD_SECONDS:g} seconds") from None
    except ValueError:
        raise failed("it is not a valid URL") from None
    if result.returncode:
        # git may quote any part of the URL, and so its credentials.
        has_credentials = re.search(r"://.*(?<!//git)[@?]", repository)
        complaint = "" if has_credentials else result.stderr.strip().partition("\n")[0]
        raise failed(complaint or f"git ended with status {result.returncode}")
