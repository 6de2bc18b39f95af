import json
from pathlib import Path

import pytest

from director.system.json_lines import json_line
from models.codec import from_text, to_text


@pytest.mark.parametrize("text", ["web/0", 'a "b"\n\x1b', "größe\u2028", "\ud800"])
def test_a_line_is_what_the_standard_library_writes(text):
    value = {"error": text, "ips": ["a", "b"], "tags": [], "at": 1.5, "instance": None, "file": Path("x")}
    assert json_line(value) == f"{json.dumps(value, default=str)}\n".encode()


@pytest.mark.parametrize("value", ["größe", "\ud800", float("inf"), 2**80, -(2**64) - 1, 0.1 + 0.2, 1e22])
def test_stored_text_is_read_back_exactly(value):
    assert repr(from_text(to_text({"key": value}))) == repr({"key": value})
