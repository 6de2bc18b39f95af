"""Plans and deploys the manifest in force of every deployment, with today's configs, links and `latest`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from director.operations.estate.behind import failure_of
from director.options import Operator
from director.pipeline.assumptions import Assumptions
from director.pipeline.configs import config_digests, configs_in_force
from director.pipeline.drafted_plan import DraftedPlan, MakePlan
from director.pipeline.in_force import FetchedReleases, drafting_afresh, release_urls
from director.pipeline.rules import under_rules
from director.progress import Progress
from director.workspace import Workspace
from models.configs import Config
from models.deployments import not_found
from models.revisions import Inputs
from planners.codes import Code
from planners.deployments.behind import failed_resizes
from planners.deployments.fleet import by_itself, providers_of, rollout_order
from planners.deployments.history import Revision, in_force
from planners.deployments.nesting import refuse_behind_parent
from planners.digests import digest
from planners.domain.plan import Plan
from planners.domain.request import Request
from planners.errors import DirectorError
from planners.views.fleet import ConfigDiff, FleetEntry, FleetPlan, deeds_digest
from planners.warning_codes import CodedWarning, WarningCode
from planners.wording import listed

if TYPE_CHECKING:
    from director.pipeline.runner import Result

_DESCRIPTION = "create deployment"


def plan_all(
    workspace: Workspace,
    operator: Operator,
    request: Request,
    configs: Sequence[tuple[Config, ConfigDiff]],
    skip: Collection[str],
    refresh: bool,
) -> FleetPlan:
    """Plans each deployment as if those before it had been deployed, and as if `configs` were stored."""
    assumptions = Assumptions(configs={(config.type, config.name): config for config, _ in configs})
    with _fleet(workspace, operator, request, assumptions) as fleet:
        entries = fleet.plan(skip, refresh)
    return FleetPlan(tuple(entries), tuple(diff for _, diff in configs))


def deploy_all(
    workspace: Workspace,
    operator: Operator,
    request: Request,
    skip: Collection[str],
    agreed: Mapping[str, str] | None,
    message: str,
) -> list["Result"]:
    """Deploys those that are behind, one after the other, until one fails.

    `agreed` has the deployments of a `FleetPlan` in its order. The operator is asked only of a plan that is not in it.
    """
    results: list[Result] = []
    with _fleet(workspace, operator, request, Assumptions()) as fleet:
        order = list(agreed) if agreed is not None else [entry.deployment for entry in fleet.plan(skip, False)]
        queue = [name for name in order if name not in skip]
        for position, name in enumerate(queue):
            try:
                result = fleet.deploy(name, (agreed or {}).get(name), message)
            except DirectorError as error:
                raise _stopped(error, name, results, queue[position + 1 :]) from None
            if result:
                results.append(replace(result, plan=by_itself(result.plan)))
                # Where deployments consume each other's links, the one that went first gets a second turn.
                queue += [each for each in queue[:position] if name in fleet.providers[each] and queue.count(each) == 1]
    return results


def _stopped(error: DirectorError, name: str, results: Sequence["Result"], left: Sequence[str]) -> DirectorError:
    """The error that has stopped the rollout, with last lines on how far that got."""
    from director.updater.report import RunFailedError

    failure = error if isinstance(error, RunFailedError) else RunFailedError.of(error.problems)
    done = [result.plan.deployment for result in results]
    deployed = f" It has deployed {listed(done)}." if done else ""
    unreached = f" It did not get to {listed(left)}." if left else ""
    failure.summary += (
        f"The rollout stopped at {name!r}.{deployed}{unreached}",
        f"Run the same command again to go on from here, or leave this deployment out with --skip {name}.",
    )
    return failure


@contextmanager
def _fleet(workspace: Workspace, operator: Operator, request: Request, assumptions: Assumptions) -> Iterator["_Fleet"]:
    urls = release_urls(configs_in_force(workspace, instead=assumptions.configs))
    with TemporaryDirectory(prefix="director-") as scratch:
        yield _Fleet(
            workspace, operator, request, assumptions, FetchedReleases(Path(scratch), operator.reads_files, urls)
        )


@dataclass(eq=False, repr=False)
class _Fleet:
    """The outermost deployments. Those nested in one are planned and deployed with it."""

    workspace: Workspace
    operator: Operator
    request: Request
    assumptions: Assumptions
    downloads: FetchedReleases

    def __post_init__(self) -> None:
        store = self.workspace.store
        self._roots = store.deployments.roots()
        self.providers: dict[str, set[str]] = {root: set() for root in self._roots.values()}
        """The outermost deployments whose links each consumes."""
        histories = store.revisions.recent_of_each()
        current = filter(None, (in_force(histories.get(root, ())) for root in self.providers))
        for revision, inputs in store.revisions.readable_inputs(current).items():
            for pins in inputs.pins.values():
                self._note_providers(revision.deployment, pins.links)

    def plan(self, skip: Collection[str], refresh: bool) -> list[FleetEntry]:
        for name in skip:
            refuse_behind_parent(self.workspace.store.deployments.record(name))
        while True:
            order, assumptions, entries = rollout_order(self.providers), self.assumptions, []
            for name in (name for name in order if name not in skip):
                entry = self._entry(name, assumptions, refresh)
                if entry.plan and entry.is_due:
                    assumptions = assumptions.after(entry.plan)
                entries.append(entry)
            if rollout_order(self.providers) == order:  # Or else an addon has brought a link that was not known.
                return entries

    def deploy(self, name: str, agreed: str | None, message: str) -> "Result | None":
        """Deploys a deployment, unless it has everything already or has gone meanwhile."""
        from director.operations.deploys import roll_out, with_message
        from director.pipeline.refresh import Refresh
        from director.pipeline.runner import operating

        workspace, operator = self.workspace, self.operator
        if operator.cancelled.is_set():
            raise DirectorError(Code.TaskCancelled, "the rollout was cancelled")

        def confirm(plan: Plan) -> bool:
            return self._digest(plan, self.assumptions) == agreed or operator.confirm(plan)

        def progress(event: Progress) -> None:
            begins = event.detail == f"Task {event.task}: {_DESCRIPTION}"
            operator.progress(replace(event, detail=f"{event.detail} {name!r}") if begins else event)

        with ExitStack() as stack:
            operation = stack.enter_context(
                operating(workspace, replace(operator, confirm=confirm, progress=progress), name, _DESCRIPTION)
            )
            operation.wait_for_other_runs()
            make_plan = stack.enter_context(self._drafting(name, self.assumptions))
            if self._left_out(name) or not self._is_due(make_plan(self.request).plan, self.assumptions):
                return None
            refresh = Refresh(workspace, operation)
            refreshed = with_message(workspace, lambda: refresh.make_plan(make_plan, self.request), message)
            return roll_out(operation, refreshed, refresh.check)

    def _entry(self, name: str, assumptions: Assumptions, refresh: bool) -> FleetEntry:
        try:
            if why := self._left_out(name):
                return FleetEntry(name, left_out=why)
            with self._drafting(name, assumptions) as make_plan:
                plan = make_plan(self.request).plan
                is_due = self._is_due(plan, assumptions)
                if is_due and refresh:
                    from director.pipeline.refresh import Refresh

                    plan = Refresh(self.workspace).make_plan(make_plan, self.request).plan
            plan = under_rules(self.workspace, self.operator, plan) if is_due else plan
            return FleetEntry(name, by_itself(plan), is_due=is_due, digest=self._digest(plan, assumptions))
        except DirectorError as error:
            return FleetEntry(name, problems=error.problems)

    @contextmanager
    def _drafting(self, name: str, assumptions: Assumptions) -> Iterator[MakePlan]:
        """Yields a function that plans whichever revision is in force when it is called."""
        revisions = self.workspace.store.revisions
        with ExitStack() as stack:

            @cache
            def draft_of(revision: Revision) -> MakePlan:
                opening = drafting_afresh(self.workspace, revision, revisions.inputs(revision), self.downloads)
                draft = stack.enter_context(opening)
                draft.assumptions = assumptions
                return draft.make_plan

            def make_plan(request: Request) -> DraftedPlan:
                history = revisions.of(name)
                if self._left_out(name) or not (revision := in_force(history)):
                    raise not_found(name, ())
                drafted = draft_of(revision)(request)
                self._note_providers(name, providers_of(drafted.plan))
                return replace(drafted, plan=drafted.plan.with_warnings(self._undoing(revision, history[-1])))

            yield make_plan

    def _undoing(self, revision: Revision, last: Revision) -> list[CodedWarning]:
        """Warns if a later attempt, which has not succeeded, had another manifest than the one in force."""
        if last == revision:
            return []
        ours, its = map(self.workspace.store.revisions.inputs, (revision, last))
        if (ours.manifest, ours.given_used) == (its.manifest, its.given_used):
            return []
        text = (
            f"revision {last.number} of {last.deployment!r} did not succeed; "
            f"this goes back to the manifest of revision {revision.number}"
        )
        return [CodedWarning(WarningCode.ATTEMPT_UNDONE, text)]

    def _left_out(self, name: str) -> str:
        """Says why a deployment has no manifest to deploy, if it has none."""
        store = self.workspace.store
        if (record := store.deployments.find(name)) is None or record.deleting:
            return f"{name!r} is being deleted"
        return (
            ""
            if store.revisions.in_force(name)
            else f"{name!r} has no manifest, since BOSH never finished deploying it"
        )

    def _is_due(self, plan: Plan, assumptions: Assumptions) -> bool:
        """Whether a plan changes anything, or would record other inputs than the last revision has.

        Repairs and resizes use those inputs, so a config is taken up even where it changes no instance.
        """
        stored = (plan.before.deployments[part.deployment] for part in plan.root.walk())
        if not plan.is_empty or any(failed_resizes(each.record.sizes) for each in stored):
            return True
        revisions = self.workspace.store.revisions
        last = [revisions.of(part.deployment)[-1] for part in plan.root.walk()]
        if any(failure_of(self.workspace, revision) for revision in last):
            return True
        inputs = revisions.inputs(last[0])
        return self._configs(plan, assumptions) != config_digests(inputs.configs) or _has_other_pins(
            self.workspace, plan, inputs
        )

    def _digest(self, plan: Plan, assumptions: Assumptions) -> str:
        """A digest that a plan shares with one which was shown earlier, if it does the same."""
        revision = self.workspace.store.revisions.in_force(plan.deployment)
        return digest(
            [deeds_digest(plan), revision and revision.number, sorted(self._configs(plan, assumptions).items())]
        )

    def _configs(self, plan: Plan, assumptions: Assumptions) -> Mapping[tuple[str, str], str]:
        teams = self.workspace.store.teams.of("deployment", plan.deployment)
        return config_digests(configs_in_force(self.workspace, teams=teams, instead=assumptions.configs))

    def _note_providers(self, name: str, providers: Collection[str]) -> None:
        self.providers.setdefault(name, set()).update({self._roots.get(each, each) for each in providers} - {name})


def _has_other_pins(workspace: Workspace, plan: Plan, inputs: Inputs) -> bool:
    for part in plan.root.walk():
        source, pins = part.source, inputs.pins.get(part.deployment)
        if source is None or pins is None:
            return True
        releases = {release.name: release.version for release in source.releases}
        links = {name: list(map(vars, shared)) for name, shared in source.links.items()}
        had = workspace.variables.reveal({name: list(map(vars, shared)) for name, shared in pins.links.items()}, False)
        if (releases, source.stemcells, digest(links)) != (pins.releases, pins.stemcells, digest(had)):
            return True
    return False
