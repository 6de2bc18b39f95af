"""The HTTP client of a config server or CredHub. Its errors have BOSH's wording, and never a value."""

import ssl
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, quote_plus

import httpx
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt

from director.system.foreign_text import redacted
from planners.codes import Code
from planners.domain.settings import Settings
from planners.errors import DirectorError
from planners.secrecy import secrets_in
from planners.variables.generation import type_of
from planners.variables.pins import Credential, Version

K = TypeVar("K")

_TIMEOUT = httpx.Timeout(60, connect=5)
_TRIES = 3
_READS_AT_ONCE = 8
_LONGEST_ERROR = 300
_TRY_AGAIN = "check the config server and 'config_server' in the settings, and run the same command again"


class Service(NamedTuple):
    """Where a service is, and the CA that signs its certificate. Without one, the system's CAs are trusted."""

    url: str
    ca: str | None


class Absent(NamedTuple):
    """The answer for a name or an id that the config server does not have."""

    cause: str


class _Answer(NamedTuple):
    status: int
    body: Mapping[str, Any]

    def fault(self, secrets: Iterable[str] = ()) -> str:
        said = redacted(str(self.body.get("error", "")), sorted(secrets, key=len, reverse=True))
        return f"HTTP Code '{self.status}', Error: '{said[:_LONGEST_ERROR]}'"


class ConfigServer:
    """A config server, with the UAA client that logs in to it. Several threads may use one."""

    def __init__(self, server: Service, uaa: Service, client_id: str, client_secret: str) -> None:
        self.seen: dict[Version, Any] = {}
        """Every value that this process has been told. It serves only to redact them."""
        self._server, self._uaa = server, uaa
        self._client_id, self._client_secret = client_id, client_secret
        self._token: str | None = None

    @staticmethod
    def of(settings: Settings) -> "ConfigServer":
        server = Service(str(settings.config_server_url), settings.config_server_ca_cert)
        uaa = Service(str(settings.config_server_uaa_url), settings.config_server_uaa_ca_cert)
        return _shared(server, uaa, settings.config_server_client_id, settings.config_server_client_secret)

    def current(self, names: Iterable[str]) -> dict[str, Credential | Absent]:
        """The version of each name that a deploy should use.

        That is the first one listed: during a CA's rotation, CredHub lists the signing one before the transitional.
        """
        return self._read_all(names, self._current)

    def versions(self, versions: Iterable[Version]) -> dict[Version, Credential | Absent]:
        return self._read_all(versions, self._by_id)

    def generate(self, name: str, type: str, parameters: Mapping[str, Any], mode: str) -> Credential:
        failed = f"Config Server failed to generate value for '{name}' with type '{type}'"
        request = {"name": name, "type": type, "parameters": parameters, "mode": mode}
        with self._connected() as http:
            answer = self._call(http, failed, "POST", "v1/data", json=request)
            if not httpx.codes.is_success(answer.status):
                fix = "correct the variable's type and options, or the client's permissions in the config server"
                raise DirectorError(Code.ConfigServerGenerationError, f"{failed}. {answer.fault()}", fix)
            return self._written(http, name, answer, failed)

    def set(self, name: str, value: Any) -> Credential:
        failed = f"Failed to set variable '{name}' in config server"
        with self._connected() as http:
            answer = self._call(http, failed, "PUT", "v1/data", json={"name": name, **_typed(value)})
            if not httpx.codes.is_success(answer.status):
                cause = f"{failed}: {answer.fault(secrets_in(value))}"
                raise DirectorError(Code.ConfigServerGenerationError, cause, _TRY_AGAIN)
            return self._written(http, name, answer, failed)

    def delete(self, name: str) -> None:
        failed = f"Failed to delete variable '{name}' from config server"
        with self._connected() as http:
            answer = self._call(http, failed, "DELETE", "v1/data", params={"name": name})
        if not httpx.codes.is_success(answer.status) and answer.status != httpx.codes.NOT_FOUND:
            raise _failure(failed, answer.fault())

    def _read_all(
        self, keys: Iterable[K], read: Callable[[httpx.Client, K], Credential | Absent]
    ) -> dict[K, Credential | Absent]:
        """Reads the first by itself, so that one login serves all and an outage is waited for only once."""
        if not (wanted := list(keys)):
            return {}
        with self._connected() as http, ThreadPoolExecutor(_READS_AT_ONCE, "config-server") as threads:
            first = read(http, wanted[0])
            return dict(zip(wanted, [first, *threads.map(partial(read, http), wanted[1:])], strict=True))

    def _current(self, http: httpx.Client, name: str) -> Credential | Absent:
        failed = f"Failed to fetch variable '{name}' from config server"
        answer = self._call(http, failed, "GET", "v1/data", params={"name": name, "current": "true"})
        if answer.status == httpx.codes.NOT_FOUND:
            return Absent(f"Failed to find variable '{name}' from config server: {answer.fault()}")
        if answer.status != httpx.codes.OK:
            raise _failure(failed, answer.fault())
        if not (isinstance(listed := answer.body.get("data"), list) and listed):
            raise _failure(failed, "Expected data to be non empty array")
        return self._credential(name, listed[0], failed)

    def _by_id(self, http: httpx.Client, version: Version) -> Credential | Absent:
        what = f"variable '{version.name}' with id '{version.id}' from config server"
        answer = self._call(http, f"Failed to fetch {what}", "GET", f"v1/data/{quote(version.id, safe='')}")
        if answer.status == httpx.codes.NOT_FOUND:
            return Absent(f"Failed to find {what}: {answer.fault()}")
        if answer.status != httpx.codes.OK:
            raise _failure(f"Failed to fetch {what}", answer.fault())
        # A server that was rebuilt may count its ids from the start again.
        if str(answer.body.get("name", version.name)).casefold() != version.name.casefold():
            return Absent(f"Failed to find {what}: that id now belongs to another variable")
        return self._credential(version.name, answer.body, f"Failed to fetch {what}")

    def _written(self, http: httpx.Client, name: str, answer: _Answer, failed: str) -> Credential:
        """Reads a new version back by its id, since that is what every later run will get."""
        if "id" not in answer.body:
            raise _failure(failed, "Expected response to have key 'id'")
        found = self._by_id(http, Version(name, str(answer.body["id"])))
        if isinstance(found, Absent):
            raise DirectorError(Code.ConfigServerMissingName, found.cause, _TRY_AGAIN)
        return found

    def _credential(self, name: str, entry: Any, failed: str) -> Credential:
        if not (isinstance(entry, dict) and {"id", "value"} <= entry.keys()):
            raise _failure(failed, "Expected response to have keys 'id' and 'value'")
        credential = Credential(Version(name, str(entry["id"])), entry["value"])
        self.seen[credential.version] = credential.value
        return credential

    def _call(self, http: httpx.Client, failed: str, method: str, path: str, **content: Any) -> _Answer:
        """Sends a request. If its token is refused, it is sent once more with a new one."""
        for token in (self._token, None):
            headers = {"Authorization": f"Bearer {token or self._log_in()}"}
            try:
                response = _sent(http, method, path, headers=headers, **content)
            except httpx.HTTPError as error:
                raise _failure(failed, f"{self._server.url} cannot be reached: {_said_by(error)}") from None
            if response.status_code != httpx.codes.UNAUTHORIZED:
                break
        else:
            cause = f"{failed}: it refuses the token of client {self._client_id!r}"
            fix = "give the client the scopes that the config server asks for, in the UAA that it trusts"
            raise DirectorError(Code.UAAAuthorizationError, cause, fix)
        # What a router says of a server that is down is no JSON, and must not be taken for a missing name.
        if (body := _json_of(response)) is None and response.status_code != httpx.codes.NO_CONTENT:
            raise _failure(failed, f"Invalid JSON response, with HTTP Code '{response.status_code}'")
        return _Answer(response.status_code, body or {})

    def _log_in(self) -> str:
        login = quote_plus(self._client_id), quote_plus(self._client_secret)
        try:
            with _client(self._uaa, self._trusted[1]) as http:
                response = _sent(http, "POST", "oauth/token", data={"grant_type": "client_credentials"}, auth=login)
        except httpx.HTTPError as error:
            fault = f"{self._uaa.url} cannot be reached: {_said_by(error)}"
        else:
            answer = _Answer(response.status_code, _json_of(response) or {})
            token = answer.body.get("access_token")
            if isinstance(token, str) and token.isascii() and token.isprintable() and token.strip():
                self._token = token.strip()
                return self._token
            fault = answer.fault([self._client_secret])
        fix = "check the UAA and 'config_server.uaa' in the settings, and run the same command again"
        raise DirectorError(Code.UAAAuthorizationError, f"Failed to obtain valid token from UAA: {fault}", fix)

    @contextmanager
    def _connected(self) -> Iterator[httpx.Client]:
        with _client(self._server, self._trusted[0]) as http:
            yield http

    @cached_property
    def _trusted(self) -> list[ssl.SSLContext]:
        return [ssl.create_default_context(cadata=service.ca) for service in (self._server, self._uaa)]


