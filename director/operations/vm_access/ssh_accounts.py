"""Has agents make and remove the temporary accounts of `bosh ssh`, `scp` and `logs --follow`. Nothing takes a lock.

An account is on record before it is made, and until its agent has removed it or its VM is gone. The CLI asks for the
removal as it ends. If it was killed, `remove_expired` does it.
"""

import hashlib
import re
import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from director.clouds.agent_client import AgentTimeoutError
from director.clouds.drivers import traits_of
from director.clouds.session import Session, cloud_session, for_each
from director.options import Operator
from director.tasks.running import RunningTask, record_event
from director.workspace import Workspace
from models.encryption import UndecryptableError
from models.ssh_accounts import SshAccount
from planners.codes import Code
from planners.domain.state import Instance
from planners.errors import DirectorError, Problem, errors_about

GATEWAY = "ssh_gateway"
"""The stored setting that has the URL of the server's gateway."""
IDLE_SECONDS = 300
"""How long an account outlasts its last connection, where the gateway sees connections."""
LONGEST_SECONDS = 8 * 3600
"""How long an account lasts on any other cloud."""

_USER = re.compile(r"bosh_[A-Za-z0-9_-]{1,27}")
_USER_PATTERN = re.compile(r"\^bosh_[A-Za-z0-9_-]{0,27}\$?")
_PUBLIC_KEY = re.compile(r"[a-z][a-z0-9@.-]+ [A-Za-z0-9+/]+=*( [ -~]*)?\r?\n?")
_REPLY_KEYS = ("command", "status", "ip", "host_public_key")

Reply = dict[str, Any]


def refuse_unfit_setup(workspace: Workspace, user: str, public_key: str) -> None:
    """Raises an error if no such account can be made, or if it could not be removed again."""
    traits = traits_of(workspace)
    if not (traits.has_own_console or traits.needs_ssh_gateway):
        fix = "deploy on the container cloud" if traits.is_simulated else "use 'director ssh' on the director's host"
        raise DirectorError(Code.NotSupported, f"the VMs of the {workspace.cloud} cloud have no SSH server", fix)
    if not _USER.fullmatch(user):
        fix = "write bosh_ and up to 27 letters or digits; agents remove no other account"
        raise DirectorError(Code.BadUsage, f"a temporary account cannot be named {user!r}", fix)
    if not _PUBLIC_KEY.fullmatch(public_key):
        raise DirectorError(Code.BadUsage, "'public_key' is not one public key", "give it as OpenSSH writes it")


def refuse_unfit_pattern(user_regex: str) -> None:
    if not _USER_PATTERN.fullmatch(user_regex):
        cause = f"'user_regex' cannot be {user_regex!r}"
        raise DirectorError(Code.BadUsage, cause, "write ^ and the account's name, or ^bosh_ for all such accounts")


def instances_with_vms(workspace: Workspace, deployment: str, group: str | None, ids: Sequence[str]) -> list[Instance]:
    """Returns the instances of a group, or of all, that have a VM. `ids` are ids or indexes, and none means all."""
    found = [
        instance
        for instance in workspace.store.deployments.get(deployment).instances
        if instance.vm and instance.vm.cid and group in (None, instance.group)
        if not ids or instance.id in ids or str(instance.index) in ids
    ]
    if not found:
        wanted = "/".join(filter(None, (group or "*", ",".join(ids))))
        cause = f"No instance with a VM in deployment '{deployment}' matched filter {wanted!r}"
        raise DirectorError(Code.InstanceNotFound, cause, "run 'director vms' to see them")
    return found


def set_up(
    workspace: Workspace, task: RunningTask, deployment: str, instances: Sequence[Instance], user: str, public_key: str
) -> list[Reply]:
    """Makes an account on each instance, or on none, and returns what a client needs to log in."""
    store, ticket, settings = workspace.store, secrets.token_hex(16), workspace.settings()
    gateway = {"gateway_host": settings.ssh_gateway_host, "gateway_user": settings.ssh_gateway_user}
    expires_at = time.time() + LONGEST_SECONDS
    if traits_of(workspace).needs_ssh_gateway:
        gateway = {"gateway_host": store.settings(GATEWAY).get(GATEWAY), "gateway_user": ticket}
        expires_at = time.time() + IDLE_SECONDS
    store.ssh_accounts.add(
        SshAccount(user, instance.vm.agent_id, deployment, digest_of(ticket), expires_at)
        for instance in instances
        if instance.vm
    )
    with cloud_session(workspace, task) as session:
        outcomes = _send(session, deployment, instances, "setup", {"user": user, "public_key": public_key})
        try:
            replies = _recorded(workspace, task, deployment, "setup", user, instances, outcomes)
        except DirectorError:  # The CLI asks for no removal after a failure.
            answering = [i for i in instances if not isinstance(outcomes[i.id], AgentTimeoutError)]
            with suppress(DirectorError):
                _remove(workspace, session, deployment, answering, f"^{user}$")
            raise
    return [reply | {key: value for key, value in gateway.items() if value} for reply in replies]


