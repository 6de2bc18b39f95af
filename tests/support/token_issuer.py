"""A stand-in for UAA on loopback: its login prompts and its three grants, with tokens signed as UAA signs them."""

import base64
import json
import ssl
import threading
import time
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl
from uuid import uuid4

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from director.credentials.certificates import Subject, issue, make_ca


@cache
def signing_key(name):
    return rsa.generate_private_key(65537, 2048)


def public_key_text():
    form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    return signing_key("uaa").public_key().public_bytes(*form).decode()


def token(*scopes, key=None, algorithm="RS256", **claims):
    """A claim that is None is left out."""
    usual = {"jti": uuid4().hex, "client_id": "ci", "scope": scopes, "aud": ["bosh"], "exp": int(time.time()) + 600}
    payload = {name: value for name, value in (usual | claims).items() if value is not None}
    return jwt.encode(payload, None if algorithm == "none" else key or signing_key("uaa"), algorithm)


def uaa_settings(url="https://127.0.0.1:8443", **more):
    return {"user_management": {"provider": "uaa", "uaa": {"url": url, "public_key": public_key_text(), **more}}}


class TokenIssuer(ThreadingHTTPServer):
    """`accounts` has the password and the scopes of each user or client. `grants` lists those that were made."""

    def __init__(self, folder, accounts):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.accounts, self.grants, self.lifetime = accounts, [], 600
        self.url = f"https://127.0.0.1:{self.server_port}"
        authority = make_ca(Subject("token issuer CA"), days=1)
        leaf = issue(Subject("token issuer"), authority, days=1, alternative_names=["127.0.0.1"])
        self.ca = authority.certificate_pem
        (folder / "issuer.pem").write_text(leaf.certificate_pem + leaf.private_key_pem)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "issuer.pem")
        self.socket = context.wrap_socket(self.socket, server_side=True)

    def grant(self, form, client, secret):
        kind = form["grant_type"]
        if kind == "refresh_token":
            name = jwt.decode(form[kind], signing_key("uaa").public_key(), ["RS256"], audience="bosh")["user_name"]
        else:
            name, password = (form["username"], form["password"]) if kind == "password" else (client, secret)
            if self.accounts.get(name, [None])[0] != password:
                return None
        self.grants.append(kind)
        scopes, user = self.accounts[name][1], None if kind == "client_credentials" else name
        access = token(*scopes, client_id=client, user_name=user, exp=int(time.time()) + self.lifetime)
        refresh = {"refresh_token": token(*scopes, user_name=user, jti=f"{uuid4().hex}-r")} if user else {}
        return {"token_type": "bearer", "access_token": access, **refresh}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(200, {"prompts": {"username": ["text", "Email"], "password": ["password", "Password"]}})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        client, _, secret = base64.b64decode(self.headers["Authorization"].split()[1]).decode().partition(":")
        granted = self.server.grant(form, client, secret)
        self._answer(200 if granted else 401, granted or {"error": "unauthorized"})

    def _answer(self, status, document):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


@contextmanager
def issuing(folder, accounts):
    with TokenIssuer(folder, accounts) as issuer:
        threading.Thread(target=issuer.serve_forever, args=[0.05]).start()
        try:
            yield issuer
        finally:
            issuer.shutdown()
