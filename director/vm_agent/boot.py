"""A VM's first process. It restarts the agent, and inherits every orphan so that none can get away."""

import asyncio
import ctypes
import os
import signal
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from director.blobs import BlobFolder
from director.vm_agent import files, processes, unix_transport
from director.vm_agent.agent import Agent
from director.vm_agent.layout import Settings

_PR_SET_CHILD_SUBREAPER = 36
_RESTART_INTERVAL = 0.5
_FOLDER_CHECK_INTERVAL = 2


def main(settings_file: str) -> None:
    """Returns at once, leaving the VM in the background. A local VM's socket appears beside the settings file."""
    path = Path(settings_file)
    settings = Settings(**files.read_json(path))
    if os.fork():
        os._exit(0)
    _detach()
    after_boot = True
    while path.exists():
        began = time.monotonic()
        agent = os.fork() or _run_agent(settings, path.parent, after_boot)
        after_boot = False
        while path.exists() and agent not in _collect_children():
            signal.sigtimedwait({signal.SIGCHLD}, _FOLDER_CHECK_INTERVAL)
        time.sleep(max(0, began + _RESTART_INTERVAL - time.monotonic()))
    # The VM's folder was removed by hand, so nothing else could end its processes any more.
    processes.kill_all(processes.VM_MARK, os.environ[processes.VM_MARK])


def _detach() -> None:
    os.setsid()
    os.umask(0o022)
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)  # `nohup` and `&` ignore some, and jobs would inherit that.
    signal.pthread_sigmask(signal.SIG_SETMASK, {signal.SIGCHLD})
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _collect_children() -> set[int]:
    ended = set()
    with suppress(ChildProcessError):
        while pid := os.waitpid(-1, os.WNOHANG)[0]:
            ended.add(pid)
    return ended


def _run_agent(settings: Settings, folder: Path, after_boot: bool) -> NoReturn:
    async def serve() -> None:
        if settings.blobs is None:
            from director.vm_agent.remote import serve_over_nats

            return await serve_over_nats(settings, after_boot=after_boot)
        agent = Agent(settings, BlobFolder(Path(settings.blobs)))
        await agent.recover(after_boot=after_boot)
        return await unix_transport.serve(folder, agent.dispatcher().answer)

    try:
        signal.pthread_sigmask(signal.SIG_SETMASK, set())
        asyncio.run(serve())
    except Exception:
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(1)
