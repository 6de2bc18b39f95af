"""The group of all commands, and how each way of ending becomes a message and an exit status."""

import json
import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from itertools import chain
from typing import NoReturn

import click

from director.cli.flags import global_flags
from director.cli.startup import lighten_process, skip_teardown
from planners.codes import Code
from planners.errors import DirectorError

_SECTIONS = {
    "Deploying": ["deploying", "rendering"],
    "Looking": ["status", "inspecting"],
    "Instances": ["instances", "scaling", "access"],
    "Reviewing": ["proposals"],
    "Credentials": ["credentials"],
    "Tasks": ["tasks"],
    "Configs": ["configs"],
    "Releases and stemcells": ["artifacts"],
    "Repair and upkeep": ["repairing"],
    "Snapshots": ["snapshots"],
    "Coming from BOSH or Heat": ["adopting"],
    "Server": ["server"],
}
"""The modules of `director.cli.commands`, under their headings in the help."""
_ALIASES = {
    "cc": "cloud-config",
    "cck": "cloud-check",
    "cloudcheck": "cloud-check",
    "ct": "cancel-task",
    "d": "deploy",
    "deld": "delete-deployment",
    "ds": "deployments",
    "es": "errands",
    "int": "interpolate",
    "is": "instances",
    "man": "manifest",
    "rs": "releases",
    "ss": "stemcells",
    "t": "task",
    "ts": "tasks",
    "ucc": "update-cloud-config",
    "ur": "upload-release",
    "urc": "update-runtime-config",
    "us": "upload-stemcell",
}
"""The short names that the `bosh` CLI has."""


_COMMAND_FLAGS = global_flags(for_command=True)


@cache
def _commands_in(module: str) -> dict[str, click.Command]:
    commands = import_module(f"director.cli.commands.{module}").COMMANDS
    for command in commands:
        command.params += _COMMAND_FLAGS
    return {command.name: command for command in commands}


class _Root(click.Group):
    """The command group, which accepts the `bosh` CLI's short names and lists its commands in sections.

    It imports their modules in order, and only until it has found the command that it is asked for.
    """

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = _ALIASES.get(cmd_name, cmd_name)
        for module in chain(*_SECTIONS.values()):
            if name not in self.commands:
                self.commands.update(_commands_in(module))
        return self.commands.get(name)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *chain(*map(_commands_in, chain(*_SECTIONS.values())))})

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, modules in _SECTIONS.items():
            commands = [command for module in modules for command in _commands_in(module).values()]
            with formatter.section(title):
                formatter.write_dl([(f"{command.name:<21}", command.get_short_help_str(100)) for command in commands])


@click.group("director", cls=_Root, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="deploy-director", message="%(version)s")
def root() -> None:
    """Deploy BOSH manifests: an exact plan first, then a deploy that survives kill -9.

    These options work before or after a command. Most have a variable, such as DIRECTOR_STATE for --state.

    \b
    Example:
      director deploy fixtures/quickstart/manifest.yml
    """


@root.command(hidden=True)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that makes a shell complete commands and flags.

    \b
    Example:
      eval "$(director completion bash)"
    """
    from click.shell_completion import shell_complete

    shell_complete(root, {}, "director", "_DIRECTOR_COMPLETE", f"{shell}_source")


root.epilog = "For completion in bash, zsh or fish: director completion --help"
root.params[:0] = global_flags(for_command=False)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    owns_process = arguments is None
    if arguments is None:
        arguments = sys.argv[1:]
        lighten_process()
    try:
        status = root.main(arguments, "director", standalone_mode=False, obj=owns_process)
    except Exception as error:
        status = _report(error, as_json="--json" in arguments)
        if owns_process:
            _drop_unwritten()
    if owns_process:
        skip_teardown(status or 0)
    sys.exit(status or 0)


def _report(error: Exception, as_json: bool) -> int:
    if isinstance(error, click.exceptions.NoArgsIsHelpError):
        error.show()
        return 2
    if isinstance(error, click.UsageError):
        command = error.ctx.command_path if error.ctx else "director"
        error = DirectorError(Code.BadUsage, error.format_message(), f"see '{command} --help'")
    elif isinstance(error, click.Abort):
        error = DirectorError(Code.TaskCancelled, "interrupted")
    elif isinstance(error, OSError) and _arose_in_printing(error):
        cause, fix = f"the output cannot be written: {error.strerror}", "make room, or send it somewhere else"
        error = DirectorError(Code.FileUnreadable, cause, fix)
    elif isinstance(error, OSError):
        error = DirectorError(Code.FileUnreadable, f"{error.filename or 'a file'}: {error.strerror or error}")
    elif not isinstance(error, DirectorError):
        if os.environ.get("DIRECTOR_TRACEBACK"):
            raise error
        fix = "this is a fault of director; DIRECTOR_TRACEBACK=1 shows where it arose, for a report"
        error = DirectorError(Code.DirectorError, f"internal error: {type(error).__name__}", fix)
    for warning in error.warnings:
        _say(click.style(f"Warning: {warning}", fg="yellow"), err=True)
    if as_json:
        _say(json.dumps({"error": {"name": error.name, "code": error.code, "message": str(error)}}, indent=2))
    heading = "Error:" if len(error.problems) == 1 else f"{len(error.problems)} errors:\n"
    _say(click.style(heading, fg="red", bold=True) + " " * (len(error.problems) == 1) + str(error), err=True)
    return 2 if error.code == Code.BadUsage else 1


def _arose_in_printing(error: OSError) -> bool:
    return any(frame.f_code is click.echo.__code__ for frame, _ in traceback.walk_tb(error.__traceback__))


def _say(text: str, err: bool = False) -> None:
    """Prints a part of an error report. A stream that is full must not keep the rest from the other one."""
    with suppress(OSError):
        click.echo(text, err=err)


def _drop_unwritten() -> None:
    """Discards the output that a stream has refused, which Python would try again at exit, with a complaint."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
