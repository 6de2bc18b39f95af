"""The two ways in which a template cannot be imported."""

from planners.codes import Code
from planners.errors import DirectorError, Location


def invalid(cause: str, fix: str | None = None, at: Location | None = None) -> DirectorError:
    """The error for something that Heat would refuse too."""
    return DirectorError(Code.ValidationInvalidValue, cause, fix, at)


def no_counterpart(what: str, fix: str | None = None, at: Location | None = None) -> DirectorError:
    """The error for something that Heat can do, and a deployment cannot."""
    return DirectorError(Code.NotSupported, f"{what} has no counterpart", fix, at)


def too_large(what: str, at: Location | None = None) -> DirectorError:
    return DirectorError(Code.LimitExceeded, what, "split the template, or make it smaller", at)
