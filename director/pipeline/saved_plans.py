"""A plan in a file. Anyone can read what it will do; its inputs, secrets among them, only its own director can.

Planning is a function of its inputs, so `apply` plans them again, and goes on only if the result is the same, or,
after an `apply` of the same file that did not finish, a part of it.
"""

import base64
import binascii
import json
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from director.pipeline.configs import configs_in_force
from director.pipeline.drafted_plan import DraftedPlan, stamp_name
from director.pipeline.inputs import Submission
from director.pipeline.owners import as_seen_by
from director.pipeline.planning import ManifestDraft, drafting
from director.pipeline.variables import are_stored, basis_now
from director.workspace import Workspace
from models.codec import decode
from models.files import write_private
from models.migrations import current_format, upgrade_plan
from planners.codes import Code
from planners.deployments.history import RevisionStatus
from planners.digests import digest
from planners.documents import load, read
from planners.documents.loader import allow_duplicates
from planners.domain.change import Action
from planners.domain.plan import Plan
from planners.domain.request import Request
from planners.errors import DirectorError, Location
from planners.manifests.loading import Loaded
from planners.variables.generation import StoredVariable
from planners.views.document import effects_digest, plan_document, sources_digest, work_digest

_KIND = "director plan"


class StalePlanError(DirectorError):
    """The state has moved since a plan was saved."""

    what = ""
    """What has changed."""


@dataclass(frozen=True)
class SavedPlan:
    """The encrypted part of a plan file: the inputs to plan again, and digests of what the result must be."""

    manifest: str = field(repr=False)
    given: Mapping[str, Any] = field(repr=False)
    folder: str | None
    """Where its release URLs start from. It is None if its author could bring no release, and then none is fetched."""
    cloud_config: str | None = field(repr=False)
    variables: Mapping[str, Mapping[str, StoredVariable]] = field(repr=False)
    variables_basis: str
    request: Request
    seed: str
    signal_address: str | None
    basis: Mapping[str, Any]
    fingerprint: str
    shown: str
    """A digest of the file's readable part, which must not promise anything else."""
    aims: frozenset[str] = frozenset()
    """A digest of what is to become of each instance that it touches, and one of its releases and stemcells."""
    credentials: frozenset[str] = frozenset()
    effects: str | None = None
    """The plan's `effects_digest`, as `fingerprint` is its `work_digest`. A plan of format 1 promised none."""

    def submission(self) -> Submission:
        config = Loaded(load(self.cloud_config, "cloud config"), self.cloud_config) if self.cloud_config else None
        return replace(
            Submission.of_text(self.manifest, "manifest", self.given, self.credentials),
            folder=self.folder,
            cloud_config=config,
            fetches_releases=self.folder is not None,
        )

    def drafting(self, workspace: Workspace, teams: tuple[str, ...] = ()) -> AbstractContextManager[ManifestDraft]:
        """Opens a draft of the saved inputs. `teams` are to own the deployment, if it is new."""
        workspace = workspace.with_options(replace(workspace.options, signal_address=self.signal_address))
        return drafting(workspace, replace(self.submission(), teams=teams), self.seed, self.variables)

    def make_again(self, draft: ManifestDraft) -> DraftedPlan:
        """Plans the saved inputs, and raises an error unless the result is the plan that was saved."""
        self.refuse_if_deployment_moved(draft.workspace, draft.deployment)
        drafted = draft.make_plan(self.request)
        self.refuse_another(drafted)
        return drafted

    def was_cut_short(self, workspace: Workspace, deployment: str) -> bool:
        """Whether the deployment is in the middle of this very plan, with the configs and variables that it left."""
        store = workspace.store
        record, revisions = store.deployments.find(deployment), store.revisions.of(deployment)
        if not revisions or revisions[-1].status is RevisionStatus.SUCCEEDED:
            return False
        inputs = store.revisions.inputs(revisions[-1])
        configs = configs_in_force(workspace, teams=store.teams.of_deployment(deployment) or ())
        return (
            inputs.seed == self.seed
            and (record is None or record.unfinished == self.request.signature)
            and [config.text for config in inputs.configs] == [config.text for config in configs]
            and are_stored(store.variables, self.variables)
        )

    def refuse_more(self, drafted: DraftedPlan) -> None:
        if not aims_of(drafted.plan) <= self.aims:
            raise _stale("an earlier apply did not finish, and what is left to do is no longer a part of this plan")

    def refuse_if_deployment_moved(self, workspace: Workspace, deployment: str) -> None:
        """Raises an error if the deployment or its variables have changed since the plan was saved.

        It is checked before planning, because after such a change the inputs may not even plan.
        """
        if workspace.store.deployments.stamps().get(deployment) != self.basis[stamp_name(deployment)]:
            raise _stale(f"{stamp_name(deployment)} has changed")
        if basis_now(workspace.store.variables, self.variables) != self.variables_basis:
            raise _stale("a variable that it declares has changed")

    def refuse_another(self, drafted: DraftedPlan) -> None:
        for what, then in self.basis.items():
            if drafted.basis.get(what) != then:
                raise _stale(f"{what} has changed")
        if work_digest(drafted.plan) != self.fingerprint:
            raise _stale("an address, a release, a stemcell, a link or a variable that it uses has changed")
        if self.effects not in (None, effects_digest(drafted.plan)):
            raise _stale("a variable, or what its cloud config does to other deployments, has changed")


