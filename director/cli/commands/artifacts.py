"""Commands about releases and stemcells."""

import click

from director.cli.terminal import Terminal, command

_force = click.option("--force", is_flag=True, help="Drop its record even if the cloud fails to delete it.")
_digest = click.option("--sha1", metavar="DIGEST", help="Check it against this: SHA-1 in hex, or sha256:HEX.")


@command()
@click.argument("source", default=".", metavar="[TARBALL|FOLDER|URL]")
@_digest
@click.option("--fix", is_flag=True, help="Replace its stored jobs and packages, and drop what was compiled from them.")
@click.option("--rebase", is_flag=True, help="Number a dev release as the next after those that are stored.")
def upload_release(terminal: Terminal, source: str, sha1: str | None, fix: bool, rebase: bool) -> None:
    """Store a release.

    \b
    Example:
      director upload-release fixtures/quickstart/release
    """
    release = terminal.director.upload_release(source, sha1=sha1, fix=fix, rebase=rebase)
    terminal.result({"name": release.name, "version": release.version}, f"Stored release {release}")


@command()
@click.argument("release", metavar="NAME/VERSION")
@click.argument("stemcell", metavar="OS/VERSION")
@click.option("--job", multiple=True, metavar="NAME", help="Export only this job, with its packages.")
@click.option("--dir", default=".", metavar="FOLDER", help="Where to write the tarball. [default: .]")
def export_release(terminal: Terminal, release: str, stemcell: str, job: tuple[str, ...], dir: str) -> None:
    """Compile a deployment's release for a stemcell, into a tarball.

    \b
    Example:
      director -d quickstart export-release quickstart/0+dev.1 host/1
    """
    path = terminal.director.export_release(terminal.deployment, release, stemcell, job=job, dir=dir)
    terminal.result({"path": str(path)}, str(path))


@command()
@click.argument("source", metavar="TARBALL|URL")
@_digest
def upload_stemcell(terminal: Terminal, source: str, sha1: str | None) -> None:
    """Give the cloud a stemcell.

    \b
    Example:
      director upload-stemcell ubuntu-jammy.tgz
    """
    stemcell = terminal.director.upload_stemcell(source, sha1=sha1)
    document = {"name": stemcell.name, "os": stemcell.os, "version": stemcell.version}
    terminal.result(document, f"Stored stemcell {stemcell}")


@command()
def releases(terminal: Terminal) -> None:
    """List the releases.

    \b
    Example:
      director releases
    """
    columns = {"Name": "name", "Version": "version", "Commit": "commit_hash", "Used by": "deployments"}
    terminal.table(list(map(vars, terminal.director.releases())), columns)


@command()
def stemcells(terminal: Terminal) -> None:
    """List the stemcells.

    \b
    Example:
      director stemcells
    """
    columns = {"Name": "name", "Version": "version", "OS": "os", "CPI": "cpi", "CID": "cid", "Used by": "deployments"}
    terminal.table(list(map(vars, terminal.director.stemcells())), columns)


def _deletion(noun: str, example: str) -> click.Command:
    @click.argument("which", metavar="NAME[/VERSION]")
    def delete(terminal: Terminal, which: str, **flags: bool) -> None:
        name, _, version = which.partition("/")
        terminal.confirm(f"Delete {noun} {which}{'' if version else ', every version of it'}?")
        getattr(terminal.director, f"delete_{noun}")(name, version or None, **flags)
        terminal.result({"name": name, "version": version or None}, f"Deleted {noun} {which}")

    help = f"Delete a {noun} that no deployment uses.\n\n\b\nExample:\n  director delete-{noun} {example}"
    return command(f"delete-{noun}", help=help)(delete)


COMMANDS = [
    upload_release,
    export_release,
    releases,
    _deletion("release", "quickstart/0+dev.1"),
    upload_stemcell,
    stemcells,
    _force(_deletion("stemcell", "bosh-warden-boshlite-ubuntu-jammy-go_agent/1.1")),
]
