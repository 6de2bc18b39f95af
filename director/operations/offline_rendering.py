"""Renders the files of one instance from a release's folder, with no state."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from director.artifacts.release_folders import build_job
from director.credentials.sources import Sources
from director.operations.offline import OfflineFiles, read_inputs
from director.pipeline.rendered_instance import RenderedInstance, render_instance
from director.signals.handles import handle_of
from director.templates.renderer import TemplateRenderer
from planners.codes import Code
from planners.deployments.from_files import plan_offline
from planners.deployments.offline_lookups import OfflineLookups
from planners.deployments.planned_instance import planned_instance
from planners.domain.plan import Plan
from planners.domain.request import Request
from planners.domain.specs import InstalledJob
from planners.domain.state import State
from planners.errors import DirectorError
from planners.frozen import replace
from planners.manifests.loading import Document
from planners.warning_codes import WarningCode

_NO_MATTER = (WarningCode.MISSING_PACKAGE_SPEC, WarningCode.FLOATING_VERSION, WarningCode.NOT_RENDERED)
"""The warnings of an offline plan that do not concern rendered files."""


class _RenderingLookups(OfflineLookups):
    """Offline lookups with wait handles for templates to read. They lead nowhere."""

    def wait_handles(self, deployment: str, conditions: Sequence[str]) -> Mapping[str, Mapping[str, str]]:
        return {condition: handle_of("director.invalid", deployment, condition, "0" * 64) for condition in conditions}


def render_offline(
    manifest: Document,
    instance: str,
    *,
    cloud_config: Document | Sequence[Document],
    runtime_config: Document | Sequence[Document] = (),
    release_specs: str | Path | None = None,
    sources: Sources | None = None,
    settings: Document | None = None,
    deployment: str | None = None,
) -> RenderedInstance:
    """Returns the files that `instance`, a `GROUP/INDEX`, would get from a first deploy. Raises `DirectorError`.

    Its jobs' templates come from `release_specs`, or from the folder that a release's `url` names.
    """
    files = OfflineFiles(
        cloud_config=_several(cloud_config),
        runtime_config=_several(runtime_config),
        release_specs=Path(release_specs) if release_specs else None,
        settings=settings,
    )
    inputs, _ = read_inputs(manifest, sources or Sources(), files)
    lookups = _RenderingLookups(inputs.release_specs, [inputs.folder], settings)

    def make_plan(request: Request) -> Plan:
        return plan_offline(inputs, State(), replace(request, silenced_warnings=_NO_MATTER), lookups)

    planned = planned_instance(make_plan, instance, deployment)
    with TemporaryDirectory(prefix="director-") as scratch:
        archives = {each.job.name: _packed(each.job, lookups.release_folders, Path(scratch)) for each in planned.jobs}
        with TemplateRenderer(lambda job: archives[job.name], lambda: [inputs.given]) as renderer:
            return render_instance(planned, renderer, {})


def _several(documents: Document | Sequence[Document]) -> Sequence[Document]:
    return [documents] if isinstance(documents, str | Path | Mapping) else documents


def _packed(job: InstalledJob, release_folders: Mapping[str, Path], scratch: Path) -> Path:
    release = job.context["release"]["name"]
    folder = release_folders[release] / "jobs" / job.name if release in release_folders else None
    if folder is None or not folder.is_dir():
        cause = f"the templates of job {job.name!r} are not at hand, so it cannot be rendered offline"
        raise DirectorError(Code.JobNotFound, cause, f"give --release-specs a folder with {release}/jobs/{job.name}/")
    build_job(folder, scratch / f"{job.name}.tgz")
    return scratch / f"{job.name}.tgz"
