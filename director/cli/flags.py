"""Flags that several commands share."""

import re
from collections.abc import Callable
from dataclasses import fields
from functools import partial, reduce, wraps
from pathlib import Path
from typing import Any

import click

Function = Callable[..., Any]
Decorator = Callable[[Function], Function]

FLAGS = "director.flags"
"""The key in click's `Context.meta` of the global flags, wherever they were given."""

FILE = click.Path(path_type=Path, readable=False)
"""A flag's type for a path. Click does not check it, so the code that reads the file reports what is wrong."""


class _Seconds(click.ParamType[float]):
    """A flag's type for a duration, such as 90, 90s, 10m or 2h."""

    name = "seconds"

    def __init__(self, may_be_zero: bool = False) -> None:
        self._may_be_zero = may_be_zero

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smh]?)", str(value))
        if not found or not (float(found[1]) or self._may_be_zero):
            self.fail(f"{value!r} is not a time; write it like 90, 90s, 10m or 2h", param, ctx)
        return float(found[1]) * {"m": 60, "h": 3600}.get(found[2], 1)


class _Address(click.ParamType[str]):
    """A flag's type for HOST:PORT."""

    name = "host:port"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        from director.system.host_port import Address

        if Address.read(str(value)) is None:
            self.fail(f"{value!r} is not an address; write it like 127.0.0.1:8443", param, ctx)
        return str(value)


class _Override(click.ParamType[tuple[str, str]]):
    """A flag's type for a rule's name and the reason for overriding it."""

    name = "rule=reason"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[str, str]:
        rule, _, reason = str(value).partition("=")
        if not (rule and reason.strip()):
            self.fail("give the rule's name and a reason, as in keep-quorum='the cluster is down anyway'", param, ctx)
        return rule, reason


_EVERYDAY: dict[str, dict[str, Any]] = {
    "-d --deployment": {"metavar": "NAME", "help": "The deployment to act on."},
    "-n --non-interactive": {"is_flag": True, "help": "Ask nothing."},
    "--json": {"is_flag": True, "help": "Print one JSON document.", "envvar": None},
    "-e --environment": {"metavar": "URL", "help": "Act through this 'director serve' instead of on a state."},
    "--state": {"metavar": "DIR", "help": "The state folder. [default: ./.director]"},
}
_OCCASIONAL: dict[str, dict[str, Any]] = {
    "--database": {"metavar": "URL", "help": "A postgresql:// URL. [default: SQLite in the state folder]"},
    "--cloud": {"metavar": "local|container|sim|PATH", "help": "The cloud, or a CPI; remembered. [default: local]"},
    "--override-rule": {
        "type": _Override(),
        "multiple": True,
        "envvar": None,
        "help": "Let a plan break this rule. The reason becomes an event.",
    },
    "--no-color": {"is_flag": True, "help": "Print no colours."},
}
_OPTIONS: dict[str, dict[str, Any]] = {
    "--lock-timeout": {"type": _Seconds(True), "help": "To wait for another run on a deployment. [default: 1h]"},
    "--cloud-timeout": {"type": _Seconds(), "help": "For one call to the cloud. [default: 30m; none to move data]"},
    "--agent-timeout": {"type": _Seconds(), "help": "For an agent to answer. [default: 45]"},
    "--agent-task-timeout": {"type": _Seconds(), "help": "For a compilation, hook or errand. [default: 4h]"},
    "--boot-timeout": {"type": _Seconds(), "help": "For a new VM to answer. [default: 10m with a CPI]"},
    "--keep-unreachable-vms": {"is_flag": True, "help": "Keep a new VM that never answers, until the next run."},
    "--lease": {"type": _Seconds(), "help": "For which a lock outlasts a silent holder. [default: 30]"},
    "--max-cloud-calls": {"type": click.IntRange(1), "metavar": "N", "help": "At once, in a run. [default: 32]"},
    "--signal-address": {"type": _Address(), "help": "Where signals are taken; remembered. [default: loopback]"},
    "--nats-address": {"type": _Address(), "help": "Where a CPI's VMs reach NATS; remembered."},
    "--blob-address": {"type": _Address(), "help": "Where a CPI's VMs fetch blobs; remembered."},
    "--external-nats/--own-nats": {"help": "Whether something else runs nats-server; remembered."},
}
OPTION_NAMES = [flag.partition("/")[0].removeprefix("--").replace("-", "_") for flag in _OPTIONS]
"""The flags that are fields of `director.Options`."""


