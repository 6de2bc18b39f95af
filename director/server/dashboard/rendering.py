"""Renders the dashboard's templates, and holds its static files."""

import time
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from planners.wording import duration

_MEDIA_TYPES = {"dashboard.css": "text/css", "live.js": "text/javascript", "icon.svg": "image/svg+xml"}
_UNITS = ((86400, "d"), (3600, "h"), (60, "min"))
_LARGEST_SPELLED_OUT = 10**10


class StaticFile(NamedTuple):
    """A style sheet, script or icon that the dashboard serves."""

    content: bytes
    media_type: str
    version: str
    """A digest for its address, so that a browser may keep it."""


@cache
def static_files() -> dict[str, StaticFile]:
    contents = {name: files(__package__).joinpath("static", name).read_bytes() for name in _MEDIA_TYPES}
    return {n: StaticFile(data, _MEDIA_TYPES[n], sha256(data).hexdigest()[:12]) for n, data in contents.items()}


def render(template: str, **values: object) -> bytes:
    text = _environment().get_template(f"{template}.html.j2").render(now=time.time(), **values)
    return text.encode(errors="replace")  # A log may hold half of a surrogate pair.


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=StrictUndefined,
        auto_reload=False,
    )
    environment.filters |= {
        "ago": _ago,
        "counted": _counted,
        "duration": duration,
        "number": _number,
        "sentence": lambda text: text[:1].upper() + text[1:],
        "size": lambda mb: f"{mb / 1024:.4g} GB" if 1024 <= mb < 1024 * 10**4 else f"{mb:,} MB",
        "utc": lambda seconds, form="%Y-%m-%d %H:%M:%S UTC": time.strftime(form, time.gmtime(seconds)),
    }
    environment.globals["static_files"] = static_files()
    return environment


def _ago(moment: float) -> str:
    seconds = time.time() - moment
    return next((f"{seconds // length:.0f} {unit} ago" for length, unit in _UNITS if seconds >= length), "just now")


def _number(number: int) -> str:
    """A number with its thousands marked. One as large as an IPv6 subnet is rounded."""
    return f"{number:,}" if number < _LARGEST_SPELLED_OUT else f"{number:.1e}".replace("e+", "e")


def _counted(number: int, noun: str, plural: str = "") -> str:
    return f"{_number(number)} {noun if number == 1 else plural or noun + 's'}"
