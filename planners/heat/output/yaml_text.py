"""Writes YAML for people: with comments, and with blank lines between its sections and larger entries."""

import textwrap
from collections.abc import Mapping
from typing import Any

from planners.documents import dump
from planners.documents.interpolation import with_tag
from planners.frozen import frozen
from planners.heat.hot.symbols import Named, SymbolTokens, mapped, unnamed


@frozen
class Commented:
    """A section, or an entry of one, with a comment above it."""

    value: Any
    comment: str = ""


@frozen
class Anchored:
    """A scalar that is written once, with an anchor, and as an alias wherever else it stands."""

    anchor: str
    value: Any
    is_alias: bool

    @property
    def text(self) -> str:
        return f"*{self.anchor}" if self.is_alias else f"&{self.anchor} {dump([self.value], block_text=False)[2:-1]}"


def comment(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    lines = textwrap.wrap(" ".join(printable.split()), 116, break_long_words=False, break_on_hyphens=False)
    return "".join(f"# {line}\n" for line in lines)


def document(heading: list[str], sections: Mapping[str, Any]) -> str:
    """The text of a file. `heading` has the paragraphs of its first comment. A section that is None is left out."""
    texts = ["#\n".join(filter(None, map(comment, heading)))]
    texts += [_section(key, value) for key, value in sections.items() if value is not None]
    return "\n".join(filter(None, texts))


def _section(key: str, value: Any) -> str:
    if isinstance(value, Commented):
        return comment(value.comment) + _section(key, value.value)
    if isinstance(value, list) and value and isinstance(value[0], Commented):
        return f"{key}:\n" + "\n".join(comment(entry.comment) + _with_anchors([entry.value]) for entry in value)
    return dump({key: value})


def _with_anchors(value: Any) -> str:
    tokens = SymbolTokens(value)
    text = dump(
        mapped(value, lambda leaf: tokens.word(Named(leaf.anchor, leaf.text)) if isinstance(leaf, Anchored) else leaf)
    )
    return str(unnamed(tokens.decode(text)))


def without_empty(mapping: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if value not in (None, [], {})}


def inert(value: Any) -> Any:
    """A value whose text stays text, even where it looks like a ((variable))."""
    if isinstance(value, dict):
        return {inert(key): inert(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(inert, value))
    return with_tag(value, "!text") if isinstance(value, str) else value
