"""A client's request to call a method, and its arguments, checked against the method's type hints."""

import inspect
import json
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Unpack, get_args, get_origin, get_type_hints

import msgspec

from director.api import Director
from director.credentials.sources import Evaluated
from director.options import Options
from director.pipeline.inputs import ReadConfig, Submission
from director.remote.methods import METHODS, Method, Needs
from director.remote.parameters import Kind, kinds_of
from director.remote.wire import MALFORMED, PROTOCOL, PlainDecoder
from director.server.authorization import Caller
from planners.codes import Code
from planners.documents import dump, load
from planners.errors import DirectorError
from planners.manifests.loading import Loaded

_HOSTS_OWN_OPTIONS = ("lease", "signal_address", "nats_address", "external_nats", "blob_address")
_LONGEST_LOOK_SECONDS = 3600
_OTHER_VERSION = "use the version of director that the server has"


class _Body(msgspec.Struct):
    """What a client sends to begin a call."""

    arguments: Any
    cloud: str | None = None
    options: dict[str, Any] = {}
    overrides: dict[str, str] = {}
    saves: bool = False
    """Whether the client has a vars store to write before anything is stored."""


class _Document(msgspec.Struct):
    """A document as the client has read it, with its ops files and variables applied."""

    document: Any
    text: str
    given: dict[str, Any]
    credentials: frozenset[str]
    path: str | None = None
    folder: str | None = None

    def loaded(self) -> Loaded:
        return Loaded(self.document, self.text, Path(self.path) if self.path else None)


@dataclass(frozen=True)
class CallRequest:
    """Who calls which method, and the body that they sent."""

    name: str
    caller: Caller
    text: str = field(repr=False)

    @property
    def method(self) -> Method:
        if self.name not in METHODS:
            raise DirectorError(Code.NotSupported, f"this server does not offer {self.name!r}", _OTHER_VERSION)
        return METHODS[self.name]

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        method = self.method
        return kinds_of(getattr(Director, self.name), method)

    @cached_property
    def body(self) -> _Body:
        try:
            parsed = json.loads(self.text)
            if parsed["protocol"] != PROTOCOL:
                raise DirectorError(Code.NotSupported, "the client is of another version", _OTHER_VERSION)
            return msgspec.convert(parsed, _Body)
        except MALFORMED as error:
            raise _unreadable(error) from None

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """The arguments by name. A document is a `_Document`, a file is the client's name for it, a callback True."""
        try:
            given = {name: self._checked(name, value) for name, value in PlainDecoder()(self.body.arguments).items()}
            inspect.signature(getattr(Director, self.name)).bind(None, **given)
        except MALFORMED as error:
            raise _unreadable(error) from None
        return given

    def options(self, own: Options) -> Options:
        """The server's options, with the limits that the client has set."""
        asked = self.body.options
        if refused := [name for name in _HOSTS_OWN_OPTIONS if name in asked]:
            cause = f"--{refused[0].replace('_', '-')} is the server's to choose"
            raise DirectorError(Code.BadUsage, cause, "give it to 'director serve'")
        try:
            checked = msgspec.convert(asked, Options)
            return replace(own, **{name: self._limit(name, getattr(checked, name)) for name in asked})
        except MALFORMED as error:
            raise _unreadable(error) from None

    def documents(self, save: Callable[[], None]) -> dict[str, Any]:
        """The arguments that are documents, in the forms that need no more reading."""

        def config(sent: _Document) -> ReadConfig:
            return ReadConfig(sent.loaded(), Evaluated(sent.document, sent.given, save, sent.credentials))

        sent = {name: value for name, value in self.arguments.items() if self.kinds.get(name) is Kind.DOCUMENT}
        documents: dict[str, Any] = {}
        if manifest := sent.pop("manifest", None):
            cloud_config = sent.pop("cloud_config").loaded() if "cloud_config" in sent else None
            documents["manifest"] = Submission(
                manifest.document,
                manifest.text,
                manifest.given,
                manifest.folder,
                cloud_config,
                save,
                manifest.credentials,
            )
        return documents | {n: [*map(config, v)] if isinstance(v, list) else config(v) for n, v in sent.items()}

    def refuse_other_texts(self) -> None:
        """Refuses a document that is not what its text says. The one is planned and reviewed, the other stored."""
        for sent in self.arguments.values():
            if isinstance(sent, _Document) and dump(load(sent.text, "text", is_stored=True)) != dump(sent.document):
                raise _unreadable(ValueError("a document differs from its text"))

    def _limit(self, name: str, value: Any) -> Any:
        """Checks a limit, so that no call waits for ever. One that changes nothing waits an hour at most."""
        if value is None or isinstance(value, bool):
            return value
        if not (value > 0 or (name == "lock_timeout" and value == 0)):
            raise DirectorError(Code.BadUsage, f"--{name.replace('_', '-')} cannot be {value}", "give it more than 0")
        return value if self.method.needs not in (Needs.READ, Needs.PLAN) else min(value, _LONGEST_LOOK_SECONDS)

    def _checked(self, name: str, value: Any) -> Any:
        kind = self.kinds.get(name, Kind.PLAIN)
        if kind is Kind.SOURCES:
            raise ValueError("the client applies the sources")
        if isinstance(value, str) and "\0" in value and name != "data":
            raise DirectorError(Code.BadUsage, "a name cannot have a NUL character")
        if kind is Kind.DOCUMENT:
            return msgspec.convert(value, list[_Document] if isinstance(value, list) else _Document)
        hint = hint_of(self.name, name) if kind is Kind.PLAIN else bool if kind is Kind.CALLBACK else str
        try:
            return msgspec.convert(value, hint)
        except msgspec.ValidationError as error:
            raise ValueError(f"{name}: {error}") from None


@cache
def hint_of(method: str, name: str) -> Any:
    """The type of a plain parameter. Its hint must name only what the method's module imports at run time."""
    function = getattr(Director, method)
    parameters = inspect.signature(function).parameters
    parameter = parameters.get(name) or next((p for p in parameters.values() if p.kind is p.VAR_KEYWORD), None)
    if parameter is None or name == "self":
        raise TypeError(f"unexpected argument {name!r}")
    holder = type("Hint", (), {"__annotations__": {"hint": parameter.annotation}})
    hint = get_type_hints(holder, vars(sys.modules[function.__module__]))["hint"]
    if get_origin(hint) is not Unpack:
        return hint
    keywords: Mapping[str, Any] = get_type_hints(get_args(hint)[0])
    if name not in keywords:
        raise TypeError(f"unexpected argument {name!r}")
    return keywords[name]


def _unreadable(error: Exception) -> DirectorError:
    return DirectorError(Code.BadUsage, f"the call cannot be read: {error}", _OTHER_VERSION)
