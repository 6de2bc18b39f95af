"""Finds or downloads the release or stemcell that a path or URL names."""

import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from director.system.checksums import ExpectedDigest
from models.files import exists
from planners.codes import Code
from planners.errors import DirectorError

LONGEST_SILENCE_SECONDS = 60.0
LONGEST_DOWNLOAD_SECONDS = 2 * 3600.0

_URL = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*)://(?P<rest>.*)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Source:
    """A file or folder on this machine that is ready to be opened."""

    path: Path
    name: str
    """What messages call it: the name that was given, else its path, or its URL without credentials and query."""
    workspace: Path
    """A folder in the scratch folder that belongs to this source alone."""


@contextmanager
def obtained(
    source: str, scratch: Path, digest: str | None, base: Path | None, mismatch: Code, name: str | None
) -> Iterator[Source]:
    """Find or download `source`, and check its digest. File errors in the block become a `DirectorError` too."""
    url = _URL.fullmatch(source)
    scheme, rest = (url["scheme"].lower(), url["rest"]) if url else ("file", source)
    name = name or (rest if scheme == "file" else f"{scheme}://{_public_part(rest)}")
    if scheme not in ("file", "http", "https"):
        raise DirectorError(Code.NotSupported, f"cannot fetch {name}", "use a path, or a file, http or https URL")
    expected = ExpectedDigest.parse(digest, name, mismatch) if digest else None
    with file_errors():
        scratch.mkdir(parents=True, exist_ok=True)
        workspace = Path(tempfile.mkdtemp(dir=scratch)).absolute()
        path = _find(rest, base) if scheme == "file" else _download(source, name, workspace / "download")
        if expected and not path.is_dir():
            expected.verify(path)
        yield Source(path, name, workspace)


@contextmanager
def file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DirectorError(Code.FileUnreadable, f"cannot use {error.filename or 'a file'}: {error.strerror}") from None


def _public_part(address: str) -> str:
    """A URL's host and path, without its credentials and query.

    It cuts at the last `@` before anything else, since a password may hold an unescaped `/`, `?` or `#`.
    """
    before, _, after = address.rpartition("@")
    return "..." if "?" in before else re.split("[?#]", after)[0]


def _find(written: str, base: Path | None) -> Path:
    path = (base or Path()) / os.path.expanduser(written)  # noqa: PTH111 (pathlib's raises for an unknown user)
    if not (exists(path) and (path.is_file() or path.is_dir())):
        cause = f"there is no file or folder {str(path.absolute())!r}"
        raise DirectorError(Code.FileUnreadable, cause, "correct the path; an absolute file URL starts with file:///")
    return path.resolve()


def _download(url: str, name: str, target: Path) -> Path:
    import httpx

    from director.artifacts.proxies import EnvironmentTransport, SettingError

    def failed(reason: str) -> DirectorError:
        return DirectorError(Code.ResourceNotFound, f"cannot download {name}: {reason}", "check the URL and try again")

    deadline = time.monotonic() + LONGEST_DOWNLOAD_SECONDS
    headers = {"Accept-Encoding": "identity"}
    try:
        with (
            httpx.Client(transport=EnvironmentTransport(), trust_env=False, timeout=LONGEST_SILENCE_SECONDS) as client,
            client.stream("GET", url, headers=headers, follow_redirects=True) as reply,
            target.open("wb") as file,
        ):
            if not reply.is_success:
                raise failed(f"the server answered with status {reply.status_code}")
            for chunk in reply.iter_raw():  # Some servers label a .tgz as gzip-encoded; the digest is of the .tgz.
                file.write(chunk)
                if time.monotonic() > deadline:
                    raise failed(f"it took over {LONGEST_DOWNLOAD_SECONDS:g} seconds")
    except SettingError as error:
        raise DirectorError(Code.ResourceNotFound, f"cannot download {name}: {error.args[0]}", error.args[1]) from None
    except httpx.TimeoutException:
        raise failed(f"the server was silent for {LONGEST_SILENCE_SECONDS:g} seconds") from None
    except (httpx.NetworkError, httpx.RemoteProtocolError, httpx.TooManyRedirects, httpx.ProxyError) as error:
        raise failed(str(error) or "the connection broke") from None
    except (httpx.HTTPError, httpx.InvalidURL, ValueError):  # Their messages quote the URL.
        raise failed("it is not a valid URL, or redirects to one that is not") from None
    return target
