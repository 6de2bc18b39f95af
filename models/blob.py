"""A file that a row names. Agents import this too, so it depends on nothing."""

from planners.frozen import frozen


@frozen
class Blob:
    """A file in the blobstore."""

    id: str
    digest: str
    """The file's digest as agents expect it: bare SHA-1 hex, or `sha256:HEX`."""
