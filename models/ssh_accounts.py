"""The accounts that `bosh ssh` has asked for on VMs. Each is on record from before it is made until it is gone."""

from collections.abc import Iterable
from dataclasses import astuple

from models import tables
from models.repository import Repository
from planners.frozen import frozen


@frozen
class SshAccount:
    """A temporary account on one VM."""

    name: str
    agent_id: str
    deployment: str
    ticket_digest: str
    """The digest of the word with which the gateway lets a client through to that VM."""
    expires_at: float


class SshAccounts(Repository):
    """The stored accounts."""

    def all(self) -> list[SshAccount]:
        return [SshAccount(*row) for row in self._database.rows(tables.SshAccount.select())]

    def add(self, accounts: Iterable[SshAccount]) -> None:
        self._database.put(tables.SshAccount, list(map(astuple, accounts)))

    def extend(self, ticket_digest: str, until: float) -> None:
        """Keeps the accounts of one session at least until then."""
        table = tables.SshAccount
        due_earlier = table.ticket_digest == ticket_digest, table.expires_at < until
        self._database.change(table.update(expires_at=until).where(*due_earlier))

    def remove(self, accounts: Iterable[SshAccount]) -> None:
        self._database.remove(tables.SshAccount, [(account.name, account.agent_id) for account in accounts])
