"""Stands for the client while its call runs: what needs the operator or one of their files becomes a question."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import uuid4

from director.artifacts.opened import OpenedRelease, OpenedStemcell
from director.pipeline.saved_plans import aims_of
from director.remote.wire import MALFORMED, PlainDecoder, error_of
from director.server.authorization import Access
from director.server.calls import bells
from director.server.calls.conversations import Conversation
from director.server.calls.redaction import Censor
from models.artifacts import PACKAGE
from models.tasks import Viewer
from planners.codes import Code
from planners.digests import digest
from planners.domain.plan import Plan
from planners.errors import DirectorError
from planners.secrecy import secrets_in
from planners.views.document import deeds_of

if TYPE_CHECKING:
    from planners.manifests.sources import ReleaseRef

OpenTask = Callable[[str, str | None, "ClientSide"], AbstractContextManager[int]]
"""Makes the record of a call's next task, given its description and its deployment, and yields its id."""


class _Scope(NamedTuple):
    """What an operator agrees to with a plan, as digests."""

    inputs: str
    deeds: list[str]
    aims: list[str]
    stamps: Mapping[str, object]


@dataclass(eq=False)
class ClientSide:
    """The server's implementation of `RemoteClient`."""

    censor: Censor
    conversation: Conversation | None
    open_task: OpenTask
    cancelled: threading.Event
    taken_over: int | None = None
    _has_confirmed: bool = False
    _has_task: bool = False

    @property
    def teams(self) -> tuple[str, ...]:
        return () if self.censor.grant.is_directors_admin else tuple(self.censor.grant.teams)

    @property
    def may_upload(self) -> bool:
        return self.censor.grant.request.caller.may(Access.UPLOAD_RELEASE)

    @property
    def viewer(self) -> Viewer | None:
        return self.censor.grant.request.viewer

    def planning(self, deployment: str, secrets: Callable[[], object], given: object) -> None:
        grant = self.censor.grant
        if grant.teams and grant.access is not Access.READ:
            grant.refuse_other_teams(deployment)
        if not grant.is_admin:
            self.censor.deployments.add(deployment)
            self.censor.sources.append(lambda: set(secrets_in(secrets())) - set(secrets_in(given)))

    @contextmanager
    def task(self, description: str, deployment: str | None) -> Iterator[int | None]:
        self.censor.grant.refuse_other_teams(deployment)
        is_inner, self._has_task = self._has_task, True
        try:
            with nullcontext() if is_inner else self.open_task(description, deployment, self) as task:
                yield task
        finally:
            self._has_task = is_inner

    def confirm(self, plan: Plan) -> bool:
        """Asks the operator, unless the plan is one that they have confirmed to another process, or its rest."""
        assert self.conversation is not None
        self.censor.grant.refuse_other_teams(plan.deployment)
        store = self.censor.grant.request.store
        scope = _Scope(
            digest([_sources_of(plan), [c.id for c in store.configs.current()], store.settings_stamp()]),
            sorted(deeds_of(plan)),
            sorted(aims_of(plan)),
            store.deployments.stamps(plan.deployment_names),
        )
        earlier = self.conversation.noted("confirmed") if self.taken_over and not self._has_confirmed else None
        self._has_confirmed = True
        if earlier and self._is_within(plan, scope, _Scope(*earlier)):
            return True
        if is_confirmed := self.ask("confirm", plan) is True:
            self.conversation.note("confirmed", list(scope))
        return is_confirmed

    def _is_within(self, plan: Plan, now: _Scope, confirmed: _Scope) -> bool:
        """Whether a plan is the one confirmed, or what is left of it, which has other deeds for a half-done VM."""
        if now.inputs != confirmed.inputs:
            return False
        revisions = self.censor.grant.request.store.revisions.of(plan.deployment)
        is_own = not revisions or revisions[-1].task == self.taken_over or not plan.request.deploys
        if set(now.deeds) <= set(confirmed.deeds):
            return is_own or now.stamps == confirmed.stamps
        records = (plan.before.deployments.get(name) for name in plan.deployment_names)
        was_cut_short = any(each and each.record.unfinished == plan.request.signature for each in records)
        return is_own and was_cut_short and set(now.aims) <= set(confirmed.aims)

    def exists(self, path: str, base: str | None) -> bool:
        return bool(self.ask("exists", (path, base), _key_of("exists", path, base)))

    def file(self) -> Path:
        """Fetches the file that the call reads."""
        self.ask("file", None, key := _key_of("file"))
        return self._received(key)

    def release(
        self, source: str, scratch: Path, digest: str | None, base: str | None, wanted: "ReleaseRef | None"
    ) -> OpenedRelease:
        """Fetches a release. One that a manifest `wanted` comes without the sources that are stored already."""
        from director.artifacts.releases import open_release

        stored = frozenset(self.censor.grant.request.store.artifacts.archives(PACKAGE) if wanted else ())
        question = {"source": source, "digest": digest, "base": base, "wanted": wanted, "stored": stored}
        key = _key_of("release", source, base, wanted and (wanted.name, wanted.version))
        answer = self.ask("release", question, key)
        opened = open_release(str(self._received(key)), scratch, name=source)
        release = opened.release if answer["version"] else replace(opened.release, version="")
        return replace(opened, release=release, listed_digests={} if answer["is_built"] else opened.listed_digests)

    def stemcell(self, scratch: Path, digest: str | None) -> OpenedStemcell:
        from director.artifacts.stemcells import open_stemcell

        answer = self.ask("stemcell", digest, key := _key_of("stemcell"))
        return open_stemcell(str(self._received(key)), scratch, name=str(answer["name"]))

    def save(self) -> None:
        self.ask("save", None, _key_of("save"))

    def ask(self, kind: str, question: Any, key: str | None = None) -> Any:
        """Returns the client's answer, or raises its error. A question with a `key` is asked only once."""
        conversation, key, rung = self.conversation, key or uuid4().hex, threading.Event()
        assert conversation is not None
        with bells.listening(key, rung.set):
            if (answer := conversation.answer(key)) is None:
                conversation.expect(key)
                conversation.say(["question", key, kind, self.censor.encoded(question)])
            while answer is None:
                rung.wait(bells.POLL_SECONDS)
                rung.clear()
                if self.cancelled.is_set():
                    raise DirectorError(Code.TaskCancelled, "interrupted")
                if (answer := conversation.answer(key)) is None and not conversation.is_attended():
                    cause = "its operator has gone, and left a question unanswered"
                    raise DirectorError(Code.TaskCancelled, cause, "run the same command again")
        try:
            if "error" not in answer:
                return PlainDecoder()(answer["value"])
            error = error_of(answer["error"])
        except MALFORMED:
            error = DirectorError(Code.BadUsage, "the client's answer cannot be read")
        raise error

    def _received(self, key: str) -> Path:
        assert self.conversation is not None
        return self.conversation.file(key)


def _key_of(*question: object) -> str:
    return digest(question)[:32]


def _sources_of(plan: Plan) -> str:
    """A digest of a plan's releases and stemcells, and of nothing that depends on the variables which it generates."""
    sources = (part.source for part in plan.root.walk() if part.source)
    return digest([list(map(str, (*source.releases, *source.stemcells.values()))) for source in sources])
