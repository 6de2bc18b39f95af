import os
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from director.artifacts.releases import open_release
from director.clouds.cpi.certificate_authority import CertificateAuthority
from director.credentials.certificates import Subject, make_ca
from planners.errors import DirectorError
from tests.support.environment import ROOT

DATA = (ROOT / "tests/conformance/data/releases/app-1.tgz").read_bytes()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.send_response(200)
        self.send_header("Content-Length", str(len(DATA)))
        self.end_headers()
        self.wfile.write(DATA)


@contextmanager
def serving(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.paths, server.address = [], f"127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE"):
            monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("exceptions", "is_direct"),
    [("fd00::/8, [::1]", False), ("fd00::/8,127.0.0.0/8", True), ("*", True), (".test 127.0.0.1", True), ("", False)],
)
def test_no_proxy_takes_ranges_of_both_families(tmp_path, monkeypatch, exceptions, is_direct):
    with serving() as site, serving() as proxy:
        monkeypatch.setenv("ALL_PROXY", proxy.address)
        monkeypatch.setenv("NO_PROXY", exceptions)
        assert open_release(f"http://{site.address}/app.tgz", tmp_path).release.name == "app"
    assert (len(site.paths), len(proxy.paths)) == (is_direct, not is_direct)


@pytest.mark.parametrize("scheme", ["socks5", "socks4", "ftp"])
def test_a_proxy_that_cannot_be_used_is_named_by_its_variable_unless_it_does_not_apply(tmp_path, monkeypatch, scheme):
    with serving() as site:
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://me:hunter2@{site.address}")
        with pytest.raises(DirectorError, match="ALL_PROXY") as raised:
            open_release(f"http://{site.address}/app.tgz", tmp_path)
        assert "hunter2" not in str(raised.value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert open_release(f"http://{site.address}/app.tgz", tmp_path).release.name == "app"


def test_a_ca_is_trusted_from_the_systems_store_or_a_variable(tmp_path, monkeypatch):
    credentials = CertificateAuthority(make_ca(Subject("company")), b"").for_server("127.0.0.1")
    (tmp_path / "ca.pem").write_text(credentials.ca)
    with serving(credentials.server_context()) as site:
        url = f"https://{site.address}/app.tgz"
        with pytest.raises(DirectorError, match=r"(?s)not trusted.*SSL_CERT_FILE"):
            open_release(url, tmp_path)
        with monkeypatch.context() as system:
            system.setattr(
                "ssl.SSLContext.load_default_certs", lambda tls: tls.load_verify_locations(tmp_path / "ca.pem")
            )
            assert open_release(url, tmp_path).release.name == "app"
        monkeypatch.setenv("CURL_CA_BUNDLE", str(tmp_path / "ca.pem"))
        assert open_release(url, tmp_path).release.name == "app"
        monkeypatch.setenv("CURL_CA_BUNDLE", str(tmp_path / "missing"))
        with pytest.raises(DirectorError, match="CURL_CA_BUNDLE does not name a file"):
            open_release(url, tmp_path)
