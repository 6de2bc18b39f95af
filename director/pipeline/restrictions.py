"""Holds a planner to what a planner may do: plan with stored releases, and learn no secret by it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from director.options import Operator
from director.pipeline.configs import as_documents, configs_in_force
from director.pipeline.inputs import Submission
from director.pipeline.owners import owners_of
from director.pipeline.planning import ManifestDraft, drafting
from director.workspace import Workspace
from planners.codes import Code
from planners.documents import load
from planners.errors import DirectorError

if TYPE_CHECKING:  # Only a planner's plan and a proposal need that module.
    from planners.checks.variable_places import Mention


def refuse_admins_flags(operator: Operator, submission: Submission, fix: bool = False) -> None:
    """Raises an error if a planner asks for something that only an admin may."""
    asked = {"--override-rule": operator.overrides, "--cloud-config": submission.cloud_config, "--fix": fix}
    for flag, is_given in asked.items():
        if is_given and operator.is_planner:
            raise DirectorError(Code.UnauthorizedToAccessDeployment, f"only an admin may use {flag}", "leave it out")


@contextmanager
def drafting_for(workspace: Workspace, operator: Operator, submission: Submission) -> Iterator[ManifestDraft]:
    """Opens a draft of a manifest. A planner's reads no file or URL, and no error of it quotes a template's."""
    refuse_admins_flags(operator, submission)
    if operator.is_planner:
        submission = replace(submission, folder=None, fetches_releases=False)
    with drafting(workspace, submission) as draft:
        if operator.is_planner:
            from planners.checks.variable_places import refuse_shown_variables

            refuse_shown_variables(*mentions_now_and_deployed(workspace, draft.submission))
            draft.lookups.renderer.withholds_messages = True
        yield draft


def mentions_now_and_deployed(workspace: Workspace, submission: Submission) -> "tuple[list[Mention], list[Mention]]":
    """Where a manifest mentions the director's variables, and where the deployment's manifest in force does."""
    from planners.checks.variable_places import mentions_of

    store, name = workspace.store, submission.deployment
    teams = owners_of(store, name, submission.teams, of_revision=False)
    documents = as_documents(configs_in_force(workspace, teams=teams), teams)
    configs = [*documents.cloud, *documents.runtime]
    now = mentions_of(submission.document, submission.given, configs)
    if not (revision := store.revisions.in_force(name)):
        return now, []
    inputs = store.revisions.inputs(revision)
    return now, mentions_of(load(inputs.manifest, "manifest", is_stored=True), inputs.given, configs)
