import hashlib
import subprocess
import sys
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from director.artifacts import sources
from director.artifacts.releases import open_release
from planners.errors import DirectorError
from tests.support.environment import ROOT

TARBALL = ROOT / "tests/conformance/data/releases/app-1.tgz"
DATA = TARBALL.read_bytes()
SHA1, SHA256 = hashlib.sha1(DATA).hexdigest(), f"sha256:{hashlib.sha256(DATA).hexdigest()}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        if self.headers["Authorization"] != f"Basic {b64encode(b'user:hunter2').decode()}":
            self.answer(401)
        elif path in ("/moved", "/loop"):
            self.answer(302, {"Location": "/app.tgz" if path == "/moved" else self.path})
        elif path == "/app.tgz":
            self.answer(200, {"Content-Encoding": "gzip"}, DATA)
        elif path == "/cut":
            self.answer(200, {"Content-Length": len(DATA)}, DATA[:100])
        elif path == "/silent":
            self.rfile.read(1)
        else:
            self.answer(404)

    def answer(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://user:hunter2@127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("source", [str(TARBALL), f"file://{TARBALL}", "file://../app-1.tgz", "../app-1.tgz"])
def test_paths_and_file_urls_are_absolute_or_relative_to_the_base(tmp_path, source):
    assert open_release(source, tmp_path, base=TARBALL.parent / "src").release.name == "app"


@pytest.mark.parametrize("digest", [SHA1, SHA1.upper(), f"sha1:{SHA1}", SHA256, f"{SHA1};{SHA256}"])
def test_a_download_follows_redirects_and_takes_each_form_of_digest(tmp_path, site, digest):
    assert open_release(f"{site}/moved", tmp_path, digest=digest).release.name == "app"


@pytest.mark.parametrize(
    ("path", "digest", "cause"),
    [
        ("/app.tgz", "0" * 40, f"does not match its digest: its sha1 is {SHA1}"),
        ("/app.tgz", f"{SHA1};sha256:{'0' * 64}", "does not match its digest: its sha256"),
        ("/app.tgz", "md5:abc", "is malformed"),
        ("/app.tgz", ";", "is malformed"),
        ("/gone", SHA1, "/gone: the server answered with status 404"),
        ("/cut", SHA1, "cannot download"),
        ("/loop", SHA1, "redirects"),
        ("/\n", SHA1, "not a valid URL"),
    ],
)
def test_a_failed_download_gives_its_cause_and_no_credentials(tmp_path, site, path, digest, cause):
    with pytest.raises(DirectorError) as raised:
        open_release(f"{site}{path}?token=hunter2", tmp_path, digest=digest)
    assert cause in str(raised.value)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("limit", "path", "cause"),
    [("LONGEST_SILENCE_SECONDS", "/silent", "was silent"), ("LONGEST_DOWNLOAD_SECONDS", "/app.tgz", "took over")],
)
def test_a_download_has_time_limits(tmp_path, site, monkeypatch, limit, path, cause):
    monkeypatch.setattr(sources, limit, 0.001)
    with pytest.raises(DirectorError, match=cause):
        open_release(site + path, tmp_path)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("file://missing.tgz", "there is no file or folder"),
        ("nul\0.tgz", "there is no file or folder"),
        ("ftp://user:hunter2/x@127.0.0.1/app", "cannot fetch ftp://127.0.0.1/app\n"),
    ],
)
def test_a_source_that_cannot_be_had_is_named(tmp_path, source, cause):
    with pytest.raises(DirectorError) as raised:
        open_release(source, tmp_path, base=tmp_path)
    assert cause in str(raised.value)


def test_an_agent_can_import_archives_without_the_libraries():
    code = "import sys, director.artifacts.archives; print({'httpx', 'yaml', 'jinja2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"