def _remember(context: click.Context, parameter: click.Parameter, value: Any) -> None:
    source = context.get_parameter_source(str(parameter.name))
    if value is not None and source is not click.core.ParameterSource.DEFAULT:
        flags = context.meta.setdefault(FLAGS, {})
        flags[parameter.name] = (*flags.get(parameter.name, ()), *value) if parameter.name == "override_rule" else value
        if parameter.name in ("deployment", "environment", "state", "database"):
            flags[f"{parameter.name}_was_typed"] = source is not click.core.ParameterSource.ENVIRONMENT


def global_flags(for_command: bool) -> list[click.Parameter]:
    """Builds the global flags, for the root or for one command.

    Only the root reads their environment variables, so a flag wins over a variable wherever the flag stands.
    """
    options: list[click.Parameter] = []
    for spelling, settings in {**_EVERYDAY, **_OCCASIONAL, **_OPTIONS}.items():
        variable = "DIRECTOR_" + spelling.partition("/")[0].rpartition("--")[2].replace("-", "_").upper()
        settings = {"envvar": variable, **settings}
        if for_command:
            settings |= {"envvar": None, "hidden": spelling not in _EVERYDAY}
        options.append(click.Option(spelling.split(), expose_value=False, callback=_remember, **settings))
    return options


def together(*flags: Decorator) -> Decorator:
    """Returns one decorator that adds all the flags to a command, in this order."""
    return lambda command: reduce(lambda decorated, flag: flag(decorated), reversed(flags), command)


_many = partial(click.option, multiple=True)
_source_flags = together(
    _many("-o", "--ops-file", "ops_files", metavar="PATH", help="Apply the operations of this file."),
    _many("-v", "--var", "vars", metavar="NAME=VALUE", help="Set a variable."),
    _many("-l", "--vars-file", "vars_files", metavar="PATH", help="Set variables from a YAML file."),
    _many("--var-file", "var_files", metavar="NAME=PATH", help="Set a variable to the contents of a file."),
    _many("--vars-env", metavar="PREFIX", help="Set variables from PREFIX_NAME in the environment."),
    click.option("--vars-store", metavar="PATH", help="Keep generated variables in this file."),
    click.option("--var-errs", is_flag=True, help="Fail if a variable has no value."),
    click.option("--var-errs-unused", is_flag=True, help="Fail if a variable is not used."),
    click.option("--path", default="", metavar="OP-PATH", help="Take only this part of the document."),
)


def with_sources(command: Function) -> Function:
    """Adds the flags for ops files and variables, and gives the command their values as the one argument `sources`."""

    @wraps(command)
    def bundled(*arguments: Any, **values: Any) -> Any:
        from director.credentials.sources import Sources

        given = {field.name: values.pop(field.name) for field in fields(Sources) if field.name in values}
        return command(*arguments, **values, sources=Sources(**given))

    return _source_flags(bundled)


skip_drain = click.option("--skip-drain", is_flag=True, help="Run no pre-stop or drain script.")
_view_flag = partial(click.option, is_flag=True, expose_value=False, callback=_remember)
with_rollout = together(
    _view_flag("--no-redact", help="Show the values of changed properties, and the diffs of files."),
    _view_flag("--no-fold", help="Give every instance a line, however many are alike."),
    _many(
        "--silence-warnings",
        metavar="CODE,...",
        envvar="DIRECTOR_SILENCE_WARNINGS",
        help="Leave out the warnings with these codes.",
    ),
    skip_drain,
    click.option("--canaries", metavar="N|N%", help="Instead of the manifest's canaries."),
    click.option("--max-in-flight", metavar="N|N%", help="Instead of the manifest's max_in_flight."),
)
"""Adds the flags that say how a plan is shown, which go to the `Terminal`, and those of the API's `Pace`."""
