"""Runs a server in a new network namespace, and relays to it what arrives on a socket that was opened outside.

Usage: namespace_relay.py DESCRIPTOR PORT COMMAND... It ends, with the server, when its input is closed.
"""

import fcntl
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress

SET_INTERFACE_FLAGS, UP = 0x8914, 1


def copy(source, target):
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def relay(listener, port):
    while True:
        outside, inside = listener.accept()[0], socket.socket()
        while inside.connect_ex(("127.0.0.1", port)):
            time.sleep(0.02)
        for ends in ((outside, inside), (inside, outside)):
            ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=copy, args=ends, daemon=True).start()


if __name__ == "__main__":
    descriptor, port, *command = sys.argv[1:]
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_INTERFACE_FLAGS, struct.pack("16sh22x", b"lo", UP))
    with subprocess.Popen(command) as server:
        threading.Thread(target=relay, args=(socket.socket(fileno=int(descriptor)), int(port)), daemon=True).start()
        sys.stdin.read()
        server.terminate()
