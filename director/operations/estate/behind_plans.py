"""Plans a deployment's manifest in force, to tell which of the things that have changed since make a difference."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from director.pipeline.assumptions import Assumptions
from director.pipeline.configs import RUNTIME
from director.pipeline.in_force import drafting_afresh, release_urls
from director.pipeline.planning import ManifestDraft
from director.redaction import without_paths
from director.workspace import Workspace
from models.revisions import Inputs
from planners.codes import Code
from planners.deployments.behind import (
    Cause,
    Reason,
    Suspects,
    changed_config,
    changed_provider,
    effects_of,
    newer_versions,
)
from planners.deployments.history import Revision
from planners.domain.plan import Plan
from planners.domain.request import Request
from planners.errors import DirectorError
from planners.views.text import tally
from planners.wording import listed

_NOT_UPLOADED = (Code.ReleaseNotFound, Code.ReleaseVersionNotFound)


def explain(workspace: Workspace, revision: Revision, suspects: Suspects) -> dict[str, list[Reason]]:
    """The reasons why a deployment, and each that is nested in it, is behind.

    A config or a provider is a reason if the plan would be another with the one that the revision had.
    """
    root, found = revision.deployment, defaultdict[str, list[Reason]](list)
    inputs = workspace.store.revisions.inputs(revision)
    with drafting_afresh(workspace, revision, inputs) as draft:
        today = _attempt(draft, Assumptions())
        effects = _effects(today, root)
        for reason, assumptions in _without_each(suspects, inputs) if effects else ():
            without = _effects(_attempt(draft, assumptions), root)
            for name in (name for name in effects if without.get(name) != effects[name]):
                found[name].append(reason)
    if isinstance(today, DirectorError):
        return {root: _with_error(workspace, found[root], today, suspects)}
    for part in today.root.walk():
        name = part.deployment
        if part.source and (pins := inputs.pins.get(name)):
            found[name][:0] = newer_versions(part.source, pins.releases, pins.stemcells)
        variables = [change.name for change in today.variables if change.deployment == name]
        if variables and name in effects:
            found[name].append(Reason(Cause.VARIABLE, f"it lacks the present value of variable {listed(variables)}"))
        if name in effects and today.is_busy(part) and not found[name]:
            work = ", ".join(tally(part.changes)) or "no instance changes"
            what = "the director's settings have changed" if suspects.settings else f"a deploy would change it: {work}"
            found[name].append(Reason(Cause.CONFIG if suspects.settings else Cause.PENDING, what))
    return dict(found)


def _attempt(draft: ManifestDraft, assumptions: Assumptions) -> Plan | DirectorError:
    draft.assumptions = assumptions
    try:
        return draft.make_plan(Request()).plan
    except DirectorError as error:
        return error


def _effects(outcome: Plan | DirectorError, root: str) -> Mapping[str, str]:
    return effects_of(outcome) if isinstance(outcome, Plan) else {root: str([each.cause for each in outcome.problems])}


def _without_each(suspects: Suspects, inputs: Inputs) -> Iterator[tuple[Reason, Assumptions]]:
    """Yields each suspect as a reason, with the assumptions under which it alone has not changed."""
    configs = {(config.type, config.name): config for config in inputs.configs}
    for key, is_there in suspects.configs.items():
        yield changed_config(*key, key in configs, is_there), Assumptions(configs={key: configs.get(key)})
    for name, is_there in suspects.providers.items():
        had = next(pins.links[name] for pins in inputs.pins.values() if name in pins.links)
        yield changed_provider(name, is_there), Assumptions(links={name: had})


def _with_error(workspace: Workspace, found: list[Reason], error: DirectorError, suspects: Suspects) -> list[Reason]:
    """Adds a plan's error to the reasons, unless it may only be that a runtime config's release was not fetched."""
    gone = [changed_provider(name, False) for name, is_there in suspects.providers.items() if not is_there]
    reasons = list(dict.fromkeys([*found, *gone]))
    configs = [each for each in workspace.store.configs.current(RUNTIME) if (RUNTIME, each.name) in suspects.configs]
    if reasons and release_urls(configs) and all(problem.code in _NOT_UPLOADED for problem in error.problems):
        return reasons
    cause = without_paths(error.problems[0].cause.partition("\n")[0], workspace.path)
    return [*reasons, Reason(Cause.UNPLANNABLE, f"it cannot be deployed: {cause}")]
