"""What a command needs of its surroundings: the global flags, the director, and the operator at the keyboard."""

import json
import os
import select
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from director.cli.flags import FLAGS, OPTION_NAMES, Function
from director.cli.interrupts import Interrupts
from director.cli.startup import hide_postgres_driver, spare_imports_from_collection
from director.cli.tables import aligned
from director.options import Operator, Options
from planners.codes import Code
from planners.errors import DirectorError

if TYPE_CHECKING:
    from director.api import Director
    from director.operations.inspection import InstanceInfo
    from director.pipeline.runner import Result
    from director.workspace import Workspace
    from planners.domain.plan import Plan
    from planners.views.text import Line

_COLOURS = {"create": "green", "recreate": "magenta", "update": "yellow", "delete": "red", "warning": "bright_yellow"}
_FILL_A_STATE = ("import-bosh", "restore")
_NOT_IN_JSON = {"Infinity": ".inf", "-Infinity": "-.inf", "NaN": ".nan"}


class Terminal:
    """A command's access to its flags, its `Director` and the operator.

    Results go to stdout, and the rest to stderr.
    """

    def __init__(self, context: click.Context) -> None:
        self._context = context
        self._flags: dict[str, Any] = context.meta.get(FLAGS, {})
        self._interrupts = Interrupts()
        self._began = time.monotonic()
        self.as_json: bool = self._flags.get("json", False)
        self.is_interactive: bool = not self._flags.get("non_interactive")
        self.chosen_deployment: str | None = self._flags.get("deployment") or None
        self.overrides: dict[str, str] = dict(self._flags.get("override_rule", ()))
        self.redacts: bool = not self._flags.get("no_redact")
        self.folds: bool = not self._flags.get("no_fold")
        self._owns_process: bool = context.obj
        if self._owns_process and not self._flags.get("database"):
            hide_postgres_driver()
        if self._flags.get("no_color"):
            context.color = False

    @property
    def deployment(self) -> str:
        if self.chosen_deployment is None:
            raise click.UsageError("name the deployment with -d NAME or DIRECTOR_DEPLOYMENT", self._context)
        return self.chosen_deployment

    @property
    def typed_deployment(self) -> str | None:
        """The deployment that -d names. One from the environment gives way to that of a manifest."""
        return self.chosen_deployment if self._flags.get("deployment_was_typed") else None

    @cached_property
    def environment(self) -> str | None:
        """The server to act through. A state that is named by a flag wins over a server named by a variable."""
        flags = self._flags
        if flags.get("environment") and self._names_a_state:
            if flags["environment_was_typed"]:
                raise click.UsageError("-e names a server, so it does not go with --state or --database", self._context)
            return None
        return flags.get("environment") or None

    @cached_property
    def director(self) -> "Director":
        from director.api import Director
        from director.cli.progress import progress_display

        if self._owns_process:
            spare_imports_from_collection()
        display = self._context.with_resource(progress_display(self._context.color))

        def progress(event: Any) -> None:
            self._interrupts.cancel_gently()
            display(event)

        self._context.call_on_close(self._interrupts.restore)
        operator = Operator(
            confirm=self._agrees_to, progress=progress, cancelled=self._interrupts.cancelled, overrides=self.overrides
        )
        state, database, cloud = self._place
        if not self.environment:
            self._refuse_to_miss_the_server()
        director = Director(
            state,
            database=database,
            cloud=cloud,
            options=self._options,
            operator=operator,
            environment=self.environment,
        )
        return self._context.with_resource(director)

    @cached_property
    def workspace(self) -> "Workspace":
        """The workspace, for the commands that are not operations of `Director`, and so need the state itself."""
        from director.workspace import Workspace

        if self.environment:
            from director.remote.methods import only_on_the_host

            raise only_on_the_host(str(self._context.info_name), "it needs the state itself")
        self._refuse_to_miss_the_server()
        workspace = Workspace(*self._place, self._options)
        self._context.call_on_close(workspace.close)
        return workspace

    def result(self, document: Any, text: str) -> None:
        if self.as_json:
            click.echo(_json_text(document))
        elif text:
            click.echo(text)

    def yaml(self, text: str, name: str) -> None:
        """Prints a stored YAML document as it was written, or with --json as JSON."""
        from planners.documents import load, to_json

        click.echo(to_json(load(text, name)) if self.as_json else text.removesuffix("\n"))

    def table(self, rows: Sequence[Mapping[str, Any]], columns: Mapping[str, str | Callable[[Any], Any]]) -> None:
        """Prints rows as a table, or as they are with --json.

        `columns` maps each heading to a key of the rows, or to a function of a row.
        """
        cells = [[how(row) if callable(how) else row[how] for how in columns.values()] for row in rows]
        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
        self.result(rows, "" if self.as_json else aligned(list(columns), cells, width))

    def instances(self, ask_agents: bool = False) -> "list[InstanceInfo]":
        """Lists the instances of the chosen deployment or of all, and notes each deployment that is left out."""
        found = self.director.instances(self.chosen_deployment, ask_agents=ask_agents)
        names = () if self.chosen_deployment else self.director.deployment_names()
        for name in sorted({*names} - {instance.deployment for instance in found}):
            try:
                self.director.instances(name)
            except DirectorError as error:
                self.note(f"Warning: deployment {name!r} is left out: {error.problems[0].cause}")
        return found

    def note(self, text: str) -> None:
        click.echo(text, err=True)

    def show_plan(self, plan: "Plan") -> None:
        from planners.views.text import plan_lines

        self.show_lines(plan_lines(plan, self.redacts, self.folds))

    def show_lines(self, lines: "Sequence[Line]", on_stderr: bool = False) -> None:
        styled = (click.style(line.text, _COLOURS.get(line.tone), bold=line.tone == "heading") for line in lines)
        click.echo("\n".join(styled), err=self.as_json or on_stderr)

    def plan_document(self, plan: "Plan") -> dict[str, Any]:
        from planners.views.document import plan_document

        return plan_document(plan, self.redacts, self.folds)

    def plan_markdown(self, plan: "Plan") -> str:
        from planners.views.markdown import plan_markdown

        return plan_markdown(plan, self.redacts, self.folds)

    def finished(self, result: "Result", what: str) -> None:
        document = {**self.plan_document(result.plan), "task": result.task} if self.as_json else None
        self.result(document, f"{what} (task {result.task}, {time.monotonic() - self._began:.1f} s)")

    def refuse_other_deployment(self, name: str, what: str = "manifest") -> None:
        if self.typed_deployment not in (None, name):
            cause = f"-d names {self.chosen_deployment!r}, but the {what} is that of {name!r}"
            raise click.UsageError(cause, self._context)

    def ask(self, question: str) -> str:
        with self._interrupts.suspended():
            click.echo(f"{question} ", nl=False, err=True)
            answer = sys.stdin.readline() if sys.stdin else ""
        if not answer.endswith("\n") or not sys.stdin.isatty():
            click.echo(err=True)
        if not answer:
            raise DirectorError(Code.TaskCancelled, "no answer came; nothing was changed", "pass -n to go on unasked")
        self._began = time.monotonic()
        return answer.strip()

    def secret(self, what: str, twice: bool = True) -> str:
        """Reads a line from stdin. At a terminal it asks for it, and does not show it."""
        if sys.stdin.isatty():
            return str(click.prompt(what, hide_input=True, confirmation_prompt=twice, err=True))
        return sys.stdin.readline().rstrip("\r\n")

    def confirm(self, question: str = "Continue?") -> None:
        if self.is_interactive and self.ask(f"{question} [y/N]").lower() not in ("y", "yes"):
            raise DirectorError(Code.TaskCancelled, "stopped; nothing was changed")

    def confirm_if_attended(self) -> None:
        """As `confirm`, but without a terminal it takes only an answer that is waiting on stdin, or else goes on."""
        if sys.stdin and sys.stdin.isatty():
            self.confirm()
        elif self.is_interactive and (answer := _waiting_line()):
            self.note("Continue? [y/N]")
            if answer.strip().lower() not in ("y", "yes"):
                raise DirectorError(Code.TaskCancelled, "stopped; nothing was changed", "pass -n to go on unasked")

    def _agrees_to(self, plan: "Plan") -> bool:
        if plan.request.verb == "deploy":
            self.refuse_other_deployment(plan.deployment)
        self.show_plan(plan)
        click.echo(err=True)
        self.confirm()
        return True

    def _refuse_to_miss_the_server(self) -> None:
        """Stops a command that would take an empty state for the director which BOSH_ENVIRONMENT names."""
        from models.store import StateFolder

        server, (state, database, _) = os.environ.get("BOSH_ENVIRONMENT"), self._place
        if not server or self._names_a_state or self._context.info_name in _FILL_A_STATE:
            return
        if store := StateFolder(state.absolute(), database).open():
            store.database.close()
            return
        url = "URL" if "@" in server else shlex.quote(server)
        raise DirectorError(
            Code.BadUsage,
            f"BOSH_ENVIRONMENT names a server, but this command would use a new, empty state in {state}",
            f'add -e {url}, or export DIRECTOR_ENVIRONMENT="$BOSH_ENVIRONMENT"; '
            f"to begin a state there, add --state {shlex.quote(str(state))}",
        )

    @property
    def _names_a_state(self) -> bool:
        return bool(self._flags.get("state_was_typed") or self._flags.get("database_was_typed"))

    @property
    def _place(self) -> tuple[Path, str | None, str | None]:
        flags = self._flags
        return Path(flags.get("state") or ".director").expanduser(), flags.get("database"), flags.get("cloud")

    @property
    def _options(self) -> Options:
        return Options(**{name: self._flags[name] for name in OPTION_NAMES if name in self._flags})


