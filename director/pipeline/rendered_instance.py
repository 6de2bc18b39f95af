"""The rendered files of one instance, as a deploy would give them to its VM."""

from collections.abc import Mapping
from dataclasses import field
from pathlib import Path

from director.templates.archive import with_links_file
from director.templates.folders import write_jobs
from director.templates.renderer import TemplateRenderer
from planners.deployments.planned_instance import PlannedInstance
from planners.frozen import frozen, replace
from planners.instances.changed_files import Files


@frozen
class RenderedInstance:
    """The files of one instance's jobs. They may hold secrets."""

    deployment: str
    name: str
    files: Mapping[str, str] = field(repr=False)
    """The text of each file, by `JOB/PATH`. Bytes that are not UTF-8 are surrogate escapes."""
    warnings: tuple[str, ...] = ()

    def write(self, out: str | Path) -> None:
        """Writes the files to `out/JOB/PATH`, for the owner alone. It replaces only what it has written before."""
        write_jobs(self.files, Path(out))


def render_instance(
    planned: PlannedInstance, renderer: TemplateRenderer, known: Mapping[str, Files]
) -> RenderedInstance:
    """Renders the jobs whose files are not among those `known` by their digest."""
    lacking = [job for job in planned.jobs if job.digest not in known]
    results = renderer([replace(job.request(planned.deployment), checks_schema=True) for job in lacking])
    found = {**known, **{job.digest: renderer.files[made] for job, [made] in zip(lacking, results, strict=True)}}
    files: dict[str, str] = {}
    for job in planned.jobs:
        files |= {f"{job.job.name}/{path}": text for path, text in with_links_file(found[job.digest]).items()}
    return RenderedInstance(planned.deployment, planned.name, dict(sorted(files.items())), planned.warnings)
