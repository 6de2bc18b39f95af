"""Fills in the pins of stored records before a plan is made, and puts pins in again before anything is stored."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from director.credentials.outside_store import OutsideStore
from director.pipeline.drafted_plan import DraftedPlan
from director.pipeline.outside_variables import OutsideVariables, pinned
from director.tasks.running import RunningTask
from director.templates.renderer import TemplateRenderer
from models.database import ConflictError
from models.revisions import Inputs
from planners.codes import Code
from planners.domain.desired import SharedLink
from planners.domain.plan import Plan
from planners.domain.rendering import RenderRequest
from planners.domain.request import Verb
from planners.domain.state import State
from planners.domain.variable_changes import Values
from planners.errors import DirectorError
from planners.instances.instance_specs import template_view
from planners.variables.pinned_records import RecordRewriter, pinned_parts
from planners.variables.pins import Concealer, Version, revealed, versions_in
from planners.views.document import is_within
from planners.warning_codes import CodedWarning, WarningCode
from planners.wording import listed

T = TypeVar("T")
_MOST_NAMES = 10


class Pinning:
    """Converts the records of one draft between their stored form, with pins, and the planner's, with values.

    A pin whose version the config server has lost stays as it is, so a deploy sees a difference and replaces it.
    """

    def __init__(self, outside: OutsideStore, variables: OutsideVariables) -> None:
        self.variables = variables
        self._outside = outside
        self._as_stored: dict[int, tuple[Any, Any]] = {}
        """Each part that was filled in and its stored form, by the former's identity."""
        self._taken_over: set[Version] = set()
        """The versions that the plan gets from other deployments, through links or as a child's variables."""

    def is_needed_by(self, plan: Plan) -> bool:
        """Whether a plan that was made from the records as they are stored would apply a pin."""
        return bool(_pins_to_apply(plan))

    def state(self, stored: State, names: Collection[str]) -> State:
        """The state with the pins of some deployments filled in."""
        tree = tuple(stored.deployments[name] for name in names if name in stored.deployments)
        return replace(stored, deployments={**stored.deployments, **{d.name: d for d in self._revealed(tree)}})

    def links(self, links: Sequence[SharedLink]) -> tuple[SharedLink, ...]:
        self._taken_over |= versions_in(pinned_parts(tuple(links)))
        return self._revealed(tuple(links))

    def given(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        self._taken_over |= versions_in(given)
        return dict(self._outside.reveal(given))

    def values(self, stored: Values) -> Values:
        values = self._outside.values([stored.generated, stored.given])
        return replace(stored, generated=revealed(stored.generated, values), given=revealed(stored.given, values))

    def secrets(self) -> list[Any]:
        """The values that the plan has taken over, to be kept out of errors like its own."""
        return [credential.value for credential in self._outside.read(self._taken_over)]

    def inputs(self, inputs: Inputs) -> Inputs:
        """A revision's inputs as they are stored."""
        conceal = self._concealer()
        records = self._rewriter(conceal)
        pins = {
            deployment: replace(
                own,
                variables={name: pinned(variable) for name, variable in own.variables.items()},
                links={provider: records(links) for provider, links in own.links.items()},
            )
            for deployment, own in inputs.pins.items()
        }
        return replace(inputs, pins=pins, given=conceal(inputs.given) if inputs.parent else inputs.given)

    def with_pins(
        self, drafted: DraftedPlan, stored: State, plan_again: Callable[[], DraftedPlan] | None = None
    ) -> DraftedPlan:
        """Adds to a plan what it takes to store it with pins. `plan_again` makes it anew from its manifest."""
        if plan_again is None:  # Such a plan has no variables, and takes over what the records have.
            self._taken_over |= versions_in([as_stored for _, as_stored in self._as_stored.values()])
        plan, conceal = drafted.plan, self._rewriter(self._concealer())
        self._outside.refuse_lost(left := _pins_to_apply(plan))
        if left:
            cause = f"a property has a text such as {min(left).pin()}, which is how the director notes a version"
            raise DirectorError(
                Code.ConfigServerIncorrectNameSyntax, cause, "write the variable without '@' and its id"
            )
        if plan.request.deploys and (names := self.variables.to_copy()):
            warning = f"these variables move to the config server, with their values: {listed(names, _MOST_NAMES)}"
            plan = plan.with_warnings([CodedWarning(WarningCode.VARIABLES_MOVED, warning)])
        ready = replace(drafted, plan=plan, stored=stored, conceal=conceal)

        def complete(task: RunningTask) -> DraftedPlan:
            if not (plan_again and plan.request.deploys and self.variables.has_unwritten):
                _render_unstored(plan, stored, conceal, drafted.renderer)
                if plan.request.verb is Verb.DEPLOY:
                    self.variables.record_events(task.event)
                return ready
            task.raise_if_cancelled()
            final = self.variables.write(plan_again)
            if self.variables.has_unwritten or final.basis != ready.basis or not is_within(final.plan, plan):
                raise ConflictError.about("a variable")
            assert final.complete is not None
            return final.complete(task)

        return replace(ready, complete=complete)

    def _concealer(self) -> Concealer:
        return Concealer([*self._outside.read(self._taken_over), *self.variables.credentials()])

    def _rewriter(self, conceal: Concealer) -> RecordRewriter:
        """Gives old parts of records their old pins back, and conceals new ones."""
        as_stored = self._as_stored
        return RecordRewriter(lambda part: as_stored[id(part)][1] if id(part) in as_stored else conceal(part))

    def _revealed(self, records: T) -> T:
        values = self._outside.values(pinned_parts(records))

        def fill(part: Any) -> Any:
            filled = revealed(part, values)
            if filled == part:
                return part
            self._as_stored[id(filled)] = filled, part
            return filled

        return RecordRewriter(fill)(records)


def _pins_to_apply(plan: Plan) -> set[Version]:
    """The versions that are still pinned, not filled in, in what a plan applies to its instances."""
    return versions_in(pinned_parts(tuple(change.spec for change in plan.changes)))


def _render_unstored(plan: Plan, stored: State, conceal: RecordRewriter, renderer: TemplateRenderer) -> None:
    """Renders again the files that the run needs, and that were not stored because they hold pinned values."""
    for part in plan.root.walk():
        before = stored.deployments.get(part.deployment)
        unstored: set[str] = set()
        for spec in filter(None, (instance.applied for instance in before.instances) if before else ()):
            unstored.update(key for job, key in zip(spec.software.jobs, spec.rendered, strict=True) if job.has_pins)
        requests: dict[str, RenderRequest] = {}
        for change in part.instances:
            if needed := change.spec or change.instance.applied:
                for job, key in zip(needed.software.jobs, needed.rendered, strict=True):
                    was_stored, is_stored = key not in unstored, not conceal(job).has_pins
                    is_needed = not (was_stored and is_stored) if change.spec else is_stored and not was_stored
                    if is_needed and key not in renderer.files:
                        view = template_view(part.deployment, change.instance, needed)
                        requests[key] = RenderRequest(job.spec, job.context, [view])
        # A template that draws random numbers gives other files each time. They go by the digest of the first ones.
        for key, [again] in zip(requests, renderer(list(requests.values())), strict=True):
            renderer.files[key] = renderer.files[again]
