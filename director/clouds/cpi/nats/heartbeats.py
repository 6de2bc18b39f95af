"""Listens to every agent's heartbeats, on a thread of its own."""

import asyncio
import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from nats.aio.msg import Msg

from director.clouds.cpi.certificate_authority import CertificateAuthority
from director.endpoints import Addresses
from director.mbus import subjects
from director.mbus.connection import FAULTS, NatsConnection
from models.store import Store
from planners.errors import DirectorError

_RETRY_SECONDS = 0.5
_FIRST_TRY_SECONDS = 30


def _job_state(body: bytes) -> str:
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        return str(json.loads(body)["job_state"])
    return ""


@contextmanager
def following(store: Store, on_heartbeat: Callable[[str, str], None]) -> Iterator[None]:
    """Calls `on_heartbeat` with the agent's id and the state of its jobs for each heartbeat, while the block runs.

    If NATS is up, no heartbeat is missed from the moment that the block begins.
    """
    tls = CertificateAuthority.of(store).for_client(subjects.DIRECTOR).client_context()
    tried = threading.Event()

    async def receive(message: Msg) -> None:
        agent_id = message.subject.rpartition(".")[2]  # The server vouches for the subject, not for the body.
        on_heartbeat(agent_id, _job_state(message.data))

    async def follow() -> None:
        while True:
            with suppress(DirectorError, *FAULTS):
                connection = await NatsConnection.open(f"nats://{Addresses.of(store.settings()).nats}", tls)
                try:
                    await connection.subscribe(subjects.heartbeats("*"), receive)
                    tried.set()
                    await connection.closed.wait()
                finally:
                    await connection.close()
            tried.set()
            await asyncio.sleep(_RETRY_SECONDS)

    async def until_stopped() -> None:
        task = asyncio.create_task(follow())
        await stopped.wait()
        while not task.done():  # The NATS library can swallow a cancellation.
            task.cancel()
            await asyncio.wait([task], timeout=_RETRY_SECONDS)

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(until_stopped())
        with suppress(DirectorError):
            store.database.close()

    loop, stopped = asyncio.new_event_loop(), asyncio.Event()
    thread = threading.Thread(target=run, name="agent-heartbeats", daemon=True)
    thread.start()
    try:
        tried.wait(_FIRST_TRY_SECONDS)
        yield
    finally:
        loop.call_soon_threadsafe(stopped.set)
        thread.join()
