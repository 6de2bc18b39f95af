"""The nats-server process and its files, which all the director's processes on a machine look after together."""

import errno
import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock

from director.clouds.cpi.agent_users import AgentUser, AgentUsers
from director.clouds.cpi.certificate_authority import CertificateAuthority
from director.endpoints import Addresses
from director.mbus import subjects
from director.system import files
from director.system.host_port import Address
from models.files import write_private
from models.store import Store
from planners.codes import Code
from planners.errors import DirectorError

_START_SECONDS = _STOP_SECONDS = _HANDSHAKE_SECONDS = 30
_MOST_LOG_BYTES = 10 * 2**20
_GO_GARBAGE_PERCENT = "25"
"""How far nats-server's heap may grow before it is collected. At Go's default of 100, garbage is half its memory."""
_PAUSE_SECONDS_PER_USER = 0.001
_LONGEST_PAUSE_SECONDS = 2
_PAUSES_PER_WITHDRAWAL = 10


class NatsServer:
    """Writes nats-server's config from the database, and starts, reloads or stops the process to match."""

    def __init__(self, state: Path, store: Store, authority: CertificateAuthority) -> None:
        self._store = store
        self._authority = authority
        self._folder = state.resolve() / "nats"
        self.config_file = self._folder / "nats-server.conf"
        self._pid_file = self._folder / "nats-server.pid"
        self._log_file = self._folder / "nats-server.log"
        self._loaded_file = self._folder / "loaded.json"
        """What the server was last told to load. A process may die between writing the config and saying so."""
        self._last_synced: tuple[Addresses, int | None, dict[str, str]] | None = None
        self._users: frozenset[AgentUser] = frozenset()
        """The agents' users, as of the last sync."""

    def seconds_to_wait(self, pauses: int = 1) -> float:
        """How long it is until the config is that many pauses old.

        A reload costs in proportion to the number of users, so the pause between two grows with it.
        """
        seconds = pauses * min(len(self._users) * _PAUSE_SECONDS_PER_USER, _LONGEST_PAUSE_SECONDS)
        with suppress(OSError):
            if 0 <= (age := time.time() - self.config_file.stat().st_mtime) < seconds:
                return seconds - age
        return 0

    def sync(self, *, start: bool = True, defer_withdrawals: bool = False) -> None:
        """Bring the server in step with the database. This is cheap when nothing has changed.

        With `defer_withdrawals`, a change that lets nobody in is left to a later sync if the last reload was recent.
        Every new VM gives up a bootstrap user, and a reload for each would cost the square of the fleet's size.
        """
        settings = self._store.settings()
        addresses, pid = Addresses.of(settings), self._running()
        seen = addresses, pid, self._store.deployments.stamps()
        last = self._last_synced
        is_up = last and last[:2] == seen[:2] and (pid or addresses.external_nats) and not self._has_long_log()
        if is_up and (seen == last or (defer_withdrawals and self._may_defer())):
            return
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            # The users are read under the lock, so that the last writer has the newest.
            with FileLock(self._folder / "lock"):
                if self._has_long_log():
                    self._rotate_log()
                self._converge(addresses, start)
        except OSError as error:
            why = f"{error.filename or ''} {error.strerror or error}"
            cause = f"nats-server cannot be set up at {addresses.nats}: {why}"
            raise DirectorError(Code.StateUnusable, cause, "correct that, or give another --nats-address") from None
        self._last_synced = seen

    def _may_defer(self) -> bool:
        """Whether the config is recent, and had every user that is needed now."""
        is_recent = self.seconds_to_wait(_PAUSES_PER_WITHDRAWAL) > 0
        return is_recent and self._users.issuperset(AgentUsers(self._store).with_expected())

    def _has_long_log(self) -> bool:
        with suppress(OSError):
            return self._log_file.stat().st_size > _MOST_LOG_BYTES
        return False

    def _rotate_log(self) -> None:
        """Moves the end of the log to a second file, and empties the log.

        The server appends, so it carries on at the start of the file. Its own rotation would keep every old file.
        """
        with suppress(OSError), self._log_file.open("r+b") as log:
            log.seek(-_MOST_LOG_BYTES, os.SEEK_END)
            end = log.read(_MOST_LOG_BYTES)
            log.truncate(0)
            self._log_file.with_suffix(".log.1").write_bytes(end)

    def _converge(self, addresses: Addresses, start: bool) -> None:
        address, pid = addresses.nats, self._running()
        loaded = files.read_json(self._loaded_file, {})
        if pid and not addresses.external_nats and loaded.get("address", str(address)) != str(address):
            self._stop(pid)
            pid = None
        if not (pid or addresses.external_nats or (start and _is_free_here(address))):
            return
        wanted = {"address": str(address), "config": self._write_config(address)}
        if pid is None and not addresses.external_nats:
            self._loaded_file.unlink(missing_ok=True)
            files.write_json(self._loaded_file, {**wanted, "pid": self._start(address)})
        elif pid and loaded != {**wanted, "pid": pid}:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGHUP)
                files.write_json(self._loaded_file, {**wanted, "pid": pid})

    def _write_config(self, address: Address) -> str:
        """Writes the server's config and certificates, and returns a digest of them."""
        ca_file, own_file = self._folder / "ca.pem", self._folder / "server.pem"
        of_bosh = AgentUsers(self._store).of_bosh()
        heading = f"For {address.host}{' and the agents of BOSH' * bool(of_bosh)}\n"
        if not (_text(ca_file).startswith(self._authority.ca_pem) and _text(own_file).startswith(heading)):
            own = self._authority.for_server(address.host, for_bosh_agents=bool(of_bosh))
            write_private(ca_file, own.ca)
            write_private(own_file, heading + own.certificate + own.private_key)
        users = AgentUsers(self._store).with_expected()
        agents = [
            {"user": user.name, "permissions": subjects.agent_permissions(user.agent_id, user.is_bootstrap)}
            for user in users
        ]
        agents += [  # Like a bootstrap certificate, one of BOSH's cannot pass for this director's.
            {"user": user.bosh_subject, "permissions": subjects.agent_permissions(user.agent_id, is_bootstrap=True)}
            for user in of_bosh
        ]
        config = {
            "listen": str(address),
            "pid_file": str(self._pid_file),
            "tls": {
                "ca_file": str(ca_file),
                "cert_file": str(own_file),
                "key_file": str(own_file),
                "verify_and_map": True,
                "timeout": _HANDSHAKE_SECONDS,
            },
            "authorization": {
                "timeout": _HANDSHAKE_SECONDS,
                "users": [{"user": subjects.DIRECTOR, "permissions": subjects.director_permissions()}, *agents],
            },
        }
        text = _formatted(config)
        if _text(self.config_file) != text:
            write_private(self.config_file, text)
        self._users = frozenset(users)
        return hashlib.sha256((text + _text(own_file)).encode()).hexdigest()

    def _running(self) -> int | None:
        """Returns the pid of the running server, or None.

        A pid may have been given out again, so it counts only if that process was started on this config.
        """
        with suppress(OSError, ValueError, psutil.Error):
            process = psutil.Process(int(self._pid_file.read_text()))
            program, *words = process.cmdline()
            paths = (word.removeprefix("--config=") for word in words if word.endswith(self.config_file.name))
            if "nats-server" in program and any(Path(process.cwd(), path).samefile(self.config_file) for path in paths):
                return process.pid
        return None

    def _start(self, address: Address) -> int:
        program = shutil.which("nats-server")
        if program is None:
            cause = "nats-server, through which the director talks to a CPI's VMs, is not on PATH"
            fix = "install it (Debian's package puts it in /usr/sbin), or run your own and give --external-nats"
            raise DirectorError(Code.MissingProgram, cause, fix)
        with self._log_file.open("ab") as log:
            begins_at = log.tell()
            server = subprocess.Popen(
                [program, "--config", self.config_file],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                env={"GOGC": _GO_GARBAGE_PERCENT},
                start_new_session=True,
            )
        threading.Thread(target=server.wait, name="nats-server", daemon=True).start()
        deadline = time.monotonic() + _START_SECONDS
        while not _is_listening(address):
            if server.returncode is not None or time.monotonic() > deadline:
                server.kill()
                last_words = files.tail(self._log_file, begins_at).rpartition("\n")[2]
                cause = f"nats-server did not start at {address}: {last_words}"
                raise DirectorError(Code.OperationFailed, cause, f"see {self._log_file}")
            time.sleep(0.01)
        return server.pid

    def _stop(self, pid: int) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
            while self._running() == pid:
                if time.monotonic() > deadline:
                    os.kill(pid, signal.SIGKILL)
                time.sleep(0.01)


def _formatted(config: Mapping[str, Any]) -> str:
    """Writes a config as JSON with a line for each user, and with an escape in each user's name.

    nats-server remembers the names of its last 10,000 clients. Without an escape, a name is a slice of the file's text,
    and keeps the whole of that version in memory.
    """
    text = json.dumps(config, ensure_ascii=False)  # nats-server does not read \u escapes.
    return text.replace('{"user": ', '\n{"user": ').replace('.bosh-internal"', '.bosh\\x2dinternal"')


def _is_free_here(address: Address) -> bool:
    """Whether the address belongs to this machine and nothing listens there.

    If not, the server may be another machine's or another state folder's; connecting to it will tell.
    """
    try:
        bound = address.bind()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            return False
        raise
    if bound:
        bound.close()
    return bound is not None


def _is_listening(address: Address) -> bool:
    with suppress(OSError), socket.create_connection((address.host, address.port), timeout=1):
        return True
    return False


def _text(path: Path) -> str:
    return path.read_text() if path.exists() else ""
