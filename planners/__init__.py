"""Decides: values in, a plan out. No database, network, clock, randomness or file writes.

The names in `__all__` are the public API, which docs/planner-api.md describes.
"""

from typing import TYPE_CHECKING

from planners.lazy import on_first_use

__all__ = ["Action", "Change", "DirectorError", "Plan", "State", "plan_deploy", "state_after"]

if TYPE_CHECKING:
    from planners.errors import DirectorError
    from planners.offline import plan_deploy
    from planners.outcome import state_after
    from planners.plan import Action, Change, Plan
    from planners.state import State
else:
    __getattr__ = on_first_use(
        __name__,
        dict.fromkeys(("Action", "Change", "Plan"), "plan")
        | {"DirectorError": "errors", "State": "state", "plan_deploy": "offline", "state_after": "outcome"},
    )
