"""Keeps the agents' DNS records in step with a run."""

import asyncio
from contextlib import suppress

from director.updater.context import InstanceInFlight, Rollout
from director.updater.dns_records import CATCH_UP_SECONDS, RecordSender, lagging_agents, publish
from models.dns import Recipient
from planners.codes import Code
from planners.dns.records import listed_addresses
from planners.domain.change import Change
from planners.domain.task_graph import Step, StepKind
from planners.errors import DirectorError
from planners.wording import command, listed


class DnsUpdater:
    """Publishes and sends the records at the moments that a run needs them.

    All agents get them before the first jobs start, and at the end. In between there is a new version only when an
    address has changed. An instance gets it before its own jobs start, and the others in batches.
    """

    def __init__(self, rollout: Rollout) -> None:
        self._rollout = rollout
        self._working_copies = rollout.group_commit.unit_of_work.deployments
        self._sender = RecordSender(rollout.workspace, rollout.session, self._working_copies)
        self._published: dict[str, dict[str, str]] = {}
        """The addresses of each instance when the run last published, by its id."""
        self._has_moved = False
        self._publishing = asyncio.Lock()
        self._owes_round = asyncio.Event()
        self._first_round: asyncio.Task[None] | None = None
        self._later_rounds = asyncio.create_task(self._send_in_batches())
        self._missed: dict[str, str] = {}

    async def before(self, step: Step) -> None:
        """Catches all agents up before the run ends, and before post-deploy scripts if an address has changed."""
        is_last = step.kind is StepKind.FINISH and step.deployment == self._rollout.plan.deployment
        if is_last or (step.kind is StepKind.POST_DEPLOY and (self._has_moved or self._owes_round.is_set())):
            await self._catch_up()

    def after(self, step: Step) -> None:
        if isinstance(step.subject, Change):
            self._note(step.deployment, step.subject.instance.id)

    def _note(self, deployment: str, instance_id: str) -> None:
        """Looks at an instance that may have got or lost addresses."""
        working_copy = self._working_copies[deployment]
        instance = working_copy.instances.get(instance_id)
        addresses = listed_addresses(instance, working_copy.record) if instance else {}
        if working_copy.record.dns and addresses != self._published.get(instance_id, {}):
            self._has_moved = True
            if instance is None or self._first_round:
                self._owes_round.set()

    async def before_start(self, instance: InstanceInFlight) -> None:
        """Returns once the instance has the addresses of all its peers."""
        if not instance.working_copy.record.dns:
            return
        self._first_round = self._first_round or asyncio.create_task(self._catch_up())
        await asyncio.shield(self._first_round)
        self._note(instance.deployment, instance.record.id)
        await self._publish(only_if_moved=True)
        try:
            await self._sender.send_to(Recipient(instance.deployment, instance.record.name, instance.vm))
        except DirectorError as error:
            if "unknown message" not in (cause := error.problems[0].cause):
                raise
            fix = f"give it a newer agent with '{command('-d', instance.deployment, 'recreate', instance.record.name)}'"
            raise DirectorError(Code.RpcRemoteException, cause, fix) from None

    async def _catch_up(self, *, only_if_moved: bool = False) -> None:
        """Publishes the records and sends them to every agent that lacks them. Those that fail are only noted."""
        self._owes_round.clear()
        await self._publish(only_if_moved=only_if_moved)
        going = [name for name, working_copy in self._working_copies.items() if working_copy.record.deleting]
        self._missed |= await self._sender.send_to_lagging(but_for=going)

    async def close(self, *, has_failed: bool) -> None:
        """Ends the sending, with one more round if the last is outdated, and warns of the agents that lag."""
        self._later_rounds.cancel()
        await asyncio.wait([self._later_rounds])
        if self._rollout.task.is_lost():
            return
        with suppress(DirectorError):  # The next run, or a server, catches up with whatever is left.
            parts = self._rollout.plan.root.walk()
            is_outdated = has_failed or any(part.outcome and part.outcome.dns != part.record.dns for part in parts)
            if is_outdated and not self._rollout.task.is_cancelled():
                await self._catch_up()
            self._sender.save()
            self._warn()

    def _warn(self) -> None:
        lagging = lagging_agents(self._rollout.workspace) if self._missed else []
        if names := sorted(self._missed.keys() & {f"{one.deployment}/{one.instance}" for one in lagging}):
            self._rollout.task.note(
                f"Warning: {listed(names)} did not take the DNS records, which the next run or 'director serve' "
                f"sends again: {self._missed[names[0]]}"
            )

    async def _send_in_batches(self) -> None:
        while True:
            await self._owes_round.wait()
            with suppress(DirectorError):
                await self._catch_up(only_if_moved=True)
            await asyncio.sleep(CATCH_UP_SECONDS)

    async def _publish(self, *, only_if_moved: bool) -> None:
        async with self._publishing:
            if only_if_moved and not self._has_moved:
                return
            # What is noted before the commit is in the database after it, whatever other steps do meanwhile.
            published = {
                instance.id: listed_addresses(instance, working_copy.record)
                for working_copy in self._working_copies.values()
                for instance in working_copy.instances.values()
            }
            self._published, self._has_moved = published, False
            try:
                await self._rollout.group_commit.commit()
                publish(self._rollout.workspace, own=self._working_copies)
            except BaseException:
                self._has_moved = True
                raise
