"""A file that a row names. Agents import this too, so it depends on nothing."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Blob:
    id: str
    digest: str
    """As agents expect it: bare SHA-1 hex, or `sha256:HEX`."""
