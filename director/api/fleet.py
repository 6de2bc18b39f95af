"""The methods of `Director` that plan and deploy every deployment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Unpack

from director.api.base import MethodGroup, Pace, as_sequence, request_of
from director.credentials.sources import Sources
from director.pipeline.configs import CLOUD, DEFAULT, RUNTIME
from planners.domain.request import Verb

if TYPE_CHECKING:
    from director.pipeline.runner import Result
    from planners.manifests.loading import Document
    from planners.views.fleet import FleetPlan


class FleetMethods(MethodGroup):
    def plan_all(
        self,
        *,
        cloud_config: Document | None = None,
        runtime_config: Document | None = None,
        config_name: str = DEFAULT,
        sources: Sources | None = None,
        skip: str | Sequence[str] = (),
        refresh: bool = False,
        **pace: Unpack[Pace],
    ) -> FleetPlan:
        """Returns what `deploy_all` would do. A deployment that cannot be planned has `problems`, and hides no other.

        A `cloud_config` or `runtime_config`, filled in from `sources`, is taken to be stored under `config_name`.
        """
        from director.operations import configs
        from director.operations.estate import fleet

        workspace, operator, given = self._workspace, self._operator, {CLOUD: cloud_config, RUNTIME: runtime_config}
        unstored = [
            configs.preview_config(workspace, operator, type, config_name, config, sources or Sources())
            for type, config in given.items()
            if config is not None
        ]
        return fleet.plan_all(workspace, operator, request_of(Verb.DEPLOY, pace), unstored, as_sequence(skip), refresh)

    def deploy_all(
        self,
        *,
        skip: str | Sequence[str] = (),
        agreed: Mapping[str, str] | None = None,
        message: str = "",
        **pace: Unpack[Pace],
    ) -> list[Result]:
        """Deploys each manifest in force with today's configs, links and `latest`, providers before consumers.

        It stops at the first failure, and passes over what is up to date. The operator confirms each plan, except one
        that is as in the `FleetPlan` whose `digests` are given as `agreed`.
        """
        from director.operations.estate import fleet

        return fleet.deploy_all(
            self._workspace, self._operator, request_of(Verb.DEPLOY, pace), as_sequence(skip), agreed, message
        )
