"""Commands that plan, deploy, roll back and delete."""

import shlex
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from director.cli.commands.access import show_how_to_reach
from director.cli.commands.fleet import CHANGES_PENDING, deploy_all, fleet_flags, is_for_all, plan_all
from director.cli.flags import FILE, skip_drain, together, with_rollout, with_sources
from director.cli.offline_flags import check_offline_flags, offline_flags, previous_flags
from director.cli.terminal import Terminal, command

if TYPE_CHECKING:
    from director.credentials.sources import Sources
    from director.pipeline.runner import Result
    from planners.domain.plan import Plan

_GRAPH_FORMATS = {"mermaid": "mermaid", ".mmd": "mermaid", ".mermaid": "mermaid", "dot": "dot", ".dot": "dot"}

_allow_empty_disks = click.option(
    "--allow-empty-disks", is_flag=True, help="Bring instances back even if their data is gone, on empty disks."
)
change_flags = together(
    click.option("--recreate", is_flag=True, help="Replace every VM."),
    click.option("--recreate-persistent-disks", is_flag=True, help="Copy every disk's data to a new one."),
    _allow_empty_disks,
    click.option("--force-latest-variables", is_flag=True, help="Renew the variables that wait for a new stemcell."),
    with_rollout,
    with_sources,
)
_deploy_flags = together(
    click.option("--fix", is_flag=True, help="Rebuild VMs that are missing or silent, keeping their disks."),
    change_flags,
)


@command()
@click.argument("manifest", type=FILE, required=False, metavar="MANIFEST")
@click.option("--cloud-config", type=FILE, multiple=True, help="Instead of the stored default cloud config.")
@click.option("--out", type=FILE, help="Save the plan, for 'director apply'.")
@click.option("--detailed-exitcode", is_flag=True, help="Exit with 3 if there are changes.")
@click.option(
    "--graph",
    is_flag=False,
    flag_value="mermaid",
    metavar="[mermaid|dot|FILE]",
    help="Print the order of work as a graph, or write it to a .mmd or .dot file.",
)
@click.option(
    "--format", type=click.Choice(["text", "markdown"]), default="text", help="markdown suits a pull request."
)
@click.option("--refresh", is_flag=True, help="Ask the agents whether the jobs are running, as a deploy does.")
@click.option("--offline", is_flag=True, help="Use no state, tarballs or Ruby. Needs --cloud-config.")
@offline_flags
@click.option("--rules", type=FILE, multiple=True, help="Offline: a rules config.")
@previous_flags
@fleet_flags
@click.option("--config-name", default="default", metavar="NAME", help="With --all: the name of the given config.")
@_deploy_flags
def plan(
    terminal: Terminal, manifest: Path | None, graph: str | None, format: str, detailed_exitcode: bool, **flags: Any
) -> int:
    """Show what a deploy would do, and change nothing.

    \b
    Example:
      director plan manifest.yml -o scale.yml --out scale.plan
      director plan manifest.yml --offline --cloud-config cloud.yml --previous old.yml
      director plan --all --cloud-config cloud.yml
    """
    if is_for_all(terminal, flags):
        return plan_all(terminal, flags, detailed_exitcode, format)
    if manifest is None and graph and _graph_format(graph) is None:
        manifest, graph = Path(graph), "mermaid"
    if manifest is None:
        raise click.UsageError("Missing argument 'MANIFEST'.")
    if graph and _graph_format(graph) is None:
        raise click.UsageError("--graph takes mermaid, dot, or a file whose name ends in .mmd or .dot")
    if graph and format == "markdown" and not Path(graph).suffix:
        raise click.UsageError("with --format markdown, --graph needs a file's name")
    offline = flags.pop("offline")
    flags = check_offline_flags(offline, flags)
    result = _plan_offline(terminal, manifest, **flags) if offline else terminal.director.plan(manifest, **flags)
    terminal.refuse_other_deployment(result.deployment)
    _show(terminal, result, graph, format)
    if flags["out"]:
        terminal.note(f"\nSaved. To do exactly this, run: director apply {shlex.quote(str(flags['out']))}")
    return CHANGES_PENDING if detailed_exitcode and not result.is_empty else 0


