"""Follows the log files of instances, by asking a shell on each VM what has been added to them."""

import base64
import os
import shlex
import subprocess
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, takewhile

from director.operations.vm_access.access import record_access, shell_on, targets, vm_access
from director.options import Operator
from director.workspace import Workspace
from planners.codes import Code
from planners.errors import DirectorError
from planners.globs import Glob

_PAUSE_SECONDS = 0.25
_ROUNDS_BETWEEN_LOOKUPS = 4
_MOST_BYTES_AT_ONCE = 2**20
_BYTES_FOR_EACH_OLD_LINE = 4096


@dataclass(frozen=True)
class LogLine:
    """One line of a log file on an instance."""

    instance: str
    file: str
    text: str


def follow(
    workspace: Workspace,
    operator: Operator,
    deployment: str,
    target: str | None,
    lines: int,
    agent: bool,
    only: Sequence[str],
) -> Generator[LogLine, None, None]:
    """Yields the last lines of each log and then every new one, also from files and VMs that appear later."""
    globs = [Glob(pattern + suffix) for pattern in only or ["*"] for suffix in ("", "/**")]
    folder = "bosh/log" if agent else "sys/log"
    followers: dict[str, _Follower] = {}

    def wanted(name: str) -> bool:
        return any(glob.matches(name) for glob in globs)

    with vm_access(workspace, deployment, "logs --follow") as access:
        if not (chosen := targets(workspace, deployment, target)):
            raise DirectorError(Code.InstanceVmMissing, f"{target or deployment} has no VM with logs", "start it")
        try:
            for round_number in takewhile(lambda _: not operator.cancelled.is_set(), count()):
                if round_number % _ROUNDS_BETWEEN_LOOKUPS == 0:
                    chosen = targets(workspace, deployment, target)
                    failures = []
                    for instance in (instance for instance in chosen if instance.vm_cid not in followers):
                        try:
                            shell = shell_on(access, deployment, instance, "exec sh")
                        except DirectorError as error:
                            failures.append(error)
                        else:
                            record_access(workspace, operator, "follow logs", deployment, instance)
                            followers[instance.vm_cid] = _Follower(instance.name, shell, folder, wanted, lines)
                    if failures and not (followers or round_number):
                        raise failures[0]
                for vm_cid, follower in list(followers.items()):
                    try:
                        yield from follower.new_lines()
                    except (EOFError, BrokenPipeError):  # Its VM is gone or off.
                        followers.pop(vm_cid).close()
                operator.cancelled.wait(_PAUSE_SECONDS)
        finally:
            for follower in followers.values():
                follower.close()


@dataclass
class _Position:
    """How far a file has been read."""

    offset: int = 0
    unfinished: bytes = b""


class _Follower:
    """A shell on one VM, and the position in each of its logs. The shell ends when its stdin is closed."""

    def __init__(self, instance: str, shell: list[str], folder: str, wanted: Callable[[str], bool], lines: int) -> None:
        self._instance = instance
        self._folder = f'"${{VCAP_ROOT:-/var/vcap}}/{folder}"'
        self._wanted = wanted
        self._old_lines = lines
        self._positions: dict[bytes, _Position] | None = None
        """The position in each log, by inode, so that a log that is rotated by renaming is not printed again."""
        self._shell = subprocess.Popen(
            shell, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
        )

    def new_lines(self) -> Iterator[LogLine]:
        known, self._positions = self._positions, {}
        listing = self._ask(r"find . -type f -printf '%i %s %P\0'").split(b"\0")[:-1]
        for inode, size, path in sorted((entry.split(b" ", 2) for entry in listing), key=lambda entry: entry[2]):
            name = os.fsdecode(path)
            if not self._wanted(name):
                continue
            position = self._positions[inode] = (known or {}).get(inode, _Position())
            if known is None:
                position.offset = max(0, int(size) - self._old_lines * _BYTES_FOR_EACH_OLD_LINE)
                is_cut = position.offset > 0
                lines = list(self._read(name, position, int(size)))[is_cut:]
                lines = lines[max(0, len(lines) - self._old_lines) :]
            else:
                if int(size) < position.offset:  # It has been emptied.
                    position.offset, position.unfinished = 0, b""
                lines = list(self._read(name, position, min(int(size), position.offset + 16 * _MOST_BYTES_AT_ONCE)))
            for line in lines:
                yield LogLine(self._instance, name, line.decode(errors="replace").removesuffix("\r"))

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self._shell.communicate()

    def _read(self, name: str, position: _Position, end: int) -> Iterator[bytes]:
        """Yields the whole lines between the position and `end`."""
        while position.offset < end:
            amount = min(end - position.offset, _MOST_BYTES_AT_ONCE)
            chunk = self._ask(f"tail -c +{position.offset + 1} {shlex.quote(f'./{name}')} | head -c {amount}")
            if not chunk:
                return
            position.offset += len(chunk)
            *lines, position.unfinished = (position.unfinished + chunk).split(b"\n")
            yield from lines
            if len(position.unfinished) >= _MOST_BYTES_AT_ONCE:
                yield position.unfinished
                position.unfinished = b""

    def _ask(self, command: str) -> bytes:
        """Returns the output of a command in the log folder."""
        assert self._shell.stdin is not None
        assert self._shell.stdout is not None
        self._shell.stdin.write(os.fsencode(f"cd {self._folder} && {command} | base64 -w 0; echo\n"))
        self._shell.stdin.flush()
        reply = self._shell.stdout.readline()
        if not reply.endswith(b"\n"):
            raise EOFError
        return base64.b64decode(reply)
