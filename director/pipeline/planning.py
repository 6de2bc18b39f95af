"""Turns a manifest into a plan, with what must be stored if it is accepted. Drafting writes nothing."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from uuid import uuid4

from director.clouds.stemcells import refuse_missing_stemcells
from director.credentials.store import outside_store, place_of_variables
from director.pipeline.assumptions import Assumptions
from director.pipeline.config_changes import cloud_config_changes
from director.pipeline.configs import as_documents, configs_in_force
from director.pipeline.draft_inputs import DraftInputs
from director.pipeline.drafted_plan import DraftedPlan, basis_of
from director.pipeline.inputs import Submission
from director.pipeline.lookups import StoredLookups
from director.pipeline.observations import observe_for_manifest
from director.pipeline.owners import owners_of, refuse_inheritance
from director.pipeline.rendered_files import read_rendered_files
from director.pipeline.variables import PendingVariables, values_of
from director.workspace import Workspace
from models.configs import Config
from models.revisions import Inputs
from models.variables import RETIRED_SCOPE, ROTATIONS_SCOPE, scope_of
from planners.codes import Code
from planners.deployments.context import PlanningContext
from planners.deployments.exports import Export, plan_export
from planners.deployments.from_manifest import plan_manifest
from planners.deployments.history import Revision
from planners.deployments.prerequisites import changes_every_stemcell
from planners.domain.plan import Plan
from planners.domain.request import Request, Verb
from planners.domain.specs import PackageRef
from planners.domain.state import DeploymentState
from planners.errors import DirectorError
from planners.instances.changed_files import with_file_changes
from planners.variables.generation import StoredVariable
from planners.warning_codes import CodedWarning, WarningCode

if TYPE_CHECKING:
    from director.pipeline.pinning import Pinning
    from director.pipeline.planned_rotations import Advance


@dataclass(eq=False, repr=False)
class ManifestDraft:
    """Plans a manifest: a new one, or with `earlier` a stored revision."""

    workspace: Workspace
    submission: Submission
    lookups: StoredLookups
    seed: str
    earlier: tuple[Revision, Inputs] | None
    advance: "Advance | None" = None
    """The step of a rotation that the plan is to take."""
    assumptions: Assumptions = field(default_factory=Assumptions)

    def __post_init__(self) -> None:
        self.deployment = self.submission.deployment
        self._inputs = DraftInputs(self.workspace, self.submission, self.lookups, self.seed)
        self._place_of_variables = place_of_variables(self.workspace.store)

    def make_plan(self, request: Request) -> DraftedPlan:
        workspace, submission = self.workspace, self.submission
        if place_of_variables(workspace.store) != self._place_of_variables:
            cause = "the settings have changed where variables are kept since the plan was made; nothing was changed"
            raise DirectorError(Code.StateMoved, cause, "run the same command again")
        self.lookups.start_over()
        warnings = [*self._keep_rotated_variables(request), *self._warn_of_signal_address(request)]
        self._follow_rotations(request)
        snapshot = workspace.store.deployments.snapshot(self.deployment)
        if request.deploys and self._is_likely_to_render_erb(snapshot.tree.get(self.deployment)):
            self.lookups.renderer.expect_erb()
        state, pinning = self.assumptions.applied_to(snapshot.state), self.lookups.pinning
        if pinning:
            state = pinning.state(state, workspace.store.deployments.tree(self.deployment))
        stored_configs = workspace.store.configs.current()
        teams = self._teams()
        in_force = partial(configs_in_force, workspace, submission.cloud_config, teams, self.assumptions.configs)
        configs = self.earlier[1].configs if self.earlier else in_force()
        observations = observe_for_manifest(workspace, self.deployment, snapshot, request, self.earlier)
        if self.assumptions.links:
            observations = replace(observations, frozen_links=dict.fromkeys(snapshot.tree, self.assumptions.links))
        planning = partial(
            _planner_of(request),
            submission.document,
            as_documents(configs, teams, submission.cloud_config, of_revision=self.earlier is not None),
            state,
            self.lookups,
            request,
            replace(observations, seed=self.seed),
            submission.given,
        )
        plan = self._fetching_what_lacks(planning)
        if changes_every_stemcell(plan) and self.lookups.pending_variables.rotate_for_new_stemcells():
            plan = planning()
        refuse_missing_stemcells(workspace, plan)
        plan = with_file_changes(plan, partial(read_rendered_files, workspace, self.lookups.renderer))
        if request.deploys:
            planned = set(plan.deployment_names)
            refuse_inheritance(workspace, sorted(planned - plan.before.deployments.keys()), submission.teams)
            warnings += (CodedWarning(WarningCode.RELEASE_URL_UNUSED, text) for text in sorted(self.lookups.warnings))
            plan = replace(
                plan.with_warnings([*warnings, *self._warn_of_certificates(plan, configs)]),
                variables=tuple(self._inputs.variable_changes(plan)),
                configs=cloud_config_changes(workspace, submission.cloud_config, planned, self._plan_other),
            )
        basis = basis_of(workspace, plan, snapshot.stamps, stored_configs)
        copy_inputs = partial(self._inputs.copy, teams=teams) if request.deploys else self._inputs.note_children
        incoming = [release.opened for release in self.lookups.incoming.values()]
        drafted = DraftedPlan(plan, basis, self.lookups.renderer, partial(copy_inputs, plan, configs), incoming)
        return pinning.with_pins(drafted, snapshot.state, partial(self.make_plan, request)) if pinning else drafted

    def draft_export(self, export: Export) -> tuple[DraftedPlan, tuple[PackageRef, ...]]:
        """Plans the compilation that an export of the earlier revision needs, and also returns its packages."""
        workspace, submission, request = self.workspace, self.submission, Request(Verb.EXPORT, converge=False)
        assert self.earlier is not None
        snapshot, stored_configs = (
            workspace.store.deployments.snapshot(self.deployment),
            workspace.store.configs.current(),
        )
        configs = as_documents(self.earlier[1].configs, self._teams(), of_revision=True)
        observations = observe_for_manifest(workspace, self.deployment, snapshot, request, self.earlier)
        context = PlanningContext(self.deployment, configs, snapshot.state, self.lookups, observations, request)
        plan, packages = plan_export(export, self.deployment, submission.document, submission.given, context)
        refuse_missing_stemcells(workspace, plan)
        basis = basis_of(workspace, plan, snapshot.stamps, stored_configs)
        drafted, pinning = DraftedPlan(plan, basis, self.lookups.renderer), self.lookups.pinning
        return pinning.with_pins(drafted, snapshot.state) if pinning else drafted, packages

    def _is_likely_to_render_erb(self, stored: DeploymentState | None) -> bool:
        """Whether the deployment has ERB templates, and its manifest has been edited."""
        if not (stored and any(instance.applied and instance.applied.ruby for instance in stored.instances)):
            return False
        revisions = self.workspace.store.revisions
        last = revisions.readable_inputs(revisions.of(self.deployment)[-1:])
        return any(inputs.manifest != self.submission.text for inputs in last.values())

    def _teams(self) -> tuple[str, ...]:
        return owners_of(self.workspace.store, self.deployment, self.submission.teams, self.earlier is not None)

    def _fetching_what_lacks(self, planning: Callable[[], Plan]) -> Plan:
        """Plans, and plans again with a release from its URL if the stored one is compiled for other stemcells."""
        while True:
            try:
                return planning()
            except DirectorError as error:
                if not self.lookups.fetch_lacking(error):
                    raise

    def _keep_rotated_variables(self, request: Request) -> list[CodedWarning]:
        """Give a rollback the present values of the variables that were rotated since. Returns its warnings."""
        if self.earlier is None or request.verb is not Verb.ROLLBACK or request.restore_variables:
            return []
        from director.pipeline.rollback_variables import rotated_since, warning_of

        rotated = rotated_since(self.workspace.store, *self.earlier)
        self.lookups.pending_variables.settle(_pinned_variables(self.earlier[1]))
        self.lookups.pending_variables.settle(rotated)
        return [CodedWarning(WarningCode.VARIABLES_KEPT, warning_of(rotated))] if rotated else []

    def _follow_rotations(self, request: Request) -> None:
        if request.deploys and (self.advance or self.workspace.store.variables.has_any(ROTATIONS_SCOPE, RETIRED_SCOPE)):
            from director.pipeline.rotation_drafts import follow_rotations

            inputs = self.earlier[1] if self.earlier else None
            follow_rotations(self.workspace, self.lookups.pending_variables, request, inputs, self.advance)

    def _warn_of_certificates(self, plan: Plan, configs: Sequence[Config]) -> Iterator[CodedWarning]:
        if rotations := self.lookups.pending_variables.rotations:
            yield from (
                CodedWarning(WarningCode.ROTATION_UNDER_WAY, text) for text in rotations.warnings(plan.deployment)
            )
        is_written = any("CERTIFICATE" in text for text in (self.submission.text, *(each.text for each in configs)))
        for part in plan.root.walk():
            if part.source and (is_written or part.source.variables):
                from director.pipeline.certificates import certificate_warnings

                values = self._inputs.values(plan, part, part.source)
                yield from certificate_warnings(self.workspace, part.deployment, values, part.source, configs)

    def _warn_of_signal_address(self, request: Request) -> list[CodedWarning]:
        store, new = self.workspace.store, self.workspace.options.signal_address
        if not (new and request.deploys) or new == store.settings()["signal_address"] or not store.deployments.stamps():
            return []
        text = f"the address for the signals of wait conditions becomes {new}, for every deployment"
        return [CodedWarning(WarningCode.SIGNAL_ADDRESS_CHANGED, text)]

    def _plan_other(self, revision: Revision, inputs: Inputs) -> Plan:
        with _drafting_inputs(self.workspace, revision, inputs, self.seed) as draft:
            return draft.make_plan(Request()).plan


def _planner_of(request: Request) -> Callable[..., Plan]:
    if request.resize is None:
        return plan_manifest
    from planners.deployments.resize import plan_resize

    return plan_resize


@contextmanager
def drafting(
    workspace: Workspace,
    submission: Submission,
    seed: str | None = None,
    variables: Mapping[str, Mapping[str, StoredVariable]] | None = None,
    earlier: tuple[Revision, Inputs] | None = None,
) -> Iterator[ManifestDraft]:
    with TemporaryDirectory(prefix="director-") as scratch:
        pins, client = earlier[1].pins if earlier else {}, workspace.client
        if client and not (earlier or submission.teams):
            submission = replace(submission, teams=client.teams)
        if client and not client.may_upload:
            submission = replace(submission, folder=None, fetches_releases=False)
        if pinning := pinning_of(workspace, variables, looks_back=earlier is not None):
            submission = replace(submission, given=pinning.given(submission.given)) if earlier else submission
        elif earlier:  # It may date from when there was a config server.
            workspace.variables.reveal([values_of(earlier[1], name).generated for name in pins])
        pending = pinning.variables if pinning else PendingVariables(variables or {}, looks_back=earlier is not None)
        lookups = StoredLookups(workspace, Path(scratch), submission.folder, pins, pending, pinning)
        lookups.fetches_releases = submission.fetches_releases
        if client:
            client.planning(submission.deployment, lookups.secrets, submission.given)
        with lookups.renderer:
            yield ManifestDraft(workspace, submission, lookups, seed or uuid4().hex, earlier)


def pinning_of(
    workspace: Workspace, settled: Mapping[str, Mapping[str, StoredVariable]] | None = None, looks_back: bool = False
) -> "Pinning | None":
    """What a plan needs to work with the config server, if there is one."""
    if outside := outside_store(workspace.store):
        from director.pipeline.outside_variables import OutsideVariables
        from director.pipeline.pinning import Pinning

        return Pinning(outside, OutsideVariables(outside, workspace.store, settled or {}, looks_back))
    return None


def drafting_revision(workspace: Workspace, revision: Revision) -> AbstractContextManager[ManifestDraft]:
    """Opens a draft of a stored revision, with the configs, releases, stemcells and variables that it had."""
    return _drafting_inputs(workspace, revision, workspace.store.revisions.inputs(revision))


def _drafting_inputs(
    workspace: Workspace, revision: Revision, inputs: Inputs, seed: str | None = None
) -> AbstractContextManager[ManifestDraft]:
    name = f"revision {revision.number} of {revision.deployment!r}"
    submission = Submission.of_text(inputs.manifest, name, inputs.given, inputs.credentials)
    return drafting(workspace, submission, seed, _pinned_variables(inputs), (revision, inputs))


def _pinned_variables(inputs: Inputs) -> dict[str, dict[str, StoredVariable]]:
    """The generated variables of a revision, by scope."""
    variables: dict[str, dict[str, StoredVariable]] = {}
    for deployment, pins in inputs.pins.items():
        for variable, value in pins.variables.items():
            variables.setdefault(scope_of(variable, deployment), {})[variable] = value
    return variables
