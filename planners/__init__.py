"""The planners turn manifests and stored state into a plan.

They use no database, network, clock or randomness, and write no files. The names in `__all__` are the public API, which
docs/planner-api.md describes.
"""

from typing import TYPE_CHECKING

from planners.lazy import on_first_use

__all__ = ["Action", "Change", "DirectorError", "Plan", "State", "plan_deploy", "state_after"]

if TYPE_CHECKING:
    from planners.deployments.outcome import state_after
    from planners.domain.change import Action, Change
    from planners.domain.plan import Plan
    from planners.domain.state import State
    from planners.errors import DirectorError
    from planners.offline import plan_deploy
else:
    __getattr__ = on_first_use(
        __name__,
        {
            "Action": "domain.change",
            "Change": "domain.change",
            "DirectorError": "errors",
            "Plan": "domain.plan",
            "State": "domain.state",
            "plan_deploy": "offline",
            "state_after": "deployments.outcome",
        },
    )
