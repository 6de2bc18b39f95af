"""Runs a VM's shell in the foreground, without handing it the operator's terminal.

A process that holds a terminal can read what is typed there later, and on many kernels type into it. So the shell gets
a terminal of its own, or pipes, and this process copies between them.
"""

import fcntl
import os
import select
import signal
import subprocess
import termios
import tty
from collections.abc import Callable
from contextlib import ExitStack, suppress

_STDIN, _STDOUT, _STDERR = 0, 1, 2
_FORWARDED = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_CHUNK_BYTES = 65536
_POLL_SECONDS = 0.05
_MOST_CHUNKS_AFTER_EXIT = 32


def run_in_foreground(command: list[str]) -> int:
    """Runs the command line and returns its exit status, which is 128 + N after signal N."""
    with ExitStack() as stack:
        if os.isatty(_STDIN) and os.isatty(_STDOUT):
            child = _run_on_terminal(command, stack)
        else:
            child = _run_on_pipes(command, stack)
        status = child.wait()
    return status if status >= 0 else 128 - status


def _run_on_terminal(command: list[str], stack: ExitStack) -> subprocess.Popen[bytes]:
    ours, theirs = os.openpty()
    stack.callback(os.close, ours)
    stack.callback(os.close, theirs)
    modes = termios.tcgetattr(_STDIN)
    termios.tcsetattr(theirs, termios.TCSANOW, modes)

    def copy_size(_signal: int) -> None:
        termios.tcsetwinsize(ours, termios.tcgetwinsize(_STDIN))

    copy_size(signal.SIGWINCH)
    _handle(signal.SIGWINCH, copy_size, stack)
    child = subprocess.Popen(
        command,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs if os.isatty(_STDERR) else None,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(_STDIN, termios.TIOCSCTTY, 0),
    )
    for number in _FORWARDED:
        _handle(number, lambda _: child.send_signal(signal.SIGHUP), stack)
    stack.enter_context(suppress(termios.error))  # The operator's terminal may have been closed by then.
    stack.callback(termios.tcsetattr, _STDIN, termios.TCSADRAIN, modes)
    tty.setraw(_STDIN, termios.TCSANOW)
    _relay(child, ours, {ours: _STDOUT}, lambda: child.send_signal(signal.SIGHUP))
    return child


def _run_on_pipes(command: list[str], stack: ExitStack) -> subprocess.Popen[bytes]:
    """Runs the command with a pipe in place of each stream that is a terminal. The others are passed on."""
    stdin, stdout, stderr = (subprocess.PIPE if os.isatty(stream) else None for stream in (_STDIN, _STDOUT, _STDERR))
    child = stack.enter_context(
        subprocess.Popen(command, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True)
    )

    def forward(number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, number)

    for number in _FORWARDED:
        _handle(number, forward, stack)
    outputs = {pipe.fileno(): stream for pipe, stream in ((child.stdout, _STDOUT), (child.stderr, _STDERR)) if pipe}
    if child.stdin:
        _relay(child, child.stdin.fileno(), outputs, child.stdin.close)
    elif outputs:
        _relay(child, None, outputs, lambda: None)
    return child


def _relay(
    child: subprocess.Popen[bytes], keyboard: int | None, outputs: dict[int, int], end_input: Callable[[], None]
) -> None:
    """Copies stdin to `keyboard`, and each of `outputs` to its stream, until the child has ended."""
    typed = b""
    if keyboard is not None:
        os.set_blocking(keyboard, False)
    while child.poll() is None:
        sources = [*outputs, *([_STDIN] if keyboard is not None and not typed and _may_read_keyboard() else [])]
        sinks = [keyboard] if keyboard is not None and typed else []
        readable, writable, _ = select.select(sources, sinks, [], _POLL_SECONDS)
        for sink in writable:
            try:
                typed = typed[os.write(sink, typed) :]
            except BlockingIOError:
                pass
            except BrokenPipeError:
                keyboard = None
        for source in readable:
            if source != _STDIN:
                _copy_output(source, outputs)
            elif not (typed := _read(_STDIN)):
                keyboard = None
                end_input()
    for _ in range(_MOST_CHUNKS_AFTER_EXIT):  # A daemon that it left behind may never stop writing.
        for source in select.select(list(outputs), [], [], 0)[0]:
            _copy_output(source, outputs)


def _may_read_keyboard() -> bool:
    """Whether stdin may be read. A background job may not, since reading the terminal would stop it."""
    try:
        return os.tcgetpgrp(_STDIN) == os.getpgrp()
    except OSError:
        return True


def _copy_output(source: int, outputs: dict[int, int]) -> None:
    if chunk := _read(source):
        with open(outputs[source], "wb", closefd=False) as stream:
            stream.write(chunk)
    else:
        del outputs[source]


def _read(source: int) -> bytes:
    try:
        return os.read(source, _CHUNK_BYTES)
    except OSError:  # That is how a terminal ends.
        return b""


def _handle(number: int, handler: Callable[[int], None], stack: ExitStack) -> None:
    stack.callback(signal.signal, number, signal.signal(number, lambda received, _: handler(received)))
