"""Reads the entries of monit files that start something. Whatever else they hold is passed over."""

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import NamedTuple

from director.vm_agent.errors import RequestError
from director.vm_agent.layout import ROOT_VARIABLE, STANDARD_ROOT, file_name

_DEFAULT_TIMEOUT = 30
_QUOTED = r""""(?:\\.|[^"\\])*"|'[^']*'"""
_TOKEN = re.compile(rf"\#[^\n]*|{_QUOTED}|,|[^\s,=]+", re.DOTALL)
_ROOT = re.compile(rf"(?<![\w./]){STANDARD_ROOT}(?![\w.-])")
_FILLERS = {"with", "and", "as", "on", "program", "is", "using", "use"}
_PATH_KINDS = {"file", "directory", "fifo"}
_CHECK_KINDS = {"process", *_PATH_KINDS, "filesystem", "device", "host", "system", "network"}


@dataclass(frozen=True)
class Program:
    arguments: tuple[str, ...]
    timeout: int = _DEFAULT_TIMEOUT
    user: str | None = None
    group: str | None = None


@dataclass(frozen=True)
class Check:
    """One `check` entry of a monit file."""

    name: str
    job: str
    pidfile: Path | None = None
    matching: str | None = None
    start: Program | None = None
    stop: Program | None = None
    depends_on: tuple[str, ...] = ()
    kind: str = "process"
    path: Path | None = None
    """What a check of a file, directory or fifo expects to exist."""


class _Token(NamedTuple):
    text: str
    keyword: str
    """The text in lower case, or "" for a quoted string."""


class _Tokens:
    """The tokens of a monit file, which the parser takes one by one and can look ahead in."""

    def __init__(self, text: str) -> None:
        self._pending = list(_tokenize(text))[::-1]

    def __bool__(self) -> bool:
        return bool(self._pending)

    def peek(self, ahead: int = 0) -> _Token:
        return self._pending[-1 - ahead] if ahead < len(self._pending) else _Token("", "end")

    def take(self) -> _Token:
        return self._pending.pop() if self._pending else self.peek()

    def accept(self, *keywords: str) -> bool:
        return self.peek().keyword in keywords and bool(self.take())


def read_checks(jobs: Path, names: Iterable[str], root: Path) -> list[Check]:
    """Reads the checks in the named jobs' monit files, and sorts each after those that it depends on."""
    checks: dict[str, Check] = {}
    for job in names:
        for path in filter(Path.is_file, [jobs / job / "monit", *sorted((jobs / job).glob("*.monit"))]):
            try:
                for check in parse(path.read_text("utf-8", "replace"), job, root):
                    if checks.setdefault(check.name, check) is not check:
                        raise RequestError(f"another process is already called {check.name!r}")
            except (RequestError, ValueError, re.error) as error:
                raise RequestError(f"{job}/{path.name}: {error}") from None
    return _in_order(checks)


def parse(text: str, job: str, root: Path) -> list[Check]:
    tokens = _Tokens(text)
    checks = []
    while tokens:
        if tokens.take().keyword == "check" and tokens.peek().keyword in _CHECK_KINDS:
            kind = tokens.take().keyword
            check = Check(tokens.take().text, job, kind=kind)
            while tokens and not _begins_check(tokens):
                check = _with_statement(check, tokens, root)
            if kind == "process" or check.start:
                file_name(check.name, kind)
                if kind == "process" and not (check.pidfile or check.matching):
                    raise RequestError(f"the process {check.name!r} needs a pidfile")
                checks.append(check)
    return checks


def _tokenize(text: str) -> Iterator[_Token]:
    for word in _TOKEN.findall(text):
        if len(word) > 1 and word[0] in "\"'" and word[0] == word[-1]:
            yield _Token(word[1:-1], "")
        elif word[0] != "#" and word.lower() not in _FILLERS:
            yield _Token(word, word.lower())


def _begins_check(tokens: _Tokens) -> bool:
    """Whether the next tokens begin a new `check` entry.

    `program` is dropped as a filler word, so `check program NAME path ...` is recognised by its `path`.
    """
    return tokens.peek().keyword == "check" and (
        tokens.peek(1).keyword in _CHECK_KINDS or tokens.peek(2).keyword == "path"
    )


def _with_statement(check: Check, tokens: _Tokens, root: Path) -> Check:
    match tokens.take().keyword:
        case "pidfile":
            return replace(check, pidfile=root / _rooted(tokens.take().text, str(root)))
        case "path" if check.kind in _PATH_KINDS and not check.path:
            return replace(check, path=root / _rooted(tokens.take().text, str(root)))
        case "matching":
            return replace(check, matching=re.compile(_rooted(tokens.take().text, re.escape(str(root)))).pattern)
        case "start" if not tokens.peek().keyword:
            return replace(check, start=_program(tokens, root))
        case "stop" if not tokens.peek().keyword:
            return replace(check, stop=_program(tokens, root))
        case "depends" | "depend":
            names = [tokens.take().text]
            while tokens.accept(","):
                names.append(tokens.take().text)
            return replace(check, depends_on=(*check.depends_on, *names))
        case "group":
            tokens.take()
    return check


def _program(tokens: _Tokens, root: Path) -> Program:
    words = shlex.split(tokens.take().text.replace('\\"', '"'))
    if not words:
        raise RequestError("a start or stop program is empty")
    arguments = tuple(
        _rooted_script(word) if _is_shell_script(words, index) else _rooted(word, str(root))
        for index, word in enumerate(words)
    )
    options = {}
    while tokens.peek().keyword in ("uid", "gid", "timeout"):
        option = tokens.take().keyword
        options[option] = tokens.take().text
        tokens.accept("second", "seconds")
    return Program(arguments, int(options.get("timeout", _DEFAULT_TIMEOUT)), options.get("uid"), options.get("gid"))


def _is_shell_script(words: list[str], index: int) -> bool:
    return (
        index >= 2
        and bool(re.fullmatch(r"-[a-z]*c", words[index - 1]))
        and any(word.endswith("sh") for word in words[: index - 1])
    )


def _rooted(text: str, root: str) -> str:
    return _ROOT.sub(lambda _: root, text)


def _rooted_script(script: str) -> str:
    """Replaces `/var/vcap` in a shell script with a variable, quoted so that its value stays one word."""
    variable = f"${{{ROOT_VARIABLE}}}"
    within = {'"': variable, "'": f"'\"{variable}\"'"}
    parts = re.split(f"({_QUOTED})", script)
    return "".join(_rooted(part, within.get(part[:1], f'"{variable}"')) for part in parts)


def _in_order(checks: dict[str, Check]) -> list[Check]:
    needs = {name: tuple(filter(checks.__contains__, check.depends_on)) for name, check in checks.items()}
    try:
        return [replace(checks[name], depends_on=needs[name]) for name in TopologicalSorter(needs).static_order()]
    except CycleError as error:
        raise RequestError(f"these processes depend on each other: {' -> '.join(error.args[1])}") from None
