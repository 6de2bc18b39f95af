"""Takes the secrets out of the message of an exception that a template has raised.

A template may cut, escape or encode a secret before it quotes it. So a word stays only if its origin is known.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from planners.domain.rendering import RenderRequest
from planners.secrecy import REDACTED, is_secret

WORD = re.compile(r"[^\W_]+")
_TOKEN = re.compile(r"""[^\s"'`(\[{]\S*[^\s"'`)\]},.:;]|\w""")
"""A run of characters without the quotes and punctuation around it."""
_LONGEST_MESSAGE = 1000
_SHORTEST_PART = 4
_SHORTEST_SECRET_NUMBER = 100_000


def masked(message: str, source: str, request: RenderRequest, variables: Sequence[object] | None, is_own: bool) -> str:
    """Returns the message with only those words that come from the job's `source` or from values that are no secret.

    Without the values of the `variables`, any text in a property may be one. A message that is not the template's
    own, but a library's, also keeps its plain words.
    """
    secrets, values = _secrets_and_others(request, variables)
    public = {word.lower() for text in (source, *values) for word in WORD.findall(text)}
    secret_words = {word.lower() for secret in secrets for word in WORD.findall(secret)}

    def may_show(word: str) -> bool:
        lower = word.lower()
        if lower in public:
            return True
        if lower in secret_words or (len(word) >= _SHORTEST_PART and any(lower in other for other in secret_words)):
            return False
        return word.isdigit() or (not is_own and word.isalpha() and word[1:] in (lower[1:], word[1:].upper()))

    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_PART:
            message = message.replace(secret, "\0")
    if len(message) > _LONGEST_MESSAGE:
        message = message[:_LONGEST_MESSAGE].rpartition(" ")[0] + " ..."
    message = _TOKEN.sub(lambda token: token[0] if all(map(may_show, WORD.findall(token[0]))) else "\0", message)
    message = re.sub(r"\0(\s*\0)*", REDACTED, message)
    return "\n  ".join("".join(filter(str.isprintable, line)) for line in message.strip().splitlines())


def _secrets_and_others(request: RenderRequest, variables: Sequence[object] | None) -> tuple[set[str], set[str]]:
    """Sorts what the templates could read. A link's texts are secrets, since another deployment may have set them."""
    shared = dict(request.shared)
    properties, links = shared.pop("properties", {}), shared.pop("links", {})
    doubtful = [variables or (), shared.pop("wait_handles", {}), [link.get("properties") for link in links.values()]]
    if variables is None:
        doubtful.append(properties)
    secrets = {str(value) for value, is_key, _ in _leaves(doubtful) if not is_key and not _is_plain(value)}
    leaves = list(_leaves([properties, links, shared, request.instances]))
    secrets |= {str(value) for value, _, is_named in leaves if is_named}
    parts = [secret for secret in secrets if len(secret) >= _SHORTEST_PART]
    others = {str(value) for value, _, _ in leaves} - secrets
    return secrets, {text for text in others if not any(part in text for part in parts)} | {"true", "false", "nil"}


def _is_plain(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < _SHORTEST_SECRET_NUMBER


def _leaves(value: object, is_named: bool = False) -> Iterator[tuple[object, bool, bool]]:
    """Yields each key and scalar, whether it is a key, and whether it is a scalar under a key that names a secret."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield key, True, False
            yield from _leaves(item, is_named or is_secret(key, item))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item, is_named)
    elif value is not None and not isinstance(value, bool):
        yield value, False, is_named
