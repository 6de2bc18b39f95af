"""One run's use of NATS: the server is started when it is first needed, and agents are let in."""

import asyncio
import ssl
import time
from functools import cached_property

from director.agents.addresses import Addresses
from director.agents.authority import Authority
from director.agents.client import pauses
from director.agents.nats import subjects
from director.agents.nats.broker import Broker
from director.agents.nats.connection import FAULTS, WRONG_SERVER, Connection
from director.agents.nats.keeper import Keeper
from director.agents.nats.link import Link
from director.agents.tls import Credentials
from director.workspace import Workspace
from planners.codes import Code
from planners.errors import DirectorError

_MOST_CONNECT_SECONDS = 15
_MOST_ADMISSIONS_AT_ONCE = 32


class Bus:
    def __init__(self, workspace: Workspace, authority: Authority) -> None:
        self.link = Link(self._connect)
        self._store = workspace.store
        self._patience = workspace.options.agent_timeout
        self._authority = authority
        self._broker = Broker(workspace.path, self._store, authority)
        self._keeper: Keeper | None = None
        self._admissions = asyncio.Semaphore(_MOST_ADMISSIONS_AT_ONCE)

    @property
    def url(self) -> str:
        return f"nats://{self._addresses().nats}"

    async def await_admission(self, credentials: Credentials) -> None:
        """A reload is never confirmed, and may be another machine's to make. Connecting as the agent is the proof."""
        await self.link.connected()
        await self._synced()
        async with self._admissions:
            try:
                connection = await self._dial(credentials.client_context(), self._patience)
            except FAULTS:
                raise self._not_admitted() from None
            await connection.close()

    async def close(self) -> None:
        """By now the records of deleted VMs are gone, so one more reload locks their agents out."""
        await self.link.close()
        if self._keeper:
            self._keeper.close()
        self._broker.sync(start=False)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return self._authority.for_client(subjects.DIRECTOR).client_context()

    def _addresses(self) -> Addresses:
        return Addresses.of(self._store.settings())

    async def _synced(self) -> None:
        self._keeper = self._keeper or Keeper(self._broker, self._store.database)
        await asyncio.wrap_future(self._keeper.soon())

    async def _connect(self) -> Connection:
        """It gives up well before a message times out, so that the agents are not blamed."""
        await self._synced()
        try:
            return await self._dial(self._tls, min(self._patience / 2, _MOST_CONNECT_SECONDS))
        except FAULTS as error:
            raise self._unreachable(error) from None

    async def _dial(self, tls: ssl.SSLContext, seconds: float) -> Connection:
        deadline, waits = time.monotonic() + seconds, pauses()
        while True:
            try:
                async with asyncio.timeout(seconds):
                    return await Connection.open(self.url, tls)
            except FAULTS as error:
                if isinstance(error, WRONG_SERVER) or time.monotonic() + (pause := next(waits)) > deadline:
                    raise
            await asyncio.sleep(pause)

    def _unreachable(self, error: Exception) -> DirectorError:
        addresses = self._addresses()
        if addresses.external_nats:
            fix = f"run 'nats-server --config {self._broker.config_file}' there"
        else:
            fix = "give this machine's address and a free port with --nats-address, or run 'director serve' on that one"
        if isinstance(error, WRONG_SERVER):
            cause = f"the NATS server at {addresses.nats} is not this director's"
        else:
            cause = f"this director's NATS server does not answer at {addresses.nats} ({str(error) or 'timed out'})"
        return DirectorError(Code.OperationFailed, cause, fix)

    def _not_admitted(self) -> DirectorError:
        addresses = self._addresses()
        return DirectorError(
            Code.OperationFailed,
            f"the NATS server at {addresses.nats} did not let a new agent in within {self._patience:g} s",
            f"have it reload {self._broker.config_file} whenever that file changes"
            if addresses.external_nats
            else "keep 'director serve' running on its machine, and see nats/nats-server.log in the state folder there",
        )
