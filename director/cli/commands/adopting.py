"""The commands that take over a BOSH director, and that import a Heat template."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from director.cli.terminal import Terminal, command
from planners.wording import command as command_line
from planners.wording import counted

if TYPE_CHECKING:
    from director.operations.importing.import_bosh import BoshImport, ImportedDeployment

_PATH = click.Path(path_type=Path)


@command()
@click.option("--from", "source", required=True, metavar="URL|PATH", help="BOSH's database, a BBR backup or a dump.")
@click.option("--blobstore", type=_PATH, metavar="DIR", help="BOSH's blobs, if they are not in the backup.")
@click.option("--settings", type=_PATH, required=True, metavar="FILE", help="The config of BOSH's director.")
@click.option("--credentials", type=_PATH, metavar="FILE", help="CredHub's values, for the director to keep itself.")
@click.option("--nats-ca", type=_PATH, metavar="FILE", help="BOSH's vars store, or its nats_ca, which agents trust.")
@click.option("--check", is_flag=True, help="Change nothing; show what would be taken, and each deployment's plan.")
def import_bosh(terminal: Terminal, source: str, check: bool, **files: Any) -> None:
    """Take over a BOSH director, all or nothing, into a new state. BOSH's own data is only read.

    \b
    Example:
      director import-bosh --from backup/ --settings bosh.yml --check
    """
    result = terminal.director.import_bosh(source, check=check, **files)
    for deployment in result.deployments if check else ():
        _show_plan(terminal, deployment)
    for warning in result.warnings:
        terminal.note(click.style(f"Warning: {warning}", "bright_yellow"))
    deployments = [
        {
            "name": each.name,
            "instances": each.instances,
            "plan": each.plan and terminal.plan_document(each.plan),
            "error": each.error and {"name": each.error.name, "code": each.error.code, "message": str(each.error)},
        }
        for each in result.deployments
    ]
    terminal.result(vars(result) | {"deployments": deployments, "imported": not check}, _summary(result, check))


def _show_plan(terminal: Terminal, deployment: "ImportedDeployment") -> None:
    if deployment.plan:
        terminal.show_plan(deployment.plan)
        click.echo(err=terminal.as_json)
    elif deployment.error:
        text = f"The manifest of {deployment.name!r} cannot be deployed as it is: {deployment.error}\n"
        click.echo(text, err=terminal.as_json)


def _summary(result: "BoshImport", check: bool) -> str:
    taken = ", ".join(counted(count, noun) for noun, count in result.counts.items() if count) or "nothing else"
    return "\n".join(
        [
            f"{'Would import' if check else 'Imported'} {result.name!r} ({result.uuid}) with {taken}.",
            f"The rendered files of {counted(result.reproduced, 'instance')} have BOSH's digests.",
            "BOSH's tasks, events and errand results are not taken." + " Nothing was changed." * check,
        ]
    )


def _to_pairs(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in text for text in texts):
        raise click.BadParameter("write KEY=VALUE")
    return dict(text.split("=", 1) for text in texts)


@command()
@click.argument("template", type=_PATH)
@click.option("--name", required=True, metavar="NAME", help="The deployment's name, which was the stack's.")
@click.option("--out", type=_PATH, required=True, metavar="DIR", help="A new or empty folder for the files.")
@click.option("--env-file", "env_files", type=_PATH, multiple=True, metavar="FILE", help="A Heat environment.")
@click.option(
    "--parameter", "parameters", multiple=True, metavar="KEY=VALUE", callback=_to_pairs, help="A parameter's value."
)
@click.option("--leave-out", multiple=True, metavar="NAME", help="A resource, a type of resource, or outputs.NAME.")
def import_heat(terminal: Terminal, template: Path, **flags: Any) -> None:
    """Turn a Heat template into a manifest, a cloud config and a release.

    \b
    Example:
      director import-heat stack.yaml --name shop --out shop --parameter flavor=m1.small
    """
    from director.operations.importing import import_heat

    result = import_heat.import_heat(template, **flags)
    for warning in result.warnings:
        terminal.note(click.style(f"Warning: {warning}", "bright_yellow"))
    words = [
        "--cloud",
        "sim",
        "--state",
        ".rehearsal",
        "deploy",
        result.manifest,
        "--cloud-config",
        result.cloud_config,
    ]
    lines = [f"Left out: {', '.join(result.left_out)}."] if result.left_out else []
    lines.append(f"Wrote {flags['out']}. To rehearse the deploy:")
    lines.append(f"  {command_line(*words)}" + "".join(f" -v {name}=VALUE" for name in result.variables))
    terminal.result(vars(result), "\n".join(lines))


COMMANDS = [import_bosh, import_heat]
