"""Decides what counts as a secret, for plans, diffs, logs and errors alike.

A secret is the value of a variable, or a value under a key that is named like one. A view of a document also hides
the free-form sections, whose keys it cannot judge. Free text keeps those, since replacing every property garbles it.
"""

import re
from collections.abc import Collection, Iterator, Mapping

REDACTED = "<redacted>"
SECRET_NAME = re.compile(r"passw|passphrase|secret|token|credential|private|(^|_)key$", re.IGNORECASE)
CREDENTIAL_KEY = re.compile(r"(passw(or)?d|passphrase|secret|token|private_key)$", re.IGNORECASE)
"""Matches those secret names that surely hold a credential, unlike `token_ttl` or `private_network`."""
_FREE_FORM = frozenset({"properties", "env", "vars", "cloud_properties", "outputs", "url"})
_SHORTEST = 6
"""Replacing anything shorter would garble more text than it protects."""


def is_secret(key: object, value: object) -> bool:
    """Whether a key names its value as a secret. The entries of a mapping are judged by their own keys."""
    return not isinstance(value, Mapping) and bool(SECRET_NAME.search(str(key)))


def is_hidden(key: object, value: object) -> bool:
    """Whether a view of a document shows the value only on request."""
    return key in _FREE_FORM or is_secret(key, value)


def secrets_in(value: object, all_secret: bool = True, public: Collection[str] = ()) -> Iterator[str]:
    """Yields the lines of `value` to take out of free text, apart from those under `public` keys.

    Unless `all_secret`, they are only those that `is_secret` finds.
    """
    if isinstance(value, Mapping):
        for key, item in value.items():
            if key not in public:
                yield from secrets_in(item, all_secret or is_secret(key, item), public)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from secrets_in(item, all_secret, public)
    elif all_secret and isinstance(value, str | int):
        yield from (line for line in map(str.strip, str(value).splitlines()) if len(line) >= _SHORTEST)
