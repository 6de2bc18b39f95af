"""The agents on a CPI's VMs: messages go over NATS, and blobs over HTTPS."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import asdict
from functools import partial
from typing import Any

from director.clouds.base import AgentError, Context, HandoverNeededError, is_running
from director.clouds.cpi.agent_users import AgentUser, AgentUsers
from director.clouds.cpi.blobstore.translation import BlobTranslator, Message
from director.clouds.cpi.certificate_authority import CertificateAuthority
from director.clouds.cpi.expected_agents import ExpectedAgents
from director.clouds.cpi.handover import REVERSIBLE, sole_handover, still_attached
from director.clouds.cpi.nats.rpc import MOST_MESSAGE_BYTES
from director.clouds.cpi.nats.session import NatsSession
from director.system.tls import Credentials
from director.workspace import Workspace
from models.bosh_agents import Associations
from planners.codes import Code
from planners.errors import DirectorError
from planners.secrecy import REDACTED

_MOST_PAYLOAD_BYTES = MOST_MESSAGE_BYTES - 1024
_SIGNATURE = re.compile(r"(?<=st=)[0-9a-f]{64}")
_PREAMBLE = re.compile(r"^Action Failed \w+: (Task \S+ result: )?")
_UNKNOWN_TO_OLD_AGENTS = ("add_persistent_disk", "remove_persistent_disk")
"""Messages that old agents do not know, since they learn of disks from the CPI."""
_AFTER_HANDOVER = frozenset({"upload_blob", "prepare", "apply", "update_settings", "fetch_logs", "sync_dns"})
"""The messages that need this director's blobstore or change an agent's settings."""
_CUT_SHORT_BY_HANDOVER = frozenset({"run_script", "drain", "stop", "run_errand"})
"""The tasks that would be lost if any run handed the agent over meanwhile. Other messages leave BOSH's agents alone."""