def _plan_offline(terminal: Terminal, manifest: Path, sources: "Sources", **flags: Any) -> "Plan":
    from director.operations import offline
    from planners.domain.request import Request
    from planners.manifests.silencing import read_warning_codes
    from planners.manifests.updates import read_pace
    from planners.offline import under_rule_files

    for name in ("out", "fix", "refresh", "allow_empty_disks"):
        if flags[name]:
            flag = name.replace("_", "-")
            raise click.UsageError(f"--{flag} needs a director's state, so it does not go with --offline")
    canaries, most = read_pace(flags["canaries"], flags["max_in_flight"])
    request = Request(
        recreate=flags["recreate"],
        recreate_disks=flags["recreate_persistent_disks"],
        skip_drain=flags["skip_drain"],
        force_latest_variables=flags["force_latest_variables"],
        canaries=canaries,
        max_in_flight=most,
        silenced_warnings=read_warning_codes(flags["silence_warnings"]),
    )
    files = offline.OfflineFiles(**{each.name: flags[each.name] for each in fields(offline.OfflineFiles)})
    earlier = {each.name: flags[f"previous_{each.name}"] for each in fields(offline.PreviousFiles)}
    made = offline.plan(manifest, sources, files, offline.PreviousFiles(**earlier), request)
    return under_rule_files(made, flags["rules"], terminal.overrides)


def _graph_format(graph: str) -> str | None:
    return _GRAPH_FORMATS.get(Path(graph).suffix or graph)


def _show(terminal: Terminal, result: "Plan", graph: str | None, format: str = "text") -> None:
    drawing = {}
    if graph:
        from planners.views.graph import dot, mermaid

        drawing["graph"] = (dot if _graph_format(graph) == "dot" else mermaid)(result)
    if graph and Path(graph).suffix:
        Path(graph).write_text(drawing.pop("graph"), encoding="utf-8")
    if format == "markdown":
        drawing["markdown"] = terminal.plan_markdown(result)
    if terminal.as_json:
        terminal.result(terminal.plan_document(result) | drawing, "")
    elif drawing:
        click.echo("".join(drawing.values()), nl=False)
    else:
        terminal.show_plan(result)


@command()
@click.argument("manifest", type=FILE, required=False, metavar="MANIFEST")
@click.option("--cloud-config", type=FILE, help="Use this cloud config, and store it as the default one.")
@click.option("--dry-run", is_flag=True, help="Only show the plan.")
@click.option("-m", "--message", default="", help="Why the change is made, for the history.")
@fleet_flags
@_deploy_flags
def deploy(terminal: Terminal, manifest: Path | None, dry_run: bool, message: str, **flags: Any) -> int:
    """Show the plan for a manifest, ask, and carry it out.

    If it is interrupted, run it again: it goes on from where it was.

    \b
    Example:
      director deploy manifest.yml -v greeting=Hello
      director deploy --all
    """
    if is_for_all(terminal, flags):
        return plan_all(terminal, flags) if dry_run else deploy_all(terminal, flags, message)
    if manifest is None:
        raise click.UsageError("Missing argument 'MANIFEST'.")
    if dry_run:
        _show(terminal, terminal.director.plan(manifest, refresh=True, **flags), None)
    else:
        result = terminal.director.deploy(manifest, message=message, **flags)
        terminal.finished(result, f"Deployed {result.plan.deployment!r}")
        show_how_to_reach(terminal, result.plan)
    return 0


@command()
@click.argument("file", type=FILE, required=False)
@click.option("--proposal", type=click.IntRange(1), metavar="ID", help="An approved proposal, instead of a file.")
def apply(terminal: Terminal, file: Path | None, proposal: int | None) -> None:
    """Do exactly what a saved plan or a proposal says, or refuse if the state has moved.

    If it is interrupted, run it again: it does the rest of the plan.

    \b
    Example:
      director apply scale.plan
      director apply --proposal 7
    """
    if proposal and not file:
        result = terminal.director.apply_proposal(checked_proposal(terminal, proposal))
    elif file and not proposal:
        result = _apply_file(terminal, file)
    else:
        raise click.UsageError("name either a saved plan's FILE or --proposal ID")
    terminal.finished(result, f"Deployed {result.plan.deployment!r}")
    show_how_to_reach(terminal, result.plan)


