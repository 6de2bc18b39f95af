"""A plan that waits to be carried out, and what must still hold when it is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from director.artifacts.opened import OpenedRelease
from director.templates.renderer import TemplateRenderer
from director.workspace import Workspace
from models.configs import Config
from models.unit_of_work import Conceal
from planners.domain.plan import Plan
from planners.domain.request import Request
from planners.domain.state import State
from planners.frozen import frozen

if TYPE_CHECKING:
    from director.tasks.running import RunningTask

REMOVALS = "removals"
"""A setting that changes whenever a release or a stemcell is deleted."""

StoreInputs = Callable[[int], None]
"""Runs inside the transaction that reserves a plan, and is given the task's id."""


@frozen
class DraftedPlan:
    """A plan, with the state that it was based on and the inputs to store if it is accepted."""

    plan: Plan
    basis: Mapping[str, object]
    """What `basis_of` said when the plan was made."""
    renderer: TemplateRenderer
    copy_inputs: Callable[[], StoreInputs] = lambda: lambda task: None
    """Writes the files that the plan brings, and returns what stores its rows."""
    incoming: Sequence[OpenedRelease] = ()
    """The releases that the plan brings, which are not stored yet."""
    complete: Callable[["RunningTask"], "DraftedPlan"] | None = None
    """Does what a config server's values need once the plan is confirmed, and returns the plan to reserve."""
    stored: State | None = None
    """The state as it is stored, if the plan's own has values in place of its pins."""
    conceal: Conceal | None = None

    @property
    def before(self) -> State:
        """The state that the plan was made from, as it is stored."""
        return self.stored or self.plan.before

    def also_storing(self, store_more: Callable[[Plan, int], None]) -> "DraftedPlan":
        """This plan with more to do in the transaction that reserves it. `store_more` is also given the task's id."""

        def copy_inputs() -> StoreInputs:
            store_inputs = self.copy_inputs()

            def store_both(task: int) -> None:
                store_inputs(task)
                store_more(self.plan, task)

            return store_both

        def complete(task: "RunningTask") -> DraftedPlan:
            assert self.complete is not None
            return self.complete(task).also_storing(store_more)

        return replace(self, copy_inputs=copy_inputs, complete=complete if self.complete else None)


MakePlan = Callable[[Request], DraftedPlan]
"""Makes a plan. It is called again when another run has moved the state."""


def stamp_name(deployment: str) -> str:
    return f"deployment {deployment!r}"


def basis_of(
    workspace: Workspace, plan: Plan, stamps: Mapping[str, str], configs: Sequence[Config]
) -> dict[str, object]:
    """What must still hold when a plan is reserved, by the name that an operator would know it under."""
    basis: dict[str, object] = {stamp_name(p.deployment): stamps.get(p.deployment) for p in plan.root.walk()}
    return basis | director_basis(workspace, configs)


def director_basis(workspace: Workspace, configs: Sequence[Config]) -> dict[str, object]:
    """The part of a plan's basis that is the same for every deployment."""
    return {
        "the state folder": workspace.setting("uuid"),
        "a setting": workspace.store.settings_stamp(),
        "a config": [config.id for config in configs],
        "the stored releases or stemcells": workspace.store.settings().get(REMOVALS),
    }
