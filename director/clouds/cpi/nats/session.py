"""One run's use of NATS: the server is started when it is first needed, and agents are let in."""

import asyncio
import ssl
from functools import cached_property

from tenacity import retry, retry_if_exception, stop_before_delay, wait_exponential

from director.clouds.cpi.certificate_authority import CertificateAuthority
from director.clouds.cpi.nats.rpc import AgentRpc
from director.clouds.cpi.nats.server import NatsServer
from director.clouds.cpi.nats.supervisor import NatsSupervisor
from director.endpoints import Addresses
from director.mbus import subjects
from director.mbus.connection import FAULTS, WRONG_SERVER, NatsConnection
from director.system.tls import Credentials
from director.workspace import Workspace
from planners.codes import Code
from planners.errors import DirectorError

_MOST_CONNECT_SECONDS = 15
_MOST_ADMISSIONS_AT_ONCE = 32


class NatsSession:
    """One run's connection to NATS, with the supervisor that keeps the server in step while the run lasts."""

    def __init__(self, workspace: Workspace, authority: CertificateAuthority) -> None:
        self.rpc = AgentRpc(self._connect)
        self._store = workspace.store
        self._patience = workspace.options.agent_timeout
        self._authority = authority
        self._server = NatsServer(workspace.path, self._store, authority)
        self._supervisor: NatsSupervisor | None = None
        self._admissions = asyncio.Semaphore(_MOST_ADMISSIONS_AT_ONCE)

    @property
    def url(self) -> str:
        return f"nats://{self._addresses().nats}"

    async def await_admission(self, credentials: Credentials) -> None:
        """Waits until nats-server accepts a new agent's credentials.

        A reload is never confirmed, and another machine may have to make it, so the test is to connect as the agent.
        """
        await self._synced()
        async with self._admissions:
            try:
                connection = await self._dial(credentials.client_context(), self._patience)
            except FAULTS:
                raise self._not_admitted() from None
            await connection.close()

    async def close(self) -> None:
        """Disconnects, and reloads the server once more to lock out the agents of the VMs that were deleted."""
        await self.rpc.close()
        if self._supervisor:
            self._supervisor.close()
        self._server.sync(start=False)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return self._authority.for_client(subjects.DIRECTOR).client_context()

    def _addresses(self) -> Addresses:
        return Addresses.of(self._store.settings())

    async def _synced(self) -> None:
        self._supervisor = self._supervisor or NatsSupervisor(self._server, self._store.database)
        await asyncio.wrap_future(self._supervisor.soon())

    async def _connect(self) -> NatsConnection:
        """Connects as the director. It gives up well before a message times out, so that no agent is blamed."""
        await self._synced()
        try:
            return await self._dial(self._tls, min(self._patience / 2, _MOST_CONNECT_SECONDS))
        except FAULTS as error:
            raise self._unreachable(error) from None

    async def _dial(self, tls: ssl.SSLContext, seconds: float) -> NatsConnection:
        @retry(
            retry=retry_if_exception(lambda error: isinstance(error, FAULTS) and not isinstance(error, WRONG_SERVER)),
            stop=stop_before_delay(seconds),
            wait=wait_exponential(0.01, max=1, exp_base=1.5),
            reraise=True,
        )
        async def attempt() -> NatsConnection:
            return await asyncio.wait_for(NatsConnection.open(self.url, tls), seconds)

        return await attempt()

    def _unreachable(self, error: Exception) -> DirectorError:
        addresses = self._addresses()
        if addresses.external_nats:
            fix = f"run 'nats-server --config {self._server.config_file}' there"
        else:
            fix = "give this machine's address and a free port with --nats-address, or run 'director serve' on that one"
        if isinstance(error, WRONG_SERVER):
            cause = f"the NATS server at {addresses.nats} is not this director's"
        else:
            cause = f"this director's NATS server does not answer at {addresses.nats} ({str(error) or 'timed out'})"
        return DirectorError(Code.OperationFailed, cause, fix)

    def _not_admitted(self) -> DirectorError:
        addresses = self._addresses()
        cause = f"the NATS server at {addresses.nats} did not let a new agent in within {self._patience:g} s"
        fix = "keep 'director serve' running on its machine, and see nats/nats-server.log in the state folder there"
        if addresses.external_nats:
            fix = f"have it reload {self._server.config_file} whenever that file changes"
        return DirectorError(Code.OperationFailed, cause, fix)
