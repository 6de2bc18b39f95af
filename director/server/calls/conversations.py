"""The messages of a call that outlives its connection, and the client's answers.

They are kept encrypted in the state folder, so that any server can pass them on, and any worker can take the call over.
"""

import os
import re
import shutil
import time
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from director.server.authorization import Caller
from director.server.calls import bells
from director.server.calls.lines import line_of
from director.server.calls.requests import CallRequest
from director.workspace import Workspace
from models.files import atomic_write, private, write_private
from models.processes import is_alive, this_process
from planners.codes import Code
from planners.errors import DirectorError

UNATTENDED_SECONDS = 90.0
"""How long a question waits for a client that no longer says that it is there."""
_KEPT_SECONDS = 3600
_NAME = re.compile(r"[0-9a-f]{32}")


class Conversation:
    """The folder of one call."""

    def __init__(self, workspace: Workspace, name: str) -> None:
        self.name = _checked(name)
        self._workspace = workspace
        self._folder = workspace.path / "calls" / name

    @classmethod
    def begin(cls, workspace: Workspace, call: CallRequest) -> Self:
        """Stores a new call, and removes those that have ended and were never fetched."""
        conversation = cls(workspace, uuid4().hex)
        conversation._folder.parent.mkdir(mode=0o700, exist_ok=True)
        for other in (cls(workspace, path.name) for path in conversation._folder.parent.glob("?" * 32)):
            if other._age("attended") > _KEPT_SECONDS and other._age(".") > _KEPT_SECONDS and not other.goes_on():
                other.remove()
        conversation._folder.mkdir(mode=0o700)
        caller = call.caller
        conversation._put("user", caller.name)
        conversation._put("call", [call.name, call.text, caller.scopes, caller.has_token, caller.director_uuid])
        conversation.attend()
        conversation.take_up()
        return conversation

    @property
    def slot(self) -> str:
        """The name of the call's place in the queue, while it has a task."""
        return f"call {self.name}"

    def user(self) -> str | None:
        user: str | None = self._get("user")
        return user

    def call(self) -> CallRequest:
        if not (stored := self._get("call")):
            raise DirectorError(Code.OperationFailed, "the call of this task is gone", "run the same command again")
        name, text, scopes, has_token, director_uuid = stored
        return CallRequest(name, Caller(str(self.user()), frozenset(scopes), has_token, director_uuid), text)

    def take_up(self) -> None:
        """Makes this process the one that runs the call, and drops the half line that a dead one may have left."""
        write_private(self._folder / "runner", this_process())
        with open(self._folder / "messages", "a+b", opener=private) as file:
            file.seek(0)
            file.truncate(file.read().rfind(b"\n") + 1)

    def keep_alive(self) -> None:
        with suppress(OSError):
            os.utime(self._folder / "runner")

    def leave(self) -> None:
        (self._folder / "runner").unlink(missing_ok=True)

    def leave_with(self, last: list[Any]) -> None:
        """Says the call's last message, after which the client may have the folder removed."""
        with suppress(OSError):
            for file in self._folder.glob("file-*"):
                file.unlink()
            (self._folder / "ended").touch()
        self.say(last)
        self.leave()

    def has_ended(self) -> bool:
        return (self._folder / "ended").exists()

    def goes_on(self) -> bool:
        """Whether a live process runs the call, or a worker will."""
        return self._is_running() or self._workspace.store.work.holds(self.slot) or self._is_running()

    def say(self, message: list[Any]) -> None:
        line = b64encode(self._workspace.store.cipher.seal(line_of(message))) + b"\n"
        with suppress(FileNotFoundError), open(self._folder / "messages", "ab", opener=private) as file:
            file.write(line)
        bells.ring(self.name)

    def lines(self, offset: int) -> Iterator[tuple[str, int]]:
        """Yields the whole messages from a place in the file, as they are sent, each with the place of the next."""
        with suppress(FileNotFoundError), (self._folder / "messages").open("rb") as file:
            file.seek(offset)
            for line in file:
                if line.endswith(b"\n"):
                    offset += len(line)
                    yield self._workspace.store.cipher.open_plain(b64decode(line)), offset

    def has_more(self, offset: int) -> bool:
        with suppress(OSError):
            return (self._folder / "messages").stat().st_size > offset
        return False

    def expect(self, key: str) -> None:
        """Lets the client send the answer to a question, and a file with it."""
        (self._folder / f"asked-{key}").touch()

    def put_answer(self, key: str, answer: Any) -> None:
        self._put(f"answer-{self._expected(key)}", answer)
        bells.ring(key)

    def answer(self, key: str) -> Any:
        return self._get(f"answer-{key}")

    def file(self, key: str) -> Path:
        """Where the file is that came with an answer."""
        return self._folder / f"file-{self._expected(key)}"

    def note(self, name: str, value: Any) -> None:
        """Keeps something for the process that may take the call over."""
        self._put(f"note-{name}", value)

    def noted(self, name: str) -> Any:
        return self._get(f"note-{name}")

    def attend(self) -> None:
        (self._folder / "attended").touch()

    def is_attended(self) -> bool:
        return self._age("attended") < UNATTENDED_SECONDS

    def cancel(self) -> None:
        (self._folder / "cancelled").touch()

    def is_cancelled(self) -> bool:
        return (self._folder / "cancelled").exists()

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _expected(self, key: str) -> str:
        if not (self._folder / f"asked-{_checked(key)}").exists():
            raise DirectorError(Code.ResourceNotFound, "the call has asked no such question")
        return key

    def _is_running(self) -> bool:
        with suppress(OSError):
            runner = self._folder / "runner"
            return is_alive(runner.read_text(), runner.stat().st_mtime + self._workspace.options.lease)
        return False

    def _age(self, name: str) -> float:
        with suppress(OSError):
            return time.time() - (self._folder / name).stat().st_mtime
        return float("inf")

    def _put(self, name: str, value: Any) -> None:
        with atomic_write(self._folder / name) as file:
            file.write(self._workspace.store.cipher.seal(value))

    def _get(self, name: str) -> Any:
        try:
            return self._workspace.store.cipher.open_plain((self._folder / name).read_bytes())
        except FileNotFoundError:
            return None


def _checked(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise DirectorError(Code.ResourceNotFound, "there is no such call")
    return name
