"""Commands that say what is deployed."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from director.cli.commands.access import follow_logs
from director.cli.flags import FILE
from director.cli.tables import aligned, printable
from director.cli.terminal import Terminal, command, row_of, when
from planners.codes import Code
from planners.errors import DirectorError, suggest

if TYPE_CHECKING:
    from planners.views.comparison import Difference


@command()
def deployments(terminal: Terminal) -> None:
    """List the deployments, and how the last attempt at each went.

    \b
    Example:
      director deployments
    """
    keys = ("name", "parent", "status", "releases", "stemcells")
    rows = [row_of(info, *keys) for info in terminal.director.deployments()]
    terminal.table(rows, {key.capitalize(): key for key in keys})


@command()
@click.option("-p", "--ps", is_flag=True, help="Ask the agents, and list each process.")
@click.option("-f", "--failing", is_flag=True, help="Only those that should be running and are not.")
@click.option("-i", "--details", is_flag=True, help="Add ids and cloud ids.")
def instances(terminal: Terminal, ps: bool, failing: bool, details: bool) -> None:
    """List the instances of a deployment, or of all.

    \b
    Example:
      director -d quickstart instances --ps
    """
    found = terminal.instances(ask_agents=ps or failing)
    if failing:
        found = [i for i in found if i.is_failing]
    columns: dict[str, Any] = _instance_columns(terminal) | {"State": _state, "Disk MB": _of_disks("mb")}
    if details:
        columns |= {"ID": "id", "Bootstrap": "bootstrap", "VM": "vm_cid", "Disk": _of_disks("cid")}
    if ps or failing:
        columns["Jobs"] = "process_state"
        columns["Processes"] = lambda row: [f"{p.get('name')}: {p.get('state')}" for p in row["processes"]]
    terminal.table(list(map(vars, found)), columns)


@command()
@click.option("--vitals", is_flag=True, help="Add load and memory.")
def vms(terminal: Terminal, vitals: bool) -> None:
    """List the VMs of a deployment, or of all, with what their agents say.

    \b
    Example:
      director -d quickstart vms
    """
    rows = [vars(i) for i in terminal.instances(ask_agents=True) if i.vm_cid]
    columns = _instance_columns(terminal) | {"Jobs": "process_state", "VM": "vm_cid", "Stemcell": "stemcell"}
    if vitals:
        columns["Load"] = lambda row: (row["vitals"] or {}).get("load")
        columns["Memory %"] = lambda row: (row["vitals"] or {}).get("mem", {}).get("percent")
    terminal.table(rows, columns)


def _instance_columns(terminal: Terminal) -> dict[str, Any]:
    return {
        **({} if terminal.chosen_deployment else {"Deployment": "deployment"}),
        "Instance": lambda row: f"{row['group']}/{row['index']}",
        "AZ": "az",
        "IPs": lambda row: [ip for ip in row["ips"].values() if ip],
    }


def _of_disks(key: str) -> Callable[[Any], Any]:
    """Returns the column that shows one fact of each of an instance's disks, after the disk's name if it has one."""
    return lambda row: ", ".join(f"{disk['name']} {disk[key]}".strip() for disk in row["disks"]) or None


def _state(row: dict[str, Any]) -> str:
    lacks_vm = row["vm_cid"] is None and row["state"] != "detached"
    return f"{row['state']}{', no VM' * lacks_vm}{', ignored' * row['ignored']}"


@command()
def manifest(terminal: Terminal) -> None:
    """Print the manifest in force.

    \b
    Example:
      director -d quickstart manifest > deployed.yml
    """
    terminal.yaml(terminal.director.manifest(terminal.deployment), "manifest")


@command()
@click.argument("name", required=False)
def variables(terminal: Terminal, name: str | None) -> None:
    """List the generated variables, or print the value of one.

    \b
    Example:
      director -d quickstart variables admin_password
    """
    from planners.documents import dump

    values = terminal.director.variables(terminal.deployment)
    if name is None:
        return terminal.table([{"name": known} for known in values], {"Name": "name"})
    if name not in values:
        fix = suggest(name, values, "declare it under 'variables' and give it no value")
        fix += "; a value from -v, -l or a vars store is used as it is, and is not listed"
        raise DirectorError(Code.ConfigServerFetchError, f"no variable {name!r} has been generated", fix)
    value = values[name]
    return terminal.result(value, value if isinstance(value, str) else dump(value).removesuffix("\n"))


@command()
def outputs(terminal: Terminal) -> None:
    """Print a deployment's outputs, as of its last success.

    \b
    Example:
      director -d telecom outputs
    """
    from planners.documents import dump

    values = terminal.director.outputs(terminal.deployment)
    terminal.result(values, dump(values).removesuffix("\n"))


@command()
@click.argument("revisions", nargs=-1, type=click.IntRange(1), metavar="[OLD [NEW]]")
@click.option("--diff", is_flag=True, help="Compare revisions: the two named, or by default the last two.")
@click.option("--no-redact", is_flag=True, help="Show the values of properties and variables.")
def history(terminal: Terminal, revisions: tuple[int, ...], diff: bool, no_redact: bool) -> None:
    """List every attempt to deploy, or say how two of them differ.

    With one revision, it is compared with the latest.

    \b
    Example:
      director -d quickstart history
      director -d quickstart history --diff 2 3
    """
    if len(revisions) > 2:
        raise click.UsageError("name at most two revisions")
    attempts = terminal.director.history(terminal.deployment)
    if not (diff or revisions):
        columns: dict[str, Any] = {"Revision": "number", "Time": lambda row: when(row["created_at"])}
        columns |= {"Action": "verb", "Status": "status", "Task": "task", "Same as": "same_as", "By": "user"}
        if any(attempt.proposal for attempt in attempts):
            columns |= {"Proposal": "proposal", "Proposed by": "proposed_by"}
            columns["Approved by"] = lambda row: ", ".join(row["approved_by"]) or None
        if any(attempt.message for attempt in attempts):
            columns["Message"] = lambda row: row["message"] or None
        first = {attempt.digest: attempt.number for attempt in reversed(attempts) if not attempt.is_deletion}
        rows = [
            row_of(attempt, "number", "verb", "status", "created_at", "task", "user", "message")
            | row_of(attempt, "proposal", "proposed_by", "approved_by")
            | {"same_as": first[attempt.digest] if first.get(attempt.digest, attempt.number) < attempt.number else None}
            for attempt in attempts
        ]
        return terminal.table(rows, columns)
    latest = attempts[-1].number
    old, new = (*revisions, latest)[:2] if revisions else (max(latest - 1, 1), latest)
    differences = terminal.director.diff(terminal.deployment, old, new, redact=not no_redact)
    return show_differences(terminal, differences, f"Revisions {old} and {new} are the same")


def show_differences(terminal: Terminal, differences: "Sequence[Difference]", without_any: str) -> None:
    colours = {"added": "green", "removed": "red", "changed": "yellow"}
    lines = [click.style(str(difference), colours[difference.kind]) for difference in differences]
    terminal.result(list(map(vars, differences)), "\n".join(lines) or without_any)


@command()
def wait_conditions(terminal: Terminal) -> None:
    """Show wait conditions, with their signed URLs and their signals.

    \b
    Example:
      director -d telecom wait-conditions
    """
    documents, texts = [], []
    for info in terminal.director.wait_conditions(terminal.chosen_deployment):
        signals = [
            {"id": s.id, "status": "SUCCESS" if s.success else "FAILURE", "reason": s.reason, "data": s.data}
            | {"received_at": s.received_at}
            for s in info.signals
        ]
        documents.append({**vars(info), "signals": signals})
        heading = f"{info.deployment}: {info.name} is {info.status}, with {len(signals)} of {info.count} signals"
        lines = [click.style(heading, bold=True), info.url]
        if signals:
            rows = ([when(s["received_at"]), s["id"], s["status"], s["reason"], json.dumps(s["data"])] for s in signals)
            lines += aligned(["Received", "Id", "Status", "Reason", "Data"], rows).splitlines()
        texts.append("\n  ".join(lines))
    terminal.result(documents, "\n\n".join(texts) or "There are no wait conditions")


@command()
@click.argument("target", required=False, metavar="[GROUP[/INDEX-OR-ID]]")
@click.option("--dir", "folder", type=FILE, default=".", metavar="DIR", help="Where to save the archive.")
@click.option("--num", type=click.IntRange(1), metavar="N", help="Print the last N lines of each log instead.")
@click.option("--job", "jobs", multiple=True, metavar="NAME", help="Only this job's logs.")
@click.option("--only", multiple=True, metavar="GLOB", help="Only the files that match; without a /, in any folder.")
@click.option("--agent", is_flag=True, help="The agent's logs instead of the jobs'.")
@click.option("-f", "--follow", is_flag=True, help="Print the last lines, and then new ones until Ctrl-C.")
def logs(terminal: Terminal, target: str | None, folder: Path, num: int | None, follow: bool, **which: Any) -> None:
    """Fetch the logs of a deployment, a group or an instance.

    \b
    Example:
      director -d quickstart logs web/0 --num 20
      director -d quickstart logs web --follow
    """
    from tarfile import TarError
    from tempfile import NamedTemporaryFile

    deployment, agent = terminal.deployment, which["agent"]
    anywhere = [f"**/{pattern}" for pattern in which["only"] if "/" not in pattern]
    patterns = [*which["only"], *anywhere, *(f"{job}/**/*" for job in which["jobs"])]
    asked = " or ".join([*map(repr, which["only"]), *(f"job {job!r}" for job in which["jobs"])])
    nothing = f"No log that has any lines matches {asked}" if asked else "No log has any lines"
    if follow:
        return follow_logs(terminal, target, num or 10, agent, patterns)
    if num is None:
        name = ".".join([deployment, *(target.split("/") if target else ())])
        archive = folder / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}.tgz"
        terminal.director.logs(deployment, archive, target, agent=agent, only=patterns)
        with archive.open("rb") as saved, suppress(TarError):
            if next(_tails(saved, 1, ""), None) is None:
                terminal.note(nothing)
        return terminal.result({"archive": str(archive)}, str(archive))
    with NamedTemporaryFile() as file:
        terminal.director.logs(deployment, file.name, target, agent=agent, only=patterns)
        tails = dict(_tails(file, num, ""))
    if not tails:
        terminal.note(nothing)
    texts = ("\n".join([click.style(f"==> {printable(name)} <==", bold=True), *lines]) for name, lines in tails.items())
    return terminal.result(tails, "\n\n".join(texts))


def _tails(archive: IO[bytes], lines: int, prefix: str) -> Iterator[tuple[str, list[str]]]:
    import tarfile
    from collections import deque

    with tarfile.open(fileobj=archive) as tar:
        for member in sorted(tar, key=lambda member: member.name):
            file, name = tar.extractfile(member) if member.isfile() and member.size else None, member.name
            if file and name.endswith(".tgz") and not prefix:
                yield from _tails(file, lines, f"{name.removesuffix('.tgz')}: ")
            elif file:
                tail = (line.decode(errors="replace").rstrip() for line in deque(file, lines))
                yield prefix + name.removeprefix("./"), [printable(line) for line in tail]


COMMANDS = [deployments, instances, vms, manifest, variables, outputs, history, wait_conditions, logs]
