"""BOSH's semi-semantic versions, `RELEASE[-PRE][+POST]`, each part being components joined by dots."""

import re
from collections.abc import Iterable

from planners.codes import Code
from planners.errors import DirectorError

_Part = tuple[tuple[bool, int, str], ...]
_ZERO = (False, 0, "")


def version_key(version: str) -> tuple[_Part, bool, _Part, bool, _Part]:
    """The key that sorts versions from oldest to newest: 1.9, 1.10-rc.1, 1.10, 1.10+dev.2."""
    rest, plus, post = _modern(version).partition("+")
    release, minus, pre = rest.partition("-")
    return _part(release), not minus, _part(pre), bool(plus), _part(post)


def is_floating(version: str) -> bool:
    """Whether it is `latest` or `PREFIX.latest`."""
    return version == "latest" or version.endswith(".latest")


def choose_version(wanted: str, available: Iterable[str]) -> str | None:
    versions = sorted(available)
    if not is_floating(wanted):
        return wanted if wanted in versions else next((v for v in versions if _modern(v) == _modern(wanted)), None)
    if prefix := wanted.removesuffix("latest")[:-1]:
        versions = [version for version in versions if re.match(rf"{re.escape(prefix)}([-+.]|$)", version)]
    return max(versions, key=version_key, default=None)


def rebased(version: str, stored: Iterable[str]) -> str:
    """Returns the dev version that follows the newest stored one of the same final version: 3+dev.5 after 3+dev.4."""
    base, _, post = _modern(version).partition("+")
    if not post:
        cause = f"version {version!r} is a final version, and only a dev version such as {version}+dev.1 can be rebased"
        raise DirectorError(Code.ReleaseVersionInvalid, cause, "leave out --rebase")
    siblings = [_modern(other) for other in stored if version_key(other)[:3] == version_key(version)[:3]]
    base, _, post = max(siblings, key=version_key, default=base).partition("+")
    if number := re.search(r"(?<![^.])[0-9]+$", post):
        return f"{base}+{post[: number.start()]}{int(number[0]) + 1}"
    return f"{base}+{post or 'dev'}.1"


def _modern(version: str) -> str:
    """A version in today's notation. Dev releases were once numbered `8.1-dev`, which is `8+dev.1`."""
    return re.sub(r"\.([0-9]+)-dev$", r"+dev.\1", version)


def _part(text: str) -> _Part:
    """The sort key of one part of a version. Numbers sort by value and before words; trailing zeros do not count."""
    components = [
        (False, len(digits := word.lstrip("0")), digits) if word.isascii() and word.isdigit() else (True, 0, word)
        for word in text.split(".")
    ]
    while components and components[-1] == _ZERO:
        components.pop()
    return tuple(components)
