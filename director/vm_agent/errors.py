"""The one failure that an agent expects."""


class RequestError(Exception):
    """A message cannot be carried out. The text goes to the director as the reply's exception."""
