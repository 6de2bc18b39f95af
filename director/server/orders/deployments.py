"""Orders that change a deployment."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from director.credentials.sources import Sources
from director.operations import deploys, errands, instances
from director.operations.inputs import Submission, read_manifest
from director.server.orders.base import Job, Order
from director.workspace import Workspace
from planners.codes import Code
from planners.errors import DirectorError
from planners.plan import Plan
from planners.request import Request, Verb
from planners.views.document import plan_document


def submission_of(manifest: str) -> Submission:
    return read_manifest(manifest, Sources(), None, reads_files=False)


def config_ids(workspace: Workspace) -> dict[str, list[int]]:
    """The `context` that a diff is answered with, and that the deploy brings back."""
    configs = workspace.store.configs.current()
    return {f"{type}_config_ids": [c.id for c in configs if c.type == type and c.id] for type in ("cloud", "runtime")}


@dataclass(frozen=True, kw_only=True)
class Deploy(Order):
    deployment: str
    manifest: str = field(repr=False)
    request: Request
    fix: bool = False
    dry_run: bool = False
    context: Mapping[str, Any] = field(default_factory=dict)

    @property
    def description(self) -> str:
        return "create deployment (dry run)" if self.dry_run else "create deployment"

    def run(self, job: Job) -> None:
        def confirm(plan: Plan) -> bool:
            if any(self.context.get(key, ids) != ids for key, ids in config_ids(job.workspace).items()):
                cause = "a cloud or runtime config has changed since the diff was shown"
                raise DirectorError(Code.StateMoved, cause, "deploy again, to see what that changes")
            job.show(plan)
            return True

        submission = submission_of(self.manifest)
        if self.dry_run:
            with job.running(self):
                confirm(plan := deploys.plan(job.workspace, submission, self.request, self.fix, out=None))
                job.write_result([plan_document(plan)])
        else:
            deploys.deploy(job.workspace, replace(job.operator, confirm=confirm), submission, self.request, self.fix)


@dataclass(frozen=True, kw_only=True)
class ChangeState(Order):
    deployment: str
    request: Request
    fix: bool = False
    dry_run: bool = False

    @property
    def description(self) -> str:
        return f"{self.request.verb} {self.request.target or 'deployment'}{' (dry run)' if self.dry_run else ''}"

    def run(self, job: Job) -> None:
        if self.dry_run:
            with job.running(self):
                job.show(plan := instances.plan_state_change(job.workspace, self.deployment, self.request, self.fix))
                job.write_result([plan_document(plan)])
        else:
            instances.change_state(job.workspace, job.showing_plans, self.deployment, self.request, self.fix)


@dataclass(frozen=True, kw_only=True)
class DeleteDeployment(Order):
    deployment: str
    force: bool = False

    @property
    def description(self) -> str:
        return f"delete deployment {self.deployment}"

    def run(self, job: Job) -> None:
        """An earlier task, or an earlier attempt of this one, may have deleted it already."""
        if self.deployment in job.workspace.store.deployments.stamps():
            request = Request(Verb.DELETE, force=self.force)
            instances.delete_deployment(job.workspace, job.showing_plans, self.deployment, request)


@dataclass(frozen=True, kw_only=True)
class RunErrand(Order):
    is_repeatable = False

    deployment: str
    name: str
    targets: tuple[str, ...] = ()
    keep_alive: bool = False
    when_changed: bool = False

    @property
    def description(self) -> str:
        return f"run errand {self.name} from deployment {self.deployment}"

    def run(self, job: Job) -> None:
        def record(results: Sequence[errands.ErrandResult]) -> None:
            job.write_result(map(_errand_document, results))

        errands.run_errand(
            job.workspace,
            job.operator,
            self.deployment,
            self.name,
            self.targets,
            self.keep_alive,
            self.when_changed,
            record,
        )


def _errand_document(result: errands.ErrandResult) -> dict[str, Any]:
    return {
        "instance": {"group": result.group, "id": result.instance_id},
        "errand_name": result.errand,
        "exit_code": result.exit_code,
        "stdout": result.stdout,
        "stderr": result.stderr,
        "logs": {"blobstore_id": result.logs and result.logs.name, "sha1": result.logs and _sha1(result.logs)},
    }


def _sha1(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest()
