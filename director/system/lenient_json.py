"""Reads the JSON of CPIs and agents, whose text may be no valid Unicode."""

import json
import re
from typing import Any

_ESCAPE = re.compile(r"\\(?:\\|u(?i:d[89ab]..)\\u(?i:d[c-f]..)|(?P<half>u(?i:d[89a-f][0-9a-f]{2})))")
"""A backslash, a surrogate pair, or half of one."""


def loads(data: bytes) -> Any:
    """Parses JSON.

    A stray byte or half of a surrogate pair becomes U+FFFD, since neither could be stored or printed.
    """
    return json.loads(_ESCAPE.sub(lambda found: "\ufffd" if found["half"] else found[0], data.decode(errors="replace")))
