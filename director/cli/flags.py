"""Flags that several commands share."""

import re
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

Function = Callable[..., Any]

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


_EVERYDAY: dict[str, dict[str, Any]] = {
    "-d --deployment": {"metavar": "NAME", "help": "The deployment to act on."},
    "-n --non-interactive": {"is_flag": True, "help": "Ask nothing."},
    "--json": {"is_flag": True, "help": "Print one JSON document.", "envvar": None},
    "--state": {"metavar": "DIR", "help": "The state folder. [default: ./.director]"},
}
_OCCASIONAL: dict[str, dict[str, Any]] = {
    "--database": {"metavar": "URL", "help": "A postgresql:// URL. [default: SQLite in the state folder]"},
    "--cloud": {"metavar": "local|container|sim|PATH", "help": "The cloud, or a CPI; remembered. [default: local]"},
    "--no-color": {"is_flag": True, "help": "Print no colours."},
}
_OPTIONS: dict[str, dict[str, Any]] = {
    "--lock-timeout": {"type": _Seconds(True), "help": "To wait for another run on a deployment. [default: 1h]"},
    "--cloud-timeout": {"type": _Seconds(), "help": "For one call to the cloud. [default: 30m]"},
    "--agent-timeout": {"type": _Seconds(), "help": "For an agent to answer. [default: 45]"},
    "--agent-task-timeout": {"type": _Seconds(), "help": "For a compilation, hook or errand. [default: 4h]"},
    "--boot-timeout": {"type": _Seconds(), "help": "For a new VM to answer. [default: 10m with a CPI]"},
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
        flags[parameter.name] = value
        if parameter.name == "deployment":
            flags["deployment_was_typed"] = source is not click.core.ParameterSource.ENVIRONMENT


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


def _bundle(name: str, build: Function, flags: dict[str, tuple[str, dict[str, Any]]]) -> Callable[[Function], Function]:
    """A decorator that adds `flags` to a command, and gives it their values as the one argument `name`."""

    def decorate(command: Function) -> Function:
        @wraps(command)
        def bundled(*arguments: Any, **values: Any) -> Any:
            bundle = build(**{key: values.pop(key) for key in flags})
            return command(*arguments, **values, **{name: bundle})

        decorated: Function = bundled
        for key, (spelling, settings) in reversed(flags.items()):
            decorated = click.option(*spelling.split(), key, **settings)(decorated)
        return decorated

    return decorate


def _sources(**values: Any) -> Any:
    from director.credentials.sources import Sources

    return Sources(**values)


def _many(metavar: str, help: str) -> dict[str, Any]:
    return {"multiple": True, "metavar": metavar, "help": help}


with_sources = _bundle(
    "sources",
    _sources,
    {
        "ops_files": ("-o --ops-file", _many("PATH", "Apply the operations of this file.")),
        "vars": ("-v --var", _many("NAME=VALUE", "Set a variable.")),
        "vars_files": ("-l --vars-file", _many("PATH", "Set variables from a YAML file.")),
        "var_files": ("--var-file", _many("NAME=PATH", "Set a variable to the contents of a file.")),
        "vars_env": ("--vars-env", _many("PREFIX", "Set variables from PREFIX_NAME in the environment.")),
        "vars_store": ("--vars-store", {"metavar": "PATH", "help": "Keep generated variables in this file."}),
        "var_errs": ("--var-errs", {"is_flag": True, "help": "Fail if a variable has no value."}),
        "var_errs_unused": ("--var-errs-unused", {"is_flag": True, "help": "Fail if a variable is not used."}),
        "path": ("--path", {"default": "", "metavar": "OP-PATH", "help": "Take only this part of the document."}),
    },
)
with_pace = _bundle(
    "pace",
    dict,
    {
        "skip_drain": ("--skip-drain", {"is_flag": True, "help": "Run no pre-stop or drain script."}),
        "canaries": ("--canaries", {"metavar": "N|N%", "help": "Instead of the manifest's canaries."}),
        "max_in_flight": ("--max-in-flight", {"metavar": "N|N%", "help": "Instead of the manifest's max_in_flight."}),
    },
)


def with_view(command: Function) -> Function:
    """Adds the flags that say how plans are shown. Their values go to the `Terminal`, as the global flags do."""
    flag = partial(click.option, is_flag=True, expose_value=False, callback=_remember)
    no_redact = flag("--no-redact", help="Show the values of changed properties.")
    no_fold = flag("--no-fold", help="Give every instance a line, however many are alike.")
    return no_redact(no_fold(command))
