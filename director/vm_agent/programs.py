"""Starting a release's programs: their environment, their logs, and ending all that they leave behind."""

import asyncio
import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from director.system import files
from director.vm_agent import processes
from director.vm_agent.errors import RequestError
from director.vm_agent.layout import ROOT_VARIABLE, STANDARD_ROOT
from director.vm_agent.platform import Platform
from director.vm_agent.processes import RUN_MARK, VM_MARK, Process
from director.vm_agent.waiting import in_thread, until

_GRACE_SECONDS = 3
_LOGGER_SECONDS = 2


@dataclass(frozen=True)
class Log:
    """The part of a log file that one run appends."""

    path: Path
    start: int

    @classmethod
    def at(cls, path: Path) -> Self:
        path.parent.mkdir(parents=True, exist_ok=True)
        return cls(path, path.stat().st_size if path.exists() else 0)

    def text(self, most_bytes: int) -> str:
        return files.read_end(self.path, self.start, most_bytes)

    def tail(self) -> str:
        return files.tail(self.path, self.start)

    def note(self, line: str) -> None:
        with self.path.open("a", errors="replace") as file:
            file.write(f"agent: {line}\n")


@dataclass(frozen=True)
class Command:
    arguments: Sequence[str | Path]
    stdout: Log
    stderr: Log
    variables: Mapping[str, str] | None = None
    folder: Path | None = None
    user: str | None = None
    group: str | None = None
    by_monit: bool = False


class Programs:
    """Starts a release's programs, each under a *run* name by which it and its descendants can be found and ended."""

    def __init__(self, platform: Platform) -> None:
        self._platform = platform
        self._layout = layout = platform.layout
        self._vm = os.environ[VM_MARK]
        self._unfinished = layout.bosh / "unfinished"
        self._bin = layout.bosh / "bin"

    async def recover(self) -> None:
        """Set up, and end the scripts that an earlier agent was still waiting for."""
        self._unfinished.mkdir(exist_ok=True)
        for record in self._unfinished.iterdir():
            await self.kill(record.name)
            record.unlink()

    def logs(self, job: str, name: str) -> tuple[Log, Log]:
        folder = self._layout.logs / job
        return Log.at(folder / f"{name}.stdout.log"), Log.at(folder / f"{name}.stderr.log")

    def start(self, run: str, command: Command) -> subprocess.Popen[bytes]:
        with command.stdout.path.open("ab") as stdout, command.stderr.path.open("ab") as stderr:
            try:
                child = subprocess.Popen(
                    self._platform.command_line(command.arguments),
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=command.folder or self._layout.root,
                    env=self._environment(run, command),
                    start_new_session=True,
                    **self._platform.identity(command.user, command.group),
                )
            except OSError as error:
                hint = " (check its #! line)" if Path(command.arguments[0]).is_file() else ""
                raise RequestError(f"cannot run {command.arguments[0]}: {error.strerror}{hint}") from None
        # Until it is collected a dead process keeps its pid, and stop and drain scripts wait for that to go.
        threading.Thread(target=child.wait, daemon=True).start()
        return child

    def advice_on(self, output: str) -> str:
        """A line to add to the output of a failed program, if it shows that a /var/vcap was missed."""
        if self._layout.root == Path(STANDARD_ROOT) or STANDARD_ROOT not in output:
            return ""
        return (
            f"\nThis VM has no {STANDARD_ROOT}: install a working bubblewrap (bwrap) and recreate it, "
            f"or use ${ROOT_VARIABLE} in the release."
        )

    async def run(self, command: Command, *, keep_daemons: bool = True) -> int:
        """Runs a program to its end and returns its exit status, which is 128 + N after signal N."""
        run = os.urandom(8).hex()
        record = self._unfinished / run
        record.touch()
        try:
            child = self.start(run, command)
            await until(lambda: child.poll() is not None)
            if child.returncode:  # What says why may still be in a pipe to `tee` or the like.
                loggers = await in_thread(self._reading_pipes, run)
                await until(lambda: not any(logger.is_alive() for logger in loggers), _LOGGER_SECONDS)
        except asyncio.CancelledError:
            await self.terminate(run, Process.at(child.pid))
            raise
        else:
            if not keep_daemons:
                await self.kill(run)
        finally:
            record.unlink()
        return child.returncode if child.returncode >= 0 else 128 - child.returncode

    async def terminate(self, run: str, main: Process | None = None) -> None:
        """Ask a run's processes to end, and kill those that will not."""
        found = await in_thread(processes.find, RUN_MARK, self._mark(run), [main] if main else [])
        if found:
            for process in found:
                process.signal(signal.SIGTERM)
            await until(lambda: not any(process.is_alive() for process in found), _GRACE_SECONDS)
            await self.kill(run, found)

    async def kill(self, run: str, also: Sequence[Process] = ()) -> None:
        await in_thread(processes.kill_all, RUN_MARK, self._mark(run), also)

    def on_this_vm(self, pid: int) -> Process | None:
        """The process with that pid, unless it is the agent's own or none of this VM's."""
        process = None if pid in (os.getpid(), os.getppid()) else Process.at(pid)
        return process if process and process.is_under(VM_MARK, self._vm) else None

    def all_on_this_vm(self) -> list[Process]:
        return [process for process in processes.find(VM_MARK, self._vm) if process.pid != os.getppid()]

    def _reading_pipes(self, run: str) -> list[Process]:
        """The processes of a run whose standard input is a pipe."""
        found = []
        for process in processes.find(RUN_MARK, self._mark(run)):
            with suppress(OSError):
                if Path(f"/proc/{process.pid}/fd/0").is_fifo():
                    found.append(process)
        return found

    def _mark(self, run: str) -> str:
        return f"{self._vm}/{run}"

    def _environment(self, run: str, command: Command) -> dict[str, str]:
        withheld = self._platform.withheld_by_monit if command.by_monit else ()
        return {
            **{name: value for name, value in os.environ.items() if name not in withheld},
            "PATH": f"{self._bin}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            "TMPDIR": str(self._layout.tmp),
            ROOT_VARIABLE: str(self._layout.root),
            **self._platform.variables,
            **(command.variables or {}),
            RUN_MARK: self._mark(run),
        }
