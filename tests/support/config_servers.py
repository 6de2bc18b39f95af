"""Config servers for tests, on loopback: a stand-in that behaves as CredHub does, and the real `config-server`."""

import base64
import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote_plus, unquote, urlsplit
from uuid import uuid4

import httpx
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from director.credentials.certificates import Subject, issue, make_ca
from director.credentials.generators import new_value
from director.system.tls import Credentials, trusting
from planners.variables.definitions import VariableDefinition
from tests.support.environment import ROOT, missing, require_program

CLIENT, SECRET = "director_to_credhub", "planted-client+secret"


@cache
def credentials():
    ca = make_ca(Subject("config server CA"))
    own = issue(Subject("config server"), ca, alternative_names=["127.0.0.1"], extended_key_usage=["server_auth"])
    return Credentials(ca.certificate_pem, own.certificate_pem, own.private_key_pem)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.answer(self.command, urlsplit(self.path), self.headers.get("Authorization"), body)
        if answer is None:
            self.close_connection = True
            return
        status, content = answer
        text = content.encode() if isinstance(content, str) else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST = do_PUT = do_DELETE = answer  # noqa: N815

    def log_message(self, *_):
        pass


@contextmanager
def _serving(answer):
    """Serves HTTPS with a function that returns a status and a body, or None to hang up. Yields the URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.answer, server.handle_error = answer, lambda *_: None
        server.socket = credentials().server_context().wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Uaa:
    """A token endpoint for one client."""

    def __init__(self, new_token):
        self.tokens = []
        self.new_token = new_token

    def answer(self, method, url, authorization, body):
        login = base64.b64encode(f"{CLIENT}:{quote_plus(SECRET)}".encode()).decode()
        if (url.path, authorization, body) != ("/oauth/token", f"Basic {login}", b"grant_type=client_credentials"):
            return 401, {"error": "unauthorized"}
        self.tokens.append(self.new_token())
        return 200, {"access_token": self.tokens[-1], "token_type": "bearer"}


class AnyConfigServer:
    """What a test does as the config server's own operator."""

    def __init__(self, url, uaa, uaa_url):
        self.url, self.uaa = url, uaa
        uaa_keys = {"url": uaa_url, "client_id": CLIENT, "client_secret": SECRET, "ca_cert": credentials().ca}
        self.settings = {"config_server": {"enabled": True, "url": url, "ca_cert": credentials().ca, "uaa": uaa_keys}}

    def set(self, name, value):
        """Stores a new version, and returns its id."""
        kind = "value" if isinstance(value, str) else "json"
        return self._call("PUT", json={"name": name, "type": kind, "value": value}).json()["id"]

    def versions(self, name):
        """The values of a name, the newest first."""
        return [entry["value"] for entry in self._call("GET", params={"name": name}).json().get("data", ())]

    def delete(self, name):
        self._call("DELETE", params={"name": name})

    def _call(self, method, **content):
        self.uaa.tokens.append(token := self.uaa.new_token())
        with httpx.Client(base_url=self.url, verify=trusting(credentials().ca), trust_env=False) as client:
            return client.request(method, "v1/data", headers={"Authorization": f"bearer {token}"}, **content)


