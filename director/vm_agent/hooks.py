"""The scripts in a job's `bin` folder: lifecycle hooks, drain and errands."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from glob import escape
from pathlib import Path
from typing import Any

from director.system.log_lines import without_repeats
from director.vm_agent.errors import RequestError
from director.vm_agent.layout import Layout, file_name
from director.vm_agent.programs import Command, Log, Programs
from director.vm_agent.specs import Spec, job_names, packages_of

_MOST_ERRAND_BYTES = 400_000
"""How much of an errand's stdout, and of its stderr, is returned. Both together fit in one message."""


class Hooks:
    """Runs the jobs' lifecycle scripts, drain scripts and errands."""

    def __init__(self, layout: Layout, programs: Programs) -> None:
        self._layout = layout
        self._programs = programs

    async def run_script(self, spec: Spec, name: str, variables: Mapping[str, str]) -> None:
        file_name(name, "script")
        await self._in_every_job(spec, name, lambda job: self._succeed(self._command(job, name, (), variables)))

    async def drain(self, kind: str, current: Spec, new: Spec | None) -> None:
        arguments = _drain_arguments(kind, current, new)
        await self._in_every_job(current, "drain", lambda job: self._drain_job(job, arguments, current, new))

    async def run_errand(self, spec: Spec, job: str | None) -> dict[str, Any]:
        jobs = job_names(spec)
        job = job or next(iter(jobs), None)
        if job is None or job not in jobs:
            raise RequestError(f"Could not find errand {job}")
        command = self._command(job, "run", (), {})
        status = await self._programs.run(command)
        return {
            "stdout": command.stdout.text(_MOST_ERRAND_BYTES),
            "stderr": command.stderr.text(_MOST_ERRAND_BYTES),
            "exit_code": status,
        }

    async def _drain_job(self, job: str, arguments: Sequence[str], current: Spec, new: Spec | None) -> None:
        """Runs one job's drain script and waits as long as it says. After a negative answer it runs it again."""
        while True:
            command = self._command(job, "drain", arguments, _drain_variables(current, new))
            await self._succeed(command)
            try:
                seconds = int(command.stdout.text(100))
            except ValueError:
                raise RequestError("it must print the seconds to wait, and nothing else") from None
            await asyncio.sleep(abs(seconds))
            if seconds >= 0:
                return
            arguments, new = ["job_check_status", "hash_unchanged"], None

    async def _in_every_job(self, spec: Spec, name: str, run: Callable[[str], Awaitable[None]]) -> None:
        jobs = [job for job in job_names(spec) if (self._layout.jobs / job / "bin" / name).exists()]
        outcomes = await asyncio.gather(*map(run, jobs), return_exceptions=True)
        if failures := {job: error for job, error in zip(jobs, outcomes, strict=True) if error}:
            summary = f"{len(failures)} of {len(jobs)} {name} scripts failed. Failed Jobs: {', '.join(failures)}."
            raise RequestError("\n".join([summary, *(f"{job}: {error}" for job, error in failures.items())]))

    def _command(self, job: str, name: str, arguments: Sequence[str], variables: Mapping[str, str]) -> Command:
        script = self._layout.jobs / job / "bin" / name
        return Command([script, *arguments], *self._programs.logs(job, name), variables)

    async def _succeed(self, command: Command) -> None:
        """Runs a script. If it fails, the error has what this run added to the logs that are named after it."""
        earlier = {path: Log.at(path) for path in self._logs_of(command)}
        if status := await self._programs.run(command):
            seen: set[str] = set()
            lines = without_repeats(command.stderr.tail().splitlines(), seen)
            for path in self._logs_of(command):
                if tail := without_repeats(earlier.get(path, Log(path, 0)).tail().splitlines(), seen):
                    lines += [f"  the end of {path.relative_to(self._layout.logs)}:", *(f"    {line}" for line in tail)]
            output = "\n".join(lines)
            raise RequestError(f"exit status {status}\n{output}".rstrip() + self._programs.advice_on(output))

    def _logs_of(self, command: Command) -> list[Path]:
        """A script's logs, with those of errors first. It may send its output to files such as `pre-start.err.log`."""
        pattern = f"{escape(Path(command.arguments[0]).name)}[._]*log"
        paths = [path for folder in (command.stderr.path.parent, self._layout.logs) for path in folder.glob(pattern)]
        return sorted((path for path in paths if path.is_file()), key=lambda path: ("err" not in path.name, path))


def _drain_arguments(kind: str, current: Spec, new: Spec | None) -> list[str]:
    if kind == "shutdown":
        return ["job_shutdown", "hash_unchanged"]
    if kind != "update" or new is None:
        raise RequestError("drain takes 'shutdown', or 'update' and the new spec")
    old_hash = current.get("configuration_hash")
    hash_change = "hash_unchanged" if old_hash == new.get("configuration_hash") else "hash_changed"
    installed = packages_of(current)
    changed = [
        name
        for name, blob in packages_of(new).items()
        if name not in installed or installed[name].digest != blob.digest
    ]
    return ["job_changed", hash_change if old_hash else "hash_new", *sorted(changed)]


def _drain_variables(current: Spec, new: Spec | None) -> dict[str, str]:
    return {
        name: json.dumps({"persistent_disk": spec.get("persistent_disk") or 0}, separators=(",", ":"))
        for name, spec in {"BOSH_JOB_STATE": current, "BOSH_JOB_NEXT_STATE": new}.items()
        if spec is not None
    }
