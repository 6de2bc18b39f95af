"""Commands that act on deployed instances."""

from pathlib import Path
from typing import Any

import click

from director.cli.flags import FILE, with_rollout
from director.cli.terminal import Terminal, command


def _state_command(verb: str, summary: str, done: str) -> click.Command:
    @command(verb, f"{summary}\n\n\b\nExample:\n  director -d quickstart {verb} web/0")
    @click.argument("target", required=False, metavar="[GROUP[/INDEX-OR-ID]]")
    @click.option(
        "--converge/--no-converge",
        default=True,
        help="Also bring the other instances in line with the manifest in force (the default), or touch no other.",
    )
    @click.option(
        "--fix", is_flag=True, help="Rebuild the target's VMs that are missing or silent, keeping their disks."
    )
    @click.option("--dry-run", is_flag=True, help="Only show the plan.")
    @with_rollout
    def run(terminal: Terminal, target: str | None, dry_run: bool, **flags: Any) -> None:
        if dry_run:
            plan = terminal.director.plan_state_change(verb, terminal.deployment, target, **flags)
            return terminal.result(terminal.plan_document(plan), "") if terminal.as_json else terminal.show_plan(plan)
        result = getattr(terminal.director, verb)(terminal.deployment, target, **flags)
        return terminal.finished(result, f"{done} {target or terminal.deployment!r}")

    return run


start = _state_command("start", "Start the jobs of a deployment, a group or an instance.", "Started")
restart = _state_command("restart", "Stop and start jobs, on the same VMs.", "Restarted")
recreate = _state_command("recreate", "Replace VMs, keeping their disks and addresses.", "Recreated")
stop = _state_command("stop", "Stop jobs; with --hard, also delete their VMs.", "Stopped")
stop.params.insert(1, click.Option(["--hard/--soft"], help="Delete the VMs too. Disks and addresses are kept."))


@command()
@click.argument("target", metavar="GROUP[/INDEX-OR-ID]")
def ignore(terminal: Terminal, target: str) -> None:
    """Keep deploys and repairs away from an instance.

    \b
    Example:
      director -d quickstart ignore web/2
    """
    terminal.director.ignore(terminal.deployment, target)
    terminal.result({"target": target, "ignored": True}, f"{target} is ignored")


@command()
@click.argument("target", metavar="GROUP[/INDEX-OR-ID]")
def unignore(terminal: Terminal, target: str) -> None:
    """Let an ignored instance be updated again.

    \b
    Example:
      director -d quickstart unignore web/2
    """
    terminal.director.unignore(terminal.deployment, target)
    terminal.result({"target": target, "ignored": False}, f"{target} is no longer ignored")


@command()
def errands(terminal: Terminal) -> None:
    """List a deployment's errands.

    \b
    Example:
      director -d quickstart errands
    """
    terminal.table([{"name": name} for name in terminal.director.errands(terminal.deployment)], {"Name": "name"})


@command()
@click.argument("name")
@click.option("--instance", "instances", multiple=True, metavar="GROUP[/INDEX-OR-ID]", help="Run it only here.")
@click.option("--keep-alive", is_flag=True, help="Keep the errand's own VMs afterwards.")
@click.option("--when-changed", is_flag=True, help="Skip it if its last run succeeded, and nothing has changed.")
@click.option("--download-logs", is_flag=True, help="Save its logs.")
@click.option("--logs-dir", type=FILE, default=".", metavar="DIR", help="Where to save them.")
def run_errand(terminal: Terminal, name: str, download_logs: bool, logs_dir: Path, **flags: Any) -> int:
    """Run an errand. The exit status is 1 if it fails anywhere.

    \b
    Example:
      director -d quickstart run-errand smoke-test --instance web/0
    """
    from models.files import copy_private

    if download_logs and not logs_dir.is_dir():
        raise click.UsageError(f"there is no folder {logs_dir}")
    results = terminal.director.run_errand(terminal.deployment, name, **flags)
    documents, texts = [], []
    for result in results:
        saved = None
        if download_logs and result.logs:
            file_name = f"{result.errand}.{result.instance_id}.tgz".replace("/", "_")
            saved = str(copy_private(result.logs, logs_dir / file_name))
        documents.append({**vars(result), "logs": saved})
        heading = click.style(f"{result.group}/{result.index}: exit code {result.exit_code}", bold=True)
        texts += [heading, result.stdout.rstrip("\n"), result.stderr.rstrip("\n"), saved and f"Logs: {saved}"]
    terminal.result(documents, "\n".join(filter(None, texts)))
    return int(any(result.exit_code for result in results))


COMMANDS = [start, stop, restart, recreate, ignore, unignore, errands, run_errand]
