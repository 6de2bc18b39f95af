"""Takes secrets out of what agents, jobs and clouds say, and the server's own paths out of what it answers."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from models.store import Store
from planners.documents import load
from planners.views.document import REDACTED

_SECRET_KEY = re.compile(r"passw|passphrase|secret|token|credential|private|(^|_)key$", re.IGNORECASE)
_SIGNATURE = re.compile(r"(?<=\?signature=)[0-9a-f]{64}")
"""That of a wait condition's URL, with which anyone could approve a deploy."""
_SHORTEST = 6
"""Replacing anything shorter would garble more text than it protects."""


class Redactor:
    """A secret is the value of a variable, or one that a manifest or config has under a key that names it as such."""

    def __init__(self, store: Store, deployment: str) -> None:
        self._store = store
        self._deployment = deployment

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        return _SIGNATURE.sub(REDACTED, text)

    @cached_property
    def _secrets(self) -> list[str]:
        revisions = self._store.revisions
        found: set[str] = set()
        for revision in {*revisions.of(self._deployment)[-1:], revisions.in_force(self._deployment)}:
            if revision:
                inputs = revisions.inputs(revision)
                values = [variable.value for pins in inputs.pins.values() for variable in pins.variables.values()]
                documents = [load(text, "") for text in (inputs.manifest, *(config.text for config in inputs.configs))]
                found.update(_lines([*values, inputs.given], True), _lines(documents, False))
        return sorted(found, key=len, reverse=True)


def without_paths(text: str, state: Path) -> str:
    """The state folder and the scratch folders go by the names that the manual has for them."""
    if "/" not in text:
        return text
    folders = "|".join(re.escape(str(folder)) for folder in (state, state.resolve()))
    text = re.sub(rf"(?<![\w./-])({folders})(?![\w-]|\.\w)", "STATE", text)
    return re.sub(rf"(?<![\w./-]){re.escape(gettempdir())}/director-\w{{8}}(?![\w-])(/tmp\w{{8}}\b)?", "TMPDIR", text)


def _lines(value: Any, is_secret: bool) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _lines(item, is_secret or (not isinstance(item, Mapping) and bool(_SECRET_KEY.search(str(key)))))
    elif isinstance(value, list):
        for item in value:
            yield from _lines(item, is_secret)
    elif is_secret and isinstance(value, str | int):
        yield from (line for line in map(str.strip, str(value).splitlines()) if len(line) >= _SHORTEST)
