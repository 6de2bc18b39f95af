"""Parses text into YAML events. Errors are put in our own words, since the parser's may quote secrets."""

import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

import yaml

from planners.codes import Code
from planners.documents.expansion import too_deep
from planners.errors import DirectorError, Location

_UNPRINTABLE = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_TAB_IN_INDENTATION = re.compile(r"[ -]*\t")
_JSON_START = re.compile(r"\s*[\[{]")
_JSON_ONLY = re.compile(
    r"(?P<pair>\\u[dD][89abAB]..\\u[dD][c-fC-F]..)|\\\\|(?P<raw>[\x7f-\x9f\u2028\u2029\ufffe\uffff])"
)

_ALIGN = "align the line with the entries it belongs to, and quote a value that holds special characters"
_QUOTE = "put the value in quotes"
# A fragment of the parser's message; the cause; the fix; whether the mistake is where the construct began.
_EXPLANATIONS = (
    ("escape", "a double-quoted string has an invalid escape", "double the backslash, or use single quotes", False),
    ("hexdecimal", "a double-quoted string has an invalid escape", "double the backslash, or use single quotes", False),
    ("quoted scalar", "a quoted string is never closed", "add the closing quote", True),
    ("flow sequence", "a [list] is not closed, or lacks a comma", "add the missing ']' or ','", True),
    ("flow mapping", "a {mapping} is not closed, or lacks a comma", "add the missing '}' or ','", True),
    ("flow node", "a value is missing in a [list] or {mapping}", "close it, or remove the extra ','", False),
    ("simple key", "a key has no ':' after it", "write 'key: value', with a space after the colon", True),
    ("mapping values", "a ':' stands where no key can start", "fix the indentation, or quote a value with ': '", False),
    ("sequence entries", "a '-' stands where no list can start", f"start the list on a new line, or {_QUOTE}", False),
    ("block mapping", "the line does not fit the mapping above it", _ALIGN, False),
    ("block collection", "the line does not fit the list above it", _ALIGN, False),
    ("block scalar", "a block of text after '|' or '>' is malformed", "indent the text on the next lines", False),
    ("cannot start any token", "a value starts with a character that YAML reserves", _QUOTE, False),
)
# What a web page or a chat leaves in copied text. The parser stumbles on that line, or on the next.
_PASTED = (
    (re.compile("^[ -]*\xa0|^[^\"'#:]*:\xa0"), "a no-break space (U+00A0) stands for a space", "type a plain space"),
    (re.compile("^```"), "the line is a Markdown fence", "remove the lines that start with ```"),
)


def events(text: str, name: str) -> Iterator[Any]:
    """The events of the first document's content. Like the `bosh` CLI, this does not look at later documents."""
    text = _json_as_yaml(text)
    if unprintable := _UNPRINTABLE.search(text):
        at = Location(name, len(_LINE_BREAK.findall(text, 0, unprintable.start())) + 1)
        fix = "remove it, and check that this is a text file"
        raise DirectorError(Code.InvalidYamlError, "the line holds a control character", fix, at)
    next_event = yaml.CBaseLoader(text).get_event
    try:
        next_event()
        if isinstance(next_event(), yaml.DocumentStartEvent):
            while not isinstance(event := next_event(), yaml.DocumentEndEvent):
                yield event
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text, name) from None


def false_space_in(value: object) -> str | None:
    """Names the character that looks like a space but is none to YAML, in a text or among the keys of a mapping.

    After `name:` or `-` such a character is no syntax error: it makes text of a mapping, or a mapping of a list.
    """
    for text in value if isinstance(value, dict) else [value]:
        for character in text if isinstance(text, str) else ():
            if character != " " and unicodedata.category(character) in ("Zs", "Cf"):
                name = unicodedata.name(character).lower()
                return f"{'an' if name[0] in 'aeio' else 'a'} {name} (U+{ord(character):04X})"
    return None


def _json_as_yaml(text: str) -> str:
    """Respell JSON text so that a YAML parser reads it, keeping every line in its place.

    JSON is YAML except for tabs, surrogate pairs and a few raw characters.
    """
    if not _JSON_START.match(text):
        return text
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return text
    return _JSON_ONLY.sub(_yaml_escape, text.replace("\t", " "))


def _yaml_escape(match: re.Match[str]) -> str:
    character = json.loads(f'"{match[0]}"') if match["pair"] else match["raw"]
    return f"\\U{ord(character):08x}" if character else match[0]


def _explain(error: yaml.MarkedYAMLError, text: str, name: str) -> DirectorError:
    lines = _LINE_BREAK.split(text.rstrip("\r\n"))
    index = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    message = f"{error.context} {error.problem}"
    if "nesting depth" in message:  # libyaml looks ahead, and so may reach its own limit before the loader's.
        return too_deep(Location(name, index + 1))
    cause, fix, at_start = next((row[1:] for row in _EXPLANATIONS if row[0] in message), ("bad syntax", _ALIGN, False))
    if at_start and error.context_mark:
        start = min(error.context_mark.line, index)
        cause += f" (noticed on line {index + 1})" if start < index else ""
        index = start
    elif _TAB_IN_INDENTATION.match(lines[index]):
        cause, fix = "a tab is used for indentation", "indent with spaces"
    for suspect in (index, max(index - 1, 0)):
        if pasted := next((row[1:] for row in _PASTED if row[0].search(lines[suspect])), None):
            (cause, fix), index = pasted, suspect
            break
    return DirectorError(Code.InvalidYamlError, f"invalid YAML: {cause}", fix, Location(name, index + 1))
