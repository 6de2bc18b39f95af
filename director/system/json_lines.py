"""Writes the lines of the logs that have one for each call or step."""

import json

import msgspec

_encode = msgspec.json.Encoder(enc_hook=str).encode


def json_line(value: object) -> bytes:
    """Returns one line of JSON in ASCII, spaced as by `json.dumps`, which takes five times as long."""
    try:
        if (line := _encode(value)).isascii():
            return msgspec.json.format(line, indent=0) + b"\n"
    except UnicodeEncodeError:  # msgspec writes only UTF-8, which has no lone surrogates.
        pass
    return f"{json.dumps(value, default=str)}\n".encode()
