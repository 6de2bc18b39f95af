"""The two long-running processes, `director serve` and `director worker`, from their start to their stop."""

import os
import signal
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from director.clouds.drivers import traits_of
from director.credentials.certificates import Identity
from director.operations.vm_access import ssh_accounts
from director.options import Operator
from director.server import sockets
from director.server.accounts import ensure_admin
from director.server.calls.running import take_over_call
from director.server.dns import DnsConverger
from director.server.identity import checked_name, listening_address, publish
from director.server.log import log, log_fault
from director.server.monitor import Monitor
from director.server.queue import TaskQueue
from director.server.schedule import follow_schedule
from director.signals.endpoint import listening
from director.system.host_port import Address
from director.system.http import HttpServer, favour_short_requests
from director.system.memory import collect_garbage_sooner
from director.system.scratch import scratch_folder
from director.workspace import Workspace
from models.queue import Lane
from planners.codes import Code
from planners.errors import DirectorError

_QUERY_WORKERS = 2
_LAST_POLL_SECONDS = 1.5
"""How long the API outlives its last task, so that a CLI that polls twice a second sees how the task ended."""
_CLOSING_SECONDS = 5
_SWEEP_SECONDS = 60


def serve(
    workspace: Workspace,
    listen: str,
    names: Sequence[str],
    workers: int,
    max_upload_mb: int,
    silence: float | None,
    ssh_port: int,
) -> None:
    from director.server.app import create_app
    from director.server.metrics import Metrics

    favour_short_requests()
    address, names = listening_address(listen), [checked_name(name) for name in names]
    with ExitStack() as stack:
        stop = stack.enter_context(_stop_signals())
        listener = stack.enter_context(sockets.bound(address))
        store = workspace.begin()
        ensure_admin(store)
        stack.enter_context(taking_signals(workspace))
        stack.enter_context(_hosting_agents(workspace))
        url, identity = publish(store, Address(address.host, listener.getsockname()[1]), names)
        if traits_of(workspace).needs_ssh_gateway:
            stack.enter_context(_ssh_gateway(workspace, Address(address.host, ssh_port), url))
        with sockets.socket_errors(Address(*listener.getsockname()[:2])):
            listener.listen(socket.SOMAXCONN)  # From here on, whoever has run `print-env` can also connect.
        queue = TaskQueue(workspace, workers, take_over_call)
        monitor = Monitor(workspace, queue, silence)
        app = create_app(workspace, queue, Metrics(workspace, monitor), max_upload_mb * 2**20, monitor.status)
        stack.callback(HttpServer(app, listener, _tls(identity), _CLOSING_SECONDS, keep_alive=True).close)
        watching = _started("monitor", partial(monitor.run, stop.asked))
        stack.callback(watching.join, _CLOSING_SECONDS)
        _started("schedule", partial(follow_schedule, workspace, queue, stop.asked))
        _started("ssh accounts", partial(_remove_ssh_accounts, workspace, stop.asked))
        converging = _started("dns", partial(DnsConverger(workspace).run, stop.asked))
        stack.callback(converging.join, _CLOSING_SECONDS)
        collect_garbage_sooner()
        log.info("serving", url=url, cloud=workspace.cloud, workers=workers)
        if _work(queue, workers, stop):
            stop.at_once.wait(_LAST_POLL_SECONDS)


def work(workspace: Workspace, workers: int) -> None:
    with _stop_signals() as stop:
        if workspace.store.is_blank:
            cause = f"there is no state in {workspace.path}, so no server can queue a task there"
            fix = "start 'director serve', and give this its --state and --database"
            raise DirectorError(Code.StateUnusable, cause, fix)
        workspace.serves_blobs = False
        collect_garbage_sooner()
        log.info("working", database=workspace.store.database.name, cloud=workspace.cloud, workers=workers)
        _work(TaskQueue(workspace, workers, take_over_call), workers, stop)


