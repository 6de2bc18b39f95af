"""Opens a release, whatever its form."""

from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from director.artifacts.git_repositories import is_git, open_from_git
from director.artifacts.opened import OpenedRelease
from director.artifacts.release_folders import build_release
from director.artifacts.release_tarballs import unpack_release
from director.artifacts.sources import obtained
from planners.codes import Code
from planners.domain.catalog import Release
from planners.errors import Location, ProblemCollector, suggest
from planners.manifests.sources import ReleaseRef


def open_release(
    source: str,
    scratch: Path,
    *,
    digest: str | None = None,
    base: Path | None = None,
    name: str | None = None,
    wanted: ReleaseRef | None = None,
) -> OpenedRelease:
    """Open the tarball or folder at a path or a file, http or https URL. Relative ones start at `base`.

    Writes only under `scratch`, which several releases may share. A folder has no digest to check.

    `source` may also be a git URL. Then `wanted` chooses among the repository's releases.
    """
    if is_git(source):
        opened = open_from_git(source, scratch, base, wanted)
        _check_references(opened.release, Location(f"release {opened.release.name}"))
        return opened
    with obtained(source, scratch, digest, base, Code.ReleaseSha1DoesNotMatch, name) as found:
        opened = build_release(found) if found.path.is_dir() else unpack_release(found)
    _check_references(opened.release, Location(found.name))
    return opened


def _check_references(release: Release, at: Location) -> None:
    problems = ProblemCollector()
    dependencies = {name: package.dependencies for name, package in release.packages.items()}
    users = [(Code.JobMissingPackage, f"job {name!r}", job.packages) for name, job in release.jobs.items()]
    users += [(Code.ReleaseInvalidPackage, f"package {name!r}", needed) for name, needed in dependencies.items()]
    for code, user, needed in users:
        for name in needed:
            if name not in release.packages:
                cause = f"{user} needs the package {name!r}, which the release does not have"
                problems.error(code, cause, suggest(name, release.packages, "add that package"), at)
    try:
        TopologicalSorter(dependencies).prepare()
    except CycleError as error:
        cause = f"packages depend on each other in a cycle: {' -> '.join(reversed(error.args[1]))}"
        problems.error(Code.ReleaseInvalidPackage, cause, "remove one of these dependencies", at)
    problems.raise_errors()
