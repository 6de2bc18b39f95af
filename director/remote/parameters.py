"""Reads from a method's type hints how each of its arguments travels."""

import inspect
import re
from collections.abc import Callable
from enum import Enum, auto
from functools import cache
from typing import Any

from director.remote.methods import Method


class Kind(Enum):
    """How one argument of a call travels."""

    PLAIN = auto()
    """A value that is sent as it is, and that the server checks against the hint."""
    DOCUMENT = auto()
    """A manifest or a config, which the client reads."""
    SOURCES = auto()
    """The ops files and variables that the client applies to the method's first document."""
    CALLBACK = auto()
    """A function of the client's, which the server calls by a question."""
    FILE = auto()
    """A path of the client's, for which the server takes one in a scratch folder."""
    ARTIFACT = auto()
    """The URL of a release or stemcell, or a path of the client's, which the server asks for."""


_KINDS = {"Document": Kind.DOCUMENT, "Sources": Kind.SOURCES, "Callable": Kind.CALLBACK, "Choose": Kind.CALLBACK}


@cache
def kinds_of(function: Callable[..., Any], method: Method) -> dict[str, Kind]:
    """The kind of each named parameter. It raises `TypeError` for a path that the table of methods says nothing of."""
    kinds = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if name == "self" or parameter.kind is parameter.VAR_KEYWORD:
            continue
        words = re.findall(r"\w+", str(parameter.annotation))
        kinds[name] = next((_KINDS[word] for word in words if word in _KINDS), Kind.PLAIN)
        if name in (method.reads, method.writes, method.fills):
            kinds[name] = Kind.FILE
        elif "Path" in words:
            if name != "source":
                raise TypeError(f"say in director.remote.methods what {function.__name__} does with the path {name!r}")
            kinds[name] = Kind.ARTIFACT
    return kinds


def first_document(kinds: dict[str, Kind]) -> str | None:
    """The parameter that the ops files and variables apply to."""
    return next((name for name, kind in kinds.items() if kind is Kind.DOCUMENT), None)
