"""The methods of `Director` for groups that have `scaling`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

from director.api.base import MethodGroup, Pace, request_of
from planners.domain.request import Verb

if TYPE_CHECKING:
    from director.operations.scaling import PolicyUrl
    from director.pipeline.runner import Result


class ScalingMethods(MethodGroup):
    def scale(self, deployment: str, group: str, count: int, **pace: Unpack[Pace]) -> Result:
        """Sets a group's size. It touches only the instances that come or go, and the consumers of their links."""
        from director.operations import scaling

        return scaling.scale(self._workspace, self._operator, deployment, group, count, request_of(Verb.SCALE, pace))

    def scaling_policies(self, deployment: str | None = None) -> list[PolicyUrl]:
        """Returns each policy with its signed URL, with which anyone can resize its group."""
        from director.operations import scaling

        return scaling.scaling_policies(self._workspace, deployment)
