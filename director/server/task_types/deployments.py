"""Queued tasks that change a deployment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from director.credentials.sources import Sources
from director.operations import deploys, errands, instances, plans
from director.pipeline.configs import configs_in_force
from director.pipeline.inputs import Submission, read_manifest
from director.server.task_types.base import ClaimedTask, QueuedTask
from director.workspace import Workspace
from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.domain.plan import Plan
from planners.domain.request import Request, Verb
from planners.errors import DirectorError
from planners.manifests.binding import HOW_TO_EMPTY


def submission_of(manifest: str) -> Submission:
    return read_manifest(manifest, Sources(), None, reads_files=False)


def config_ids(workspace: Workspace, teams: Sequence[str]) -> dict[str, list[int]]:
    """Returns the current cloud and runtime configs' ids: the `context` that a diff gives and a deploy sends back."""
    configs = configs_in_force(workspace, teams=teams)
    return {f"{type}_config_ids": [c.id for c in configs if c.type == type and c.id] for type in ("cloud", "runtime")}


@dataclass(frozen=True, kw_only=True)
class Deploy(QueuedTask):
    """A task that deploys a manifest, or only plans it in a dry run."""

    deployment: str
    manifest: str = field(repr=False)
    request: Request
    fix: bool = False
    dry_run: bool = False
    context: Mapping[str, Any] = field(default_factory=dict)
    fetches_releases: bool = True
    """Whether releases may come from the manifest's URLs, which amounts to uploading them."""

    @property
    def description(self) -> str:
        return "create deployment (dry run)" if self.dry_run else "create deployment"

    def run(self, claimed: ClaimedTask) -> None:
        teams = claimed.workspace.store.teams.of("task", claimed.task)

        def confirm(plan: Plan) -> bool:
            if any(self.context.get(key, ids) != ids for key, ids in config_ids(claimed.workspace, teams).items()):
                cause = "a cloud or runtime config has changed since the diff was shown"
                raise DirectorError(Code.StateMoved, cause, "deploy again, to see what that changes")
            if has_no_groups and plan.changes:
                cause = "the manifest has no 'instance_groups', so it would delete every instance"
                raise DirectorError(Code.ValidationMissingField, cause, HOW_TO_EMPTY)
            claimed.show(plan)
            return True

        submission = replace(submission_of(self.manifest), teams=teams, fetches_releases=self.fetches_releases)
        if has_no_groups := all(submission.document.get(key) is None for key in ("instance_groups", "deployments")):
            submission.document["instance_groups"] = []
        if self.dry_run:
            with claimed.running(self):
                workspace, operator = claimed.workspace, claimed.operator
                confirm(plan := plans.plan(workspace, operator, submission, self.request, self.fix, True, out=None))
                claimed.write_plan(plan)
        else:
            operator = replace(claimed.operator, confirm=confirm)
            deploys.deploy(claimed.workspace, operator, submission, self.request, self.fix)


@dataclass(frozen=True, kw_only=True)
class ChangeState(QueuedTask):
    """A task that starts, stops, restarts or recreates instances."""

    deployment: str
    request: Request
    fix: bool = False
    dry_run: bool = False

    @property
    def description(self) -> str:
        return f"{self.request.verb} {self.request.target or 'deployment'}{' (dry run)' if self.dry_run else ''}"

    def run(self, claimed: ClaimedTask) -> None:
        name = (self.request.target or "").partition("/")[0]
        group = claimed.workspace.store.deployments.record(self.deployment).groups.get(name)
        if group and group.is_errand and not self.request.converge:
            cause = f"instance group {name!r} is an errand, and has no jobs that keep running"
            in_bosh = BoshError.ERRAND_HAS_NO_STATE.of(verb=self.request.verb)
            raise DirectorError(Code.JobInvalidLifecycle, cause, "run it with 'director run-errand'", in_bosh=in_bosh)
        if self.dry_run:
            with claimed.running(self):
                plan = instances.plan_state_change(
                    claimed.workspace, claimed.operator, self.deployment, self.request, self.fix
                )
                claimed.show(plan)
                claimed.write_plan(plan)
        else:
            instances.change_state(claimed.workspace, claimed.showing_plans, self.deployment, self.request, self.fix)


@dataclass(frozen=True, kw_only=True)
class DeleteDeployment(QueuedTask):
    """A task that deletes a deployment."""

    deployment: str
    force: bool = False

    @property
    def description(self) -> str:
        return f"delete deployment {self.deployment}"

    def run(self, claimed: ClaimedTask) -> None:
        """Deletes the deployment, unless an earlier task or an earlier attempt at this one has done so."""
        if self.deployment in claimed.workspace.store.deployments.stamps():
            request = Request(Verb.DELETE, force=self.force)
            instances.delete_deployment(claimed.workspace, claimed.showing_plans, self.deployment, request)


@dataclass(frozen=True, kw_only=True)
class RunErrand(QueuedTask):
    """A task that runs an errand. It is not repeated after its worker dies, since the errand may have run."""

    is_repeatable = False

    deployment: str
    name: str
    targets: tuple[str, ...] = ()
    keep_alive: bool = False
    when_changed: bool = False

    @property
    def description(self) -> str:
        return f"run errand {self.name} from deployment {self.deployment}"

    def run(self, claimed: ClaimedTask) -> None:
        workspace, operator = claimed.workspace, claimed.operator
        errands.run_errand(
            workspace, operator, self.deployment, self.name, self.targets, self.keep_alive, self.when_changed
        )
