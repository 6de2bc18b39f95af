"""Renders the files of one instance of a manifest, and changes nothing."""

from director.pipeline.inputs import Submission
from director.pipeline.planning import drafting
from director.pipeline.rendered_files import read_rendered_files
from director.pipeline.rendered_instance import RenderedInstance, render_instance
from director.workspace import Workspace
from planners.deployments.planned_instance import planned_instance


def render(workspace: Workspace, submission: Submission, instance: str, deployment: str | None) -> RenderedInstance:
    """Returns the files that a deploy would give an instance, with the state's addresses, links and variables."""
    with drafting(workspace, submission) as draft:
        renderer = draft.lookups.renderer
        planned = planned_instance(lambda request: draft.make_plan(request).plan, instance, deployment)
        return render_instance(
            planned, renderer, read_rendered_files(workspace, renderer, planned.deployment, planned.jobs)
        )
