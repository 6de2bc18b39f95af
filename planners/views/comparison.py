"""How two documents differ, value by value, under the paths that ops files use."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import field
from typing import Any

from planners.digests import digest
from planners.frozen import frozen
from planners.secrecy import REDACTED, is_hidden


@frozen
class Difference:
    """A value that is added, removed or changed at one path of a document."""

    path: str
    kind: str
    """One of "added", "removed" and "changed"."""
    before: Any = field(default=None, repr=False)
    after: Any = field(default=None, repr=False)

    def __str__(self) -> str:
        old, new = (
            json.dumps(value, ensure_ascii=False).replace(f'"{REDACTED}"', REDACTED)
            for value in (self.before, self.after)
        )
        mark, values = {"added": ("+", new), "removed": ("-", old), "changed": ("~", f"{old} -> {new}")}[self.kind]
        return "".join(char if char.isprintable() else " " for char in f"{mark} {self.path}: {values}")


def compare(old: Any, new: Any, redact: bool, path: str = "", is_secret: bool = False) -> Iterator[Difference]:
    def shown(value: Any, key_is_secret: bool = False) -> Any:
        return redacted(value, is_secret or key_is_secret) if redact else value

    if digest(old) == digest(new):
        return
    before, after = _by_step(old, path, is_secret), _by_step(new, path, is_secret)
    if before is None or after is None or type(old) is not type(new):
        yield Difference(path or "/", "changed", shown(old), shown(new))
        return
    if isinstance(old, list) and [step for step in before if step in after] != [s for s in after if s in before]:
        yield Difference(path, "changed", list(before), list(after))
    for step in {**before, **after}:
        inner = f"{path}/{step}"
        secret = any(is_hidden(step, side[step]) for side in (before, after) if step in side)
        if step not in after:
            yield Difference(inner, "removed", before=shown(before[step], secret))
        elif step not in before:
            yield Difference(inner, "added", after=shown(after[step], secret))
        else:
            yield from compare(before[step], after[step], redact, inner, is_secret or secret)


def _by_step(value: Any, path: str, is_secret: bool) -> dict[str, Any] | None:
    """The parts of a mapping, of a list whose items each have a name of their own, or of a network's subnets."""
    if isinstance(value, Mapping):
        return {str(key): item for key, item in value.items()}
    if isinstance(value, list) and not is_secret:
        for key in ("name", "alias"):
            named = {f"{key}={item[key]}": item for item in value if isinstance(item, Mapping) and key in item}
            if len(named) == len(value):
                return named
        if path.endswith("/subnets"):
            return {str(position): item for position, item in enumerate(value)}
    return None


def redacted(value: Any, is_secret: bool) -> Any:
    """A copy of a document without the values that may be secret. With `is_secret`, those are all of them."""
    if isinstance(value, Mapping):
        return {key: redacted(item, is_secret or is_hidden(key, item)) for key, item in value.items()}
    if isinstance(value, list):
        return [redacted(item, is_secret) for item in value]
    return REDACTED if is_secret else value