def saved_plan_of(draft: ManifestDraft, drafted: DraftedPlan, shown: Mapping[str, Any]) -> SavedPlan:
    """What it takes to make a plan again. `shown` is its readable form."""
    if (rotations := draft.lookups.pending_variables.rotations) and rotations.has_changes:
        cause = "this plan adds a CA below one that is being rotated, so it cannot be saved"
        raise DirectorError(Code.RotationBlocked, cause, "deploy it directly, or finish the rotation first")
    plan, submission = drafted.plan, draft.submission
    return SavedPlan(
        submission.text,
        submission.given,
        submission.folder,
        submission.cloud_config.text if submission.cloud_config else None,
        draft.lookups.pending_variables.to_save(),
        draft.lookups.pending_variables.basis(),
        plan.request,
        draft.seed,
        draft.workspace.options.signal_address,
        drafted.basis,
        work_digest(plan),
        digest(shown),
        aims_of(plan),
        submission.credentials,
        effects_digest(plan),
    )


def write_plan(file: Path, workspace: Workspace, draft: ManifestDraft, drafted: DraftedPlan) -> None:
    """Saves a plan to a file. It creates the state if there is none, since the file is encrypted with its key."""
    refuse_to_overwrite(file)
    shown = plan_document(as_seen_by(workspace.store, draft.submission.teams, drafted.plan))
    saved = saved_plan_of(draft, drafted, shown)
    sealed = base64.b64encode(workspace.begin().cipher.seal(saved)).decode()
    try:
        content = {"kind": _KIND, "format": current_format(), "plan": shown, "sealed": sealed}
        write_private(file, json.dumps(content, indent=1) + "\n")
    except OSError as error:
        cause = f"the plan cannot be written: {error.strerror}"
        raise DirectorError(Code.FileUnreadable, cause, "name a file that you can write", Location(str(file))) from None
    draft.submission.save_variables()


def aims_of(plan: Plan) -> frozenset[str]:
    """Returns digests of what a plan is to achieve. They stay the same however far an instance has got."""
    aims = {sources_digest(plan)}
    for change in (change for change in plan.changes if not change.instance.errand_only):  # Its address may differ.
        instance, spec = change.instance, change.spec
        runs = spec and (spec.vm.key, spec.software.key, spec.ips, spec.disk and vars(spec.disk))
        named = [(name, vars(disk)) for name, disk in spec.named_disks.items()] if spec else []
        aims.add(digest([instance.id, change.action is Action.DELETE, instance.state, runs, *named]))
    return frozenset(aims)


def refuse_to_overwrite(file: Path) -> None:
    """Raises an error if the file is a document other than a saved plan, or is not a regular file.

    A typing mistake must not cost a manifest, an ops file or a vars store, nor put a file in a device's place.
    """
    try:
        content = read(file, on_duplicates=allow_duplicates) if file.is_file() else None
    except DirectorError:
        content = None
    is_document = isinstance(content, list) or (isinstance(content, dict) and content.get("kind") != _KIND)
    if is_document or (file.exists() and not file.is_file()):
        cause = "this exists and is not a saved plan, so it is not overwritten"
        raise DirectorError(Code.FileUnreadable, cause, "give --out another name", Location(str(file)))


def read_plan(file: Path, workspace: Workspace) -> SavedPlan:
    def refusal(cause: str, code: Code = Code.FileUnreadable) -> DirectorError:
        return DirectorError(
            code, cause, "make a new one with 'director plan MANIFEST --out FILE'", Location(str(file))
        )

    try:
        content = json.loads(file.read_bytes())
    except OSError as error:
        raise refusal(f"cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict) or content.get("kind") != _KIND:
        raise refusal("this is not a saved plan")
    if content.get("format") not in range(1, current_format() + 1):
        cause = f"this plan has format {content.get('format')}, and this version reads formats up to {current_format()}"
        raise refusal(cause, Code.StateTooNew)
    cipher = workspace.store.cipher
    try:
        sealed = cipher.open_plain(base64.b64decode(str(content.get("sealed"))))
        saved = decode(upgrade_plan(sealed, int(content["format"])), SavedPlan)
    except (DirectorError, binascii.Error, ValueError):
        raise refusal("this plan is damaged, or was made for another state folder", Code.StateMoved) from None
    if digest(content.get("plan")) != saved.shown:
        raise refusal("this plan has been edited")
    return saved


def _stale(what: str) -> StalePlanError:
    error = StalePlanError(Code.StateMoved, f"the state has moved since this plan was made: {what}", "make a new plan")
    error.what = what
    return error
