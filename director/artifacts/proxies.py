"""Sends a download through the proxy, and trusts the CAs, that the environment names, by curl's rules."""

import os
import ssl
from contextlib import suppress
from ipaddress import ip_address, ip_network

import httpx

_SYSTEM_CAS = "/etc/ssl/certs"
"""The system's store, which a Python that brings its own OpenSSL does not look in."""


class SettingError(Exception):
    """An environment variable cannot be used. The arguments are the cause and the fix; neither quotes its value."""


class EnvironmentTransport(httpx.BaseTransport):
    """A transport that chooses the proxy for each request, since a redirect may lead to another host."""

    def __init__(self) -> None:
        self._transports: list[httpx.HTTPTransport] = []

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        variable = _proxy_variable(request.url)
        proxy = proxy_for(request.url)
        trusted = _trusted() if "https" in (request.url.scheme, (proxy or "").partition(":")[0]) else True
        try:
            self._transports.append(httpx.HTTPTransport(verify=trusted, proxy=proxy, trust_env=False))
        except (ImportError, ValueError, httpx.InvalidURL):
            fix = f"write {variable}=http://HOST:PORT, unset it, or add the host to NO_PROXY"
            raise SettingError(f"{variable} does not name an HTTP or HTTPS proxy", fix) from None
        try:
            return self._transports[-1].handle_request(request)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                fix = "add its CA to the system's store, or name the CA's file in SSL_CERT_FILE"
                raise SettingError(f"the server's certificate is not trusted: {error}", fix) from None
            if variable:
                fix = f"correct {variable}, or add the host to NO_PROXY"
                raise SettingError(f"the proxy that {variable} names failed: {error}", fix) from None
            raise

    def close(self) -> None:
        for transport in self._transports:
            transport.close()


def proxy_for(url: httpx.URL) -> str | None:
    """The proxy that the environment names for a URL, if any."""
    proxy = os.environ[variable] if (variable := _proxy_variable(url)) else None
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _first_set(*names: str) -> str | None:
    return next((spelt for name in names for spelt in (name, name.upper()) if os.environ.get(spelt)), None)


def _proxy_variable(url: httpx.URL) -> str | None:
    exceptions = os.environ.get(_first_set("no_proxy") or "no_proxy", "").replace(",", " ").lower().split()
    if any(_exempts(entry, url) for entry in exceptions):
        return None
    return _first_set(f"{url.scheme}_proxy", "all_proxy")


def _exempts(entry: str, url: httpx.URL) -> bool:
    """Whether an entry of NO_PROXY matches: `*`, an address or a range, or a domain with or without a port."""
    with suppress(ValueError):
        return ip_address(url.host) in ip_network(entry.replace("[", "").replace("]", ""), strict=False)
    domain = entry.removeprefix(f"{url.scheme}://").lstrip("*").strip(".")
    names = url.host.rstrip("."), url.netloc.decode()
    return entry == "*" or any(f".{name}".endswith(f".{domain}") for name in names)


def _trusted() -> ssl.SSLContext:
    """Trusts the CAs in the file that a variable names, or else those of the system and of httpx."""
    if variable := _first_set("CURL_CA_BUNDLE", "SSL_CERT_FILE"):
        try:
            return ssl.create_default_context(cafile=os.environ[variable], capath=os.environ.get("SSL_CERT_DIR"))
        except OSError:
            raise SettingError(f"{variable} does not name a file of certificates", "correct or unset it") from None
    context = httpx.create_ssl_context(trust_env=False)
    context.load_default_certs()
    context.load_verify_locations(capath=_SYSTEM_CAS)
    return context
