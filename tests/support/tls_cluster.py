"""`tls_cluster.py member|client CONFIG LOG PIDFILE`: the processes of a cluster that uses mutual TLS throughout.

A member answers a request once another member has confirmed it. The client asks the members in turn, without a pause
for one that is down. Each writes a line to its log for every certificate that is refused.
"""

import json
import os
import socket
import ssl
import sys
import threading
import time
from pathlib import Path

PORT = 8443


class Node:
    def __init__(self, config, log):
        self._config, self._log = Path(config), log
        self._own = json.loads((self._config / "node.json").read_text())
        self._contexts = {side: self._context(side) for side in (ssl.PROTOCOL_TLS_CLIENT, ssl.PROTOCOL_TLS_SERVER)}

    def member(self):
        with socket.create_server((self._own["address"], PORT)) as listener:
            while True:
                threading.Thread(target=self._answer, args=[listener.accept()[0]], daemon=True).start()

    def client(self):
        members = self._own["members"]
        while True:
            members = members[1:] + members[:1]
            self._note("answered" if any(self._ask(member, b"?") for member in members) else "unanswered")
            time.sleep(0.05)

    def _answer(self, connection):
        try:
            with self._contexts[ssl.PROTOCOL_TLS_SERVER].wrap_socket(connection, server_side=True) as secured:
                others = [member for member in self._own["members"] if member != self._own["address"]]
                if secured.recv(1) == b"." or sum(self._ask(member, b".") for member in others):
                    secured.sendall(b"!")
        except OSError as error:
            self._note_distrust(error)

    def _ask(self, member, question):
        try:
            with (
                socket.create_connection((member, PORT), timeout=30) as connection,
                self._contexts[ssl.PROTOCOL_TLS_CLIENT].wrap_socket(connection, server_hostname="cluster") as secured,
            ):
                secured.sendall(question)
                return secured.recv(1) == b"!"
        except OSError as error:
            self._note_distrust(error)
            return False

    def _context(self, side):
        context = ssl.SSLContext(side)
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(cadata=self._own["trust"])
        context.load_cert_chain(self._config / "identity.pem")
        return context

    def _note_distrust(self, error):
        if isinstance(error, ssl.SSLCertVerificationError):
            self._note(f"refused: {error.verify_message}")

    def _note(self, line):
        with Path(self._log).open("a") as log:
            print(line, file=log)


if __name__ == "__main__":
    role, config, log, pidfile = sys.argv[1:]
    node = Node(config, log)
    Path(pidfile).write_text(str(os.getpid()))
    getattr(node, role)()