def clean_up(
    workspace: Workspace, task: RunningTask, deployment: str, instances: Sequence[Instance], user_regex: str
) -> list[Reply]:
    """Removes the matching accounts from each instance whose agent answers."""
    with cloud_session(workspace, task) as session:
        outcomes = _remove(workspace, session, deployment, instances, user_regex)
    return _recorded(workspace, task, deployment, "cleanup", user_regex, instances, outcomes)


def remove_expired(workspace: Workspace, operator: Operator, now: float) -> None:
    """Removes the accounts whose time is up. One whose agent does not answer stays on record, for the next call."""
    store = workspace.store
    sessions: dict[tuple[str, str], list[SshAccount]] = {}
    for account in store.ssh_accounts.all():
        if account.expires_at <= now:
            sessions.setdefault((account.deployment, account.name), []).append(account)
    for (deployment, user), accounts in sessions.items():
        try:
            hosts = hosts_of(workspace, accounts)
        except UndecryptableError:  # A damaged deployment keeps no account of another open.
            continue
        store.ssh_accounts.remove(account for account in accounts if account.agent_id not in hosts)
        if not hosts:
            continue
        with cloud_session(workspace) as session:
            outcomes = _remove(workspace, session, deployment, list(hosts.values()), f"^{user}$")
        for instance in (i for i in hosts.values() if not isinstance(outcomes[i.id], DirectorError)):
            name = f"{instance.group}/{instance.id}"
            about = {"deployment": deployment, "instance": name, "context": {"user": user}}
            record_event(store, operator, "cleanup ssh", "instance", name, **about)


def hosts_of(workspace: Workspace, accounts: Sequence[SshAccount]) -> dict[str, Instance]:
    """Returns, by agent id, the instances that still have the VMs on which the accounts of one session were made."""
    deployments, agent_ids = workspace.store.deployments, {account.agent_id for account in accounts}
    if not (accounts and deployments.find(accounts[0].deployment)):
        return {}
    instances = deployments.get(accounts[0].deployment).instances
    return {i.vm.agent_id: i for i in instances if i.vm and i.vm.agent_id in agent_ids}


def digest_of(ticket: str) -> str:
    return hashlib.sha256(ticket.encode()).hexdigest()


def _remove(
    workspace: Workspace, session: Session, deployment: str, instances: Sequence[Instance], user_regex: str
) -> dict[str, Reply | DirectorError]:
    outcomes = _send(session, deployment, instances, "cleanup", {"user_regex": user_regex})
    cleaned = {i.vm.agent_id for i in instances if i.vm and not isinstance(outcomes[i.id], DirectorError)}
    accounts = workspace.store.ssh_accounts
    accounts.remove(each for each in accounts.all() if each.agent_id in cleaned and re.search(user_regex, each.name))
    return outcomes


def _send(
    session: Session, deployment: str, instances: Sequence[Instance], command: str, parameters: Mapping[str, str]
) -> dict[str, Reply | DirectorError]:
    """Sends the message `ssh` to every instance, and returns the reply or the error of each, by its id."""

    async def ask(instance: Instance) -> tuple[str, Reply | DirectorError]:
        assert instance.vm is not None
        try:
            with errors_about(instance.name):
                reply = await session.agent(deployment, instance.name, instance.vm).ask("ssh", command, parameters)
                if not isinstance(reply, dict) or reply.get("status") != "success":
                    raise DirectorError(Code.RpcRemoteException, f"its agent did not confirm the ssh {command}")
        except DirectorError as error:
            return instance.id, error
        identity = {"job": instance.group, "id": instance.id, "index": instance.index}
        return instance.id, {key: reply[key] for key in _REPLY_KEYS if key in reply} | identity

    return dict(session.run(for_each(instances, ask)))


def _recorded(
    workspace: Workspace,
    task: RunningTask,
    deployment: str,
    command: str,
    user: str,
    instances: Sequence[Instance],
    outcomes: Mapping[str, Reply | DirectorError],
) -> list[Reply]:
    """Stores an event for each instance, and returns the replies or raises the errors."""
    events, replies, problems = [], [], list[Problem]()
    for instance in instances:
        name, error = f"{instance.group}/{instance.id}", None
        if isinstance(outcome := outcomes[instance.id], DirectorError):
            problems += outcome.problems
            error = outcome.problems[0].cause.partition("\n")[0]
        else:
            replies.append(outcome)
        about = {"deployment": deployment, "instance": name, "error": error, "context": {"user": user}}
        events.append(task.event(f"{command} ssh", "instance", name, **about))
    workspace.store.events.add(events)
    if problems:
        raise DirectorError.of(problems)
    return replies