_shared = lru_cache(maxsize=1)(ConfigServer)
"""Gives the runs of one process the same client, and so the same token."""


def _client(service: Service, trusted: ssl.SSLContext) -> httpx.Client:
    headers = {"Accept": "application/json"}
    return httpx.Client(base_url=service.url, verify=trusted, headers=headers, timeout=_TIMEOUT, trust_env=False)


def _sent(http: httpx.Client, method: str, path: str, **content: Any) -> httpx.Response:
    faults = retry_if_exception_type(httpx.TransportError)
    return Retrying(stop=stop_after_attempt(_TRIES), retry=faults, reraise=True)(http.request, method, path, **content)


def _said_by(error: httpx.HTTPError) -> str:
    """Describes a fault of the connection. One in the protocol is only named, since its message may quote a token."""
    return str(error) if isinstance(error, httpx.NetworkError) and str(error) else type(error).__name__


def _json_of(response: httpx.Response) -> dict[str, Any] | None:
    try:
        body = response.json()
    except ValueError:
        return None
    return body if isinstance(body, dict) else None


def _typed(value: Any) -> dict[str, Any]:
    """A value with the type that CredHub is to store it under."""
    kind = type_of(value)
    if kind == "password" and not isinstance(value, str):
        kind = "json" if isinstance(value, Mapping) else "value"
    return {"type": kind, "value": value}


def _failure(failed: str, fault: str) -> DirectorError:
    return DirectorError(Code.ConfigServerFetchError, f"{failed}: {fault}", _TRY_AGAIN)
