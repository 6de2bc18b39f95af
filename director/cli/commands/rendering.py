"""The command that writes out an instance's files."""

from pathlib import Path
from typing import Any

import click

from director.cli.flags import FILE, with_sources
from director.cli.offline_flags import check_offline_flags, offline_flags
from director.cli.terminal import Terminal, command
from planners.wording import counted


@command()
@click.argument("manifest", type=FILE)
@click.argument("instance", metavar="GROUP/INDEX")
@click.option("--out", type=FILE, required=True, metavar="DIR", help="The folder that gets JOB/... for each job.")
@click.option("--cloud-config", type=FILE, multiple=True, help="Instead of the stored default cloud config.")
@click.option("--offline", is_flag=True, help="Use no state, but release folders. Needs --cloud-config.")
@offline_flags
@with_sources
def render(terminal: Terminal, manifest: Path, instance: str, out: Path, offline: bool, **flags: Any) -> None:
    """Write the files that a deploy would give an instance, secrets included.

    \b
    Example:
      director render manifest.yml web/0 --out rendered
    """
    flags = check_offline_flags(offline, flags) | {"deployment": terminal.typed_deployment}
    if offline:
        from director.operations.offline_rendering import render_offline

        rendered = render_offline(manifest, instance, **flags)
    else:
        rendered = terminal.director.render(manifest, instance, **flags)
    rendered.write(out)
    for warning in rendered.warnings:
        terminal.note(f"Warning: {warning}")
    document = {"deployment": rendered.deployment, "instance": rendered.name, "out": str(out)}
    terminal.result(
        document | {"files": list(rendered.files), "warnings": list(rendered.warnings)},
        f"Wrote {counted(len(rendered.files), 'file')} of {rendered.name} to {out}",
    )


COMMANDS = [render]