class _Command(click.Command):
    """A command whose function takes a `Terminal` as its first argument, and may return the exit status."""

    def invoke(self, ctx: click.Context) -> Any:
        assert self.callback is not None
        return ctx.invoke(self.callback, Terminal(ctx), **ctx.params)


def command(name: str | None = None, help: str | None = None) -> Callable[[Function], click.Command]:
    """Makes a function a command. By default the command has the function's name, with hyphens, and its docstring."""
    return click.command(name, _Command, help=help)


def _waiting_line() -> str:
    """The line that stdin has ready, if any. A pipe that a script has inherited may stay silent for ever."""
    with suppress(OSError, ValueError):  # It is no file of the system's.
        if not (sys.stdin and select.select([sys.stdin], [], [], 0)[0]):
            return ""
    return sys.stdin.readline()


def _json_text(document: Any) -> str:
    try:
        return json.dumps(document, indent=2, default=dict, allow_nan=False)
    except ValueError:
        spelled = json.loads(json.dumps(document, default=dict), parse_constant=_NOT_IN_JSON.get)
        return json.dumps(spelled, indent=2)


def row_of(record: object, *names: str) -> dict[str, Any]:
    """Returns the named attributes of a record, as a row for `Terminal.table`."""
    return {name: getattr(record, name) for name in names}


def when(seconds: float | None) -> str | None:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds)) if seconds else None
