"""A VM's first process. It restarts the agent, and inherits every orphan so that none can get away."""

import asyncio
import os
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from director.blobs import BlobFolder
from director.system import files
from director.vm_agent import processes, unix_transport
from director.vm_agent.agent import Agent
from director.vm_agent.layout import Layout, Settings
from director.vm_agent.linux import syscalls

Serve = Callable[[bool], Coroutine[Any, Any, None]]
"""Runs an agent, which is told whether it is the first since the VM booted."""

_RESTART_INTERVAL = 0.5
_POWER_CHECK_INTERVAL = 1


def main(settings_file: str, listener: str = "") -> None:
    """Boots the VM in the background and returns at once. `listener` is the descriptor of a local VM's socket."""
    path = Path(settings_file)
    settings = Settings(**files.read_json(path))
    if listener:
        log_to(Layout(Path(settings.root)))
    if os.fork():
        os._exit(0)
    os.setsid()
    reset_process()

    async def serve(after_boot: bool) -> None:
        if settings.blobs is None:
            from director.vm_agent.remote import serve_over_nats

            return await serve_over_nats(settings, after_boot=after_boot)
        agent = Agent(settings, BlobFolder(Path(settings.blobs)))
        await agent.recover(after_boot=after_boot)
        return await unix_transport.serve_on(socket.socket(fileno=int(listener)), agent.dispatcher().answer)

    keep_agent_running(serve, path.exists)
    # The VM's folder was removed by hand, so nothing else could end its processes any more.
    processes.kill_all(processes.VM_MARK, os.environ[processes.VM_MARK])


def keep_agent_running(serve: Serve, has_power: Callable[[], bool]) -> None:
    """Runs the agent in a child process, and again whenever that dies, for as long as the VM has power."""
    after_boot = True
    while has_power():
        began = time.monotonic()
        agent = os.fork() or _run_agent(serve, after_boot)
        after_boot = False
        while has_power() and agent not in _collect_children():
            signal.sigtimedwait({signal.SIGCHLD}, _POWER_CHECK_INTERVAL)
        time.sleep(max(0, began + _RESTART_INTERVAL - time.monotonic()))


def reset_process() -> None:
    """Gives the first process what all others are to inherit, whatever the director's own process had."""
    os.umask(0o022)
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)  # `nohup` and `&` ignore some, and jobs would inherit that.
    signal.pthread_sigmask(signal.SIG_SETMASK, {signal.SIGCHLD})
    syscalls.adopt_orphans()


def log_to(layout: Layout) -> None:
    """Sends the output of this process and of its children to the agent's log."""
    layout.agent_logs.mkdir(parents=True, exist_ok=True)
    with (layout.agent_logs / "agent.log").open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)


def _collect_children() -> set[int]:
    ended = set()
    with suppress(ChildProcessError):
        while pid := os.waitpid(-1, os.WNOHANG)[0]:
            ended.add(pid)
    return ended


def _run_agent(serve: Serve, after_boot: bool) -> NoReturn:
    try:
        signal.pthread_sigmask(signal.SIG_SETMASK, set())
        asyncio.run(serve(after_boot))
    except Exception:
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(1)