class RemoteAgents:
    """Gives the agents on a CPI's VMs their credentials, and sends them messages in a form that they understand."""

    def __init__(self, workspace: Workspace) -> None:
        self._authority = CertificateAuthority.of(workspace.store)
        self._agent_users = AgentUsers(workspace.store)
        self._expected = ExpectedAgents(self._agent_users)
        self._nats = NatsSession(workspace, self._authority)
        self._translator = BlobTranslator(workspace, self._authority)
        self._on_bootstrap: set[str] = set()
        """The agents still on their bootstrap user. No later run needs this: an interrupted VM is never reused."""
        self._workspace = workspace
        self._handed_over: set[str] = set()
        """The agents of an imported BOSH that this run has sent credentials, whether or not they took them."""
        self._refusing: set[str] = set()
        """Those that have answered with an error. Their jobs can be stopped all the same, to replace the VM."""
        self._unfinished: dict[tuple[str, str], Message] = {}

    def new_agent_id(self) -> str:
        return self._expected.new_id()

    async def admit(self, agent_id: str) -> Mapping[str, Any]:
        user = AgentUser(agent_id, is_bootstrap=True)
        credentials = self._authority.for_client(user.name)
        self._translator.serve()  # A port that is taken is better found before there is a VM to pay for.
        await self._nats.rpc.connected()
        await self._expected.admit(agent_id, partial(self._nats.await_admission, credentials))
        self._on_bootstrap.add(agent_id)
        return self._settings(user, credentials)

    def dismiss(self, agent_id: str) -> None:
        """Forgets an agent. NATS refuses it once its VM's record is deleted, which happens next."""
        self._on_bootstrap.discard(agent_id)
        self._agent_users.forget(agent_id)
        self._translator.forget(agent_id)

    async def send(self, agent_id: str, method: str, arguments: Sequence[Any], context: Context) -> Any:
        is_handover = method == "update_settings" and agent_id in self._on_bootstrap
        is_needed = method in _AFTER_HANDOVER and not is_handover
        is_due = is_needed or (method in _CUT_SHORT_BY_HANDOVER and agent_id not in self._refusing)
        if is_due and self._bosh_disks(agent_id) is not None:
            raise HandoverNeededError(partial(self._hand_over, agent_id, context.deployment, is_needed))
        if method == "upload_blob" and len(arguments[0]["payload"]) > _MOST_PAYLOAD_BYTES:
            return self._translator.hold(agent_id, arguments[0])
        if method == "add_persistent_disk" and arguments[1] is None:
            return {}  # A CPI that gives no hint has told the agent itself, and an empty one would override that.
        if is_handover:
            user = AgentUser(agent_id)
            arguments = [{**arguments[0], **self._settings(user, self._authority.for_client(user.name))}]
        message = self._translator.translate(agent_id, context.stemcell_api_version, Message(method, arguments))
        value = await self._request(agent_id, message)
        if method != "get_task":
            if is_running(value):
                self._unfinished[agent_id, value["agent_task_id"]] = message
                return value
            return await self._finish(agent_id, message, value)
        task = agent_id, arguments[0]
        if task in self._unfinished and not is_running(value):
            value = await self._finish(agent_id, self._unfinished[task], value)
            del self._unfinished[task]
        return value

    async def close(self) -> None:
        async with AsyncExitStack() as stack:
            stack.callback(self._translator.close)
            stack.push_async_callback(self._nats.close)
            self._expected.close()

    def _bosh_disks(self, agent_id: str) -> Associations | None:
        """Returns the disk associations of an agent that still has BOSH's credentials, and otherwise None."""
        if self._authority.bosh_ca is None or agent_id in self._handed_over:
            return None
        return self._workspace.store.bosh_agents.disk_associations(agent_id)

    async def _hand_over(
        self, agent_id: str, deployment: str | None, is_needed: bool, ask: Callable[..., Awaitable[Any]]
    ) -> None:
        """Gives an agent of BOSH's the credentials that a new one would get. That restarts it, and none of its jobs."""
        store = self._workspace.store
        async with sole_handover(store, agent_id):
            if (disks := self._bosh_disks(agent_id)) is None:
                return
            await ask("ping")  # Otherwise a dead VM would be waited for as long as an agent may take to restart.
            store.remove_setting(REVERSIBLE)
            certificates, disks = self._workspace.settings().trusted_certs, still_attached(store, deployment, disks)
            self._on_bootstrap.add(agent_id)
            try:
                await ask("update_settings", {"trusted_certs": certificates, "disk_associations": disks})
                self._handed_over.add(agent_id)
            except DirectorError as error:
                if is_needed or error.code is not Code.RpcRemoteException:
                    raise
                self._refusing.add(agent_id)
            finally:
                self._on_bootstrap.discard(agent_id)

    def _settings(self, user: AgentUser, credentials: Credentials) -> dict[str, Any]:
        """Builds an agent's `mbus` and `blobstores` settings.

        They include `urls`, so that nothing depends on the addresses in the CPI's own configuration.
        """
        mbus = {"urls": [self._nats.url], "cert": asdict(credentials)}
        return {"mbus": mbus, "blobstores": [self._translator.signer.blobstore(user)]}

    async def _request(self, agent_id: str, message: Message) -> Any:
        try:
            return await self._nats.rpc.request(agent_id, message.method, message.arguments)
        except AgentError as error:
            if str(error).startswith("unknown message"):
                if message.method == "upload_blob":
                    return self._translator.hold(agent_id, message.arguments[0])
                if message.method in _UNKNOWN_TO_OLD_AGENTS:
                    return {}
            raise AgentError(_SIGNATURE.sub(REDACTED, _PREAMBLE.sub("", str(error)))) from None

    async def _finish(self, agent_id: str, message: Message, value: Any) -> Any:
        if message.method == "update_settings" and agent_id in self._on_bootstrap:
            if not await self._has_own_certificate(agent_id):
                self._agent_users.keep_bootstrap(agent_id)
            elif self._authority.bosh_ca:
                self._agent_users.forget(agent_id)
            self._on_bootstrap.discard(agent_id)
        return message.finish(value) if message.finish else value

    async def _has_own_certificate(self, agent_id: str) -> bool:
        """Whether the agent has reconnected with its own certificate. Old agents ignore it and still say "ok".

        The proof is an answer to a ping that only that certificate may answer. Pings are answered in order, so once two
        later ones have come back, the first is not going to.
        """
        rpc = self._nats.rpc
        proof = asyncio.create_task(rpc.request(agent_id, "ping", [], as_proof=True))
        try:
            await asyncio.sleep(0)
            for _ in range(2):
                await rpc.request(agent_id, "ping", [])
            return proof.done() and proof.exception() is None
        finally:
            proof.cancel()
