"""Finds the texts of rendered files: those of the plan, those in the state, and those that have to be made again."""

from collections.abc import Sequence
from contextlib import suppress

from director.templates.renderer import TemplateRenderer
from director.workspace import Workspace
from planners.domain.rendering import RenderRequest
from planners.errors import DirectorError
from planners.instances.changed_files import Files, RenderedJob


def read_rendered_files(
    workspace: Workspace, renderer: TemplateRenderer, deployment: str, jobs: Sequence[RenderedJob]
) -> dict[str, Files]:
    """Returns the files of some jobs, by digest.

    Files that hold a config server's values are not stored, so they are rendered again. They are left out if that
    fails, or gives other files, as it does for a template that draws random numbers.
    """
    wanted = {job.digest: job for job in jobs}
    stored: dict[str, Files] = {}
    with suppress(DirectorError):  # A deploy that replaces damaged files must not fail over them.
        stored |= workspace.store.deployments.rendered_file_sets(deployment, wanted.keys() - renderer.files.keys())
    lacking: dict[str, list[RenderedJob]] = {}
    for digest, job in wanted.items():
        if digest not in stored and digest not in renderer.files:
            lacking.setdefault(job.job.key, []).append(job)
    for alike in lacking.values():
        installed = alike[0].job
        with suppress(DirectorError):
            renderer([RenderRequest(installed.spec, installed.context, [job.view(deployment) for job in alike])])
    return stored | {digest: renderer.files[digest] for digest in wanted if digest in renderer.files}
