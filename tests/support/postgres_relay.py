"""A relay in front of the tests' PostgreSQL, which cuts its connections or goes silent on demand."""

import select
import socket
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread
from urllib.parse import urlsplit


class Relay(ThreadingTCPServer):
    """`cut_before` and `cut_after` are bytes of a request; the next that holds them loses its connection."""

    daemon_threads = True
    cut_before = cut_after = None
    is_silent = False
    refusals = 0

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _Handler)
        parts = urlsplit(url)
        self.upstream = parts.hostname, parts.port
        self.url = f"{url.replace(f':{parts.port}/', f':{self.server_address[1]}/')}?sslmode=disable"
        self.clients = []
        self.meanwhile = lambda: None

    def cut_all(self):
        for client in self.clients:
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)


class _Handler(BaseRequestHandler):
    def handle(self):
        relay, client = self.server, self.request
        if relay.refusals:
            relay.refusals -= 1
            return None
        relay.clients.append(client)
        with suppress(OSError), socket.create_connection(relay.upstream) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            while data := (source := select.select([client, server], [], [])[0][0]).recv(65536):
                if source is server:
                    client.sendall(data)
                elif relay.cut_before and relay.cut_before in data:
                    relay.cut_before = None
                    return relay.meanwhile()
                elif relay.cut_after and relay.cut_after in data:
                    relay.cut_after = None
                    server.sendall(data)
                    select.select([server], [], [], 0.2)  # Part of a pipeline gets no answer.
                    return None
                elif not relay.is_silent:
                    server.sendall(data)
        return None


@contextmanager
def relayed(url):
    with Relay(url) as relay:
        Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
            relay.cut_all()
