"""What a deploy that brings a cloud config changes in the stored one, and what that means for other deployments."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from director.pipeline.configs import CLOUD, DEFAULT, configs_in_force
from director.workspace import Workspace
from models.revisions import Inputs
from planners.deployments.history import Revision
from planners.digests import as_json
from planners.documents import load
from planners.domain.plan import ConfigChange, ConfigEffect, Plan
from planners.domain.variable_changes import differ
from planners.errors import DirectorError
from planners.manifests.loading import Loaded
from planners.views.document import work_digest
from planners.views.text import tally

PlanAgain = Callable[[Revision, Inputs], Plan]
"""Plans a deploy of a revision with these inputs. Equal inputs give equal plans."""


def cloud_config_changes(
    workspace: Workspace, new: Loaded | None, planned: Collection[str], plan_again: PlanAgain
) -> tuple[ConfigChange, ...]:
    """The change that storing `new` as the default makes, if any. `planned` names the deployments of the plan."""
    if new is None:
        return ()
    before = (config for config in configs_in_force(workspace) if (config.type, config.name) == (CLOUD, DEFAULT))
    old = next((load(config.text, "cloud config") for config in before), None)
    if not differ(old, new.document):
        return ()
    effects = tuple(_effects(workspace, new, planned, plan_again))
    return (ConfigChange(CLOUD, DEFAULT, as_json(old or {}), as_json(new.document), effects),)


def _effects(
    workspace: Workspace, cloud_config: Loaded, planned: Collection[str], plan_again: PlanAgain
) -> Iterator[ConfigEffect]:
    """Yields what the new cloud config would do to each other deployment at its next deploy.

    Each one's manifest in force is planned with the old and the new config, so that only the config makes a difference.
    """
    store = workspace.store

    def attempt(revision: Revision, default: Loaded | None) -> Plan | DirectorError:
        in_force = configs_in_force(workspace, default, store.teams.of("deployment", revision.deployment))
        cloud_configs = (config for config in in_force if config.type == CLOUD)
        inputs = store.revisions.inputs(revision)
        others = (config for config in inputs.configs if config.type != CLOUD)
        try:
            return plan_again(revision, replace(inputs, configs=(*cloud_configs, *others)))
        except DirectorError as error:
            return error

    for name, record in store.deployments.records().items():
        if name in planned or record.parent or record.deleting or not (revision := store.revisions.in_force(name)):
            continue
        new = attempt(revision, cloud_config)
        if isinstance(new, Plan) and new.is_empty:
            continue
        old = attempt(revision, None)
        if isinstance(new, DirectorError):
            known = {problem.cause for problem in old.problems} if isinstance(old, DirectorError) else set()
            if cause := next((problem.cause for problem in new.problems if problem.cause not in known), None):
                yield ConfigEffect(name, breaks=True, detail=cause)
        elif isinstance(old, DirectorError) or work_digest(old) != work_digest(new):
            yield ConfigEffect(name, breaks=False, detail=", ".join(tally(new.changes)) or "no instance changes")