class _Stop:
    """The requests to stop: `asked` is set by the first signal, and `at_once` by the second."""

    def __init__(self) -> None:
        self.asked = threading.Event()
        self.at_once = threading.Event()


@contextmanager
def _stop_signals() -> Iterator[_Stop]:
    """Turns SIGTERM and SIGINT into requests to stop, while the block runs.

    The first signal lets running tasks finish. The second leaves them to the next worker, as a crash would.
    """
    stop = _Stop()

    def handle(*_: object) -> None:
        # The interrupted thread may hold the event's own lock.
        _started("signal", (stop.at_once if stop.asked.is_set() else stop.asked).set)

    previous = {number: signal.signal(number, handle) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    log.info("stopped")
    if stop.at_once.is_set():
        os._exit(1)  # Tasks must not run on into the interpreter's shutdown, and fail of that.


def _work(queue: TaskQueue, workers: int, stop: _Stop) -> bool:
    """Runs the worker threads until a stop is requested. Returns whether tasks were running at that moment."""
    lanes = [Lane.CHANGES] * workers + [Lane.QUERIES] * (_QUERY_WORKERS if workers else 0)
    threads = [_started(f"worker of {lane}", partial(queue.work, lane, stop.asked)) for lane in lanes]
    while not stop.asked.wait(1):
        pass
    if running := queue.running():
        log.info("stopping once these tasks end; signal again to leave them to the next worker", tasks=running)
    for thread in threads:
        while thread.is_alive() and not stop.at_once.is_set():
            thread.join(0.1)
    while queue.running() and not stop.at_once.wait(0.1):  # The tasks of `director -e` have threads of their own.
        pass
    return bool(running)


def _started(name: str, target: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=target, name=name, daemon=True)
    thread.start()
    return thread


@contextmanager
def taking_signals(workspace: Workspace) -> Iterator[None]:
    """Listens for the signals of wait conditions, unless their address belongs to another machine.

    The address is rendered into the jobs' files, so all servers have the same one and only one machine owns it.
    """
    with ExitStack() as stack:
        if _is_elsewhere(Address.parse(workspace.signal_address, "--signal-address")):
            log.warning("signals are left to the machine that has their address", address=workspace.signal_address)
        else:
            stack.enter_context(listening(workspace))
        workspace.store.put_setting("signal_address", workspace.signal_address)
        yield


def _is_elsewhere(address: Address) -> bool:
    try:
        bound = address.bind(shared=True)
    except OSError:
        return False  # Listening there says what is wrong.
    if bound:
        bound.close()
    return bound is None


def _hosting_agents(workspace: Workspace) -> AbstractContextManager[object]:
    if not traits_of(workspace).uses_nats:
        return nullcontext()
    from director.clouds.cpi import hosting

    return hosting(workspace)


@contextmanager
def _ssh_gateway(workspace: Workspace, address: Address, url: str) -> Iterator[None]:
    """Runs the SSH gateway, and stores its URL, which has the host of the API's `url`."""
    from director.server.ssh_gateway import forwarding_ssh

    with sockets.bound(address, "--ssh-port") as listener, forwarding_ssh(workspace, listener):
        public = Address(str(urlsplit(url).hostname), listener.getsockname()[1])
        workspace.store.put_setting(ssh_accounts.GATEWAY, f"ssh://{public}")
        yield


def _remove_ssh_accounts(workspace: Workspace, stopping: threading.Event) -> None:
    while not stopping.wait(_SWEEP_SECONDS):
        try:
            ssh_accounts.remove_expired(workspace, Operator(name="director"), time.time())
        except Exception as error:
            log_fault("the expired ssh accounts could not be removed", error)
        workspace.close()


def _tls(identity: Identity) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with scratch_folder() as folder:  # The ssl module reads keys from files only.
        pem = Path(folder, "server.pem")
        pem.write_text(identity.certificate_pem + identity.private_key_pem)
        context.load_cert_chain(pem)
    return context
