"""The contents of a job's tarball."""

import posixpath
from collections.abc import Callable, Mapping
from pathlib import Path

from director.artifacts.archives import Tarball
from planners.codes import Code
from planners.domain.catalog import JobSpec
from planners.errors import Location, ProblemCollector


def read_job_files(archive: Path, name: str) -> dict[str, bytes]:
    return Tarball(archive, name, Code.JobInvalidArchive).read(lambda _: True)


def template_paths(job: JobSpec) -> Mapping[str, str]:
    """Where each of the job's templates, and its `monit`, lies in the job's tarball or folder, by destination."""
    paths = {destination: posixpath.normpath(f"templates/{source}") for source, destination in job.templates.items()}
    return {**paths, "monit": "monit"}


def check_job(job: JobSpec, name: str, exists: Callable[[str], bool], at: Location) -> None:
    """Check the spec of the job that its release calls `name` against the files beside it."""
    problems = ProblemCollector()
    if job.name != name:
        problems.error(Code.JobInvalidArchive, f"job {name!r} is named {job.name!r} in its spec", "use one name", at)
    for path in template_paths(job).values():
        if path == "monit" and not exists(path):
            fix = "add one; it is empty if the job runs no process"
            problems.error(Code.JobMissingMonit, f"job {name!r} has no monit file", fix, at)
        elif not exists(path):
            fix = "add the file, or take it out of the spec's 'templates'"
            problems.error(Code.JobMissingTemplateFile, f"job {name!r} has no file {path!r}", fix, at)
    problems.raise_errors()
