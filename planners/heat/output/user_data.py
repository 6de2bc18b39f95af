"""Turns a server's user data into the scripts that cloud-init would have run, in their order."""

import email
from collections.abc import Iterator
from typing import Any

from planners.documents import load
from planners.errors import DirectorError
from planners.heat.hot.problems import invalid, no_counterpart
from planners.heat.hot.symbols import AbsentValue, Symbol, SymbolTokens, Variable, joined, mapped, parts_of, unnamed
from planners.heat.hot.templates import unquoted_scalar
from planners.heat.hot.text_functions import as_text
from planners.heat.output.cloud_init import Line, SetupCommands, merge, word
from planners.heat.resources.base import Reference
from planners.heat.resources.servers import Server
from planners.heat.resources.values import Nothing, UserDataConfig

_STARTS = {
    "#!": "x-shellscript",
    "#cloud-config-": "cloud-config-archive",
    "#cloud-config": "cloud-config",
    "#cloud-boothook": "cloud-boothook",
    "#include": "x-include-url",
    "#part-handler": "part-handler",
    "#upstart-job": "upstart-job",
    "#ps1": "PowerShell",
    "rem cmd": "Windows batch",
    "## template:": "jinja2",
    "content-type:": "multipart",
    "mime-version:": "multipart",
}
_MOST_PARTS = 1000


def job_files(server: Server, job: str) -> dict[str, Line]:
    """The files of a server's job by their destination. Those in `bin` are to run, in the order of their names."""
    setup = SetupCommands(f"/var/vcap/jobs/{job}")
    hooks: list[Line] = []
    scripts: list[Line] = []
    config: dict[str, Any] = {}
    for number, (kind, content) in enumerate(_parts(None, server.user_data)):
        if number >= _MOST_PARTS:
            raise invalid(f"its user data has over {_MOST_PARTS:,} parts")
        if kind == "cloud-config":
            merge(config, _cloud_config(content))
        elif kind in ("x-shellscript", "cloud-boothook"):
            (scripts if kind == "x-shellscript" else hooks).append(_script(content))
        elif kind == "plain":
            setup.files[f"config/user-data{f'-{number + 1}' * bool(number)}"] = content
            server.warn("user data without '#!' is kept in its job's config, and as in Heat is not run", "user_data")
        else:
            raise no_counterpart(f"user data of the kind {kind}", "make it a shell script")
    for path, content in server.files.items():
        setup.write(path, content)
    if server.admin_pass is not None:
        setup.lines.append(joined(["printf 'root:%s\\n' ", word(server.admin_pass), " | chpasswd"]))
    last = setup.apply(config)
    scripts = [*hooks, *_shell(setup.lines), *scripts, *_shell(last)]
    width = len(str(len(scripts)))
    names = [f"bin/user-data-{number:0{width}}" for number in range(1, len(scripts) + 1)]
    return dict(zip(names if len(scripts) != 1 else ["bin/user-data"], scripts, strict=True)) | setup.files


def _parts(subtype: str | None, content: Any) -> Iterator[tuple[str, Any]]:
    """The kind and the content of each part. As in cloud-init, the first line of plain text says what it is."""
    bare = unnamed(content)
    if isinstance(bare, Reference) and isinstance(bare.target, UserDataConfig):
        for inner_subtype, inner in bare.target.contents:
            yield from _parts(inner_subtype or subtype, inner)
    elif (
        (isinstance(bare, Reference) and isinstance(bare.target, Nothing)) or isinstance(bare, AbsentValue) or not bare
    ):
        return
    elif isinstance(bare, Variable) and subtype is None:
        yield "x-shellscript", content
    elif subtype == "cloud-config" and isinstance(content, dict):
        yield subtype, content
    else:
        start = str(parts_of(unnamed(content := as_text(content)))[0]).lstrip().lower()
        found = next((kind for prefix, kind in _STARTS.items() if start.startswith(prefix)), None)
        if found == "multipart":
            yield from _mime_parts(content)
        else:
            yield found or subtype or "plain", content


def _mime_parts(content: Line) -> Iterator[tuple[str, Any]]:
    tokens = SymbolTokens(content)
    for part in email.message_from_bytes(tokens.encode(content).lstrip().encode()).walk():
        if isinstance(payload := part.get_payload(decode=True), bytes):
            try:
                text = payload.decode(part.get_content_charset("utf-8").replace("us-ascii", "utf-8"))
            except (UnicodeError, LookupError):
                raise no_counterpart("a part of user data that is not text") from None
            yield from _parts(part.get_content_subtype(), tokens.decode(text))


def _cloud_config(content: Any) -> Any:
    if isinstance(content, dict):
        return content
    tokens = SymbolTokens(content)
    try:
        config = load(tokens.encode(content), "its cloud config", unquoted=unquoted_scalar)
    except DirectorError as error:
        problem = error.problems[0]
        raise invalid(f"in {problem.at}: {problem.cause}", problem.fix) from None
    if not isinstance(config, dict | None):
        raise invalid("its cloud config is not a mapping")
    return mapped(config, tokens.decode)


def _script(content: Line) -> Line:
    """A script that can be run: with `#!` at its very start, and with the line ends of Linux."""
    first, *rest = parts_of(content)
    if isinstance(first, Symbol):
        return content
    first = first.lstrip().removeprefix("#cloud-boothook").lstrip()
    parts = [first if first.startswith("#!") else f"#!/bin/sh\n{first}", *rest]
    if first.partition("\n")[0].endswith("\r"):
        parts = [part.replace("\r\n", "\n") if isinstance(part, str) else part for part in parts]
    return joined(parts)


def _shell(lines: list[Line]) -> list[Line]:
    return [joined(["#!/bin/sh\n", *(joined([line, "\n"]) for line in lines)])] if lines else []
