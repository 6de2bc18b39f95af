"""The client's connection to a server: its address, the CA that vouches for it, and the login."""

import os
import ssl
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO, Any

import httpx

from director.artifacts.proxies import proxy_for
from director.system.tls import trusting
from planners.codes import Code
from planners.documents.text import read_text
from planners.errors import DirectorError

_DEFAULT_PORT = 25555
_SILENCE_SECONDS = 60
_TOKEN_MARGIN_SECONDS = 30
_HOW_TO_LOG_IN = "set BOSH_CLIENT and BOSH_CLIENT_SECRET; 'director print-env' on the director's machine prints them"


class UnreachableError(DirectorError):
    """The server could not be reached, or the connection broke."""


class Connection:
    """Sends requests as a user of the server, or as a client of its UAA. What is not given comes from `BOSH_*`."""

    def __init__(self, environment: str, client: str | None, secret: str | None, ca_cert: str | Path | None) -> None:
        self.url = _url_of(environment.strip())
        self._login = client or os.environ.get("BOSH_CLIENT", ""), secret or os.environ.get("BOSH_CLIENT_SECRET", "")
        self._ca_cert = str(ca_cert or os.environ.get("BOSH_CA_CERT", ""))
        self._uaa: str | None = None
        self._token, self._token_until = "", 0.0

    def close(self) -> None:
        if http := vars(self).pop("_http", None):
            http.close()

    def send(self, method: str, path: str, content: bytes | IO[bytes] | None = None) -> None:
        with self.stream(method, path, content) as response:
            response.read()

    @contextmanager
    def stream(self, method: str, path: str, content: bytes | IO[bytes] | None = None) -> Iterator[httpx.Response]:
        """Yields the answer to a request that has succeeded, and otherwise raises the server's error."""
        try:
            with closing(self._authorized(method, path, content)) as response:
                if not response.is_success:
                    response.read()
                    raise self._refusal(response)
                yield response
        except httpx.HTTPError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                fix = "set BOSH_CA_CERT to its CA, and use a name that 'director serve --name' was given"
                raise DirectorError(Code.OperationFailed, f"{self.url} is not trusted: {error}", fix) from None
            cause = f"cannot reach {self.url}: {str(error) or type(error).__name__}"
            fix = "check the URL, and that 'director serve' runs there"
            raise UnreachableError(Code.OperationFailed, cause, fix) from None

    def not_a_director(self, sign: str) -> DirectorError:
        cause = f"{self.url} does not answer as a director does ({sign})"
        return DirectorError(Code.OperationFailed, cause, "give the URL of a 'director serve' of this version")

    @cached_property
    def _http(self) -> httpx.Client:
        if not all(self._login):
            raise DirectorError(Code.BadUsage, f"there are no credentials for {self.url}", _HOW_TO_LOG_IN)
        ca_cert = self._ca_cert
        is_path = ca_cert and "-----BEGIN" not in ca_cert
        return httpx.Client(
            base_url=self.url,
            verify=_trust(read_text(Path(ca_cert).expanduser()) if is_path else ca_cert),
            proxy=proxy_for(httpx.URL(self.url)),
            timeout=_SILENCE_SECONDS,
            limits=httpx.Limits(keepalive_expiry=2),  # Sooner than the server drops an idle connection.
            trust_env=False,
        )

    def _authorized(self, method: str, path: str, content: bytes | IO[bytes] | None) -> httpx.Response:
        http = self._http
        if self._uaa is None:
            self._uaa = self._find_uaa()
        request = http.build_request(method, path, content=content)
        if not self._uaa:
            return http.send(request, auth=self._login, stream=True)
        request.headers["Authorization"] = f"Bearer {self._fresh_token(self._uaa)}"
        return http.send(request, stream=True)

    def _find_uaa(self) -> str:
        """Returns the URL of the UAA that the server takes tokens of, or nothing if it has its own users."""
        response = self._http.get("/info")
        try:
            how = response.json()["user_authentication"]
            return str(how["options"]["url"]) if how["type"] == "uaa" else ""
        except (ValueError, LookupError, TypeError):
            raise self._refusal(response) from None

    def _fresh_token(self, uaa: str) -> str:
        if not uaa.startswith("https://"):
            cause = f"the server's UAA is at {uaa}, where the secret would travel in the clear"
            raise DirectorError(Code.NotSupported, cause, "give the UAA's https URL in the director's settings")
        if time.monotonic() >= self._token_until:
            form = {"grant_type": "client_credentials"}
            try:
                response = self._http.post(f"{uaa.rstrip('/')}/oauth/token", data=form, auth=self._login)
                granted = response.raise_for_status().json()
                self._token, lasts = granted["access_token"], float(granted.get("expires_in", 0))
            except (httpx.HTTPError, ValueError, LookupError, TypeError) as error:
                why = f"status {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else error
                cause = f"the UAA at {uaa} gave the client {self._login[0]!r} no token: {why}"
                fix = "check BOSH_CLIENT and BOSH_CLIENT_SECRET, and that BOSH_CA_CERT has the UAA's CA too"
                raise DirectorError(Code.UnauthorizedToAccessDeployment, cause, fix) from None
            self._token_until = time.monotonic() + lasts - _TOKEN_MARGIN_SECONDS
        return self._token

    def _refusal(self, response: httpx.Response) -> DirectorError:
        status = response.status_code
        try:
            said: Any = response.json()
            return DirectorError(Code(said["code"]), str(said["description"]))
        except (ValueError, LookupError, TypeError):
            if status == httpx.codes.UNAUTHORIZED:
                cause = f"{self.url} does not accept the credentials of {self._login[0]!r}"
                return DirectorError(Code.UnauthorizedToAccessDeployment, cause, _HOW_TO_LOG_IN)
        error = self.not_a_director(f"status {status}")
        return UnreachableError.of(error.problems) if response.is_server_error else error


def read_to_the_end(lines: Iterator[str]) -> None:
    """Reads past an answer's last line, so that its connection can take the next request."""
    with suppress(httpx.HTTPError):
        next(lines, None)


def _url_of(environment: str) -> str:
    """Completes an address as the `bosh` CLI does, with https and the port 25555."""
    try:
        url = httpx.URL(environment if "://" in environment else f"https://{environment}")
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme != "https" or not url.host or url.userinfo or url.query or url.fragment or (url.port or 0) > 65535:
        fix = "write it like https://director.example.com:25555, with the credentials in BOSH_CLIENT and its secret"
        raise DirectorError(Code.BadUsage, "the environment is not the https URL of a server", fix)
    has_port = url.port or environment.rstrip("/").endswith(":443") or ":443/" in environment
    return str(url if has_port else url.copy_with(port=_DEFAULT_PORT)).rstrip("/")


@lru_cache(maxsize=4)
def _trust(ca_cert: str) -> ssl.SSLContext:
    try:
        return trusting(ca_cert) if ca_cert else ssl.create_default_context()
    except (ssl.SSLError, TypeError, ValueError):
        fix = "give the CA's certificate as PEM, or the path of a file that has it"
        raise DirectorError(Code.BadUsage, "BOSH_CA_CERT has no certificate", fix) from None
