"""Writes documents as YAML that Go, Python and Ruby read alike, or as JSON."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import yaml

from planners.documents.expansion import check_size
from planners.documents.interpolation import tag_of
from planners.documents.scalars import STANDARD_TAG, resolve
from planners.documents.tree import InertText, WrittenFloat, WrittenInt

_NEVER_FOLD = 2**30
_PYYAML: Any = yaml.resolver.Resolver()
# Symbols, words in any case, and numbers with commas or colons: strings to Go, but not to Ruby.
_SPECIAL_IN_RUBY = re.compile(r":.*|yes|no|true|false|on|off|null|[-+]?\.(inf|nan)|[-+]?\d[\d_.]*[,:][\d_.,:]*", re.I)
_OTHER_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")
_WHOLE_FLOATS_PRINT_AS_INTEGERS_BELOW = 1e6


def dump(value: Any, *, tags_text: bool = True, block_text: bool = True) -> str:
    """YAML that `load` reads back as `value`, with keys in their order and numbers as they were typed.

    Without `tags_text` it has no tag of our own, and inert references are written like any others. Without
    `block_text` a string of several lines is quoted on one, and so means the same wherever the YAML is pasted.
    """
    check_size(value)
    stream = (
        yaml.StreamStartEvent(),
        yaml.DocumentStartEvent(),
        *(event if block_text else _quoted(event) for event in _events(value, tags_text)),
        yaml.DocumentEndEvent(),
        yaml.StreamEndEvent(),
    )
    text: str = yaml.emit(stream, Dumper=yaml.CSafeDumper, allow_unicode=True, width=_NEVER_FOLD)
    return text.removesuffix("...\n") if text.endswith("\n...\n") else text


def to_json(value: Any) -> str:
    """Indented JSON with the values that the `bosh` CLI would print: `1.10` is 1.1 here, and `2.0` is 2."""
    check_size(value)
    return json.dumps(_json_value(value), indent=2)


def _json_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {_json_value(key): _json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_value(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return _float_text(value)
    if isinstance(value, float) and value.is_integer() and abs(value) < _WHOLE_FLOATS_PRINT_AS_INTEGERS_BELOW:
        return int(value)
    return value


def _events(value: Any, tags_text: bool) -> Iterator[yaml.Event]:
    if isinstance(value, dict):
        yield yaml.MappingStartEvent(None, None, True, flow_style=False)
        for key, item in value.items():
            yield from _events(key, tags_text)
            yield from _events(item, tags_text)
        yield yaml.MappingEndEvent()
    elif isinstance(value, list | tuple):
        yield yaml.SequenceStartEvent(None, None, True, flow_style=False)
        for item in value:
            yield from _events(item, tags_text)
        yield yaml.SequenceEndEvent()
    elif tags_text and isinstance(value, InertText):
        yield yaml.ScalarEvent(None, tag_of(value), (False, False), str(value), style=_style(value))
    else:
        yield _scalar(value)


def _quoted(event: yaml.Event) -> yaml.Event:
    if isinstance(event, yaml.ScalarEvent) and event.style == "|":
        event.style = '"'
    return event


def _scalar(value: Any) -> yaml.ScalarEvent:
    if isinstance(value, str):
        return yaml.ScalarEvent(None, None, (True, True), str(value), style=_style(value))
    if isinstance(value, WrittenFloat):
        # PyYAML takes `1e3` and `089` for strings; a tag keeps both the spelling and the number.
        is_plain = _pyyaml_type(value.text) == "float"
        return yaml.ScalarEvent(None, f"{STANDARD_TAG}float", (is_plain, False), value.text)
    if isinstance(value, WrittenInt) and _pyyaml_type(value.text) == "int":
        text = value.text
    else:
        text = _float_text(value) if isinstance(value, float) else json.dumps(value)
    return yaml.ScalarEvent(None, None, (True, False), text)


def _style(text: str) -> str | None:
    """The YAML style in which a string reads back as the same string everywhere, or None for plain.

    The emitter falls back on quotes by itself where the syntax needs them.
    """
    if _OTHER_LINE_BREAKS.search(text):
        return '"'
    if "\n" in text:
        return '"' if text.lstrip("\n").startswith("\t") or not text.strip() else "|"
    is_plain = isinstance(resolve(text), str) and _pyyaml_type(text) == "str" and not _SPECIAL_IN_RUBY.fullmatch(text)
    return None if is_plain else '"'


def _pyyaml_type(text: str) -> str:
    tag: str = _PYYAML.resolve(yaml.ScalarNode, text, (True, False))
    return tag.removeprefix(STANDARD_TAG)


def _float_text(value: float) -> str:
    text = repr(float(value))
    if not math.isfinite(value):
        return text.replace("inf", ".inf").replace("nan", ".nan")
    return text if "." in text else text.replace("e", ".0e")
