"""Takes secrets out of what agents, jobs and clouds say, and the server's own paths out of what it answers."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from models.revisions import Inputs
from models.store import Store
from models.variables import SHARED_SCOPE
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
        """Links bring those of other deployments, and so may the deployments that those link to."""
        found = set(_lines([variable.value for variable in self._store.variables.of(SHARED_SCOPE).values()], True))
        names = [self._deployment]
        for name in names:
            for inputs in self._recent_inputs(name):
                values = [variable.value for pins in inputs.pins.values() for variable in pins.variables.values()]
                documents = [load(text, "") for text in (inputs.manifest, *(config.text for config in inputs.configs))]
                found.update(_lines([*values, inputs.given], True), _lines(documents, False))
                names += {provider for pins in inputs.pins.values() for provider in pins.links}.difference(names)
        return sorted(found, key=len, reverse=True)

    def _recent_inputs(self, deployment: str) -> list[Inputs]:
        revisions = self._store.revisions
        recent = {*revisions.of(deployment)[-1:], revisions.in_force(deployment)}
        return [revisions.inputs(revision) for revision in recent if revision]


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
