"""The method of `Director` that renders an instance's files."""

from __future__ import annotations

from typing import TYPE_CHECKING

from director.api.base import MethodGroup
from director.credentials.sources import Sources
from director.pipeline.inputs import read_manifest

if TYPE_CHECKING:
    from director.pipeline.rendered_instance import RenderedInstance
    from planners.manifests.loading import Document


class RenderMethods(MethodGroup):
    def render(
        self,
        manifest: Document,
        instance: str,
        *,
        sources: Sources | None = None,
        cloud_config: Document | None = None,
        deployment: str | None = None,
    ) -> RenderedInstance:
        """Returns the files that a deploy would give `instance`, a `GROUP/INDEX`, secrets included. It changes nothing.

        `deployment` names a nested deployment.
        """
        from director.operations import rendering

        submission = read_manifest(manifest, sources or Sources(), cloud_config, self._operator.reads_files)
        return rendering.render(self._workspace, submission, instance, deployment)
