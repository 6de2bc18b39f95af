"""Renders ERB templates in one Ruby process. `ruby/server.rb` describes the protocol."""

import json
import os
import re
import shutil
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, cast

from director.templates.engine import Failure, FailureKind, Outcome, Template
from director.templates.failures import describe_job
from planners.codes import Code
from planners.domain.rendering import RenderRequest
from planners.errors import DirectorError

LONGEST_SILENCE_SECONDS = 60.0

_SERVER = Path(__file__).parent / "ruby" / "server.rb"


class ErbEngine:
    """The template engine for ERB. It starts Ruby on first use, and again after a request that did not finish."""

    def __init__(self) -> None:
        self._ruby: _RubyProcess | None = None

    def __call__(self, templates: Sequence[Template], request: RenderRequest) -> list[Outcome]:
        ruby = self._ruby or _RubyProcess(_find_ruby(request))
        self._ruby = None
        try:
            outcomes = _exchange(ruby, templates, request)
        except (EOFError, BrokenPipeError):
            raise _lost(ruby, request) from None
        except BaseException:
            ruby.stop()
            raise
        self._ruby = ruby
        return outcomes

    def start(self) -> None:
        """Starts Ruby ahead of the first request, which reports any failure to do so."""
        if not self._ruby and (program := shutil.which("ruby")):
            with suppress(DirectorError):
                self._ruby = _RubyProcess(program)

    def close(self) -> None:
        if self._ruby:
            self._ruby.stop()
            self._ruby = None


class _RubyProcess:
    """A running `server.rb`, which is killed if it stays silent for too long."""

    def __init__(self, program: str) -> None:
        self.timed_out = False
        lifeline, held = os.pipe()
        self._lifeline = os.fdopen(held, "wb")
        """Ruby is killed when this closes, as it does when the director dies."""
        try:
            self._process = subprocess.Popen(
                [program, "--disable-gems", "--disable=rubyopt", "-W0", "-E", "UTF-8", _SERVER, str(lifeline)],
                pass_fds=[lifeline],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                process_group=0,  # Ctrl-C is for the director to handle, and a kill must reach what templates started.
            )
        except OSError as error:
            self._lifeline.close()
            raise DirectorError(Code.MissingProgram, f"cannot run {program}: {error.strerror}", "repair Ruby") from None
        finally:
            os.close(lifeline)
        self._input, self._output = cast("IO[bytes]", self._process.stdin), cast("IO[bytes]", self._process.stdout)

    def send(self, message: Mapping[str, Any]) -> None:
        line = json.dumps(message, ensure_ascii=False, separators=(",", ":"), default=dict) + "\n"
        with self._time_limit():
            self._input.write(line.encode(errors="surrogateescape"))
            self._input.flush()

    def receive(self) -> tuple[dict[str, Any], list[str]]:
        with self._time_limit():
            line = self._output.readline()
            if not line.endswith(b"\n"):
                raise EOFError
            header = json.loads(line)
            texts = [self._output.read(size) for size in header["sizes"]]
        if list(map(len, texts)) != header["sizes"]:
            raise EOFError
        return header, [text.decode(errors="surrogateescape") for text in texts]

    def stop(self) -> str:
        """Kill Ruby, and return what it wrote to stderr while starting. The server shuts stderr before any template."""
        self._kill()
        self._lifeline.close()
        return self._process.communicate()[1].decode(errors="replace").strip()

    @contextmanager
    def _time_limit(self) -> Iterator[None]:
        timer = threading.Timer(LONGEST_SILENCE_SECONDS, self._time_out)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _time_out(self) -> None:
        self.timed_out = True
        self._kill()

    def _kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)


def installed_ruby() -> str | None:
    """The version of the `ruby` on PATH, or None if there is none that runs."""
    try:
        printed = subprocess.check_output(
            ["ruby", "--version"], stderr=subprocess.DEVNULL, timeout=LONGEST_SILENCE_SECONDS
        )
    except (OSError, subprocess.SubprocessError):
        return None
    version = re.search(rb"\d+\.\d+\.\d+", printed)
    return version[0].decode() if version else None


def _find_ruby(request: RenderRequest) -> str:
    program = shutil.which("ruby")
    if program is None:
        cause = f"{describe_job(request)} has ERB templates, which need Ruby, and there is no `ruby` on PATH"
        fix = "install Ruby (`apt install ruby`, `dnf install ruby` or `brew install ruby`)"
        raise DirectorError(Code.MissingProgram, cause, fix, request.at)
    return program


def _exchange(ruby: _RubyProcess, templates: Sequence[Template], request: RenderRequest) -> list[Outcome]:
    sources = [template.text for template in templates]
    ruby.send({"templates": sources, "shared": request.shared, "instances": list(request.instances)})
    texts: list[str] = []
    rows: list[list[int]] = []
    while True:
        header, new_texts = ruby.receive()
        texts += new_texts
        rows += header["rows"]
        if "failures" in header:
            return [
                _failure(texts, *failure) if failure else [texts[row[column]] for row in rows]
                for column, failure in enumerate(header["failures"])
            ]


def _failure(texts: list[str], kind: FailureKind, line: int | None, details: list[int]) -> Failure:
    return Failure(kind, line, tuple(texts[number] for number in details))


def _lost(ruby: _RubyProcess, request: RenderRequest) -> DirectorError:
    complaint = ruby.stop()
    subject = f"the templates of {describe_job(request)}"
    if ruby.timed_out:
        cause = f"Ruby was stopped after {LONGEST_SILENCE_SECONDS:g} seconds on one instance of {subject}"
        fix = "look in them for an endless loop, or a call that waits"
    elif complaint:
        cause, fix = f"Ruby failed to start for {subject}: {complaint.splitlines()[0]}", "repair or upgrade Ruby"
    else:
        cause, fix = f"Ruby died while rendering {subject}", "look in them for `exit!`, or for a use of much memory"
    return DirectorError(Code.DirectorError, cause, fix, request.at)
