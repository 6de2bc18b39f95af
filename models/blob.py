"""A file that a row names. Agents import this too, so it depends on nothing."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Blob:
    """A file in the blobstore."""

    id: str
    digest: str
    """The file's digest as agents expect it: bare SHA-1 hex, or `sha256:HEX`."""
