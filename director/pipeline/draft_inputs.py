"""What the plan of a manifest was made from: how it differs from the last revision, and how it is stored."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from director.pipeline.configs import CLOUD, DEFAULT
from director.pipeline.drafted_plan import StoreInputs
from director.pipeline.inputs import Submission
from director.pipeline.lookups import StoredLookups
from director.pipeline.variables import values_of
from director.workspace import Workspace
from models.configs import Config
from models.revisions import Inputs, Pins
from planners.deployments.history import outdates
from planners.documents import dump
from planners.domain.plan import DeploymentPlan, Plan, Source
from planners.domain.state import InstanceState
from planners.domain.variable_changes import Values, VariableChange
from planners.variables.generation import credentials_among


@dataclass(eq=False, repr=False)
class DraftInputs:
    """The manifest, variables and pins of one draft."""

    workspace: Workspace
    submission: Submission
    lookups: StoredLookups
    seed: str

    def variable_changes(self, plan: Plan) -> Iterator[VariableChange]:
        revisions = self.workspace.store.revisions
        for part in plan.root.walk():
            if source := part.source:
                last = revisions.in_force(part.deployment) if part.deployment in plan.before.deployments else None
                before = values_of(revisions.inputs(last), part.deployment) if last else Values()
                before = self.lookups.pinning.values(before) if self.lookups.pinning else before
                after = self.values(plan, part, source)
                yield from self.lookups.pending_variables.changes(part.deployment, before, after)

    def values(self, plan: Plan, part: DeploymentPlan, source: Source) -> Values:
        generated = {name: variable.value for name, variable in self._pins(part, source).variables.items()}
        return Values(generated, source.given, self._credentials(plan, part, source))

    def copy(self, plan: Plan, configs: Sequence[Config], teams: Sequence[str]) -> StoreInputs:
        """Copies the files of a deploy, and returns a function that stores the rest with its revisions."""
        workspace, submission = self.workspace, self.submission
        releases = [incoming.copy_files(workspace) for incoming in self.lookups.incoming.values()]
        submission.save_variables()

        def store_inputs(task: int) -> None:
            store = workspace.store
            for release in releases:
                release.store(store.artifacts)
            self.lookups.pending_variables.store(store.variables)
            if rotations := self.lookups.pending_variables.rotations:
                rotations.store()
            if plan.deployment not in plan.before.deployments:
                store.teams.put("deployment", plan.deployment, teams)
            used = list(configs)
            if submission.cloud_config and (new := store.configs.put(CLOUD, DEFAULT, submission.cloud_config.text)):
                used = [new if (config.type, config.name) == (CLOUD, DEFAULT) else config for config in configs]
            if workspace.options.signal_address:
                store.put_setting("signal_address", workspace.options.signal_address)
            for deployment, inputs in self._inputs(plan, plan.root.walk(), used):
                store.revisions.begin(deployment, plan.request.verb.value, task, inputs)
                # An instance that is left behind runs on old variables, which are redacted only while they are stored.
                stored = plan.before.deployments.get(deployment)
                if not (stored and any(i.ignored or i.state is InstanceState.STOPPED for i in stored.instances)):
                    store.revisions.prune(deployment)

        return store_inputs

    def note_children(self, plan: Plan, configs: Sequence[Config]) -> StoreInputs:
        """Returns a function that stores a new revision for each nested deployment whose inputs have changed.

        A child's own commands plan the child's revision, so that must be what its parent last made of it.
        """
        revisions = self.workspace.store.revisions
        nested = list(self._inputs(plan, (part for part in plan.root.walk() if part is not plan.root), configs))

        def store_inputs(task: int) -> None:
            for deployment, inputs in nested:
                if outdates(revisions.of(deployment), revisions.digest_of(inputs)):
                    revisions.begin(deployment, plan.request.verb.value, task, inputs)

        return store_inputs

    def _inputs(
        self, plan: Plan, parts: Iterable[DeploymentPlan], configs: Sequence[Config]
    ) -> Iterator[tuple[str, Inputs]]:
        for part in parts:
            if source := part.source:
                text = self.submission.text if part is plan.root else dump(source.manifest)
                pins = {p.deployment: self._pins(p, p.source) for p in part.walk() if p.source}
                read = tuple(sorted(source.variables.intersection(source.given)))
                parent, credentials = part.record.parent, self._credentials(plan, part, source)
                inputs = Inputs(text, source.given, tuple(configs), pins, parent, self.seed, read, credentials)
                yield part.deployment, self.lookups.pinning.inputs(inputs) if self.lookups.pinning else inputs

    def _pins(self, part: DeploymentPlan, source: Source) -> Pins:
        releases = {release.name: release.version for release in source.releases}
        variables = self.lookups.pending_variables.of(part.deployment, source.variables.difference(source.given))
        return Pins(releases, source.stemcells, variables, source.links)

    def _credentials(self, plan: Plan, part: DeploymentPlan, source: Source) -> frozenset[str]:
        filled_in = self.submission.credentials if part is plan.root else ()
        return credentials_among(source.given, (), source.variables).union(filled_in)
