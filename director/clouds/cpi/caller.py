"""Makes one call to a CPI, and writes it to the task's CPI log."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from director.clouds.base import CpiError
from director.clouds.cpi import process
from director.clouds.cpi.calls import Calls, CpiCall, Record
from director.clouds.cpi.protocol import INVALID_RESPONSE, Request, read_response
from director.clouds.cpi.secrets import without_secrets
from director.clouds.cpi_configs import Cpi
from director.system.memory_files import memory_file
from models.files import private

_MOST_OUTPUT_BYTES = 64 * 1024 * 1024
_MOST_QUOTED = 300
_TIMER_SLACK_SECONDS = 1


class NotCalledError(CpiError):
    """The CPI was never asked, so it is certain that it has left nothing behind."""

    def __init__(self, message: str, fix: str | None) -> None:
        super().__init__("CpiError", message, ok_to_retry=True, fix=fix)


class Caller:
    """Runs a CPI executable for one call, and turns its output into a result or a `CpiError`, without secrets."""

    def __init__(self, calls: Calls, log_file: Path | None) -> None:
        self._calls = calls
        self._log_file = log_file

    async def call(self, cpi: Cpi, request: Request, call: CpiCall, redact: Callable[[str], str]) -> Any:
        def clean(text: str) -> str:
            return redact(without_secrets(text, request))

        began = time.monotonic()
        with self._calls.recording(request.id) as record, memory_file() as stderr:
            try:
                status = await _run(cpi, request, call, record, stderr)
            except asyncio.CancelledError:
                self._log(cpi, request, began, "no answer", clean(_read(stderr).decode(errors="replace")))
                raise
            output, said = _read(record.output), _read(stderr).decode(errors="replace")
            response = read_response(request.method, output)
            with suppress(OSError):  # The caller is about to get the same answer.
                self._calls.keep_replacement(call, response)
        if response is None:
            said = clean(f"{output.decode(errors='replace')}\n{said}").strip()
            self._log(cpi, request, began, f"no valid response, exit status {status}", said)
            last_words = f"; its last words: {said.splitlines()[-1][:_MOST_QUOTED]}" if said else ""
            raise CpiError(
                INVALID_RESPONSE,
                f"{cpi} ended with status {status} and no valid response{last_words}",
                fix="see that it is a CPI, and that it can run ('director task ID --cpi' has all that it wrote)",
            )
        error = response.error
        if self._log_file:  # Cleaning reads the deployment's secrets, which a scan of many would otherwise do for each.
            outcome = f"{error.type}: {clean(str(error))}" if error else "done"
            self._log(cpi, request, began, outcome, clean(f"{said.rstrip()}\n{response.log}"))
        if error:
            raise CpiError(error.type, f"{clean(str(error))} (request {request.id})", error.ok_to_retry)
        return response.result

    def _log(self, cpi: Cpi, request: Request, began: float, outcome: str, text: str) -> None:
        """Appends a call to the task's CPI log.

        A failure to write is ignored, since it must not cost the director the id of what the cloud has just made.
        """
        if self._log_file is None:
            return
        when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        heading = f"{when} [{request.id}] {request.method}{f' on {cpi.name}' if cpi.name else ''}"
        body = "".join(f"  {line}\n" for line in text.strip("\n").splitlines())
        with suppress(OSError), open(self._log_file, "a", encoding="utf-8", errors="replace", opener=private) as file:
            file.write(f"{heading}, {time.monotonic() - began:.2f} s: {outcome}\n{body}")


async def _run(cpi: Cpi, request: Request, call: CpiCall, record: Record, stderr: IO[bytes]) -> int:
    try:
        child = process.start(cpi.path, request.encode(), record.output, stderr)
    except OSError as error:
        raise NotCalledError(f"{cpi} cannot be run: {error.strerror}", "check its path, mode and #! line") from None

    def is_running() -> bool:
        return child.poll() is None

    with suppress(OSError):
        record.note(call, child.pid)
    record.outlives_the_run = True
    try:
        await process.wait(is_running)
    except asyncio.CancelledError:
        if time.time() >= call.deadline - _TIMER_SLACK_SECONDS:
            await process.end(child.pid, is_running)
        raise
    record.outlives_the_run = False
    return child.returncode


def _read(file: IO[bytes]) -> bytes:
    """Reads the end of a file without moving its position, which the CPI shares."""
    size = os.fstat(file.fileno()).st_size
    return os.pread(file.fileno(), min(size, _MOST_OUTPUT_BYTES), max(size - _MOST_OUTPUT_BYTES, 0))
