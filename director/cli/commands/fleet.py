"""What `plan` and `deploy` do with --all."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from director.cli.flags import together
from director.cli.terminal import Terminal
from planners.wording import counted, listed

if TYPE_CHECKING:
    from planners.views.fleet import FleetPlan

CHANGES_PENDING = 3
_PACE = ("skip_drain", "canaries", "max_in_flight", "silence_warnings")
_ONLY_FOR_ALL = ("skip", "config_name")
_FOR_ALL = {
    "all", "cloud_config", "runtime_config", "refresh", "detailed_exitcode", "dry_run", "format", "message",
    *_ONLY_FOR_ALL, *_PACE,
}  # fmt: skip
_SOURCES = {
    "ops_files",
    "vars",
    "vars_files",
    "var_files",
    "vars_env",
    "vars_store",
    "var_errs",
    "var_errs_unused",
    "path",
}

fleet_flags = together(
    click.option("--all", is_flag=True, help="Every manifest in force, with today's configs, links and 'latest'."),
    click.option("--skip", multiple=True, metavar="NAME", help="With --all: leave this deployment out."),
)


def is_for_all(terminal: Terminal, flags: dict[str, Any]) -> bool:
    """Whether a command was given --all. It refuses the flags that do not fit, and takes its own out if it was not."""
    context = click.get_current_context()
    typed = {
        str(each.name): each.opts[-1] if isinstance(each, click.Option) else "MANIFEST"
        for each in context.command.params
        if each.expose_value and context.get_parameter_source(str(each.name)) is ParameterSource.COMMANDLINE
    }
    if not flags.pop("all"):
        for name in _ONLY_FOR_ALL:
            flags.pop(name, None)
            if name in typed:
                raise click.UsageError(f"{typed[name]} goes with --all")
        return False
    has_config = bool(flags["cloud_config"] or flags.get("runtime_config"))
    for name, spelling in typed.items():
        if name in {*_SOURCES, "config_name"} and not has_config:
            raise click.UsageError(f"with --all, {spelling} is only for a --cloud-config or --runtime-config")
        if name not in _FOR_ALL | _SOURCES:
            raise click.UsageError(f"{spelling} does not go with --all")
    if terminal.typed_deployment:
        raise click.UsageError("-d does not go with --all")
    return True


def plan_all(
    terminal: Terminal, flags: Mapping[str, Any], detailed_exitcode: bool = False, format: str = "text"
) -> int:
    from planners.views.fleet import fleet_document

    fleet = _plan(terminal, flags, flags.get("refresh", True))
    if terminal.as_json:
        terminal.result(fleet_document(fleet, terminal.redacts, terminal.folds), "")
    elif format == "markdown":
        from planners.views.markdown import fleet_markdown

        click.echo(fleet_markdown(fleet, terminal.redacts, terminal.folds), nl=False)
    else:
        _show(terminal, fleet)
    if broken := [entry.deployment for entry in fleet.entries if entry.problems]:
        terminal.note(f"{click.style('Error:', fg='red', bold=True)} {listed(broken)} cannot be deployed")
        return 1
    return CHANGES_PENDING if detailed_exitcode and not fleet.is_empty else 0


def deploy_all(terminal: Terminal, flags: Mapping[str, Any], message: str) -> int:
    if flags["cloud_config"]:
        raise click.UsageError("store the config with 'update-cloud-config' first; 'plan --all' can preview it")
    fleet = _plan(terminal, flags, refresh=True)
    _show(terminal, fleet)
    results = []
    if any(entry.is_due or entry.problems for entry in fleet.entries):
        terminal.note("")
        terminal.confirm()
        results = terminal.director.deploy_all(
            agreed=fleet.digests, message=message, **{name: flags[name] for name in _PACE}
        )
    documents = [{**terminal.plan_document(each.plan), "task": each.task} for each in results if terminal.as_json]
    names = list(dict.fromkeys(result.plan.deployment for result in results))
    done = f"Deployed {counted(len(names), 'deployment')}: {listed(names)}"
    terminal.result(documents, done if results else "Nothing to deploy")
    return 0


def _plan(terminal: Terminal, flags: Mapping[str, Any], refresh: bool) -> "FleetPlan":
    configs: dict[str, Any] = {name: _one(name, flags.get(name)) for name in ("cloud_config", "runtime_config")}
    others = {name: flags[name] for name in ("config_name", "sources", "skip", *_PACE) if name in flags}
    return terminal.director.plan_all(**configs, **others, refresh=refresh)


def _one(name: str, files: Path | tuple[Path, ...] | None) -> Path | None:
    if not isinstance(files, tuple):
        return files
    if len(files) > 1:
        raise click.UsageError(f"with --all, --{name.replace('_', '-')} can be given once")
    return next(iter(files), None)


def _show(terminal: Terminal, fleet: "FleetPlan") -> None:
    from planners.views.fleet import fleet_lines

    terminal.show_lines(fleet_lines(fleet, terminal.redacts, terminal.folds))
