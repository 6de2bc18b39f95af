"""A record of each CPI call while it runs, so that a later run can wait for one that has outlived its director."""

import fcntl
import json
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import IO, Self

from director.clouds.base import NO_ANSWER
from director.clouds.cpi import process
from director.clouds.cpi.protocol import Response, read_response
from director.system import files
from director.vm_agent.processes import Process
from director.workspace import Workspace

_MAKES = {"create_vm": "VM", "create_disk": "disk", "create_stemcell": "stemcell", "snapshot_disk": "snapshot"}


@dataclass(frozen=True)
class CpiCall:
    """What is recorded of a CPI call: its method, its deadline and its process."""

    method: str
    deployment: str | None
    agent_id: str | None
    """The agent id of the VM that the call creates, if it creates one."""
    deadline: float
    host: str = ""
    pid: int = 0
    started: int = 0
    disk: Sequence[str] = ()
    """The stored id and the cloud id of the disk that an `update_disk` may replace."""

    def is_running(self) -> bool:
        return self.host == platform.node() and Process(self.pid, self.started).is_alive()


@dataclass
class Record:
    """The files of one running call. The record's file is locked for as long as a director waits for the call."""

    file: IO[str]
    output: IO[bytes]
    outlives_the_run: bool = False

    def note(self, call: CpiCall, pid: int) -> None:
        running = Process.at(pid)
        call = replace(call, host=platform.node(), pid=pid, started=running.started if running else 0)
        json.dump(asdict(call), self.file)
        self.file.flush()


class Calls:
    """The folder of call records, from which a later run learns what the calls of an interrupted run have made."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        return cls(workspace.path / "cpi-calls")

    @contextmanager
    def recording(self, request_id: str) -> Iterator[Record]:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        path = self._folder / f"{request_id}.json"
        with path.open("x") as file, path.with_suffix(".out").open("x+b") as output:
            fcntl.flock(file, fcntl.LOCK_EX)
            record = Record(file, output)
            try:
                yield record
            finally:
                if not record.outlives_the_run:
                    _remove(path)

    async def settle(self, deployment: str | None, say: Callable[[str], None]) -> None:
        """Wait for the deployment's abandoned calls, lest they undo this run's, and say what they have made."""
        for path, call in list(self._abandoned()):
            if call.deployment != deployment:
                continue
            if call.is_running():
                say(
                    f"waiting for the {call.method} of an interrupted run, which is still running as process {call.pid}"
                )
                await process.wait(call.is_running, call.deadline)
                await process.end(call.pid, call.is_running)
            self.keep_replacement(call, _response_to(call, path))
            made = _made_by(call, path)
            if made is not None and call.agent_id:
                files.write_json(self._found_file(call.agent_id), made or None)
            if made and call.agent_id:
                say(f"an interrupted run made the VM {made}, with agent id {call.agent_id}; it counts as a leftover")
            elif made:
                say(f"an interrupted run made the {_MAKES[call.method]} {made} in vain; delete it in the cloud")
            _remove(path)

    def awaited(self) -> set[str]:
        """The deployments that have an abandoned call still running."""
        return {call.deployment for _, call in self._abandoned() if call.deployment and call.is_running()}

    def late_answers(self) -> dict[str, str | None]:
        """Maps the agent id of each abandoned `create_vm` to the VM that it made, or to None if it surely made none.

        It changes no file.
        """
        unsettled = {call.agent_id: _made_by(call, path) for path, call in self._abandoned() if call.agent_id}
        answers = {agent_id: made or None for agent_id, made in unsettled.items() if made is not None}
        for path in self._folder.glob("*.vm"):
            with suppress(FileNotFoundError):
                answers[path.stem] = json.loads(path.read_text())
        return answers

    def keep_replacement(self, call: CpiCall, response: Response | None) -> None:
        """Keeps the answer of an `update_disk` that has replaced its disk, which must outlive the call's record."""
        if cid := _replacement(call, response):
            files.write_json(self._folder / f"{call.disk[0]}.disk", [call.disk[1], cid])

    def replaced_disks(self) -> dict[str, tuple[str, str]]:
        """Returns the old and the new cloud id of each disk that `update_disk` has replaced, by its stored id."""
        replaced = {}
        for path in self._folder.glob("*.disk"):
            with suppress(FileNotFoundError):
                old, new = json.loads(path.read_text())
                replaced[path.stem] = old, new
        for path, call in self._abandoned():
            if cid := _replacement(call, _response_to(call, path)):
                replaced[call.disk[0]] = call.disk[1], cid
        return replaced

    def forget_replacement(self, disk_id: str) -> None:
        (self._folder / f"{disk_id}.disk").unlink(missing_ok=True)

    def vm_of(self, agent_id: str) -> str | None:
        """The VM that an abandoned call is known to have made."""
        path = self._found_file(agent_id)
        return json.loads(path.read_text()) if path.exists() else None

    def forget(self, agent_id: str) -> None:
        self._found_file(agent_id).unlink(missing_ok=True)

    def _found_file(self, agent_id: str) -> Path:
        return self._folder / f"{agent_id}.vm"

    def _abandoned(self) -> Iterator[tuple[Path, CpiCall]]:
        """Yields the calls that no director is waiting for.

        Another machine's call cannot be watched, so it counts only once it has answered.
        """
        for path in sorted(self._folder.glob("*.json")):
            with suppress(BlockingIOError, FileNotFoundError, ValueError), path.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                call = CpiCall(**json.load(file))
                if call.host == platform.node() or _response_to(call, path):
                    yield path, call


def _response_to(call: CpiCall, path: Path) -> Response | None:
    with suppress(FileNotFoundError):
        return read_response(call.method, path.with_suffix(".out").read_bytes())
    return None


def _replacement(call: CpiCall, response: Response | None) -> str | None:
    """Returns the cloud id of the disk that a call has put in place of the one that it was given, if it has."""
    if not (call.disk and response and response.result) or str(response.result) == call.disk[1]:
        return None
    return str(response.result)


def _made_by(call: CpiCall, path: Path) -> str | None:
    """Returns the cloud id that a call made: "" if the CPI answered that it failed, and None if unknown."""
    response = _response_to(call, path)
    if response is None or call.method not in _MAKES:
        return None
    if response.error:
        return None if response.error.type in NO_ANSWER else ""
    return str(response.result[0] if call.method == "create_vm" else response.result)


def _remove(path: Path) -> None:
    path.with_suffix(".out").unlink(missing_ok=True)
    path.unlink(missing_ok=True)
