"""Stands for the client while its call runs: what needs the operator or one of their files becomes a question."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from director.artifacts.opened import OpenedRelease, OpenedStemcell
from director.remote.wire import MALFORMED, PlainDecoder, error_of
from director.server.authorization import Access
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

_POLL_SECONDS = 0.01
_SLOWEST_POLL_SECONDS = 0.1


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
        inputs = digest([_sources_of(plan), [c.id for c in store.configs.current()], store.settings_stamp()])
        deeds = deeds_of(plan)
        earlier = self.conversation.noted("confirmed") if self.taken_over and not self._has_confirmed else None
        self._has_confirmed = True
        stamps = store.deployments.stamps(plan.deployment_names)
        if earlier and earlier[0] == inputs and deeds <= set(earlier[1]):
            revisions = store.revisions.of(plan.deployment)
            if (
                stamps == earlier[2]
                or not revisions
                or revisions[-1].task == self.taken_over
                or not plan.request.deploys
            ):
                return True
        if is_confirmed := self.ask("confirm", plan) is True:
            self.conversation.note("confirmed", [inputs, sorted(deeds), stamps])
        return is_confirmed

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
        conversation, key, pause = self.conversation, key or uuid4().hex, _POLL_SECONDS
        assert conversation is not None
        if conversation.answer(key) is None:
            conversation.expect(key)
            conversation.say(["question", key, kind, self.censor.encoded(question)])
        while (answer := conversation.answer(key)) is None:
            if self.cancelled.wait(pause):
                raise DirectorError(Code.TaskCancelled, "interrupted")
            if not conversation.is_attended():
                cause = "its operator has gone, and left a question unanswered"
                raise DirectorError(Code.TaskCancelled, cause, "run the same command again")
            pause = min(pause * 1.1, _SLOWEST_POLL_SECONDS)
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
    parts = [part for part in plan.root.walk() if part.source]
    return digest(
        [[str(each) for each in (*p.source.releases, *p.source.stemcells.values())] for p in parts if p.source]
    )