def checked_proposal(terminal: Terminal, proposal: int) -> int:
    """Returns a proposal's id, unless -d names another deployment than the proposal's."""
    if terminal.typed_deployment:
        terminal.refuse_other_deployment(terminal.director.proposal(proposal).proposal.deployment, "proposal")
    return proposal


def _apply_file(terminal: Terminal, file: Path) -> "Result":
    if terminal.chosen_deployment:
        terminal.refuse_other_deployment(terminal.director.saved_plan_deployment(file), "plan")
    return terminal.director.apply(file)


@command()
@click.option("--to", type=click.IntRange(1), metavar="N", help="A revision of 'director history'.")
@click.option("--restore-variables", is_flag=True, help="Bring back credentials that were rotated since.")
@click.option("--dry-run", is_flag=True, help="Only show the plan.")
@_allow_empty_disks
@with_rollout
def rollback(terminal: Terminal, to: int | None, dry_run: bool, **flags: Any) -> None:
    """Deploy an earlier revision, with the configs and releases it had.

    Without --to: the last success if a later attempt failed, else the last success that differs from the present one.

    \b
    Example:
      director -d quickstart rollback --to 3
    """
    if dry_run:
        return _show(terminal, terminal.director.plan_rollback(terminal.deployment, to=to, **flags), None)
    result = terminal.director.rollback(terminal.deployment, to=to, **flags)
    return terminal.finished(result, f"Rolled back {terminal.deployment!r}")


@command()
@click.option("--force", is_flag=True, help="Go on although agents fail or stay silent, or a VM cannot be deleted.")
@skip_drain
def delete_deployment(terminal: Terminal, **flags: bool) -> None:
    """Delete a deployment and those nested in it. Its disks are orphaned, not deleted.

    \b
    Example:
      director -d quickstart delete-deployment
    """
    result = terminal.director.delete_deployment(terminal.deployment, **flags)
    if result:
        terminal.finished(result, f"Deleted {terminal.deployment!r}")
    else:
        document = {"deployment": terminal.deployment, "compile": [], "warnings": [], "instances": []}
        terminal.result(document, f"{terminal.deployment!r} has been deleted already")


@command()
@click.argument("file", type=FILE)
@with_sources
def interpolate(terminal: Terminal, file: Path, sources: "Sources") -> None:
    """Print a document with its ops files applied and its variables filled in.

    \b
    Example:
      director interpolate manifest.yml -o scale.yml --path /instance_groups/name=web/instances
    """
    from director.operations import offline
    from planners.documents import dump, to_json

    value = offline.interpolate(file, sources, lambda text: terminal.note(f"Warning: {text}"))
    if terminal.as_json:
        click.echo(to_json(value))
    elif sources.path and isinstance(value, str):
        click.echo(value)
    else:
        click.echo(dump(value, tags_text=False).removesuffix("\n"))


@command()
@click.argument("condition")
@click.option("--status", type=click.Choice(["SUCCESS", "FAILURE"], case_sensitive=False), default="SUCCESS")
@click.option("--reason", default="", help="Shown if the signal fails a deploy.")
@click.option("--data", help="Text to keep with the signal.")
@click.option("--id", help="Signals with one id count once.")
def signal(terminal: Terminal, condition: str, **fields: Any) -> None:
    """Send a wait condition a signal by hand, such as an approval.

    \b
    Example:
      director -d telecom signal approved --reason "change 1042"
    """
    terminal.director.signal(terminal.deployment, condition, **fields)
    document = {"deployment": terminal.deployment, "condition": condition, "status": fields["status"]}
    terminal.result(document, f"Sent {fields['status']} to {condition!r}")


COMMANDS = [plan, deploy, apply, rollback, delete_deployment, signal, interpolate]
