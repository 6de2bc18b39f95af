"""A PostgreSQL server for tests: the one that DIRECTOR_TEST_POSTGRES names, else one of this process's own."""

import atexit
import os
import shutil
import socket
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from uuid import uuid4

import psycopg

from tests.support.environment import missing


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def fresh_database(like=None):
    """The URL of a new database: an empty one, or a copy of the one at the URL `like`."""
    server, name = os.environ.get("DIRECTOR_TEST_POSTGRES") or _own_server(), f"test_{uuid4().hex}"
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}" + (f" TEMPLATE {like.rpartition('/')[2]}" if like else ""))
    return f"{server}/{name}"


@cache
def _own_server():
    found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    if found is None:
        missing("PostgreSQL (pg_ctl)")
    folder, port = Path(tempfile.mkdtemp(prefix="director-postgres-")), free_port()
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    if user:
        shutil.chown(folder, user)

    def pg_ctl(*arguments):
        command = [found, "-D", folder / "data", *arguments]
        subprocess.run(command, user=user, cwd=folder, check=True, capture_output=True)

    pg_ctl("init", "-o", "--auth=trust --username=postgres --no-sync --encoding=UTF8 --locale=C")
    settings = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
    pg_ctl("start", "--wait", "--log", folder / "log", "-o", settings)
    atexit.register(shutil.rmtree, folder)
    atexit.register(pg_ctl, "stop", "--mode=immediate")
    return f"postgresql://postgres@127.0.0.1:{port}"