class CredHub:
    """Answers as CredHub does under `/api/`. A test can look at `requests`, and replace answers with `fault`."""

    def __init__(self, uaa):
        self.uaa = uaa
        self.entries = []
        self.requests = []
        self.fault = lambda method, body: False
        """Returns an answer in place of the usual one, None to hang up, or False."""

    def answer(self, method, url, authorization, body):
        request = json.loads(body) if body else {key: values[0] for key, values in parse_qs(url.query).items()}
        self.requests.append((method, request))
        if (answer := self.fault(method, request)) is not False:
            return answer
        if (authorization or "").partition(" ")[2] not in self.uaa.tokens:
            return 401, {"error": "invalid_token"}
        if url.path.startswith("/api/v1/data/"):
            found = [entry for entry in self.entries if entry["id"] == unquote(url.path.rpartition("/")[2])]
            return (200, found[0]) if found else _NOT_FOUND
        if url.path != "/api/v1/data":
            return 404, "<html>Not Found</html>"
        versions = self._versions(request["name"])
        if method == "POST":
            return self._generate(request, versions)
        if method == "PUT":
            return (200, self.add(**request)) if "type" in request else (400, {"error": "no valid type"})
        if method == "DELETE":
            self.entries = [entry for entry in self.entries if entry not in versions]
        if not versions:
            return _NOT_FOUND
        if request.get("current"):
            versions = [self._signing(request["name"]), *(entry for entry in versions if entry["transitional"])]
        return (204, "") if method == "DELETE" else (200, {"data": versions})

    def add(self, name, type, value, made_from=None, transitional=False):
        entry = {"id": str(uuid4()), "name": name, "type": type, "value": value}
        self.entries.append(entry | {"made_from": made_from, "transitional": transitional})
        return self.entries[-1]

    def _versions(self, name):
        return [entry for entry in reversed(self.entries) if entry["name"] == name]

    def _signing(self, name):
        return next((entry for entry in self._versions(name) if not entry["transitional"]), None)

    def _generate(self, request, versions):
        name, options, mode = request["name"], request["parameters"], request["mode"]
        ca = self._signing(options["ca"]) if "ca" in options else {"value": None, "id": None}
        if ca is None:
            return 400, {"error": "The CA does not exist."}
        made_from, present = [request["type"], options, ca["id"]], self._signing(name)
        if present and (mode == "no-overwrite" or (mode == "converge" and present["made_from"] == made_from)):
            return 200, present
        value = new_value(VariableDefinition(name, request["type"]), options, ca["value"], {})
        return 200, self.add(name, request["type"], value, made_from)


_NOT_FOUND = 404, {"error": "The request could not be completed because the credential does not exist."}


@contextmanager
def credhub():
    uaa = Uaa(lambda: f"token-{uuid4()}")
    stand_in = CredHub(uaa)
    with _serving(uaa.answer) as uaa_url, _serving(stand_in.answer) as url:
        server = AnyConfigServer(f"{url}/api/", uaa, uaa_url)
        server.stand_in = stand_in
        yield server


@contextmanager
def real_config_server(folder):
    """Runs `config-server`. It binds every interface, so it gets a network namespace with nothing but loopback."""
    program, isolated = require_program("config-server"), [require_program("unshare"), "--map-root-user", "--net"]
    if subprocess.run([*isolated, "true"], check=False, capture_output=True).returncode:
        missing("network namespaces")
    key = rsa.generate_private_key(65537, 2048)
    public = key.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    files = {
        "certificate_file_path": credentials().certificate,
        "private_key_file_path": credentials().private_key,
        "jwt_verification_key_path": public.decode(),
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    config = {"port": 8080, "store": "memory", **{name: str(folder / name) for name in files}}
    (folder / "config.json").write_text(json.dumps(config))

    uaa = Uaa(lambda: _signed(key, {"scope": ["config_server.admin"], "exp": int(time.time()) + 600}))
    with socket.create_server(("127.0.0.1", 0)) as listener, _serving(uaa.answer) as uaa_url:
        relay = [sys.executable, ROOT / "tests/support/namespace_relay.py", str(listener.fileno()), "8080"]
        command = [*isolated, *relay, program, folder / "config.json"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()]):
            yield AnyConfigServer(f"https://127.0.0.1:{listener.getsockname()[1]}", uaa, uaa_url)


def _signed(key, claims):
    def encoded(raw):
        return base64.urlsafe_b64encode(raw).rstrip(b"=")

    message = b".".join(encoded(json.dumps(part).encode()) for part in ({"alg": "RS256", "typ": "JWT"}, claims))
    return (message + b"." + encoded(key.sign(message, padding.PKCS1v15(), hashes.SHA256()))).decode()
